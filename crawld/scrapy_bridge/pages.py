"""Turns a response or a failure into what the project's spider makes of it, for crawld to store."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

import scrapy
from itemadapter import is_item
from scrapy import exceptions as errors
from scrapy import signals
from scrapy.spidermiddlewares.httperror import HttpError as ScrapyHttpError

from crawld.engine.component import Crawler
from crawld.engine.context import as_failure
from crawld.exceptions import CrawldError, HttpError, IgnoreRequest, describe
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.scrapy_bridge import private
from crawld.scrapy_bridge.downloads import as_scrapy_error
from crawld.scrapy_bridge.envelopes import Envelopes, Exchange
from crawld.scrapy_bridge.hooks import receivers, send
from crawld.scrapy_bridge.items import Pipelines, plain
from crawld.scrapy_bridge.project import Project
from crawld.scrapy_bridge.replay import Replay
from crawld.scrapy_bridge.scraper import Scrape, SpiderChain
from crawld.scrapy_bridge.starts import Starts
from crawld.scrapy_bridge.tasks import in_task, start_task
from crawld.spider.base import PageError


@dataclass(slots=True)
class _Output:
    """What one page has given so far."""

    response: scrapy.http.Response | None
    requests: list[scrapy.Request] = field(default_factory=list)
    urls: set[str] = field(default_factory=set)  # of those that another with the URL would repeat
    ready: list[Any] = field(default_factory=list)  # in crawld's forms, and in the order given
    replay_lines: list[bytes] = field(default_factory=list)
    busy: set[asyncio.Task[None]] = field(default_factory=set)  # items still in a pipeline
    error: Exception | None = None


class Pages:
    """Its hooks are those of a crawld spider, and `admit` that of a spider middleware."""

    def __init__(
        self,
        crawler: Crawler,
        project: Project,
        envelopes: Envelopes,
        pipelines: Pipelines,
        replay: Replay,
    ) -> None:
        self._crawler = crawler
        self._project = project
        self._envelopes = envelopes
        self._pipelines = pipelines
        self._replay = replay
        self.chain = SpiderChain(project, crawler.stopwatch)
        self._items_at_once = project.crawler.settings.getint("CONCURRENT_ITEMS")
        self._drops_repeats_early = False

    def open(self) -> None:
        """Nine links in ten are repeats. If no code of the project's would see them on their way
        to the dupefilter, they are dropped before the middlewares, which halves a page's cost."""
        crawler = self._project.crawler
        listeners = receivers(crawler, signals.request_scheduled) + receivers(
            crawler, signals.request_dropped
        )
        self._drops_repeats_early = (
            self._envelopes.has_usual_fingerprints
            and all(layer.is_stock or not any(layer[:2]) for layer in self.chain.layers)
            and all(one.__module__.startswith("scrapy.") for one in listeners)
        )

    async def start(self) -> AsyncIterator[Any]:
        internals, notes = self._crawler.internals, self._crawler.run.notes
        outputs, items = self.chain.start(), 0
        starts = Starts(self._crawler)
        await starts.open()
        for position in count():
            output = _Output(None)
            # An item that an earlier process stored has been replayed, and is not to come twice.
            is_repeat = items < notes.get("scrapy_start_items", 0)
            if not await in_task(internals, self._next_start(outputs, output, is_repeat)):
                if position == 0:
                    self._crawler.log.warning("The spider has given no start requests")
                return
            if not output.requests:
                items += 1
                notes["scrapy_start_items"] = max(items, notes.get("scrapy_start_items", 0))
            given = next(self._finish(output), None)
            if isinstance(given, Request):
                starts.note(given, position)
            yield given  # even if it is None: the engine counts them to know where it was

    async def _next_start(
        self, outputs: AsyncIterator[Any], output: _Output, is_repeat: bool
    ) -> bool:
        try:
            given = await anext(outputs)
        except StopAsyncIteration:
            return False
        except errors.CloseSpider as close:
            self._close(close)
            return False
        if isinstance(given, scrapy.Request) or not is_repeat:
            await self._gather(output, lambda: given, with_middlewares=False)
        return True

    async def admit(self, response: Response) -> None:
        """Raises if a spider middleware refuses the response, as it does most error statuses."""
        exchange: Exchange = response.request.attempt.bridged
        assert exchange.response is not None
        try:
            self.chain.admit(exchange.response)
        except Exception as error:
            exchange.error = error
            if not exchange.request.errback:
                failure = as_failure(error)
                output = exchange.scraped = await self._scrape(exchange, lambda: failure)
                if output.ready or output.requests:
                    return
                exchange.scraped = None
            if isinstance(error, ScrapyHttpError):
                raise HttpError(response) from None
            if isinstance(error, errors.IgnoreRequest):
                raise IgnoreRequest(str(error) or "ignored by a spider middleware") from None
            raise

    async def parse(self, response: Response) -> Iterator[Any]:
        exchange: Exchange = response.request.attempt.bridged
        theirs = exchange.response
        assert theirs is not None and theirs.request is not None
        request = theirs.request
        callback = request.callback or private.default_callback(self._project.spider)
        if (stopwatch := self._crawler.stopwatch).is_on:
            name = f"{type(self._project.spider).__name__}.{response.request.kind or 'parse'}"
            callback = stopwatch.timed(callback, name)
        output = exchange.scraped or await self._scrape(
            exchange, lambda: callback(theirs, **request.cb_kwargs)
        )
        return self._finish(output)

    async def errback(self, envelope: Request, cause: Exception) -> Iterator[Any]:
        exchange: Exchange | None = envelope.attempt.bridged
        if exchange is None:  # one of crawld's middlewares has stopped it, as robots.txt does
            try:
                exchange = envelope.attempt.bridged = self._envelopes.unwrap(envelope)
            except CrawldError:
                return iter(())
        errback = exchange.request.errback
        if errback is None or (exchange.response is not None and exchange.error is None):
            return iter(())
        failure = as_failure(exchange.error or as_scrapy_error(cause))
        failure.request = exchange.request  # type: ignore[attr-defined]
        output = await self._scrape(exchange, lambda: errback(failure))
        if output.error is failure.value:
            output.error = None
        return self._finish(output)

    async def _scrape(self, exchange: Exchange, callback: Callable[[], Any]) -> _Output:
        output = _Output(exchange.response)
        work = self._gather(
            output, callback, with_middlewares=exchange.response is not None, handled=exchange.error
        )
        try:
            await in_task(self._crawler.internals, work)
        except Exception as error:
            output.error = error
        return output

    async def _gather(
        self,
        output: _Output,
        callback: Callable[[], Any],
        *,
        with_middlewares: bool,
        handled: Exception | None = None,
    ) -> None:
        """Runs in an asyncio task."""
        scrape = Scrape(
            self.chain.layers if with_middlewares else [],
            output.response,
            partial(self._is_new, output)
            if with_middlewares and self._drops_repeats_early
            else None,
            lambda given: self._take(given, output),
        )
        try:
            await scrape.run(callback)
            if output.busy:
                await asyncio.gather(*output.busy)
        finally:
            for task in output.busy:
                task.cancel()
            if output.response is not None:
                private.forget_selector(output.response)
        for error in scrape.errors:
            if isinstance(error, errors.CloseSpider):
                self._close(error)
            elif error is not handled:
                output.error = output.error or error
                send(
                    self._project.crawler,
                    signals.spider_error,
                    failure=as_failure(error),
                    response=output.response,
                )

    def _is_new(self, output: _Output, given: Any) -> bool:
        if not isinstance(given, scrapy.Request) or not _is_known_by_url(given):
            return True
        if (url := given.url.partition("#")[0]) in output.urls:
            self._crawler.stats.inc_value("dupefilter/filtered")
            return False
        return bool(self._crawler.internals.unseen((url,)))

    def _take(self, given: Any, output: _Output) -> Awaitable[None] | None:
        if isinstance(given, scrapy.Request):
            output.requests.append(given)
            if _is_known_by_url(given):
                output.urls.add(given.url.partition("#")[0])
            return None
        if given is None:
            return None
        if self._replay.wants_given and (line := self._replay.line_for(given, output.response)):
            output.replay_lines.append(line)
        output.ready.append(None)
        work = self._process(given, output, len(output.ready) - 1)
        if not self._pipelines.may_wait:
            return work
        output.busy.add(start_task(self._crawler.internals, work))
        return self._make_room(output) if len(output.busy) >= self._items_at_once else None

    async def _make_room(self, output: _Output) -> None:
        done, output.busy = await asyncio.wait(output.busy, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()

    async def _process(self, item: Any, output: _Output, place: int) -> None:
        item = await self._pipelines.process(item, output.response)
        if item is None or isinstance(item, PageError):
            output.ready[place] = item
        elif not is_item(item):
            output.ready[place] = PageError(
                f"got {type(item).__name__}, which is not an item or a request"
            )
        else:
            try:
                output.ready[place] = plain(item)
            except Exception as error:  # of a field's serializer
                output.ready[place] = PageError(f"an item was not stored: {describe(error)}")
            if self._replay.wants_final and (line := self._replay.line_for(item, output.response)):
                output.replay_lines.append(line)

    def _finish(self, output: _Output) -> Iterator[Any]:
        """Requests are pickled last, since a callback may still add to what they carry."""
        self._replay.store(output.replay_lines)
        yield from (one for one in output.ready if one is not None)
        is_from_the_web = output.response is not None and output.response.url.startswith("http")
        for request in output.requests:
            if is_from_the_web and request.url.lower().startswith("file:"):
                yield PageError(f"a web page may not lead to a local file, {request.url[:200]}")
            elif envelope := self._envelopes.schedule(request):
                yield envelope
        if output.error:
            raise output.error

    def _close(self, close: errors.CloseSpider) -> None:
        self._crawler.internals.close_and_drop_queue(str(close.reason or "cancelled"))


def _is_known_by_url(request: scrapy.Request) -> bool:
    is_plain = request.method == "GET" and not (request.dont_filter or request.body)
    return is_plain and not ("verbatim_url" in request.meta or "allow_offsite" in request.meta)
