"""Keeps cookies on a shelf, by domain, so that they survive a restart."""

from crawld.engine.component import Crawler
from crawld.exceptions import NotConfigured
from crawld.http.cookies import (
    MAX_HEADER_SIZE,
    Cookie,
    Jar,
    cookies_for,
    domains_for,
    host_cookies,
    parse_cookie,
    replaced_by,
    with_cookie,
)
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.urls import host_of
from crawld.middleware.base import Middleware, NowOrLater
from crawld.util.clock import wall_time


class Cookies(Middleware):
    """Sends and stores cookies. A request's `cookiejar` in `meta` chooses among separate jars."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if crawler.settings.http.cookies is False:
            raise NotConfigured
        self._shelf = crawler.shelf("cookies")

    async def process_request(self, request: Request) -> None:
        if request.meta.get("dont_merge_cookies"):
            return _send(request, [(one.name, one.value) for one in given_cookies(request)])
        if request.cookies:
            await self._take_from_spider(request)
        jars = []
        for domain in domains_for(host_of(request.url)):
            if jar := await self._shelf.get(_key(request, domain)):
                jars.append(jar)
        if jars:
            room = MAX_HEADER_SIZE - len(request.attempt.headers.get(b"Cookie", b""))
            page = request.meta.get("embedded_in")
            _send(request, cookies_for(request.url, jars, self._today(), room, page))
        return None

    def process_response(self, request: Request, response: Response) -> NowOrLater[Response]:
        if b"Set-Cookie" not in response.headers or request.meta.get("dont_merge_cookies"):
            return response
        return self._take_from_site(request, response)

    async def for_browser(self, request: Request, host: str) -> list[Cookie]:
        """A host's cookies, except old ones that were stored without their HttpOnly flag."""
        jars = [await self._jar(request, domain) for domain in domains_for(host)]
        return [one for one in host_cookies(host, jars, self._today()) if one.http_only is not None]

    async def take_from_scripts(self, request: Request, cookies: list[Cookie]) -> None:
        for cookie in cookies:
            jar = await self._jar(request, cookie.domain)
            if not ((old := replaced_by(jar, cookie)) and old.http_only):
                self._store(request, jar, cookie)

    async def _take_from_spider(self, request: Request) -> None:
        for cookie in given_cookies(request):
            jar = await self._jar(request, cookie.domain)
            if (old := replaced_by(jar, cookie)) and old.http_only:
                cookie = cookie._replace(http_only=True)
            self._store(request, jar, cookie)

    async def _take_from_site(self, request: Request, response: Response) -> Response:
        for header in response.headers.getlist(b"Set-Cookie"):
            if cookie := parse_cookie(header.decode("latin-1"), request.url, self._today()):
                if request.meta.get("logging_in"):
                    cookie = cookie._replace(is_pinned=True)
                self._store(request, await self._jar(request, cookie.domain), cookie)
            else:
                self.crawler.stats.inc_value("cookies/refused")
        return response

    async def _jar(self, request: Request, domain: str) -> Jar:
        return await self._shelf.get(_key(request, domain)) or []

    def _store(self, request: Request, jar: Jar, cookie: Cookie) -> None:
        changed = with_cookie(jar, cookie, self._today())
        if changed != jar:
            self._shelf.put(_key(request, cookie.domain), changed or None)

    def _today(self) -> float:
        return wall_time(self.crawler.reactor)


def given_cookies(request: Request) -> list[Cookie]:
    """The cookies that the spider gave the request."""
    host = host_of(request.url)
    return [
        Cookie(_latin1(name), _latin1(value), host, http_only=False, is_pinned=True)
        for name, value in request.cookies.items()
    ]


def _key(request: Request, domain: str) -> str:
    session = request.meta.get("cookiejar")
    return domain if session is None else f"{domain} {session}"


def _latin1(text: object) -> str:
    return (text if isinstance(text, bytes) else str(text).encode()).decode("latin-1")


def _send(request: Request, cookies: list[tuple[str, str]]) -> None:
    """Adds cookies to the Cookie header, replacing any of the same name from the job file."""
    if not cookies:
        return
    headers = request.attempt.headers
    names = {name for name, _ in cookies}
    fixed = (pair.strip() for pair in headers.get(b"Cookie", b"").decode("latin-1").split(";"))
    pairs = [pair for pair in fixed if pair and pair.partition("=")[0] not in names]
    pairs += [f"{name}={value}" if name else value for name, value in cookies]
    headers[b"Cookie"] = "; ".join(pairs).encode("latin-1")
