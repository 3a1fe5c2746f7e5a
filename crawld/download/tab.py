"""One page's stay in the browser, in a context that no other page shares."""

from __future__ import annotations

import asyncio
import contextlib
import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from playwright.async_api import Error as BrowserError

from crawld.download.actions import QUIET_SECONDS, Traffic, perform
from crawld.download.errors import body_too_large
from crawld.download.snapshot import INIT_SCRIPT, snapshot
from crawld.download.tab_cookies import JarAccess, TabCookies, add_cookies
from crawld.download.tab_redirects import TabRedirects
from crawld.exceptions import DownloadError, describe
from crawld.http.cookies import Cookie
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.sites import site_of
from crawld.http.urls import host_of, origin_of

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, Page, Route
    from playwright.async_api import Request as BrowserRequest

MAX_REQUESTS = 200
MAX_SECONDS = 600.0  # even while downloads keep it waiting
STALLED_SECONDS = 2.0

# Is given what a stalled page shows, and whether its time is up. It may raise to end the wait.
Check = Callable[[Response, bool], Awaitable[None]]

_TICK = 0.05
_HOP = "<script>/* crawld follows a redirect */"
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


@dataclass(frozen=True)
class Rendering:
    """A page to render, and all that its tab needs from the crawler."""

    page: Response
    download: Callable[[Request], Awaitable[Response]]
    timeout: float
    max_size: int
    check: Check | None = None
    jar: JarAccess | None = None  # without one, the browser keeps the page's cookies by itself
    extra_cookies: list[Cookie] = field(default_factory=list)  # for scripts, besides the jar's


