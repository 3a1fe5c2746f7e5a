"""The extension that feeds a job's outputs, and what stands in for it while the job is at rest."""

import logging
import shutil
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from math import inf
from pathlib import Path
from typing import Protocol, Self, TypeVar

from twisted.internet.defer import CancelledError, Deferred

from crawld import signals
from crawld.config import Job
from crawld.engine.component import Crawler
from crawld.exceptions import NotConfigured
from crawld.outputs import destinations
from crawld.outputs.archive import Archive
from crawld.outputs.capture import SPOOL
from crawld.outputs.feed import Feed
from crawld.outputs.retention import remove_old_files
from crawld.outputs.runs import RunState
from crawld.outputs.scheduler import BEHIND, GATHER_SECONDS, OutputScheduler
from crawld.outputs.sinks.base import Busy, explain
from crawld.outputs.sinks.formats import make_sink
from crawld.util.clock import Alarm, Reactor
from crawld.util.threads import BlockingThread
from crawld.util.waiting import Condition

Result = TypeVar("Result")

PROBLEMS = "outputs/problems"
# How long a stop or a shutdown waits for the outputs.
STOP_SECONDS = 2.0
# How long one output of a job at rest is fed at a time.
REST_SECONDS = 60.0
_POLL_SECONDS = 0.25
_FULL_BYTES = 2**20  # with less room than this, a disk counts as full


class SharedRun(Protocol):
    """What delivery needs to know of a run that several nodes crawl."""

    @property
    def is_leader(self) -> bool:
        """Whether this node is the one that feeds the outputs."""

    @property
    def has_problems(self) -> bool:
        """Whether the run's stats name outputs in trouble, as an earlier leader left them."""

    def archive(self) -> Archive: ...


class Delivery:
    """Feeds each output while the run is open, and removes old runs once it has closed."""

    def __init__(self, crawler: Crawler, shared: SharedRun | None = None) -> None:
        job = crawler.settings
        if not job.outputs and not job.keep_runs:
            raise NotConfigured
        destinations.check(job, crawler.directory)
        self._crawler = crawler
        self._shared = shared
        self._sinks = [
            (name, label, make_sink(output, job, crawler.directory, crawler.reactor))
            for name, label, output in destinations.named(job)
        ]
        self._schedulers: dict[str, OutputScheduler] = {}
        self._reported: dict[str, str] = {}
        self._changes = Condition()
        self._poll_alarm = Alarm(crawler.reactor, self._poll)
        self._has_opened = self._is_judged = self._was_behind = False
        self._cleaned_at: list[int] = []  # the run that each feed had reached
        self._cleaning: Deferred[None] | None = None

        crawler.signals.connect(self._open, signals.spider_opened)
        crawler.signals.connect(self._note_judged, signals.run_ending)
        crawler.signals.connect(self._finish, signals.spider_closed)
        if self._sinks:
            crawler.signals.connect(self._wake, signals.item_scraped)
        if any(sink.source == SPOOL for _, _, sink in self._sinks):
            crawler.signals.connect(self._wake, signals.request_left_downloader)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    @property
    def problems(self) -> dict[str, str]:
        """Why each output that is in trouble is, by its label."""
        return {label: one.problem for label, one in self._schedulers.items() if one.problem}

    async def after_close(self) -> None:
        """For when the store has closed, however that came about."""
        self._poll_alarm.cancel()
        for scheduler in self._schedulers.values():
            await scheduler.close()
        if self._sinks and not self._has_opened and not self._shared:
            await self._make_room()
        self._was_behind = False
        if self._cleaning is not None:
            await self._wait_for(self._cleaning, stop_seconds=1.0)
        await self._wait_for(self._clean(), stop_seconds=1.0)

    def _archive(self) -> Archive:
        return self._shared.archive() if self._shared else Archive(self._crawler.directory)

    def _open(self) -> None:
        self._has_opened = True
        if self._shared and self._sinks:
            self._poll_alarm.set(0)
        else:
            self._start_feeds()

    def _poll(self) -> None:
        """No signal tells of the items that other nodes commit, or that this node now leads."""
        self._poll_alarm.set(GATHER_SECONDS)
        self._start_feeds()
        self._wake()

    def _start_feeds(self) -> None:
        crawler, shared = self._crawler, self._shared
        if self._schedulers or (shared and not shared.is_leader):
            return
        run = RunState(crawler.run.number, crawler.run.started, has_ended=False, has_passed=False)
        for name, label, sink in self._sinks:
            thread = crawler._start_thread()
            feed = Feed(self._archive(), name, sink, crawler.internals.read, thread, crawler.log)
            self._schedulers[label] = OutputScheduler(feed, run, crawler.reactor, self._report)
            self._schedulers[label].wake(0)
        crawler.stats.get_stats().pop(PROBLEMS, None)
        if shared and shared.has_problems:
            crawler.stats.set_value(PROBLEMS, {})

    def _wake(self) -> None:
        for scheduler in self._schedulers.values():
            if scheduler.is_continuous:
                scheduler.wake()

    def _note_judged(self) -> None:
        self._is_judged = True

    async def _finish(self, reason: str) -> None:
        crawler = self._crawler
        self._poll_alarm.cancel()
        await crawler.internals.commit()
        self._start_feeds()
        has_ended = self._is_judged or reason == "cancelled"
        has_passed = self._is_judged and not crawler.run.error
        run = RunState(crawler.run.number, crawler.run.started, has_ended, has_passed)
        # A command may copy the files of other outputs, so it waits for them.
        commands = [one for one in self._schedulers.values() if one.is_command]
        others = [one for one in self._schedulers.values() if not one.is_command]
        await self._drain(others, run, STOP_SECONDS)
        await self._drain(commands, run, stop_seconds=1.0)
        self._report()

    async def _drain(
        self, schedulers: list[OutputScheduler], run: RunState, stop_seconds: float
    ) -> None:
        for scheduler in schedulers:
            scheduler.finish(run)
        await self._wait(
            lambda: max((one.deadline for one in schedulers if not one.done), default=0),
            stop_seconds,
        )
        for scheduler in schedulers:
            await scheduler.close()

    async def _wait(self, deadline: Callable[[], float], stop_seconds: float) -> None:
        """Until a deadline that may move, or for `stop_seconds` once the run is told to stop."""
        reactor, cutoff = self._crawler.reactor, inf
        while (left := min(deadline(), cutoff) - reactor.seconds()) > 0:
            if self._crawler.internals.stopping:
                cutoff = min(cutoff, reactor.seconds() + stop_seconds)
            await self._changes.wait_at_most(reactor, min(left, _POLL_SECONDS))

    async def _wait_for(self, work: Deferred[None], stop_seconds: float) -> None:
        work.addCallback(lambda _: self._changes.notify())
        await self._wait(lambda: 0 if work.called else inf, stop_seconds)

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
        reached = [scheduler.feed.reached for scheduler in self._schedulers.values()]
        is_cleaning = self._cleaning is not None and not self._cleaning.called
        if self._was_behind and reached != self._cleaned_at and not is_cleaning:
            self._cleaned_at, self._cleaning = reached, self._clean()
            self._cleaning.addCallback(lambda _: self._free_room())

    async def _make_room(self) -> None:
        """For a run that could not open: runs that wait for an output may have filled the disk."""
        if await self._in_thread(_is_full, self._crawler.directory):
            feeding = Deferred.fromCoroutine(self._catch_up())
            await self._wait_for(feeding, STOP_SECONDS)
            feeding.cancel()

    async def _catch_up(self) -> None:
        crawler = self._crawler
        with suppress(CancelledError):
            await catch_up(crawler.settings, crawler.reactor, crawler.directory)

    def _clean(self) -> Deferred[None]:
        return self._in_thread(_clean, self._crawler.settings, self._archive(), self._crawler.log)

    def _in_thread(self, function: Callable[..., Result], *arguments: object) -> Deferred[Result]:
        thread = self._crawler._start_thread()
        result = thread.call(function, *arguments)
        thread.stop()
        return result


