"""Prometheus's text format. Importing this needs prometheus-client."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.registry import Collector

from crawld.daemon.web.meter import Sample

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

HELP = {
    "job_state": "1 for the state that the job is in.",
    "job_health": "1 for the job's health: ok, warning or failing.",
    "job_problem": "1 for each problem that the job has, by its code.",
    "job_invalid": "1 if the job's file is invalid, even while its last good one runs.",
    "job_memory_bytes": "Resident size of the job's worker; 0 if it has none.",
    "job_cpu_seconds_total": "CPU time of the job's runs.",
    "job_restarts_total": "Times that the job's worker died or was ended, and was started again.",
    "job_limited_by": "1 for the one thing that limits the job's speed, by its code.",
    "job_latency_seconds": "The median time that the job's latest responses took.",
    "queued_requests": "Requests in the job's queue.",
    "failing_outputs": "Outputs of the job that cannot be written.",
    "pages_total": "Pages that got a final response.",
    "items_total": "Items stored.",
    "failed_pages_total": "Pages that failed.",
    "retries_total": "Requests that were tried again.",
    "download_errors_total": "Transfers that got no response.",
    "response_bytes_total": "Bytes of responses.",
    "responses_total": "Responses, by HTTP status.",
    "runs_total": "Runs that ended, by outcome.",
    "last_run_end_timestamp_seconds": "When a run of the job last ended.",
    "last_run_failed": "1 if that run failed.",
    "next_run_timestamp_seconds": "The next tick of the job's schedule, or its next retry.",
    "settings_invalid": "1 if the settings in force are not those in crawld.toml.",
    "memory_bytes": "Memory of all the daemon's processes, as [memory] counts it.",
    "alerts_unsent": "Alerts that wait for a receiver that has failed.",
}


class _Samples(Collector):
    """Hands ready samples to prometheus-client."""

    def __init__(self, samples: list[Sample]) -> None:
        self._samples = samples

    def collect(self) -> Iterator[Metric]:
        metrics = {
            name: Metric(
                f"crawld_{name.removesuffix('_total')}",
                text,
                "counter" if name.endswith("_total") else "gauge",
            )
            for name, text in HELP.items()
        }
        for name, labels, value in self._samples:
            metrics[name].add_sample(f"crawld_{name}", labels, float(value))
        return iter(metrics.values())


def exposition(samples: list[Sample]) -> bytes:
    registry = CollectorRegistry()  # its own, since the global one may be a host program's
    registry.register(_Samples(samples))
    ProcessCollector(registry=registry)
    return generate_latest(registry)
