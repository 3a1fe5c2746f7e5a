"""Builds an engine: each of its parts once, from those that it uses."""

from crawld.engine.api import Engine, Queue
from crawld.engine.budget import MemoryBudget
from crawld.engine.chains import Chains
from crawld.engine.collector import OutputCollector
from crawld.engine.commit import Committer
from crawld.engine.context import BaseCrawler
from crawld.engine.coordinator import Coordinator
from crawld.engine.crash_marker import CrashedPages, CrashMarker
from crawld.engine.dupefilter import Dupefilter
from crawld.engine.fetch import Downloader, Fetcher
from crawld.engine.full_disk import FullDisk
from crawld.engine.internals import Internals
from crawld.engine.loop import Loop
from crawld.engine.overrides import Overrides
from crawld.engine.page import PageProcessor
from crawld.engine.run import Lifecycle
from crawld.engine.runtime import Runtime
from crawld.engine.scheduler import Scheduler
from crawld.engine.shelf import SpiderState
from crawld.engine.start_requests import StartFeeder
from crawld.engine.transaction import Tasks
from crawld.engine.verdict import Verdict
from crawld.hosts.state import Limits


def build_engine(
    crawler: BaseCrawler,
    runtime: Runtime,
    coordinator: Coordinator,
    chains: Chains,
    downloader: Downloader,
    marker: CrashMarker,
) -> tuple[Engine, Internals, Lifecycle]:
    # A part uses only parts that are built before it, except through these three functions.
    def wake() -> None:
        loop.wake()

    def close_run(reason: str) -> None:
        lifecycle.close(reason)

    def overrides_changed() -> None:
        scheduler.limits_changed()
        committer.soon()
        loop.wake()

    job, slicer, politeness = crawler.settings, runtime.time_slicer, runtime.politeness
    limits = Limits(job.name, job.http.delay, job.http.per_host, job.http.concurrency)
    tasks = Tasks(crawler.stats, marker)
    crashed = CrashedPages(marker)
    state = SpiderState(crawler, coordinator)
    scheduler = Scheduler(politeness, limits, wake)
    committer = Committer(crawler, coordinator, scheduler, state, slicer, wake)
    overrides = Overrides(coordinator, limits, overrides_changed)
    dupefilter = Dupefilter(crawler)
    collector = OutputCollector(crawler, dupefilter, chains.pipelines, committer)
    budget = MemoryBudget(runtime, job.http, crawler.stats, committer.hurry)
    full_disk = FullDisk(crawler)
    fetcher = Fetcher(crawler, runtime, limits, chains.downloader, downloader, full_disk)
    feeder = StartFeeder(crawler, chains.spider, collector, committer, slicer, wake)
    verdict = Verdict(crawler, coordinator, committer)
    queue = Queue(crawler, coordinator, committer)
    # fmt: off
    processor = PageProcessor(
        crawler, coordinator, fetcher, chains.spider, collector, state, overrides, crashed, budget,
        slicer, close_run,
    )
    loop = Loop(
        crawler, coordinator, limits, scheduler, feeder, processor, collector, committer, state,
        full_disk, tasks, slicer, close_run,
    )
    lifecycle = Lifecycle(
        crawler, coordinator, loop, scheduler, feeder, fetcher, chains.pipelines, committer, state,
        overrides, crashed, verdict,
    )
    internals = Internals(
        crawler, coordinator, politeness, limits, lifecycle, loop, scheduler, queue, feeder,
        fetcher, dupefilter, committer, overrides, verdict, tasks, budget, full_disk,
    )
    # fmt: on
    engine = Engine(queue, crawler, lifecycle, dupefilter, collector, fetcher, tasks, wake)
    return engine, internals, lifecycle
