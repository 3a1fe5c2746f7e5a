"""Python spiders, written as for Scrapy."""

import random
from dataclasses import dataclass
from datetime import date

import pytest

from crawld import (
    CloseSpider,
    DontCloseSpider,
    DownloadError,
    FormRequest,
    Request,
    Spider,
    signals,
)
from crawld.exceptions import CrawldError, HttpError
from crawld.store.sqlite.store import SqliteStore
from crawld.util.clock import sleep
from tests.support.site import Reply, page

HOME = "http://site.test/"


def failures(sim):
    store = SqliteStore(sim.directory / "job")
    try:
        return {failure.url.removeprefix(HOME): failure for failure in store.failures()}
    finally:
        store.close()


class Titles(Spider):
    start_urls = [HOME]

    def parse(self, response):
        yield {"title": response.css("title::text").get()}
        yield from response.follow_all(css="a")


def test_a_request_comes_back_from_the_queue_as_it_went_in(sim):
    class Sender(Spider):
        def __init__(self):
            self.crawler.stats.set_value("built", True, spider=self)

        def start_requests(self):
            yield FormRequest(
                HOME,
                self.receive,
                formdata={"q": "新闻"},
                encoding="gbk",
                headers={"X-Raw": b"\xff"},
                meta={"note": ["书"]},
                cb_kwargs={"number": 7},
            )

        def receive(self, response, number):
            request = response.request
            yield {"got": [request.method, request.body, number, response.meta["note"]]}

    sim.pages = {"/": page("home")}
    run = sim.crawl(spider=Sender)
    [item] = sim.lines(run)
    assert item["got"] == ["POST", "q=%D0%C2%CE%C5", 7, ["书"]]
    assert (item["_url"], item["_kind"], item["_job"], item["_run"]) == (HOME, "receive", "job", 1)
    assert sim.fetches[-1].headers["X-Raw"] == b"\xff"
    assert run.stats["built"] is True


def test_a_callback_may_return_yield_or_await(sim):
    @dataclass
    class Found:
        title: str

    class Varied(Spider):
        async def start(self):
            for name in ("one", "many", "coroutine", "stream", "nothing"):
                yield Request(HOME + name, getattr(self, name))

        def one(self, response):
            return Found("one")

        def many(self, response):
            return [{"title": "many"}, None]

        async def coroutine(self, response):
            other = await self.crawler.engine.download(Request(HOME + "other"))
            return {"title": other.css("title::text").get()}

        async def stream(self, response):
            await sleep(self.crawler.reactor, 3)
            yield {"title": "stream"}

        def nothing(self, response):
            pass

    sim.pages = {"*": page("other")}
    assert sim.titles(sim.crawl(spider=Varied)) == ["many", "one", "other", "stream"]


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (lambda: 1 / 0, "ZeroDivisionError: division by zero"),
        (lambda: "text", "got str"),
        (lambda: {"title": object()}, "an item was not stored"),
        (lambda: Request("example.org/a"), "write 'https://example.org/a'"),
        (lambda: Request(HOME + "x", lambda response: None), "must be a method of the spider"),
        (lambda: Request(HOME + "x", meta={"day": date.today()}), "only JSON values"),
        (lambda: Request(HOME + "x", body=b"x" * 2**21), "the limit is 1,048,576"),
    ],
)
def test_a_callback_that_goes_wrong_costs_only_its_page_and_is_recorded(sim, output, cause):
    class Faulty(Titles):
        def parse(self, response):
            yield from super().parse(response)
            if response.url.endswith("/bad"):
                yield output()

    sim.pages = {"/": page("home", "bad", "good"), "/bad": page("bad", "behind"), "*": page("ok")}
    run = sim.crawl(spider=Faulty)
    assert (run.status, sim.titles(run)) == ("finished", ["bad", "home", "ok", "ok"])
    assert list(failures(sim)) == ["bad"]
    assert cause in failures(sim)["bad"].cause
    assert failures(sim)["bad"].referrer == HOME


def test_a_callback_that_never_ends_is_cut_off(sim, monkeypatch):
    monkeypatch.setattr("crawld.engine.chains.MAX_OUTPUTS", 100)

    class Endless(Titles):
        def parse(self, response):
            while True:
                yield {}

    sim.pages = {"/": page("home")}
    assert sim.lines(sim.crawl(spider=Endless)) == []
    assert "more than 100 requests and items" in failures(sim)[""].cause


def test_errbacks_get_the_failure_and_its_request(sim):
    class Careful(Spider):
        def start_requests(self):
            return [Request(HOME + name, errback=self.failed) for name in ("gone", "dead")]

        def failed(self, failure):
            status = failure.value.response.status if failure.check(HttpError) else None
            yield {"title": f"{failure.request.url} {status}"}

    sim.pages = {"/dead": DownloadError("connection refused", "refused")}
    run = sim.crawl(spider=Careful)
    assert (run.status, sim.titles(run)) == ("finished", [f"{HOME}dead None", f"{HOME}gone 404"])


def test_spider_idle_may_look_at_the_queue_and_add_to_it(sim):
    class Topped(Titles):
        def __init__(self):
            self.later, self.lengths = ["a", "b", "a"], []
            self.crawler.signals.connect(self.idle, signal=signals.spider_idle)

        def idle(self, spider):
            engine = self.crawler.engine
            self.lengths.append(len(engine.scheduler))
            if self.later:
                engine.crawl(Request(HOME + self.later.pop()), spider)
                self.lengths.append(len(engine.scheduler))

    sim.pages = {"*": page("x")}
    crawler = sim.start(spider=Topped)
    assert sim.finish(crawler).reason == "finished"
    assert sim.paths == ["/", "/a", "/b"]
    assert crawler.spider.lengths == [0, 1, 0, 1, 0, 0]


