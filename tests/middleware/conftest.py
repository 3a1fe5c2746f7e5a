"""Real crawls of loopback servers, in this process, on a clock that skips every wait."""

import textwrap
import time
from dataclasses import dataclass, field
from itertools import pairwise

import pytest
from twisted.internet.defer import Deferred, gatherResults
from twisted.internet.pollreactor import PollReactor
from twisted.python.failure import Failure

from crawld import signals
from crawld.config import load_job
from crawld.crawler import Crawler
from crawld.engine.runtime import Runtime
from crawld.exceptions import describe
from crawld.util.threads import BlockingThread
from tests.support.project import read_lines


class SkippingReactor(PollReactor):
    """Time passes as usual while there is I/O to wait for, and jumps ahead when there is none."""

    def __init__(self, skipped):
        self.skipped = skipped
        self.busy = 0
        super().__init__()

    def seconds(self):
        return time.time() + self.skipped

    def doIteration(self, delay):
        if delay and not self.busy and not self.threadCallQueue:
            self.skipped += delay
            delay = 0
        super().doIteration(delay)

    def begin_io(self):
        self.busy += 1

    def end_io(self, result=None):
        self.busy -= 1
        return result


class WatchedWorker(BlockingThread):
    def __init__(self, reactor):
        super().__init__(reactor, "store")
        self.watcher = reactor

    def call(self, *arguments, **options):
        self.watcher.begin_io()
        return super().call(*arguments, **options).addBoth(self.watcher.end_io)


class WatchedCrawler(Crawler):
    def _start_thread(self):
        return WatchedWorker(self.reactor)


@dataclass
class Crawl:
    crawler: Crawler
    run: object = None
    seconds: float = 0
    sent: list = field(default_factory=list)  # (seconds since the start, URL)
    failed: dict = field(default_factory=dict)  # URL -> cause

    @property
    def stats(self):
        return self.crawler.stats.get_stats()

    @property
    def items(self):
        return read_lines(self.crawler.directory / "latest/items.jsonl")

    @property
    def titles(self):
        return sorted(item["title"] for item in self.items)

    @property
    def log(self):
        return (self.crawler.directory / "latest/crawl.log").read_text()

    def gaps(self, ending=""):
        """The seconds between the requests whose URLs end like this."""
        times = [when for when, url in self.sent if url.endswith(ending)]
        return [later - earlier for earlier, later in pairwise(times)]

    def has_written(self, text):
        files = (path for path in self.crawler.directory.rglob("*") if path.is_file())
        return any(text.encode() in path.read_bytes() for path in files)


class Crawls:
    def __init__(self, root):
        self.root = root
        self.skipped = 0.0

    def __call__(self, start, rest="", http="", **options):
        """Crawls from one URL or several. `rest` is the job file between `start` and [http]."""
        return self.together({"job": (start, rest, http)}, **options)[0]

    def together(self, jobs, spider=None, stop_after=None):
        reactor = SkippingReactor(self.skipped)
        runtime = Runtime(reactor)
        crawls = [
            Crawl(WatchedCrawler(self._job(name, *job), runtime, self.root / name, False, spider))
            for name, job in jobs.items()
        ]
        results = []

        def begin():
            running = [Deferred.fromCoroutine(_watch(one, stop_after)) for one in crawls]
            ended = gatherResults(running, consumeErrors=True)
            ended.addBoth(results.append).addBoth(lambda _: reactor.stop())

        reactor.callWhenRunning(begin)
        reactor.run(installSignalHandlers=False)
        reactor.waker.connectionLost(None)
        self.skipped = reactor.skipped
        if isinstance(results[0], Failure):
            results[0].value.subFailure.raiseException()
        return crawls

    def _job(self, name, start, rest="", http=""):
        lines = [f"start = {start!r}" if start else "", textwrap.dedent(rest), "[http]", http]
        path = self.root / f"{name}.toml"
        path.write_text("\n".join([*lines, "" if "delay" in http else "delay = 0"]))
        return load_job(path)


async def _watch(crawl, stop_after):
    crawler = crawl.crawler
    reactor, began = crawler.reactor, crawler.reactor.seconds()

    def note_sent(request):
        reactor.begin_io()
        crawl.sent.append((reactor.seconds() - began, request.url))

    def note_failed(request, failure):
        crawl.failed[request.url] = describe(failure.value)

    def stop(item):
        if item["title"] == stop_after:
            crawler.engine.stop("shutdown")

    crawler.signals.connect(note_sent, signals.request_reached_downloader)
    crawler.signals.connect(reactor.end_io, signals.request_left_downloader)
    crawler.signals.connect(note_failed, signals.request_failed)
    if stop_after:
        crawler.signals.connect(stop, signals.item_scraped)
    crawl.run = await crawler.crawl()
    crawl.seconds = reactor.seconds() - began


@pytest.fixture
def crawl(tmp_path):
    return Crawls(tmp_path)
