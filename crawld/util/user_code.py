"""Calling code that users wrote, which may be plain or `async def`."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from crawld.exceptions import CrawldError, describe

# What is caught from users' code. It includes SystemExit, so sys.exit() cannot end the process.
USER_ERRORS = (Exception, SystemExit)


def is_panic(raised: BaseException) -> bool:
    """Whether a Rust library has panicked. Each has its own class for this, not an Exception."""
    return type(raised).__name__ == "PanicException"


def is_survivable(raised: BaseException) -> bool:
    return isinstance(raised, USER_ERRORS) or is_panic(raised)


def as_error(raised: BaseException) -> Exception:
    return raised if isinstance(raised, Exception) else CrawldError(describe(raised))


def is_built_in(function: Callable[..., Any]) -> bool:
    return str(getattr(function, "__module__", "")).startswith("crawld.")


def is_pending(result: Any) -> bool:
    kind: Any = type(result)
    return _is_awaitable(kind)


@lru_cache(maxsize=64)  # asking a class for an attribute that it lacks is slow
def _is_awaitable(kind: type) -> bool:
    return hasattr(kind, "__await__")


async def settle(result: Any) -> Any:
    """What a hook returned, awaited if need be."""
    return await result if is_pending(result) else result


def accepted_names(function: Callable[..., Any]) -> frozenset[str] | None:
    """The keyword arguments that a function takes; None if it takes any."""
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return None
    return frozenset(parameter.name for parameter in parameters)
