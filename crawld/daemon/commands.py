"""What an operator can ask for. The console and the control socket both come here."""

from __future__ import annotations

import logging
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred, DeferredList, TimeoutError, gatherResults

from crawld.config import job_from_dict
from crawld.daemon import job_states
from crawld.exceptions import CrawldError
from crawld.http.request import Request
from crawld.util.clock import iso_time, wall_time

if TYPE_CHECKING:
    from crawld.crawler import Crawler
    from crawld.daemon.job import ManagedJob
    from crawld.daemon.supervisor import Daemon
    from crawld.daemon.table import Status

log = logging.getLogger("crawld.daemon")

ACTIONS: tuple[job_states.Event, ...] = ("start", "pause", "resume", "stop", "cancel")
SETTLE_SECONDS = 10


class Commands:
    """Each method returns what to tell the operator, or raises CrawldError."""

    def __init__(self, daemon: Daemon, source: str) -> None:
        self._daemon = daemon
        self._source = source

    def matching(self, pattern: object) -> list[ManagedJob]:
        """The job of this name, or else those that the glob matches."""
        if not isinstance(pattern, str):
            raise CrawldError(f"a job is a name or a glob, in quotes, not {pattern!r}")
        jobs = self._daemon.registry.listed()
        found = [job for job in jobs if job.name == pattern]
        found = found or [job for job in jobs if fnmatchcase(job.name, pattern)]
        if not found:
            names = [job.name for job in jobs]
            known = ", ".join(names[:10]) + (", ..." if names[10:] else "")
            hint = f"the jobs are {known}" if jobs else f"{self._daemon.config_dir} holds none"
            raise CrawldError(f"no job matches {pattern!r}; {hint}")
        return found

    def one(self, pattern: object) -> ManagedJob:
        job, *others = self.matching(pattern)
        if others:
            raise CrawldError(f"{pattern!r} matches {len(others) + 1} jobs; name one")
        return job

    def status(self, pattern: str | None = None) -> Status:
        daemon = self._daemon
        jobs = daemon.registry.listed() if pattern is None else self.matching(pattern)
        console = daemon.console.address
        return {
            "jobs": [job.status() for job in jobs],
            "time": iso_time(wall_time(daemon.reactor)),
            "config": str(daemon.config_dir),
            "console": console and {"host": console[0], "port": console[1]},
            "error": daemon.config_error,
        }

    def describe(self, pattern: str) -> dict[str, Any]:
        described = {}
        for job in self.matching(pattern):
            facts = {key: value for key, value in job.status().items() if value}
            del facts["name"]
            if nodes := facts.get("nodes"):
                facts["nodes"] = {node["name"]: node["state"] for node in nodes}
            if job.crawler and job.runner.is_open:
                facts["engine"] = job.crawler.engine.describe()
            described[job.name] = facts
        return described

    async def act(self, action: job_states.Event, pattern: str) -> list[str]:
        """Answers once the action is stored, and any run that it opens or closes has done so."""
        self._require_service()
        jobs = self.matching(pattern)
        answers = await gatherResults([self._refusal_of(job, action) for job in jobs])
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
            raise CrawldError(_outcome(jobs[0]))
        return [refusals.get(job) or _outcome(job) for job in jobs]

    async def accepted(self, pattern: str) -> list[str]:
        """`crawld accept` has changed the job's latest run in its store."""
        job = self.one(pattern)
        log.info("%s: accept (%s)", job.name, self._source)
        await job.take_up_accepted_run()
        return [_outcome(job)]

    def tune(self, pattern: str, **limits: Any) -> list[str]:
        values = _checked_limits(limits)
        crawlers = self._crawlers(pattern)
        for job, crawler in crawlers.items():
            crawler.engine.tune(**values)
            self._log(job, "tune", **values)
        changes = ", ".join(f"{name} = {value:g}" for name, value in values.items())
        return [
            f"{job.name}: {changes}, until this run ends"
            + "".join(f"; but {unmet}" for unmet in crawler.engine.unmet_limits(values))
            for job, crawler in crawlers.items()
        ]

    def add(self, pattern: str, url: object, kind: str | None = None) -> list[str]:
        if not isinstance(url, str) or not url.lower().startswith(("http://", "https://")):
            raise CrawldError(f"expected an http or https URL, not {url!r}")
        crawlers = self._crawlers(pattern)
        for job, crawler in crawlers.items():
            crawler.engine.crawl(_request(crawler, url, kind))
            self._log(job, "add", url=url)
        return [f"{job.name}: offered {url}" for job in crawlers]

    def block(self, pattern: str, regex: object) -> list[str]:
        if not isinstance(regex, str) or not regex:
            raise CrawldError(f"expected a regular expression in quotes, not {regex!r}")
        try:
            re.compile(regex)
        except (re.error, OverflowError, RecursionError) as error:
            raise CrawldError(f"{regex!r} is not a regular expression: {error}") from None
        crawlers = self._crawlers(pattern)
        for job, crawler in crawlers.items():
            crawler.engine.block(regex)
            self._log(job, "block", regex=regex)
        return [f"{job.name}: blocked {regex}, until this run ends" for job in crawlers]

    async def reload(self) -> list[str]:
        self._require_service()
        self._log_everywhere("reload")
        await self._daemon.reload()
        jobs = self._daemon.registry.listed()
        problems = [job.file_error for job in jobs if job.file_error]
        summary = f"read {len(jobs)} job file{'s' * (len(jobs) != 1)}"
        return [f"{summary}, {len(problems)} invalid" if problems else summary, *problems]

    def shutdown(self) -> list[str]:
        self._log_everywhere("shutdown")
        self._daemon.stop_soon()
        return ["shutting down"]

    def _refusal_of(self, job: ManagedJob, action: job_states.Event) -> Deferred[str | None]:
        async def check() -> str | None:
            try:
                await job.refresh()
            except CrawldError as error:
                return f"{job.name}: {error}"
            return _refusal(job, action)

        return Deferred.fromCoroutine(check())

    async def _settle(self, job: ManagedJob) -> None:
        await job.save()
        try:
            await job.runner.settled().addTimeout(SETTLE_SECONDS, self._daemon.reactor)
        except TimeoutError:
            log.warning("%s is slow to open or close its run", job.name)

    def _require_service(self) -> None:
        if not self._daemon.serving:
            doing = "shutting down" if self._daemon.stopping else "still starting"
            raise CrawldError(f"the daemon is {doing}")

    def _crawlers(self, pattern: str) -> dict[ManagedJob, Crawler]:
        jobs = self.matching(pattern)
        crawlers = {job: job.crawler for job in jobs if job.crawler and job.runner.is_open}
        if not crawlers:
            raise CrawldError(f"{pattern} has no open run")
        return crawlers

    def _log(self, job: ManagedJob, action: str, **details: Any) -> None:
        log.info("%s: %s (%s)", job.name, action, self._source)
        job.runner.log_action(action, self._source, details)

    def _log_everywhere(self, action: str) -> None:
        log.info("%s (%s)", action, self._source)
        for job in self._daemon.registry.listed():
            if job.runner.is_open:
                job.runner.log_action(action, self._source, {})


