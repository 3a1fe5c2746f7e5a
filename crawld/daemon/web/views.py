"""What the page is told of the daemon and of a job, from memory."""

import math
import socket
from typing import Any

from crawld.config.secret import mask_data
from crawld.daemon.job import ManagedJob
from crawld.daemon.job_status import stats_of
from crawld.daemon.web.monitor import Monitor
from crawld.util.clock import Reactor, iso_time, wall_time

STATUS_PREFIX = "downloader/response_status_count/"
_EXCEPTION_PREFIX = "downloader/exception_type_count/"


def overview(monitor: Monitor) -> dict[str, Any]:
    """Masked, since an error may quote a URL."""
    context, registry = monitor.context, monitor.registry
    return {
        "host": socket.gethostname(),
        "time": iso_time(wall_time(context.reactor)),
        "memory": monitor.memory.usage,
        "error": mask_data(context.config_error),
        "unsent_alerts": monitor.alerts.overdue,
        "jobs": mask_data(registry.describe(registry.listed())),
    }


def job_view(job: ManagedJob, records: dict[str, Any], reactor: Reactor) -> dict[str, Any]:
    stats = figures_of(job)
    samples = records.get("samples", [])
    if job.runner.status and job.run and records.get("run") == job.run.number:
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
    return figures(stats_of(job))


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
