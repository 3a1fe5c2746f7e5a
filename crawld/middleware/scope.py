"""Which sites and URLs a job may fetch: the sites of its sources, `[scope]`, and depth."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from twisted.internet.defer import Deferred

from crawld import signals
from crawld.config import Job
from crawld.engine.component import Crawler
from crawld.exceptions import CrawldError, DownloadError, IgnoreRequest
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.sites import HostPatterns, site_of
from crawld.http.url_patterns import found_in
from crawld.http.urls import normalize, origin_of
from crawld.masking import host_in
from crawld.middleware.base import Middleware, NowOrLater, is_source
from crawld.util.waiting import Once

_PATTERN_IN_HOST = re.compile(r"[^/]*/*[^/?#]*\{")
_SHELF = "sources"  # site -> [the last run that had a start URL there, its scheme]
# Two more keys of that shelf. No site begins with a slash.
_LAST_EMPTIED = "/drained"  # the last run that emptied the queue
_SCANNED = "/surveyed"  # the run and crawl_hash for which every start URL has been read

_scans: WeakKeyDictionary[Crawler, Once] = WeakKeyDictionary()  # shared by a run's middlewares


def listed_urls(job: Job) -> list[str]:
    """The source URLs in the job file, except those with a range or date in their host."""
    urls = list(job.source_urls)
    if job.login:
        urls.append(job.login.url)
    return [normalize(url) for url in urls if not _PATTERN_IN_HOST.match(url)]


def site_patterns(job: Job) -> dict[re.Pattern[str], str]:
    """The source URLs that `listed_urls` leaves out, each under a regex for its sites."""
    patterns = {}
    for url in filter(_PATTERN_IN_HOST.match, job.source_urls):
        pieces = re.split(r"\{[^{}]*\}", host_in(url).removeprefix("www."))
        patterns[re.compile(r"[\w-]+".join(map(re.escape, pieces)))] = url
    return patterns


class SourceSites:
    """The sites of a job's sources, which are its default scope.

    Those in the job file are in `listed`. A `start_file` or a spider may add millions more, so
    those are kept on a shelf.
    """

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
        """Called once the queue is empty. Until then, a later run may need the stored sites."""
        self._crawler.shelf(_SHELF).put(_LAST_EMPTIED, self._crawler.run.number)

    async def scheme(self, site: str) -> str | None:
        """The scheme with which the job names a site; None if it does not name it."""
        if site in self.listed:
            return self.listed[site]
        scheme = await self.stored_scheme(site)
        if scheme is None:
            while await self._crawler.shelf(_SHELF).get(_SCANNED) != self._scan_version():
                await _scans.setdefault(self._crawler, Once()).do(_SCANNED, self._scan_start_urls)
            return await self.stored_scheme(site)
        return scheme

    async def stored_scheme(self, site: str) -> str | None:
        shelf = self._crawler.shelf(_SHELF)
        if (entry := await shelf.get(site)) is None:
            return None
        run, scheme = entry
        is_current = run == self._crawler.run.number or run > (await shelf.get(_LAST_EMPTIED) or 0)
        return scheme if is_current else None

    def _scan_version(self) -> list[Any]:
        return [self._crawler.run.number, self._job_hash]

    @cached_property
    def _job_hash(self) -> str:
        return self._crawler.settings.crawl_hash

    async def _scan_start_urls(self) -> None:
        """Stores the site of every start URL.

        The engine reads start URLs only as the queue runs low, but a link to the site of any of
        them is in scope from the first page.
        """
        crawler = self._crawler
        if not crawler.internals.start_requests_done:
            with suppress(CrawldError):  # the engine reports it when it reads that far
                await self._add_all(vars(crawler.spider)["_source_urls"]())
        crawler.shelf(_SHELF).put(_SCANNED, self._scan_version())

    async def _add_all(self, urls: Iterable[str | Deferred[None]]) -> None:
        last_site = ""
        for url in urls:
            if isinstance(url, Deferred):
                await url
                # Reading an uncached key waits for the store, so unsaved sites cannot pile up.
                await self._crawler.shelf(_SHELF).get(f"/{last_site}")
            elif site_of(url) != last_site:
                self.add(url)
                last_site = site_of(url)


async def read_listed(crawler: Crawler, take: Callable[[str], bool]) -> None:
    """Gives `take` the URLs of `start_urls` and `start_file`, for as long as it returns true."""
    # The engine reports any error when it reads that far.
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
    """Records the sites of start requests, and lets requests to them reach private addresses."""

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
        return self._check_unlisted(request, site)

    async def _check_unlisted(self, request: Request, site: str) -> None:
        if is_source(request) and await self._sites.stored_scheme(site) is None:
            self._sites.add(request.url)  # as when the operator has added it by hand
        is_allowed = self._allow_all or self._hosts.names(origin_of(request.url))
        # The URLs of `start_from` were scraped, so a page may have chosen them.
        job = self.crawler.settings
        are_scraped = job.start_from and not (job.start_file or job.spider)
        if is_allowed or (not are_scraped and await self._sites.scheme(site)):
            request.attempt.allow_private = True


class Scope(Middleware):
    """Keeps a crawl to its hosts, and to `allow` and `deny`. It checks links and redirects."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        scope = crawler.settings.scope
        self._allow, self._deny = scope.allow, scope.deny
        self._has_patterns = bool(scope.allow or scope.deny)
        # A plug-in may rewrite some links to a foreign site into links that are in scope. If there
        # is one, an offsite link is dismissed by its URL, and not along with its whole origin.
        self._has_plug_ins = bool(crawler.settings.middlewares or crawler.settings.extensions)
        self._sources = SourceSites(crawler)
        self._hosts: HostPatterns | None = None  # None: the sites of the job's sources
        self._setting = "[scope] hosts"
        if scope.hosts:
            self._hosts = HostPatterns(scope.hosts)
        elif domains := crawler.spider.allowed_domains:
            self._hosts = HostPatterns(domains, with_subdomains=True)
            self._setting = "the spider's allowed_domains"

    async def process_spider_output(self, response: Response, result: list[Any]) -> list[Any]:
        kept = []
        for output in result:
            if isinstance(output, Request) and not output.meta.get("any_host"):
                if not (self._is_named(output.url) or await self._is_stored_source(output.url)):
                    self.crawler.stats.inc_value("offsite/filtered")
                    url = output.url
                    self.crawler.internals.dismiss(url if self._has_plug_ins else origin_of(url))
                    continue
                if self._has_patterns and not self._is_wanted(output.url):
                    self.crawler.stats.inc_value("scope/filtered")
                    continue
            kept.append(output)
        return kept

    def process_request(self, request: Request) -> NowOrLater[None]:
        if request.meta.get("any_host"):
            return None
        if is_source(request) or self._is_named(request.url):
            self._check_patterns(request)
            return None
        return self._check_host(request)

    def _is_named(self, url: str) -> bool:
        if self._hosts is None:
            return site_of(url) in self._sources.listed
        return self._hosts.matches(origin_of(url))

    async def _is_stored_source(self, url: str) -> bool:
        return self._hosts is None and await self._sources.scheme(site_of(url)) is not None

    def _is_denied(self, url: str) -> bool:
        return any(found_in(pattern, url) for pattern in self._deny)

    def _is_wanted(self, url: str) -> bool:
        is_allowed = not self._allow or any(found_in(pattern, url) for pattern in self._allow)
        return is_allowed and not self._is_denied(url)

    async def _check_host(self, request: Request) -> None:
        url, site = request.url, site_of(request.url)
        logging_in = request.meta.get("logging_in")
        if await self._is_stored_source(url) or (logging_in and site in self._sources.listed):
            self._check_patterns(request)
            return
        self.crawler.stats.inc_value("offsite/filtered")
        if not (logging_in or _is_start_or_its_redirect(request)):
            raise IgnoreRequest(f"{site} is out of scope")
        hosts = ", ".join(f'"{one}"' for one in self._hosts_with(request))
        cause = f"{_first_url(request)} leads to {url}, which is out of scope"
        if self._hosts is None and not self.crawler.settings.start_file:
            raise DownloadError(f"{cause}; set [scope] hosts = [{hosts}]", "offsite")
        raise DownloadError(f'{cause}; add "{site}" to {self._setting}', "offsite")

    def _hosts_with(self, request: Request) -> list[str]:
        first = request.meta.get("redirect_urls", [request.url])[0]
        return list(dict.fromkeys([*self._sources.listed, site_of(first), site_of(request.url)]))

    def _check_patterns(self, request: Request) -> None:
        if not self._has_patterns or request.meta.get("logging_in"):
            return
        url = request.url
        # `allow` does not apply to start URLs, which are often only the way to the wanted pages.
        if _is_start_or_its_redirect(request):
            if not self._is_denied(url) or (is_source(request) and request.revisit is None):
                return
        elif self._is_wanted(url):
            return
        self.crawler.stats.inc_value("scope/filtered")
        if _is_start_or_its_redirect(request) and request.revisit is None:
            cause = f"{_first_url(request)} leads to {url}, which [scope] deny matches"
            raise DownloadError(cause, "offsite")
        raise IgnoreRequest("left out by [scope] allow or deny")


def _is_start_or_its_redirect(request: Request) -> bool:
    return request.is_start and "referrer" not in request.meta


def _first_url(request: Request) -> str:
    return str(request.meta.get("redirect_urls", ["the login form"])[0])


class Depth(Middleware):
    """Counts the links between a request and the job's sources, and enforces `max_depth`."""

    def process_spider_input(self, response: Response) -> None:
        self.crawler.stats.max_value("request_depth_max", response.meta.setdefault("depth", 0))

    def process_spider_output(self, response: Response, result: list[Any]) -> list[Any]:
        limit = self.crawler.settings.scope.max_depth
        here = response.meta.get("depth", 0)
        # Sitemaps and files have `any_host`. Neither they nor a sitemap's links add to the depth.
        below = here if response.meta.get("any_host") else here + 1
        kept = []
        for output in result:
            if isinstance(output, Request):
                depth = here if output.meta.get("any_host") else below
                if limit is not None and depth > limit:
                    self.crawler.stats.inc_value("depth/filtered")
                    continue
                output.meta["depth"] = depth
            kept.append(output)
        return kept
