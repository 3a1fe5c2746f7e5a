"""The daemon's jobs, and their turns under `max_running`."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from twisted.internet.defer import Deferred, TimeoutError, gatherResults

from crawld.config import DaemonSettings, Job, load_job
from crawld.daemon.job import ManagedJob
from crawld.daemon.memo import SavedJobState, read_memo
from crawld.exceptions import ConfigError, StoreError, describe
from crawld.fleet.settings import address_for
from crawld.store import job_file
from crawld.store.history import last_run

if TYPE_CHECKING:
    from crawld.daemon.supervisor import Daemon
    from crawld.fleet.link import Link
    from crawld.fleet.postgres.address import Address

RETIRE_SECONDS = 8


class JobRegistry:
    """Makes a job of each file, and decides which of them run."""

    def __init__(self, daemon: Daemon) -> None:
        self.jobs: dict[str, ManagedJob] = {}  # with those whose file is gone, until they close
        self._daemon = daemon
        self._admitting = False
        self._links: dict[Address, Link] = {}
        self._load_errors: dict[str, str] = {}  # of the job files that could not be loaded
        self._python: list[object] | None = None  # the modules beside them, as last seen

    def listed(self) -> list[ManagedJob]:
        return [job for _, job in sorted(self.jobs.items()) if not job.removed]

    async def read(self, path: Path, lost: ManagedJob | None = None) -> None:
        """`lost` is the job that the file had before its state was deleted."""
        daemon = self._daemon
        if self._python is None:
            self._python = await daemon.reader.call(_python_in, daemon.config_dir)
        definition, address = await daemon.reader.call(
            _load, path, daemon.settings, daemon.state_dir
        )
        self._load_errors.pop(path.stem, None)
        if isinstance(definition, ConfigError):
            self._load_errors[path.stem] = str(definition)
        job = None if lost else self.jobs.get(path.stem)
        if job and isinstance(definition, Job) and job.address != address:
            await self._retire(job)
            job = None
        if job is None or job.unreadable:
            job = job or self._new_job(path.stem, address)
            await job.recall()
            self.jobs[job.name] = job
        if lost and job.address is None and job.run is None:
            _define_anew(job, definition, lost)
        else:
            job.define(definition)

    async def look_again(self, is_settled: Callable[[Path], bool]) -> None:
        """Reads a job again once what kept it from working has changed, such as a missing file."""
        daemon = self._daemon
        stuck = [job for job in self.jobs.values() if job.file_error or job.unreadable]
        if not stuck:
            return
        known, self._python = self._python, await daemon.reader.call(_python_in, daemon.config_dir)
        for job in stuck:
            if not daemon.serving or not is_settled(path := self._path_of(job)):
                continue
            if await self._is_mended(job, python_changed=self._python != known):
                await self.read(path)

    async def _is_mended(self, job: ManagedJob, *, python_changed: bool) -> bool:
        """Or is broken in another way now."""
        daemon = self._daemon
        if job.unreadable:
            return await daemon.reader.call(_is_readable, job.directory)
        path = self._path_of(job)
        found, _ = await daemon.reader.call(_load, path, daemon.settings, daemon.state_dir)
        error = str(found) if isinstance(found, ConfigError) else None
        return error != self._load_errors.get(job.name) or (python_changed and not error)

    async def drop(self, jobs: list[ManagedJob], cause: str) -> None:
        """Closes jobs whose state is gone. They write nothing more, for new ones will follow."""
        for job in jobs:
            job.unreadable = cause
        await gatherResults([Deferred.fromCoroutine(self._retire(job)) for job in jobs])

    async def start_again(self, lost: ManagedJob) -> None:
        await self.read(self._path_of(lost), lost)

    def _path_of(self, job: ManagedJob) -> Path:
        return self._daemon.config_dir / f"{job.name}.toml"

    def _new_job(self, name: str, address: Address | None) -> ManagedJob:
        if address is None:
            return ManagedJob(name, self._daemon)
        from crawld.fleet.job import FleetJob
        from crawld.fleet.link import Link

        if address not in self._links:
            self._links[address] = Link(self._daemon.runtime, self._daemon.broker, address)
            self._daemon.released().addCallback(lambda _: self._unlink(address))
        return FleetJob(name, self._daemon, self._links[address])

    async def _retire(self, job: ManagedJob) -> None:
        """For a job whose state is now somewhere else. Its lock keeps a slow close apart."""
        job.removed = True
        job.fire("evict")
        if not job.trouble:  # it would keep every other job file from being read
            with suppress(TimeoutError):
                await job.runner.settled().addTimeout(RETIRE_SECONDS, self._daemon.reactor)
        self.forget_removed(job)
        if job.address and all(j is job or j.address != job.address for j in self.jobs.values()):
            self._unlink(job.address)

    def _unlink(self, address: Address) -> None:
        if link := self._links.pop(address, None):
            link.close()

    def remove(self, path: Path) -> None:
        self._load_errors.pop(path.stem, None)
        if job := self.jobs.get(path.stem):
            job.remove()
            self.forget_removed(job)

    def forget_removed(self, job: ManagedJob) -> None:
        if job.removed and job.crawler is None and self.jobs.get(job.name) is job:
            job.runner.abandon()
            del self.jobs[job.name]

    def admit(self) -> None:
        """Fills the free places in turn: runs that have begun go first, endless ones last."""
        if self._admitting or not self._daemon.serving:
            return
        self._admitting = True
        try:
            while job := self._next_in_line():
                job.fire("admit")
        finally:
            self._admitting = False

    def _next_in_line(self) -> ManagedJob | None:
        limit = self._daemon.settings.max_running
        if sum(job.state == "running" for job in self.jobs.values()) >= limit:
            return None
        line = (
            job
            for job in self.jobs.values()
            if job.state == "waiting" and job.runnable and not job.runner.backing_off
        )
        return min(
            line, key=lambda job: (job.is_endless, not job.unfinished, job.since), default=None
        )


def _define_anew(job: ManagedJob, definition: Job | ConfigError, lost: ManagedJob) -> None:
    """As for a new job, except that a pause or stop holds, and a run that broke off is made up."""
    job.memo = SavedJobState()  # what is on disk was written for runs that are gone
    if lost.memo.held:
        job.command("pause" if lost.memo.held == "paused" else "stop", lost.memo.reason)
    job.define(definition)
    broke_off = lost.unfinished or lost.owes_run or lost.runner.error
    if broke_off and job.runnable and job.state == "idle":
        job.command("start")


def _is_readable(job_directory: Path) -> bool:
    try:
        read_memo(job_directory, SavedJobState)
        last_run(job_directory)
    except StoreError:
        return False
    return True


def _python_in(config_dir: Path) -> list[object]:
    """Differs once a module beside the job files has been added, edited or removed."""
    stamps: list[object] = []
    with suppress(OSError):
        for path in sorted([*config_dir.glob("*.py"), *config_dir.glob("*/*.py")]):
            stamps.append((path, os.lstat(path).st_ctime_ns))
    return stamps


def _load(
    path: Path, settings: DaemonSettings, state_dir: Path
) -> tuple[Job | ConfigError, Address | None]:
    try:
        job = load_job(path, settings.defaults)
        if job.enabled:
            job_file.claim(state_dir / "jobs" / job.name, path)
        return job, address_for(job, settings)
    except ConfigError as error:
        return error, None
    except (Exception, SystemExit) as error:  # a module that the file names may raise anything
        return ConfigError(f"{path}: {describe(error)}"), None
