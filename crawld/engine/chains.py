"""Middleware chains and item pipelines. A hook that a component lacks costs nothing."""

import inspect
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import is_dataclass
from functools import partial
from types import CoroutineType, MappingProxyType
from typing import Any

from crawld.engine.budget import room_for_outputs
from crawld.engine.runtime import TimeSlicer
from crawld.exceptions import CrawldError, Postpone
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.spider.base import PageError, Spider
from crawld.util.stopwatch import Stopwatch, name_of
from crawld.util.user_code import is_built_in, is_pending, settle

MAX_OUTPUTS = 500_000
_MAX_MARKS = 10_000

Hook = Callable[..., Any]


class Chains:
    """A job's three chains, to which its crawler adds the components."""

    def __init__(self, time_slicer: TimeSlicer, stopwatch: Stopwatch, *, copy_items: bool) -> None:
        self.downloader = DownloaderChain(stopwatch)
        self.spider = SpiderChain(time_slicer, stopwatch, copy_items=copy_items)
        self.pipelines = Pipelines(stopwatch)


def _timed_hook(
    stopwatch: Stopwatch, component: object, name: str, arguments: int, spider: Spider
) -> Hook | None:
    hook = _hook(component, name, arguments, spider)
    return stopwatch.timed(hook, name_of(getattr(component, name))) if hook else None


def _hook(component: object, name: str, arguments: int, spider: Spider) -> Hook | None:
    """The component's method of that name, with `spider` filled in if it takes one."""
    hook: Hook | None = getattr(component, name, None)
    if not hook or len(inspect.signature(hook).parameters) <= arguments:
        return hook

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

    def __init__(self, stopwatch: Stopwatch) -> None:
        self._hook = partial(_timed_hook, stopwatch)
        self._on_request: list[Hook] = []
        self._on_response: list[tuple[int, Hook]] = []  # each after its middleware's place
        self._on_exception: list[tuple[int, Hook]] = []
        self._length = 0

    def add(self, middleware: object, spider: Spider) -> None:
        place, self._length = self._length, self._length + 1
        if hook := self._hook(middleware, "process_request", 1, spider):
            self._on_request.append(hook)
        if hook := self._hook(middleware, "process_response", 2, spider):
            self._on_response.insert(0, (place, hook))
        if hook := self._hook(middleware, "process_exception", 2, spider):
            self._on_exception.insert(0, (place, hook))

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

    def __init__(self, time_slicer: TimeSlicer, stopwatch: Stopwatch, *, copy_items: bool) -> None:
        self.stopwatch = stopwatch
        self._hook = partial(_timed_hook, stopwatch)
        self._time_slicer = time_slicer
        self._copy_items = copy_items
        self._on_input: list[Hook] = []
        self._on_output: list[Hook] = []
        self._on_exception: list[Hook] = []
        self._on_start: list[Hook] = []

    def add(self, middleware: object, spider: Spider) -> None:
        if hook := self._hook(middleware, "process_spider_input", 1, spider):
            self._on_input.append(hook)
        if hook := self._hook(middleware, "process_spider_output", 2, spider):
            self._on_output.insert(0, hook)
        if hook := self._hook(middleware, "process_spider_exception", 2, spider):
            self._on_exception.insert(0, hook)
        if hook := _hook(middleware, "process_start_requests", 1, spider):
            self._on_start.insert(0, hook)

    async def process_input(self, response: Response) -> None:
        for hook in self._on_input:
            if (result := hook(response)) is not None and is_pending(result):
                await result

    async def collect(self, result: Any, outputs: list[Any]) -> None:
        """Adds what a callback or hook returned to `outputs`, which keeps it if that raises."""
        if is_pending(result):
            result = await result
        time_slicer = self._time_slicer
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
        await self._time_slicer.next_slice()
        await room_for_outputs(len(outputs))

    async def process_output(self, response: Response, outputs: list[Any]) -> list[Any]:
        for hook in self._on_output:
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
        for hook in self._on_exception:
            if (result := await settle(hook(response, error))) is not None:
                await self.collect(result, outputs)
                return True
        return False

    def process_start(self, requests: Iterable[Any]) -> Iterable[Any]:
        for hook in self._on_start:
            requests = hook(requests) if is_built_in(hook) else _around(hook, requests)
        return requests


def _around(hook: Hook, outputs: Iterable[Any]) -> Iterator[Any]:
    """Applies a user's hook, but hides from it the marks that built-in sources put among their
    requests: a PageError for a bad line, and a Deferred while they wait for a disk."""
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
    """Items go down the list."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        self._hook = partial(_timed_hook, stopwatch)
        self._on_item: list[Hook] = []
        self._on_open: list[Hook] = []
        self.closers: list[Hook] = []

    def add(self, pipeline: object, spider: Spider) -> None:
        if hook := self._hook(pipeline, "process_item", 1, spider):
            self._on_item.append(hook)
        if hook := _hook(pipeline, "open_spider", 0, spider):
            self._on_open.append(hook)
        if hook := _hook(pipeline, "close_spider", 0, spider):
            self.closers.insert(0, hook)

    async def open(self) -> None:
        for hook in self._on_open:
            await settle(hook())

    def __bool__(self) -> bool:
        return bool(self._on_item)

    async def process(self, item: Any) -> Any:
        for hook in self._on_item:
            if is_pending(item := hook(item)):
                item = await item
            if item is None:
                raise CrawldError(
                    f"{hook.__qualname__} returned None: return the item, or raise DropItem"
                )
        return item
