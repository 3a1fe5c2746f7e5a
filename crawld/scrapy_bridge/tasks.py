"""Runs a project's coroutines as asyncio tasks, which may also await Deferreds."""

import asyncio
import types
from collections.abc import Awaitable, Callable, Generator
from typing import Any

from twisted.internet.defer import Deferred

from crawld.engine.internals import Internals
from crawld.exceptions import CrawldError
from crawld.util.user_code import as_error, is_survivable


def start_task(internals: Internals, work: Awaitable[Any]) -> asyncio.Task[Any]:
    """An asyncio task that may also await Deferreds, and counts as code of the page in hand."""
    iterator = work.__await__()
    send, throw = internals.within_page(iterator.send), internals.within_page(iterator.throw)

    async def run() -> Any:
        try:
            return await _drive(send, throw)
        except asyncio.CancelledError:
            if task.cancelling():
                raise
            raise CrawldError("something that the project's code awaited was cancelled") from None
        except BaseException as error:
            # sys.exit() in a task would stop the event loop.
            if isinstance(error, Exception) or not is_survivable(error):
                raise
            raise as_error(error) from error

    task = asyncio.get_running_loop().create_task(run())
    return task


def in_task(internals: Internals, work: Awaitable[Any]) -> Deferred[Any]:
    """For crawld's coroutines, which await nothing but Deferreds."""
    return Deferred.fromFuture(start_task(internals, work))


@types.coroutine
def _drive(send: Callable[..., Any], throw: Callable[..., Any]) -> Generator[Any, Any, Any]:
    step, value = send, None
    while True:
        try:
            awaited = step(value)
        except StopIteration as end:
            return end.value
        try:
            if isinstance(awaited, Deferred):
                yield from _fired(awaited).__await__()
            else:
                yield awaited
        except BaseException as error:
            step, value = throw, error
        else:
            step, value = send, None


def _fired(deferred: Deferred[Any]) -> asyncio.Future[None]:
    """Leaves the result in the Deferred, from which the coroutine that awaits it will read it."""
    future = asyncio.get_running_loop().create_future()

    def wake(result: Any) -> Any:
        if not future.done():
            future.set_result(None)
        return result

    deferred.addBoth(wake)
    return future
