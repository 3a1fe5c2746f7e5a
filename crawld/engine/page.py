"""The way of one request, from the queue to its fact."""

import random
import re
import zlib
from collections.abc import Callable
from typing import Any

from crawld import signals
from crawld.engine import validators
from crawld.engine.chains import SpiderChain
from crawld.engine.collector import OutputCollector, as_failure, content_of, log_error
from crawld.engine.commit import Committer
from crawld.engine.context import Context
from crawld.engine.crash_marker import label_of
from crawld.engine.fetch import Transfers
from crawld.engine.packing import pack, unpack
from crawld.engine.start_requests import StartLog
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
from crawld.spider.base import is_handled
from crawld.store.content import BLANK, ITEMS, LINKS, MORE
from crawld.store.records import CLOSED_HERE, NEXT_RUN, Queued, Result
from crawld.store.rules import TEMPORARY
from crawld.util.user_code import USER_ERRORS, as_error, is_panic

MAX_CAUSE_LENGTH = 500
# For so many runs in a row, a request waits for a host that gives no page at all. Then it fails.
_MOST_PUT_OFF = 5
_HOSTS_NAMED = 20
_EMPTY = "HTTP {} with an empty body"


class PageProcessor:
    """What the visits of one run share."""

    chain: SpiderChain

    def __init__(
        self,
        context: Context,
        transfers: Transfers,
        harvest: OutputCollector,
        committer: Committer,
        close: Callable[[str], object],
    ) -> None:
        self.context = context
        self.transfers = transfers
        self.harvest = harvest
        self.committer = committer
        self.close = close
        self.starts = StartLog(context)
        self.listed_keys = context.job.secrets.listed
        self.served = f"served {context.job.name}"  # a note on a host: the last run that got a page
        self.blocked: list[re.Pattern[str]] = []
        self.suspect = ""  # the fingerprint of the page in hand at the last crash
        self.set_aside: dict[str, str] = {}  # by fingerprint: how the page has killed the process


