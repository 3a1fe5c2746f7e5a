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
from crawld.http.urls import normalize, origin_of
from crawld.masking import host_in
from crawld.middleware.base import Middleware, NowOrLater, is_source
from crawld.util.waiting import Once

_PATTERN_IN_HOST = re.compile(r"[^/]*/*[^/?#]*\{")
_SHELF = "sources"  # site -> [the last run that started there, its scheme]
_LAST_DRAINED = "/drained"  # the last run that emptied the queue; no site has this name
_SURVEYED = "/surveyed"  # the run and the sources for which every site has been shelved

_surveys: WeakKeyDictionary[Crawler, Once] = WeakKeyDictionary()  # one for all middlewares


def listed_urls(job: Job) -> list[str]:
    """The source URLs that stand in the job file, less any with a range or date in its host."""
    urls = [*(start.url for start in job.start), *job.sitemaps]
    if job.login:
        urls.append(job.login.url)
    return [normalize(url) for url in urls if not _PATTERN_IN_HOST.match(url)]


def site_patterns(job: Job) -> dict[re.Pattern[str], str]:
    """The source URLs that `listed_urls` leaves out, each under a regex for its sites."""
    patterns = {}
    for url in filter(_PATTERN_IN_HOST.match, [*(start.url for start in job.start), *job.sitemaps]):
        pieces = re.split(r"\{[^{}]*\}", host_in(url).removeprefix("www."))
        patterns[re.compile(r"[\w-]+".join(map(re.escape, pieces)))] = url
    return patterns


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


class Scope(Middleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        scope = crawler.settings.scope
        self._allow, self._deny = scope.allow, scope.deny
        self._has_patterns = bool(scope.allow or scope.deny)
        # One of them may turn some of a site's links into others, as it might a redirector's.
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
                if not (self._is_plainly_ours(output.url) or await self._is_ours(output.url)):
                    self.crawler.stats.inc_value("offsite/filtered")
                    url = output.url
                    self.crawler.engine.dismiss(url if self._has_plug_ins else origin_of(url))
                    continue
                if self._has_patterns and not self._is_wanted(output.url):
                    self.crawler.stats.inc_value("scope/filtered")
                    continue
            kept.append(output)
        return kept

    def process_request(self, request: Request) -> NowOrLater[None]:
        if request.meta.get("any_host"):
            return None
        if is_source(request) or self._is_plainly_ours(request.url):
            self._check_patterns(request)
            return None
        return self._check_host(request)

    def _is_plainly_ours(self, url: str) -> bool:
        if self._hosts is None:
            return site_of(url) in self._sources.listed
        return self._hosts.matches(origin_of(url))

    async def _is_ours(self, url: str) -> bool:
        return self._hosts is None and await self._sources.scheme(site_of(url)) is not None

    def _is_denied(self, url: str) -> bool:
        return any(pattern.search(url) for pattern in self._deny)

    def _is_wanted(self, url: str) -> bool:
        is_allowed = not self._allow or any(pattern.search(url) for pattern in self._allow)
        return is_allowed and not self._is_denied(url)

    async def _check_host(self, request: Request) -> None:
        url, site = request.url, site_of(request.url)
        logging_in = request.meta.get("logging_in")
        if await self._is_ours(url) or (logging_in and site in self._sources.listed):
            self._check_patterns(request)
            return
        self.crawler.stats.inc_value("offsite/filtered")
        if not (logging_in or _leads_from_start(request)):
            raise IgnoreRequest(f"{site} is out of scope")
        hosts = ", ".join(f'"{one}"' for one in self._hosts_with(request))
        cause = f"{_origin_of_chain(request)} leads to {url}, which is out of scope"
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
        # `allow` names the pages that are wanted, and the way to them begins elsewhere.
        if _leads_from_start(request):
            if not self._is_denied(url) or (is_source(request) and request.revisit is None):
                return
        elif self._is_wanted(url):
            return
        self.crawler.stats.inc_value("scope/filtered")
        if _leads_from_start(request) and request.revisit is None:
            cause = f"{_origin_of_chain(request)} leads to {url}, which [scope] deny matches"
            raise DownloadError(cause, "offsite")
        raise IgnoreRequest("left out by [scope] allow or deny")


def _leads_from_start(request: Request) -> bool:
    return request.is_start and "referrer" not in request.meta


def _origin_of_chain(request: Request) -> str:
    return str(request.meta.get("redirect_urls", ["the login form"])[0])


class Depth(Middleware):
    def process_spider_input(self, response: Response) -> None:
        self.crawler.stats.max_value("request_depth_max", response.meta.setdefault("depth", 0))

    def process_spider_output(self, response: Response, result: list[Any]) -> list[Any]:
        limit = self.crawler.settings.scope.max_depth
        here = response.meta.get("depth", 0)
        # What a sitemap lists is as much a source as the sitemap, and a page's files are its own.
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
