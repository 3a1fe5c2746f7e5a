import pytest

from crawld.exceptions import ConfigError
from tests.support.site import page

PLUGINS = """
from crawld import DropItem, IgnoreRequest, NotConfigured, Response, signals
from crawld.util.clock import sleep

class Stamp:
    def __init__(self, mark):
        self.mark = mark

    def process_request(self, request, spider):
        request.headers.appendlist("X-Order", self.mark)

    async def process_response(self, request, response):
        marked = response.body.replace(b"</title>", f"{self.mark}</title>".encode())
        return response.replace(body=marked)

class Other(Stamp):
    pass

class Canned:
    def process_request(self, request):
        if request.url.endswith("/canned"):
            headers = {"Content-Type": "text/html"}
            return Response(request.url, headers=headers, body=b"<title>canned")
        if request.url.endswith("/ignored"):
            raise IgnoreRequest("not today")
        if request.url.endswith("/rescued"):
            raise KeyError

    def process_exception(self, request, exception, spider):
        if isinstance(exception, KeyError):
            return request.replace(url=request.url + "/moved")

class Shout:
    def process_start_requests(self, start_requests, spider):
        return (request.replace(url=request.url + "?from=start") for request in start_requests)

    async def process_spider_output(self, response, result, spider):
        for output in result:
            is_item = isinstance(output, dict)
            yield output | {"title": output["title"].upper()} if is_item else output

class Picky:
    @classmethod
    def from_crawler(cls, crawler, unwanted):
        picky = cls()
        picky.crawler, picky.unwanted = crawler, unwanted
        return picky

    def open_spider(self, spider):
        self.crawler.stats.set_value("opened", spider.name)

    async def process_item(self, item, spider):
        await sleep(self.crawler.reactor, 1)
        if item["title"] == self.unwanted:
            raise DropItem("unwanted")
        return None if item["title"] == "b" else item | {"checked": True}

    def close_spider(self):
        self.crawler.stats.set_value("closed", True)

class Absent:
    def __init__(self):
        raise NotConfigured

class Broken:
    def __init__(self):
        raise RuntimeError("no licence")
"""


@pytest.fixture(autouse=True)
def plugins(sim):
    (sim.directory / "plugins.py").write_text(PLUGINS)
    sim.pages = {"/": page("home")}


@pytest.mark.parametrize(("placing", "order"), [("", "12"), ('before = "Stamp"', "21")])
def test_requests_go_down_the_list_and_responses_come_up(sim, placing, order):
    run = sim.crawl(f"""
        [[middlewares]]
        use = "plugins:Stamp"
        options = {{ mark = "1" }}
        [[middlewares]]
        use = "plugins:Other"
        options = {{ mark = "2" }}
        {placing}
    """)
    assert b"".join(sim.fetches[-1].headers.getlist("X-Order")).decode() == order
    assert sim.titles(run) == ["home" + order[::-1]]


def test_a_middleware_may_answer_ignore_or_rescue_a_request(sim):
    sim.pages = {"/": page("home", "canned", "ignored", "rescued"), "/rescued/moved": page("moved")}
    run = sim.crawl('middlewares = ["plugins:Canned", "plugins:Absent"]')
    assert sim.titles(run) == ["canned", "home", "moved"]
    assert sim.paths == ["/", "/rescued/moved"]
    assert "request_failed_count" not in run.stats


def test_a_spider_middleware_sees_start_requests_and_output(sim):
    assert sim.titles(sim.crawl('middlewares = "plugins:Shout"')) == ["HOME"]
    assert sim.paths == ["/?from=start"]


def test_pipelines_change_drop_and_fail_items(sim):
    sim.pages = {"/": page("home", "a", "b"), "/a": page("a"), "/b": page("b")}
    run = sim.crawl('pipelines = { use = "plugins:Picky", options = { unwanted = "a" } }')
    assert [(item["title"], item["checked"]) for item in sim.lines(run)] == [("home", True)]
    keys = ("opened", "closed", "item_dropped_count", "item_error_count", "request_failed_count")
    assert [run.stats[key] for key in keys] == ["job", True, 1, 1, 1]
    error = next(e for e in sim.lines(run, "events.jsonl") if e["signal"] == "item_error")
    assert "Picky.process_item returned None" in error["error"]


def test_a_built_in_component_can_be_left_out(sim):
    run = sim.crawl("""
        middlewares = { use = "robots", enabled = false }
        extensions = { use = "event_log", enabled = false }
    """)
    assert [fetch.path for fetch in sim.fetches] == ["/"]
    assert sim.lines(run, "events.jsonl") == []


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('"robot"', "robots"),
        ('{ use = "plugins:Canned", after = "retyr" }', "retry"),
        ('"plugins:Stamp"', "Stamp cannot be built: TypeError.*'mark'"),
        ('"plugins:Broken"', r"no licence \(.*plugins.py, line \d+\)"),
    ],
)
def test_a_component_that_cannot_be_built_is_a_config_error(sim, entry, message):
    with pytest.raises(ConfigError, match=message):
        sim.start(f"middlewares = {entry}")
