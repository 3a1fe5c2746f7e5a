"""The parts of the daemon that the status page and the metrics read."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from crawld.daemon.alerts.watch import Alerts
from crawld.daemon.context import Context
from crawld.daemon.job_states import Event
from crawld.daemon.jobs import JobRegistry
from crawld.daemon.memory import MemoryGuard


@dataclass(frozen=True)
class Monitor:
    """What the web server is given in place of the whole daemon."""

    context: Context
    registry: JobRegistry
    memory: MemoryGuard
    alerts: Alerts
    authenticate: Callable[[str, str], Awaitable[bool]]  # takes the user and the password
    state_loss: Callable[[], Awaitable[str | None]]  # says what has been deleted, if anything
    act: Callable[[Event, str], Awaitable[list[str]]]  # as `Commands.act`
