"""Keeps a crawl to its hosts, and to `allow` and `deny`: for links, and again on every hop."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from crawld.exceptions import DownloadError, IgnoreRequest
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.sites import HostPatterns, site_of
from crawld.http.urls import origin_of
from crawld.middleware.base import Middleware, NowOrLater, is_source
from crawld.middleware.sources import SourceSites

if TYPE_CHECKING:
    from crawld.engine.component import Crawler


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
