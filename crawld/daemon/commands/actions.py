"""The commands that change a job's state: start, pause, resume, stop and cancel."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from crawld.daemon.commands.targets import Targets, for_each
from crawld.daemon.context import log
from crawld.daemon.job import ManagedJob
from crawld.daemon.job_states import Event
from crawld.daemon.outcome import Outcome, outcome_of
from crawld.daemon.summary import shown_overrides
from crawld.exceptions import ConfigError, CrawldError, StoreUnavailable

ACTIONS: tuple[Event, ...] = ("start", "pause", "resume", "stop", "cancel")


class Actions:
    """A glob gets a line for each job, and fails only if every job refuses."""

    def __init__(self, targets: Targets) -> None:
        self._targets = targets

    async def act(self, action: Event, pattern: str) -> list[str]:
        """Answers once the action is stored, and any run that it opens or closes has done so."""
        if action == "start":
            return await self.start(pattern)
        jobs, refusals = await self._prepare(action, pattern)
        able = _able(jobs, refusals)
        # Those in line go first, or each would be given the place that another has just left.
        for job in sorted(able, key=lambda job: job.state == "running"):
            self._targets.log(job, action)
            job.command(action)
        await for_each(self._settle, able)
        return [str(refusals.get(job) or self._targets.state_line(job)) for job in jobs]

    async def start(
        self, pattern: str, arguments: Sequence[str] = (), fresh: bool = False
    ) -> list[str]:
        """`arguments` are the NAME=VALUE pairs of `-a`."""
        started = await self.start_runs(pattern, arguments, fresh)
        lines = [line for line, _ in started.values()]
        if len(lines) == 1 and self._targets.one(pattern).runner.error:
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
        await for_each(self._settle, _able(jobs, refusals))
        return {
            job.name: (str(refusals.get(job) or self._targets.state_line(job)), numbers.get(job))
            for job in jobs
        }

    async def outcome(self, pattern: str, number: int) -> tuple[str | None, Outcome | None]:
        """How a run has ended; until then, the job's line if it is being kept from running."""
        job = self._targets.one(pattern)
        is_kept = job.shown_state in ("waiting", "paused")
        line = self._targets.state_line(job) if is_kept and self._targets.context.serving else None
        return line, await outcome_of(job, number)

    async def accepted(self, pattern: str) -> list[str]:
        """`crawld accept` has changed the job's latest run in its store."""
        job = self._targets.one(pattern)
        log.info("%s: accept (%s)", job.name, self._targets.source)
        await job.take_up_accepted_run()
        return [self._targets.state_line(job)]

    async def _prepare(
        self, action: Event, pattern: str
    ) -> tuple[list[ManagedJob], dict[ManagedJob, CrawldError]]:
        """The jobs that match, and why some of them cannot take the action."""
        self._targets.require_service()
        jobs = self._targets.matching(pattern)
        await self._targets.registry.checked([job for job in jobs if job.definition is None])
        answers = await for_each(partial(_refusal, action), jobs)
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
            self._targets.log(job, "cancel")
            job.command("cancel")
        self._targets.log(job, "start", **{name: value for name, value in details.items() if value})
        return job.start(overrides, fresh=fresh)

    async def _settle(self, job: ManagedJob) -> None:
        await job.save()
        if not await job.runner.settle():
            log.warning("%s is slow to open or close its run", job.name)
        elif job.runner.phase == "open":
            with suppress(CrawldError):  # it has closed meanwhile
                await job.runner.call("nothing")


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
            await job.runner.settle()
            await job.reread_run()
    except CrawldError as error:
        # On a full disk the state cannot even be read. The run is owed, and waits for room.
        if job.storage.address or not isinstance(error, StoreUnavailable):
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
