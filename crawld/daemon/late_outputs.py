"""Feeding a job's outputs while it is at rest: those that are behind, and those that are new."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from twisted.internet.defer import CancelledError, Deferred

from crawld.outputs.scheduler import BEHIND
from crawld.util.clock import Reactor, sleep

if TYPE_CHECKING:
    from crawld.config.results import Output
    from crawld.daemon.job import ManagedJob

RETRY_SECONDS = 60
FIRST_RETRY_SECONDS = 2


class LateOutputs:
    """Takes over from the `outputs` extension whenever the job has no crawler."""

    def __init__(self, job: ManagedJob, reactor: Reactor) -> None:
        self._job = job
        self._reactor = reactor
        self._found: dict[str, str] | None = None  # by the latest try since the run closed
        self._trying: Deferred[None] | None = None
        self._fed: list[Output] = []  # as they were defined at the last run or try

    @property
    def problems(self) -> dict[str, str]:
        job = self._job
        if job.crawler:
            return dict(getattr(job.crawler.extensions.get("outputs"), "problems", {}))
        if self._found is None and job.run:
            return dict(job.run.stats.get("outputs/problems", {}))
        return self._found or {}

    def follow(self, *, serving: bool) -> None:
        job = self._job
        if job.crawler:
            self._found = None
            if job.runner.is_open:
                self._fed = job.crawler.settings.outputs
        # Not `runnable`: a job whose state is unreadable on a full disk needs this most of all.
        definition = job.definition
        if not serving or job.crawler or job.removed or not (definition and definition.enabled):
            if self._give_up():
                self._fed = []  # so that it is taken up again, should no run open
            return
        # A fleet's unfinished run is fed by its leader, which may be another node.
        has_items = (job.run or job.unreadable) and not (job.address and job.unfinished)
        is_edited = bool(has_items) and definition.outputs != self._fed
        is_trying = self._trying is not None and not self._trying.called
        if is_edited or (self.problems and not is_trying):
            self._give_up()
            self._fed = definition.outputs
            self._trying = Deferred.fromCoroutine(self._keep_trying())

    def _give_up(self) -> bool:
        """Whether a try was under way."""
        trying, self._trying = self._trying, None
        if trying is None or trying.called:
            return False
        trying.cancel()
        return True

    async def _keep_trying(self) -> None:
        job, wait = self._job, 0
        with suppress(CancelledError):
            while job.definition:
                self._found = await job.deliver_late(job.definition)
                if not self._found:
                    return
                is_moving = BEHIND in self._found.values()  # a long backlog is fed in stretches
                wait = FIRST_RETRY_SECONDS if is_moving or not wait else 2 * wait
                wait = min(wait, RETRY_SECONDS)
                await sleep(self._reactor, wait)
