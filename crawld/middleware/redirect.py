"""Redirects and refreshes. Each hop is a request of its own, and is checked like any other."""

import re
from typing import Any
from urllib.parse import quote_from_bytes

from w3lib.url import canonicalize_url

from crawld.engine.component import Crawler
from crawld.exceptions import DownloadError, IgnoreRequest, NotConfigured
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.sites import site_of
from crawld.http.urls import is_web, resolve
from crawld.middleware.base import Middleware, NowOrLater, meta_words
from crawld.middleware.links import ParamFilter
from crawld.spider.base import is_handled

REDIRECT_STATUSES = frozenset({301, 302, 303, 307, 308})
LONGEST_REFRESH = 10.0  # a page with a slower refresh is content, not a redirect

_ASCII = bytes(range(128))
_REFRESH = re.compile(
    r"""\s*(\d+|(?=\.))[\d.]*(?:\s*[;,]|\s)\s*(?:url\s*=\s*)?(?:'([^']*)|"([^"]*)|(.*))""",
    re.IGNORECASE | re.DOTALL,
)

MAX_HOPS = 20

_ABOUT_THE_BODY = ("Content-Type", "Content-Length", "Content-Encoding", "Content-Language")
# Only these follow a redirect to another site, since any other header may hold a key.
_FOR_ANY_SITE = {b"Accept", b"Accept-Encoding", b"Accept-Language", b"Content-Type", b"User-Agent"}
_PER_TRY = ("retry_times", "blocked_times", "download_latency")

# Requests that never meet the dupefilter, or whose redirects are not followed.
_EXEMPT = ("any_host", "browser", "dont_login", "dont_redirect", "looking_ahead", "redirect_again")


def is_redirect(response: Response) -> bool:
    return response.status in REDIRECT_STATUSES and bool(response.headers.get(b"Location"))


def target_of(response: Response) -> str | None:
    """The absolute URL. Raises ValueError if a Location header does not hold one."""
    if is_redirect(response):
        location = _escaped(response.headers[b"Location"])
        if (url := resolve(response.url, location)) is None:
            raise ValueError(f"redirected to {location[:200]!r}, which is not a valid URL")
        return url
    return _refresh_target(response) if response.status == 200 else None


def is_same_page(url: str, other: str) -> bool:
    """Whether `url` is `other`, perhaps with more parameters, such as the page to come back to."""
    (path, query), (other_path, other_query) = _path_and_query(url), _path_and_query(other)
    return site_of(url) == site_of(other) and path == other_path and query >= other_query


def _path_and_query(url: str) -> tuple[str, set[str]]:
    address, _, query = url.partition("#")[0].partition("?")
    path = address.partition("://")[2].partition("/")[2].partition(";")[0]
    return path.rstrip("/"), set(filter(None, query.split("&")))


def _escaped(header: bytes) -> str:
    """Percent-encodes bytes beyond ASCII without decoding them, as their encoding is unknown."""
    return quote_from_bytes(header, safe=_ASCII)


def _refresh_target(response: Response) -> str | None:
    if header := response.headers.get(b"Refresh"):
        link = _link_in(_escaped(header))
        url = resolve(response.url, link) if link else None
    elif "refresh" in meta_words(response):
        tags = response.css('meta[http-equiv="refresh" i]:not(noscript *)::attr(content)')
        link = _link_in(tags.get(""))
        url = resolve(response.base_url, link, response.encoding) if link else None
    else:
        return None
    # A page that only reloads itself is not a redirect.
    return url if url and url.partition("#")[0] != response.url.partition("#")[0] else None


def _link_in(refresh: str) -> str | None:
    match = _REFRESH.match(refresh)
    if not match or float(match[1] or 0) > LONGEST_REFRESH:
        return None
    return match[2] or match[3] or match[4]


class Redirect(Middleware):
    """Turns a redirect or a refresh into a request for its target."""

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
        """`login` handles a redirect to its page. Following it would mark an unseen page done."""
        if self._login_page is None or request.meta.get("dont_login"):
            return False
        return is_same_page(url, self._login_page)

    def _hop(self, request: Request, url: str, reason: int | str) -> Request:
        earlier = request.meta.get("redirect_urls", [])
        if len(earlier) >= MAX_HOPS:
            raise DownloadError(f"more than {MAX_HOPS} redirects, from {earlier[0]}", "redirects")
        chain = [*earlier, request.url]
        visited = [canonicalize_url(one) for one in chain]
        # Keep a parameter that the site has redirected to add, or it would redirect for ever.
        if canonicalize_url(stripped := self._params.strip(url)) not in visited:
            url = stripped
        meta = {key: value for key, value in request.meta.items() if key not in _PER_TRY}
        meta["redirect_urls"] = chain
        meta["redirect_reasons"] = [*meta.get("redirect_reasons", []), reason]
        if not earlier:
            meta["redirected_method"] = request.method
        # A hop inherits dont_filter only if the spider set it, not if an earlier hop got it here.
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


class Detours(Middleware):
    """Keeps pages from being lost when they all redirect to one captcha or sign-in page.

    The dupefilter would follow the first redirect to that target and drop the rest, whose pages
    would then count as done. So when a second page redirects to a target, the target is fetched
    directly. If it is a ban or login page, the page that redirected is tried again.
    """

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        job = crawler.settings
        if not (job.login or job.http.blocked):
            raise NotConfigured
        self._login_page = job.login and job.login.url

    def process_response(
        self, request: Request, response: Response
    ) -> NowOrLater[Request | Response]:
        if request.method != "GET" or any(map(request.meta.get, _EXEMPT)):
            return response
        if is_redirect(response) and is_handled(response, self.crawler.spider):
            return response
        try:
            target = target_of(response)
        except ValueError:
            return response
        if not (target and is_web(target)):
            return response
        if self._login_page and is_same_page(target, self._login_page):
            return response
        return self._look_ahead(request, response, target)

    async def _look_ahead(
        self, request: Request, response: Response, target: str
    ) -> Request | Response:
        shelf, run = self.crawler.shelf("redirect_targets"), self.crawler.run.number
        known = await shelf.get(target)
        if known is None or known["run"] != run:
            shelf.put(target, {"run": run, "is_page": False})
        elif not (known["is_page"] or target in request.meta.get("redirect_urls", ())):
            if await self._is_ban_or_login_page(request, target):
                return request.replace()
            shelf.put(target, {"run": run, "is_page": True})
        return response

    async def _is_ban_or_login_page(self, request: Request, target: str) -> bool:
        """If it is, `blocked` has rested the host or `login` has logged in before this returns."""
        meta = {"looking_ahead": True, "redirect_urls": [request.url]}
        try:
            shown = await self.crawler.engine.download(Request(target, meta=meta))
        except IgnoreRequest:
            return False
        except DownloadError as error:
            if error.code in ("blocked", "given_up", "logged_out"):
                raise
            return False
        return "redirect_again" in shown.meta and shown.url == request.url
