"""What all commands share: finding the jobs that they are for, and recording what was asked."""

from collections.abc import Callable, Coroutine
from fnmatch import fnmatchcase
from typing import Any

from twisted.internet.defer import Deferred, DeferredList

from crawld.daemon.context import Context, log
from crawld.daemon.job import ManagedJob
from crawld.daemon.jobs import JobRegistry
from crawld.exceptions import CrawldError


class Targets:
    """The daemon's jobs, as the commands from one source reach them."""

    def __init__(self, context: Context, registry: JobRegistry, source: str) -> None:
        self.context = context
        self.registry = registry
        self.source = source

    def matching(self, pattern: object) -> list[ManagedJob]:
        """The job of this name, or else those that the glob matches."""
        if not isinstance(pattern, str):
            raise CrawldError(f"a job is a name or a glob, in quotes, not {pattern!r}")
        jobs = self.registry.listed()
        found = [job for job in jobs if job.name == pattern]
        found = found or [job for job in jobs if fnmatchcase(job.name, pattern)]
        if not found:
            names = [job.name for job in jobs]
            known = ", ".join(names[:10]) + (", ..." if names[10:] else "")
            hint = f"the jobs are {known}" if jobs else f"{self.context.config_dir} holds none"
            raise CrawldError(f"no job matches {pattern!r}; {hint}")
        return found

    def one(self, pattern: object) -> ManagedJob:
        job, *others = self.matching(pattern)
        if others:
            raise CrawldError(f"{pattern!r} matches {len(others) + 1} jobs; name one")
        return job

    def state_line(self, job: ManagedJob) -> str:
        (status,) = self.registry.describe([job])
        why = status["error"] or status["reason"]
        return f"{job.name}: {status['state']}" + (f" ({why})" if why else "")

    def require_service(self) -> None:
        if not self.context.serving:
            doing = "shutting down" if self.context.stopping else "still starting"
            raise CrawldError(f"the daemon is {doing}")

    def log(self, job: ManagedJob, action: str, **details: Any) -> None:
        log.info("%s: %s (%s)", job.name, action, self.source)
        if job.runner.is_active or job.has_work or action == "start":
            job.runner.log_action(action, self.source, details)

    def log_everywhere(self, action: str) -> None:
        log.info("%s (%s)", action, self.source)
        for job in self.registry.listed():
            if job.runner.phase == "open":
                job.runner.log_action(action, self.source, {})


async def for_each(
    work: Callable[[ManagedJob], Coroutine[Any, Any, Any]], jobs: list[ManagedJob]
) -> dict[ManagedJob, Any]:
    """Side by side. Once all are done, it raises the first error."""
    calls = [Deferred.fromCoroutine(work(job)) for job in jobs]
    answers = await DeferredList(calls, consumeErrors=True)
    for has_worked, answer in answers:
        if not has_worked:
            answer.raiseException()
    return {job: answer for job, (_, answer) in zip(jobs, answers, strict=True)}
