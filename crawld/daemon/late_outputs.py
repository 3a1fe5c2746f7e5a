"""Feeding a job's outputs while it is at rest: those that are behind, and those that are new."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from twisted.internet.defer import CancelledError, Deferred

from crawld.exceptions import CrawldError
from crawld.problems import CATCHING_UP
from crawld.store.records import Run
from crawld.util.clock import Reactor, sleep

RETRY_SECONDS = 60
FIRST_RETRY_SECONDS = 2


class LateOutputs:
    """Takes over from the `outputs` extension whenever the job has no open run."""

    def __init__(self, reactor: Reactor, deliver: Callable[[], Awaitable[dict[str, str]]]) -> None:
        self._reactor = reactor
        self._deliver = deliver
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

    def hold(self, *, is_fed: bool) -> None:
        """Stops trying. With `is_fed`, because a run is opening."""
        if is_fed:
            self._found = None
        if self._give_up():
            self._fed = []  # so that it is taken up again, should no run open

    def follow(self, outputs: Sequence[object] | None, run: Run | None) -> None:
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
                await sleep(self._reactor, wait)
