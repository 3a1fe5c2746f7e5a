"""The daemon's jobs: made from their files, and given their turns to run."""

import os
from collections.abc import Callable
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from twisted.internet.defer import CancelledError, Deferred, gatherResults

from crawld.config import DaemonSettings, Job, load_job
from crawld.config.cross_checks import python_in
from crawld.daemon.context import Context, log
from crawld.daemon.job import ManagedJob
from crawld.daemon.job_status import status_of
from crawld.daemon.rests import Rests
from crawld.daemon.run_handle import Launcher
from crawld.daemon.saved_state import JobStorage, LocalStorage, SavedJobState, read_saved_state
from crawld.daemon.table import JobStatus
from crawld.exceptions import ConfigError, CrawldError, StoreError, describe
from crawld.fleet.settings import address_for
from crawld.store import job_file
from crawld.store.sqlite.store import last_run
from crawld.util.clock import iso_time
from crawld.util.waiting import Condition
from crawld.worker.protocol import Assignment

# How long the start, a reload or a command waits for jobs' Python to be checked.
CHECK_SECONDS = 10
# How long an endless run keeps its place under `max_running`, once it has had to wait for it.
ENDLESS_SECONDS = 60
_MOST_MODULES = 5000


class _Reading(NamedTuple):
    """What was found in a job's file."""

    definition: Job | ConfigError
    address: Any = None  # of its fleet's database
    code: tuple[object, ...] = ()  # differs once the Python that it may import has been edited


