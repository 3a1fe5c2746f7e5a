"""Runs the scripts of pages that ask for `render`, and passes on what the browser then shows."""

from __future__ import annotations

import importlib.util
import shutil
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Self

from cachetools import LRUCache

from crawld import signals
from crawld.download.chromium import PROGRAMS, find_chromium
from crawld.exceptions import DownloadError, describe
from crawld.http.cookies import Cookie
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.urls import host_of
from crawld.middleware.cookies import Cookies, given_cookies
from crawld.middleware.login import LoginWatch

if TYPE_CHECKING:
    from collections.abc import Awaitable

    from crawld.download.browser import Browser
    from crawld.download.tab import Rendering
    from crawld.engine.component import Crawler

KEPT_ASSETS = 128
KEPT_ASSET_BYTES = 32 * 1024 * 1024
LONGEST_PREFERENCE = 8  # a longer cookie in the job file may be a session, so scripts do not get it


class Render:
    """The page is fetched as any other, and so is all that the browser then asks for.

    Scope, robots.txt, delays, cookies and proxies therefore hold without the browser knowing.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._browser: Browser | None = None
        # Every page of a site wants the same scripts, and each fetch costs the host's delay.
        self._assets: LRUCache[str, Response] = LRUCache(KEPT_ASSETS)
        self._asset_bytes = 0
        self._pauses = 0

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        render = cls(crawler)
        crawler.signals.connect(render.close, signals.spider_closed)
        crawler.signals.connect(render._count_pause, signals.engine_paused)
        return render

    def process_response(
        self, request: Request, response: Response
    ) -> Response | Awaitable[Request | Response]:
        meta = request.meta
        if (meta.get("render") or meta.get("wait_for")) and self._will_be_read(response):
            return self._render(response)
        return response

    async def close(self) -> None:
        browser, self._browser = self._browser, None
        if browser is not None:
            await browser.close()

    def _count_pause(self) -> None:
        self._pauses += 1

    def _will_be_read(self, response: Response) -> bool:
        meta, status = response.meta, response.status
        accepted = meta.get("handle_httpstatus_list", self._crawler.spider.handle_httpstatus_list)
        wanted = status < 300 or status in accepted or meta.get("handle_httpstatus_all")
        return bool(wanted and not 300 <= status < 400 and response.body and response.is_html)

    async def _render(self, page: Response) -> Request | Response:
        if self._browser is None:
            self._browser = self._open_browser()
        pauses, was_paused = self._pauses, self._crawler.engine.state == "paused"
        try:
            rendered = await self._load(self._browser, page)
        except DownloadError:
            if was_paused or self._pauses != pauses:
                self._crawler.stats.inc_value("render/requeued_count")
                return page.request.replace()  # its requests were held, so it is not to blame
            raise
        self._crawler.stats.inc_value("render/page_count")
        return rendered

    async def _load(self, browser: Browser, page: Response) -> Response:
        rendering, login = self._rendering_of(page), self._crawler.settings.login
        if not (page.meta.pop("needs_login", False) and login):
            return await browser.render(rendering)
        watch = LoginWatch(login)

        async def download(request: Request) -> Response:
            watch.note(response := await self._download(request))
            return response

        return await browser.render(replace(rendering, download=download, check=watch.check))

    def _rendering_of(self, page: Response) -> Rendering:
        from crawld.download.tab import Rendering
        from crawld.download.tab_cookies import JarAccess

        http, request, meta = self._crawler.settings.http, page.request, page.meta
        jar, extra = None, self._preferences(request)
        if meta.get("dont_merge_cookies"):
            extra += given_cookies(request)
        elif http.cookies is not False:
            cookies = Cookies(self._crawler)  # it keeps nothing but what is on the job's shelf
            jar = JarAccess(
                partial(cookies.for_browser, request), partial(cookies.take_from_scripts, request)
            )
        timeout = meta.get("download_timeout") or http.timeout
        max_size = meta.get("download_maxsize") or http.max_size
        return Rendering(page, self._download, timeout, max_size, jar=jar, extra_cookies=extra)

    def _preferences(self, request: Request) -> list[Cookie]:
        """The cookies of `[http] cookies` that were sent, and are plainly no credentials."""
        named = self._crawler.settings.http.cookies
        sent = request.attempt.headers.get(b"Cookie", b"").split(b"; ")
        cookies = []
        for name, secret in named.items() if isinstance(named, dict) else ():
            is_written_out, value = isinstance(secret.shown, str), secret.reveal()
            pair = f"{name}={value}".encode()
            if is_written_out and len(value) <= LONGEST_PREFERENCE and pair in sent:
                name, _, value = pair.decode("latin-1").partition("=")
                cookies.append(Cookie(name, value, host_of(request.url), http_only=False))
        return cookies

    def _open_browser(self) -> Browser:
        if importlib.util.find_spec("playwright") is None:
            advice = "pip install '.[browser]' in crawld's source folder"
            raise DownloadError(f"render needs Playwright: {advice}", "render")
        named = self._crawler.settings.http.browser
        executable = shutil.which(named) if named else find_chromium()
        if executable is None:
            raise DownloadError(
                f"render needs Chromium, and {str(named or PROGRAMS[0])!r} was not found; install "
                "it, or give its path in [http] browser",
                "render",
            )
        from crawld.download.browser import Browser

        return Browser(self._crawler.reactor, executable, self._crawler.log)

    async def _download(self, request: Request) -> Response:
        is_asset = request.meta["browser"] in ("script", "stylesheet")
        if is_asset:
            if kept := self._assets.get(request.url):
                return kept
            request.meta["any_host"] = True  # few sites work without their CDN
        self._crawler.stats.inc_value("render/request_count")
        try:
            response: Response = await self._crawler.engine.download(request)
        except Exception as error:
            self._crawler.stats.inc_value("render/request_failed_count")
            self._crawler.log.debug("The browser did not get %s: %s", request.url, describe(error))
            raise
        if is_asset:
            self._keep(request.url, response)
        return response

    def _keep(self, url: str, asset: Response) -> None:
        rules = asset.headers.text("Cache-Control")
        if asset.status != 200 or "no-store" in rules or "no-cache" in rules:
            return
        if self._asset_bytes + len(asset.body) > KEPT_ASSET_BYTES:
            self._assets, self._asset_bytes = LRUCache(KEPT_ASSETS), 0
        self._assets[url] = asset
        self._asset_bytes += len(asset.body)
