"""A job as the daemon holds it: its definition, its state, and the run that it owes."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from twisted.internet.defer import Deferred, TimeoutError

from crawld.config import Job
from crawld.daemon import signals
from crawld.daemon.context import Context, log
from crawld.daemon.job_states import HELD, Event, State, Wish, after
from crawld.daemon.late_outputs import LateOutputs
from crawld.daemon.run_handle import Launcher, RunHandle
from crawld.daemon.runner import Runner
from crawld.daemon.saved_state import JobStorage, SavedJobState
from crawld.daemon.timetable import Planner, retry_time
from crawld.exceptions import ConfigError, CrawldError, StoreError, StoreUnavailable
from crawld.hosts.broker import OuterLeases
from crawld.store.records import Beginning, Run
from crawld.util.clock import wall_time
from crawld.worker.protocol import Assignment

# How long an endless run keeps its place under `max_running`, once it has had to wait for it.
ENDLESS_SECONDS = 60
# How long a command waits for a run to open or close.
SETTLE_SECONDS = 10
_EVENT_FOR: dict[str, Event] = {"finished": "finish", "cancelled": "finish", "failed": "fail"}


class Line(Protocol):
    """The jobs that wait for a place under `max_running`."""

    def admit(self) -> None: ...

    def is_anyone_waiting(self) -> bool: ...

    def forget_removed(self) -> None: ...


class ManagedJob:
    """Decides when the job runs. Its Runner carries that out, and `job_status` describes it."""

    def __init__(
        self,
        name: str,
        context: Context,
        launcher: Launcher,
        line: Line,
        make_storage: Callable[["ManagedJob"], JobStorage],
    ) -> None:
        self.name = name
        self.directory = context.state_dir / "jobs" / name
        self.state: State = "idle"
        self.since = 0.0
        self.definition: Job | None = None  # the last good one
        self.run: Run | None = None  # the open run as it opened, or else the latest
        self.removed = False
        self.file_error: str | None = None
        self.unreadable: str | None = None  # why its stored state cannot be used
        self.saved = SavedJobState()
        self.planner = Planner()
        self.runner = Runner(self, launcher, context.reactor)
        self.late_outputs = LateOutputs(context.reactor, self._deliver_late)
        self._context, self._launcher, self._line = context, launcher, line
        self._ending: str | None = None  # "stopped" or "cancelled", until the run has recorded it
        self._is_continuing = self._is_inspected = False
        self._wants_whole_run = False  # the run that it owes is more than a retry
        self._keeps_place_until = 0.0
        self._announced: tuple[str | None, str | None] = (None, None)
        self.storage = make_storage(self)

    # How it stands

    @property
    def runnable(self) -> bool:
        wanted = self.definition is not None and self.definition.enabled and not self.removed
        return wanted and not self.unreadable

    @property
    def unfinished(self) -> bool:
        return self._can_continue and self._ending != "cancelled"

    @property
    def owes_run(self) -> bool:
        return self.saved.owed_after is not None and self.saved.owed_after >= self.run_number

    @property
    def has_work(self) -> bool:
        return self.unfinished or self.owes_run

    @property
    def has_open_run(self) -> bool:
        """Or one that has only given up its process, and that `open_run` brings back."""
        is_parked = self.runner.resting or (self.state == "paused" and self.unfinished)
        return self.runner.is_active or bool(is_parked and self.runnable)

    @property
    def run_number(self) -> int:
        return self.run.number if self.run else 0

    @property
    def trouble(self) -> str | None:
        """Why it cannot write just now."""
        if isinstance(self.runner.error, StoreUnavailable):
            return str(self.runner.error)
        status = self.runner.status
        return (status and status.trouble) or self.storage.unsaved

    @property
    def is_endless(self) -> bool:
        return bool(self.runner.status and self.runner.status.is_endless)

    @property
    def retry_time(self) -> float | None:
        if self.definition is None or self.definition.schedule or self.state in HELD:
            return None
        return retry_time(self.run) if self.runnable and not self.runner.error else None

    @property
    def shown_state(self) -> str:
        if self.unreadable:
            return "failed"
        if self.file_error and not self.runner.is_active:
            return "invalid"
        if self.definition and not self.definition.enabled:
            return "disabled"
        if self.state in HELD:
            return self.state
        if self.storage.address and (self.trouble or not self.storage.is_known):
            return "waiting"
        if self.state in ("running", "waiting") and self.trouble not in (
            None,
            self.storage.unsaved,
        ):
            return "paused"
        if self.state == "running" and self.runner.error:
            return "waiting"  # it is only trying again to open its run
        return self.state

    @property
    def _can_continue(self) -> bool:
        return self.run is not None and self.run.ended is None

    # Its file and its stored state

    async def recall(self) -> None:
        """Takes up where the last daemon left off."""
        try:
            self.saved, self.run = await self.storage.load()
        except StoreError as error:
            self.unreadable = str(error)
            log.error("%s: %s", self.name, error)
        else:
            self.unreadable = None
            failed = self.run is not None and self.run.status == "failed"
            self.state = self.saved.held or ("failed" if failed else "idle")

    async def take_up_accepted_run(self) -> None:
        if not self.runner.is_active:
            run = await self.storage.last_run(self.run)
            self.run = self.run if self.runner.is_active else run
        await self.storage.refresh()
        if self.state == "failed" and self.run and self.run.status == "finished":
            self.late_outputs.fed([])  # those that wait for a run to pass now have its items
            self.fire("accept")

    def define(self, definition: Job, *, is_edited: bool) -> None:
        """Takes what its file now holds. After an edit, a new worker continues an open run."""
        self.definition, self.file_error = definition, None
        self.runner.clear()
        if is_edited and definition.enabled:
            self.runner.close()
        if not self.unreadable:
            self.plan()
        if not self.runnable:
            self.fire("evict")
        elif self.has_work:
            self.fire("due")
        else:
            self.follow_up()
        self.storage.look()

    def reject(self, error: CrawldError) -> None:
        """A broken file leaves the last good definition in force."""
        if self.file_error != str(error):
            log.error("%s is invalid: %s", self.name, error)
        self.file_error = str(error)
        self.announce()

    def remove(self) -> None:
        self.removed = True
        self.fire("evict")
        self.storage.look()

    async def save(self) -> None:
        if not self.unreadable:
            await self.storage.save(self.saved)

    # Time

    def plan(self) -> None:
        """Works out when the definition in force runs."""
        assert self.definition is not None
        now, is_shared = wall_time(self._context.reactor), bool(self.storage.address)
        if is_shared and not (self.storage.is_known and self.definition.enabled):
            self.planner.timetable = None  # and the other nodes' schedule is left alone
            return
        run = self.run
        if is_shared and (run is None or run.crawl_hash == self.definition.crawl_hash):
            self.saved.crawl_hash = ""  # so that an edit gets one run, not one for each node
        if self.planner.adopt(self.definition, self.saved, run, now, is_open=self.unfinished):
            self.owe_run()
        self._look_at_timetable(now)

    def look(self, now: float) -> None:
        """Called about once a second, with the time by the calendar."""
        self._make_way_if_endless()
        if (
            (time := self.retry_time)
            and now >= time
            and not (self.runner.is_active or self.has_work)
        ):
            log.info("%s: trying its failed pages again", self.name)
            self.saved.owed_after = self.run_number
            self.fire("due")
        self._look_at_timetable(now)
        self.storage.look()
        self.runner.close_if_unused()
        if self.runner.is_active or self.storage.unsaved or self._announced[1]:
            self._save_soon()
            self.announce()

    def owe_run(self) -> None:
        self.saved.owed_after, self._wants_whole_run = self.run_number, True

    def _look_at_timetable(self, now: float) -> None:
        if (timetable := self.planner.timetable) is None or self.definition is None:
            return
        is_due = timetable.is_due(now) and self.runnable
        if is_due:
            busy = self.state in HELD or (self.unfinished and self.state != "failed")
            if busy and self.definition.overlap == "skip":
                log.info("%s: a tick is skipped, since the job is %s", self.name, self.state)
            elif busy or not self.unfinished:
                self.owe_run()
        if self.saved.last_tick != timetable.last_tick:
            self.saved.last_tick = timetable.last_tick
            self._save_soon()
        if is_due and self.has_work:
            self.fire("due")

    def _make_way_if_endless(self) -> None:
        """An endless run would otherwise keep its place under `max_running` for ever."""
        now = self._context.reactor.seconds()
        if self.state == "waiting":
            self._keeps_place_until = now + ENDLESS_SECONDS if self.is_endless else 0
        elif self.is_endless and now >= self._keeps_place_until and self._line.is_anyone_waiting():
            self.fire("evict")

    # Events

    def command(self, action: Event, reason: str = "", *, for_memory: bool = False) -> None:
        """One of the operator's events."""
        reason = self.storage.commanded(action, reason)
        if action == "start" and not self.unfinished:
            self.owe_run()
        elif action == "cancel":
            self.saved.owed_after = None
        self.expect(action)
        self.fire(action, reason)
        if for_memory:
            self.saved.held_for_memory = True

    def expect(self, action: Event) -> None:
        """Notes what a command, given here or on another node, means for the run."""
        self.runner.clear()
        if action == "cancel":
            self._ending = "cancelled"
        elif action == "stop" and self.state != "stopped":
            self._ending = self._ending or "stopped"
        elif action in ("start", "resume") and self._ending == "stopped":
            self._ending = None

    def fire(self, event: Event, reason: str = "") -> None:
        state = after(self.state, event)
        # A run that could not even open is still owed, and would fail again at once.
        may_try_next = event == "fail" and self.owes_run and self.runner.error is None
        if (state == "idle" and self.has_work) or may_try_next:
            state = after(state, "due")
        if state != self.state:
            self.state, self.since = state, self._context.reactor.seconds()
            self.saved.held, self.saved.reason = (state, reason) if state in HELD else (None, "")
            self.saved.held_for_memory = False
        self.follow_up()

    def follow_up(self) -> None:
        """Brings the saved state, the line, the run and the listeners up to date."""
        if not (self.runner.handle or self._can_continue):
            self._ending = None
        self._save_soon()
        self._line.admit()
        self.runner.follow()
        self._follow_outputs()
        self.announce()
        if self.removed:
            self._line.forget_removed()

    def announce(self) -> None:
        """Tells the log and the listeners of anything that has changed."""
        old, old_trouble = self._announced
        new, trouble = self._announced = self.shown_state, self.trouble
        if trouble != old_trouble:
            if trouble:
                log.error("%s is held up: %s", self.name, trouble)
            else:
                log.info("%s can write again", self.name)
            self._context.signals.send(signals.disk_trouble, job=self, trouble=trouble)
        if new != old:
            level = logging.INFO if old or new != "idle" else logging.DEBUG
            log.log(level, "%s is %s", self.name, new)
            self._context.signals.send(signals.job_state_changed, job=self, old=old, new=new)

    async def settle(self) -> bool:
        """Waits for its run to open or close. False if that is taking long."""
        with suppress(TimeoutError):
            await self.runner.settled().addTimeout(SETTLE_SECONDS, self._context.reactor)
            return True
        return False

    async def open_run(self) -> RunHandle | None:
        """Its open run. One that has given up its process gets another."""
        if self.has_open_run and self.runner.phase != "open":
            self._is_inspected = True
            try:
                if not self.runner.is_active:
                    self.runner.clear()
                self.follow_up()
                await self.settle()
            finally:
                self._is_inspected = False
        self.runner.note_use()
        return self.runner.handle if self.runner.status else None

    def _save_soon(self) -> None:
        if self.storage.needs_saving(self.saved):
            Deferred.fromCoroutine(self.save())

    def _follow_outputs(self) -> None:
        definition = self.definition
        # Not `runnable`: a job whose state is unreadable on a full disk needs this most of all.
        is_on = self._context.serving and not self.removed and definition and definition.enabled
        if self.runner.is_active or not (is_on and definition):
            self.late_outputs.hold(is_fed=self.runner.is_active)
            return
        # A fleet's unfinished run is fed by its leader, which may be another node.
        has_items = (self.run or self.unreadable) and not (self.storage.address and self.unfinished)
        self.late_outputs.follow(definition.outputs if has_items else None, self.run)

    async def _deliver_late(self) -> dict[str, str]:
        assert self.definition is not None
        node, number = self.storage.new_node(), self.run_number
        assignment = Assignment("deliver", self.definition, self.directory, node, last_run=number)
        behind: dict[str, str] = await self._launcher.perform(assignment)
        return behind

    # For its Runner

    @property
    def outer_leases(self) -> OuterLeases | None:
        return self.storage.outer_leases

    def wish(self) -> tuple[Wish, str]:
        is_usable = self._context.serving and self.definition and not self.unreadable
        if self._ending and (is_usable or self.runner.handle):
            return "end", self._ending
        if not self.runnable:
            return "leave", "stopped"
        # In a fleet, an open run that does not crawl would keep its hosts from the other nodes.
        if not is_usable or (self.storage.address and self.state == "waiting"):
            return "leave", "shutdown"
        if self.state == "running":
            return "crawl", ""
        return "inspect" if self._is_inspected and self.unfinished else "hold", self.saved.reason

    async def assignment(self) -> Assignment:
        # The nodes' clocks differ a little, and any of them may be the one to begin the run.
        time, now = self.retry_time, wall_time(self._context.reactor)
        is_retry = time is not None and now > time - 5 and not self._wants_whole_run
        self._is_continuing = self._can_continue
        await self.save()  # a tick is stored before its run, or a crash would repeat it
        assert self.definition is not None
        node = self.storage.new_node()
        beginning: Beginning = "retry" if is_retry else "usual"
        return Assignment("run", self.definition, self.directory, node, beginning)

    def run_opened(self, run: Run) -> None:
        # In a fleet, the run's number shows every node which run is no longer owed.
        if not self.storage.address:
            is_owed = self.owes_run and (self._is_continuing or self._ending == "cancelled")
            self.saved.owed_after = run.number if is_owed else None
        self.run = run
        self.late_outputs.fed(self.definition.outputs if self.definition else [])
        self._context.signals.send(signals.run_opened, job=self)
        self.follow_up()

    def run_paused(self, reason: str | None) -> None:
        if reason is not None and self.state == "running":
            self.fire("pause", reason)
        elif reason is None and self.state != "running":
            self.fire("resume")

    def run_closed(self, run: Run, *, took_part: bool, asked_for: str | None) -> None:
        self.run = run
        if run.ended is not None or asked_for == self._ending:
            self._ending = None
        if run.ended is not None:
            self._wants_whole_run &= self.owes_run
            if self.planner.missed_edit(self.definition, run):
                self.owe_run()
        if run.ended is not None and took_part:
            # The job has logged any error, which the daemon's log repeats.
            log.info("%s: run %d %s", self.name, run.number, run.status)
            self._context.signals.send(signals.run_finished, job=self, run=run)
        if asked_for != "cancelled" and run.status in _EVENT_FOR:
            self.fire(_EVENT_FOR[run.status])
        elif asked_for is None and run.status == "stopped":
            self.fire("stop")
        else:
            self.follow_up()

    async def recall_run(self, assignment: Assignment) -> Run | None:
        if self.runner.status or self.storage.address:
            with suppress(StoreError):
                self.run = await self.storage.last_run(self.run, assignment)
        return self.run

    def run_broke(self, error: CrawldError | None) -> None:
        if error is None:
            self.follow_up()
        elif self.runner.phase == "delayed":
            self.fire("evict")
        else:
            if isinstance(error, ConfigError):
                self.reject(error)
            else:
                log.error("%s cannot run: %s", self.name, error)
            self.fire("fail")
