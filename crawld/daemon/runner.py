"""Opens, steers and closes a job's run, as `job_states.step` says."""

from collections import deque
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from twisted.internet.defer import Deferred, TimeoutError

from crawld import signals
from crawld.daemon.context import log
from crawld.daemon.crashes import CrashHistory, Death
from crawld.daemon.job_states import Phase, Wish, step
from crawld.daemon.run_handle import Launcher, RunHandle
from crawld.exceptions import CrawldError, JobLocked, StoreUnavailable
from crawld.hosts.broker import OuterLeases
from crawld.store.records import Run
from crawld.util.clock import Alarm, Reactor
from crawld.util.waiting import Latch
from crawld.worker.protocol import Assignment, RunStatus

RETRY_SECONDS = 3
# How long a command waits for a run to answer. It is carried out even if that takes longer.
ANSWER_SECONDS = 2
NO_ANSWER = object()
# How long a command waits for a run to open or close.
SETTLE_SECONDS = 10
# A run that nobody has used for this long, and that has nothing to do, gives up its process.
IDLE_SECONDS = 300.0
# Its count of pages includes a few that are not committed yet, so only a life this long proves
# that a worker has made progress.
_PROVEN_SECONDS = 30.0


class Owner(Protocol):
    """The job whose run it is."""

    name: str

    @property
    def outer_leases(self) -> OuterLeases | None: ...

    @property
    def has_open_run(self) -> bool: ...

    def wish(self) -> tuple[Wish, str]:
        """With the reason for a pause or a close."""

    async def assignment(self) -> Assignment: ...

    def run_opened(self, run: Run) -> None: ...

    def run_paused(self, reason: str | None) -> None: ...

    def run_closed(self, run: Run, *, took_part: bool, asked_for: str | None) -> None: ...

    async def recall_run(self, assignment: Assignment) -> Run | None:
        """Reads what was committed of a run that has broken off."""

    def run_broke(self, error: CrawldError | None) -> None:
        """With no error, it has crashed and will be continued."""

    def follow_up(self) -> None: ...


