"""Feeding a job's outputs while it is at rest: those that are behind, and those that are new."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from twisted.internet.defer import CancelledError, Deferred

from crawld.config import Job
from crawld.daemon.context import Context
from crawld.daemon.run_handle import Launcher
from crawld.daemon.runner import Runner
from crawld.daemon.saved_state import JobStorage
from crawld.exceptions import CrawldError
from crawld.problems import CATCHING_UP
from crawld.store.records import Run
from crawld.util.clock import sleep
from crawld.worker.protocol import Assignment

RETRY_SECONDS = 60
FIRST_RETRY_SECONDS = 2


class JobWithOutputs(Protocol):
    """What LateOutputs reads of its job."""

    directory: Path
    definition: Job | None
    run: Run | None
    removed: bool
    unreadable: str | None
    runner: Runner
    storage: JobStorage

    @property
    def unfinished(self) -> bool: ...


class LateOutputs:
    """Takes over from the `outputs` extension whenever the job has no open run."""

    def __init__(self, job: JobWithOutputs, context: Context, launcher: Launcher) -> None:
        self._job, self._context, self._launcher = job, context, launcher
        self._found: dict[str, str] | None = None  # by the latest try since the run closed
        self._trying: Deferred[None] | None = None
        self._fed: Sequence[object] = []  # the outputs as they were defined at the last run or try

    def problems(self, run: Run | None) -> dict[str, str]:
        if self._found is None and run:
            return dict(run.stats.get("outputs/problems", {}))
        return self._found or {}

    def fed(self, outputs: Sequence[object]) -> None:
        """A run has opened, and feeds these itself."""
        self._fed = outputs

    def follow(self) -> None:
        """Begins or stops trying, as the job now stands."""
        job, definition = self._job, self._job.definition
        # Even if its state is unreadable: a job on a full disk needs this most of all.
        is_on = self._context.serving and not job.removed and definition and definition.enabled
        if job.runner.is_active or not (is_on and definition):
            self._hold(is_fed=job.runner.is_active)
            return
        # A fleet's unfinished run is fed by its leader, which may be another node.
        has_items = (job.run or job.unreadable) and not (job.storage.address and job.unfinished)
        self._try(definition.outputs if has_items else None, job.run)

    async def _deliver(self) -> dict[str, str]:
        job = self._job
        assert job.definition is not None
        node, number = job.storage.new_node(), job.run.number if job.run else 0
        assignment = Assignment("deliver", job.definition, job.directory, node, last_run=number)
        behind: dict[str, str] = await self._launcher.perform(assignment)
        return behind

    def _hold(self, *, is_fed: bool) -> None:
        """Stops trying. With `is_fed`, because a run is opening."""
        if is_fed:
            self._found = None
        if self._give_up():
            self._fed = []  # so that it is taken up again, should no run open

    def _try(self, outputs: Sequence[object] | None, run: Run | None) -> None:
        """For a job at rest. `outputs` is None if it has no items for them."""
        is_trying = self._trying is not None and not self._trying.called
        if (outputs is not None and outputs != self._fed) or (self.problems(run) and not is_trying):
            self._give_up()
            self._fed = self._fed if outputs is None else outputs
            self._trying = Deferred.fromCoroutine(self._keep_trying(run))

    def _give_up(self) -> bool:
        """Whether a try was under way."""
        trying, self._trying = self._trying, None
        if trying is None or trying.called:
            return False
        trying.cancel()
        return True

    async def _keep_trying(self, run: Run | None) -> None:
        wait = 0
        with suppress(CancelledError):
            while True:
                try:
                    self._found = await self._deliver()
                except CrawldError as error:
                    self._found = self.problems(run) or {"of any kind": str(error)}
                if not self._found:
                    return
                is_moving = CATCHING_UP in self._found.values()  # a backlog is fed in stretches
                wait = min(
                    FIRST_RETRY_SECONDS if is_moving or not wait else 2 * wait, RETRY_SECONDS
                )
                await sleep(self._context.reactor, wait)
