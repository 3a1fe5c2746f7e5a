"""One page's stay in the browser, in a context that no other page shares."""

from __future__ import annotations

import asyncio
import contextlib
import json
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from playwright.async_api import Error as BrowserError

from crawld.exceptions import DownloadError, describe
from crawld.request import Request
from crawld.response import Response
from crawld.urls import origin_of

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, Page, Route

MAX_REQUESTS = 200
MAX_SECONDS = 600.0  # even while downloads keep it waiting
QUIET_SECONDS = 0.5
STALLED_SECONDS = 2.0

# Is given what a stalled page shows, and whether its time is up. It may raise to end the wait.
Check = Callable[[Response, bool], Awaitable[None]]

_TICK = 0.05
_INHERITED_META = ("cookiejar", "dont_merge_cookies", "dont_obey_robotstxt", "proxy")
# Python's names for encodings that a browser knows by another.
_LABELS = {
    "big5hkscs": "big5",
    "cp874": "windows-874",
    "cp932": "shift_jis",
    "cp949": "euc-kr",
    "euc_jp": "euc-jp",
}
_FETCHED = frozenset({"document", "script", "stylesheet", "xhr", "fetch"})
_THE_CRAWLERS_HEADERS = ("user-agent", "cookie", "accept-encoding", "accept-language", "sec-")
_NOT_FOR_THE_BROWSER = frozenset(
    # The body is whole and decoded, and the browser would follow a Location behind our back.
    {"content-length", "content-encoding", "transfer-encoding", "location", "content-disposition"}
)


