"""One spider that uses as much of Scrapy as it can."""

import asyncio
from datetime import date

import scrapy
from scrapy import signals
from scrapy.exceptions import DontCloseSpider
from scrapy.http import JsonRequest

from teashop.items import Note, TeaLoader


class Tour(scrapy.Spider):
    name = "tour"
    allowed_domains = ["127.0.0.1"]
    custom_settings = {
        "DEFAULT_REQUEST_HEADERS": {"Accept-Language": "zh"},
        "SPIDER_MIDDLEWARES": {"teashop.components.Rescuing": 600},
        "ITEM_PIPELINES": {
            "scrapy.pipelines.files.FilesPipeline": 1,
            "scrapy.pipelines.images.ImagesPipeline": 2,
            "teashop.components.Unique": 100,
            "teashop.components.Ledger": 900,
        },
        "FILES_STORE": "files",
        "IMAGES_STORE": "files",
    }
    was_idle = False

    @classmethod
    def from_crawler(cls, crawler, *arguments, **options):
        spider = super().from_crawler(crawler, *arguments, **options)
        crawler.signals.connect(spider.idle, signals.spider_idle)
        return spider

    def idle(self):
        if not self.was_idle:
            self.was_idle = True
            self.crawler.engine.crawl(scrapy.Request(f"{self.base}/echo?idle", self.echo))
            raise DontCloseSpider

    async def start(self):
        yield Note("start", date(2024, 2, 29))
        yield scrapy.Request(f"{self.base}/list/1")
        yield scrapy.Request("data:text/html,<h1>inline</h1>", self.heading, dont_filter=True)

    def parse(self, response):
        yield from response.follow_all(css="a.tea", callback=self.tea)
        yield from response.follow_all(css="a.next")
        if not response.url.endswith("/1"):
            return
        for path in ("/moved", "/refresh", "/flaky", "/zipped", "/gbk", "/canned"):
            yield response.follow(path, self.heading)
        for path in ("/missing", "/broken", "/unwanted", "/private/page", "/hangs-up"):
            yield response.follow(path, self.heading, errback=self.failed)
        yield response.follow("/gone", self.heading, meta={"handle_httpstatus_list": [410]})
        yield response.follow("/teapot", self.echo)
        yield scrapy.Request("http://localhost:1/offsite", self.heading, errback=self.failed)
        yield scrapy.FormRequest.from_response(response, formdata={"q": "绿茶"}, callback=self.echo)
        yield JsonRequest(
            f"{self.base}/echo", data={"n": 1}, callback=self.echo, cookies={"a": "b"}
        )
        yield response.follow("/page/waits", self.waits)
        yield response.follow("/page/rescued", self.raises, cb_kwargs={"error": LookupError("x")})
        yield response.follow("/page/raises", self.raises, cb_kwargs={"error": ValueError("y")})
        yield response.follow("/page/lambda", lambda page: Note("lambda", page.status))
        shared = {"parts": []}
        for part in "abc":
            yield response.follow(f"/page/{part}", self.part, meta={"shared": shared})
        yield {"file_urls": [f"{self.base}/menu.txt"], "image_urls": [f"{self.base}/leaf.png"]}

    def tea(self, response):
        self.crawler.stats.inc_value("teas")
        loader = TeaLoader(response=response)
        loader.add_css("name", "h1::text")
        loader.add_css("price", ".price::text")
        yield response.follow(f"{response.url}/review", self.review, meta={"loader": loader})

    def review(self, response):
        loader = response.meta["loader"]
        loader.add_css("origin", ".origin::text")  # of the page before
        loader.add_value("review", response.css("h1::text").get())
        yield loader.load_item()
        yield loader.load_item()

    def heading(self, response):
        redirects = [url.rpartition("/")[2] for url in response.meta.get("redirect_urls", [])]
        yield {
            "heading": response.css("h1::text").get(),
            "status": response.status,
            "class": type(response).__name__,
            "redirects": redirects,
            **{key: response.meta.get(key) for key in ("depth", "retry_times", "from")},
        }

    def echo(self, response):
        yield response.json()

    def failed(self, failure):
        yield {"failed": failure.request.url.rpartition("/")[2], "error": failure.type.__name__}

    async def waits(self, response):
        async with asyncio.timeout(30):
            await asyncio.sleep(0.01)
            request = scrapy.Request(response.urljoin("/moved-again"))
            other = await self.crawler.engine.download_async(request)
        yield Note("downloaded", other.css("h1::text").get())

    def raises(self, response, error):
        yield Note("before", str(error))
        raise error

    def part(self, response):
        shared = response.meta["shared"]
        shared["parts"].append(response.css("h1::text").get())
        if len(shared["parts"]) == 3:
            yield Note("parts", sorted(shared["parts"]))
