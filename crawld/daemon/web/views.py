"""What the page is told of the daemon and of a job."""

import socket
from typing import TypedDict

from crawld.config.secret import mask_data
from crawld.daemon.job import ManagedJob
from crawld.daemon.job_status import stats_of
from crawld.daemon.table import JobStatus
from crawld.daemon.web.monitor import Monitor
from crawld.daemon.web.records import Records, figures, progress
from crawld.util.clock import iso_time, wall_time

STATUS_PREFIX = "downloader/response_status_count/"
_EXCEPTION_PREFIX = "downloader/exception_type_count/"


class Overview(TypedDict):
    """The answer to /api/jobs."""

    host: str
    time: str
    memory: int
    error: str | None
    unsent_alerts: int
    control: bool
    jobs: list[JobStatus]


class JobView(TypedDict):
    """The answer to /api/job. The figures are of the open run, or else the latest."""

    records: Records | None
    problem: str | None  # why there are no records
    statuses: dict[str, float]
    exceptions: dict[str, float]
    failed: float
    bytes: float
    seconds: float


def overview(monitor: Monitor) -> Overview:
    """Masked, since an error may quote a URL."""
    context, registry = monitor.context, monitor.registry
    return {
        "host": socket.gethostname(),
        "time": iso_time(wall_time(context.reactor)),
        "memory": monitor.memory.usage,
        "error": mask_data(context.config_error),
        "unsent_alerts": monitor.alerts.overdue,
        "control": context.settings.web.control,
        "jobs": mask_data(registry.describe(registry.listed())),
    }


def job_view(job: ManagedJob, read: Records | str, now: float) -> JobView:
    """`read` is its records, or why they could not be read."""
    stats = figures_of(job)
    records = None if isinstance(read, str) else read.copy()
    if records and job.runner.status and records["run"] == job.run_number:
        records["samples"] = [*records["samples"], progress(now, stats)]
    return {
        "records": records,
        "problem": read if isinstance(read, str) else None,
        "statuses": under(STATUS_PREFIX, stats),
        "exceptions": under(_EXCEPTION_PREFIX, stats),
        "failed": stats.get("request_failed_count", 0),
        "bytes": stats.get("downloader/response_bytes", 0),
        "seconds": stats.get("elapsed_time_seconds", 0),
    }


def figures_of(job: ManagedJob) -> dict[str, float]:
    """Of its open run, or else its latest."""
    return figures(stats_of(job))


def under(prefix: str, stats: dict[str, float]) -> dict[str, float]:
    return {key.removeprefix(prefix): n for key, n in stats.items() if key.startswith(prefix)}