class Tab:
    """Answers all that a page asks for, and reads the page once it is ready."""

    def __init__(self, rendering: Rendering) -> None:
        page = rendering.page
        self._rendering = rendering
        self.user_agent = _sent(page.request, "User-Agent") or None
        self._first = page.request
        self._document = page  # the one on show; a script may go on to another
        self._wait_for: str | None = page.meta.get("wait_for")
        self._inherited_meta = {key: page.meta[key] for key in _INHERITED_META if key in page.meta}
        self._has_begun = False
        self._at_hand = {_without_fragment(page.url): page}
        self._cookies: TabCookies | None = None
        self._traffic = Traffic()
        self._last_refusal = ""

    async def load(self, context: BrowserContext) -> Response:
        reading = asyncio.create_task(self._read(context))
        try:
            return await self._within_time(reading)
        finally:
            for task in (reading, *self._traffic.answering):
                task.cancel()

    def _as_response(self, html: str) -> Response:
        shown = self._document
        # In the page's own encoding, on which the queries of its links and forms depend.
        body = html.encode(shown.encoding, "xmlcharrefreplace")
        if len(body) > self._rendering.max_size:
            raise body_too_large(self._rendering.max_size)
        return shown.replace(body=body, encoding=shown.encoding, request=self._first)

    async def _within_time(self, reading: asyncio.Task[Response]) -> Response:
        """The timeout stands still during downloads, which wait their turn and have their own."""
        began = before = checked = time.monotonic()
        left, steps = self._rendering.timeout, 0
        while not reading.done():
            await asyncio.wait([reading], timeout=_TICK)
            now = time.monotonic()
            if steps != self._traffic.steps:  # each scroll or click has the time anew
                left, steps = self._rendering.timeout, self._traffic.steps
            left -= 0 if self._traffic.answering else now - before
            before = now
            is_late = left <= 0 or now - began > MAX_SECONDS
            is_stalled = now - max(checked, self._traffic.last_busy) > STALLED_SECONDS
            if is_late or (is_stalled and not self._traffic.answering):
                await self._show_to_check(reading, is_late)
                checked = time.monotonic()
            if is_late and not reading.done():
                awaited = f"{self._wait_for!r} to appear" if self._wait_for else "the page to load"
                if self._traffic.steps and not self._wait_for:
                    awaited = "its actions to end"
                message = f"timed out in the browser, waiting for {awaited}{self._last_refusal}"
                raise DownloadError(message, "render")
        return reading.result()

    async def _show_to_check(self, reading: asyncio.Task[Response], is_final: bool) -> None:
        if (check := self._rendering.check) and self._has_begun:
            with contextlib.suppress(BrowserError, TimeoutError):  # it is dead, or frozen
                shown = snapshot(self._page, while_parsing=True)
                html = await asyncio.wait_for(shown, STALLED_SECONDS)
                if html and not reading.done():
                    await check(self._as_response(html), is_final)

    async def _read(self, context: BrowserContext) -> Response:
        context.set_default_timeout(0)
        rendering = self._rendering
        if rendering.jar:
            self._cookies = TabCookies(context, rendering.jar)
            await self._cookies.to_browser(rendering.page.url, rendering.extra_cookies)
        else:
            await add_cookies(context, rendering.extra_cookies)
        await context.add_init_script(INIT_SCRIPT)
        await context.route("**/*", self._on_request)
        self._page = page = await context.new_page()
        self._redirects = await TabRedirects.of(page)
        await page.goto(self._document.url, wait_until="commit")
        self._has_begun = True
        shown = await self._until_ready(page)
        for action in self._first.meta.get("actions", ()):
            self._wait_for = action.get("wait_for")
            if self._wait_for:
                self._traffic.begin_step()
            else:
                await perform(action, page, self._traffic)
            shown = await self._until_ready(page)
        if self._cookies:
            await self._cookies.to_jar()
        return shown

    async def _until_ready(self, page: Page) -> Response:
        """`wait_for` is tried on the very response that the fields will be read from."""
        last = None
        while True:
            if not (self._wait_for or self._traffic.steps):  # an action has waited already
                await self._until_quiet(page)
            began, document = time.monotonic(), self._document
            html = await snapshot(page)
            if html and html != last and document is self._document and _HOP not in html:
                shown, last = self._as_response(html), html
                if not self._wait_for or shown.css(self._wait_for):
                    return shown
            # A large page is looked at less often, which leaves the processor to its scripts.
            await asyncio.sleep(min(max(_TICK, 2 * (time.monotonic() - began)), 1))

    async def _until_quiet(self, page: Page) -> None:
        await page.wait_for_load_state()
        self._traffic.last_busy = time.monotonic()
        while self._traffic.answering or time.monotonic() - self._traffic.last_busy < QUIET_SECONDS:
            await asyncio.sleep(_TICK)

    def _on_request(self, route: Route) -> None:
        task = asyncio.create_task(self._answer(route))
        self._traffic.answering.add(task)
        task.add_done_callback(self._traffic.answering.discard)

    async def _answer(self, route: Route) -> None:
        answered = False
        try:
            with contextlib.suppress(BrowserError):  # the page may have gone on, or away
                wanted = route.request.resource_type in _FETCHED
                if wanted and (response := await self._response_for(route)):
                    self._traffic.last_busy = time.monotonic()
                    await self._fulfil(route, response)
                    answered = True
        finally:
            if not answered:  # Playwright would keep the request for ever
                with contextlib.suppress(Exception):
                    await route.abort("aborted")  # any other reason shows an error page

    async def _fulfil(self, route: Route, response: Response) -> None:
        asked, final_url = route.request, _without_fragment(response.url)
        was_redirected = final_url != _without_fragment(asked.url)
        if asked.is_navigation_request():
            if was_redirected:
                # Playwright does not route what follows a redirect, so a script makes the hop.
                self._at_hand[final_url] = response
                await route.fulfill(body=_hop_to(response.url), content_type="text/html")
                return
            if asked.frame == self._page.main_frame:
                self._document = response
        headers = self._headers_for_browser(response, asked.url)
        if was_redirected and self._should_see_redirect(asked, final_url):
            await self._redirects.fulfil(route, final_url, response.status, headers, response.body)
        else:
            await route.fulfill(status=response.status, headers=headers, body=response.body)

    def _should_see_redirect(self, asked: BrowserRequest, final_url: str) -> bool:
        if origin_of(asked.frame.url) != origin_of(self._document.url):
            return False  # its frame may be in a process that `TabRedirects` does not reach
        is_asset = asked.resource_type in ("script", "stylesheet")
        return is_asset or origin_of(final_url) == origin_of(asked.url)

    async def _response_for(self, route: Route) -> Response | None:
        asked = route.request
        if response := self._at_hand.pop(_without_fragment(asked.url), None):
            return response
        self._traffic.asked += 1
        headers = await asked.all_headers()
        meta = self._inherited_meta | {"browser": asked.resource_type}
        if not (asked.is_navigation_request() and asked.frame == self._page.main_frame):
            meta["embedded_in"] = host_of(self._document.url)  # for SameSite
        if self._cookies:
            await self._cookies.to_jar()
        try:
            if self._traffic.asked > MAX_REQUESTS:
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
                cookies=None if self._cookies else _cookie_pairs(headers.get("cookie", "")),
                meta=meta,
            )
            response = await self._rendering.download(request)
        except Exception as error:
            self._last_refusal = f"; {asked.url[:200]} was not loaded: {describe(error)}"
            self._note_outcome(asked, has_failed=isinstance(error, DownloadError))
            return None
        if self._cookies:
            for origin in {origin_of(asked.url), origin_of(response.url)}:
                await self._cookies.to_browser(origin)
        if response.status >= 400:
            self._last_refusal = f"; {asked.url[:200]} answered HTTP {response.status}"
        self._note_outcome(
            asked, has_failed=response.status >= 500 or response.status in (403, 429)
        )
        return response

    def _note_outcome(self, asked: BrowserRequest, *, has_failed: bool) -> None:
        if asked.resource_type not in ("xhr", "fetch"):
            return
        if site_of(asked.url) == site_of(self._document.url):
            self._traffic.loaded += not has_failed
            if has_failed:
                self._traffic.failure = self._last_refusal.removeprefix("; ")

    def _headers_for_browser(self, response: Response, asked_url: str) -> dict[str, str]:
        headers = {}
        for name, values in response.headers.items():
            if (key := name.decode("latin-1").lower()) not in _NOT_FOR_THE_BROWSER:
                separator = b"\n" if key == "set-cookie" else b", "
                headers[key] = separator.join(values).decode(errors="replace")
        if self._cookies or origin_of(response.url) != origin_of(asked_url):
            headers.pop("set-cookie", None)  # the jar has read it, or it is another site's
        # Without the header, Playwright would let a page read any other site of the job.
        headers.setdefault("access-control-allow-origin", origin_of(response.url))
        if response.is_html:
            label = _LABELS.get(response.encoding, response.encoding)
            headers["content-type"] = f"text/html; charset={label}"
        return headers


def _hop_to(url: str) -> str:
    target = json.dumps(url).replace("<", r"\u003c")
    inherited = "" if "#" in url else " + location.hash"
    return f"{_HOP}location.replace({target}{inherited})</script>"


def _without_fragment(url: str) -> str:
    return url.partition("#")[0]


def _sent(request: Request, name: str) -> str:
    return request.headers.text(name) or request.attempt.headers.text(name)


def _cookie_pairs(header: str) -> dict[str, str]:
    parts = (part.partition("=") for part in header.split(";"))
    return {name.strip(): value.strip() for name, equals, value in parts if equals}
