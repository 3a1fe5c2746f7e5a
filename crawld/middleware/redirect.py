"""Follows redirects and refreshes. Each hop is a request of its own, checked like any other."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from w3lib.url import canonicalize_url

from crawld.exceptions import DownloadError
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.sites import site_of
from crawld.http.urls import is_web
from crawld.middleware.base import Middleware
from crawld.middleware.drop_params import ParamFilter
from crawld.middleware.locations import is_redirect, is_same_page, target_of
from crawld.spider.base import is_handled

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

MAX_HOPS = 20

_ABOUT_THE_BODY = ("Content-Type", "Content-Length", "Content-Encoding", "Content-Language")
# Any other header may be a key under a name of the site's own.
_FOR_ANY_SITE = {b"Accept", b"Accept-Encoding", b"Accept-Language", b"Content-Type", b"User-Agent"}
_PER_TRY = ("retry_times", "blocked_times", "download_latency")


class Redirect(Middleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        job = crawler.settings
        self._params = ParamFilter(job.scope.drop_params, sessions=job.http.cookies is not False)
        self._login_page = job.login.url if job.login else None

    def process_response(self, request: Request, response: Response) -> Request | Response:
        if request.meta.get("dont_redirect"):
            return response
        by_header = is_redirect(response)
        if by_header and is_handled(response, self.crawler.spider):
            return response
        try:
            url = target_of(response)
        except ValueError as error:
            raise DownloadError(str(error), "redirect") from None
        if url is None or self._is_left_to_login(request, url):
            return response
        if by_header and "#" not in url:  # the fragment is inherited (RFC 9110, 10.2.2)
            url += "".join(request.url.partition("#")[1:])
        if is_web(url):
            return self._hop(request, url, response.status if by_header else "meta refresh")
        if by_header:
            raise DownloadError(f"redirected to {url[:200]}, which is not a web page", "redirect")
        return response

    def _is_left_to_login(self, request: Request, url: str) -> bool:
        """Were it followed, the page would count as done, though it has not been seen."""
        if self._login_page is None or request.meta.get("dont_login"):
            return False
        return is_same_page(url, self._login_page)

    def _hop(self, request: Request, url: str, reason: int | str) -> Request:
        earlier = request.meta.get("redirect_urls", [])
        if len(earlier) >= MAX_HOPS:
            raise DownloadError(f"more than {MAX_HOPS} redirects, from {earlier[0]}", "redirects")
        chain = [*earlier, request.url]
        visited = [canonicalize_url(one) for one in chain]
        # A site that adds a parameter by redirecting would add it again, for ever.
        if canonicalize_url(stripped := self._params.strip(url)) not in visited:
            url = stripped
        meta = {key: value for key, value in request.meta.items() if key not in _PER_TRY}
        meta["redirect_urls"] = chain
        meta["redirect_reasons"] = [*meta.get("redirect_reasons", []), reason]
        if not earlier:
            meta["redirected_method"] = request.method
        # Only the spider's own dont_filter is passed on, not one that a hop was given here.
        repeated = meta.get("redirect_again")
        inherited = request.dont_filter and not repeated and visited[-1] not in visited[:-1]
        unfiltered = inherited or url in (repeated or ()) or canonicalize_url(url) in visited
        changes: dict[str, Any] = {"url": url, "meta": meta, "dont_filter": unfiltered}
        becomes_get = _becomes_get(request.method, reason)
        if becomes_get:
            changes |= {"method": "GET", "body": b""}
        hop = request.replace(cookies=None, **changes)  # its cookies are in the jar by now
        hop.priority += 1  # a token in its URL may not last until the end of the queue
        for name in _ABOUT_THE_BODY if becomes_get else ():
            hop.headers.pop(name)
        if _leaves_site(request.url, url):
            _take_credentials_off(hop)
        self.crawler.stats.inc_value("redirect/count")
        return hop


def _becomes_get(method: str, reason: int | str) -> bool:
    if reason in (301, 302):
        return method == "POST"
    return reason not in (307, 308) and method != "HEAD"


def _leaves_site(url: str, target: str) -> bool:
    is_downgrade = url.startswith("https:") and not target.startswith("https:")
    return is_downgrade or site_of(url) != site_of(target)


def _take_credentials_off(hop: Request) -> None:
    if hop.body and hop.meta.get("logging_in"):
        raise DownloadError(f"the form was redirected to another site, {hop.url}", "redirect")
    for name in set(hop.headers) - _FOR_ANY_SITE:
        if hop.headers.getlist(name):
            del hop.headers[name]
