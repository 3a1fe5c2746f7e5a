"""Calls the spider through the project's spider middlewares.

Scrapy's own manager no longer takes synchronous middlewares or `start_requests()`. This does.
"""

import asyncio
import inspect
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import Any, NamedTuple, cast

import scrapy
from scrapy.http import Response
from scrapy.utils.misc import arg_to_iter
from twisted.python.failure import Failure

from crawld.engine.chains import MAX_OUTPUTS
from crawld.exceptions import CrawldError
from crawld.scrapy_bridge.hooks import Hook, hook_of, is_stock
from crawld.scrapy_bridge.project import Project
from crawld.util.stopwatch import Stopwatch
from crawld.util.user_code import is_pending

Outputs = Iterable[Any] | AsyncIterator[Any]

_OUTPUTS_PER_TURN = 1000


class _Layer(NamedTuple):
    """The hooks of one middleware for what comes from the spider."""

    on_output: Hook | None
    on_async_output: Hook | None
    on_exception: Hook | None
    is_stock: bool


class SpiderChain:
    """Responses go down the list of middlewares; what the spider gives comes back up."""

    def __init__(self, project: Project, stopwatch: Stopwatch) -> None:
        self._spider = spider = project.spider
        self._stopwatch = stopwatch
        self._middlewares = middlewares = project.spider_middlewares
        found = (hook_of(one, "process_spider_input", ("response",), spider) for one in middlewares)
        self._on_input = [hook for hook in found if hook]
        self.layers = [self._layer(one) for one in reversed(middlewares)]

    def _layer(self, middleware: object) -> _Layer:
        def hook(name: str, second: str) -> Hook | None:
            stopwatch = None if is_stock(type(middleware)) else self._stopwatch
            return hook_of(middleware, name, ("response", second), self._spider, stopwatch)

        plain, other = (
            hook("process_spider_output", "result"),
            hook("process_spider_output_async", "result"),
        )
        if inspect.isasyncgenfunction(getattr(middleware, "process_spider_output", None)):
            plain, other = None, plain
        return _Layer(
            plain, other, hook("process_spider_exception", "exception"), is_stock(type(middleware))
        )

    def admit(self, response: Response) -> None:
        for hook in self._on_input:
            hook(response)

    async def start(self) -> AsyncIterator[Any]:
        outputs = _start_of(self._spider)
        for middleware in reversed(self._middlewares):
            if hasattr(middleware, "process_start"):
                outputs = middleware.process_start(outputs)
            elif hook := hook_of(
                middleware, "process_start_requests", ("start_requests",), self._spider
            ):
                outputs = _one_by_one(hook, outputs)
        async for output in outputs:
            yield output


