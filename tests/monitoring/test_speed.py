"""Why is it slow? Each limiter on the fake clock, and then through the real daemon."""

import json
import os
import pty
import time
from itertools import islice

import pytest
from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.task import deferLater

from crawld import Request, Spider, signals
from crawld.exceptions import DownloadError
from crawld.util.stopwatch import Stopwatch
from crawld.worker.speed import TIMED_STEPS_A_SECOND, SpeedMeter, thread_seconds
from tests.support.daemon import PlainSocket
from tests.support.site import Reply, page

HERE = "tests.monitoring.test_speed"
WIDE = {"/": page("list", *(f"/{number}" for number in range(600))), "*": page("页")}


def metered(sim, text="", cpu=lambda: (0, 0), **options):
    sim.pages = WIDE | sim.pages
    crawler = sim.start(text, **options)
    crawler.meter = SpeedMeter(crawler, cpu)
    return crawler


def speed_after(sim, seconds, text="", **options):
    crawler, end = metered(sim, text, **options), sim.now + seconds
    sim.until(lambda: sim.now >= end)
    return crawler.meter.speed


class Component:
    """Takes `seconds` of the fake clock for each page, in one way or another."""

    def __init__(self, crawler, seconds=0.4):
        self.clock, self.seconds = crawler.reactor, seconds

    @classmethod
    def from_crawler(cls, crawler, **options):
        return cls(crawler, **options)

    def block(self):
        self.clock.rightNow += self.seconds


class Blocks(Component):
    def process_item(self, item, spider):
        self.block()
        return item


class BlocksInCoroutine(Component):
    async def process_item(self, item):
        await deferLater(self.clock, 0)
        self.block()
        return item


class Awaits(Component):
    async def process_item(self, item):
        await deferLater(self.clock, 20 * self.seconds)
        return item


class Defers(Component):
    def process_item(self, item):
        return deferLater(self.clock, 20 * self.seconds, lambda: item)


class Batches(Component):
    count = 0

    def process_item(self, item):
        self.count += 1
        if self.count % 70 == 0:
            self.clock.rightNow += 4
        return item


class Quick(Component):
    def process_item(self, item):
        return item

    def process_spider_output(self, response, result):
        yield from result


class Signs(Component):
    def process_request(self, request):
        self.block()


class AsksForToken(Component):
    async def process_request(self, request):
        await deferLater(self.clock, self.seconds)


class Listens(Component):
    def __init__(self, crawler):
        super().__init__(crawler)
        crawler.signals.connect(self.seen, signals.response_received)

    def seen(self, response):
        self.block()


class Links(Spider):
    start_urls = ("http://site.test/",)

    def parse(self, response):
        for link in response.css("a::attr(href)").getall():
            yield response.follow(link, self.detail)


class SlowGenerator(Links):
    def detail(self, response):
        yield {"n": 1}
        self.crawler.reactor.rightNow += 0.4


class SlowFunction(Links):
    def detail(self, response):
        self.crawler.reactor.rightNow += 0.4
        return [{"n": 1}]


class SlowAsyncGenerator(Links):
    async def detail(self, response):
        yield {"n": 1}
        await deferLater(self.crawler.reactor, 8)


class SlowStart(Spider):
    async def start(self):
        for number in range(100):
            yield Request(f"http://site.test/{number}")
            await deferLater(self.crawler.reactor, 3)

    def parse(self, response):
        return {"n": 1}


class BlockingStart(SlowStart):
    async def start(self):
        async for request in super().start():
            yield request
            self.crawler.reactor.rightNow += 20


def test_its_delay_with_the_rate_the_latency_and_the_time_left(sim):
    sim.latency = 0.12
    speed = speed_after(sim, 100, '[http]\ndelay = "2s"')
    assert speed.pages_per_minute == pytest.approx(30, abs=1)
    assert speed.latency == 0.12
    assert speed.seconds_left == pytest.approx(2 * 602 - 100, rel=0.1)
    assert speed.limiter == ("delay", "site.test", "its delay: 2 s between requests to site.test")