class Tab:
    def __init__(
        self,
        page: Response,
        download: Callable[[Request], Awaitable[Response]],
        timeout: float,
        check: Check | None = None,
    ) -> None:
        self.user_agent = _sent(page.request, "User-Agent") or None
        self._first = page.request
        self._document = page  # the one on show; a script may go on to another
        self._wait_for: str | None = page.meta.get("wait_for")
        self._inherited_meta = {key: page.meta[key] for key in _INHERITED_META if key in page.meta}
        self._download = download
        self._timeout = timeout
        self._check = check
        self._has_begun = False
        self._at_hand = {_without_fragment(page.url): page}
        self._cookies_in_jar: set[tuple[str, str]] = set()
        self._answering: set[asyncio.Task[None]] = set()
        self._asked = 0
        self._last_busy = time.monotonic()
        self._last_refusal = ""

    async def load(self, context: BrowserContext) -> Response:
        reading = asyncio.create_task(self._read(context))
        try:
            html = await self._within_time(reading)
        finally:
            for task in (reading, *self._answering):
                task.cancel()
        return self._as_response(html)

    def _as_response(self, html: str) -> Response:
        shown = self._document
        # In the page's own encoding, on which the queries of its links and forms depend.
        body = html.encode(shown.encoding, "xmlcharrefreplace")
        return shown.replace(body=body, encoding=shown.encoding, request=self._first)

    async def _within_time(self, reading: asyncio.Task[str]) -> str:
        """The timeout stands still during downloads, which wait their turn and have their own."""
        began = before = checked = time.monotonic()
        left = self._timeout
        while not reading.done():
            await asyncio.wait([reading], timeout=_TICK)
            now = time.monotonic()
            left -= 0 if self._answering else now - before
            before = now
            is_late = left <= 0 or now - began > MAX_SECONDS
            is_stalled = now - max(checked, self._last_busy) > STALLED_SECONDS
            if is_late or (is_stalled and not self._answering):
                await self._show_to_check(reading, is_late)
                checked = time.monotonic()
            if is_late and not reading.done():
                awaited = f"{self._wait_for!r} to appear" if self._wait_for else "the page to load"
                message = f"timed out in the browser, waiting for {awaited}{self._last_refusal}"
                raise DownloadError(message, "render")
        return reading.result()

    async def _show_to_check(self, reading: asyncio.Task[str], is_final: bool) -> None:
        if self._check and self._has_begun:
            with contextlib.suppress(BrowserError, TimeoutError):  # it is moving on, or frozen
                html = await asyncio.wait_for(self._page.content(), STALLED_SECONDS)
                if not reading.done():
                    await self._check(self._as_response(html), is_final)

    async def _read(self, context: BrowserContext) -> str:
        context.set_default_timeout(0)
        await self._lend_cookies(context, self._document)
        await context.route("**/*", self._on_request)
        self._page = page = await context.new_page()
        await page.goto(self._document.url, wait_until="commit")
        self._has_begun = True
        if self._wait_for:
            await page.wait_for_selector(f"css={self._wait_for}", state="attached")
            await page.wait_for_load_state("domcontentloaded")
        else:
            await self._until_quiet(page)
        return await page.content()

    async def _until_quiet(self, page: Page) -> None:
        await page.wait_for_load_state()
        self._last_busy = time.monotonic()
        while self._answering or time.monotonic() - self._last_busy < QUIET_SECONDS:
            await asyncio.sleep(_TICK)

    async def _lend_cookies(self, context: BrowserContext, page: Response) -> None:
        """Lets scripts read the cookies that the page was fetched with."""
        site = origin_of(page.url)
        for name, value in _cookie_pairs(_sent(page.request, "Cookie")):
            self._cookies_in_jar.add((name, value))
            with contextlib.suppress(BrowserError):  # it is stricter about them than servers are
                await context.add_cookies([{"name": name, "value": value, "url": site}])

    def _on_request(self, route: Route) -> None:
        task = asyncio.create_task(self._answer(route))
        self._answering.add(task)
        task.add_done_callback(self._answering.discard)

    async def _answer(self, route: Route) -> None:
        answered = False
        try:
            with contextlib.suppress(BrowserError):  # the page may have gone on, or away
                wanted = route.request.resource_type in _FETCHED
                if wanted and (response := await self._response_for(route)):
                    self._last_busy = time.monotonic()
                    await self._fulfil(route, response)
                    answered = True
        finally:
            if not answered:  # Playwright would keep the request for ever
                with contextlib.suppress(Exception):
                    await route.abort("aborted")  # any other reason shows an error page

    async def _fulfil(self, route: Route, response: Response) -> None:
        asked = route.request
        if asked.is_navigation_request():
            final_url = _without_fragment(response.url)
            if final_url != _without_fragment(asked.url):
                # Playwright does not route what follows a redirect, so a script makes the hop.
                self._at_hand[final_url] = response
                target = json.dumps(response.url).replace("<", r"\u003c")
                hop = f"<script>location.replace({target})</script>"
                await route.fulfill(body=hop, content_type="text/html")
                return
            if asked.frame == self._page.main_frame:
                self._document = response
        headers = self._headers_for_browser(response, asked.url)
        await route.fulfill(status=response.status, headers=headers, body=response.body)

    async def _response_for(self, route: Route) -> Response | None:
        asked = route.request
        if response := self._at_hand.pop(_without_fragment(asked.url), None):
            return response
        self._asked += 1
        headers = await asked.all_headers()
        cookies = set(_cookie_pairs(headers.get("cookie", "")))
        try:
            if self._asked > MAX_REQUESTS:
                raise DownloadError(f"the page made more than {MAX_REQUESTS} requests")
            request = Request(
                asked.url,
                method=asked.method,
                headers={
                    name: value
                    for name, value in headers.items()
                    if not name.startswith(_THE_CRAWLERS_HEADERS)
                },
                body=asked.post_data_buffer,
                cookies=dict(cookies - self._cookies_in_jar),  # those that scripts have set
                meta=self._inherited_meta | {"browser": asked.resource_type},
            )
            response = await self._download(request)
        except Exception as error:
            self._last_refusal = f"; {asked.url[:200]} was not loaded: {describe(error)}"
            return None
        if response.status >= 400:
            self._last_refusal = f"; {asked.url[:200]} answered HTTP {response.status}"
        return response

    def _headers_for_browser(self, response: Response, asked_url: str) -> dict[str, str]:
        headers = {}
        for name, values in response.headers.items():
            if (key := name.decode("latin-1").lower()) not in _NOT_FOR_THE_BROWSER:
                separator = b"\n" if key == "set-cookie" else b", "
                headers[key] = separator.join(values).decode(errors="replace")
        if origin_of(response.url) != origin_of(asked_url):
            headers.pop("set-cookie", None)
        for line in headers.get("set-cookie", "").splitlines():
            self._cookies_in_jar.update(_cookie_pairs(line)[:1])
        # Without the header, Playwright would let a page read any other site of the job.
        headers.setdefault("access-control-allow-origin", origin_of(response.url))
        if response.is_html:
            label = _LABELS.get(response.encoding, response.encoding)
            headers["content-type"] = f"text/html; charset={label}"
        return headers


def _without_fragment(url: str) -> str:
    return url.partition("#")[0]


def _sent(request: Request, name: str) -> str:
    return request.headers.text(name) or request.attempt.headers.text(name)


def _cookie_pairs(header: str) -> list[tuple[str, str]]:
    parts = (part.partition("=") for part in header.split(";"))
    return [(name.strip(), value.strip()) for name, equals, value in parts if equals]
