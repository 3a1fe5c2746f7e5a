"""Builds the crawler with which one node takes part in a fleet's run."""

from pathlib import Path

from crawld.config import Job
from crawld.crawler import Crawler
from crawld.engine.crash_marker import CrashMarker
from crawld.engine.runtime import Runtime
from crawld.fleet.node import NodeIdentity
from crawld.fleet.outputs import FleetDelivery
from crawld.fleet.run import FleetRun


def fleet_crawler(
    job: Job,
    runtime: Runtime,
    directory: Path,
    identity: NodeIdentity,
    marker: CrashMarker | None = None,
) -> Crawler:
    """Its `coordinator` is a FleetRun, which has `is_leader` and the fleet's `fleet_record`."""
    run = FleetRun(job, runtime.reactor, directory, identity)
    return Crawler(
        job,
        runtime,
        directory,
        marker=marker,
        coordinator=run,
        stats=run.stats,
        extensions={"outputs": FleetDelivery},
    )
