"""Keeping a job's Crawler in step with the job's state."""

from __future__ import annotations

import logging
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred

from crawld import signals as crawl_signals
from crawld.daemon import signals
from crawld.exceptions import (
    ConfigError,
    CrawldError,
    JobLocked,
    StoreError,
    StoreUnavailable,
    describe,
)
from crawld.util.clock import Alarm
from crawld.util.waiting import Latch

if TYPE_CHECKING:
    from crawld.config import Job
    from crawld.crawler import Crawler
    from crawld.daemon.job import ManagedJob
    from crawld.daemon.job_states import Event
    from crawld.daemon.supervisor import Daemon
    from crawld.store.records import Run

log = logging.getLogger("crawld.daemon")

RETRY_SECONDS = 3
_EVENT_FOR: dict[str, Event] = {"finished": "finish", "cancelled": "finish", "failed": "fail"}


class Runner:
    """A job has a Crawler while it runs, while it is paused in a run, and for the moment that it
    takes to stop or cancel a run that was at rest."""

    def __init__(self, job: ManagedJob, daemon: Daemon) -> None:
        self.crawler: Crawler | None = None
        self.is_open = False
        self.error: str | None = None  # why the last Crawler could not do its work
        self.backing_off = False
        self._job = job
        self._daemon = daemon
        self._successor: Crawler | None = None  # built from an edited file
        self._close_for: str | None = None  # asked for, and not yet passed to an engine
        self._closing_for: str | None = None
        self._unlogged: deque[dict[str, Any]] = deque(maxlen=20)
        self._settled = Latch()
        self._settled.open()
        self._halted = self._no_room = self._continuing = False
        self._code: list[object] = []
        self._retry = Alarm(daemon.reactor, self._try_again)

    @property
    def cancelling(self) -> bool:
        return "cancelled" in (self._close_for, self._closing_for)

    @property
    def trouble(self) -> str | None:
        """Why the run cannot be written just now."""
        if self._no_room:
            return self.error
        return self.crawler.engine.trouble if self.crawler else None

    def prepare(self, definition: Job) -> None:
        """Before an edit ends a working Crawler, finds out whether its successor can be built."""
        code = _code_of(definition)
        if (definition, code) != (self._job.definition, self._code):
            self._successor = (
                self._build(definition) if self.crawler and definition.enabled else None
            )
        self._code = code
        self._forget_error()

    def expect(self, action: Event) -> None:
        self._forget_error()
        has_run = self.crawler is not None or self._job.unfinished
        if action == "cancel" and has_run:
            self._close_for = "cancelled"
        elif action == "stop" and has_run and self._job.state != "stopped":
            self._close_for = self._close_for or "stopped"
        elif action in ("start", "resume") and self._close_for == "stopped":
            self._close_for = None

    def log_action(self, action: str, source: str, details: dict[str, Any]) -> None:
        """Writes to events.jsonl: now, or when the run that the action is about opens."""
        event = {"action": action, "source": source, "details": details}
        if self.crawler and self.is_open and not self._closing_for:
            self.crawler.signals.send(crawl_signals.control_action, **event)
        elif self.crawler or self._job.unfinished or self._job.owes_run or action == "start":
            self._unlogged.append(event)

    def follow(self) -> None:
        if self.crawler is None and self._is_needed():
            Deferred.fromCoroutine(self._crawl())
        elif self.crawler is not None and not self._closing_for:
            self._steer(self.crawler)
        self._job.late_outputs.follow(serving=self._daemon.serving)
        if self._is_settled():
            self._settled.open()
        else:
            self._settled.shut()

    def settled(self) -> Deferred[None]:
        """Fires when no run is opening or closing."""
        return self._settled.wait()

    def abandon(self) -> None:
        self._retry.cancel()

    def _is_settled(self) -> bool:
        return self.crawler is None or (self.is_open and not self._closing_for)

    def _is_needed(self) -> bool:
        job = self._job
        if not self._daemon.serving or job.definition is None or job.unreadable:
            return False
        if job.state == "running":
            return True
        if self._halted or not _can_continue(job.run):
            return False
        return bool(self._close_for) or (job.state == "paused" and job.runnable)

    def _steer(self, crawler: Crawler) -> None:
        job, engine = self._job, crawler.engine
        reason = self._close_for
        if not job.runnable:
            reason = reason or "stopped"
        # In a fleet, an open run that does not crawl would keep its hosts from the other nodes.
        in_the_way = job.address is not None and job.state == "waiting"
        if self._daemon.stopping or self._successor or in_the_way:
            reason = reason or "shutdown"
        if reason:
            self._close_for, self._closing_for = None, reason
            engine.stop(reason)
        elif job.state == "running":
            engine.unpause()
        else:
            engine.pause(job.memo.reason)

    def _build(self, definition: Job) -> Crawler:
        try:
            return self._job.build_crawler(definition)
        except ConfigError:
            raise
        except Exception as error:
            log.exception("%s: a component raised as it was built", definition.name)
            raise ConfigError(f"{definition.name}: {describe(error)}") from None

    async def _crawl(self) -> None:
        job = self._job
        assert job.definition is not None
        try:
            crawler, self._successor = self._successor or self._build(job.definition), None
            self.crawler, self._continuing = crawler, _can_continue(job.run)
            if job.is_retrying:
                crawler.beginning = "retry"
            self._listen_to(crawler)
            await job.save()  # a tick is stored before its run, or a crash would repeat it
            self.follow()
            run = await crawler.crawl(paused=job.state != "running")
        except Exception as error:
            if self.is_open:
                with suppress(StoreError):
                    await job.recall_run()
            self._broke(error, asked_for=self._let_go())
        else:
            self._closed(run, took_part=self.is_open, asked_for=self._let_go())
        self._daemon.registry.forget_removed(job)

    def _listen_to(self, crawler: Crawler) -> None:
        crawler.signals.connect(self._opened, crawl_signals.engine_started)
        crawler.signals.connect(self._engine_changed, crawl_signals.engine_paused)
        crawler.signals.connect(self._engine_changed, crawl_signals.engine_resumed)
        self._daemon.signals.send(signals.crawler_created, job=self._job, crawler=crawler)

    def _opened(self) -> None:
        assert self.crawler is not None
        job = self._job
        job.run_opened(self.crawler.run, may_be_new=not (self._continuing or self.cancelling))
        self.is_open = True
        self._forget_error()
        while self._unlogged:
            self.crawler.signals.send(crawl_signals.control_action, **self._unlogged.popleft())
        job.follow_up()

    def _engine_changed(self) -> None:
        """Takes in `engine.pause()` and `engine.unpause()`, from the console or a component."""
        if self.crawler is None or self._closing_for:
            return
        engine, job = self.crawler.engine, self._job
        if engine.state == "paused" and job.state == "running":
            job.fire("pause", engine.pause_reason or "")
        elif engine.state == "running" and job.state != "running":
            job.fire("resume")

    def _let_go(self) -> str | None:
        asked_for, self._closing_for = self._closing_for, None
        self.crawler, self.is_open = None, False
        return asked_for

    def _closed(self, run: Run, took_part: bool, asked_for: str | None) -> None:
        job = self._job
        job.run = run
        if run.ended is not None:
            self._close_for = None
            job.run_ended(run)
        if run.ended is not None and took_part:  # a fleet's run may end before this node is in it
            # The job has logged any error, which the daemon's log repeats.
            log.info("%s: run %d %s", job.name, run.number, run.status)
            self._daemon.signals.send(signals.run_finished, job=job, run=run)
        if asked_for != "cancelled" and run.status in _EVENT_FOR:
            job.fire(_EVENT_FOR[run.status])
        elif asked_for is None and run.status == "stopped":
            job.fire("stop")
        else:
            self.follow()
            job.announce()

    def _broke(self, error: Exception, asked_for: str | None) -> None:
        job = self._job
        known, self.error = self.error, describe(error)
        self._halted, self._no_room = True, isinstance(error, StoreUnavailable)
        if not _can_continue(job.run):
            self._close_for = None
        elif asked_for == "cancelled" or (asked_for == job.state == "stopped"):
            self._close_for = self._close_for or asked_for
        if isinstance(error, JobLocked | StoreUnavailable):
            if known != self.error and not self._no_room:
                log.warning("%s waits: %s", job.name, self.error)
            self.backing_off = True
            self._retry.set(RETRY_SECONDS)
            job.fire("evict")
            return
        if isinstance(error, ConfigError):
            job.reject(error)
        else:
            traceback = None if isinstance(error, CrawldError) else error
            log.error("%s cannot run: %s", job.name, self.error, exc_info=traceback)
        job.fire("fail")

    def _try_again(self) -> None:
        self._halted = self.backing_off = False
        self._daemon.registry.admit()
        self.follow()

    def _forget_error(self) -> None:
        self._retry.cancel()
        self.error = None
        self._halted = self.backing_off = self._no_room = False


def _can_continue(run: Run | None) -> bool:
    return run is not None and run.ended is None


def _code_of(definition: Job) -> list[object]:
    """The classes that a job names. They are other objects once their files have been edited."""
    components = (*definition.middlewares, *definition.pipelines, *definition.extensions)
    references = [definition.spider or "", *(each.use for each in components if each.enabled)]
    return [definition.load(name) for name in references if ":" in name and definition.enabled]
