"""What an operator can ask for. The console and the control socket both come here."""

import re
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Protocol

from twisted.internet.defer import Deferred, DeferredList, TimeoutError, gatherResults

from crawld.config import job_from_dict
from crawld.daemon.context import Context, log
from crawld.daemon.job import ManagedJob
from crawld.daemon.job_states import Event
from crawld.daemon.jobs import JobRegistry
from crawld.daemon.memory import megabytes
from crawld.daemon.table import DaemonStatus
from crawld.exceptions import CrawldError
from crawld.util.clock import iso_time, wall_time

ACTIONS: tuple[Event, ...] = ("start", "pause", "resume", "stop", "cancel")
# How long a command waits for a run to answer. It is carried out even if that takes longer.
ANSWER_SECONDS = 2
_NO_ANSWER = object()


class Controls(Protocol):
    """What commands need of the daemon as a whole."""

    @property
    def console_address(self) -> tuple[str, int] | None: ...

    async def reload(self) -> None: ...

    def stop_soon(self) -> None: ...

    def released(self) -> Deferred[None]: ...


class Commands:
    """Each method returns what to tell the operator, or raises CrawldError."""

    def __init__(
        self, context: Context, registry: JobRegistry, controls: Controls, source: str
    ) -> None:
        self.registry = registry
        self.controls = controls
        self._context = context
        self._source = source

    async def perform(self, command: object, job: Any, arguments: object) -> Any:
        """Carries out a request that has come through the control socket."""
        if command == "status":
            return self.status(job)
        if command == "accepted":
            return await self.accepted(job)
        if command == "reload":
            return await self.reload()
        if command == "shutdown":
            self.shutdown()
            await self.controls.released()
            return ["the daemon has stopped"]
        if command in ACTIONS:
            return await self.act(command, job)
        raise CrawldError(f"unknown command {command!r}")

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
            hint = f"the jobs are {known}" if jobs else f"{self._context.config_dir} holds none"
            raise CrawldError(f"no job matches {pattern!r}; {hint}")
        return found

    def one(self, pattern: object) -> ManagedJob:
        job, *others = self.matching(pattern)
        if others:
            raise CrawldError(f"{pattern!r} matches {len(others) + 1} jobs; name one")
        return job

    def status(self, pattern: str | None = None) -> DaemonStatus:
        context, console = self._context, self.controls.console_address
        jobs = self.registry.listed() if pattern is None else self.matching(pattern)
        return {
            "jobs": self.registry.describe(jobs),
            "time": iso_time(wall_time(context.reactor)),
            "config": str(context.config_dir),
            "console": {"host": console[0], "port": console[1]} if console else None,
            "error": context.config_error,
        }

    async def describe(self, pattern: str) -> dict[str, Any]:
        jobs = self.matching(pattern)
        engines = {}
        with suppress(CrawldError):  # a run has closed meanwhile
            engines = await self._call_each([job for job in jobs if job.runner.status], "describe")
        described = {}
        for job, status in zip(jobs, self.registry.describe(jobs), strict=True):
            facts = {key: value for key, value in status.items() if value and key != "name"}
            if status["pid"]:
                facts |= {"memory": megabytes(status["memory"]), "restarts": status["restarts"]}
            if nodes := status.get("nodes"):
                facts["nodes"] = {node["name"]: node["state"] for node in nodes}
            if job in engines:
                facts["engine"] = "no answer" if engines[job] is _NO_ANSWER else engines[job]
            described[job.name] = facts
        return described

    async def act(self, action: Event, pattern: str) -> list[str]:
        """Answers once the action is stored, and any run that it opens or closes has done so."""
        self._require_service()
        jobs = self.matching(pattern)
        await self.registry.checked([job for job in jobs if job.definition is None])
        answers = await gatherResults([Deferred.fromCoroutine(_refusal(j, action)) for j in jobs])
        refusals = {job: why for job, why in zip(jobs, answers, strict=True) if why}
        if len(refusals) == len(jobs):
            raise CrawldError("\n".join(refusals.values()))
        able = [job for job in jobs if job not in refusals]
        # Those in line go first, or each would be given the place that another has just left.
        for job in sorted(able, key=lambda job: job.state == "running"):
            self._log(job, action)
            job.command(action)
        await DeferredList([Deferred.fromCoroutine(self._settle(job)) for job in able])
        if action == "start" and len(jobs) == 1 and jobs[0].runner.error:
            raise CrawldError(self._outcome(jobs[0]))
        return [refusals.get(job) or self._outcome(job) for job in jobs]

    async def accepted(self, pattern: str) -> list[str]:
        """`crawld accept` has changed the job's latest run in its store."""
        job = self.one(pattern)
        log.info("%s: accept (%s)", job.name, self._source)
        await job.take_up_accepted_run()
        return [self._outcome(job)]

    async def tune(self, pattern: str, **limits: Any) -> list[str]:
        values = _checked_limits(limits)
        changes = ", ".join(f"{name} = {value:g}" for name, value in values.items())
        return await self._change(pattern, "tune", f"{changes}, until this run ends", **values)

    async def add(self, pattern: str, url: object, kind: str | None = None) -> list[str]:
        if not isinstance(url, str) or not url.lower().startswith(("http://", "https://")):
            raise CrawldError(f"expected an http or https URL, not {url!r}")
        details = {"url": url} if kind is None else {"url": url, "kind": str(kind)}
        return await self._change(pattern, "add", f"offered {url}", **details)

    async def block(self, pattern: str, regex: object) -> list[str]:
        if not isinstance(regex, str) or not regex:
            raise CrawldError(f"expected a regular expression in quotes, not {regex!r}")
        try:
            re.compile(regex)
        except (re.error, OverflowError, RecursionError) as error:
            raise CrawldError(f"{regex!r} is not a regular expression: {error}") from None
        done = f"blocked {regex}, until this run ends"
        return await self._change(pattern, "block", done, regex=regex)

    async def reload(self) -> list[str]:
        self._require_service()
        self._log_everywhere("reload")
        await self.controls.reload()
        jobs = self.registry.listed()
        problems = [job.file_error for job in jobs if job.file_error]
        summary = f"read {len(jobs)} job file{'s' * (len(jobs) != 1)}"
        return [f"{summary}, {len(problems)} invalid" if problems else summary, *problems]

    def shutdown(self) -> list[str]:
        self._log_everywhere("shutdown")
        self.controls.stop_soon()
        return ["shutting down"]

    async def _change(self, pattern: str, command: str, done: str, **details: Any) -> list[str]:
        """Has each matching open run carry out a command, which may answer with reservations."""
        jobs = [job for job in self.matching(pattern) if job.has_open_run and await job.open_run()]
        if not jobs:
            raise CrawldError(f"{pattern} has no open run")
        lines = []
        for job, answer in (await self._call_each(jobs, command, **details)).items():
            self._log(job, command, **details)
            buts = ["it has not answered yet"] if answer is _NO_ANSWER else answer or []
            lines.append("; but ".join([f"{job.name}: {done}", *buts]))
        return lines

    async def _call_each(
        self, jobs: list[ManagedJob], command: str, **arguments: Any
    ) -> dict[ManagedJob, Any]:
        calls = [Deferred.fromCoroutine(self._call(job, command, **arguments)) for job in jobs]
        answers = await DeferredList(calls, consumeErrors=True)
        for has_worked, answer in answers:
            if not has_worked:
                answer.raiseException()
        return {job: answer for job, (_, answer) in zip(jobs, answers, strict=True)}

    async def _call(self, job: ManagedJob, command: str, **arguments: Any) -> Any:
        if (run := job.runner.handle) is None:
            raise CrawldError(f"{job.name} has no open run")
        try:
            answer = Deferred.fromCoroutine(run.call(command, **arguments))
            return await answer.addTimeout(ANSWER_SECONDS, self._context.reactor)
        except TimeoutError:
            return _NO_ANSWER

    async def _settle(self, job: ManagedJob) -> None:
        await job.save()
        if not await job.settle():
            log.warning("%s is slow to open or close its run", job.name)
        elif job.runner.phase == "open":
            with suppress(CrawldError):  # it has closed meanwhile
                await self._call(job, "nothing")

    def _outcome(self, job: ManagedJob) -> str:
        (status,) = self.registry.describe([job])
        why = status["error"] or status["reason"]
        return f"{job.name}: {status['state']}" + (f" ({why})" if why else "")

    def _require_service(self) -> None:
        if not self._context.serving:
            doing = "shutting down" if self._context.stopping else "still starting"
            raise CrawldError(f"the daemon is {doing}")

    def _log(self, job: ManagedJob, action: str, **details: Any) -> None:
        log.info("%s: %s (%s)", job.name, action, self._source)
        if job.runner.is_active or job.has_work or action == "start":
            job.runner.log_action(action, self._source, details)

    def _log_everywhere(self, action: str) -> None:
        log.info("%s (%s)", action, self._source)
        for job in self.registry.listed():
            if job.runner.phase == "open":
                job.runner.log_action(action, self._source, {})


async def _refusal(job: ManagedJob, action: Event) -> str | None:
    try:
        await job.storage.refresh()
    except CrawldError as error:
        return f"{job.name}: {error}"
    if job.unreadable:
        return f"{job.name}: {job.unreadable}"
    if job.definition is None and action in ("start", "cancel"):
        if job.file_error is None:
            return f"{job.name}: its Python is still being loaded"
        return f"{job.name} is invalid: {job.file_error}"
    if action == "start" and not job.runnable:
        return f"{job.name} is disabled: its file says enabled = false"
    return None


def _checked_limits(limits: dict[str, Any]) -> dict[str, Any]:
    """The limits, read as a job file's [http] table would be."""
    if not limits or limits.keys() - {"delay", "per_host", "concurrency"}:
        raise CrawldError("tune takes delay=, per_host= or concurrency=")
    table = {"start": "http://localhost/", "http": limits}
    http = job_from_dict(table, "tune", Path()).http
    return {name: getattr(http, name) for name in limits}
