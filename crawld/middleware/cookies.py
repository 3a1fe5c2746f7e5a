"""Keeps cookies, on a shelf by domain, so that they survive a restart."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawld.clock import wall_time
from crawld.exceptions import NotConfigured
from crawld.middleware.base import Middleware, NowOrLater
from crawld.middleware.cookie_jar import (
    Cookie,
    cookies_for,
    domains_for,
    parse_cookie,
    with_cookie,
)
from crawld.request import Request
from crawld.response import Response
from crawld.urls import host_of

if TYPE_CHECKING:
    from crawld.crawler import Crawler


class Cookies(Middleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if crawler.settings.http.cookies is False:
            raise NotConfigured
        self._shelf = crawler.shelf("cookies")

    async def process_request(self, request: Request) -> None:
        if request.meta.get("dont_merge_cookies"):
            return _send(request, _given(request))
        host = host_of(request.url)
        for name, value in _given(request):
            await self._store(request, Cookie(name, value, host))
        jars = []
        for domain in domains_for(host):
            if jar := await self._shelf.get(_key(request, domain)):
                jars.append(jar)
        if jars:
            _send(request, cookies_for(request.url, jars, wall_time(self.crawler.reactor)))
        return None

    def process_response(self, request: Request, response: Response) -> NowOrLater[Response]:
        if b"Set-Cookie" not in response.headers or request.meta.get("dont_merge_cookies"):
            return response
        return self._take_from(request, response)

    async def _take_from(self, request: Request, response: Response) -> Response:
        now = wall_time(self.crawler.reactor)
        for header in response.headers.getlist(b"Set-Cookie"):
            if cookie := parse_cookie(header.decode("latin-1"), request.url, now):
                await self._store(request, cookie)
            else:
                self.crawler.stats.inc_value("cookies/refused")
        return response

    async def _store(self, request: Request, cookie: Cookie) -> None:
        shelf, key = self._shelf, _key(request, cookie.domain)
        jar = await shelf.get(key) or []
        changed = with_cookie(jar, cookie, wall_time(self.crawler.reactor))
        if changed != jar:
            shelf.put(key, changed or None)


def _key(request: Request, domain: str) -> str:
    session = request.meta.get("cookiejar")
    return domain if session is None else f"{domain} {session}"


def _given(request: Request) -> list[tuple[str, str]]:
    return [(_latin1(name), _latin1(value)) for name, value in request.cookies.items()]


def _latin1(text: object) -> str:
    return (text if isinstance(text, bytes) else str(text).encode()).decode("latin-1")


def _send(request: Request, cookies: list[tuple[str, str]]) -> None:
    """Joins them to those from the job file. Of two with one name, the site's is the newer."""
    if not cookies:
        return
    headers = request.attempt.headers
    names = {name for name, _ in cookies}
    fixed = (pair.strip() for pair in headers.get(b"Cookie", b"").decode("latin-1").split(";"))
    pairs = [pair for pair in fixed if pair and pair.partition("=")[0] not in names]
    pairs += [f"{name}={value}" if name else value for name, value in cookies]
    headers[b"Cookie"] = "; ".join(pairs).encode("latin-1")
