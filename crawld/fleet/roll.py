"""One question for all of a daemon's jobs at rest, so that many cost little more than one."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from twisted.internet.defer import Deferred

from crawld.exceptions import StoreError
from crawld.util.clock import Alarm, Reactor


class Resting(Protocol):
    name: str

    def roll_called(self, mark: str | None) -> None:
        """The mark changes with any node's word about the job. None says to ask in any case."""

    def roll_missed(self, error: StoreError) -> None: ...


class IdleJobPoller:
    def __init__(
        self, reactor: Reactor, ask: Callable[[list[str]], Awaitable[dict[str, str]]]
    ) -> None:
        self._ask = ask
        self._jobs: dict[str, Resting] = {}
        self._alarm = Alarm(reactor, lambda: Deferred.fromCoroutine(self._call()))
        self._is_out = False
        self._turn = 0

    def include(self, job: Resting) -> None:
        """In the call that follows this turn of the reactor, unless one is still unanswered."""
        if not self._is_out:
            self._jobs[job.name] = job
            self._alarm.set(0)

    async def _call(self) -> None:
        jobs, self._jobs, self._is_out = self._jobs, {}, True
        try:
            marks = await self._ask(list(jobs))
        except StoreError as error:
            for job in jobs.values():
                job.roll_missed(error)
            return
        finally:
            self._is_out = False
        # Jobs take turns to ask in full, which finds what was changed by other than a daemon.
        self._turn += 1
        marks.pop(list(jobs)[self._turn % len(jobs)], None)
        for name, job in jobs.items():
            job.roll_called(marks.get(name))
