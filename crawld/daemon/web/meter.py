"""The figures of /metrics. A run's stats begin at 0; a Prometheus counter must only rise."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, get_args

from crawld.daemon import signals
from crawld.daemon.job import ManagedJob
from crawld.daemon.job_states import State
from crawld.daemon.jobs import JobRegistry
from crawld.daemon.table import JobStatus
from crawld.daemon.web.views import STATUS_PREFIX, figures_of, under
from crawld.problems import Health
from crawld.signals import SignalManager

_STATES = (*get_args(State), "invalid", "disabled")
_OUTCOMES = ("finished", "failed", "cancelled")
_COUNTERS = {
    "page_count": "pages_total",
    "item_scraped_count": "items_total",
    "request_failed_count": "failed_pages_total",
    "retry/count": "retries_total",
    "downloader/exception_count": "download_errors_total",
    "downloader/response_bytes": "response_bytes_total",
}
_SIGNALS = (signals.job_state_changed, signals.run_finished)


class Sample(NamedTuple):
    """One line of /metrics."""

    metric: str
    labels: dict[str, str]
    value: float


@dataclass
class _Account:
    """What has been counted of one job."""

    run: int | None = None
    counted: dict[str, float] = field(default_factory=dict)  # of that run's stats
    is_closed: bool = False
    totals: dict[str, float] = field(default_factory=dict)
    outcomes: Counter[str] = field(default_factory=Counter)
    last: tuple[float, str] | None = None  # when and how a run last ended


class Meter:
    """Adds up each job's counts across its runs."""

    def __init__(self, registry: JobRegistry, events: SignalManager, since: float) -> None:
        self._registry = registry
        self._events = events
        self._since = since
        self._accounts: dict[str, _Account] = {}
        for signal in _SIGNALS:
            events.connect(self._count, signal)
        for job in registry.listed():
            self._count(job)

    def close(self) -> None:
        for signal in _SIGNALS:
            self._events.disconnect(self._count, signal)

    def read(self) -> list[Sample]:
        jobs = self._registry.listed()
        described = zip(jobs, self._registry.describe(jobs), strict=True)
        return [sample for job, status in described for sample in self._samples(job, status)]

    def _count(self, job: ManagedJob) -> _Account:
        if job.name not in self._accounts:
            jobs = self._registry.jobs
            self._accounts = {name: one for name, one in self._accounts.items() if name in jobs}
        account = self._accounts.setdefault(job.name, _Account())
        if (run := job.run) is None:
            return account
        stats = {
            key: value
            for key, value in figures_of(job).items()
            if key in _COUNTERS or key.startswith(STATUS_PREFIX)
        }
        if run.number != account.run:
            is_old = account.run is None and run.started < self._since
            account.run, account.counted = run.number, dict(stats) if is_old else {}
            account.is_closed = is_old and run.ended is not None
        for key, value in stats.items():
            # A figure falls back when a page in hand is given up, to be done again.
            gain = max(0, value - account.counted.get(key, 0))
            account.counted[key] = account.counted.get(key, 0) + gain
            account.totals[key] = account.totals.get(key, 0) + gain
        if run.ended is not None:
            account.outcomes[run.status] += not account.is_closed
            account.is_closed, account.last = True, (run.ended, run.status)
        return account

    def _samples(self, job: ManagedJob, status: JobStatus) -> Iterator[Sample]:
        account = self._count(job)
        # Not `job`, which is the label that Prometheus gives to what it scrapes.
        name = {"name": job.name.encode(errors="replace").decode()}
        for state in _STATES:
            yield Sample("job_state", name | {"state": state}, status["state"] == state)
        for health in get_args(Health):
            yield Sample("job_health", name | {"health": health}, status["health"] == health)
        for code in sorted({problem["code"] for problem in status["problems"]}):
            yield Sample("job_problem", name | {"code": code}, 1)
        yield Sample("job_invalid", name, status["invalid"])
        yield Sample("job_memory_bytes", name, status["memory"])
        yield Sample("job_cpu_seconds_total", name, status["cpu_seconds"])
        yield Sample("job_restarts_total", name, status["restarts"])
        if limiter := status["limited_by"]:
            yield Sample("job_limited_by", name | {"code": str(limiter["code"])}, 1)
        if status["latency"] is not None:
            yield Sample("job_latency_seconds", name, status["latency"])
        yield Sample("queued_requests", name, status["queued"])
        yield Sample("failing_outputs", name, len(status["outputs"]))
        for key, metric in _COUNTERS.items():
            yield Sample(metric, name, account.totals.get(key, 0))
        for code, count in sorted(under(STATUS_PREFIX, account.totals).items()):
            yield Sample("responses_total", name | {"status": code}, count)
        for outcome in _OUTCOMES:
            yield Sample("runs_total", name | {"outcome": outcome}, account.outcomes[outcome])
        if account.last:
            yield Sample("last_run_end_timestamp_seconds", name, account.last[0])
            yield Sample("last_run_failed", name, account.last[1] == "failed")
        if status["next_run"]:
            next_run = datetime.fromisoformat(status["next_run"]).timestamp()
            yield Sample("next_run_timestamp_seconds", name, next_run)
