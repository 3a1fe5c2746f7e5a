"""What the page is told of the daemon and of a job, from memory."""

from __future__ import annotations

import math
import socket
from typing import TYPE_CHECKING, Any

from crawld.config.secret import mask_data
from crawld.extensions.memory import resident_bytes
from crawld.util.clock import Reactor, iso_time, wall_time

if TYPE_CHECKING:
    from crawld.daemon.job import ManagedJob
    from crawld.daemon.supervisor import Daemon

STATUS_PREFIX = "downloader/response_status_count/"
_EXCEPTION_PREFIX = "downloader/exception_type_count/"


def overview(daemon: Daemon) -> dict[str, Any]:
    """Masked, since an error may quote a URL."""
    return {
        "host": socket.gethostname(),
        "time": iso_time(wall_time(daemon.reactor)),
        "memory": resident_bytes(),
        "error": mask_data(daemon.config_error),
        "unsent_alerts": daemon.alerts.overdue,
        "jobs": [mask_data(job.status()) for job in daemon.registry.listed()],
    }


def job_view(job: ManagedJob, records: dict[str, Any], reactor: Reactor) -> dict[str, Any]:
    stats = figures_of(job)
    samples = records.get("samples", [])
    if job.runner.is_open and job.run and records.get("run") == job.run.number:
        samples = [*samples, sample(wall_time(reactor), stats)]
    return records | {
        "samples": samples,
        "statuses": under(STATUS_PREFIX, stats),
        "exceptions": under(_EXCEPTION_PREFIX, stats),
        "failed": stats.get("request_failed_count", 0),
        "bytes": stats.get("downloader/response_bytes", 0),
        "seconds": stats.get("elapsed_time_seconds", 0),
    }


def figures_of(job: ManagedJob) -> dict[str, float]:
    """Of its open run, or else its latest."""
    if job.crawler and job.runner.is_open:
        return figures(job.crawler.stats.get_stats())
    return figures(job.run.stats if job.run else {})


def figures(stats: dict[str, Any]) -> dict[str, float]:
    """The stats that are numbers: a spider may put anything there."""
    return {
        key: value
        for key, value in stats.items()
        if isinstance(key, str)
        and (type(value) is int or (type(value) is float and math.isfinite(value)))
    }


def sample(time: float, stats: dict[str, float]) -> list[float]:
    return [time, stats.get("page_count", 0), stats.get("item_scraped_count", 0)]


def under(prefix: str, stats: dict[str, float]) -> dict[str, float]:
    return {key.removeprefix(prefix): n for key, n in stats.items() if key.startswith(prefix)}
