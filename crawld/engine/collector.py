"""Turns what a spider gives into the requests and items of a transaction."""

import dataclasses
import hashlib
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from pathlib import PurePath
from typing import Any

import orjson

from crawld import signals
from crawld.engine.chains import Pipelines
from crawld.engine.commit import Committer
from crawld.engine.context import BaseCrawler, as_failure, log_error
from crawld.engine.dupefilter import Dupefilter
from crawld.engine.transaction import Transaction
from crawld.exceptions import CloseSpider, CrawldError, DropItem, describe
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.urls import is_web
from crawld.spider.base import PageError, PageKind
from crawld.store.content import EMPTY_LIST, LINKS, MORE, NO_VALUE, Content, summarize
from crawld.store.records import ADDED_FIELDS, Item
from crawld.util.clock import iso_time, wall_time
from crawld.util.user_code import USER_ERRORS

MAX_PAGE_BYTES = 256 * 2**20
_NO_KIND = PageKind()
_OURS = frozenset(ADDED_FIELDS)


class OutputCollector:
    """Takes requests through the dupefilter, and items through the pipelines."""

    def __init__(
        self,
        crawler: BaseCrawler,
        dupefilter: Dupefilter,
        pipelines: Pipelines,
        committer: Committer,
    ) -> None:
        self._crawler = crawler
        self._dupefilter = dupefilter
        self._pipelines = pipelines
        self._committer = committer
        self._job_name = crawler.settings.name

    async def add(self, output: Any, transaction: Transaction) -> None:
        if isinstance(output, Request):
            self.add_request(output, transaction)
        elif isinstance(output, PageError):
            transaction.error = transaction.error or output.cause
        elif output is not None:
            await self._add_item(output, transaction)

    def add_request(self, request: Request, transaction: Transaction) -> None:
        if not is_web(request.url):
            self._crawler.stats.inc_value("scheduler/not_http")
        elif candidate := self._dupefilter.candidate(request):
            _count_text(transaction, len(candidate.request))
            transaction.offers.append((request, candidate))

    def add_retry(self, request: Request, transaction: Transaction) -> None:
        """Another try of the transaction's own page, which the dupefilter has no say in."""
        transaction.offers.append((request, self._dupefilter.describe(request, unfiltered=True)))

    def submit(self, transaction: Transaction) -> None:
        """Hands a complete transaction to the next commit."""
        self._committer.submit(transaction)
        for request, _ in transaction.offers:
            self._dupefilter.remember(request)

    async def _add_item(self, item: Any, transaction: Transaction) -> None:
        crawler = self._crawler
        fields = _fields_of(item)
        about = {"item": item, "response": transaction.response, "spider": crawler.spider}
        try:
            if self._pipelines:
                fields = _fields_of(item := await self._pipelines.process(item))
            self._store(item, fields, transaction)
        except DropItem as drop:
            crawler.log.debug("Dropped an item: %s", drop)
            crawler.signals.send(signals.item_dropped, exception=drop, **about)
        except CloseSpider:
            raise
        except USER_ERRORS as error:
            transaction.error = transaction.error or f"an item was not stored: {describe(error)}"
            source = transaction.response.url if transaction.response else "the spider"
            log_error(crawler.log, error, f"An item from {source} was not stored")
            crawler.signals.send(signals.item_error, failure=as_failure(error), **about)

    def _store(self, item: Any, fields: dict[str, Any], transaction: Transaction) -> None:
        crawler = self._crawler
        result = transaction.result
        ours = {
            "_url": result and result.url,
            "_kind": result and result.kind,
            "_job": self._job_name,
            "_run": crawler.run.number,
            "_fetched": iso_time(wall_time(crawler.reactor)),
        }
        # Copied, because orjson leaves each result in a buffer of several kilobytes.
        stored = Item(bytes(memoryview(_dump(record := fields | ours))))
        _count_text(transaction, len(stored.line))
        if crawler.settings.emit == "changes":
            self._identify(stored, fields, transaction)
        elif result and (key := crawler.spider.page_kinds.get(result.kind, _NO_KIND).key):
            stored.identity = _by_key(result.kind, key, fields)
        transaction.items.append((record if isinstance(item, dict | Mapping) else item, stored))
        if result:
            result.items.append(stored)
            for name, value in fields.items():
                filled = value not in NO_VALUE
                result.filled[str(name)] = result.filled.get(str(name), 0) + filled

    def _identify(self, item: Item, fields: dict[str, Any], transaction: Transaction) -> None:
        kind = transaction.result.kind if transaction.result else ""
        page_kind = self._crawler.spider.page_kinds.get(kind, self._crawler.default_kind)
        item.digest = _digest(page_kind.compared(fields))
        if identity := _by_key(kind, page_kind.key, fields):
            item.identity, item.movable = identity, True
        elif transaction.result and not transaction.items:
            item.identity = f"{transaction.result.fingerprint} {kind}"
        else:
            # An item with no key and no URL of its own is identified by its content.
            item.identity, item.movable = _digest([kind, item.digest]), True
        if transaction.items and not (first := transaction.items[0][1]).movable:
            first.identity, first.movable = _digest([kind, first.digest]), True


