"""What is done for a job with the job's own code: in a worker, or in an embedded daemon."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from crawld.config.cross_checks import python_in
from crawld.crawler import Crawler, source_hash
from crawld.engine.crash_marker import CrashMarker
from crawld.engine.runtime import Runtime
from crawld.exceptions import ConfigError, CrawldError, describe
from crawld.outputs.delivery import catch_up
from crawld.util.clock import Reactor
from crawld.util.user_code import USER_ERRORS
from crawld.worker.protocol import Assignment

log = logging.getLogger("crawld.daemon")


def build_crawler(
    assignment: Assignment, runtime: Runtime, marker: CrashMarker | None = None
) -> Crawler:
    """Raises ConfigError."""
    job, directory = assignment.job, assignment.directory
    with _as_config_error(job.name):
        if assignment.node is None:
            crawler = Crawler(job, runtime, directory, marker=marker)
        else:
            from crawld.fleet.crawler import fleet_crawler

            crawler = fleet_crawler(job, runtime, directory, assignment.node, marker)
    crawler.beginning = assignment.beginning
    return crawler


def check(assignment: Assignment, reactor: Reactor) -> str:
    """Imports the job's Python, and for "build" makes its components too. Raises ConfigError.

    Returns a hash of its spider's source, which the nodes of a fleet compare.
    """
    job = assignment.job
    for reference in python_in(job):
        job.load(reference)
    if assignment.task == "build":
        build_crawler(assignment, Runtime(reactor))
    return source_hash(job.load(job.spider)) if job.spider else ""


async def deliver(assignment: Assignment, reactor: Reactor) -> dict[str, str]:
    """Feeds the outputs of a job at rest, and returns those that are still behind."""
    if assignment.node is None:
        return await catch_up(assignment.job, reactor, assignment.directory)
    from crawld.fleet.node import Node
    from crawld.fleet.outputs import FleetArchive

    identity = assignment.node
    node = Node(reactor, identity, "")
    await node.join()
    try:
        archive = FleetArchive(
            assignment.directory, identity.address, identity.id, assignment.last_run
        )
        return await catch_up(assignment.job, reactor, assignment.directory, archive)
    finally:
        await node.leave()


@contextmanager
def _as_config_error(job: str) -> Iterator[None]:
    try:
        yield
    except ConfigError:
        raise
    except USER_ERRORS as error:
        if not isinstance(error, CrawldError):
            log.exception("%s: a component raised as it was built", job)
        raise ConfigError(f"{job}: {describe(error)}") from None
