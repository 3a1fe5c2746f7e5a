"""Middleware chains and item pipelines. A hook that a component lacks costs nothing."""

import inspect
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import is_dataclass
from functools import partial
from types import CoroutineType, MappingProxyType
from typing import Any

from crawld.engine.time_slicer import TimeSlicer
from crawld.exceptions import CrawldError, Postpone
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.spider.base import PageError, Spider
from crawld.util.user_code import is_built_in, is_pending, settle

MAX_OUTPUTS = 500_000
_MAX_MARKS = 10_000

Hook = Callable[..., Any]


def hooks(
    components: Sequence[object], name: str, arguments: int, spider: Spider
) -> list[tuple[int, Hook]]:
    """Each component's method of that name, with its place, and `spider` given if it takes one."""
    found = []
    for place, component in enumerate(components):
        if hook := getattr(component, name, None):
            if len(inspect.signature(hook).parameters) > arguments:
                hook = _given(hook, spider)
            found.append((place, hook))
    return found


def _given(hook: Hook, spider: Spider) -> Hook:
    def call(*arguments: Any) -> Any:
        return hook(*arguments, spider)

    call.__qualname__ = getattr(hook, "__qualname__", repr(hook))
    call.__module__ = getattr(hook, "__module__", "")
    return call


def _checked(result: Any, hook: Hook) -> Request | Response:
    if not isinstance(result, Request | Response):
        raise CrawldError(
            f"{hook.__qualname__} returned {type(result).__name__}, not a Request or a Response"
        )
    return result


class DownloaderChain:
    """Requests go down the list; responses and exceptions come back up."""

    def __init__(self, components: Sequence[object], spider: Spider) -> None:
        self._on_request = [hook for _, hook in hooks(components, "process_request", 1, spider)]
        on_response = dict(hooks(components, "process_response", 2, spider))
        on_exception = dict(hooks(components, "process_exception", 2, spider))
        self._on_response = list(reversed(on_response.items()))
        self._on_exception = list(reversed(on_exception.items()))
        self._length = len(components)

    async def run(self, request: Request, transfer: Hook) -> Request | Response:
        try:
            result = await self._descend(request) or await transfer(request)
        except Postpone:
            raise
        except Exception as error:
            result = await self._recover(request, error, self._length)
        # A response that stands in for an exception passes every middleware that has not had one.
        if isinstance(result, Request):
            return result
        response = result
        response.request = request
        for place, hook in self._on_response:
            try:
                if (answer := hook(request, response)) is response:
                    continue
                result = _checked(await settle(answer), hook)
            except Postpone:
                raise
            except Exception as error:
                result = await self._recover(request, error, place)
            if isinstance(result, Request):
                return result
            response = result
            response.request = request
        return response

    async def _descend(self, request: Request) -> Request | Response | None:
        for hook in self._on_request:
            if (result := hook(request)) is not None and is_pending(result):
                result = await result
            if result is not None:
                return _checked(result, hook)
        return None

    async def _recover(self, request: Request, error: Exception, below: int) -> Request | Response:
        for place, hook in self._on_exception:
            if place < below and (result := await settle(hook(request, error))) is not None:
                return _checked(result, hook)
        raise error


class SpiderChain:
    """Responses go down the list; what the spider gives comes back up."""

    def __init__(
        self,
        components: Sequence[object],
        spider: Spider,
        time_slicer: TimeSlicer,
        *,
        copy_items: bool,
    ) -> None:
        self._copy_items = copy_items
        self._on_input = hooks(components, "process_spider_input", 1, spider)
        self._on_output = hooks(components, "process_spider_output", 2, spider)[::-1]
        self._on_exception = hooks(components, "process_spider_exception", 2, spider)[::-1]
        self._on_start = hooks(components, "process_start_requests", 1, spider)[::-1]
        self._pacer = time_slicer

    async def admit(self, response: Response) -> None:
        for _, hook in self._on_input:
            if (result := hook(response)) is not None and is_pending(result):
                await result

    async def collect(self, result: Any, outputs: list[Any]) -> None:
        """Adds what a callback or hook returned to `outputs`, which keeps it if that raises."""
        if is_pending(result):
            result = await result
        time_slicer = self._pacer
        add = partial(_add_copy, outputs) if self._copy_items else outputs.append
        if hasattr(result, "__aiter__"):
            async for output in result:
                add(output)
                if time_slicer.spent():
                    await self._pause(outputs)
        elif _is_many(result):
            for output in result:
                add(output)
                if time_slicer.spent():
                    await self._pause(outputs)
        elif result is not None:
            outputs.append(result)

    async def _pause(self, outputs: list[Any]) -> None:
        if len(outputs) > MAX_OUTPUTS:
            outputs.clear()
            raise CrawldError(f"one page gave more than {MAX_OUTPUTS:,} requests and items")
        await self._pacer.turn()

    async def filter(self, response: Response, outputs: list[Any]) -> list[Any]:
        for _, hook in self._on_output:
            result, outputs = hook(response, outputs), []
            if type(result) is CoroutineType:
                result = await result
            if type(result) is list:
                outputs = result
            else:
                await self.collect(result, outputs)
        return outputs

    async def recover(self, response: Response, error: Exception, outputs: list[Any]) -> bool:
        """Whether a middleware has dealt with the error."""
        for _, hook in self._on_exception:
            if (result := await settle(hook(response, error))) is not None:
                await self.collect(result, outputs)
                return True
        return False

    def filter_start(self, requests: Iterable[Any]) -> Iterable[Any]:
        for _, hook in self._on_start:
            requests = hook(requests) if is_built_in(hook) else _around(hook, requests)
        return requests


def _around(hook: Hook, outputs: Iterable[Any]) -> Iterator[Any]:
    """Takes the marks that sources put among their requests past a hook that knows of none."""
    marks: deque[Any] = deque(maxlen=_MAX_MARKS)

    def unmarked() -> Iterator[Any]:
        for output in outputs:
            if isinstance(output, PageError) or is_pending(output):
                marks.append(output)
            elif output is not None:
                yield output

    for kept in hook(unmarked()):
        while marks:
            yield marks.popleft()
        yield kept
    yield from marks


def _add_copy(outputs: list[Any], output: Any) -> None:
    """A callback may fill in the same item again before any of its output is handled."""
    is_item = type(output) is not Request and (
        isinstance(output, Mapping) or is_dataclass(output) or hasattr(output, "model_dump")
    )
    outputs.append(copy(output) if is_item and not isinstance(output, MappingProxyType) else output)


def _is_many(result: Any) -> bool:
    if hasattr(result, "__next__"):
        return True
    is_item = isinstance(result, Mapping | str | bytes) or hasattr(result, "model_dump")
    return isinstance(result, Iterable) and not is_item


class Pipelines:
    def __init__(self, components: Sequence[object], spider: Spider) -> None:
        self._on_item = hooks(components, "process_item", 1, spider)
        self._on_open = hooks(components, "open_spider", 0, spider)
        self.closers = [hook for _, hook in reversed(hooks(components, "close_spider", 0, spider))]

    async def open(self) -> None:
        for _, hook in self._on_open:
            await settle(hook())

    def __bool__(self) -> bool:
        return bool(self._on_item)

    async def process(self, item: Any) -> Any:
        for _, hook in self._on_item:
            if (item := await settle(hook(item))) is None:
                raise CrawldError(
                    f"{hook.__qualname__} returned None: return the item, or raise DropItem"
                )
        return item
