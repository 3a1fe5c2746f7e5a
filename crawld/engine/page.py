"""The way of one page: from its row in the queue, through the network and the spider, to the
transaction that is committed. `PageProcessor.process` is the place to start reading."""

import random
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crawld import signals
from crawld.engine import validators
from crawld.engine.budget import MemoryBudget, Share
from crawld.engine.chains import SpiderChain
from crawld.engine.collector import MAX_PAGE_BYTES, OutputCollector, content_of
from crawld.engine.context import BaseCrawler, as_failure, kind_of, log_error
from crawld.engine.coordinator import Coordinator
from crawld.engine.crash_marker import CrashedPages, label_of
from crawld.engine.fetch import Fetcher
from crawld.engine.overrides import Overrides
from crawld.engine.packing import pack, unpack
from crawld.engine.runtime import TimeSlicer
from crawld.engine.shelf import SpiderState
from crawld.engine.start_requests import note_start_result
from crawld.engine.transaction import PageTransaction
from crawld.exceptions import (
    CloseSpider,
    CrawldError,
    DownloadError,
    HostGivenUp,
    HttpError,
    IgnoreRequest,
    Postpone,
    describe,
)
from crawld.hosts.state import Host
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.url_patterns import found_in
from crawld.selector import tree_size
from crawld.spider.base import is_handled
from crawld.store.content import BLANK, ITEMS, LINKS, MORE
from crawld.store.records import CLOSED_HERE, NEXT_RUN, Queued, Result
from crawld.store.rules import TEMPORARY
from crawld.util.user_code import USER_ERRORS, as_error, is_panic

MAX_CAUSE_LENGTH = 500
# For so many runs in a row, a request waits for a host that gives no page at all. Then it fails.
_MOST_PUT_OFF = 5
_HOSTS_NAMED = 20


