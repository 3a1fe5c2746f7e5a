"""The `Launcher` that gives each run, check and delivery a worker process."""

import socket
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

from twisted.internet.defer import CancelledError, Deferred, DeferredSemaphore

from crawld.daemon.crashes import Death
from crawld.daemon.forks import ForkServer
from crawld.daemon.run_handle import RunHandle, Supervisor
from crawld.daemon.worker_process import WorkerProcess
from crawld.exceptions import ConfigError, CrawldError, describe
from crawld.hosts.broker import HostBroker, OuterLeases
from crawld.hosts.state import Politeness
from crawld.store.records import Run
from crawld.util.channel import Channel
from crawld.util.clock import Alarm, Reactor
from crawld.util.user_code import settle
from crawld.worker.protocol import (
    Assignment,
    ConsoleSession,
    RunStatus,
    pack_error,
    unpack_error,
)

# Workers that may be starting at once, so that `crawld stop '*'` does not fork one for every job.
MAX_STARTING = 4
# A worker that takes longer to start no longer holds up the others.
STARTING_SECONDS = 1.0
MAX_CALLS = 64


class WorkerLauncher:
    """See `Launcher`."""

    def __init__(self, reactor: Reactor) -> None:
        self.broker = HostBroker(reactor, Politeness(reactor), may_lease=True)
        self._reactor = reactor
        self._forks = ForkServer(reactor)
        self._starting = DeferredSemaphore(MAX_STARTING)
        self._is_closed = False

    def start(self) -> None:
        try:
            self._forks.start()
        except OSError as error:
            raise CrawldError(f"cannot start a process: {error.strerror}") from None

    def open(
        self, assignment: Assignment, listener: Supervisor, outer: OuterLeases | None
    ) -> RunHandle:
        place = _Place(self._reactor, self._starting)
        run = RemoteRun(self._reactor, assignment, listener, place.leave)
        place.take(partial(self._start, run, outer))
        return run

    async def perform(self, assignment: Assignment) -> Any:
        place = _Place(self._reactor, self._starting)
        result: Deferred[Any] = Deferred(lambda _: worker.stop("shutdown"))

        def ended(outcome: Any) -> None:
            place.leave()
            if not result.called:
                result.callback([outcome])

        worker = WorkerProcess(self._reactor, assignment, ended)
        place.take(partial(self._start, worker, None))
        (outcome,) = await result
        if isinstance(outcome, Death):
            kind = CrawldError if assignment.task == "deliver" else ConfigError
            doing = "delivering its items" if kind is CrawldError else "loading its Python"
            text = f"{assignment.job.name}: the process {outcome.cause} while {doing}"
            raise kind(f"{text}\n{outcome.stack}".strip())
        if isinstance(outcome, CrawldError):
            raise outcome
        return outcome

    def processes(self) -> list[int]:
        server = self._forks.process
        return [server.pid, *self._forks.children] if server else []

    async def close(self) -> None:
        self._is_closed = True
        await self._forks.close()
        self.broker.close()

    def _start(self, worker: WorkerProcess, outer: OuterLeases | None) -> None:
        def accept_hosts(end: socket.socket) -> None:
            self.broker.accept(lambda client: Channel(client).open(self._reactor, end), outer)

        if not self._is_closed:
            worker.start(self._forks, accept_hosts)


class _Place:
    """One of the places for a worker that is starting."""

    def __init__(self, reactor: Reactor, places: DeferredSemaphore) -> None:
        self._places = places
        self._alarm = Alarm(reactor, self.leave)
        self._is_held = False

    def take(self, then: Callable[[], object]) -> None:
        def taken(_: object) -> None:
            self._is_held = True
            self._alarm.set(STARTING_SECONDS)
            then()

        self._places.acquire().addCallback(taken)

    def leave(self) -> None:
        self._alarm.cancel()
        if self._is_held:
            self._is_held = False
            self._places.release()


class RemoteRun(WorkerProcess):
    """The `RunHandle` of a run in a worker. Its commands become messages to `worker.main`."""

    def __init__(
        self,
        reactor: Reactor,
        assignment: Assignment,
        listener: Supervisor,
        started: Callable[[], object],
    ) -> None:
        super().__init__(reactor, assignment, self._tell_end)
        self._name = assignment.job.name
        self._listener = listener
        self._started = started
        self._calls: dict[int, Deferred[Any]] = {}
        self._numbers = count(1)
        self._sessions: dict[int, ConsoleSession] = {}
        self._has_ended = False

    def pause(self, reason: str | None) -> None:
        self.send("pause", reason)

    def send_signal(self, signal: str, arguments: dict[str, Any]) -> None:
        self.send("signal", signal, arguments)

    async def call(self, command: str, **arguments: Any) -> Any:
        return await self._ask("call", command, arguments)

    async def enter(self, session: ConsoleSession, line: str) -> bool:
        self._sessions[session.number] = session
        verbs = session.verbs()
        docs = {name: verb.__doc__ or "" for name, verb in verbs.items()}
        try:
            result = await self._ask(
                "enter", session.number, line, docs | {"help": repr(verbs["help"])}
            )
        except CancelledError:
            self.interrupt()
            raise
        if result == "exit":
            raise SystemExit
        return bool(result)

    def reset_console(self, number: int, *, forget: bool) -> None:
        if number in self._sessions:
            self.send("reset_console", number, forget)
        if forget:
            self._sessions.pop(number, None)

    def _ask(self, name: str, *arguments: Any) -> Deferred[Any]:
        if self._has_ended:
            raise CrawldError(f"{self._name} has no open run")
        if len(self._calls) >= MAX_CALLS:
            raise CrawldError(f"{self._name} is not answering")
        number = next(self._numbers)
        answer = self._calls[number] = Deferred(lambda _: self.send("cancel", number))
        self.send(name, number, *arguments)
        return answer

    # What the worker says

    def on_opened(self, run: Run, status: RunStatus) -> None:
        self.status = status
        self._listener.run_opened(run)
        self._started()

    def on_paused(self, reason: str | None) -> None:
        self._listener.run_paused(reason)

    def on_answer(
        self, number: int, result: Any, error: tuple[int, str] | None, status: RunStatus | None
    ) -> None:
        self.status = status or self.status
        answer = self._calls.pop(number)
        if not answer.called and error:
            answer.errback(unpack_error(error))
        elif not answer.called:
            answer.callback(result)

    def on_output(self, number: int, text: str) -> None:
        if session := self._sessions.get(number):
            session.write(text)

    def on_verb(self, number: int, session: int, verb: str, given: dict[str, Any]) -> None:
        async def answer() -> None:
            try:
                function = self._sessions[session].verbs()[verb]
                result = await settle(function(*given["*"], **given["**"]))
            except Exception as error:
                known = error if isinstance(error, CrawldError) else CrawldError(describe(error))
                self.send("answer", number, "", pack_error(known))
            else:
                self.send("answer", number, str(result), None)

        Deferred.fromCoroutine(answer())

    def _tell_end(self, outcome: Run | CrawldError | Death) -> None:
        self._has_ended = True
        self._started()
        if isinstance(outcome, Death):
            self._listener.run_died(outcome)
        elif isinstance(outcome, CrawldError):
            self._listener.run_broke(outcome)
        else:
            self._listener.run_closed(outcome)
        why = f"its process {outcome.cause}" if isinstance(outcome, Death) else "its run has closed"
        while self._calls:
            if not (answer := self._calls.popitem()[1]).called:
                answer.errback(CrawldError(f"{self._name}: {why}"))
