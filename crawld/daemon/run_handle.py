"""The boundary round a run: all that the daemon can do to one, or know of it.

`daemon.workers` implements it with a process for each run, and `embed.launcher` without.
"""

from typing import Any, NamedTuple, Protocol

from crawld.daemon.crashes import Death
from crawld.hosts.broker import HostBroker, OuterLeases
from crawld.worker.protocol import Assignment, ConsoleSession, RunListener, RunStatus


class Usage(NamedTuple):
    """What a run's process takes of the machine."""

    pid: int
    memory: int  # resident bytes
    cpu_seconds: float


class RunHandle(Protocol):
    """One run, from when it is asked to open until its listener has heard of its end."""

    @property
    def status(self) -> RunStatus | None:
        """None until it is open. It never waits, and may be a moment old."""

    @property
    def usage(self) -> Usage | None:
        """None if it has no process of its own."""

    @property
    def silence(self) -> str | None:
        """For how long it has not answered, and on which page, once that is worth saying."""

    def pause(self, reason: str | None) -> None:
        """None lets it go on."""

    def stop(self, reason: str) -> None:
        """ "shutdown" and "stopped" keep the run for later; "cancelled" drops its queue."""

    def send_signal(self, signal: str, arguments: dict[str, Any]) -> None: ...

    async def call(self, command: str, **arguments: Any) -> Any:
        """Runs `LocalRun.do_COMMAND`. Raises CrawldError, also if the run closes first."""

    async def enter(self, session: ConsoleSession, line: str) -> bool:
        """Runs a line of Python beside the run. True if the statement needs more lines."""

    def reset_console(self, number: int, *, forget: bool) -> None:
        """Drops a session's unfinished statement, or all its variables."""


class Supervisor(RunListener, Protocol):
    """A listener that can also be told of a run's process."""

    def run_died(self, death: Death) -> None:
        """Comes in place of `run_closed` or `run_broke`."""


class Launcher(Protocol):
    """Runs whatever needs a job's own code."""

    broker: HostBroker

    def start(self) -> None: ...

    def open(
        self, assignment: Assignment, listener: Supervisor, outer: OuterLeases | None
    ) -> RunHandle:
        """The listener hears nothing before this has returned. Raises CrawldError."""

    async def perform(self, assignment: Assignment) -> Any:
        """A check or a delivery: see `worker.tasks`. Raises CrawldError. It can be cancelled."""

    def processes(self) -> list[int]:
        """The ids of the processes that it has started, and that are still there."""

    async def close(self) -> None:
        """Ends whatever is left."""
