"""The memory budget, on a fake clock. What is asserted is what the pages hold, and who waits."""

import gzip
import weakref
import zlib

import pytest
from twisted.internet.defer import Deferred, gatherResults

from crawld import Request, Spider
from crawld.engine import budget, runtime
from crawld.selector.tree_size import MB
from crawld.util.clock import sleep
from tests.support.site import Reply, page

ROW = "<div><p>word <b>word</b></p></div>"
LARGE = "<title>Large</title>" + ROW * 9000  # 300 kB, for which 9 MB are set aside
ZIP = {"Content-Type": "application/zip"}
HOSTS = [f"http://h{number}.test/" for number in range(8)]


@pytest.fixture(autouse=True)
def room_for_two_large_pages(monkeypatch):
    monkeypatch.setattr(budget, "LARGE_POOL", 20 * MB)


class Watched(Spider):
    """Notes how many of its callbacks are under way at once, and what the budget has given out."""

    start_urls = HOSTS
    reading = most_reading = most_used = 0

    async def parse(self, response):
        self.reading += 1
        self.most_reading = max(self.most_reading, self.reading)
        title = response.css("title::text").get()
        await self.work(response)
        self.most_used = max(self.most_used, self.crawler.internals.budget.used)
        self.reading -= 1
        yield {"title": title, "at": self.crawler.reactor.seconds()}

    async def work(self, response):
        await sleep(self.crawler.reactor, 1)


def crawl(sim, spider, job="", *, within=budget.STUCK_SECONDS):
    """By default, it must end before a page would be let in for being stuck."""
    crawler = sim.start(job, spider=spider)
    sim.until(lambda: crawler.results, within)
    run = sim.finish(crawler)
    assert (crawler.internals.budget.used, crawler.internals.budget.waiting) == (0, 0)
    return crawler, sim.lines(run)


@pytest.mark.parametrize("coding", [None, "gzip", "deflate"])
def test_large_pages_are_read_a_few_at_a_time(sim, coding):
    packed = (gzip if coding == "gzip" else zlib).compress(LARGE.encode())
    sim.pages["*"] = Reply(packed, headers={"Content-Encoding": coding}) if coding else LARGE
    crawler, items = crawl(sim, Watched)
    assert (len(items), crawler.spider.most_reading) == (8, 2)
    assert 15 * MB < crawler.spider.most_used < (23 if coding == "deflate" else 20) * MB
    assert crawler.stats.get_value("memory/waits") == 6


def test_small_pages_never_wait_for_each_other_or_for_large_ones(sim):
    class Mixed(Watched):
        start_urls = (*HOSTS, *(f"http://small{number}.test/" for number in range(24)))

    sim.pages["*"] = lambda fetch: Reply(page("Small"), delay=0.1) if "sm" in fetch.url else LARGE
    crawler, items = crawl(sim, Mixed)
    assert [item["title"] for item in items] == ["Large"] * 2 + ["Small"] * 24 + ["Large"] * 6
    assert crawler.stats.get_value("memory/waits") == 6


def test_a_page_larger_than_the_budget_is_read_alone(sim, monkeypatch):
    monkeypatch.setattr(budget, "LARGE_POOL", MB)
    sim.pages["*"] = LARGE
    crawler, items = crawl(sim, Watched)
    assert (len(items), crawler.spider.most_reading) == (8, 1)


def test_small_pages_with_huge_trees_are_counted_by_their_trees(sim):
    sim.pages["*"] = "".join(f"<p><b id={number}>x" for number in range(500))  # 8 kB; 40 MB
    crawler, items = crawl(sim, Watched)
    assert (len(items), crawler.spider.most_reading) == (8, 2)


@pytest.mark.parametrize("first", [LARGE, page("Small")], ids=["large", "small"])
@pytest.mark.parametrize("has_state", [False, True])
def test_callbacks_that_download_large_bodies_do_not_deadlock(sim, first, has_state):
    class Downloading(Watched):
        async def work(self, response):
            if has_state:  # each commit then waits for the callbacks that are under way
                self.state["pages"] = self.state.get("pages", 0) + 1
            download = self.crawler.engine.download
            await gatherResults([download(Request(f"{response.url}{n}")) for n in (9, 12)])
            await download(Request(f"{response.url}15"))

    sim.pages |= {"/": first} | {
        f"/{size}": Reply(bytes(size * MB), headers=ZIP) for size in (9, 12, 15)
    }
    crawler, items = crawl(sim, Downloading)
    assert len(items) == 8
    assert crawler.stats.get_value("memory/waits") >= 7
    assert crawler.spider.most_used < 90 * MB  # of 240 if each had its way


