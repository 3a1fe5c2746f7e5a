"""Puts Scrapy's requests in crawld's queue.

An envelope is the crawld request that stands for a Scrapy request. It has the URL, method and
priority that the engine needs, and in its `meta` a pickle of the whole request.
"""

import hashlib
import secrets
from dataclasses import dataclass
from itertools import count
from types import MethodType
from typing import Any
from urllib.parse import quote
from weakref import WeakValueDictionary

import scrapy
from scrapy import signals as scrapy_signals
from scrapy.dupefilters import RFPDupeFilter
from scrapy.exceptions import IgnoreRequest
from scrapy.utils.request import RequestFingerprinter

from crawld import signals
from crawld.engine.component import Crawler
from crawld.exceptions import CrawldError
from crawld.http.request import OWN_FINGERPRINT, Request
from crawld.http.urls import is_web, normalize
from crawld.scrapy_bridge import private
from crawld.scrapy_bridge.hooks import send
from crawld.scrapy_bridge.pickles import Pickles, Unpicklable
from crawld.scrapy_bridge.project import Project

# The engine queues only web URLs, so data:, file: and their kin go under this one.
NOT_ON_THE_WEB = "http://scrapy.invalid/"
MAX_LIVE_REQUESTS = 100_000
MAX_LIVE_BYTES = 64 * 2**20  # by the size of their pickles
_MAX_PICKLE_BYTES = 800_000  # in JSON, beside the rest of an envelope
_MAX_BODY_BYTES = 16 * 1024  # a longer one is in the pickle alone

# Keys of an envelope's meta.
_CALLBACK = "scrapy_callback"  # as `crawld try --kind` asks for
_PICKLE, _TOKEN, _UNSTORED = "scrapy", "scrapy_token", "scrapy_unstored"
# What crawld's middlewares read, under the names that Scrapy's use or that a redirect passes on.
_SHARED_KEYS = (
    *("dont_obey_robotstxt", "dont_retry", "max_retry_times", "proxy", "handle_httpstatus_all"),
    *("any_host", "checks_host", "dont_check_blocked", "ignore_error_body"),
)
_IMMUTABLE = str | bytes | int | float | None  # with subclasses: the text of a link is one


@dataclass(slots=True, weakref_slot=True, eq=False)
class Exchange:
    """A Scrapy request, and what has become of it."""

    request: scrapy.Request
    is_prepared: bool = False  # the downloader middlewares have passed it
    response: scrapy.http.Response | None = None
    error: Exception | None = None
    scraped: Any = None  # what a spider middleware made of an error, until the engine asks