class Visit:
    def __init__(self, shared: PageProcessor, row: Queued) -> None:
        self._shared = shared
        self._context = context = shared.context
        self._row = row
        self.request = request = unpack(row.request, context.spider)
        name, self._kind = context.kind_of(request)
        meta = request.meta
        # Such a request is given anew by each run, and may hold what suits only this one.
        given_anew = request.is_start and request.dont_filter
        self.result = Result(
            row.id,
            row.fingerprint,
            request.url,
            name,
            "done",
            attempts=meta.get("retry_times", 0) + 1,
            referrer=meta.get("referrer"),
            request=None if given_anew else row.request,
            fields_hash=self._kind.fields_hash,
        )
        if reasons := meta.get("redirect_reasons"):
            self.result.is_hop = True
            self.result.by_temporary_redirect = any(_status(one) in TEMPORARY for one in reasons)
        self.fact = PageTransaction(row, self.result, label=label_of(row.fingerprint, request.url))
        self._circumstances = validators.circumstances(request, name, self._kind, context)
        self._closed_with: str | None = None

    async def run(self, host: Host) -> None:
        """Fills in the fact, or raises Postpone."""
        try:
            await self._visit(host)
        except CloseSpider as close:
            self._close_run(close)
        except BaseException as error:
            if not is_panic(error):
                raise
            await self._spider_error(as_error(error), None)
        result, fact = self.result, self.fact
        if fact.acts_aside:
            result.validators = None
        if fact.flaw and result.outcome in ("done", "unchanged"):
            self._fail(CrawldError(fact.flaw))
            result.outcome = "flawed"
        if fact.response:
            self._context.stats.inc_value("page_count")
            fact.size += len(fact.response.body)
            fact.response = fact.response.replace()  # lets go of the parsed document
        elif result.outcome == "failed":
            self._context.stats.inc_value("unanswered_count")
        if self.request.is_start:
            self._shared.starts.note(self.request, result, answered=fact.response is not None)
        if self.request.is_start and self.request.meta.get("repeats"):
            for _, candidate in fact.offers:
                candidate.priority += not candidate.repeats  # news goes before the backlog
        elif fact.response and result.outcome != "failed":
            host.notes[self._shared.served] = self._context.run.number
        if self._closed_with is not None and result.outcome in ("done", "unchanged"):
            # Not done, for it may have been a ban; not queued, or it would end each run at once.
            self._note_cause(f"{CLOSED_HERE}: {self._closed_with}")
            result.outcome = "flawed" if fact.response else "failed"

    def _close_run(self, close: CloseSpider) -> None:
        self._closed_with = close.reason
        self._shared.close(close.reason)

    async def _visit(self, host: Host) -> None:
        request = self.request
        if (keys := self._shared.listed_keys).names and keys.restore:
            await keys.restore(request)
            self.result.url, self.result.referrer = request.url, request.meta.get("referrer")
        if self._shared.suspect == self._row.fingerprint:
            # The first page of a process is slow, so kills from outside would keep finding this
            # one. It goes to the back, and comes up at a moment that nothing can be in step with.
            self._shared.suspect = ""
            request.not_before = self._context.reactor.seconds() + random.uniform(0.1, 1)
            host.release(self._context.reactor.seconds())
            self._follow(request)
            return
        conditional = (
            self._circumstances is not None
            and not self._context.run.fresh
            and validators.make_conditional(request, self._row.validators, self._circumstances)
        )
        try:
            answer = await self._shared.transfers.fetch_reserved(request, host, self._screen)
            if isinstance(answer, Request):
                self._follow(answer)
                return
        except (Postpone, CloseSpider):
            raise
        except Exception as error:
            if not (isinstance(error, HostGivenUp) and self._put_off(error, host)):
                await self._handle_failure(error)
            return
        self.fact.response, self.result.status = answer, answer.status
        await self._shared.committer.state.enter(self.fact)
        if conditional and answer.status == 304:
            await self._replay_links(answer)
        else:
            await self._scrape(answer)

    def _put_off(self, error: HostGivenUp, host: Host) -> bool:
        """Leaves the request for the next run, if there is reason to think that it gets further."""
        context, request, run = self._context, self.request, self._context.run
        times = request.meta.get("put_off_times", 0) + 1
        if host.notes.get(self._shared.served) == run.number:
            times = 1
        elif (
            request.is_start or times > _MOST_PUT_OFF or run.pass_start_of(host.name) == run.number
        ):
            return False
        meta = {key: value for key, value in request.meta.items() if key != "retry_times"}
        later = request.replace(meta=meta | {"put_off_times": times})
        later.not_before = NEXT_RUN
        self._follow(later)
        context.stats.inc_value("scheduler/put_off")
        if error.is_outage:
            context.stats.inc_value("scheduler/put_off/outage")
        if len(causes := run.notes.setdefault("put_off", {})) < _HOSTS_NAMED:
            causes[host.name] = error.cause
        return True

    def _screen(self) -> None:
        request, kinds = self.request, self._context.spider.page_kinds
        if cause := self._shared.set_aside.get(self._row.fingerprint):
            raise _SetAside(cause)
        if request.kind and kinds and request.kind not in kinds:
            raise _Unfit(f"the job no longer has the page kind {request.kind!r}")
        if isinstance(request.callback, str):
            raise _Unfit(f"the spider no longer has the method {request.callback!r}")
        blocked = self._shared.blocked
        if blocked and any(pattern.search(request.url) for pattern in blocked):
            self._context.stats.inc_value("scheduler/blocked")
            raise IgnoreRequest("blocked by the operator")

    def _follow(self, request: Request) -> None:
        """A middleware has answered with a request: another try, or a redirect."""
        if request.fingerprint == self._row.fingerprint:
            self._shared.harvest.add_retry(request, self.fact)
            self.result.outcome = "again"
        else:
            self._shared.harvest.add_request(request, self.fact)
            result, reasons = self.result, request.meta.get("redirect_reasons")
            result.target, result.status = request.fingerprint, reasons and _status(reasons[-1])
            result.leads = True if self._kind.leads is None else self._kind.leads

    async def _scrape(self, response: Response) -> None:
        shared, request, result = self._shared, self.request, self.result
        try:
            await shared.chain.admit(response)
        except CloseSpider:
            raise
        except Exception as error:
            await self._handle_failure(error)
            return
        if self._circumstances:
            result.validators = validators.of_response(response, self._circumstances)
            self.fact.keeps_links = result.validators is not None
        callback: Any = request.callback or self._context.spider.parse
        await self._call(lambda: callback(response, **request.cb_kwargs))

    async def _replay_links(self, response: Response) -> None:
        context = self._context
        self.result.outcome = "unchanged"
        context.stats.inc_value("revisit/not_modified")
        links = await context.thread.call(context.store.links, self._row.fingerprint)
        packed = validators.split_links(links) if links else []
        await self._call(lambda: (unpack(one, context.spider) for one in packed))

    async def _handle_failure(self, error: Exception) -> None:
        request = self.request
        if isinstance(error, HttpError):
            self.fact.response, self.result.status = error.response, error.response.status
        if isinstance(error, IgnoreRequest) and not isinstance(error, HttpError):
            self.result.outcome, self.result.cause = "ignored", describe(error)[:MAX_CAUSE_LENGTH]
            self._context.log.debug("Ignored %s: %s", request.url, error)
        else:
            self._fail(error)
        errback = request.errback
        if callable(errback):
            await self._shared.committer.state.enter(self.fact)
            await self._call(lambda: errback(as_failure(error, request)), handled=error)

    async def _call(self, callback: Callable[[], Any], handled: Exception | None = None) -> None:
        """Harvests a callback. What it gave before raising is kept."""
        chain, response = self._shared.chain, self.fact.response
        outputs: list[Any] = []
        try:
            await chain.collect(callback(), outputs)
        except CloseSpider as close:
            self._close_run(close)
        except USER_ERRORS as error:
            if error is not handled:
                await self._spider_error(as_error(error), outputs)
        if response and self.result.outcome == "done" and self._is_empty(response, outputs):
            await self._handle_failure(DownloadError(_EMPTY.format(response.status), "empty"))
            return
        try:
            self._note_requests([one for one in outputs if isinstance(one, Request)])
            if response:
                outputs = await chain.filter(response, outputs)
        except CloseSpider:
            raise
        except Exception as error:
            await self._spider_error(error, None)
            return
        harvest, time_slicer = self._shared.harvest, self._context.runtime.time_slicer
        for output in outputs:
            try:
                if type(output) is Request:  # most are, and need no coroutine
                    harvest.add_request(output, self.fact)
                else:
                    await harvest.add(output, self.fact)
            except CloseSpider as close:
                self._close_run(close)
            except Exception as error:
                await self._spider_error(error, None)
            if time_slicer.spent():
                await time_slicer.turn()

    def _is_empty(self, response: Response, outputs: list[Any]) -> bool:
        """Notes what the page gave. True if it has no body, and gave nothing."""
        context, result, request = self._context, self.result, self.request
        is_declared = result.content is not None
        if result.content is None:
            result.content = content_of(outputs, response, tracking=context.job.emit == "changes")
        if result.by_temporary_redirect and result.content.body is None:
            result.content = result.content._replace(body=zlib.crc32(response.body))
        if (response.body and not response.body.isspace()) or self.fact.acts_aside:
            return False
        if result.content.gave & (ITEMS | LINKS | MORE) or response.status >= 300:
            return False
        if is_declared:
            return bool(result.content.gave & BLANK)
        return request.method == "GET" and not is_handled(response, context.spider)

    def _note_requests(self, requests: list[Request]) -> None:
        if self.result.outcome == "done":
            self.result.leads = bool(self._kind.leads or requests or self.result.leads)
        if self.fact.keeps_links:
            packed = [pack(request, self._context.spider) for request in requests]
            self.result.links = validators.join_links(packed)
        for request in requests:
            request.meta["referrer"] = self.request.url
            request.is_start = False

    async def _spider_error(self, error: Exception, outputs: list[Any] | None) -> None:
        context, response = self._context, self.fact.response
        try:
            chain = self._shared.chain
            if outputs is not None and response and await chain.recover(response, error, outputs):
                self.result.validators = None
                return
        except Exception as worse:
            error = worse
        context.stats.inc_value("spider_exceptions/count")
        context.stats.inc_value(f"spider_exceptions/{type(error).__name__}")
        failure = as_failure(error, self.request)
        context.signals.send(
            signals.spider_error, failure=failure, response=response, spider=context.spider
        )
        if self.result.outcome == "failed":
            log_error(context, error, f"The spider raised on {self.request.url}")
        else:
            self._fail(error)

    def _note_cause(self, cause: str) -> None:
        self.result.cause = cause[:MAX_CAUSE_LENGTH].encode(errors="replace").decode()
        self.result.validators = None

    def _fail(self, error: Exception) -> None:
        context, request, result = self._context, self.request, self.result
        result.outcome = "failed"
        self._note_cause(describe(error))
        if isinstance(error, _SetAside):
            result.cause = str(error)  # in full, for its stack
        elif isinstance(error, _Unfit):
            result.request = None
        elif isinstance(error, HostGivenUp) and result.attempts == 1:
            result.attempts = 0
        context.stats.inc_value("request_failed_count")
        if isinstance(error, HttpError | DownloadError | CrawldError):
            context.log.warning("Failed %s: %s", request.url, result.cause)
        else:
            log_error(context, error, f"Failed {request.url}")
        failure = as_failure(error, request)
        context.signals.send(
            signals.request_failed, request=request, failure=failure, spider=context.spider
        )


def _status(reason: int | str) -> int:
    """A refresh is as temporary as a 302."""
    return reason if isinstance(reason, int) else 302


class _SetAside(CrawldError):
    """The page has hung or crashed the process, and this run leaves it alone."""


class _Unfit(CrawldError):
    """The request cannot be fetched as it was queued, in this run or another."""
