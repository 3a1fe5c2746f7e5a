"""Calls a project's hooks and signal handlers."""

import inspect
import logging
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from pydispatch.dispatcher import getAllReceivers, liveReceivers
from scrapy import Spider
from scrapy.crawler import Crawler

from crawld.util.stopwatch import Stopwatch
from crawld.util.user_code import accepted_names, is_pending

Hook = Callable[..., Any]

log = logging.getLogger("scrapy.utils.signal")

handler_failed = object()  # a signal, with `handler` and `error`


def hook_of(
    component: object,
    name: str,
    names: tuple[str, ...],
    spider: Spider,
    stopwatch: Stopwatch | None = None,
) -> Hook | None:
    """A component's method, to be called with the arguments `names`, in that order.

    It is also given the spider if it takes one, as hooks did before Scrapy 2.14.
    """
    if (method := getattr(component, name, None)) is None:
        return None
    hook: Hook = method
    parameters = [
        one
        for one in inspect.signature(hook).parameters.values()
        if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
    ]
    taken = [one.name for one in parameters]
    rest = parameters[len(names) :]
    takes_spider = bool(rest) and (
        rest[0].default is rest[0].empty or (rest[0].name == "spider" and not is_stock(hook))
    )
    if stopwatch:
        hook = stopwatch.timed(hook)
    last = (spider,) if takes_spider else ()
    expected = [*names, "spider"][: len(names) + takes_spider]
    if taken != expected and sorted(taken) == sorted(expected):  # Scrapy passes them by name
        return lambda *given: hook(**dict(zip(expected, given + last, strict=True)))
    return (lambda *given: hook(*given, spider)) if takes_spider else hook


def is_stock(code: object) -> bool:
    """Whether a class or function is Scrapy's own."""
    return str(getattr(code, "__module__", "")).startswith("scrapy.")


def receivers(crawler: Crawler, signal: object) -> list[Hook]:
    return list(liveReceivers(getAllReceivers(crawler, signal)))


def send(
    crawler: Crawler, signal: object, expected: tuple[type[Exception], ...] = (), **arguments: Any
) -> bool:
    """Whether a handler raised an `expected` exception. Such signals take no coroutines."""
    has_objected = False
    for receiver in receivers(crawler, signal):
        try:
            _call(receiver, signal=signal, sender=crawler, spider=crawler.spider, **arguments)
        except expected:
            has_objected = True
        except Exception as error:
            report_failure(crawler, receiver, error)
    return has_objected


def report_failure(crawler: Crawler, handler: Hook, error: Exception) -> None:
    log.error("Error caught on signal handler: %r", handler, exc_info=error)
    crawler.signals.send_catch_log(handler_failed, handler=handler, error=error)


def _call(receiver: Hook, **arguments: Any) -> Any:
    """Scrapy would inspect the handler anew each time."""
    function = getattr(receiver, "__func__", receiver)
    if (names := _accepted_names(function, function is not receiver)) is None:
        return receiver(**arguments)
    return receiver(**{name: value for name, value in arguments.items() if name in names})


@lru_cache(maxsize=256)
def _accepted_names(function: Hook, is_method: bool) -> frozenset[str] | None:
    return accepted_names(partial(function, None) if is_method else function)


async def send_and_wait(
    crawler: Crawler,
    signal: object,
    expected: tuple[type[Exception], ...] = (),
    **arguments: Any,
) -> list[Exception]:
    """Returns the `expected` exceptions. Scrapy's own would make a task for every handler."""
    raised = []
    for receiver in receivers(crawler, signal):
        try:
            result = _call(receiver, signal=signal, sender=crawler, **arguments)
            if result is not None and is_pending(result):
                await result
        except expected as error:
            raised.append(error)
        except Exception as error:
            report_failure(crawler, receiver, error)
    return raised
