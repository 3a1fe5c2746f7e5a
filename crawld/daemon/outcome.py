"""Tells `crawld start --wait` what has become of the run that it waits for."""

from typing import NamedTuple

from crawld.daemon.job import ManagedJob
from crawld.daemon.summary import exit_status, first_failures, summarize
from crawld.store.records import Run


class Outcome(NamedTuple):
    """What to print, and the status to exit with."""

    text: str
    status: int


async def outcome_of(job: ManagedJob, number: int) -> Outcome | None:
    """None while the first run with at least this number may still end."""
    if run := next((run for run in job.ended_runs if run.number >= number), None):
        status = exit_status(run) or int(run.status == "cancelled")
        return Outcome(await _summary(job, run), status)
    if job.runner.is_active or not job.storage.is_known:
        return None
    if error := job.unreadable or (job.state == "failed" and job.runner.error):
        return Outcome(f"{job.name} cannot run: {error}", 1)
    if job.definition and not job.runnable:
        return Outcome(f"{job.name} has been disabled, so its run has not ended.", 1)
    if job.state == "stopped" and job.run and job.run.number >= number:
        return Outcome(await _summary(job, job.run), 1)
    if job.state == "stopped" or not (job.has_work or job.run_number >= number):
        what = "stopped" if job.state == "stopped" else "cancelled"
        return Outcome(f"{job.name} was {what} before its run began.", 1)
    return None


async def _summary(job: ManagedJob, run: Run) -> str:
    if job.definition is None:  # the daemon has been restarted, and the file is broken
        return f"{job.name}: run {run.number} {run.status}."
    has_failures = run.stats.get("request_failed_count")
    failures = await job.storage.use_store(first_failures) if has_failures else []
    return summarize(job.definition, run, job.directory, failures)
