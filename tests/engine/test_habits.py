"""Things that people do in Scrapy, which must neither hang a run nor cost an item."""

import sys
from dataclasses import dataclass
from datetime import timedelta

import pytest

from crawld import CloseSpider, Request, Spider, signals
from crawld.engine import start_requests
from crawld.spider.base import PageError
from crawld.util.clock import sleep
from tests.engine.test_spiders import HOME, Titles, failures
from tests.support.site import Reply, page


def listening(signal, handler):
    class Listener(Titles):
        def __init__(self):
            self.crawler.signals.connect(lambda: handler(self.crawler), signal)

    return Listener


@dataclass
class Row:
    title: str = ""


@pytest.mark.parametrize("shape", [dict, Row])
def test_one_item_may_be_filled_in_and_yielded_again_and_again(sim, shape):
    class Thrifty(Titles):
        def parse(self, response):
            item = shape()
            for title in "abc":
                (item if shape is dict else vars(item))["title"] = title
                yield item

    sim.pages = {"/": ""}
    assert sim.titles(sim.crawl(spider=Thrifty)) == ["a", "b", "c"]


def test_a_callback_may_be_private_or_wrapped(sim):
    def logged(method):
        return lambda self, response: method(self, response)

    class Shy(Titles):
        def parse(self, response):
            return [response.follow("a", self.__hidden), response.follow("b", self.wrapped)]

        def __hidden(self, response):
            return {"title": "hidden"}

        @logged
        def wrapped(self, response):
            return {"title": "wrapped"}

    sim.pages = {"*": ""}
    assert sim.titles(sim.crawl(spider=Shy)) == ["hidden", "wrapped"]


def test_a_request_s_revisit_may_be_written_as_in_a_job_file(sim):
    class Weekly(Titles):
        def parse(self, response):
            yield Request(HOME + "a", self.leaf, revisit="7d")
            yield Request(HOME + "b", self.leaf, revisit="weekly")
            yield Request(HOME + "c", self.leaf, revisit=timedelta(days=1))

        def leaf(self, response):
            pass

    sim.pages = {"*": page("any")}
    fetched = []
    for _ in range(3):
        sim.crawl(spider=Weekly)
        fetched.append(sim.paths)
        sim.advance(4 * 86_400)
    assert fetched == [["/", "/a", "/c"], ["/", "/c"], ["/", "/a", "/c"]]
    assert "revisit" in failures(sim)[""].cause


STOPPERS = """
from crawld import CloseSpider

class Stopper:
    armed = True

    def stop_at(self, url):
        if url.endswith("/a") and type(self).armed:
            type(self).armed = False
            raise CloseSpider("banned")

class OnRequest(Stopper):
    def process_request(self, request):
        self.stop_at(request.url)

class OnInput(Stopper):
    def process_spider_input(self, response):
        self.stop_at(response.url)

class OnOutput(Stopper):
    def process_spider_output(self, response, result):
        self.stop_at(response.url)
        return result

class OnItem(Stopper):
    def process_item(self, item):
        self.stop_at("/" + item["title"])
        return item
"""


@pytest.mark.parametrize("hook", ["OnRequest", "OnInput", "OnOutput", "OnItem"])
def test_the_page_at_which_a_component_closes_the_run_is_not_lost(sim, hook):
    (sim.directory / "stoppers.py").write_text(STOPPERS)
    job = f'{"pipelines" if hook == "OnItem" else "middlewares"} = ["stoppers:{hook}"]'
    sim.pages = {"/": page("home", "a"), "/a": page("a")}
    runs = [sim.crawl(job, spider=Titles) for _ in range(2)]
    assert [run.reason for run in runs] == ["banned", "finished"]
    assert [sim.titles(run) for run in runs] == [["home"], ["a", "home"]]


@pytest.mark.parametrize("banned", ["/", "/a"])
def test_a_page_at_which_the_spider_gives_up_is_not_done(sim, banned):
    class Wary(Titles):
        def parse(self, response):
            if "captcha" in response.text:
                raise CloseSpider("banned")
            yield from super().parse(response)

    site = {"/": page("home", "a"), "/a": page("a")}
    sim.pages = site | {banned: "captcha"}
    run = sim.crawl(spider=Wary)
    assert (run.status, run.reason) == ("finished", "banned")
    sim.pages = site
    assert sim.titles(sim.crawl(spider=Wary)) == ["a", "home"]


def test_sys_exit_in_a_callback_costs_only_its_page(sim):
    class Abrupt(Titles):
        def parse(self, response):
            yield from super().parse(response)
            if response.url == HOME + "a":
                sys.exit("no more")

    sim.pages = {"/": page("home", "a", "b"), "/a": page("a"), "/b": page("b")}
    assert sim.titles(sim.crawl(spider=Abrupt)) == ["a", "b", "home"]
    assert failures(sim)["a"].cause == "SystemExit: no more"


@pytest.mark.parametrize("signal", ["spider_opened", "item_scraped", "spider_closed"])
def test_sys_exit_in_a_handler_harms_nothing(sim, signal):
    sim.pages = {"/": page("home")}
    run = sim.crawl(spider=listening(signal, lambda _: sys.exit(3)))
    assert (run.status, sim.titles(run)) == ("finished", ["home"])


