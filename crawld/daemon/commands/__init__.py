"""What an operator can ask for. The console, the control socket and the page all come here."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any, Protocol

from twisted.internet.defer import Deferred

from crawld.daemon.commands.actions import ACTIONS, Actions
from crawld.daemon.commands.reports import Reports
from crawld.daemon.commands.steering import Steering
from crawld.daemon.commands.targets import Targets
from crawld.daemon.context import Context
from crawld.daemon.jobs import JobRegistry
from crawld.daemon.table import DaemonStatus
from crawld.exceptions import CrawldError
from crawld.util.clock import iso_time, wall_time
from crawld.util.user_code import settle

__all__ = ["ACTIONS", "Commands"]


class Controls(Protocol):
    """What commands need of the daemon as a whole."""

    @property
    def console_address(self) -> tuple[str, int] | None: ...

    async def reload(self) -> None: ...

    def stop_soon(self) -> None: ...

    def released(self) -> Deferred[None]: ...


class Commands:
    """Each command returns what to tell the operator, or raises CrawldError."""

    def __init__(
        self, context: Context, registry: JobRegistry, controls: Controls, source: str
    ) -> None:
        self.targets = Targets(context, registry, source)
        self.actions = actions = Actions(self.targets)
        self.steering = steering = Steering(self.targets)
        self.reports = reports = Reports(self.targets)
        self._controls = controls
        methods: list[Callable[..., Any]] = [
            *(self.status, actions.start, actions.start_runs, actions.outcome, actions.accepted),
            *(steering.tune, steering.add, steering.block, steering.unblock, steering.wake),
            *(reports.est, reports.queue, reports.find_tail, reports.read_log),
        ]
        self._by_name: dict[str, Callable[..., Any]] = {
            **{action: partial(actions.act, action) for action in ACTIONS},
            **{method.__name__: method for method in methods},
        }

    async def perform(self, command: object, job: Any, arguments: Any) -> Any:
        """Carries out a request that has come through the control socket."""
        if command == "reload":
            return await self.reload()
        if command == "shutdown":
            self.shutdown()
            await self._controls.released()
            return ["the daemon has stopped"]
        if not isinstance(command, str) or command not in self._by_name:
            raise CrawldError(f"unknown command {command!r}; after an upgrade, restart the daemon")
        method = self._by_name[command]
        try:
            signature(method).bind(job, **arguments)
        except TypeError as error:
            raise CrawldError(f"{command}: {error}") from None
        return await settle(method(job, **arguments))

    def status(self, pattern: str | None = None) -> DaemonStatus:
        context, console = self.targets.context, self._controls.console_address
        jobs = self.targets.registry.listed() if pattern is None else self.targets.matching(pattern)
        return {
            "jobs": self.targets.registry.describe(jobs),
            "time": iso_time(wall_time(context.reactor)),
            "config": str(context.config_dir),
            "console": {"host": console[0], "port": console[1]} if console else None,
            "error": context.config_error,
        }

    async def reload(self) -> list[str]:
        self.targets.require_service()
        self.targets.log_everywhere("reload")
        await self._controls.reload()
        jobs = self.targets.registry.listed()
        problems = [job.file_error for job in jobs if job.file_error]
        summary = f"read {len(jobs)} job file{'s' * (len(jobs) != 1)}"
        return [f"{summary}, {len(problems)} invalid" if problems else summary, *problems]

    def shutdown(self) -> list[str]:
        self.targets.log_everywhere("shutdown")
        self._controls.stop_soon()
        return ["shutting down"]
