"""A job as the daemon holds it: turns what happens to it into the events of `job_states`."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from twisted.internet.defer import Deferred

from crawld.config import Job
from crawld.daemon import signals
from crawld.daemon.context import Context, log
from crawld.daemon.job_states import HELD, Event, State, Wish, after
from crawld.daemon.late_outputs import LateOutputs
from crawld.daemon.planner import Planner
from crawld.daemon.run_handle import Launcher
from crawld.daemon.runner import Runner
from crawld.daemon.saved_state import JobStorage, SavedJobState
from crawld.exceptions import ConfigError, CrawldError, StoreError, StoreUnavailable
from crawld.hosts.broker import OuterLeases
from crawld.store.records import Run
from crawld.util.clock import wall_time
from crawld.worker.protocol import Assignment

_EVENT_FOR: dict[str, Event] = {"finished": "finish", "cancelled": "finish", "failed": "fail"}


class Line(Protocol):
    """The jobs that wait for a place under `max_running`."""

    def admit(self) -> None: ...

    def forget_removed(self) -> None: ...


class ManagedJob:
    """Keeps a job's state. Its Planner says which runs it owes, and its Runner opens them."""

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
        self.ended_runs: deque[Run] = deque(maxlen=4)  # for those who wait for one to end
        self.removed = False
        self.file_error: str | None = None
        self.unreadable: str | None = None  # why its stored state cannot be used
        self.saved = SavedJobState()
        self.planner = Planner(self)
        self.runner = Runner(self, launcher, context.reactor)
        self.late_outputs = LateOutputs(self, context, launcher)
        self._context, self._line = context, line
        self._ending: str | None = None  # "stopped" or "cancelled", until the run has recorded it
        self._announcer = signals.Announcer(context.signals, self, name)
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
    def has_work(self) -> bool:
        return self.unfinished or self.planner.owes_run

    @property
    def has_open_run(self) -> bool:
        """Or one that has only given up its process, and that `Runner.reach` brings back."""
        is_held = self.state == "paused" or (self.state == "waiting" and not self.storage.address)
        is_parked = self.runner.resting or (is_held and self.unfinished)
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
        return None if self.runner.error else self.planner.retry_time

    @property
    def closed_until(self) -> float | None:
        """When its hours begin, if it is outside them."""
        return self.planner.hours.closed_until(self._now)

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
        cannot_commit = self.trouble not in (None, self.storage.unsaved)
        if self.state in ("running", "waiting") and cannot_commit:
            return "paused"
        if self.state == "running" and self.runner.error:
            return "waiting"  # it is only trying again to open its run
        return self.state

    @property
    def _can_continue(self) -> bool:
        return self.run is not None and self.run.ended is None

    @property
    def _now(self) -> float:
        return wall_time(self._context.reactor)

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
            if self.planner.has_order and self.saved.fresh and self._can_continue:
                self._ending = "cancelled"  # the last daemon did not get so far

    async def reread_run(self, *, only_ended: bool = False) -> None:
        """Takes in what another process, such as `crawld run`, has done to a job at rest."""
        if not self.runner.is_active:
            known = self.run
            run = await self.storage.last_run(known)
            is_wanted = run and (run.ended is not None or not only_ended)
            if is_wanted and self.run is known and not self.runner.is_active:
                self.run = run
                if run and known and run.number > known.number and run.status == "finished":
                    self.fire("accept")

    async def take_up_accepted_run(self) -> None:
        await self.reread_run()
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
        self.planner.adopt(self._now)
        self._keep_hours()
        self._look_at_timetable(self._now)

    def look(self, now: float, followed: Run | None) -> None:
        """Called about once a second, with the latest run of the job in its `run_after`."""
        self._keep_hours()
        # While a run is opening its number is not known, so neither is that of the next.
        may_follow = self.runnable and self.storage.is_known and self.runner.phase != "opening"
        if followed and may_follow and self.planner.follow(followed, now):
            self.fire("due")
        is_at_rest = not (self.runner.is_active or self.has_work)
        if is_at_rest and (time := self.retry_time) and now >= time:
            log.info("%s: trying its failed pages again", self.name)
            self.planner.owe_retry()
            self.fire("due")
        self._look_at_timetable(now)
        self.storage.look()
        self.runner.close_if_unused()
        if self.runner.is_active or self.storage.unsaved or self._announcer.trouble:
            self.announce()

    def _keep_hours(self) -> None:
        if self.state == "running" and self.closed_until:
            self.fire("evict")

    def _look_at_timetable(self, now: float) -> None:
        if self.planner.take_tick(now) and self.has_work:
            self.fire("due")
        self._save_soon()

    # Events

    def command(self, action: Event, reason: str = "", *, for_memory: bool = False) -> None:
        """One of the operator's events."""
        reason = self.storage.commanded(action, reason)
        if action == "start" and not self.unfinished:
            self.planner.order_run({}, fresh=False)
        elif action == "cancel":
            self.planner.drop_owed_runs()
        self.expect(action)
        self.fire(action, reason)
        if for_memory:
            self.saved.held_for_memory = True

    def start(self, overrides: dict[str, Any], *, fresh: bool) -> int:
        """The operator's "start", with its options. Returns the number that its run will have."""
        number = self.run_number + (not self.unfinished)
        if not self.unfinished:
            self.planner.order_run(overrides, fresh=fresh)
        self.command("start")
        return number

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
        may_try_next = event == "fail" and self.planner.owes_run and self.runner.error is None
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
        run, ended = self.run, self.ended_runs
        if run and run.ended is not None and not (ended and ended[-1].number == run.number):
            ended.append(run)
        self._save_soon()
        self._line.admit()
        self.runner.follow()
        self.late_outputs.follow()
        self.announce()
        if self.removed:
            self._line.forget_removed()

    def announce(self) -> None:
        """Tells the log and the listeners of anything that has changed."""
        self._announcer.tell(self.shown_state, self.trouble)

    def _save_soon(self) -> None:
        if self.storage.needs_saving(self.saved):
            Deferred.fromCoroutine(self.save())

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
        opens = self.state == "waiting" and self.closed_until
        reason = self.planner.hours.explain(opens) if opens else self.saved.reason
        return "inspect" if self.runner.is_inspected and self.unfinished else "hold", reason

    async def assignment(self) -> Assignment:
        await self.save()  # a tick is stored before its run, or a crash would repeat it
        assert self.definition is not None
        beginning, overrides = self.planner.next_run(self._now)
        job = self.definition.with_overrides(overrides) if overrides else self.definition
        return Assignment("run", job, self.directory, self.storage.new_node(), beginning)

    def run_opened(self, run: Run) -> None:
        self.planner.run_opened(run, is_cancelled=self._ending == "cancelled")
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
            self.planner.run_ended(run)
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
