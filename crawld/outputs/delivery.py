"""The extension that feeds a job's outputs, and what stands in for it while the job is at rest."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import closing
from functools import partial
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Self

from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.defer import TimeoutError as TookTooLong

from crawld import signals
from crawld.clock import Reactor
from crawld.config import Job
from crawld.engine.waiting import Condition
from crawld.exceptions import NotConfigured
from crawld.outputs import plan
from crawld.outputs.archive import Archive
from crawld.outputs.capture import SPOOL
from crawld.outputs.courier import BEHIND, Courier
from crawld.outputs.feed import Busy, Feed, explain, make_sink
from crawld.outputs.tidying import tidy
from crawld.store.facts import Run
from crawld.worker import Worker

if TYPE_CHECKING:
    from crawld.crawler import Crawler

PROBLEMS = "outputs/problems"
# How long a stop or a shutdown waits for the outputs.
STOP_SECONDS = 2.0
# How long one output of a job at rest is fed at a time.
REST_SECONDS = 60.0
_GLANCE_SECONDS = 0.25


class Delivery:
    def __init__(self, crawler: Crawler) -> None:
        job = crawler.settings
        plan.check(job, crawler.directory)
        self._crawler = crawler
        self._sinks = [
            (name, label, make_sink(output, job, crawler.directory, crawler.reactor))
            for name, label, output in plan.named(job)
        ]
        self._couriers: dict[str, Courier] = {}
        self._reported: dict[str, str] = {}
        self._changes = Condition()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not crawler.settings.outputs and not crawler.settings.keep_runs:
            raise NotConfigured
        delivery = cls(crawler)
        crawler.signals.connect(delivery._open, signals.spider_opened)
        crawler.signals.connect(delivery._finish, signals.spider_closed)
        if delivery._sinks:
            crawler.signals.connect(delivery._nudge, signals.item_scraped)
        if any(sink.source == SPOOL for _, _, sink in delivery._sinks):
            crawler.signals.connect(delivery._nudge, signals.request_left_downloader)
        return delivery

    @property
    def problems(self) -> dict[str, str]:
        """Why each output that is in trouble is, by its label."""
        return {label: one.problem for label, one in self._couriers.items() if one.problem}

    async def after_close(self) -> None:
        """For when the store has closed, however that came about."""
        crawler = self._crawler
        for courier in self._couriers.values():
            await courier.close()
        worker = crawler._start_worker()
        try:
            tidying = worker.call(_tidy, crawler.settings, self._archive(), crawler.log)
            tidying.addCallback(lambda _: self._changes.notify())
            await self._wait(lambda: 0 if tidying.called else inf, stop_seconds=1.0)
        finally:
            worker.stop()

    def _archive(self) -> Archive:
        return Archive(self._crawler.directory)

    def _open(self) -> None:
        crawler = self._crawler
        for name, label, sink in self._sinks:
            cursor = self._archive().cursor(name)
            feed = Feed(cursor, sink, crawler.engine.read, crawler._start_worker(), crawler.log)
            self._couriers[label] = Courier(
                feed, crawler.run.number, sink.patience, crawler.reactor, self._report
            )
            self._couriers[label].nudge(0)
        crawler.stats.get_stats().pop(PROBLEMS, None)

    def _nudge(self) -> None:
        for courier in self._couriers.values():
            courier.nudge()

    async def _finish(self) -> None:
        couriers = self._couriers.values()
        await self._crawler.engine.commit()
        for courier in couriers:
            courier.finish()
        await self._wait(
            lambda: max((one.deadline for one in couriers if not one.done), default=0), STOP_SECONDS
        )
        for courier in couriers:
            await courier.close()
        self._report()

    async def _wait(self, deadline: Callable[[], float], stop_seconds: float) -> None:
        """Until a deadline that may move, or for `stop_seconds` once the run is told to stop."""
        reactor, cutoff = self._crawler.reactor, inf
        while (left := min(deadline(), cutoff) - reactor.seconds()) > 0:
            if self._crawler.engine.stopping:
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
            crawler.engine.publish_stats()
        self._changes.notify()


async def catch_up(
    job: Job, reactor: Reactor, job_directory: Path, archive: Archive | None = None
) -> dict[str, str]:
    """Feeds the outputs of a job at rest, which may start meanwhile. Returns their problems."""
    log = logging.getLogger("crawld.outputs")
    worker = Worker(reactor, f"outputs of {job.name}")
    archive = archive or Archive(job_directory)
    problems = {}
    try:
        for name, label, output in plan.named(job):
            try:
                plan.check(job, job_directory)
                if run := await worker.call(_last_run, archive):
                    sink = make_sink(output, job, job_directory, reactor)
                    read = partial(worker.call, _read_at_rest, archive)
                    own_worker = Worker(reactor, f"output {label}")
                    feed = Feed(archive.cursor(name), sink, read, own_worker, log)
                    await _feed_at_rest(feed, run, reactor)
            except CancelledError:
                raise
            except (Busy, TookTooLong):
                problems[label] = BEHIND
            except Exception as error:
                problems[label] = explain(error)
        await worker.call(_tidy, job, archive, log)
    finally:
        worker.stop()
    return problems


async def _feed_at_rest(feed: Feed, run: Run, reactor: Reactor) -> None:
    feeding = feed.catch_up(run.number, lambda: None, live=False, final=True)
    try:
        await Deferred.fromCoroutine(feeding).addTimeout(REST_SECONDS, reactor)
    finally:
        await feed.close()


def _last_run(archive: Archive) -> Run | None:
    with closing(archive.store()) as store:
        return store.last_run()


def _read_at_rest(archive: Archive, run: int, name: str, offset: int, size: int) -> bytes:
    with closing(archive.store()) as store:
        return store.read_settled(run, name, offset, size)


def _tidy(job: Job, archive: Archive, log: logging.Logger) -> None:
    try:
        tidy(job, archive)
    except Exception as error:
        log.warning("Old files of %s were not removed: %s", job.name, explain(error))
