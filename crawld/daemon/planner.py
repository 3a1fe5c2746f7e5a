"""Decides which runs a job owes, and how the next one begins. There is no I/O here.

A run is owed for a tick of the schedule, an edit, a finished run of the job in `run_after`, failed
pages, or `crawld start`. What is owed is kept in `SavedJobState`, by the numbers of runs.
"""

from functools import partial
from typing import Any, Protocol

from crawld.config import Job
from crawld.config.hours import Hours
from crawld.daemon.context import log
from crawld.daemon.job_states import HELD, State
from crawld.daemon.saved_state import JobStorage, SavedJobState
from crawld.daemon.timetable import Timetable, retry_time
from crawld.store.records import Beginning, Run

# How far the clocks of a fleet's nodes may differ.
_CLOCK_SLACK = 5


class Planned(Protocol):
    """What a planner reads of its job. It changes only `saved`."""

    name: str
    state: State
    definition: Job | None
    run: Run | None
    saved: SavedJobState
    storage: JobStorage

    @property
    def run_number(self) -> int: ...

    @property
    def runnable(self) -> bool: ...

    @property
    def unfinished(self) -> bool: ...


class Planner:
    """One job's owed runs, its timetable and its hours."""

    def __init__(self, job: Planned) -> None:
        self.timetable: Timetable | None = None
        self.hours = Hours()
        self._job = job
        self._is_edited_in_run = False
        self._wants_whole_run = False  # the run that it owes is more than a retry
        self._is_continuing = self._is_opening_ordered = False  # of the run that is opening

    @property
    def owes_run(self) -> bool:
        return self._runs_owed > 0

    @property
    def has_order(self) -> bool:
        """Whether a run that was started with `-a` or `--fresh` has yet to begin."""
        return self._job.saved.ordered_run > self._job.run_number

    @property
    def _runs_owed(self) -> int:
        owed_after = self._job.saved.owed_after
        return 0 if owed_after is None else max(0, owed_after - self._job.run_number + 1)

    @property
    def retry_time(self) -> float | None:
        job = self._job
        if job.definition is None or job.definition.schedule or job.state in HELD:
            return None
        return retry_time(job.run) if job.runnable else None

    # What makes it owe a run

    def owe_run(self) -> None:
        """A usual one. A run with `-a` sees another part of the site, and is no substitute."""
        saved, self._wants_whole_run = self._job.saved, True
        saved.owed_after = self._job.run_number + bool(self.has_order and saved.overrides)

    def owe_retry(self) -> None:
        self._job.saved.owed_after = self._job.run_number

    def order_run(self, overrides: dict[str, Any], *, fresh: bool) -> None:
        """For `crawld start`. The run goes before any usual one that is owed."""
        saved, number = self._job.saved, self._job.run_number
        if overrides or fresh:
            owes_usual = self._runs_owed > self.has_order
            saved.ordered_run, saved.overrides, saved.fresh = number + 1, overrides, fresh
            saved.owed_after = number + bool(owes_usual and overrides)
        elif not self.has_order:
            self.owe_run()

    def drop_owed_runs(self) -> None:
        self._job.saved.owed_after = None
        self._forget_order()

    def adopt(self, now: float) -> None:
        """Works out what the definition in force calls for: a timetable, or a run for an edit."""
        job, saved, run = self._job.definition, self._job.saved, self._job.run
        assert job is not None
        self.timetable, self.hours = None, Hours(job.hours, job.timezone)
        if self._job.storage.address:
            if not (self._job.storage.is_known and job.enabled):
                return  # and the other nodes' schedule is left alone
            if run is None or run.crawl_hash == job.crawl_hash:
                saved.crawl_hash = ""  # so that an edit gets one run, not one for each node
        if not (job.enabled and job.schedule):
            saved.schedule = ""
        if not job.enabled:
            return
        known_hash = saved.crawl_hash or (run.crawl_hash if run else "")
        saved.crawl_hash = "" if job.schedule else job.crawl_hash
        if job.schedule:
            described = f"{job.schedule} {job.timezone or ''}".strip()
            if saved.schedule != described:
                saved.schedule, saved.last_tick = described, now
                if job.schedule.interval and run is None and not job.run_after:
                    self.owe_run()
            next_after = partial(job.schedule.next_after, timezone=job.timezone)
            self.timetable = Timetable(next_after, saved.last_tick)
        elif known_hash != job.crawl_hash and not job.run_after:
            if self._job.unfinished:
                self._is_edited_in_run = True
            else:
                self.owe_run()

    def take_tick(self, now: float) -> bool:
        """Whether the schedule has ticked since the last call."""
        job, timetable = self._job, self.timetable
        if timetable is None or job.definition is None:
            return False
        is_due = timetable.is_due(now) and job.runnable
        job.saved.last_tick = timetable.last_tick
        if is_due:
            busy = job.state in HELD or (job.unfinished and job.state != "failed")
            if busy and job.definition.overlap == "skip":
                log.info("%s: a tick is skipped, since the job is %s", job.name, job.state)
            elif busy or not job.unfinished:
                self.owe_run()
        return is_due

    def follow(self, other: Run, now: float) -> bool:
        """Takes the latest run of the job in `run_after`. True if that calls for a run.

        A run is known by when it began, since numbers start again if a job's state is deleted.
        """
        began = other.started if other.status == "finished" else other.notes.get("last_run", 0)
        saved = self._job.saved
        is_clock_set_back = saved.followed > now + _CLOCK_SLACK and 0 < began <= now
        if began <= saved.followed and not is_clock_set_back:
            return False
        saved.followed = began
        self.owe_run()
        return True

    # Its runs

    def next_run(self, now: float) -> tuple[Beginning, dict[str, Any]]:
        """For a run that is about to open: how it begins if it is new, and its overrides."""
        saved, run = self._job.saved, self._job.run
        self._is_continuing = run is not None and run.ended is None
        self._is_opening_ordered = self.has_order and not self._is_continuing
        if self._is_opening_ordered:
            return "fresh" if saved.fresh else "usual", saved.overrides
        if run and self._is_continuing:
            # From its first commit on, a run has its overrides itself.
            lacks_them = run.number == saved.ordered_run and not run.stats
            return "usual", saved.overrides if lacks_them else {}
        time = self.retry_time
        is_retry = time is not None and now > time - _CLOCK_SLACK and not self._wants_whole_run
        return "retry" if is_retry else "usual", {}

    def run_opened(self, run: Run, *, is_cancelled: bool) -> None:
        """Call it while the job still has the run before. The new number may be any higher one."""
        saved = self._job.saved
        if self._job.storage.address:
            return  # the run's number shows every node which run is no longer owed
        owed = self._runs_owed - (not (self._is_continuing or is_cancelled))
        if self.has_order and self._is_opening_ordered and not is_cancelled:
            saved.ordered_run = run.number
        elif self.has_order:
            saved.ordered_run, owed = run.number + 1, max(owed, 1)
        saved.owed_after = run.number + owed - 1 if owed > 0 else None

    def run_ended(self, run: Run) -> None:
        job = self._job.definition
        self._wants_whole_run &= self.owes_run
        if not self.has_order:
            self._forget_order()
        was_edited, self._is_edited_in_run = self._is_edited_in_run, False
        runs_for_edits = job and not (job.schedule or job.run_after) and run.status != "cancelled"
        if was_edited and job and runs_for_edits and run.crawl_hash != job.crawl_hash:
            self.owe_run()  # the edit came too late for this run

    def _forget_order(self) -> None:
        saved = self._job.saved
        saved.ordered_run, saved.overrides, saved.fresh = 0, {}, False
