"""Something that many can wait for."""

from twisted.internet.defer import Deferred, succeed


class Latch:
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