@dataclass(eq=False, repr=False)
class PageProcessor:
    """Fetches a page, calls its callback, and records what came of that in its transaction."""

    _crawler: BaseCrawler
    _coordinator: Coordinator
    _fetcher: Fetcher
    _chain: SpiderChain
    _collector: OutputCollector
    _spider_state: SpiderState
    _overrides: Overrides
    _crashed: CrashedPages
    _budget: MemoryBudget
    _time_slicer: TimeSlicer
    _close_run: Callable[[str], None]

    def __post_init__(self) -> None:
        self._stats = self._crawler.stats
        self._job_name = self._crawler.settings.name
        self._listed_keys = self._crawler.settings.secrets.listed

    def new_page(self, row: Queued, host: Host) -> PageTransaction:
        request = unpack(row.request, self._crawler.spider)
        name, kind = kind_of(request, self._crawler)
        meta = request.meta
        # Such a request is given anew by each run, and may hold what suits only this one.
        is_given_anew = request.is_start and request.dont_filter
        result = Result(
            row.id,
            row.fingerprint,
            request.url,
            name,
            "done",
            attempts=meta.get("retry_times", 0) + 1,
            referrer=meta.get("referrer"),
            request=None if is_given_anew else row.request,
            fields_hash=kind.fields_hash,
        )
        if reasons := meta.get("redirect_reasons"):
            result.is_hop = True
            result.by_temporary_redirect = any(_status(one) in TEMPORARY for one in reasons)
        return PageTransaction(
            result=result,
            row=row,
            request=request,
            host=host,
            kind=kind,
            share=Share(self._budget),
            label=label_of(row.fingerprint, request.url),
            inputs_hash=validators.inputs_hash(request, name, kind, self._crawler),
        )

    async def process(self, page: PageTransaction) -> None:
        """Fills in the transaction, or raises Postpone if the page must go back to its queue."""
        tree_size.account.set(page.share)
        try:
            await self._fetch_and_scrape(page)
        except CloseSpider as close:
            self._close(page, close)
        except BaseException as error:
            if not is_panic(error):
                raise
            await self._spider_error(page, as_error(error))
        self._conclude(page)

    async def _fetch_and_scrape(self, page: PageTransaction) -> None:
        request, result = page.request, page.result
        if (keys := self._listed_keys).names and keys.restore:
            await keys.restore(request)
            result.url, result.referrer = request.url, request.meta.get("referrer")
        if self._crashed.take_suspect(page.row.fingerprint):
            # Requeue with a random delay, so that kills from outside are not all blamed on this
            # page. They would tend to be, as the first page of a process is a slow one.
            now = self._crawler.reactor.seconds()
            request.not_before = now + random.uniform(0.1, 1)
            page.host.release(now)
            self._follow(page, request)
            return
        is_conditional = (
            page.inputs_hash is not None
            and not self._crawler.run.fresh
            and validators.make_conditional(request, page.row.validators, page.inputs_hash)
        )
        try:
            if refusal := self._refusal(page):
                page.host.release(self._crawler.reactor.seconds())
                raise refusal
            answer = await self._fetcher.fetch_queued(request, page.host, page.share)
            if isinstance(answer, Request):
                self._follow(page, answer)
                return
        except (Postpone, CloseSpider):
            raise
        except Exception as error:
            if not (isinstance(error, HostGivenUp) and self._put_off(page, error)):
                await self._handle_failure(page, error)
            return
        page.response, result.status = answer, answer.status
        if granted := page.share.for_body(len(answer.body)):  # it may have grown in decoding
            page.free_document(0)  # a middleware may have parsed it
            await granted
        await self._spider_state.before_callback(page)
        if is_conditional and answer.status == 304:
            await self._replay_links(page)
        else:
            await self._scrape(page, answer)

    def _refusal(self, page: PageTransaction) -> Exception | None:
        """Why a queued request is not to be fetched after all."""
        request, kinds = page.request, self._crawler.spider.page_kinds
        if cause := self._crashed.set_aside.get(page.row.fingerprint):
            return _SetAside(cause)
        if request.kind and kinds and request.kind not in kinds:
            return _Obsolete(f"the job no longer has the page kind {request.kind!r}")
        if isinstance(request.callback, str):
            return _Obsolete(f"the spider no longer has the method {request.callback!r}")
        blocked = self._overrides.blocked
        if blocked and any(found_in(pattern, request.url) for pattern in blocked):
            self._stats.inc_value("scheduler/blocked")
            return IgnoreRequest("blocked by the operator")
        return None

    def _follow(self, page: PageTransaction, request: Request) -> None:
        """Queues the request that has come in place of a response: another try, or a redirect."""
        result = page.result
        if request.fingerprint == page.row.fingerprint:
            self._collector.add_retry(request, page)
            result.outcome = "again"
        else:
            self._collector.add_request(request, page)
            reasons = request.meta.get("redirect_reasons")
            result.target, result.status = request.fingerprint, reasons and _status(reasons[-1])
            result.leads = True if page.kind.leads is None else page.kind.leads

    async def _scrape(self, page: PageTransaction, response: Response) -> None:
        try:
            await self._chain.process_input(response)
        except CloseSpider:
            raise
        except Exception as error:
            await self._handle_failure(page, error)
            return
        if page.inputs_hash:
            page.result.validators = validators.of_response(response, page.inputs_hash)
            page.keeps_links = page.result.validators is not None
        request = page.request
        callback: Any = request.callback or self._crawler.spider.parse
        callback = self._chain.stopwatch.timed_now(callback)
        await self._call(page, lambda: callback(response, **request.cb_kwargs))

    async def _replay_links(self, page: PageTransaction) -> None:
        """After a 304, follows the links that the page had when it was last read."""
        page.result.outcome = "unchanged"
        self._stats.inc_value("revisit/not_modified")
        links = await self._coordinator.call(self._coordinator.store.links, page.row.fingerprint)
        packed = validators.split_links(links) if links else []
        await self._call(page, lambda: (unpack(one, self._crawler.spider) for one in packed))

    async def _call(
        self, page: PageTransaction, callback: Callable[[], Any], handled: Exception | None = None
    ) -> None:
        """Adds a callback's output to the transaction. What it gave before raising is kept.

        An errback may raise the error that it was given, `handled`, again.
        """
        response = page.response
        outputs: list[Any] = []
        page.share.is_in_callback = True
        try:
            await self._chain.collect(callback(), outputs)
        except CloseSpider as close:
            self._close(page, close)
        except USER_ERRORS as error:
            if error is not handled:
                await self._spider_error(page, as_error(error), outputs)
        if response and page.result.outcome == "done" and self._is_empty(page, response, outputs):
            empty = DownloadError(f"HTTP {response.status} with an empty body", "empty")
            await self._handle_failure(page, empty)
            return
        try:
            self._note_links(page, [one for one in outputs if isinstance(one, Request)])
            if response:
                outputs = await self._chain.process_output(response, outputs)
        except CloseSpider:
            raise
        except Exception as error:
            await self._spider_error(page, error)
            return
        page.free_document(len(outputs))  # before the pipelines, which may be slow
        collector, time_slicer = self._collector, self._time_slicer
        for output in outputs:
            try:
                if type(output) is Request:  # most are, and need no coroutine
                    collector.add_request(output, page)
                else:
                    await collector.add(output, page)
            except CloseSpider as close:
                self._close(page, close)
            except Exception as error:
                await self._spider_error(page, error)
            if page.text_size > MAX_PAGE_BYTES:
                break  # it has failed, and so would each further output
            if time_slicer.spent():
                await time_slicer.next_slice()
                if granted := page.share.for_outputs(len(outputs), page.text_size):
                    await granted

    def _is_empty(self, page: PageTransaction, response: Response, outputs: list[Any]) -> bool:
        """Sums up in the result what the page gave. True if it has no body, and gave nothing."""
        result = page.result
        is_declared = result.content is not None  # by the callback, through `note_content`
        if result.content is None:
            tracking = self._crawler.settings.emit == "changes"
            result.content = content_of(outputs, response, tracking=tracking)
        if result.by_temporary_redirect and result.content.body is None:
            result.content = result.content._replace(body=zlib.crc32(response.body))
        if (response.body and not response.body.isspace()) or page.has_used_engine:
            return False
        if result.content.gave & (ITEMS | LINKS | MORE) or response.status >= 300:
            return False
        if is_declared:
            return bool(result.content.gave & BLANK)
        return page.request.method == "GET" and not is_handled(response, self._crawler.spider)

    def _note_links(self, page: PageTransaction, requests: list[Request]) -> None:
        result = page.result
        if result.outcome == "done":
            result.leads = bool(page.kind.leads or requests or result.leads)
        if page.keeps_links:
            packed = [pack(request, self._crawler.spider) for request in requests]
            result.links = validators.join_links(packed)
        for request in requests:
            request.meta["referrer"] = page.request.url
            request.is_start = False

    def _conclude(self, page: PageTransaction) -> None:
        """Gives the page its final outcome, and counts it."""
        request, result = page.request, page.result
        if page.has_used_engine:
            # The callback called `crawl()` or `download()`. A 304 would skip that: store no ETag.
            result.validators = None
        if page.error and result.outcome in ("done", "unchanged"):
            self._fail(page, CrawldError(page.error))
            result.outcome = "flawed"
        if page.response:
            self._stats.inc_value("page_count")
            page.response = page.response.replace()  # lets go of the parsed document
        elif result.outcome == "failed":
            self._stats.inc_value("unanswered_count")
        if request.is_start:
            # A page that has crashed the process costs that page alone, as a callback's error does.
            answered = bool(page.response) or page.row.fingerprint in self._crashed.set_aside
            note_start_result(self._crawler.run, request, result, answered=answered)
        if request.is_start and request.meta.get("repeats"):
            # What is new on a start page goes before the queue that the run has inherited.
            for _, candidate in page.offers:
                candidate.priority += not candidate.repeats
        elif page.response and result.outcome != "failed":
            page.host.last_served[self._job_name] = self._crawler.run.number
        if page.close_reason is not None and result.outcome in ("done", "unchanged"):
            # The spider may have closed the run over a ban, so the page does not count as done.
            # It is not left in the queue either, where it would end the next run at once.
            _set_cause(result, f"{CLOSED_HERE}: {page.close_reason}")
            result.outcome = "flawed" if page.response else "failed"

    # When something goes wrong

    def _close(self, page: PageTransaction, close: CloseSpider) -> None:
        page.close_reason = close.reason
        self._close_run(close.reason)

    def _put_off(self, page: PageTransaction, error: HostGivenUp) -> bool:
        """Leaves the request for the next run, if there is reason to think that it gets further."""
        request, host, run = page.request, page.host, self._crawler.run
        times = request.meta.get("put_off_times", 0) + 1
        if host.last_served.get(self._job_name) == run.number:
            times = 1
        elif (
            request.is_start or times > _MOST_PUT_OFF or run.pass_start_of(host.name) == run.number
        ):
            return False
        meta = {key: value for key, value in request.meta.items() if key != "retry_times"}
        later = request.replace(meta=meta | {"put_off_times": times})
        later.not_before = NEXT_RUN
        self._follow(page, later)
        self._stats.inc_value("scheduler/put_off")
        if error.is_outage:
            self._stats.inc_value("scheduler/put_off/outage")
        if len(causes := run.notes.setdefault("put_off", {})) < _HOSTS_NAMED:
            causes[host.name] = error.cause
        return True

    async def _handle_failure(self, page: PageTransaction, error: Exception) -> None:
        """For a page that has not reached its callback. Calls its errback instead."""
        request, result = page.request, page.result
        if isinstance(error, HttpError):
            page.response, result.status = error.response, error.response.status
        if isinstance(error, IgnoreRequest) and not isinstance(error, HttpError):
            result.outcome, result.cause = "ignored", describe(error)[:MAX_CAUSE_LENGTH]
            self._crawler.log.debug("Ignored %s: %s", request.url, error)
        else:
            self._fail(page, error)
        if callable(errback := request.errback):
            await self._spider_state.before_callback(page)
            await self._call(page, lambda: errback(as_failure(error, request)), handled=error)

    async def _spider_error(
        self, page: PageTransaction, error: Exception, outputs: list[Any] | None = None
    ) -> None:
        """With `outputs`, a spider middleware may deal with the error, and add to them."""
        crawler, response, chain = self._crawler, page.response, self._chain
        try:
            if outputs is not None and response and await chain.recover(response, error, outputs):
                page.result.validators = None
                return
        except Exception as worse:
            error = worse
        self._stats.inc_value("spider_exceptions/count")
        self._stats.inc_value(f"spider_exceptions/{type(error).__name__}")
        failure = as_failure(error, page.request)
        crawler.signals.send(
            signals.spider_error, failure=failure, response=response, spider=crawler.spider
        )
        if page.result.outcome == "failed":
            log_error(crawler.log, error, f"The spider raised on {page.request.url}")
        else:
            self._fail(page, error)

    def _fail(self, page: PageTransaction, error: Exception) -> None:
        crawler, request, result = self._crawler, page.request, page.result
        result.outcome = "failed"
        _set_cause(result, describe(error))
        if isinstance(error, _SetAside):
            result.cause = str(error)  # in full, for its stack
        elif isinstance(error, _Obsolete):
            result.request = None
        elif isinstance(error, HostGivenUp) and result.attempts == 1:
            result.attempts = 0
        self._stats.inc_value("request_failed_count")
        if isinstance(error, HttpError | DownloadError | CrawldError):
            crawler.log.warning("Failed %s: %s", request.url, result.cause)
        else:
            log_error(crawler.log, error, f"Failed {request.url}")
        failure = as_failure(error, request)
        crawler.signals.send(
            signals.request_failed, request=request, failure=failure, spider=crawler.spider
        )


def _set_cause(result: Result, cause: str) -> None:
    result.cause = cause[:MAX_CAUSE_LENGTH].encode(errors="replace").decode()
    result.validators = None


def _status(reason: int | str) -> int:
    """The status of a redirect. A refresh is as temporary as a 302."""
    return reason if isinstance(reason, int) else 302


class _SetAside(CrawldError):
    """The page has hung or crashed the process, and this run leaves it alone."""


class _Obsolete(CrawldError):
    """The request cannot be fetched as it was queued, in this run or another."""
