"""The whole daemon, on the host's event loop."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

from twisted.internet.defer import Deferred

from crawld.config import paths
from crawld.crawler import Crawler
from crawld.daemon import supervisor
from crawld.daemon.commands import ACTIONS
from crawld.embed.launcher import LocalLauncher
from crawld.embed.loops import Pending, shared_runtime
from crawld.embed.service import Embedded
from crawld.exceptions import CrawldError
from crawld.signals import Handler
from crawld.util.clock import Reactor
from crawld.util.waiting import Latch


class Daemon(Embedded[None]):
    """Runs the jobs of a config directory: a Twisted service, and an awaitable."""

    def __init__(
        self,
        *,
        config: str | Path | None = None,
        state: str | Path | None = None,
        reactor: Reactor | None = None,
    ) -> None:
        super().__init__()
        config_dir, runtime = paths.config_dir(config), shared_runtime(reactor)
        state_dir = paths.state_dir(state, config_dir)
        self._launcher = LocalLauncher(runtime, self._adopt)
        self._daemon = supervisor.Daemon(runtime.reactor, config_dir, state_dir, self._launcher)
        self._commands = self._daemon.commands("host program")
        self._handlers: list[tuple[Handler, Hashable]] = []
        self._tried = Latch()
        self._ended.wait().addCallback(lambda _: self._tried.open())

    def connect(self, handler: Handler, signal: Hashable) -> None:
        """To the signal of every job. A handler that takes `sender` gets the job's crawler."""
        self._handlers.append((handler, signal))
        for crawler in self._launcher.crawlers:
            crawler.signals.connect(handler, signal)

    async def start(self) -> None:
        """Returns once the jobs are loaded."""
        await self._start_and_await(self._tried)
        if not self.running:
            self._result()

    def status(self, job: str | None = None) -> dict[str, Any]:
        """What `crawld status --json` prints."""
        return dict(self._commands.status(job))

    async def command(self, action: str, job: str | None = None) -> list[str]:
        """Does what `crawld ACTION [JOB]` does, and returns the lines that it would print."""
        if action == "reload":
            work = self._commands.reload()
        elif action in ACTIONS:
            if job is None:
                raise CrawldError(f"{action} needs a job")
            work = self._commands.actions.act(action, job)
        else:
            raise CrawldError(f"{action!r} is not one of {', '.join(ACTIONS)} and reload")
        return await Pending(Deferred.fromCoroutine(work))

    async def _live(self) -> None:
        await self._daemon.start()
        self._tried.open()
        await self._daemon.stopped()
        if self._daemon.failure:
            raise self._daemon.failure

    def _ask_to_stop(self) -> None:
        self._daemon.stop_soon()

    def _adopt(self, crawler: Crawler) -> None:
        for handler, signal in self._handlers:
            crawler.signals.connect(handler, signal)