class JobRegistry:
    """Makes a job of each file, and decides which of them run."""

    def __init__(self, context: Context, launcher: Launcher) -> None:
        self.jobs: dict[str, ManagedJob] = {}  # with those whose file is gone, until they close
        self.memory_shortage: str | None = None  # while there is one, no further run is admitted
        self.rests = Rests(context.reactor, launcher.broker, self.listed)
        self._context = context
        self._launcher = launcher
        self._admitting = False
        self._keeps_place_until: WeakKeyDictionary[ManagedJob, float] = WeakKeyDictionary()
        self._links: dict[Any, Any] = {}  # a `fleet.link.Link` for each database
        self._latest: dict[str, _Reading] = {}
        self._in_force: dict[str, _Reading] = {}
        self._checks: dict[str, Deferred[None]] = {}
        self._checked = Condition()

    def listed(self) -> list[ManagedJob]:
        return [job for _, job in sorted(self.jobs.items()) if not job.removed]

    def describe(self, jobs: list[ManagedJob]) -> list[JobStatus]:
        limit = self._context.settings.max_running
        shortage = self.memory_shortage if self._running() < limit else None
        return [self._describe(job, shortage or f"max_running is {limit}") for job in jobs]

    def _describe(self, job: ManagedJob, why_no_room: str) -> JobStatus:
        opens = job.closed_until if job.state == "waiting" and job.runnable else None
        status = status_of(job, job.planner.hours.explain(opens) if opens else why_no_room)
        if opens:
            status["next_run"] = iso_time(opens)
        elif (name := _followed_by(job)) and name not in self.jobs and not status["reason"]:
            status["reason"] = f"it runs after {name}, and the daemon has no such job"
        return status

    def bases(self) -> dict[Path, tuple[Path, ...]]:
        """By job file, the files that it extends."""
        defined = ((job, job.definition.bases) for job in self.jobs.values() if job.definition)
        return {self._path_of(job): bases for job, bases in defined if bases}

    def look(self, now: float) -> None:
        """Called about once a second, with the time by the calendar."""
        for job in list(self.jobs.values()):
            self._make_way_if_endless(job)
            followed = self.jobs.get(_followed_by(job))
            job.look(now, followed.run if followed else None)
        self.admit()  # for those whose hours have begun

    async def look_for_other_runs(self) -> None:
        """`run_after` also follows a run that `crawld run` has made beside the daemon."""
        for name in {_followed_by(job) for job in self.jobs.values()}:
            if (job := self.jobs.get(name)) and not job.has_work:
                with suppress(StoreError):  # it is reported when the job is next run
                    await job.reread_run(only_ended=True)

    async def read(self, path: Path, lost: ManagedJob | None = None) -> None:
        """`lost` is the job that the file had before its state was deleted."""
        reading = self._latest[path.stem] = await self._read_file(path)
        job = None if lost else self.jobs.get(path.stem)
        if job and isinstance(reading.definition, Job) and job.storage.address != reading.address:
            await self._retire(job)
            job = None
        if job is None or job.unreadable:
            job = job or self._new_job(path.stem, reading.address)
            await job.recall()
            self.jobs[job.name] = job
        job.removed = False
        self._cancel_check(job.name)
        # Not awaited: a module that hangs as it is imported must not hold up the other files.
        check = self._checks[job.name] = Deferred.fromCoroutine(self._define(job, reading, lost))
        check.addBoth(self._end_check, job.name)

    async def checked(self, jobs: list[ManagedJob] | None = None) -> None:
        """Waits, but not for long, until these jobs or all have taken up their files."""
        names = {job.name for job in (self.jobs.values() if jobs is None else jobs)}
        reactor = self._context.reactor
        await self._checked.until(lambda: names.isdisjoint(self._checks), reactor, CHECK_SECONDS)

    async def look_again(self, is_settled: Callable[[Path], bool]) -> None:
        """Reads a job again once what kept it from working has changed, such as a missing file."""
        for job in [job for job in self.jobs.values() if job.file_error or job.unreadable]:
            path = self._path_of(job)
            may_look = self._context.serving and is_settled(path) and job.name not in self._checks
            if may_look and await self._may_be_mended(job):
                await self.read(path)

    async def drop(self, jobs: list[ManagedJob], cause: str) -> None:
        """Closes jobs whose state is gone. They write nothing more, for new ones will follow."""
        for job in jobs:
            job.unreadable = cause
        await gatherResults([Deferred.fromCoroutine(self._retire(job)) for job in jobs])

    async def start_again(self, lost: ManagedJob) -> None:
        await self.read(self._path_of(lost), lost)

    def remove(self, path: Path) -> None:
        self._latest.pop(path.stem, None)
        self._cancel_check(path.stem)
        if job := self.jobs.get(path.stem):
            log.info("%s: its file is gone; its data is kept", job.name)
            job.remove()

    async def close(self) -> None:
        for name in list(self._checks):
            self._cancel_check(name)
        await gatherResults([self._unlink(address) for address in list(self._links)])

    # The line

    def admit(self) -> None:
        """Fills the free places in turn: runs that have begun go first, endless ones last."""
        if self._admitting or not self._context.serving:
            return
        self._admitting = True
        try:
            while self._has_room() and (line := self._line()):
                first = min(line, key=lambda job: (job.is_endless, not job.unfinished, job.since))
                first.fire("admit")
        finally:
            self._admitting = False

    def forget_removed(self) -> None:
        for job in [job for job in self.jobs.values() if job.removed and not job.runner.is_active]:
            job.runner.abandon()
            del self.jobs[job.name]
            self._in_force.pop(job.name, None)

    def _line(self) -> list[ManagedJob]:
        waiting = (job for job in self.jobs.values() if job.state == "waiting")
        able = (job for job in waiting if job.runnable and job.runner.phase != "delayed")
        return [job for job in able if not job.closed_until]

    def _make_way_if_endless(self, job: ManagedJob) -> None:
        """An endless run would otherwise keep its place under `max_running` for ever."""
        now = self._context.reactor.seconds()
        if job.state == "waiting":
            self._keeps_place_until[job] = now + ENDLESS_SECONDS if job.is_endless else 0
        elif job.is_endless and now >= self._keeps_place_until.get(job, 0) and self._line():
            job.fire("evict")

    def _running(self) -> int:
        return sum(job.state == "running" for job in self.jobs.values())

    def _has_room(self) -> bool:
        # One run may always go, or a level that is set too low would stop the daemon for good.
        return self._running() < (1 if self.memory_shortage else self._context.settings.max_running)

    # Files

    async def _define(self, job: ManagedJob, reading: _Reading, lost: ManagedJob | None) -> None:
        definition = reading.definition
        is_edited = job.definition is None or reading != self._in_force.get(job.name)
        if lost and not job.storage.address and job.run is None:
            job.saved = SavedJobState()  # what is on disk was written for runs that are gone
            if lost.saved.held:
                job.command("pause" if lost.saved.held == "paused" else "stop", lost.saved.reason)
        try:
            if isinstance(definition, ConfigError):
                raise definition
            if is_edited or job.file_error:
                job.storage.defined(definition, await self._check(job, definition))
        except CancelledError:
            return
        except CrawldError as error:
            job.reject(error)
            return
        self._in_force[job.name] = reading
        job.define(definition, is_edited=is_edited)
        broke_off = lost and (lost.has_work or lost.runner.error)
        if broke_off and job.runnable and job.state == "idle" and job.run is None:
            job.command("start")

    async def _check(self, job: ManagedJob, definition: Job) -> str:
        """Loads the job's Python, in a worker. Returns a hash of its spider's source."""
        # Before an edit closes a run that works, its successor must prove that it can be built.
        must_build = job.runner.is_active or definition.scrapy
        if not (definition.enabled and (must_build or python_in(definition))):
            return ""
        node = job.storage.new_node()
        assignment = Assignment("build" if must_build else "check", definition, job.directory, node)
        spider_hash: str = await self._launcher.perform(assignment)
        return spider_hash

    def _cancel_check(self, name: str) -> None:
        if check := self._checks.get(name):
            check.cancel()

    def _end_check(self, result: Any, name: str) -> Any:
        del self._checks[name]
        self._checked.notify()
        return result

    async def _may_be_mended(self, job: ManagedJob) -> bool:
        """Or broken in another way now."""
        if job.unreadable:
            return await self._context.reader.call(_is_readable, job.directory)
        now, before = await self._read_file(self._path_of(job)), self._latest.get(job.name)
        if before and isinstance(now.definition, ConfigError):
            return str(now.definition) != str(before.definition)
        return now != before

    async def _read_file(self, path: Path) -> _Reading:
        context = self._context
        return await context.reader.call(_read, path, context.settings, context.state_dir)

    def _path_of(self, job: ManagedJob) -> Path:
        return self._context.config_dir / f"{job.name}.toml"

    def _new_job(self, name: str, address: Any) -> ManagedJob:
        context = self._context

        def make_storage(job: ManagedJob) -> JobStorage:
            if address is None:
                return LocalStorage(job.directory, context)
            from crawld.fleet.job import FleetStorage  # which needs psycopg
            from crawld.fleet.link import Link

            if address not in self._links:
                self._links[address] = Link(self._launcher.broker, address)
            return FleetStorage(job, context, self._links[address], self.rests.end_soon)

        return ManagedJob(name, context, self._launcher, self, make_storage)

    async def _retire(self, job: ManagedJob) -> None:
        """For a job whose state is now somewhere else. Its lock keeps a slow close apart."""
        self._cancel_check(job.name)
        job.remove()
        if not job.trouble:  # it would keep every other job file from being read
            await job.runner.settle()
        others = (other for other in self.jobs.values() if other is not job)
        address = job.storage.address
        if address in self._links and all(other.storage.address != address for other in others):
            self._unlink(address)

    def _unlink(self, address: Any) -> Deferred[None]:
        return Deferred.fromCoroutine(self._links.pop(address).close())