class Runner:
    """Keeps one job's run in step with what the job wishes, through crashes too."""

    def __init__(self, owner: Owner, launcher: Launcher, reactor: Reactor) -> None:
        self.phase: Phase = "closed"
        self.handle: RunHandle | None = None
        self.error: CrawldError | None = None  # why the last run could not do its work
        self.history = CrashHistory()
        self.restarts = 0
        self.is_inspected = False  # someone is waiting for the run to be open
        self.resting: RunStatus | None = None  # the last status of a run that is closed for a rest
        self._owner = owner
        self._launcher = launcher
        self._reactor = reactor
        self._assignment: Assignment | None = None
        self._paused_for: str | None = None  # as the run has it
        self._closing_for: str | None = None
        self._unlogged: deque[dict[str, Any]] = deque(maxlen=20)
        self._opened_at = self._used_at = self._spent_seconds = 0.0
        self._settled = Latch()
        self._settled.open()
        self._timer = Alarm(reactor, self._try_again)

    @property
    def status(self) -> RunStatus | None:
        """None unless a run is open."""
        return self.handle.status if self.handle else None

    @property
    def is_active(self) -> bool:
        return self.phase in ("opening", "open", "closing")

    @property
    def cpu_seconds(self) -> float:
        """Of all its workers, since the daemon started."""
        usage = self.handle and self.handle.usage
        return self._spent_seconds + (usage.cpu_seconds if usage else 0)

    def follow(self) -> None:
        wish, reason = self._owner.wish()
        action = step(self.phase, wish)
        if action == "open":
            self.phase, self.resting = "opening", None
            Deferred.fromCoroutine(self._open())
        elif action == "close":
            self.close(reason)
        elif action == "steer" and self.handle:
            paused_for = None if wish == "crawl" else reason
            if (paused_for is None) != (self._paused_for is None):
                self._paused_for, self._used_at = paused_for, self._reactor.seconds()
                self.handle.pause(paused_for)
        if self.phase in ("opening", "closing"):
            self._settled.shut()
        else:
            self._settled.open()

    def close(self, reason: str = "shutdown") -> None:
        """If the job still wants its run, another worker continues it."""
        if self.handle and self.phase != "closing":
            self.phase, self._closing_for = "closing", reason
            self._settled.shut()
            self.handle.stop(reason)

    def restart(self, cause: str) -> None:
        """Closes the run, for a new worker to continue. `cause` is as in "its process ..."."""
        self.history.add(Death("outside", cause, was_crawling=True))
        self.restarts += 1
        self.close()

    def close_if_unused(self) -> None:
        """For a run that has long been paused, or whose hosts all have a long rest before them."""
        if self.phase != "open" or self._reactor.seconds() < self._used_at + IDLE_SECONDS:
            return
        if self._paused_for is not None:
            self.close()
        elif (status := self.status) and status.rests_for > 2 * IDLE_SECONDS:
            self.resting = status
            self.close()

    async def call(self, command: str, **arguments: Any) -> Any:
        """The answer of `LocalRun.do_COMMAND`, or NO_ANSWER. Raises CrawldError."""
        if self.handle is None:
            raise CrawldError(f"{self._owner.name} has no open run")
        try:
            answer = Deferred.fromCoroutine(self.handle.call(command, **arguments))
            return await answer.addTimeout(ANSWER_SECONDS, self._reactor)
        except TimeoutError:
            return NO_ANSWER

    async def reach(self) -> RunHandle | None:
        """The job's open run. One that has given up its process gets another."""
        if self._owner.has_open_run and self.phase != "open":
            self.is_inspected = True
            try:
                await self.settle()  # it may be giving up its process just now
                if not self.is_active:
                    self.clear()
                self._owner.follow_up()
                await self.settle()
            finally:
                self.is_inspected = False
        self._used_at = self._reactor.seconds()
        return self.handle if self.status else None

    async def settle(self) -> bool:
        """Waits for the run to open or close. False if that is taking long."""
        with suppress(TimeoutError):
            await self.settled().addTimeout(SETTLE_SECONDS, self._reactor)
            return True
        return False

    def settled(self) -> Deferred[None]:
        """Fires when no run is opening or closing."""
        return self._settled.wait()

    def clear(self) -> None:
        """Forgets what keeps the run closed, since the operator or an edit may have mended it."""
        self._timer.cancel()
        self.error = self.resting = None
        self.history.forgive()
        if not self.is_active:
            self.phase = "closed"

    def abandon(self) -> None:
        self._timer.cancel()

    def log_action(self, action: str, source: str, details: dict[str, Any]) -> None:
        """Writes to events.jsonl: now, or when the run that the action is about opens."""
        event = {"action": action, "source": source, "details": details}
        if self.handle and self.phase == "open":
            self.handle.send_signal(signals.control_action, event)
        else:
            self._unlogged.append(event)

    async def _open(self) -> None:
        assignment = await self._owner.assignment()
        wish, reason = self._owner.wish()
        if step("closed", wish) != "open":  # it has changed its mind meanwhile
            self.phase = "closed"
            self._owner.follow_up()
            return
        self._paused_for = None if wish == "crawl" else reason
        self._assignment = replace(
            assignment, paused_for=self._paused_for, crashes=self.history.crashes
        )
        try:
            self.handle = self._launcher.open(self._assignment, self, self._owner.outer_leases)
        except CrawldError as error:
            self.run_broke(error)
        else:
            self.follow()

    # What the run says

    def run_opened(self, run: Run) -> None:
        assert self.handle is not None
        self._opened_at = self._used_at = self._reactor.seconds()
        self.error = None
        self.history.note_progress(_pages_in(run.stats))
        while self._unlogged:
            self.handle.send_signal(signals.control_action, self._unlogged.popleft())
        if self.phase == "opening":
            self.phase = "open"
        self._owner.run_opened(run)

    def run_paused(self, reason: str | None) -> None:
        self._paused_for, self._used_at = reason, self._reactor.seconds()
        if self.phase == "open":
            self._owner.run_paused(reason)

    def run_closed(self, run: Run) -> None:
        took_part = self.status is not None  # a fleet's run may end before this node is in it
        asked_for = self._let_go()
        if run.ended is not None:
            self.history, self.resting = CrashHistory(), None
        if self.resting:
            self._delay(self.resting.rests_for - IDLE_SECONDS / 10)
        self._owner.run_closed(run, took_part=took_part, asked_for=asked_for)

    def run_broke(self, error: CrawldError) -> None:
        Deferred.fromCoroutine(self._break_off(error))

    def run_died(self, death: Death) -> None:
        name, status = self._owner.name, self.status
        if status and self._reactor.seconds() > self._opened_at + _PROVEN_SECONDS:
            self.history.note_progress(_pages_in(status.stats))
        pause = self.history.add(death)
        said = str(self.history.crashes[-1])
        log.error("%s", f"{name}: {said}\n{death.stack}".strip())
        self.restarts += pause is not None
        gave_up = f"{said}, and it keeps dying with no page done\n{death.stack}".strip()
        Deferred.fromCoroutine(self._break_off(CrawldError(gave_up) if pause is None else pause))

    async def _break_off(self, outcome: CrawldError | float) -> None:
        """`outcome` is an error, or how long to wait after a crash."""
        assert self._assignment is not None
        self.phase, self.resting = "closing", None
        self._settled.shut()
        run = await self._owner.recall_run(self._assignment)
        if run and run.ended is not None and self.status and not isinstance(outcome, CrawldError):
            self.run_closed(run)  # it died after its last commit
            return
        asked_for = self._let_go()
        if not isinstance(outcome, CrawldError):
            self._delay(0 if asked_for else outcome)
            self._owner.run_broke(None)
            return
        is_news, self.error = str(outcome) != str(self.error), outcome
        if isinstance(outcome, JobLocked) and is_news:
            log.warning("%s waits: %s", self._owner.name, outcome)
        if isinstance(outcome, JobLocked | StoreUnavailable):
            self._delay(RETRY_SECONDS)
        else:
            self.phase = "broken"
        self._owner.run_broke(outcome)

    def _let_go(self) -> str | None:
        """Returns the reason that the run was asked to close for."""
        asked_for, self._spent_seconds = self._closing_for, self.cpu_seconds
        self.phase, self.handle, self._closing_for = "closed", None, None
        return asked_for

    def _delay(self, seconds: float) -> None:
        self.phase = "delayed"
        self._timer.set(seconds)

    def _try_again(self) -> None:
        self.phase = "closed"
        self._owner.follow_up()


def _pages_in(stats: dict[str, Any]) -> int:
    count = stats.get("page_count", 0)
    return count if isinstance(count, int) else 0
