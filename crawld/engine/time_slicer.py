"""Shares the reactor between all the jobs of a process and everything else that runs on it."""

from collections import deque
from collections.abc import Callable
from functools import partial
from time import perf_counter

from twisted.internet.defer import Deferred

from crawld.util.clock import Alarm, Reactor

SLICE_SECONDS = 0.010
# For whoever is running at the end of a slice. A page that is cut in two costs more.
GRACE_SECONDS = 0.003


class TimeSlicer:
    """Serves those who wait in order, and gives the reactor back after each slice of time."""

    def __init__(self, reactor: Reactor) -> None:
        self._waiting: deque[Callable[[], object]] = deque()
        self._alarm = Alarm(reactor, self._serve)
        self._deadline = 0.0

    def call(self, function: Callable[[], object]) -> None:
        """Calls it in its turn. It must not raise."""
        if not self._waiting:
            self._alarm.set()
        self._waiting.append(function)

    def turn(self) -> Deferred[None]:
        turn: Deferred[None] = Deferred()
        self.call(partial(turn.callback, None))
        return turn

    def spent(self) -> bool:
        """Whether whoever is running should wait for another turn."""
        return perf_counter() > self._deadline

    def _serve(self) -> None:
        end = perf_counter() + SLICE_SECONDS
        self._deadline = end + GRACE_SECONDS
        while self._waiting:
            self._waiting.popleft()()
            if perf_counter() > end:
                break
        if self._waiting:
            self._alarm.set()
