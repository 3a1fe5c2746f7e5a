"""Shares the reactor between all the jobs of a process and everything else that runs on it."""

from collections import deque
from time import perf_counter

from twisted.internet.defer import Deferred

from crawld.clock import Alarm, Reactor

SLICE_SECONDS = 0.010


class Pacer:
    """Serves those who wait in order, and gives the reactor back after each slice of time."""

    def __init__(self, reactor: Reactor) -> None:
        self._waiting: deque[Deferred[None]] = deque()
        self._alarm = Alarm(reactor, self._serve)
        self._deadline = 0.0

    def turn(self) -> Deferred[None]:
        if not self._waiting:
            self._alarm.set()
        turn: Deferred[None] = Deferred()
        self._waiting.append(turn)
        return turn

    def spent(self) -> bool:
        """Whether whoever is running should wait for another turn."""
        return perf_counter() > self._deadline

    def _serve(self) -> None:
        self._deadline = perf_counter() + SLICE_SECONDS
        while self._waiting:
            self._waiting.popleft().callback(None)
            if self.spent():
                break
        if self._waiting:
            self._alarm.set()