def _refusal(job: ManagedJob, action: job_states.Event) -> str | None:
    if job.unreadable:
        return f"{job.name}: {job.unreadable}"
    if job.definition is None and action in ("start", "cancel"):
        return f"{job.name} is invalid: {job.file_error}"
    if action == "start" and not job.runnable:
        return f"{job.name} is disabled: its file says enabled = false"
    return None


def _outcome(job: ManagedJob) -> str:
    status = job.status()
    why = status["error"] or status["reason"]
    return f"{job.name}: {status['state']}" + (f" ({why})" if why else "")


def _checked_limits(limits: dict[str, Any]) -> dict[str, Any]:
    """The limits, read as a job file's [http] table would be."""
    if not limits or limits.keys() - {"delay", "per_host", "concurrency"}:
        raise CrawldError("tune takes delay=, per_host= or concurrency=")
    table = {"start": "http://localhost/", "http": limits}
    http = job_from_dict(table, "tune", Path()).http
    return {name: getattr(http, name) for name in limits}


def _request(crawler: Crawler, url: str, kind: str | None) -> Request:
    kinds = list(crawler.settings.pages)
    if kind is not None and kind not in kinds:
        raise CrawldError(f"{crawler.settings.name} has no page kind {kind!r}")
    try:
        return Request(url, kind=kind or next(iter(kinds), None))
    except ValueError as error:
        raise CrawldError(str(error)) from None
