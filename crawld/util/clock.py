"""Time. `reactor.seconds()` measures waits; `wall_time` says what the calendar shows."""

import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias

from twisted.internet.defer import Deferred

# Twisted's reactor is a union of zope interfaces, which a type checker cannot follow.
Reactor: TypeAlias = Any
Timer: TypeAlias = Any

_MILLISECONDS = [f".{number:03}Z" for number in range(1000)]


def steady_reactor() -> Reactor:
    from twisted.internet import reactor

    return make_steady(reactor)


def make_steady(reactor: Reactor) -> Reactor:
    """Gives a reactor timers that a jump of the system clock cannot stall or rush."""
    epoch = time.time() - time.monotonic()
    reactor.seconds = lambda: epoch + time.monotonic()
    reactor.wall_seconds = time.time
    return reactor


def wall_time(reactor: Reactor) -> float:
    now: float = getattr(reactor, "wall_seconds", reactor.seconds)()
    return now


def iso_time(timestamp: float) -> str:
    seconds, milliseconds = divmod(int(timestamp * 1000), 1000)
    return _iso_seconds(seconds) + _MILLISECONDS[milliseconds]


@lru_cache(maxsize=2)  # every page is stamped three times
def _iso_seconds(timestamp: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(timestamp))


def sleep(reactor: Reactor, seconds: float) -> Deferred[None]:
    woken: Deferred[None] = Deferred(lambda _: timer.cancel())
    timer = reactor.callLater(seconds, woken.callback, None)
    return woken


class Alarm:
    """A timer for one function. If it is set several times before it rings, the earliest wins."""

    def __init__(self, reactor: Reactor, ring: Callable[[], object]) -> None:
        self._reactor = reactor
        self._ring = ring
        self._timer: Timer = None
        self._wait = 0.0  # the timer's delay; only a shorter one can bring it forward

    def set(self, seconds: float = 0) -> None:
        if self._timer is None:
            self._timer, self._wait = self._reactor.callLater(seconds, self._fire), seconds
        elif seconds < self._wait and self._reactor.seconds() + seconds < self._timer.getTime():
            self._timer.reset(seconds)
            self._wait = seconds

    def cancel(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _fire(self) -> None:
        self._timer = None
        self._ring()