def _followed_by(job: ManagedJob) -> str:
    """The name in its `run_after`, if it has one."""
    return (job.definition and job.definition.run_after) or ""


def _is_readable(job_directory: Path) -> bool:
    try:
        read_saved_state(job_directory)
        last_run(job_directory)
    except StoreError:
        return False
    return True


def _read(path: Path, settings: DaemonSettings, state_dir: Path) -> _Reading:
    try:
        job = load_job(path, settings.defaults)
        if job.enabled:
            job_file.claim(state_dir / "jobs" / job.name, path)
        return _Reading(job, address_for(job, settings), _code_stamps(job))
    except ConfigError as error:
        return _Reading(error)
    except Exception as error:
        return _Reading(ConfigError(f"{path}: {describe(error)}"))


def _code_stamps(job: Job) -> tuple[object, ...]:
    """Of the modules beside the job's file, and those of its Scrapy project."""
    if not (job.scrapy or python_in(job)):
        return ()
    patterns = ("*.py", "*/*.py", "*/*/*.py")
    folders = [*job._folders, *([job.scrapy.project] if job.scrapy else [])]
    found = chain(*(folder.glob(pattern) for pattern in patterns for folder in folders))
    stamps = []
    with suppress(OSError):
        for path in sorted(islice(found, _MOST_MODULES)):
            stamps.append((path, os.lstat(path).st_ctime_ns))
    return tuple(stamps)
