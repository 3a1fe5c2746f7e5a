"""What a crawl and a daemon have in common: a life that the host starts, stops and awaits."""

import logging
from collections.abc import Awaitable, Generator
from typing import Any, Generic, TypeVar

from twisted.application.service import Service
from twisted.internet.defer import Deferred, succeed
from twisted.python.failure import Failure

from crawld.embed.loops import Pending
from crawld.exceptions import CrawldError
from crawld.util.waiting import Latch

log = logging.getLogger("crawld")

Outcome = TypeVar("Outcome")


class Embedded(Service, Generic[Outcome]):
    """Lives once. Awaiting it starts it, and cancelling that wait stops it."""

    def __init__(self) -> None:
        self._begun = False
        self._ended = Latch()
        self._outcome: Outcome | Failure
        self._awaited = 0

    async def _live(self) -> Outcome:
        raise NotImplementedError

    def _ask_to_stop(self) -> None:
        raise NotImplementedError

    def startService(self) -> None:
        if not self._begun:
            self._begun, self.running = True, 1
            Deferred.fromCoroutine(self._live()).addBoth(self._end)

    def stopService(self) -> Deferred[None]:
        if not self.running:
            return succeed(None)
        self._ask_to_stop()
        return self._ended.wait()

    def stop(self) -> Awaitable[None]:
        """Commits what is done. The run is continued when its job is next started."""
        return Pending(self.stopService())

    def __await__(self) -> Generator[Any, None, Outcome]:
        return self._wait().__await__()

    async def _wait(self) -> Outcome:
        await self._start_and_await(self._ended)
        return self._result()

    async def _start_and_await(self, latch: Latch) -> None:
        self._awaited += 1
        try:
            self.startService()
            await Pending(latch.wait())
        except GeneratorExit:
            raise
        except BaseException:  # each kind of loop has its own CancelledError
            await self.stop()
            raise
        finally:
            self._awaited -= 1

    def _result(self) -> Outcome:
        if isinstance(self._outcome, Failure):
            self._outcome.raiseException()
        return self._outcome

    def _end(self, outcome: Outcome | Failure) -> None:
        self._outcome, self.running = outcome, 0
        if isinstance(outcome, Failure) and not self._awaited:
            error = outcome.value
            log.error("%s", error, exc_info=None if isinstance(error, CrawldError) else error)
        self._ended.open()
