"""The `Launcher` of an embedded daemon, whose runs stay in the host's process.

The host's signal handlers get live objects, so there is no isolation here.
"""

from collections.abc import Callable
from typing import Any

from twisted.internet.defer import Deferred

from crawld.crawler import Crawler
from crawld.daemon.run_handle import RunHandle, Supervisor
from crawld.engine.runtime import Runtime
from crawld.hosts.broker import HostBroker, OuterLeases
from crawld.worker import tasks
from crawld.worker.local_run import LocalRun
from crawld.worker.protocol import Assignment


class LocalLauncher:
    """See `Launcher`. `created` is called with each new Crawler, before it crawls."""

    def __init__(
        self, runtime: Runtime, created: Callable[[Crawler], object] = lambda _: None
    ) -> None:
        self.crawlers: set[Crawler] = set()
        self.broker = HostBroker(runtime.reactor, runtime.politeness, may_lease=False)
        self._runtime = runtime
        self._created = created

    def start(self) -> None:
        pass

    def open(
        self, assignment: Assignment, listener: Supervisor, outer: OuterLeases | None
    ) -> RunHandle:
        runtime = self._runtime
        if outer:  # a fleet's run asks the broker, as a worker does
            runtime = Runtime(runtime.reactor, is_shared=True)
            runtime.time_slicer = self._runtime.time_slicer
        crawler = tasks.build_crawler(assignment, runtime)
        run = LocalRun(crawler, listener, assignment.paused_for)
        self.crawlers.add(crawler)
        self._created(crawler)
        if runtime.leases:
            self.broker.accept_local(runtime.leases, outer)

        async def crawl() -> None:
            try:
                await run.crawl()
            finally:
                self.crawlers.discard(crawler)
                if runtime.leases:
                    runtime.leases.close()

        runtime.reactor.callLater(0, lambda: Deferred.fromCoroutine(crawl()))
        return run

    async def perform(self, assignment: Assignment) -> Any:
        if assignment.task == "deliver":
            return await tasks.deliver(assignment, self._runtime.reactor)
        return tasks.check(assignment, self._runtime.reactor)

    def processes(self) -> list[int]:
        return []

    async def close(self) -> None:
        self.broker.close()
