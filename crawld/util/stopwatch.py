"""Measures how long users' code runs and waits, so that a slow plug-in can be named.

A thread that sampled stacks would be simpler, but it gets the interpreter's lock wherever the
crawl releases it, and so blames any code that makes a system call. A timer signal would interrupt
users' code. So calls are timed, but only as many as the caller of `allow` is willing to pay for.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from dataclasses import dataclass
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from twisted.internet.defer import Deferred

from crawld.util.user_code import is_built_in

Function = Callable[..., Any]

_MAX_NAMES = 1000


@dataclass(slots=True)
class Account:
    """The time that one function has taken."""

    running: float = 0  # seconds in which nothing else could run
    awaited: float = 0  # seconds of the waits that have ended, added up over its calls
    waiting: int = 0  # calls that are waiting now


class Stopwatch:
    """Keeps an account for each function. It times nothing until `allow` is called.

    A step is a call, or a generator's or coroutine's run from one suspension to the next.
    """

    def __init__(self, clock: Callable[[], float]) -> None:
        self.accounts: dict[str, Account] = defaultdict(Account)
        self.is_on = False
        self._clock = clock
        self._steps_left = 0
        self._observed = self._on_since = 0.0
        self._in_steps = 0.0  # seconds, of all accounts together
        self._claimed: object = None  # what the step that has just ended is waiting for

    def allow(self, steps: int) -> None:
        """Times this many steps from now on."""
        self._steps_left = steps
        if not self.is_on:
            self.is_on, self._on_since = True, self._clock()

    @property
    def observed(self) -> float:
        """The seconds for which it has been on. The accounts are shares of these."""
        return self._observed + (self._clock() - self._on_since if self.is_on else 0)

    def timed(self, function: Function, name: str | None = None) -> Function:
        """The function, made to report here. crawld's own are returned as they are."""
        if is_built_in(function):
            return function
        name = name or name_of(function)

        def call(*arguments: Any, **keywords: Any) -> Any:
            if self.is_on:
                return self._call(name, function, arguments, keywords)
            return function(*arguments, **keywords)

        call.__qualname__ = getattr(function, "__qualname__", repr(function))
        call.__module__ = getattr(function, "__module__", "")
        return call

    def timed_now(self, function: Function) -> Function:
        """As `timed`, for a function that is about to be called once."""
        return self.timed(function) if self.is_on else function

    def _call(self, name: str, function: Function, arguments: Any, keywords: Any) -> Any:
        if len(self.accounts) >= _MAX_NAMES and name not in self.accounts:
            return function(*arguments, **keywords)
        account = self.accounts[name]
        result = self._step(account, lambda: function(*arguments, **keywords))
        kind = type(result)
        if kind is GeneratorType:
            return self._generator(account, result)
        if kind is CoroutineType:
            return self._coroutine(account, result)
        if kind is AsyncGeneratorType:
            return self._async_generator(account, result)
        if isinstance(result, Deferred):
            result.addBoth(self._begin_wait(account))
        elif hasattr(kind, "add_done_callback"):  # an asyncio Future
            result.add_done_callback(self._begin_wait(account))
        return result

    def _step(self, account: Account, function: Function, *arguments: Any) -> Any:
        if not self.is_on:
            return function(*arguments)
        began, before = self._clock(), self._in_steps
        try:
            return function(*arguments)
        finally:
            now = self._clock()
            # A middleware's generator draws from the callback's, whose time is not its own.
            account.running += now - began - (self._in_steps - before)
            self._in_steps = before + now - began
            self._steps_left -= 1
            if self._steps_left <= 0 and self.is_on:
                self.is_on, self._observed = False, self._observed + now - self._on_since

    def _begin_wait(self, account: Account) -> Function:
        """Returns a function that ends the wait, and passes its argument through."""
        began = self._clock()
        account.waiting += 1

        def end(result: Any = None) -> Any:
            account.waiting -= 1
            account.awaited += self._clock() - began
            return result

        return end

    def _generator(self, account: Account, generator: Iterator[Any]) -> Iterator[Any]:
        while self.is_on:
            try:
                value = self._step(account, next, generator)
            except StopIteration:
                return
            yield value
        yield from generator

    async def _coroutine(self, account: Account, coroutine: Any) -> Any:
        return await _Awaitable(self._drive(account, coroutine))

    async def _async_generator(self, account: Account, generator: Any) -> AsyncIterator[Any]:
        while self.is_on:
            try:
                value = await _Awaitable(self._drive(account, generator.__anext__()))
            except StopAsyncIteration:
                return
            yield value
        async for value in generator:
            yield value

    def _drive(self, account: Account, coroutine: Any) -> Generator[Any, Any, Any]:
        """Does what `await coroutine` does, a step at a time."""
        resume, value = coroutine.send, None
        while True:
            self._claimed = None
            try:
                awaited = self._step(account, resume, value)
            except StopIteration as end:
                return end.value
            # A wait passes through every coroutine round it, and belongs to the innermost.
            end_wait = None if awaited is self._claimed else self._begin_wait(account)
            self._claimed = awaited
            try:
                resume, value = coroutine.send, (yield awaited)
            except GeneratorExit:
                coroutine.close()
                raise
            except BaseException as error:
                resume, value = coroutine.throw, error
            finally:
                if end_wait:
                    end_wait()


@dataclass(slots=True)
class _Awaitable:
    """Lets a coroutine await a plain generator."""

    steps: Generator[Any, Any, Any]

    def __await__(self) -> Generator[Any, Any, Any]:
        return self.steps


def name_of(function: Function) -> str:
    """A method is named after its object's class, which is the one that a job file lists."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", None)
    if owner is not None and name:
        return f"{(owner if isinstance(owner, type) else type(owner)).__name__}.{name}"
    return getattr(function, "__qualname__", type(function).__name__)