def test_a_delay_of_minutes_still_has_a_rate(sim):
    speed = speed_after(sim, 1500, '[http]\ndelay = "2m"')
    assert speed.pages_per_minute == pytest.approx(0.5, abs=0.06)


def test_robots_txt(sim):
    sim.pages["/robots.txt"] = "User-agent: *\nCrawl-delay: 3"
    code, _, message = speed_after(sim, 30, "[http]\ndelay = 1").limiter
    assert code == "robots" and "http://site.test/robots.txt asks for 3 s" in message


@pytest.mark.parametrize(
    ("other", "own", "words"),
    [
        ("delay = 2", "delay = 1", "other holds site.test to a delay of 2 s"),
        ("delay = 1", "delay = 1", "it takes turns with other on site.test"),
        ("delay = 0\nper_host = 1", "delay = 0", "other holds site.test to per_host = 1"),
    ],
)
def test_another_job(sim, other, own, words):
    sim.latency = 0.2
    metered(sim, f"[http]\n{other}", name="other")
    limiter = speed_after(sim, 20, f"[http]\n{own}").limiter
    assert limiter == ("job", "other", f"another job: {words}")


def test_a_rest_is_named_at_once_and_forgotten_when_it_is_over(sim):
    refusals = iter([Reply("", 429, {"Retry-After": "90"})])
    sim.pages["/20"] = lambda _: next(refusals, page("页"))
    crawler = metered(sim, "[http]\ndelay = 1")
    sim.until(lambda: "/20" in sim.paths)
    sim.advance(1)
    speed = crawler.meter.speed
    assert speed.limiter.message == "a rest of site.test: HTTP 429 with Retry-After 90 s"
    assert speed.seconds_left is None
    sim.advance(92)
    assert crawler.meter.speed.limiter.code == "delay"


@pytest.mark.parametrize(
    ("http", "code", "words"),
    [
        ("delay = 0", "site", "each of its 2 requests at once (per_host = 2)"),
        ("delay = 1", "site", "per_host = 2"),  # a shorter delay would change nothing
        ("delay = 2", "delay", "2 s"),
        ("delay = 0\nper_host = 8\nconcurrency = 4", "site", "4 requests at once (concurrency)"),
        ("delay = 0\nautothrottle = true", "autothrottle", "keeps 3 s between requests"),
    ],
)
def test_a_site_that_takes_three_seconds(sim, http, code, words):
    sim.latency = 3
    speed = speed_after(sim, 60, f"[http]\n{http}")
    assert (speed.latency, speed.limiter.code) == (3, code)
    assert words in speed.limiter.message


def test_a_chain_of_pages_has_no_time_left_unless_it_has_a_limit(sim):
    sim.latency = 0.5
    sim.pages |= {"/": page(0, "/0"), "*": lambda got: page(0, f"/{int(got.path[1:]) + 1}")}
    crawler = metered(sim)
    sim.advance(30)
    assert crawler.meter.speed.seconds_left is None
    assert "the pages that hold its next links" in crawler.meter.speed.limiter.message
    sim.kill()
    for limit, left in [("pages = 200", 70), ("items = 200", 70), ('time = "5m"', 270)]:
        speed = speed_after(sim, 30, f"[limits]\n{limit}", name=limit.split()[0])
        assert speed.seconds_left == pytest.approx(left, abs=5)
        sim.kill()


def test_retries(sim):
    sim.pages |= {"/": page(0, "/1"), "/1": DownloadError("reset", "reset", retryable=True)}
    assert speed_after(sim, 6, "[http]\ndelay = 0\nretries = 5").limiter.code == "retries"


def test_large_pages_that_wait_for_the_memory_budget(sim, monkeypatch):
    monkeypatch.setattr("crawld.engine.budget.LARGE_POOL", 1)
    sim.pages["*"] = page("页") + " " * 300_000
    crawler = metered(sim)
    call = crawler.coordinator.call
    crawler.coordinator.call = lambda *arguments: deferLater(sim.clock, 1, call, *arguments)
    sim.advance(30)
    assert crawler.meter.speed.limiter.code == "memory"


