"""Work that many pages need, and that is done once for them all."""

from collections.abc import Callable, Coroutine
from typing import Any

from twisted.internet.defer import Deferred


class Once:
    def __init__(self) -> None:
        self._waiting: dict[str, list[Deferred[None]]] = {}

    async def do(self, key: str, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Does the work, or waits for whoever is at it.

        That one may have been cancelled, so the caller looks again at whether it is done.
        """
        if key in self._waiting:
            self._waiting[key].append(turn := Deferred[None]())
            return await turn
        self._waiting[key] = []
        try:
            return await work()
        finally:
            for waiter in self._waiting.pop(key):
                if not waiter.called:
                    waiter.callback(None)
