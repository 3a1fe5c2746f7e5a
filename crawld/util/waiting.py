"""Ways for coroutines on the reactor to wait for one another."""

from collections.abc import Awaitable, Callable
from math import inf

from twisted.internet.defer import Deferred, succeed

from crawld.util.clock import Reactor


class Condition:
    """Wakes everything that is waiting, each time that it is notified."""

    def __init__(self) -> None:
        self._waiting: list[Deferred[None]] = []

    @property
    def has_waiters(self) -> bool:
        return not all(waiter.called for waiter in self._waiting)

    def notify(self) -> None:
        if self._waiting:
            waiting, self._waiting = self._waiting, []
            for waiter in waiting:
                if not waiter.called:  # it may have been cancelled
                    waiter.callback(None)

    def wait(self) -> Deferred[None]:
        self._waiting.append(Deferred())
        return self._waiting[-1]

    async def wait_at_most(self, reactor: Reactor, timeout: float) -> None:
        """Returns at the next `notify`, or when the time is up."""
        notified = iter((False, True))
        await self.until(lambda: next(notified), reactor, timeout)

    async def until(
        self, test: Callable[[], object], reactor: Reactor, timeout: float = inf
    ) -> None:
        """Returns once the test holds, which is checked at each `notify`, or the time is up."""
        timer = reactor.callLater(timeout, self.notify) if timeout < inf else None
        try:
            while not test() and (timer is None or timer.active()):
                await self.wait()
        finally:
            if timer is not None and timer.active():
                timer.cancel()


class Latch:
    """A flag to wait for: `wait` returns at once while it is open, and blocks while it is shut."""

    def __init__(self) -> None:
        self._is_open = False
        self._waiters: list[Deferred[None]] = []

    def wait(self) -> Deferred[None]:
        if self._is_open:
            return succeed(None)
        waiter: Deferred[None] = Deferred(self._waiters.remove)
        self._waiters.append(waiter)
        return waiter

    def open(self) -> None:
        self._is_open = True
        while self._waiters and self._is_open:
            self._waiters.pop(0).callback(None)

    def shut(self) -> None:
        self._is_open = False


class Once:
    """Runs a piece of work once for all the callers that need it at the same time."""

    def __init__(self) -> None:
        self._running: dict[str, Condition] = {}

    async def do(self, key: str, work: Callable[[], Awaitable[None]]) -> None:
        """Does the work, or waits for the caller that is already doing it.

        That caller may fail or be cancelled, so check afterwards whether the work got done.
        """
        if key in self._running:
            return await self._running[key].wait()
        self._running[key] = Condition()
        try:
            return await work()
        finally:
            self._running.pop(key).notify()
