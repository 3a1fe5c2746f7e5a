"""The extension that feeds a job's outputs, and what stands in for it while the job is at rest."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.defer import TimeoutError as TookTooLong

from crawld import signals
from crawld.config import Job
from crawld.exceptions import NotConfigured
from crawld.outputs import destinations
from crawld.outputs.archive import Archive
from crawld.outputs.capture import SPOOL
from crawld.outputs.feed import Busy, Feed, explain, make_sink
from crawld.outputs.retention import tidy
from crawld.outputs.scheduler import BEHIND, OutputScheduler
from crawld.store.records import Run
from crawld.util.clock import Reactor
from crawld.util.threads import BlockingThread
from crawld.util.waiting import Condition

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

Result = TypeVar("Result")

PROBLEMS = "outputs/problems"
# How long a stop or a shutdown waits for the outputs.
STOP_SECONDS = 2.0
# How long one output of a job at rest is fed at a time.
REST_SECONDS = 60.0
_GLANCE_SECONDS = 0.25
_FULL_BYTES = 2**20  # with less room than this, a disk counts as full


class Delivery:
    def __init__(self, crawler: Crawler) -> None:
        job = crawler.settings
        destinations.check(job, crawler.directory)
        self._crawler = crawler
        self._sinks = [
            (name, label, make_sink(output, job, crawler.directory, crawler.reactor))
            for name, label, output in destinations.named(job)
        ]
        self._schedulers: dict[str, OutputScheduler] = {}
        self._reported: dict[str, str] = {}
        self._changes = Condition()
        self._feeds: list[Feed] = []
        self._was_behind = False
        self._tidied_at: list[int] = []  # the run that each feed had reached
        self._tidying: Deferred[None] | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not crawler.settings.outputs and not crawler.settings.keep_runs:
            raise NotConfigured
        delivery = cls(crawler)
        crawler.signals.connect(delivery._open, signals.spider_opened)
        crawler.signals.connect(delivery._finish, signals.spider_closed)
        if delivery._sinks:
            crawler.signals.connect(delivery._wake, signals.item_scraped)
        if any(sink.source == SPOOL for _, _, sink in delivery._sinks):
            crawler.signals.connect(delivery._wake, signals.request_left_downloader)
        return delivery

    @property
    def problems(self) -> dict[str, str]:
        """Why each output that is in trouble is, by its label."""
        return {label: one.problem for label, one in self._schedulers.items() if one.problem}

    async def after_close(self) -> None:
        """For when the store has closed, however that came about."""
        crawler = self._crawler
        for scheduler in self._schedulers.values():
            await scheduler.close()
        if self._sinks and not crawler.run.number:
            await self._make_room()
        self._was_behind = False
        if self._tidying is not None:
            await self._wait_for(self._tidying, stop_seconds=1.0)
        await self._wait_for(self._tidy(), stop_seconds=1.0)

    async def _make_room(self) -> None:
        """A run could not be opened. If the disk is full, it may be so of undelivered runs."""
        crawler, archive = self._crawler, self._archive()
        if archive.is_local and await self._aside(_is_full, crawler.directory):
            feeding = Deferred.fromCoroutine(self._catch_up())
            await self._wait_for(feeding, STOP_SECONDS)
            feeding.cancel()

    async def _catch_up(self) -> None:
        crawler = self._crawler
        with suppress(CancelledError):
            await catch_up(crawler.settings, crawler.reactor, crawler.directory)

    def _tidy(self) -> Deferred[None]:
        crawler, archive = self._crawler, self._archive()
        return self._aside(_tidy, crawler.settings, archive, crawler.log)

    def _aside(self, function: Callable[..., Result], *arguments: object) -> Deferred[Result]:
        thread = self._crawler._start_thread()
        result = thread.call(function, *arguments)
        thread.stop()
        return result

    async def _wait_for(self, work: Deferred[None], stop_seconds: float) -> None:
        work.addCallback(lambda _: self._changes.notify())
        await self._wait(lambda: 0 if work.called else inf, stop_seconds)

    def _archive(self) -> Archive:
        return Archive(self._crawler.directory)

    def _open(self) -> None:
        crawler = self._crawler
        for name, label, sink in self._sinks:
            thread = crawler._start_thread()
            feed = Feed(self._archive(), name, sink, crawler.internals.read, thread, crawler.log)
            self._feeds.append(feed)
            self._schedulers[label] = OutputScheduler(
                feed, crawler.run.number, sink.closing_seconds, crawler.reactor, self._report
            )
            self._schedulers[label].wake(0)
        crawler.stats.get_stats().pop(PROBLEMS, None)

    def _wake(self) -> None:
        for scheduler in self._schedulers.values():
            scheduler.wake()

    async def _finish(self) -> None:
        schedulers = self._schedulers.values()
        await self._crawler.internals.commit()
        for scheduler in schedulers:
            scheduler.finish()
        await self._wait(
            lambda: max((one.deadline for one in schedulers if not one.done), default=0),
            STOP_SECONDS,
        )
        for scheduler in schedulers:
            await scheduler.close()
        self._report()

    async def _wait(self, deadline: Callable[[], float], stop_seconds: float) -> None:
        """Until a deadline that may move, or for `stop_seconds` once the run is told to stop."""
        reactor, cutoff = self._crawler.reactor, inf
        while (left := min(deadline(), cutoff) - reactor.seconds()) > 0:
            if self._crawler.internals.stopping:
                cutoff = min(cutoff, reactor.seconds() + stop_seconds)
            await self._changes.wait_at_most(reactor, min(left, _GLANCE_SECONDS))

    def _report(self) -> None:
        crawler, problems = self._crawler, self.problems
        if problems != self._reported:
            for label, problem in problems.items():
                if problem != self._reported.get(label):
                    crawler.log.warning("Output %s: %s; it will catch up", label, problem)
            for label in self._reported.keys() - problems.keys():
                crawler.log.info("Output %s works again", label)
            self._reported = problems
            crawler.stats.get_stats().pop(PROBLEMS, None)
            if problems:
                crawler.stats.set_value(PROBLEMS, problems)
            crawler.internals.publish_stats()
        self._was_behind |= bool(problems or crawler.internals.trouble)
        self._free_room()
        self._changes.notify()

    def _free_room(self) -> None:
        """Removes a backlog's runs as they are delivered: on a full disk the run cannot end."""
        reached = [feed.reached for feed in self._feeds]
        is_tidying = self._tidying is not None and not self._tidying.called
        if self._was_behind and reached != self._tidied_at and not is_tidying:
            self._tidied_at, self._tidying = reached, self._tidy()
            self._tidying.addCallback(lambda _: self._free_room())


