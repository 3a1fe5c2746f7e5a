"""What an operator can ask for. The console and the control socket both come here."""

import re
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any, Protocol

from twisted.internet.defer import Deferred, DeferredList

from crawld.config import job_from_dict
from crawld.daemon.context import Context, log
from crawld.daemon.crawl_log import Piece, find_tail, read_on
from crawld.daemon.job import ManagedJob
from crawld.daemon.job_states import Event
from crawld.daemon.jobs import JobRegistry
from crawld.daemon.memory import megabytes
from crawld.daemon.outcome import Outcome, outcome_of
from crawld.daemon.runner import NO_ANSWER
from crawld.daemon.summary import shown_overrides
from crawld.daemon.table import DaemonStatus, speed_in_words
from crawld.exceptions import ConfigError, CrawldError
from crawld.http.request import Request
from crawld.http.urls import host_of
from crawld.masking import mask_known
from crawld.store.queue_summary import summarize_queue
from crawld.util.clock import iso_time, wall_time
from crawld.util.user_code import settle

ACTIONS: tuple[Event, ...] = ("start", "pause", "resume", "stop", "cancel")
MAX_LISTED = 10_000  # of the requests in a queue, or the lines of a log at the console
_HOSTS_NAMED = 10
# The keys of a status that `est` puts into words.
_RAW = ("name", "pages_per_minute", "latency", "seconds_left", "limited_by")
# The methods of `Commands` that the control socket calls by their own names.
_ON_THE_SOCKET = (
    *("status", "start", "start_runs", "outcome", "accepted"),
    *("tune", "add", "block", "unblock", "wake", "queue", "find_tail", "read_log"),
)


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

    async def perform(self, command: object, job: Any, arguments: Any) -> Any:
        """Carries out a request that has come through the control socket."""
        if command == "reload":
            return await self.reload()
        if command == "shutdown":
            self.shutdown()
            await self.controls.released()
            return ["the daemon has stopped"]
        methods: dict[object, Callable[..., Any]] = {
            **{action: partial(self.act, action) for action in ACTIONS},
            **{name: getattr(self, name) for name in _ON_THE_SOCKET},
            "est": self.describe,
        }
        if not isinstance(command, str) or command not in methods:
            raise CrawldError(f"unknown command {command!r}; restart a daemon that is older")
        try:
            call = signature(methods[command]).bind(job, **arguments)
        except TypeError as error:
            raise CrawldError(f"{command}: {error}") from None
        return await settle(methods[command](*call.args, **call.kwargs))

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
            running = [job for job in jobs if job.runner.status]
            engines = await _for_each(lambda job: job.runner.call("describe"), running)
        described = {}
        for job, status in zip(jobs, self.registry.describe(jobs), strict=True):
            facts = {key: value for key, value in status.items() if value and key not in _RAW}
            if speed := speed_in_words(status):
                facts["speed"] = speed
            if status["limited_by"]:
                facts["limited_by"] = status["limited_by"]["message"]
            if status["pid"]:
                facts |= {"memory": megabytes(status["memory"]), "restarts": status["restarts"]}
            if nodes := status.get("nodes"):
                facts["nodes"] = {node["name"]: node["state"] for node in nodes}
            if job in engines:
                facts["engine"] = "no answer" if engines[job] is NO_ANSWER else engines[job]
            described[job.name] = facts
        return described

    async def act(self, action: Event, pattern: str) -> list[str]:
        """Answers once the action is stored, and any run that it opens or closes has done so."""
        if action == "start":
            return await self.start(pattern)
        jobs, refusals = await self._prepare(action, pattern)
        able = _able(jobs, refusals)
        # Those in line go first, or each would be given the place that another has just left.
        for job in sorted(able, key=lambda job: job.state == "running"):
            self._log(job, action)
            job.command(action)
        await _for_each(self._settle, able)
        return [str(refusals.get(job) or self._state_line(job)) for job in jobs]

    async def start(
        self, pattern: str, arguments: Sequence[str] = (), fresh: bool = False
    ) -> list[str]:
        """`arguments` are the NAME=VALUE pairs of `-a`."""
        started = await self.start_runs(pattern, arguments, fresh)
        lines = [line for line, _ in started.values()]
        if len(lines) == 1 and self.one(pattern).runner.error:
            raise CrawldError(lines[0])
        return lines

    async def start_runs(
        self, pattern: str, arguments: Sequence[str] = (), fresh: bool = False
    ) -> dict[str, tuple[str, int | None]]:
        """By job, its line from `start`, and unless it has refused, the number of its run."""
        jobs, refusals = await self._prepare("start", pattern)
        numbers = {}
        for job in [job for job in jobs if job not in refusals]:
            try:
                numbers[job] = self._start(job, arguments, fresh=bool(fresh))
            except ConfigError as refusal:
                refusals[job] = refusal
        await _for_each(self._settle, _able(jobs, refusals))
        return {
            job.name: (str(refusals.get(job) or self._state_line(job)), numbers.get(job))
            for job in jobs
        }

    async def outcome(self, pattern: str, number: int) -> tuple[str | None, Outcome | None]:
        """How a run has ended; until then, the job's line if it is being kept from running."""
        job = self.one(pattern)
        is_kept = job.shown_state in ("waiting", "paused")
        line = self._state_line(job) if is_kept and self._context.serving else None
        return line, await outcome_of(job, number)

    async def accepted(self, pattern: str) -> list[str]:
        """`crawld accept` has changed the job's latest run in its store."""
        job = self.one(pattern)
        log.info("%s: accept (%s)", job.name, self._source)
        await job.take_up_accepted_run()
        return [self._state_line(job)]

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

    async def unblock(self, pattern: str, regex: object) -> list[str]:
        if not isinstance(regex, str):
            raise CrawldError(f"expected a regular expression in quotes, not {regex!r}")
        return await self._change(pattern, "unblock", f"unblocked {regex}", regex=regex)

    async def wake(self, pattern: str, host: object = None) -> list[str]:
        self._require_service()
        name, rests, lines = _host_in(host), self.registry.rests, []
        # All are found first, since the jobs of a glob may share a host.
        resting = await _for_each(lambda job: rests.of(job, name), self.matching(pattern))
        for job, hosts in resting.items():
            if not hosts:
                lines.append(f"{job.name}: {f'{name} is not' if name else 'no host is'} resting")
                continue
            named = ", ".join(hosts[:_HOSTS_NAMED])
            named += f" and {len(hosts) - _HOSTS_NAMED:,} more" if hosts[_HOSTS_NAMED:] else ""
            self._log(job, "wake", hosts=named)
            await rests.end(hosts, job)
            job.storage.share_wake(hosts)
            await job.save()
            hint = "" if job.has_work else "; its pages come with the job's next run"
            lines.append(f"{job.name}: woke {named}{hint}")
        return lines

    async def queue(self, pattern: str, limit: object = 20) -> dict[str, Any]:
        job, most = self.one(pattern), _count(limit, "requests")
        answer = None
        with suppress(CrawldError):  # it has no open run
            answer = await job.runner.call("commit")
        queue = await job.storage.use_store(lambda store: summarize_queue(store.tables(), most))
        notes = answer if isinstance(answer, dict) else job.run.notes if job.run else {}
        blocked = notes.get("blocked", []) if job.unfinished else []
        return dict(mask_known({"job": job.name, **queue, "blocked": blocked}))

    async def logs(self, pattern: str, lines: object = 20) -> list[str]:
        """The last lines of the job's crawl.log."""
        piece = await self.find_tail(pattern, _count(lines, "lines"))
        found: list[str] = []
        while len(found) < MAX_LISTED and (piece := await self.read_log(pattern, *piece[1:])).text:
            found += piece.text.splitlines()
        return found

    async def find_tail(self, pattern: str, lines: int, run: int | None = None) -> Piece:
        return await self._context.reader.call(find_tail, self.one(pattern).directory, lines, run)

    async def read_log(
        self, pattern: str, run: int, offset: int, across_runs: bool = False
    ) -> Piece:
        read = partial(read_on, self.one(pattern).directory, run, offset, across_runs=across_runs)
        return await self._context.reader.call(read)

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
        answers = await _for_each(lambda job: job.runner.call(command, **details), jobs)
        for job, answer in answers.items():
            self._log(job, command, **details)
            buts = ["it has not answered yet"] if answer is NO_ANSWER else answer or []
            lines.append("; but ".join([f"{job.name}: {done}", *buts]))
        return lines

    async def _prepare(
        self, action: Event, pattern: str
    ) -> tuple[list[ManagedJob], dict[ManagedJob, CrawldError]]:
        """The jobs that match, and why some of them cannot take the action."""
        self._require_service()
        jobs = self.matching(pattern)
        await self.registry.checked([job for job in jobs if job.definition is None])
        answers = await _for_each(partial(_refusal, action), jobs)
        return jobs, {job: CrawldError(why) for job, why in answers.items() if why}

    def _start(self, job: ManagedJob, arguments: Sequence[str], *, fresh: bool) -> int:
        """Raises ConfigError."""
        assert job.definition is not None
        overrides = job.definition.with_arguments(arguments).overrides
        if overrides and not fresh:
            _check_overrides(job, overrides)
        shown = overrides and shown_overrides(job.definition, overrides)
        details = {"arguments": shown, "fresh": fresh}
        if fresh and job.unfinished:
            self._log(job, "cancel")
            job.command("cancel")
        self._log(job, "start", **{name: value for name, value in details.items() if value})
        return job.start(overrides, fresh=fresh)

    async def _settle(self, job: ManagedJob) -> None:
        await job.save()
        if not await job.settle():
            log.warning("%s is slow to open or close its run", job.name)
        elif job.runner.phase == "open":
            with suppress(CrawldError):  # it has closed meanwhile
                await job.runner.call("nothing")

    def _state_line(self, job: ManagedJob) -> str:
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


