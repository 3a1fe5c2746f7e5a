"""Waiting for something to change."""

from collections.abc import Callable
from math import inf

from twisted.internet.defer import Deferred

from crawld.util.clock import Reactor


class Condition:
    def __init__(self) -> None:
        self._waiting: list[Deferred[None]] = []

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
