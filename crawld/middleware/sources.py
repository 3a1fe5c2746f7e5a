"""The sites that a job's sources name. They are its default scope, and may be private."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from twisted.internet.defer import Deferred

from crawld import signals
from crawld.exceptions import CrawldError
from crawld.http.request import Request
from crawld.http.sites import HostPatterns, listed_urls, site_of
from crawld.http.urls import origin_of
from crawld.middleware.base import Middleware, NowOrLater, is_source
from crawld.util.waiting import Once

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

_SHELF = "sources"  # site -> [the last run that started there, its scheme]
_LAST_DRAINED = "/drained"  # the last run that emptied the queue; no site has this name
_SURVEYED = "/surveyed"  # the run and the sources for which every site has been shelved

_surveys: WeakKeyDictionary[Crawler, Once] = WeakKeyDictionary()  # one for all middlewares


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
        scheme = await self.shelved_scheme(site)
        if scheme is None:
            while await self._crawler.shelf(_SHELF).get(_SURVEYED) != self._edition():
                await _surveys.setdefault(self._crawler, Once()).do(_SURVEYED, self._survey)
            return await self.shelved_scheme(site)
        return scheme

    async def shelved_scheme(self, site: str) -> str | None:
        shelf = self._crawler.shelf(_SHELF)
        if (entry := await shelf.get(site)) is None:
            return None
        run, scheme = entry
        is_current = run == self._crawler.run.number or run > (await shelf.get(_LAST_DRAINED) or 0)
        return scheme if is_current else None

    def _edition(self) -> list[Any]:
        return [self._crawler.run.number, self._job_hash]

    @cached_property
    def _job_hash(self) -> str:
        return self._crawler.settings.crawl_hash

    async def _survey(self) -> None:
        """Start URLs are drawn late, yet a link to the site of one is in scope from the first."""
        crawler = self._crawler
        if not crawler.engine.describe()["start_requests_done"]:
            with suppress(CrawldError):  # it is reported when the URLs are drawn
                await self._add_all(vars(crawler.spider)["_source_urls"]())
        crawler.shelf(_SHELF).put(_SURVEYED, self._edition())

    async def _add_all(self, urls: Iterable[str | Deferred[None]]) -> None:
        last_site = ""
        for url in urls:
            if isinstance(url, Deferred):
                await url
                # A key that is not cached waits behind the store's commits, so none pile up.
                await self._crawler.shelf(_SHELF).get(f"/{last_site}")
            elif site_of(url) != last_site:
                self.add(url)
                last_site = site_of(url)


async def read_listed(crawler: Crawler, take: Callable[[str], bool]) -> None:
    """Gives `take` the URLs of `start_urls` and `start_file`, for as long as it returns true."""
    # An error is reported when the URLs are drawn.
    with suppress(CrawldError), closing(vars(crawler.spider)["_source_urls"]()) as urls:
        for url in urls:
            if isinstance(url, Deferred):
                await url
            elif not take(url):
                break


async def first_listed(crawler: Crawler, count: int) -> list[str]:
    urls: list[str] = []

    def take(url: str) -> bool:
        urls.append(url)
        return len(urls) < count

    await read_listed(crawler, take)
    return urls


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
        if is_source(request) and await self._sites.shelved_scheme(site) is None:
            self._sites.add(request.url)  # as when the operator has added it by hand
        is_allowed = self._allow_all or self._hosts.names(origin_of(request.url))
        if is_allowed or await self._sites.scheme(site):
            request.attempt.allow_private = True
