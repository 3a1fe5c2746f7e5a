"""Wires a fleet job into the engine of one node."""

from pathlib import Path

from crawld.config import Job
from crawld.crawler import Crawler
from crawld.engine.crash_marker import CrashMarker
from crawld.engine.runtime import Runtime
from crawld.fleet.context import FleetContext, FleetStats
from crawld.fleet.engine import FleetEngine
from crawld.fleet.node import NodeIdentity
from crawld.fleet.outputs import FleetDelivery
from crawld.fleet.postgres.store import PostgresStore
from crawld.fleet.store_thread import RetryingStoreThread


class FleetCrawler(Crawler):
    _built_in_extensions = Crawler._built_in_extensions | {"outputs": FleetDelivery}

    engine: FleetEngine
    _context: FleetContext

    def __init__(
        self,
        job: Job,
        runtime: Runtime,
        directory: Path,
        identity: NodeIdentity,
        marker: CrashMarker | None = None,
    ) -> None:
        self.identity = identity
        super().__init__(job, runtime, directory, marker=marker)

    def _make_store(self) -> PostgresStore:
        is_tracking = self.settings.emit == "changes"
        return PostgresStore(self.identity.address, self.directory, track_changes=is_tracking)

    def _make_engine(self, runtime: Runtime) -> tuple[FleetContext, FleetEngine]:
        job = self.settings
        context = FleetContext(
            job,
            self.directory,
            runtime,
            runtime.reactor,
            FleetStats(),
            self.signals,
            self.log,
            self._make_store(),
            lambda: RetryingStoreThread(self.reactor, f"store of {job.name}"),
            self._marker,
            identity=self.identity,
        )
        return context, FleetEngine(context)