def _count_text(transaction: Transaction, size: int) -> None:
    transaction.text_size += size
    if transaction.text_size > MAX_PAGE_BYTES:
        raise CrawldError(f"one page gave more than {MAX_PAGE_BYTES:,} bytes of items and requests")


def _by_key(kind: str, key: tuple[str, ...], fields: dict[str, Any]) -> str:
    """Empty unless the item has a value for its key."""
    values = [fields.get(name) for name in key]
    return _digest([kind, key, values]) if any(value is not None for value in values) else ""


def content_of(outputs: list[Any], response: Response, *, tracking: bool) -> Content:
    """For a callback that does not say itself what it has found, as a job file's kinds do."""
    request, found = response.request, []
    links: dict[int, list[str]] = {LINKS: [], MORE: []}
    for output in outputs:
        if isinstance(output, Request):
            is_alike = (output.callback, output.kind) == (request.callback, request.kind)
            links[MORE if is_alike else LINKS].append(output.url)
        elif output is not None and not isinstance(output, PageError):
            with suppress(CrawldError):  # it is refused, with the reason, when it is stored
                fields = _fields_of(output).items()
                found.append({str(name): _if_read(value, response) for name, value in fields})
    gave = sum(bit for bit, urls in links.items() if urls)
    if not (gave or found or response.is_html):
        gave = EMPTY_LIST
    return summarize(
        found, gave, (links[LINKS] or links[MORE]) if tracking else None, response.body
    )


def _if_read(value: Any, response: Response) -> Any:
    is_url = isinstance(value, str) and value == response.url
    return value if value not in NO_VALUE and not is_url else None


def _fields_of(item: Any) -> dict[str, Any]:
    if type(item) is dict and _OURS.isdisjoint(item):
        return item
    if isinstance(item, Mapping):
        fields = item
    elif dataclasses.is_dataclass(item) and not isinstance(item, type):
        fields = dataclasses.asdict(item)
    elif hasattr(item, "model_dump"):
        fields = item.model_dump(mode="json")
    else:
        raise CrawldError(
            f"got {type(item).__name__}; a spider may give requests, dicts and dataclasses"
        )
    return {name: value for name, value in fields.items() if name not in _OURS}


def _plain(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, Decimal | PurePath):
        return str(value)
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, bytes):
        return value.decode()
    raise TypeError


def _dump(value: Any, options: int = 0) -> bytes:
    return orjson.dumps(value, _plain, orjson.OPT_NON_STR_KEYS | options)


def _digest(value: Any) -> str:
    return hashlib.blake2b(_dump(value, orjson.OPT_SORT_KEYS), digest_size=16).hexdigest()
