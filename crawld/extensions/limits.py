"""`[limits]`: ends a run early, or leaves some hosts for later. The next run gets the queue."""

from dataclasses import dataclass
from math import inf

from crawld.engine.component import Crawler
from crawld.exceptions import NotConfigured
from crawld.extensions.base import Extension
from crawld.http.request import Request
from crawld.http.urls import host_of
from crawld.store.records import NEXT_RUN
from crawld.util.clock import Alarm

_RECHECK_SECONDS = 0.25


class Limits(Extension):
    """Ends a run that has reached a limit, with the reason that Scrapy would give."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        limits = self._limits = crawler.settings.limits
        counted = {
            "closespider_pagecount": ("page_count", limits.pages),
            "closespider_itemcount": ("item_scraped_count", limits.items),
            "closespider_errorcount": ("request_failed_count", limits.errors),
        }
        self._counted = [(reason, key, most) for reason, (key, most) in counted.items() if most]
        if not self._counted and not limits.time:
            raise NotConfigured
        self._alarm = Alarm(crawler.reactor, lambda: self._end("closespider_timeout"))
        crawler.internals.add_brake(self._may_reach_limit)

    def spider_opened(self) -> None:
        self.engine_resumed()
        self._check()

    def engine_resumed(self) -> None:
        if self._limits.time:
            elapsed = self.stats.get_value("elapsed_time_seconds", 0)
            self._alarm.set(max(0, self._limits.time - elapsed))

    def engine_paused(self) -> None:
        self._alarm.cancel()

    def spider_closed(self) -> None:
        self._alarm.cancel()

    def page_finished(self) -> None:
        self._check()

    def item_scraped(self) -> None:
        self._check()

    def _may_reach_limit(self) -> bool:
        """Assumes that each page in flight will give one item, so that no limit is overshot."""
        internals, limits, count = self.crawler.internals, self._limits, self.stats.get_value
        pages = count("page_count", 0) + internals.in_flight
        items = count("item_scraped_count", 0) + internals.uncommitted_items + internals.in_flight
        if not internals.in_flight:
            self._check()  # in a fleet, it may be other nodes' pages that reach a limit
        return bool(pages >= (limits.pages or inf) or items >= (limits.items or inf))

    def _check(self) -> None:
        for reason, key, most in self._counted:
            if self.stats.get_value(key, 0) >= most:
                self._end(reason)

    def _end(self, reason: str) -> None:
        self.crawler.engine.close_spider(reason=reason)


@dataclass(slots=True)
class _Share:
    """How many of a host's pages this run has fetched, and how many are in flight."""

    used: int
    in_flight: int = 0


class HostQuota(Extension):
    """Enforces `pages_per_host`: a host that has had its share waits for the next run."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if not (most := crawler.settings.limits.pages_per_host):
            raise NotConfigured
        self._most = most
        self._shelf = crawler.shelf("host_quota")
        self._busy: dict[str, _Share] = {}
        self._admitted: set[Request] = set()

    async def process_request(self, request: Request) -> Request | None:
        if request.attempt.is_direct:
            return None
        host = host_of(request.url)
        run, used = await self._shelf.get(host) or (0, 0)
        share = self._busy.get(host) or _Share(used if run == self.crawler.run.number else 0)
        if share.used + share.in_flight < self._most:
            self._busy[host] = share
            share.in_flight += 1
            self._admitted.add(request)
            return None
        # A request in flight may fail or redirect and so free its place: then check again soon.
        later = request.replace()
        soon = self.crawler.reactor.seconds() + _RECHECK_SECONDS
        later.not_before = soon if share.in_flight else NEXT_RUN
        return later

    def page_finished(self, request: Request, response: object) -> None:
        if request not in self._admitted:
            return
        self._admitted.remove(request)
        host = host_of(request.url)
        share = self._busy[host]
        share.in_flight -= 1
        if response is not None:
            share.used += 1
            self._shelf.put(host, (self.crawler.run.number, share.used))
        if not share.in_flight:
            del self._busy[host]
