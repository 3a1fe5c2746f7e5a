"""Which of a job's runs have ended or passed, for the outputs that wait for that."""

from bisect import bisect_left, bisect_right
from contextlib import closing
from typing import NamedTuple, Self

from crawld.outputs.archive import Archive
from crawld.store.records import Run
from crawld.util.threads import BlockingThread


class RunState(NamedTuple):
    """What the outputs need to know of a run."""

    number: int
    started: float
    has_ended: bool
    has_passed: bool

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(run.number, run.started, run.ended is not None, run.status == "finished")


class RunHistory:
    """A job's runs up to `latest`. The earlier ones are looked up once, and only if needed."""

    def __init__(self, archive: Archive, latest: RunState, thread: BlockingThread) -> None:
        self.latest = latest
        self._archive = archive
        self._thread = thread
        self._numbers: list[int] | None = None
        self._states: list[RunState] | None = None

    async def after(self, number: int) -> int:
        """The next run. It passes over those that have been removed, which may be nearly all."""
        if self.latest.number - number <= 2:
            return number + 1
        kept = await self._kept()
        place = bisect_right(kept, number)
        return min([self.latest.number, *kept[place : place + 1]])

    async def is_kept(self, number: int) -> bool:
        return number == self.latest.number or number in await self._kept()

    async def state(self, number: int) -> RunState:
        """Calls must come in rising order. A run without a record counts as failed."""
        first = (await self._since(number))[0]
        return first if first.number == number else RunState(number, first.started, True, False)

    async def first_passed(self, number: int) -> RunState | None:
        """This run if it has passed, or else the next that has."""
        return next((run for run in await self._since(number) if run.has_passed), None)

    async def _kept(self) -> list[int]:
        if self._numbers is None:
            self._numbers = await self._thread.call(self._list_numbers)
        return self._numbers

    async def _since(self, number: int) -> list[RunState]:
        if number >= self.latest.number:
            return [self.latest]
        if self._states is None:
            earlier = await self._thread.call(self._list_states, number)
            self._states = [*earlier, self.latest]
        return self._states[bisect_left(self._states, number, key=lambda run: run.number) :]

    def _list_numbers(self) -> list[int]:
        with closing(self._archive.store()) as store:
            return store.run_numbers()

    def _list_states(self, first: int) -> list[RunState]:
        runs = self._archive.runs_since(first)
        return sorted(RunState.of(run) for run in runs if run.number < self.latest.number)
