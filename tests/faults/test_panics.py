"""A panic in a Rust library is no Exception. It costs its page, and never the run."""

from tests.support.site import Reply, page

# Where the library has been mended, a class of the same name and base stands in for its panic.
PARTS = """
from frostwork.encoding import declared_encoding
from crawld import Request, Spider, signals

def panic(place, url):
    if url.endswith(f"/{place}"):
        declared_encoding(b"<p>x</p><meta")
        raise type("PanicException", (BaseException,), {})("out of range")

class Crawl(Spider):
    def parse(self, response):
        panic("callback", response.url)
        yield {"title": response.css("h1::text").get(), "url": response.url}
        yield from response.follow_all(css="a", callback=self.page, errback=self.failed)

    async def page(self, response):
        if response.url.endswith("/errand"):
            await self.crawler.engine.download(Request(response.urljoin("/file/response")))
        return list(self.parse(response))

    def failed(self, failure):
        panic("errback", failure.request.url)

class Part:
    @classmethod
    def from_crawler(cls, crawler):
        crawler.signals.connect(cls.finished, signals.page_finished)
        crawler.signals.connect(cls.scraped, signals.item_scraped)
        return cls()

    def finished(request):
        panic("handler", request.url)

    async def scraped(item):
        panic("handler", item["url"])

    def process_request(self, request):
        panic("request", request.url)

    def process_response(self, request, response):
        panic("response", request.url)
        return response

    def process_spider_input(self, response):
        panic("input", response.url)

    def process_spider_output(self, response, result):
        panic("output", response.url)
        return result

    def process_item(self, item):
        panic("pipeline", item["url"])
        return item

class BadStart(Spider):
    def start_requests(self):
        yield panic("start", "/start")
"""
PLACES = ["request", "response", "input", "callback", "errand", "output", "pipeline", "errback"]


def test_a_panic_anywhere_on_the_way_of_a_page_fails_that_page(project, serve):
    home = page("home", *PLACES, "handler", *(f"fine{n}" for n in range(9)))
    site = serve({"/": home, "*": lambda hit: page(hit.path), "/errback": Reply("", 404)})
    project.write("parts.py", PARTS)
    parts = 'spider = "parts:Crawl"\nmiddlewares = ["parts:Part"]\npipelines = ["parts:Part"]'
    run = project.run(f'start = "{site.url}/"\n{parts}\n[http]\ndelay = 0\nretries = 0')
    assert run.stats["finish_reason"] == "finished", run.output
    assert run.values("title") == [*(f"/fine{n}" for n in range(9)), "/handler", "home"]
    failed = project.crawld("failed", "job").stdout
    assert [place for place in PLACES if f"{site.url}/{place}" not in failed] == []
    assert "PanicException" in failed
    assert "Part.finished raised while handling" in run.log


def test_a_panic_outside_any_page_ends_the_run_with_its_cause(project):
    project.write("parts.py", PARTS)
    run = project.run('spider = "parts:BadStart"')
    assert run.code == 1
    assert "PanicException" in run.output