def test_a_slow_disk(sim):
    sim.pages |= {"/": page(0, "/0"), "*": lambda got: page(0, f"/{int(got.path[1:]) + 1}")}
    crawler = metered(sim)
    call = crawler.coordinator.call
    crawler.coordinator.call = lambda *arguments: deferLater(sim.clock, 1, call, *arguments)
    sim.advance(30)
    assert crawler.meter.speed.limiter.code == "store"


@pytest.mark.parametrize(
    ("table", "name", "how"),
    [
        ("pipelines", "Blocks.process_item", "runs or blocks for 9"),
        ("pipelines", "BlocksInCoroutine.process_item", "runs or blocks for"),
        ("pipelines", "Awaits.process_item", "awaits"),
        ("pipelines", "Defers.process_item", "awaits"),
        ("middlewares", "Signs.process_request", "runs or blocks for"),
        ("middlewares", "AsksForToken.process_request", "awaits"),
        ("extensions", "Listens.seen", "runs or blocks for"),
    ],
)
def test_a_plugin_is_named(sim, table, name, how):
    job = f'[[pipelines]]\nuse = "{HERE}:Quick"\n[[{table}]]\nuse = "{HERE}:{name.split(".")[0]}"'
    limiter = speed_after(sim, 30, job).limiter
    assert limiter[:2] == ("plugin", name)
    assert how in limiter.message.replace("100", "9")


def test_a_rare_long_call_is_caught_though_few_calls_are_timed(sim, monkeypatch):
    monkeypatch.setattr("crawld.worker.speed.TIMED_STEPS_A_SECOND", 2)
    limiter = speed_after(sim, 15, f'pipelines = "{HERE}:Batches"').limiter
    assert limiter[:2] == ("plugin", "Batches.process_item")


@pytest.mark.parametrize("spider", [SlowGenerator, SlowFunction, SlowAsyncGenerator])
def test_a_callback_is_named(sim, spider):
    limiter = speed_after(sim, 30, f'[[middlewares]]\nuse = "{HERE}:Quick"', spider=spider).limiter
    assert limiter[:2] == ("plugin", f"{spider.__name__}.detail")


@pytest.mark.parametrize(("spider", "code"), [(SlowStart, "start"), (BlockingStart, "plugin")])
def test_start_requests(sim, spider, code):
    assert speed_after(sim, 100, spider=spider).limiter[:2] == (code, None)


@pytest.mark.parametrize("pipeline", ["Blocks", "Awaits"])
def test_a_plugin_that_fits_within_the_delay_is_not_blamed(sim, pipeline):
    job = f'[http]\ndelay = 0.7\n[[pipelines]]\nuse = "{HERE}:{pipeline}"'
    assert speed_after(sim, 40, job).limiter.code == "delay"


@pytest.mark.parametrize(
    ("shares", "words"), [((0.95, 0), "crawld uses 95% of a core"), ((0.3, 0.6), "gives it 30%")]
)
def test_the_cpu(sim, shares, words):
    sim.latency = 0.1
    limiter = speed_after(sim, 10, cpu=lambda: [sim.now * share for share in shares]).limiter
    assert limiter.code == "cpu" and words in limiter.message


def test_the_cpu_clock_counts_work_and_not_sleep():
    before = thread_seconds()
    time.sleep(0.05)
    rested = thread_seconds()
    while time.thread_time() < rested[0] + 0.05:
        pass
    assert rested[0] - before[0] < 0.04 < thread_seconds()[0] - rested[0]


def test_a_pause_is_left_out(sim):
    crawler = metered(sim, "[http]\ndelay = 1")
    sim.advance(20)
    crawler.engine.pause()
    sim.advance(30)
    assert crawler.meter.speed == (None,) * 4
    crawler.engine.unpause()
    sim.advance(20)
    assert crawler.meter.speed.pages_per_minute == pytest.approx(60, abs=4)


