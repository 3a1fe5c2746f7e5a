"""What is wrong with a daemon just now, and what is certainly right.

Where neither can be said, as of a job in the middle of a run, there is no finding.
"""

from collections.abc import Iterator
from typing import NamedTuple

from crawld.config.settings import Memory
from crawld.daemon.job import ManagedJob
from crawld.daemon.job_status import obstacle_of, outputs_of, problems_of
from crawld.daemon.memory import megabytes
from crawld.problems import Problem


class Kind(NamedTuple):
    """How a kind of trouble is announced. `{}` in a title stands for the job."""

    level: str  # as Apprise names them
    beginning: str
    end: str


KINDS = {
    "run": Kind("failure", "{} failed", "{} has recovered"),
    "health": Kind("warning", "{} has a warning", "{} has no warning any more"),
    "start": Kind("failure", "{} cannot run", "{} can run again"),
    "file": Kind("failure", "{}.toml is invalid", "{}.toml is valid again"),
    "output": Kind("failure", "{} cannot deliver its items", "{} delivers its items again"),
    "settings": Kind("failure", "crawld.toml cannot be used", "crawld.toml is in force again"),
    "disk": Kind("failure", "jobs cannot write", "jobs can write again"),
    "fleet": Kind("failure", "fleet jobs are held up", "fleet jobs go on again"),
    "memory-warn": Kind("warning", "memory is past its warning level", "memory is back to normal"),
    "memory-limit": Kind("failure", "memory reached its limit", "memory is back below its limit"),
    "memory-pause": Kind("failure", "jobs are paused for memory", "no job is paused for memory"),
}

# A file may be half edited, and a disk that is nearly full takes some writes and not others.
STEADY_SECONDS = 2
# A receiver may be restarting, and a run that has just opened has not yet tried it.
OUTPUT_SECONDS = 300
# A host that rests for a few minutes is everyday business.
WARNING_SECONDS = 600
_CALM_INTERVALS = 6
_CALM_SHARE = 0.9


class Finding(NamedTuple):
    """That one kind of trouble is there, or is not."""

    kind: str
    is_trouble: bool
    text: str
    must_last: float = 0  # seconds, before it is told
    job: str | None = None

    @property
    def key(self) -> str:
        """As alerts.json has it."""
        return f"{self.kind}/{self.job}" if self.job else self.kind


def findings(
    jobs: list[ManagedJob], config_error: str | None, memory: Memory, usage: int
) -> Iterator[Finding]:
    for job in jobs:
        yield from of_job(job)
    yield _steady("settings", config_error, "The settings on disk have been taken up.")
    yield from _held_up("disk", [job for job in jobs if job.storage.address is None])
    yield from _held_up("fleet", [job for job in jobs if job.storage.address is not None])
    yield from _memory(jobs, memory, usage)


def of_job(job: ManagedJob) -> Iterator[Finding]:
    return (finding._replace(job=job.name) for finding in _of_job(job))


def _of_job(job: ManagedJob) -> Iterator[Finding]:
    yield _steady("file", job.file_error, "The file has been taken up.")
    obstacle = obstacle_of(job)
    if obstacle and not job.file_error:
        yield Finding("start", True, obstacle)
    elif not obstacle and (job.runner.status or job.state in ("idle", "failed")):
        yield Finding("start", False, "What kept it from running is gone.")
    late = [f"{label}: {problem}" for label, problem in outputs_of(job).items()]
    text = "\n".join(["They are kept until it can.", *late]) if late else "No output is failing."
    yield Finding("output", bool(late), text, OUTPUT_SECONDS)
    problems = [problem for problem in problems_of(job) if problem.code != "output_behind"]
    if (run := job.run) and run.ended and run.status in ("finished", "failed"):
        pages, items = (run.stats.get(key, 0) for key in ("page_count", "item_scraped_count"))
        text = f"Run {run.number} {run.status}" + (f": {run.error}" if run.error else ".")
        counts = f"Pages: {pages}. Items: {items}."
        others = _lines([problem for problem in problems if problem.message not in text])
        yield Finding("run", run.status == "failed", "\n".join([text, *others, counts]))
    # A failure has an alert of its own, which names the warnings too.
    if not any(problem.is_failing for problem in problems):
        has_ended = bool(job.run and job.run.ended)
        text = "\n".join(_lines(problems)) or "Its health is ok."
        yield Finding("health", bool(problems), text, 0 if has_ended else WARNING_SECONDS)


def _lines(problems: list[Problem]) -> list[str]:
    return [f"{problem.code}: {problem.message}" for problem in problems]


def _steady(kind: str, trouble: str | None, all_clear: str) -> Finding:
    return Finding(kind, bool(trouble), trouble or all_clear, STEADY_SECONDS)


def _held_up(kind: str, jobs: list[ManagedJob]) -> Iterator[Finding]:
    """One for all jobs, since they share the cause."""
    lines = [f"{job.name}: {job.trouble}" for job in jobs if job.trouble]
    if lines:
        yield _steady(kind, "\n".join(["They go on by themselves when they can.", *lines]), "")
    elif all(
        job.shown_state != "waiting" or job.runner.status or not job.storage.address for job in jobs
    ):
        yield _steady(kind, None, "No job is held up any more.")


def _memory(jobs: list[ManagedJob], memory: Memory, usage: int) -> Iterator[Finding]:
    """That it has passed a level is not found here: the daemon announces it."""
    paused = [f"{job.name}: {job.saved.reason}" for job in jobs if job.saved.held_for_memory]
    if paused:
        yield Finding("memory-pause", True, "\n".join(["They wait for `crawld resume`.", *paused]))
    else:
        yield _steady("memory-pause", None, "They have been resumed, stopped or removed.")
    for kind, level in (("memory-warn", memory.warn), ("memory-limit", memory.limit)):
        if not level or usage < level * _CALM_SHARE:
            text = f"Memory is at {megabytes(usage)}."
            yield Finding(kind, False, text, _CALM_INTERVALS * memory.interval)