async def catch_up(
    job: Job, reactor: Reactor, job_directory: Path, archive: Archive | None = None
) -> dict[str, str]:
    """Feeds the outputs of a job at rest, which may start meanwhile. Returns their problems."""
    log = logging.getLogger("crawld.outputs")
    thread = BlockingThread(reactor, f"outputs of {job.name}")
    archive = archive or Archive(job_directory)
    problems = {}
    try:
        for name, label, output in destinations.named(job):
            try:
                destinations.check(job, job_directory)
                if run := await thread.call(archive.last_run):
                    sink = make_sink(output, job, job_directory, reactor)
                    read = partial(thread.call, _read_at_rest, archive)
                    own_thread = BlockingThread(reactor, f"output {label}")
                    feed = Feed(archive, name, sink, read, own_thread, log)
                    await _feed_at_rest(feed, run, reactor)
            except CancelledError:
                raise
            except (Busy, TookTooLong):
                problems[label] = BEHIND
            except Exception as error:
                problems[label] = explain(error)
        await thread.call(_tidy, job, archive, log)
    finally:
        thread.stop()
    return problems


async def _feed_at_rest(feed: Feed, run: Run, reactor: Reactor) -> None:
    feeding = feed.catch_up(run.number, lambda: None, live=False, final=True)
    try:
        await Deferred.fromCoroutine(feeding).addTimeout(REST_SECONDS, reactor)
    finally:
        await feed.close()


def _is_full(directory: Path) -> bool:
    with suppress(OSError):
        return shutil.disk_usage(directory).free < _FULL_BYTES
    return False


def _read_at_rest(archive: Archive, run: int, name: str, offset: int, size: int) -> bytes:
    with closing(archive.store()) as store:
        return store.read_settled(run, name, offset, size)


def _tidy(job: Job, archive: Archive, log: logging.Logger) -> None:
    try:
        tidy(job, archive)
    except Exception as error:
        log.warning("Old files of %s were not removed: %s", job.name, explain(error))