def test_a_download_that_outlives_its_page_keeps_no_share(sim):
    class Careless(Watched):
        async def work(self, response):
            self.crawler.engine.download(Request(f"{response.url}late"))
            await sleep(self.crawler.reactor, 5 * ("h7" in response.url))

    sim.pages |= {"/": page("Small"), "/late": Reply(bytes(MB), headers=ZIP, delay=1)}
    assert len(crawl(sim, Careless)[1]) == 8


def test_pages_that_wait_for_one_another_get_in_at_last(sim):
    class Batching(Watched):
        waiting = ()

        async def work(self, response):
            self.waiting = [*self.waiting, own := Deferred()]
            if len(self.waiting) == 4:
                batch, self.waiting = self.waiting, ()
                for one in batch:
                    one.callback(None)
            await own

    sim.pages["*"] = LARGE
    crawler, items = crawl(sim, Batching, within=5 * budget.STUCK_SECONDS)
    assert (len(items), crawler.spider.most_reading) == (8, 4)


def test_a_page_is_counted_until_it_is_stored(sim):
    class Talkative(Spider):
        start_urls = HOSTS[:1]

        def parse(self, response):
            return ({"text": "x" * 1000} for _ in range(1000))

    sim.pages["*"] = page("Small")
    crawler = sim.start(spider=Talkative)
    sim.until(lambda: crawler.internals.uncommitted_items)
    assert crawler.internals.budget.used > 2 * MB
    sim.finish(crawler)
    assert crawler.internals.budget.used == 0


def test_a_run_that_is_stopped_keeps_the_pages_that_wait(sim):
    class Slow(Watched):
        async def work(self, response):
            await sleep(self.crawler.reactor, 20)

    sim.pages["*"] = LARGE
    crawler = sim.start(spider=Slow)
    sim.until(lambda: crawler.internals.budget.waiting == 6)
    crawler.engine.stop()
    assert sim.finish(crawler).queued == 8
    assert (crawler.internals.budget.used, crawler.internals.budget.waiting) == (0, 0)
    assert len(crawl(sim, Watched)[1]) == 8


def test_a_slow_pipeline_keeps_no_tree(sim):
    trees, alive = weakref.WeakSet(), []

    class Pipeline:
        async def process_item(self, item):
            await sleep(sim.clock, 1)
            alive.append(len(trees))
            return item

    class Plain(Spider):
        start_urls = HOSTS

        def parse(self, response):
            trees.add(response.document)
            yield {"title": response.css("title::text").get()}

    sim.pages["*"] = LARGE
    crawler = sim.start(spider=Plain)
    crawler._lifecycle._pipelines.add(Pipeline(), crawler.spider)
    sim.finish(crawler)
    assert alive == [0] * 8


def test_pages_that_give_very_much_take_turns(sim, monkeypatch):
    monkeypatch.setattr(runtime.TimeSlicer, "spent", lambda _: True)
    monkeypatch.setattr(budget, "OUTPUT_BYTES", MB)
    held = []

    class Prolific(Spider):
        start_urls = HOSTS

        def parse(self, response):
            for number in range(30):
                held.append(1)
                self.most = max(getattr(self, "most", 0), len(held))
                yield {"number": number}
            del held[-30:]

    sim.pages["*"] = page("Small")
    crawler, items = crawl(sim, Prolific)
    assert len(items) == 240
    assert crawler.spider.most < 110  # of 240 if all grew together


def test_a_page_that_waits_for_a_file_holds_up_no_other(sim):
    sim.pages |= {"/": LARGE + "<img src=/a.png>", "/a.png": Reply(b"png", delay=20)}
    crawler = sim.start(f'start = {HOSTS}\npages.p.fields.image = {{ css = "img", type = "file" }}')
    sim.advance(10)
    assert sum(fetch.url.endswith("a.png") for fetch in sim.fetches) == 8
    assert crawler.internals.budget.used < 3 * MB
    crawler.engine.stop()
    sim.finish(crawler)
