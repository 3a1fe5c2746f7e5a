"""The daemon's jobs, and their turns under `max_running`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from crawld.config import DaemonSettings, Job, load_job
from crawld.daemon.job import ManagedJob
from crawld.exceptions import ConfigError, describe

if TYPE_CHECKING:
    from crawld.daemon.service import Daemon


class Roster:
    def __init__(self, daemon: Daemon) -> None:
        self.jobs: dict[str, ManagedJob] = {}  # with those whose file is gone, until they close
        self._daemon = daemon
        self._admitting = False

    def listed(self) -> list[ManagedJob]:
        return [job for _, job in sorted(self.jobs.items()) if not job.removed]

    async def read(self, path: Path) -> None:
        definition = await self._daemon.worker.call(_load, path, self._daemon.settings)
        job = self.jobs.get(path.stem)
        if job is None or job.unreadable:
            job = job or ManagedJob(path.stem, self._daemon)
            await job.recall()
            self.jobs[job.name] = job
        job.define(definition)

    def remove(self, path: Path) -> None:
        if job := self.jobs.get(path.stem):
            job.remove()
            self.forget_removed(job)

    def forget_removed(self, job: ManagedJob) -> None:
        if job.removed and job.crawler is None and self.jobs.get(job.name) is job:
            job.runner.abandon()
            del self.jobs[job.name]

    def admit(self) -> None:
        """Fills the free places: runs that have begun go first, then who has waited longest."""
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
        return min(line, key=lambda job: (not job.unfinished, job.since), default=None)


def _load(path: Path, settings: DaemonSettings) -> Job | ConfigError:
    try:
        return load_job(path, settings.defaults)
    except ConfigError as error:
        return error
    except (Exception, SystemExit) as error:  # a module that the file names may raise anything
        return ConfigError(f"{path}: {describe(error)}")
