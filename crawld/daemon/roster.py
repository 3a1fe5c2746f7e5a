"""The daemon's jobs, and their turns under `max_running`."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from twisted.internet.defer import TimeoutError

from crawld.config import DaemonSettings, Job, load_job
from crawld.daemon.job import ManagedJob
from crawld.exceptions import ConfigError, describe
from crawld.store.fleet import address_for

if TYPE_CHECKING:
    from crawld.daemon.fleet.link import Link
    from crawld.daemon.service import Daemon
    from crawld.store.postgres.address import Address

RETIRE_SECONDS = 8


class Roster:
    def __init__(self, daemon: Daemon) -> None:
        self.jobs: dict[str, ManagedJob] = {}  # with those whose file is gone, until they close
        self._daemon = daemon
        self._admitting = False
        self._links: dict[Address, Link] = {}

    def listed(self) -> list[ManagedJob]:
        return [job for _, job in sorted(self.jobs.items()) if not job.removed]

    async def read(self, path: Path) -> None:
        definition, address = await self._daemon.worker.call(_load, path, self._daemon.settings)
        job = self.jobs.get(path.stem)
        if job and isinstance(definition, Job) and job.address != address:
            await self._retire(job)
            job = None
        if job is None or job.unreadable:
            job = job or self._new_job(path.stem, address)
            await job.recall()
            self.jobs[job.name] = job
        job.define(definition)

    def _new_job(self, name: str, address: Address | None) -> ManagedJob:
        if address is None:
            return ManagedJob(name, self._daemon)
        from crawld.daemon.fleet.job import FleetJob
        from crawld.daemon.fleet.link import Link

        if address not in self._links:
            self._links[address] = Link(self._daemon.runtime, address)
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


def _load(path: Path, settings: DaemonSettings) -> tuple[Job | ConfigError, Address | None]:
    try:
        job = load_job(path, settings.defaults)
        return job, address_for(job, settings)
    except ConfigError as error:
        return error, None
    except (Exception, SystemExit) as error:  # a module that the file names may raise anything
        return ConfigError(f"{path}: {describe(error)}"), None
