"""Drops the requests that were offered lately, and describes the rest to the store, which has the
last word on repeats (see `store.rules`)."""

import zlib
from collections.abc import Iterable
from datetime import timedelta
from math import inf
from typing import Any

import orjson

from crawld import signals
from crawld.config.schedule import parse_duration
from crawld.engine.context import BaseCrawler, kind_of
from crawld.engine.packing import pack
from crawld.exceptions import CrawldError
from crawld.http.request import OWN_FINGERPRINT, Request, Revisit
from crawld.http.urls import host_of
from crawld.spider.base import PageKind
from crawld.store.records import Candidate
from crawld.util.clock import wall_time

# For each of two generations. A URL takes about 100 bytes besides its text.
_CACHE_BYTES = 8 * 2**20
_DISMISSED_URLS = 2000
_PRIORITY_LIMIT = 2**31 - 2  # one short of what a store holds, since a link may be raised by one
# Runs do not begin to the second, and a day may have 23 hours. Without some slack, a page with
# revisit = "1d" would just miss every other daily run.
_SLACK_SHARE, _MOST_SLACK = 0.1, 7200


class Dupefilter:
    """A bounded cache of this run's URLs, which spares the store most repeats."""

    def __init__(self, crawler: BaseCrawler) -> None:
        self._crawler = crawler
        self._recent: set[str] = set()
        self._older: set[str] = set()
        self._recent_bytes = 0
        self._dismissed: set[str] = set()

    def unseen(self, urls: Iterable[str]) -> list[str]:
        """Those that are not known to have been offered in this run."""
        listed = list(urls)
        if self._crawler.signals.has_handlers(signals.request_dropped):
            return listed
        recent, older, dismissed = self._recent, self._older, self._dismissed
        unseen = [url for url in listed if url not in recent and url not in older]
        if repeats := len(listed) - len(unseen):
            self._crawler.stats.inc_value("dupefilter/filtered", repeats)
        if not (dismissed and unseen):
            return unseen
        # Up to the slash that ends a normalized URL's host, which is past that of "https://".
        wanted = [
            url
            for url in unseen
            if url[: url.find("/", 8)] not in dismissed and url not in dismissed
        ]
        if unwanted := len(unseen) - len(wanted):
            self._crawler.stats.inc_value("offsite/filtered", unwanted)
        return wanted

    def dismiss(self, url: str) -> None:
        """`url` may be an origin, which stands for all its URLs."""
        if len(self._dismissed) >= _DISMISSED_URLS:
            self._dismissed.clear()
        self._dismissed.add(url)

    def forget_dismissed(self) -> None:
        self._dismissed.clear()

    def candidate(self, request: Request) -> Candidate | None:
        """None for a request that is known to be a repeat."""
        is_known = request.url in self._recent or request.url in self._older
        has_shortcut = is_known and _is_its_url(request) and not _insists(request)
        if has_shortcut and not self.unseen((request.url,)):
            return None
        return self.describe(request, unfiltered=request.dont_filter)

    def describe(self, request: Request, *, unfiltered: bool) -> Candidate:
        name, kind = kind_of(request, self._crawler)
        if request.revisit is not None:
            request.revisit = _as_revisit(request.revisit)
        revisit = self._revisit(request, kind)
        candidate = Candidate(
            request.fingerprint,
            request.url,
            host_of(request.url),
            name,
            pack(request, self._crawler.spider),
            priority=request.priority and _within_limits(request.priority),
            due=request.not_before,
            fields_hash=kind.fields_hash,
            leads=kind.leads,
            stale_before=self._stale_before(revisit),
            revisit_leaders=revisit == "auto",
            insists=_insists(request),
            unfiltered=unfiltered,
            changed_at=request.changed_at,
        )
        if self._crawler.is_declarative:
            carried = request.cb_kwargs.get("carried")
            if kind.arguments:
                own = request.meta.get("args", {})
                carried = [carried, [own.get(name, usual) for name, usual in kind.arguments]]
            candidate.carried = zlib.crc32(orjson.dumps(carried)) if carried else 0
        if request.is_start and request.revisit is None:
            candidate.is_start = True
            if request.meta.get("repeats"):
                candidate.repeats, candidate.priority = True, _PRIORITY_LIMIT
        return candidate

    def remember(self, request: Request) -> None:
        """Call it only once the request is in a batch: later pages will count on that."""
        if not _is_its_url(request):
            return
        self._recent.add(request.url)
        self._recent_bytes += 100 + len(request.url)
        if self._recent_bytes > _CACHE_BYTES:
            self._older, self._recent, self._recent_bytes = self._recent, set(), 0

    def _revisit(self, request: Request, kind: PageKind) -> Revisit:
        job = self._crawler.settings
        revisit: Revisit | None = request.revisit
        if revisit is None:
            revisit = "always" if request.is_start else kind.revisit
        if revisit is None:
            revisit = job.revisit
        return "always" if revisit == "auto" and job.emit == "changes" else revisit

    def _stale_before(self, revisit: Revisit) -> float:
        if isinstance(revisit, str):
            return inf if revisit == "always" else 0
        return wall_time(self._crawler.reactor) - revisit + min(revisit * _SLACK_SHARE, _MOST_SLACK)


def _as_revisit(value: Any) -> Any:
    if value in ("auto", "always", "never"):
        return value
    try:
        return parse_duration(value.total_seconds() if isinstance(value, timedelta) else value)
    except ValueError:
        raise CrawldError(
            f'revisit must be "auto", "always", "never" or a duration such as "7d", not {value!r}'
        ) from None


def _within_limits(priority: float) -> int:
    return max(-_PRIORITY_LIMIT, min(int(priority), _PRIORITY_LIMIT))


def _insists(request: Request) -> bool:
    return request.is_start or request.revisit is not None or request.changed_at is not None


def _is_its_url(request: Request) -> bool:
    """Whether its URL alone decides if it is a repeat."""
    is_plain = request.method == "GET" and not request.body and not request.dont_filter
    return is_plain and OWN_FINGERPRINT not in request.meta