async def _for_each(
    work: Callable[[ManagedJob], Coroutine[Any, Any, Any]], jobs: list[ManagedJob]
) -> dict[ManagedJob, Any]:
    """Side by side. Once all are done, it raises the first error."""
    calls = [Deferred.fromCoroutine(work(job)) for job in jobs]
    answers = await DeferredList(calls, consumeErrors=True)
    for has_worked, answer in answers:
        if not has_worked:
            answer.raiseException()
    return {job: answer for job, (_, answer) in zip(jobs, answers, strict=True)}


def _able(jobs: list[ManagedJob], refusals: dict[ManagedJob, CrawldError]) -> list[ManagedJob]:
    """Raises the refusals if there is no such job."""
    if able := [job for job in jobs if job not in refusals]:
        return able
    is_bad_usage = all(isinstance(refusal, ConfigError) for refusal in refusals.values())
    raise (ConfigError if is_bad_usage else CrawldError)("\n".join(map(str, refusals.values())))


def _check_overrides(job: ManagedJob, overrides: dict[str, Any]) -> None:
    """A run keeps the arguments that it was started with."""
    assert job.definition is not None
    if job.planner.has_order:
        given, doing = job.saved.overrides, f"run {job.run_number + 1} is waiting to begin"
    elif job.run and job.unfinished:
        is_ordered = job.run_number == job.saved.ordered_run
        given = job.saved.overrides if is_ordered else job.run.overrides
        doing = f"run {job.run_number} is unfinished, and began"
    else:
        return
    if given != overrides:
        how = f"with {shown_overrides(job.definition, given)}" if given else "without -a"
        raise ConfigError(
            f"{job.name}: {doing} {how}. Leave out -a to go on with it, or add --fresh to drop it"
        )


