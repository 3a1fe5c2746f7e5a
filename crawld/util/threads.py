"""A thread for blocking calls, so that the reactor never waits for a disk."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from crawld.util.clock import Reactor

Result = TypeVar("Result")


class BlockingThread:
    """Runs calls one at a time, in order. Callers bound its queue by awaiting their results."""

    def __init__(self, reactor: Reactor, name: str) -> None:
        self._reactor = reactor
        self._calls: SimpleQueue[tuple[Callable[[], Any], Deferred[Any]] | None] = SimpleQueue()
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    def call(self, function: Callable[..., Result], *args: Any) -> Deferred[Result]:
        result: Deferred[Result] = Deferred()
        self._calls.put((lambda: function(*args), result))
        return result

    def stop(self) -> None:
        """Ends the thread once the calls already made have run."""
        self._calls.put(None)

    def _serve(self) -> None:
        while job := self._calls.get():
            function, result = job
            try:
                answer = function()
            except BaseException:
                answer = Failure()  # type: ignore[no-untyped-call]
            # A closed asyncio loop raises here. Carry on, since later calls may close files.
            with suppress(RuntimeError):
                self._reactor.callFromThread(result.callback, answer)
            del job, function, result, answer
