"""A job as the daemon holds it: its definition, its state, and the run that it owes."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from twisted.internet.defer import Deferred, DeferredLock

from crawld.crawler import Crawler
from crawld.daemon import job_states, signals
from crawld.daemon.late_outputs import LateOutputs
from crawld.daemon.memo import SavedJobState, read_memo, write_memo
from crawld.daemon.retries import retry_time
from crawld.daemon.runner import Runner
from crawld.daemon.timetable import Timetable
from crawld.exceptions import ConfigError, StoreError
from crawld.outputs.delivery import catch_up
from crawld.problems import RUN_FAILED, Problem, as_report, outputs_behind
from crawld.store.history import last_run
from crawld.util.clock import iso_time, wall_time

if TYPE_CHECKING:
    from crawld.config import Job
    from crawld.daemon.supervisor import Daemon
    from crawld.daemon.table import Status
    from crawld.fleet.postgres.address import Address
    from crawld.store.records import Run

log = logging.getLogger("crawld.daemon")

# How long an endless run keeps its place under `max_running`, once it has had to wait for it.
TURN_SECONDS = 60


class ManagedJob:
    address: Address | None = None  # of the database, if it is a fleet's job

    def __init__(self, name: str, daemon: Daemon) -> None:
        self.name = name
        self.directory = daemon.state_dir / "jobs" / name
        self.state: job_states.State = "idle"
        self.since = 0.0
        self.definition: Job | None = None  # the last good one
        self.run: Run | None = None  # the open run, or else the latest
        self.removed = False
        self.file_error: str | None = None
        self.unreadable: str | None = None  # why its stored state cannot be used
        self.unsaved: str | None = None  # why its memo cannot be written
        self.memo = SavedJobState()
        self.runner = Runner(self, daemon)
        self.late_outputs = LateOutputs(self, daemon.reactor)
        self._daemon = daemon
        self._timetable: Timetable | None = None
        self._stored = SavedJobState()
        self._saving = DeferredLock()
        self._edited_in_run = False
        self._wants_whole_run = False  # the run that it owes is more than a retry
        self._turn_ends = 0.0
        self._announced: tuple[str | None, str | None] = (None, None)

    @property
    def crawler(self) -> Crawler | None:
        return self.runner.crawler

    @property
    def runnable(self) -> bool:
        wanted = self.definition is not None and self.definition.enabled and not self.removed
        return wanted and not self.unreadable

    @property
    def unfinished(self) -> bool:
        return self.run is not None and self.run.ended is None and not self.runner.cancelling

    @property
    def owes_run(self) -> bool:
        return self.memo.owed_after is not None and self.memo.owed_after >= self._run_number

    @property
    def trouble(self) -> str | None:
        return self.runner.trouble or self.unsaved

    @property
    def is_endless(self) -> bool:
        health = self.crawler and self.crawler.extensions.get("health")
        return bool(health and health.is_endless)

    @property
    def retry_time(self) -> float | None:
        if self.definition is None or self.definition.schedule or self.state in job_states.HELD:
            return None
        return retry_time(self.run) if self.runnable and not self.runner.error else None

    @property
    def is_retrying(self) -> bool:
        """Whether the run that it is about to begin is only for the pages that failed."""
        # A fleet's clocks differ a little, and any node may be the one to begin the run.
        time = self.retry_time
        is_due = time is not None and wall_time(self._daemon.reactor) > time - 5
        return is_due and not self._wants_whole_run

    @property
    def shown_state(self) -> str:
        if self.unreadable:
            return "failed"
        if self.file_error and not self.crawler:
            return "invalid"
        if self.definition and not self.definition.enabled:
            return "disabled"
        if self.state in ("running", "waiting") and self.runner.trouble:
            return "paused"
        if self.state == "running" and self.runner.error:
            return "waiting"  # it is only trying again to open its run
        return self.state

    @property
    def _run_number(self) -> int:
        return self.run.number if self.run else 0

    async def recall(self) -> None:
        """Takes up where the last daemon left off."""
        try:
            self.memo = await self._daemon.reader.call(read_memo, self.directory, SavedJobState)
            self.run = await self._daemon.reader.call(last_run, self.directory)
        except StoreError as error:
            self.unreadable = str(error)
            log.error("%s: %s", self.name, error)
        else:
            self.unreadable = None
            failed = self.run is not None and self.run.status == "failed"
            self.state = self.memo.held or ("failed" if failed else "idle")
        self._stored = replace(self.memo)

    async def recall_run(self) -> None:
        """After a crawl broke off: the run in memory is ahead of what was committed."""
        self.run = await self._daemon.reader.call(last_run, self.directory)

    async def take_up_accepted_run(self) -> None:
        if self.address is None and not self.crawler:
            run = await self._daemon.reader.call(last_run, self.directory)
            self.run = self.run if self.crawler else run
        await self.refresh()
        if self.state == "failed" and self.run and self.run.status == "finished":
            self.fire("accept")

    async def refresh(self) -> None:
        """Before a command. Nothing but this daemon changes a local job."""

    def build_crawler(self, definition: Job) -> Crawler:
        return Crawler(definition, self._daemon.runtime, self.directory)

    def run_opened(self, run: Run, *, may_be_new: bool) -> None:
        still_owed = self.owes_run and not may_be_new
        self.run, self.memo.owed_after = run, run.number if still_owed else None

    def run_ended(self, run: Run) -> None:
        """An edit that came too late for this run gets the next."""
        edited, self._edited_in_run = self._edited_in_run, False
        self._wants_whole_run &= self.owes_run
        definition = self.definition
        if not edited or definition is None or definition.schedule or run.status == "cancelled":
            return
        if run.crawl_hash != definition.crawl_hash:
            self._owe_run()

    async def deliver_late(self, definition: Job) -> dict[str, str]:
        return await catch_up(definition, self._daemon.reactor, self.directory)

    def define(self, definition: Job | ConfigError) -> None:
        """Takes what its file now holds. A broken file leaves the last good definition in force."""
        self.removed = False
        if isinstance(definition, ConfigError):
            self.reject(definition)
            return
        try:
            self.runner.prepare(definition)
        except ConfigError as error:
            self.reject(error)
            return
        self.definition, self.file_error = definition, None
        self._daemon.signals.send(signals.job_file_read, job=self, error=None)
        if not self.unreadable:
            self._plan(definition)
        if not self.runnable:
            self.fire("evict")
        elif self._has_work:
            self.fire("due")
        else:
            self.follow_up()

    def reject(self, error: ConfigError) -> None:
        if self.file_error != str(error):
            log.error("%s is invalid: %s", self.name, error)
        self.file_error = str(error)
        self._daemon.signals.send(signals.job_file_read, job=self, error=self.file_error)
        self.announce()

    def remove(self) -> None:
        log.info("%s: its file is gone; its data is kept", self.name)
        self.removed = True
        self.fire("evict")

    def look_at_clock(self, now: float) -> None:
        self._take_turns()
        if (time := self.retry_time) and now >= time and not (self.crawler or self._has_work):
            log.info("%s: trying its failed pages again", self.name)
            self.memo.owed_after = self._run_number
            self.fire("due")
        if self._timetable is None or self.definition is None:
            return
        due = self._timetable.is_due(now)
        if due and self.runnable:
            busy = self.state in job_states.HELD or (self.unfinished and self.state != "failed")
            if busy and self.definition.overlap == "skip":
                log.info("%s: a tick is skipped, since the job is %s", self.name, self.state)
            elif busy or not self.unfinished:
                self._owe_run()
        if self.memo.last_tick != self._timetable.last_tick:
            self.memo.last_tick = self._timetable.last_tick
            self._save_soon()
        if due and self.runnable and self._has_work:
            self.fire("due")

    def _take_turns(self) -> None:
        """An endless run would otherwise keep its place under `max_running` for ever."""
        now = self._daemon.reactor.seconds()
        if self.state == "waiting":
            self._turn_ends = now + TURN_SECONDS if self.is_endless else 0
        elif self.state == "running" and self.is_endless and now >= self._turn_ends:
            line = (job for job in self._daemon.registry.listed() if job.state == "waiting")
            if any(job.runnable and not job.runner.backing_off for job in line):
                self.fire("evict")

    def look_at_disk(self) -> None:
        if self.unsaved:
            self._save_soon()
        if self.crawler or self.unsaved or self._announced[1]:
            self.announce()

    def command(self, action: job_states.Event, reason: str = "") -> None:
        """One of the operator's events."""
        if action == "start" and not self.unfinished:
            self._owe_run()
        elif action == "cancel":
            self.memo.owed_after = None
        self.runner.expect(action)
        self.fire(action, reason)

    def fire(self, event: job_states.Event, reason: str = "") -> None:
        state = job_states.after(self.state, event)
        if (state == "idle" and self._has_work) or (event == "fail" and self._may_try_next):
            state = job_states.after(state, "due")
        if state != self.state:
            self.state, self.since = state, self._daemon.reactor.seconds()
            self.memo.held, self.memo.reason = (
                (state, reason) if state in job_states.HELD else (None, "")
            )
        self.follow_up()

    def follow_up(self) -> None:
        """Brings the memo, the line, the Crawler and the listeners up to date."""
        self._save_soon()
        self._daemon.registry.admit()
        self.runner.follow()
        self.announce()

    def announce(self) -> None:
        """Tells the log and the listeners of anything that has changed."""
        old, old_trouble = self._announced
        new, trouble = self._announced = self.shown_state, self.trouble
        if trouble != old_trouble:
            if trouble:
                log.error("%s is held up: %s", self.name, trouble)
            else:
                log.info("%s can write again", self.name)
            self._daemon.signals.send(signals.disk_trouble, job=self, trouble=trouble)
        if new != old:
            log.log(
                logging.INFO if old or new != "idle" else logging.DEBUG, "%s is %s", self.name, new
            )
            self._daemon.signals.send(signals.job_state_changed, job=self, old=old, new=new)

    async def save(self) -> None:
        """Stores the memo if it has changed. A failure is left in `unsaved`."""
        async with self._saving:
            while self.memo != self._stored and not self.unreadable:
                memo = replace(self.memo)
                try:
                    await self._daemon.writer.call(write_memo, self.directory, memo)
                except OSError as error:
                    self.unsaved = f"{self.directory}: {error.strerror}"
                    break
                self._stored = memo
            else:
                self.unsaved = None

    def problems(self) -> list[Problem]:
        """The last verdict on its results, which stands until the next, and what is wrong now."""
        run = self.run
        verdict = [Problem(*one) for one in run.kept.get("problems", [])] if run else []
        error = self.unreadable or (self.runner.error if self.state == "failed" else None)
        if run and run.status == "failed" and not verdict:
            error = error or run.error
        found = [Problem(RUN_FAILED, error, True)] if error else []
        if self.crawler and self.runner.is_open:
            health = self.crawler.extensions.get("health")
            found += health.live_problems() if health else []
            verdict = [problem for problem in verdict if problem.code != "host_resting"]
        ignored = self.definition.health.ignore if self.definition else []
        found = [*verdict, *found, *outputs_behind(self.late_outputs.problems)]
        return [problem for problem in found if problem.code not in ignored]

    def status(self) -> Status:
        run, crawler = self.run, self.crawler
        live = crawler if self.runner.is_open else None
        stats = live.stats.get_stats() if live else run.stats if run else {}
        tick = self._timetable.next_tick if self._timetable and self.runnable else self.retry_time
        run_error = run.error if run and self.state == "failed" else None
        open_error = None if self.runner.trouble else self.runner.error
        return {
            "name": self.name,
            "state": self.shown_state,
            **as_report(self.problems()),
            "invalid": self.file_error is not None,
            "run": run and run.number,
            "pages": stats.get("page_count", 0),
            "items": stats.get("item_scraped_count", 0),
            "failed": stats.get("request_failed_count" if self.unfinished else "pages/listed", 0),
            "queued": len(live.engine.scheduler) if live else run.queued if run else 0,
            "started": run and iso_time(run.started),
            "ended": iso_time(run.ended) if run and run.ended else None,
            "outcome": run.status if run and run.ended else None,
            "next_run": tick and iso_time(tick),
            "reason": self._reason(),
            "error": self.unreadable or self.file_error or open_error or run_error,
            "slowed_by": live.engine.slowed_by() if live else [],
            "outputs": self.late_outputs.problems,
            "directory": str(self.directory),
        }

    @property
    def _has_work(self) -> bool:
        return self.unfinished or self.owes_run

    @property
    def _may_try_next(self) -> bool:
        # A run that could not even open is still owed, and would fail again at once.
        return self.owes_run and self.runner.error is None

    def _reason(self) -> str | None:
        if self.trouble:
            return f"{self.trouble}; it goes on by itself when it can write again"
        if self.state == "waiting" and self.runnable and not self.runner.error:
            return f"max_running is {self._daemon.settings.max_running}"
        return self.memo.reason or None

    def _owe_run(self) -> None:
        self.memo.owed_after, self._wants_whole_run = self._run_number, True

    def _plan(self, definition: Job) -> None:
        """Works out when this definition runs."""
        schedule, memo = definition.schedule, self.memo
        if not definition.enabled:
            self._timetable, memo.schedule = None, ""
            return
        known_hash = memo.crawl_hash or (self.run.crawl_hash if self.run else "")
        memo.crawl_hash = "" if schedule else definition.crawl_hash
        if schedule is None:
            self._timetable, memo.schedule = None, ""
            if known_hash != definition.crawl_hash and self.unfinished:
                self._edited_in_run = True
            elif known_hash != definition.crawl_hash:
                self._owe_run()
            return
        now = wall_time(self._daemon.reactor)
        if memo.schedule != (described := f"{schedule} {definition.timezone or ''}".strip()):
            memo.schedule, memo.last_tick = described, now
            if schedule.interval and self.run is None:
                self._owe_run()
        self._timetable = Timetable(
            partial(schedule.next_after, timezone=definition.timezone), memo.last_tick
        )
        self.look_at_clock(now)

    def _save_soon(self) -> None:
        if (self.unsaved or self.memo != self._stored) and not self._saving.locked:
            Deferred.fromCoroutine(self.save())