async def _refusal(action: Event, job: ManagedJob) -> str | None:
    try:
        await job.storage.refresh()
        if action == "start" and not job.unreadable:  # it must know which run is the next
            await job.settle()
            await job.reread_run()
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


def _count(value: object, what: str) -> int:
    if type(value) is not int or not 0 <= value <= MAX_LISTED:
        raise ConfigError(f"expected a number of {what} from 0 to {MAX_LISTED:,}, not {value!r}")
    return value


def _host_in(given: object) -> str | None:
    """The name of a host, which may have been given with a port or as a URL."""
    if given is None:
        return None
    with suppress(ValueError):
        url = given if "://" in str(given) else f"http://{given}/"
        if isinstance(given, str) and (name := host_of(Request(str(url)).url)):
            return name
    raise ConfigError(f"expected a host, such as shop.example, not {given!r}")


def _checked_limits(limits: dict[str, Any]) -> dict[str, Any]:
    """The limits, read as a job file's [http] table would be."""
    if not limits or limits.keys() - {"delay", "per_host", "concurrency"}:
        raise CrawldError("tune takes delay=, per_host= or concurrency=")
    table = {"start": "http://localhost/", "http": limits}
    http = job_from_dict(table, "tune", Path()).http
    return {name: getattr(http, name) for name in limits}
