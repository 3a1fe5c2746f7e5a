"""Wires a fleet job into the engine of one node."""

from pathlib import Path

from crawld.config import Job
from crawld.crawler import Crawler
from crawld.engine.fleet.context import FleetContext, FleetStats
from crawld.engine.fleet.engine import FleetEngine
from crawld.engine.fleet.node import Fleet
from crawld.engine.fleet.patience import PatientWorker
from crawld.engine.runtime import Runtime
from crawld.outputs.fleet import FleetDelivery
from crawld.store.postgres.store import PostgresStore


class FleetCrawler(Crawler):
    _built_in_extensions = Crawler._built_in_extensions | {"outputs": FleetDelivery}

    engine: FleetEngine
    _context: FleetContext

    def __init__(self, job: Job, runtime: Runtime, directory: Path, fleet: Fleet) -> None:
        self.fleet = fleet
        super().__init__(job, runtime, directory)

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
            PostgresStore(self.fleet.address, self.directory, track_changes=job.emit == "changes"),
            lambda: PatientWorker(self.reactor, f"store of {job.name}"),
            fleet=self.fleet,
        )
        return context, FleetEngine(context)
