"""What the jobs of one process share."""

from collections import deque
from collections.abc import Callable
from functools import partial
from time import perf_counter

from twisted.internet.defer import Deferred

from crawld.hosts.leases import HostLeases
from crawld.hosts.state import Politeness
from crawld.util.clock import Alarm, Reactor

SLICE_SECONDS = 0.010
# Code that is running at the end of a slice gets this much more, since a page that is interrupted
# costs more than one that is not.
OVERRUN_SECONDS = 0.003


class Runtime:
    """A process's reactor, its time slices, and what it knows of hosts.

    With `is_shared`, it runs one job, and `leases` can be connected to a daemon's host broker.
    """

    def __init__(self, reactor: Reactor, *, is_shared: bool = False) -> None:
        self.reactor = reactor
        self.politeness = Politeness(reactor)
        self.time_slicer = TimeSlicer(reactor)
        self.leases = HostLeases(reactor, self.politeness) if is_shared else None


class TimeSlicer:
    """Runs waiting calls in order, and gives the reactor back after each slice of time."""

    def __init__(self, reactor: Reactor) -> None:
        self._waiting: deque[Callable[[], object]] = deque()
        self._alarm = Alarm(reactor, self._serve)
        self._deadline = 0.0

    def call(self, function: Callable[[], object]) -> None:
        """Calls it after those that are already waiting. It must not raise."""
        if not self._waiting:
            self._alarm.set()
        self._waiting.append(function)

    def next_slice(self) -> Deferred[None]:
        resumed: Deferred[None] = Deferred()
        self.call(partial(resumed.callback, None))
        return resumed

    def spent(self) -> bool:
        """Whether the code that is running should now await `next_slice`."""
        return perf_counter() > self._deadline

    def _serve(self) -> None:
        end = perf_counter() + SLICE_SECONDS
        self._deadline = end + OVERRUN_SECONDS
        while self._waiting:
            self._waiting.popleft()()
            if perf_counter() > end:
                break
        if self._waiting:
            self._alarm.set()