@pytest.mark.parametrize("hook", ["process_spider_input", "process_start_requests"])
def test_what_no_one_catches_ends_the_crawl_with_its_name(sim, hook):
    sim.pages = {"/": ""}
    plugin = f"class Rude:\n def {hook}(self, _):\n  raise KeyboardInterrupt"
    (sim.directory / "rude.py").write_text(plugin)
    crawler = sim.start('middlewares = ["rude:Rude"]')
    sim.until(lambda: crawler.results, limit=60)
    assert "KeyboardInterrupt" in str(crawler.results[0].value)
    assert crawler.engine.state == "closed"


@pytest.mark.parametrize("signal", ["run_ending", "spider_closed", "engine_stopped"])
def test_a_handler_may_fetch_while_the_run_closes(sim, signal):
    sim.pages = {"*": page("home")}
    spider = listening(signal, lambda crawler: crawler.engine.download(Request(HOME + "bye")))
    crawler = sim.start(spider=spider)
    sim.until(lambda: crawler.results, limit=60)
    assert sim.paths == ["/", "/bye"]


@pytest.mark.parametrize("signal", ["spider_opened", "spider_idle", "spider_closed"])
def test_a_handler_may_wait_for_the_stop_that_it_asks_for(sim, signal):
    sim.pages = {"*": page("home")}
    crawler = sim.start(spider=listening(signal, lambda crawler: crawler.engine.stop()))
    sim.until(lambda: crawler.results, limit=120)
    assert sim.finish(crawler).status == ("finished" if signal == "spider_closed" else "stopped")


def test_a_stop_does_not_wait_for_ever_for_an_idle_handler(sim):
    async def poll(crawler):
        while True:
            await crawler.engine.download(Request(HOME + "more"))

    sim.pages = {"/": page("home"), "/more": Reply("", delay=1)}
    crawler = sim.start(spider=listening(signals.spider_idle, poll))
    sim.until(lambda: "/more" in sim.paths)
    crawler.engine.stop()
    sim.until(lambda: crawler.results, limit=10)
    assert sim.finish(crawler).status == "stopped"


def test_requests_left_for_the_next_run_do_not_keep_the_start_requests_waiting(sim, monkeypatch):
    for name, value in {"DRAW": 5, "LOW_QUEUE": 10, "LOOKAHEAD_QUEUE": 20}.items():
        monkeypatch.setattr(start_requests, name, value)

    class Many(Spider):
        start_urls = [f"{HOME}{n}" for n in range(50)] + ["http://other.test/"]

        def parse(self, response):
            pass

    sim.pages = {"*": ""}
    crawler = sim.start("[limits]\npages_per_host = 2", spider=Many)
    sim.until(lambda: crawler.results, limit=600)
    assert sorted(sim.paths) == ["/0", "/1", "http://other.test/"]


def test_a_callback_may_wait_for_the_stop_that_it_asks_for(sim):
    class Tired(Titles):
        async def parse(self, response):
            await self.crawler.engine.stop()
            return {"title": "last"}

    sim.pages = {"/": ""}
    run = sim.crawl(spider=Tired)
    assert (run.status, run.queued, sim.titles(run)) == ("stopped", 0, ["last"])


def test_a_fetch_while_the_run_closes_is_not_waited_for_long(sim):
    def log_out(crawler):
        crawler.internals.rest_host("site.test", 3000, "asked for")
        return crawler.engine.download(Request(HOME + "bye"))

    sim.pages = {"*": page("home")}
    assert sim.crawl(spider=listening(signals.spider_closed, log_out)).status == "finished"
    assert (sim.paths, round(sim.now)) == (["/"], 30)


def test_sys_exit_while_a_pipeline_opens_fails_the_run(sim):
    (sim.directory / "db.py").write_text("class Db:\n def open_spider(self):\n  exit('no server')")
    run = sim.crawl('pipelines = ["db:Db"]')
    assert run.error == "a pipeline could not be opened: SystemExit: no server"


def test_a_page_that_queues_through_the_engine_leads_to_others(sim):
    class Sideways(Titles):
        def parse(self, response):
            for request in response.follow_all(css="a"):
                self.crawler.engine.crawl(request)

    sim.pages = {"/": page("home", "a"), "/a": page("a", "b"), "/b": page("b")}
    sim.crawl(spider=Sideways)
    sim.crawl(spider=Sideways)
    assert sim.paths == ["/", "/a"]


def test_a_hook_on_the_start_requests_gets_only_requests(sim):
    (sim.directory / "tags.py").write_text(
        "class Tag:\n def process_start_requests(self, requests, spider):\n"
        "  for request in requests:\n   yield request.replace(url=request.url + '?tagged')"
    )

    class Marked(Titles):
        def start_requests(self):
            yield from (
                None,
                sleep(self.crawler.reactor, 1),
                Request(HOME),
                PageError("line 4 is bad"),
            )

    sim.pages = {"*": page("any")}
    run = sim.crawl('middlewares = ["tags:Tag"]', spider=Marked)
    assert (run.status, sim.paths, run.stats["sources/unusable"]) == ("finished", ["/?tagged"], 1)