class Envelopes:
    """Wraps and unwraps requests, and keeps those alive whose objects others may share."""

    def __init__(self, crawler: Crawler, project: Project, pickles: Pickles) -> None:
        self._crawler = crawler
        self._project = project
        self._pickles = pickles
        dupefilter = type(project.dupefilter)
        self.has_own_filter = dupefilter.request_seen is not RFPDupeFilter.request_seen
        self.has_usual_fingerprints = dupefilter is RFPDupeFilter and (
            type(project.crawler.request_fingerprinter) is RequestFingerprinter
        )
        self._tokens = map(f"{secrets.token_hex(4)}.{{}}".format, count())
        # An envelope holds its exchange until the store has taken it, so a repeat frees its own.
        self._live: WeakValueDictionary[str, Exchange] = WeakValueDictionary()
        self._queued: dict[str, tuple[Exchange, int]] = {}
        self._queued_bytes = 0
        self._has_warned = False
        crawler.signals.connect(self._keep, signals.request_scheduled)

    def schedule(self, request: scrapy.Request) -> Request | None:
        """None if a signal handler or the project's dupefilter refuses it."""
        project = self._project
        if send(
            project.crawler, scrapy_signals.request_scheduled, (IgnoreRequest,), request=request
        ):
            return None
        if (
            self.has_own_filter
            and not request.dont_filter
            and project.dupefilter.request_seen(request)
        ):
            self._crawler.stats.inc_value("dupefilter/filtered")
            send(project.crawler, scrapy_signals.request_dropped, request=request)
            return None
        return self.wrap(request)

    def wrap(self, request: scrapy.Request) -> Request:
        envelope = self._address(request)
        meta = envelope.meta
        try:
            text = self._pickles.as_text(self._pickles.dump(request))
            if len(text) > _MAX_PICKLE_BYTES // 6 and len(ascii(text)) * 1.5 > _MAX_PICKLE_BYTES:
                raise Unpicklable(f"it takes {len(text):,} bytes")
            meta[_PICKLE] = text
        except Unpicklable as error:
            meta[_UNSTORED] = str(error)[:300]
        if _UNSTORED in meta or self._may_share_objects(request):
            self._lend(envelope, Exchange(request))
        return envelope

    def wrap_direct(self, exchange: Exchange) -> Request:
        """For a download that passes the queue by, and so needs no pickle."""
        envelope = self._address(exchange.request)
        self._lend(envelope, exchange)
        return envelope

    def unwrap(self, envelope: Request) -> Exchange:
        """Raises CrawldError for a request that is lost to a restart or an edit."""
        meta = envelope.meta
        if (exchange := self._live.get(meta.get(_TOKEN, ""))) is None:
            exchange = Exchange(self._load(envelope))
        changes: dict[str, Any] = {}
        if address_of(exchange.request) != envelope.url and not exchange.is_prepared:
            changes["url"] = envelope.url.partition("#")[0]  # as `drop_params` does
        if "redirect_again" in meta:  # after a ban page, its hops must not count as repeats
            changes["dont_filter"] = True
        if name := meta.get(_CALLBACK):
            changes["callback"] = getattr(self._project.spider, name)
        if changes:
            exchange.request = exchange.request.replace(**changes)
        request = exchange.request
        if "retry_times" in meta:
            request.meta["retry_times"] = meta["retry_times"]
        elif "scrapy_retry" in meta:  # the store has given a failed page its tries back
            request.meta.pop("retry_times", None)
        return exchange

    def is_direct(self, envelope: Request) -> bool:
        return envelope.attempt.is_direct and _TOKEN in envelope.meta

    def release(self, envelope: Request) -> None:
        if kept := self._queued.pop(envelope.meta.get(_TOKEN, ""), None):
            self._queued_bytes -= kept[1]

    def fingerprint(self, request: scrapy.Request) -> str:
        """As the project has it, in the 40 hex digits of the store."""
        project = self._project
        if isinstance(project.dupefilter, RFPDupeFilter):
            own = str(project.dupefilter.request_fingerprint(request))
        else:
            own = project.crawler.request_fingerprinter.fingerprint(request).hex()
        return own if self.has_usual_fingerprints else _digest(own)

    def _address(self, request: scrapy.Request) -> Request:
        """An envelope with nothing in it yet."""
        theirs, body = request.meta, request.body
        meta = {key: theirs[key] for key in _SHARED_KEYS if key in theirs}
        meta = {key: value for key, value in meta.items() if isinstance(value, str | int)}
        if isinstance(statuses := theirs.get("handle_httpstatus_list"), list | tuple):
            meta["handle_httpstatus_list"] = list(statuses)
        envelope = Request(
            address_of(request),
            errback=request.errback and "errback",
            method=request.method,
            body=body if len(body) <= _MAX_BODY_BYTES else b"",
            meta=meta,
            priority=request.priority,
            dont_filter=request.dont_filter or self.has_own_filter,
            kind=self._kind_of(request),
        )
        is_local = envelope.url.startswith(NOT_ON_THE_WEB)
        if is_local:
            envelope.meta.update(any_host=True, dont_obey_robotstxt=True)
        if request.dont_filter:
            # A page of its own in the store. Otherwise, from the second run on, a start URL would
            # make a link to itself a repeat, and that link may have another callback.
            envelope.meta[OWN_FINGERPRINT] = _digest(f"{self.fingerprint(request)} unfiltered")
        elif body or is_local or "verbatim_url" in theirs or not self.has_usual_fingerprints:
            envelope.meta[OWN_FINGERPRINT] = self.fingerprint(request)
        return envelope

    def _kind_of(self, request: scrapy.Request) -> str:
        callback = private.rule_callback(self._project.spider, request) or "parse"
        return callback if isinstance(callback, str) else getattr(callback, "__name__", "callback")

    def _may_share_objects(self, request: scrapy.Request) -> bool:
        """Several requests often carry one item, which each of their callbacks adds to."""
        values = [*request.meta.values(), *request.cb_kwargs.values()]
        return not all(isinstance(one, _IMMUTABLE) for one in values) or not all(
            one is None or (isinstance(one, MethodType) and self._pickles.is_shared(one.__self__))
            for one in (request.callback, request.errback)
        )

    def _lend(self, envelope: Request, exchange: Exchange) -> None:
        envelope.meta[_TOKEN] = token = next(self._tokens)
        envelope.attempt.bridged = self._live[token] = exchange

    def _keep(self, request: Request) -> None:
        meta = request.meta
        token = meta.get(_TOKEN)
        if not token or token in self._queued or (exchange := self._live.get(token)) is None:
            return
        size = len(meta.get(_PICKLE, ""))
        is_full = len(self._queued) >= MAX_LIVE_REQUESTS or self._queued_bytes >= MAX_LIVE_BYTES
        if _UNSTORED in meta or not is_full:
            self._queued[token] = exchange, size
            self._queued_bytes += size
        elif not self._has_warned:
            self._has_warned = True
            self._crawler.log.warning(
                "Too many requests wait with objects in their meta or cb_kwargs; further ones "
                "get copies of those objects, and no longer share them"
            )

    def _load(self, envelope: Request) -> scrapy.Request:
        meta = envelope.meta
        if _UNSTORED in meta:
            raise CrawldError(
                f"the request did not outlast its process, since it cannot be stored "
                f"({meta[_UNSTORED]})"
            )
        if _PICKLE not in meta:  # crawld's own, as for robots.txt, or the operator's
            return scrapy.Request(
                envelope.url,
                method=envelope.method,
                body=envelope.body,
                headers=dict(envelope.headers.items()),
                meta=meta | {"allow_offsite": True},
            )
        try:
            request: scrapy.Request = self._pickles.load(meta[_PICKLE])
        except Unpicklable as error:
            raise CrawldError(
                f"the stored request no longer loads, as after an edit or an upgrade ({error})"
            ) from None
        # A CrawlSpider's request names its rule by number, which may now be another's.
        is_of_a_rule = "rule" in request.meta and _CALLBACK not in meta
        if is_of_a_rule and envelope.kind != self._kind_of(request):
            raise CrawldError(
                f"the spider's rules have changed since it was queued for {envelope.kind}"
            )
        return request


def address_of(request: scrapy.Request) -> str:
    """The URL of a request's envelope."""
    url = request.url.partition("#")[0]
    try:
        if is_web(normal := normalize(url)):
            return normal
    except ValueError:
        pass  # it fails as a page, with the reason
    return normalize(NOT_ON_THE_WEB + quote(url[:500], safe=""))


def _digest(text: str) -> str:
    return hashlib.sha1(text.encode(errors="replace"), usedforsecurity=False).hexdigest()
