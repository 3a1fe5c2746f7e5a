"""Takes items through the project's pipelines and signals, and makes plain data of them."""

import asyncio
import base64
import inspect
from collections import deque
from collections.abc import Iterable, Mapping
from datetime import date, time
from enum import Enum
from numbers import Integral
from typing import Any

import scrapy
from itemadapter import ItemAdapter, is_item
from scrapy import signals as scrapy_signals
from scrapy.exceptions import DropItem
from scrapy.http import Response
from twisted.python.failure import Failure

from crawld import signals
from crawld.engine.component import Crawler
from crawld.engine.context import as_failure
from crawld.exceptions import describe
from crawld.scrapy_bridge.hooks import Hook, hook_of, send_and_wait
from crawld.scrapy_bridge.project import Project
from crawld.scrapy_bridge.stats import ITEM_COUNT
from crawld.scrapy_bridge.tasks import start_task
from crawld.spider.base import PageError
from crawld.util.user_code import is_pending, settle

_ATOMS = frozenset({str, float, bool, type(None)})
_JSON_INTEGERS = range(-(2**63), 2**64)


class Pipelines:
    """The project's item pipelines."""

    def __init__(self, crawler: Crawler, project: Project) -> None:
        self._crawler = crawler
        self._project = project
        self._on_item: list[Hook] = []
        self.may_wait = False  # whether any has been seen to await something

    def _hooks(self, name: str, *arguments: str) -> list[Hook]:
        spider, stopwatch = self._project.spider, self._crawler.stopwatch
        found = (
            hook_of(one, name, arguments, spider, stopwatch) for one in self._project.pipelines
        )
        return [hook for hook in found if hook]

    async def open(self) -> None:
        self._on_item = self._hooks("process_item", "item")
        methods = (getattr(one, "process_item", None) for one in self._project.pipelines)
        self.may_wait = any(map(inspect.iscoroutinefunction, methods))
        await self._call_all(self._hooks("open_spider"))

    async def close(self) -> None:
        await self._call_all(self._hooks("close_spider")[::-1])

    async def _call_all(self, hooks: list[Hook]) -> None:
        """Each has its turn, whatever the others raise."""

        async def call(hook: Hook) -> None:
            await settle(hook())

        tasks = [start_task(self._crawler.internals, call(hook)) for hook in hooks]
        for result in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result

    async def process(self, item: Any, response: Response | None, *, quiet: bool = False) -> Any:
        """The item as the pipelines leave it; None if it is dropped; or a PageError."""
        last = item
        try:
            for hook in self._on_item:
                if is_pending(item := hook(item)):
                    self.may_wait = True
                    item = await item
                # Many a last pipeline forgets to return the item, which Scrapy does not mind.
                last = last if item is None else item
        except DropItem as drop:
            await self._send(scrapy_signals.item_dropped, last, response, exception=drop)
            if not quiet:
                self._note_drop(last, drop)
            return None
        except Exception as error:
            failure: Failure = as_failure(error)
            await self._send(scrapy_signals.item_error, last, response, failure=failure)
            self._crawler.log.error("A pipeline raised: %s", describe(error), exc_info=error)
            self._crawler.stats.inc_value("item_error_count")
            return PageError(f"an item was not stored: {describe(error)}")
        self._crawler.stats.inc_value(ITEM_COUNT)
        await self._send(scrapy_signals.item_scraped, item, response)
        return last

    async def _send(
        self, signal: object, item: Any, response: Response | None, **more: Any
    ) -> None:
        project = self._project
        await send_and_wait(
            project.crawler, signal, item=item, response=response, spider=project.spider, **more
        )

    def _note_drop(self, item: Any, drop: DropItem) -> None:
        crawler = self._crawler
        crawler.log.debug("Dropped an item: %s", drop)
        crawler.signals.send(
            signals.item_dropped,
            item=item,
            response=None,
            exception=drop,
            spider=crawler.spider,
        )


def plain(value: Any) -> Any:
    """A copy of an item that JSON can hold, with its fields' serializers applied.

    A project that stores its items itself may leave anything in them, such as MongoDB's ids.
    """
    if type(value) in _ATOMS or (type(value) is int and value in _JSON_INTEGERS):
        return value
    if isinstance(value, list | tuple | deque):
        return [plain(one) for one in value]
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=repr)
    if type(value) is not dict and is_item(value):
        fields = ItemAdapter(value)
        return {name: _serialized(fields, name) for name in fields}
    if isinstance(value, Mapping):
        return {name: plain(one) for name, one in value.items()}
    return _plain_scalar(value)


def _serialized(fields: ItemAdapter, name: str) -> Any:
    serializer = fields.get_field_meta(name).get("serializer")
    return plain(serializer(fields[name]) if serializer else fields[name])


def _plain_scalar(value: Any) -> Any:
    if isinstance(value, date | time | Enum):
        return value
    if isinstance(value, Integral):
        return int(value) if int(value) in _JSON_INTEGERS else str(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return base64.b64encode(value).decode()
    if isinstance(value, scrapy.Request):
        return f"<{type(value).__name__} {value.method} {value.url}>"
    if isinstance(value, Response):
        return f"<{type(value).__name__} {value.status} {value.url}>"
    # What text cannot stand for, such as a generator or an array, fails its page with the reason.
    cls: Any = type(value)
    has_text = cls.__str__ is not object.__str__ and not issubclass(cls, Iterable)
    return str(value) if has_text or isinstance(value, str) else value