async def catch_up(
    job: Job, reactor: Reactor, directory: Path, archive: Archive | None = None
) -> dict[str, str]:
    """Feeds the outputs of a job at rest, which may start meanwhile. Returns their problems."""
    log = logging.getLogger("crawld.outputs")
    thread = BlockingThread(reactor, f"outputs of {job.name}")
    archive = archive or Archive(directory)
    commands_last = sorted(destinations.named(job), key=lambda one: one[2].format == "command")
    problems = {}
    try:
        for name, label, output in commands_last:
            try:
                destinations.check(job, directory)
                if run := await thread.call(archive.last_run):
                    sink = make_sink(output, job, directory, reactor)
                    read = partial(thread.call, _read_at_rest, archive)
                    own_thread = BlockingThread(reactor, f"output {label}")
                    feed = Feed(archive, name, sink, read, own_thread, log)
                    await _feed_at_rest(feed, RunState.of(run), reactor)
            except CancelledError:
                raise
            except Busy:
                problems[label] = BEHIND
            except Exception as error:
                problems[label] = explain(error)
        await thread.call(_clean, job, archive, log)
    finally:
        thread.stop()
    return problems


async def _feed_at_rest(feed: Feed, run: RunState, reactor: Reactor) -> None:
    """Raises Busy if its time is up first, so that a long backlog holds up no other output."""
    seconds = max(REST_SECONDS, feed.sink.closing_seconds)
    feeding: Deferred[None]
    timer = reactor.callLater(seconds, lambda: feeding.cancel())

    def progressed() -> None:
        # Work that has not moved the cursor would be done again, as would a command cut short.
        if timer.active() and (not feed.reached or feed.sink.output.format == "command"):
            timer.reset(seconds)

    feeding = Deferred.fromCoroutine(feed.catch_up(run, progressed, live=False, final=True))
    is_cut_short = False
    try:
        await feeding
    except CancelledError:
        is_cut_short = True  # its thread may be stuck in a write, and must not be waited for
        if timer.active():
            raise
        raise Busy(BEHIND) from None
    finally:
        if timer.active():
            timer.cancel()
        await feed.close(wait=not is_cut_short)


def _is_full(directory: Path) -> bool:
    with suppress(OSError):
        return shutil.disk_usage(directory).free < _FULL_BYTES
    return False


def _read_at_rest(archive: Archive, run: int, name: str, offset: int, size: int) -> bytes:
    with closing(archive.store()) as store:
        return store.read_settled(run, name, offset, size)


def _clean(job: Job, archive: Archive, log: logging.Logger) -> None:
    try:
        remove_old_files(job, archive)
    except Exception as error:
        log.warning("Old files of %s were not removed: %s", job.name, explain(error))