def test_dont_close_spider_keeps_the_run_open_and_a_raising_handler_does_not(sim):
    def wait_a_while():
        if sim.now < 12:
            raise DontCloseSpider

    sim.pages = {"*": page("x")}
    crawler = sim.start(spider=Titles)
    for signal in signals.NAMES:
        crawler.signals.connect(lambda: 1 / 0, signal)
    crawler.signals.connect(wait_a_while, signals.spider_idle)
    run = sim.finish(crawler)
    assert (run.status, sim.titles(run), round(sim.now)) == ("finished", ["x"], 15)


def test_close_spider_ends_the_run_with_its_reason_and_keeps_the_queue(sim):
    class Quitter(Titles):
        def parse(self, response):
            yield from super().parse(response)
            raise CloseSpider("enough")

        def closed(self, reason):
            self.state["reason"] = reason

    sim.pages = {"/": page("home", "a", "b")}
    crawler = sim.start(spider=Quitter)
    run = sim.finish(crawler)
    assert (run.status, run.reason, run.queued) == ("finished", "enough", 2)
    assert (sim.titles(run), crawler.spider.state) == (["home"], {"reason": "enough"})


def test_dont_filter_passes_the_dupefilter_and_stays_out_of_requests_seen(sim):
    class Repeater(Spider):
        start_urls = [HOME, HOME]

        def parse(self, response):
            if response.url == HOME:
                yield from (Request(HOME + "poll", dont_filter=True) for _ in range(3))
                yield from (Request(HOME + query) for query in ("?a=1&b=2", "?b=2&a=1", "#top"))

    sim.pages = {"*": page("x")}
    run = sim.crawl(spider=Repeater)
    assert sim.paths == ["/", "/poll", "/poll", "/poll", "/?a=1&b=2"]
    assert run.stats["dupefilter/filtered"] == 3
    seen = (sim.directory / "job/requests.seen").read_text().split()
    assert seen == [Request(HOME).fingerprint, Request(HOME + "?a=1&b=2").fingerprint]


@pytest.mark.parametrize("seed", range(5))
def test_state_stats_and_start_position_stay_exact_through_crashes(sim, seed):
    class Counter(Spider):
        def start_requests(self):
            yield {"title": "from the start"}
            for n in range(40):
                yield Request(f"{HOME}{n}", dont_filter=n % 2 == 0)

        async def parse(self, response):
            self.state["pages"] = self.state.get("pages", 0) + 1
            self.crawler.stats.inc_value("mine")
            await sleep(self.crawler.reactor, chance.random() / 5)
            yield {"title": response.url}

    chance = random.Random(seed)
    sim.pages = {"*": lambda _: Reply(page("x"), delay=chance.random() / 5)}
    crawler = sim.start(spider=Counter)
    while not crawler.results:
        sim.advance(chance.random())
        if crawler.engine.state in ("opening", "running"):
            sim.kill()
            crawler = sim.start(spider=Counter)
    run = sim.finish(crawler)
    assert (
        len(sim.titles(run)) == len(set(sim.titles(run))) == run.stats["item_scraped_count"] == 41
    )
    assert crawler.spider.state["pages"] == run.stats["mine"] == 40
    assert run.stats["downloader/response_status_count/200"] == run.stats["page_count"] == 40
    assert "dupefilter/filtered" not in run.stats


def test_state_lasts_from_run_to_run_until_a_fresh_one(sim):
    class Counting(Titles):
        def parse(self, response):
            self.state["runs"] = self.state.get("runs", 0) + 1
            yield {"title": self.state["runs"]}

    sim.pages = {"/": page("home")}
    runs = [sim.crawl(spider=Counting, fresh=fresh) for fresh in (False, False, True, False)]
    assert [sim.titles(run) for run in runs] == [[1], [2], [1], [2]]


def test_state_that_is_not_json_stops_the_crawl_with_the_cause(sim):
    class Careless(Titles):
        def parse(self, response):
            self.state["urls"] = {response.url}

    sim.pages = {"/": page("home")}
    with pytest.raises(CrawldError, match=r"spider\.state may hold only JSON values .*set"):
        sim.crawl(spider=Careless)
    assert sim.titles(sim.crawl(spider=Titles)) == ["home"]


def test_start_requests_that_raise_fail_the_run_after_what_they_gave(sim):
    class Broken(Titles):
        def start_requests(self):
            yield Request(HOME)
            raise OSError("no list")

    sim.pages = {"/": page("home")}
    run = sim.crawl(spider=Broken)
    assert (run.status, sim.titles(run)) == ("failed", ["home"])
    assert run.error == "the start requests were cut short: OSError: no list"


def test_a_queued_request_whose_callback_is_gone_has_failed(sim):
    class Before(Titles):
        def parse(self, response):
            yield Request(HOME + "old", self.old)
            raise CloseSpider

        def old(self, response):
            pass

    sim.pages = {"*": page("x")}
    sim.crawl(spider=Before)
    sim.crawl(spider=Titles)
    assert failures(sim)["old"].cause == "the spider no longer has the method 'old'"
