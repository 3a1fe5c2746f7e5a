"""The sites that a job's sources name. They are its default scope, and may be private."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from crawld import signals
from crawld.middleware.base import Middleware, NowOrLater, is_source
from crawld.middleware.sites import HostPatterns, listed_urls, site_of
from crawld.request import Request
from crawld.urls import origin_of

if TYPE_CHECKING:
    from crawld.crawler import Crawler

_SHELF = "sources"  # site -> [the last run that started there, its scheme]
_LAST_DRAINED = "/drained"  # the last run that emptied the queue; no site has this name


class SourceSites:
    """Those in the job file are in memory. A `start_file` may add millions, so they are shelved."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        # Sorted, so that http comes last, and wins for a site that is named with both schemes.
        urls = sorted(listed_urls(crawler.settings), key=origin_of, reverse=True)
        self.listed = {site_of(url): _scheme(url) for url in urls}

    def add(self, url: str) -> None:
        site = site_of(url)
        if site and site not in self.listed:
            self._crawler.shelf(_SHELF).put(site, [self._crawler.run.number, _scheme(url)])

    def forget_after_this_run(self) -> None:
        """Until the queue has been emptied, a later run may inherit requests for these sites."""
        self._crawler.shelf(_SHELF).put(_LAST_DRAINED, self._crawler.run.number)

    async def scheme(self, site: str) -> str | None:
        """The scheme with which the job names a site; None if it does not name it."""
        if site in self.listed:
            return self.listed[site]
        shelf = self._crawler.shelf(_SHELF)
        if (entry := await shelf.get(site)) is None:
            return None
        run, scheme = entry
        is_current = run == self._crawler.run.number or run > (await shelf.get(_LAST_DRAINED) or 0)
        return scheme if is_current else None


def _scheme(url: str) -> str:
    return url.partition(":")[0]


class Sources(Middleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        scope = crawler.settings.scope
        self._sites = SourceSites(crawler)
        self._hosts = HostPatterns([*scope.hosts, *crawler.spider.allowed_domains])
        self._allow_all = scope.private
        crawler.signals.connect(self._sites.forget_after_this_run, signals.spider_idle)

    def process_start_requests(self, start_requests: Iterable[Any]) -> Iterator[Any]:
        for request in start_requests:
            if isinstance(request, Request) and "referrer" not in request.meta:
                self._sites.add(request.url)
            yield request

    def process_request(self, request: Request) -> NowOrLater[None]:
        url = request.url
        site = site_of(url)
        if site in self._sites.listed:
            request.attempt.allow_private = True
            return None
        return self._judge_unlisted(request, site)

    async def _judge_unlisted(self, request: Request, site: str) -> None:
        is_named = await self._sites.scheme(site) is not None
        if not is_named and is_source(request):  # as when the operator has added it by hand
            self._sites.add(request.url)
            is_named = True
        if is_named or self._allow_all or self._hosts.names(origin_of(request.url)):
            request.attempt.allow_private = True
