"""Feeding the outputs that a job's last run could not write, while the job is at rest."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from twisted.internet.defer import CancelledError, Deferred

from crawld.clock import Reactor, sleep

if TYPE_CHECKING:
    from crawld.daemon.job import ManagedJob

RETRY_SECONDS = 60


class LateOutputs:
    def __init__(self, job: ManagedJob, reactor: Reactor) -> None:
        self._job = job
        self._reactor = reactor
        self._found: dict[str, str] | None = None  # by the latest try since the run closed
        self._trying: Deferred[None] | None = None

    @property
    def problems(self) -> dict[str, str]:
        job = self._job
        if job.crawler:
            return dict(getattr(job.crawler.extensions.get("outputs"), "problems", {}))
        if self._found is None and job.run:
            return dict(job.run.stats.get("outputs/problems", {}))
        return self._found or {}

    def follow(self, *, serving: bool) -> None:
        if self._job.crawler:
            self._found = None
        if not serving or self._job.crawler or not self._job.runnable:
            trying, self._trying = self._trying, None
            if trying is not None:
                trying.cancel()
        elif self._trying is None and self.problems:
            self._trying = Deferred.fromCoroutine(self._keep_trying())

    async def _keep_trying(self) -> None:
        job = self._job
        with suppress(CancelledError):
            while job.definition and self.problems:
                self._found = await job.deliver_late(job.definition)
                if self._found:
                    await sleep(self._reactor, RETRY_SECONDS)
