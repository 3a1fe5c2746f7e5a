"""Finds the host's event loop, and lets it wait in its own way."""

import asyncio
import sys
from collections.abc import Awaitable, Generator
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

from twisted.internet.asyncioreactor import AsyncioSelectorReactor
from twisted.internet.defer import Deferred

from crawld.engine.runtime import Runtime
from crawld.util.clock import Reactor

Value = TypeVar("Value")

# By the id of a reactor or an asyncio loop, which the Runtime keeps alive.
_runtimes: WeakValueDictionary[int, Runtime] = WeakValueDictionary()


def shared_runtime(reactor: Reactor | None) -> Runtime:
    """One for all that crawls on a reactor, so that a host's limits hold across them."""
    loop = _running_loop()
    if reactor is None and loop is None:
        import twisted.internet.reactor as reactor
    installed = sys.modules.get("twisted.internet.reactor")
    if reactor is None and _loop_of(installed) is loop:
        reactor = installed
    key = id(reactor or loop)
    runtime = _runtimes.get(key)
    if runtime is None:
        runtime = _runtimes[key] = Runtime(reactor or _reactor_on(loop))
    return runtime


class Pending(Generic[Value]):
    """A Deferred's result, for an asyncio task or a Twisted coroutine to await."""

    def __init__(self, deferred: Deferred[Value]) -> None:
        self._deferred = deferred

    def __await__(self) -> Generator[Any, None, Value]:
        loop = _running_loop()
        waited: Awaitable[Value] = self._deferred
        if loop and asyncio.current_task(loop):
            waited = self._deferred.asFuture(loop)
        return waited.__await__()


def drop_waker(reactor: Reactor) -> None:
    """Closes the pipe that a reactor opens when it is made, and leaves open for ever."""
    reactor.removeReader(reactor.waker)
    reactor.waker.connectionLost(None)


def _reactor_on(loop: asyncio.AbstractEventLoop | None) -> Reactor:
    """Neither installed nor run: it only passes timers and sockets on to the loop."""
    reactor = AsyncioSelectorReactor(loop)
    drop_waker(reactor)
    return reactor


def _loop_of(reactor: Reactor | None) -> object:
    return getattr(reactor, "_asyncioEventloop", None)


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