class Scrape:
    """One call of a callback or errback, and the way of its output through the middlewares."""

    def __init__(
        self,
        layers: list[_Layer],
        response: Response | None,
        is_wanted: Callable[[Any], bool] | None,
        take: Callable[[Any], Awaitable[None] | None],
    ) -> None:
        self._layers = layers
        self._response = response
        self._is_wanted = is_wanted  # it is asked before the middlewares
        self._take = take
        self._waiting: deque[tuple[Outputs, int]] = deque()  # with the first layer still to pass
        self._count = 0
        self.errors: list[Exception] = []  # those that no middleware has dealt with

    async def run(self, callback: Callable[[], Any]) -> None:
        try:
            if is_pending(result := callback()):
                result = await result
            if isinstance(result, Failure):
                result.raiseException()
            self._waiting.append((_as_outputs(result), 0))
        except Exception as error:
            self._recover(error, 0)
        while self._waiting:
            outputs, first = self._waiting.popleft()
            try:
                await self._drain(await self._through_layers(outputs, first))
            except Exception as error:
                self.errors.append(error)

    async def _through_layers(self, outputs: Outputs, first: int) -> Outputs:
        outputs = self._guarded(outputs, first, self._is_wanted)
        for place, layer in enumerate(self._layers[first:], first):
            is_async = isinstance(outputs, AsyncIterator)
            if layer.on_async_output and (is_async or not layer.on_output):
                hook, outputs = layer.on_async_output, outputs if is_async else _as_async(outputs)
            elif layer.on_output:
                hook = layer.on_output
                if isinstance(outputs, AsyncIterator):
                    outputs = [one async for one in outputs]
            else:
                continue
            try:
                outputs = _as_outputs(hook(self._response, outputs))
            except Exception as error:
                self._recover(error, place + 1)
                return ()
            if not layer.is_stock:
                outputs = self._guarded(outputs, place + 1, None)
        return outputs

    def _guarded(self, outputs: Outputs, place: int, keep: Callable[[Any], bool] | None) -> Outputs:
        """What it raises goes to the middlewares from `place` on. What it gave before is kept."""

        def plain(outputs: Iterable[Any]) -> Iterator[Any]:
            try:
                yield from filter(keep, outputs) if keep else outputs
            except Exception as error:
                self._recover(error, place)

        async def other(outputs: AsyncIterator[Any]) -> AsyncIterator[Any]:
            try:
                async for output in outputs:
                    if keep is None or keep(output):
                        yield output
            except Exception as error:
                self._recover(error, place)

        return other(outputs) if isinstance(outputs, AsyncIterator) else plain(outputs)

    def _recover(self, error: Exception, first: int) -> None:
        try:
            for place, layer in enumerate(self._layers[first:], first):
                if (
                    layer.on_exception
                    and (result := layer.on_exception(self._response, error)) is not None
                ):
                    self._waiting.append((_as_outputs(result), place + 1))
                    return
        except Exception as worse:
            error = worse
        self.errors.append(error)

    async def _drain(self, outputs: Outputs) -> None:
        async for output in outputs if isinstance(outputs, AsyncIterator) else _as_async(outputs):
            if (taking := self._take(output)) is not None:
                await taking
            self._count += 1
            if self._count % _OUTPUTS_PER_TURN == 0:
                if self._count > MAX_OUTPUTS:
                    raise CrawldError(f"one page gave more than {MAX_OUTPUTS:,} requests and items")
                await asyncio.sleep(0)


def _as_outputs(result: Any) -> Outputs:
    outputs: Outputs = aiter(result) if hasattr(result, "__aiter__") else arg_to_iter(result)
    return outputs


async def _as_async(outputs: Any) -> AsyncIterator[Any]:
    for output in outputs:
        yield output


async def _one_by_one(hook: Hook, outputs: AsyncIterator[Any]) -> AsyncIterator[Any]:
    async for output in outputs:
        for kept in hook(iter([output])):
            yield kept


def _start_of(spider: Any) -> AsyncIterator[Any]:
    """`start_requests()`, if the project has that and no `start()` of its own to go before it."""
    for owner in type(spider).__mro__:
        if "start" in vars(owner) and callable(spider.start):
            break
        if "start_requests" in vars(owner) and not is_stock(owner):
            return _lazily(spider.start_requests)
    if not hasattr(outputs := spider.start(), "__aiter__"):
        raise CrawldError(f"{type(spider).__name__}.start() must be an async generator")
    return cast(AsyncIterator[Any], aiter(outputs))


async def _lazily(start_requests: Hook) -> AsyncIterator[Any]:
    for output in start_requests() or ():
        yield output


def stock_start_requests(spider: scrapy.Spider) -> Iterator[Any]:
    """For `super().start_requests()`, which Scrapy's own classes no longer have."""
    owner: Any = next(cls for cls in type(spider).__mro__ if is_stock(cls) and "start" in vars(cls))
    outputs = owner.start(spider)
    while True:
        try:
            anext(outputs).send(None)  # none of them awaits anything
        except StopIteration as given:
            yield given.value
        except StopAsyncIteration:
            return
