"""Describes a job, for `status`, the page, metrics and alerts."""

from typing import Any

from crawld.daemon.job import ManagedJob
from crawld.daemon.table import JobStatus
from crawld.problems import RUN_FAILED, Problem, as_report, crashed, outputs_behind
from crawld.util.clock import iso_time
from crawld.worker.protocol import Limiter, Speed

NO_ANSWER = "the fleet's database has not answered"


def status_of(job: ManagedJob, why_waiting: str) -> JobStatus:
    """`why_waiting` says what keeps jobs in line just now."""
    run, runner, stats = job.run, job.runner, stats_of(job)
    live, usage = runner.status, runner.handle and runner.handle.usage
    timetable = job.planner.timetable
    tick = timetable.next_tick if timetable and job.runnable else job.retry_time
    run_error = run.error if run and job.state == "failed" else None
    open_error = str(runner.error) if runner.error and str(runner.error) != job.trouble else None
    report, speed = as_report(problems_of(job)), _speed_of(job)
    status: JobStatus = {
        "name": job.name,
        "state": job.shown_state,
        "health": report["health"],
        "problems": report["problems"],
        "invalid": job.file_error is not None,
        "run": run.number if run else None,
        "pages": stats.get("page_count", 0),
        "items": stats.get("item_scraped_count", 0),
        "failed": stats.get("request_failed_count" if job.unfinished else "pages/listed", 0),
        "queued": live.queued if live else run.queued if run else 0,
        "started": iso_time(run.started) if run else None,
        "ended": iso_time(run.ended) if run and run.ended else None,
        "outcome": run.status if run and run.ended else None,
        "next_run": iso_time(tick) if tick else None,
        "reason": _reason(job, why_waiting),
        "error": job.unreadable or job.file_error or open_error or run_error,
        "pages_per_minute": speed.pages_per_minute,
        "latency": speed.latency,
        "seconds_left": speed.seconds_left,
        "limited_by": speed.limiter._asdict() if speed.limiter else None,
        "slowed_by": live.slowed_by if live else [],
        "outputs": outputs_of(job),
        "pid": usage.pid if usage else None,
        "memory": usage.memory if usage else 0,
        "cpu_seconds": round(runner.cpu_seconds, 2),
        "restarts": runner.restarts,
        "directory": str(job.directory),
    }
    if (nodes := job.storage.nodes(job.shown_state)) is not None:
        status["nodes"] = nodes
    return status


def stats_of(job: ManagedJob) -> dict[str, Any]:
    """Of its open run, or else its latest."""
    run = job.runner.status or job.run
    return run.stats if run else {}


def outputs_of(job: ManagedJob) -> dict[str, str]:
    """The outputs that are behind, and why."""
    if job.runner.is_active:
        return job.runner.status.outputs if job.runner.status else {}
    return job.late_outputs.problems(job.run)


def obstacle_of(job: ManagedJob) -> str | None:
    """Why it cannot run at all."""
    is_broken = job.state == "failed" and job.runner.error
    return job.unreadable or (str(job.runner.error) if is_broken else None)


def problems_of(job: ManagedJob) -> list[Problem]:
    """The last verdict on its results, which stands until the next, and what is wrong now."""
    run, runner, error = job.run, job.runner, obstacle_of(job)
    verdict = [Problem(*one) for one in run.kept.get("problems", [])] if run else []
    if run and run.status == "failed" and not verdict:
        error = error or run.error
    found = [Problem(RUN_FAILED, error, True)] if error else []
    if live := runner.status or runner.resting:
        found += live.problems
        verdict = [problem for problem in verdict if problem.code != "host_resting"]
    if crashes := runner.history.crashes:
        verdict, found = ([p for p in each if p.code != "crashed"] for each in (verdict, found))
        found.append(crashed(job.name, crashes[-1].number, str(crashes[-1])))
    ignored = job.definition.health.ignore if job.definition else []
    found = [*verdict, *found, *outputs_behind(outputs_of(job))]
    return [problem for problem in found if problem.code not in ignored]


def _speed_of(job: ManagedJob) -> Speed:
    runner = job.runner
    if job.shown_state == "waiting" and job.runnable and (opens := job.closed_until):
        return Speed(
            limiter=Limiter("hours", None, f"its hours: {job.planner.hours.explain(opens)}")
        )
    if job.shown_state != "running":
        return Speed()
    if runner.status and runner.handle:
        speed = runner.status.speed
        # A worker that does not answer has not said how it is going, unless it warned of this.
        if runner.handle.silence and not (speed.limiter and speed.limiter.code == "plugin"):
            return Speed(limiter=Limiter("stuck", None, "code that has not returned"))
        return speed
    return Speed(0, limiter=runner.resting.speed.limiter) if runner.resting else Speed()


def _reason(job: ManagedJob, why_waiting: str) -> str | None:
    if job.trouble:
        return f"{job.trouble}; it goes on by itself when it can write again"
    if not job.storage.is_known:
        return NO_ANSWER
    if job.definition is None and not job.file_error:
        return "its Python is being loaded"
    if job.runner.handle and (silence := job.runner.handle.silence):
        return silence
    if job.state == "waiting" and job.runnable and not job.runner.error:
        return why_waiting
    return job.saved.reason or None