def test_the_stopwatch_times_no_more_calls_than_it_is_allowed():
    readings = []
    stopwatch = Stopwatch(lambda: readings.append(1) or len(readings))
    hook = stopwatch.timed(lambda count: (number for number in range(count)))
    assert (sum(hook(10)), readings) == (45, [])
    stopwatch.allow(TIMED_STEPS_A_SECOND)
    assert [sum(hook(3000)) for _ in range(10)] == [sum(range(3000))] * 10
    assert len(readings) == 1 + 2 * TIMED_STEPS_A_SECOND


def test_a_timed_coroutine_gets_its_errors_and_stops_counting_as_waiting():
    stopwatch, awaited, results = Stopwatch(time.monotonic), Deferred(), []
    stopwatch.allow(100)

    async def hook():
        try:
            await awaited
        except CancelledError:
            return "caught"

    Deferred.fromCoroutine(stopwatch.timed(hook, "hook")()).addBoth(results.append)
    assert stopwatch.accounts["hook"].waiting == 1
    awaited.cancel()
    assert (results, stopwatch.accounts["hook"].waiting) == (["caught"], 0)


def test_the_live_line_of_a_run_names_it_too(project, serve):
    job = project.job(f'start = "{serve(WIDE).url}/"\n[http]\ndelay = 0.5')
    project.env["COLUMNS"] = "200"
    screen, terminal = pty.openpty()
    project.start("run", job, stderr=terminal)
    os.close(terminal)
    with os.fdopen(screen, newline="\r") as lines:
        assert any("pages/s; limited by its delay: 0.5 s" in line for line in islice(lines, 120))


def test_through_the_daemon(project, launch, serve):
    def job(name, host, keys):
        project.job(f'start = "{serve(WIDE, host).url}/"\n{keys}', name)

    hour = (time.gmtime().tm_hour + 12) % 24
    project.write(
        "plugins.py",
        """
        import time

        class 数据库:
            def process_item(self, item):
                time.sleep(0.2)
                return item

        class Stuck:
            def process_item(self, item):
                time.sleep(600)
        """,
    )
    job("blocked", "127.0.0.2", '[http]\ndelay = 0\n[[pipelines]]\nuse = "plugins:数据库"')
    job("leader", "127.0.0.3", "[http]\ndelay = 0.5")
    job("follower", "127.0.0.3", "[http]\ndelay = 0.1")
    job("night", "127.0.0.5", f'timezone = "UTC"\nhours = "{hour:02}:00-{hour:02}:30"')
    job("stuck", "127.0.0.6", 'pipelines = "plugins:Stuck"')
    job("polite", "127.0.0.4", "[http]\ndelay = 0.25")
    daemon = launch()
    for name, code, whose in [
        ("blocked", "plugin", "数据库.process_item"),
        ("follower", "job", "leader"),
        ("night", "hours", None),
        ("stuck", "stuck", None),
        ("polite", "delay", "127.0.0.4"),
    ]:
        expected = {"code": code, "name": whose}.items()
        daemon.wait_for(name, limited_by=lambda by, some=expected: by and some <= by.items())
    daemon.wait_for("polite", seconds_left=bool)
    [status] = json.loads(project.crawld("status", "polite", "--json").stdout)["jobs"]
    assert 0 < status["pages_per_minute"] < 300 and status["latency"] > 0
    table = project.crawld("status", "polite").stdout
    assert " pages a minute, latency " in table
    assert "\n  limited by its delay: 0.25 s between requests to 127.0.0.4" in table
    with PlainSocket(daemon.console_port).log_in(daemon.password) as console:
        assert "数据库.process_item: it runs or blocks" in console.run('est("blocked")')
    daemon.ask("pause", "polite")
    daemon.wait_for("polite", limited_by=None, pages_per_minute=None)
