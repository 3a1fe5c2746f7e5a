"""Headless Chromium, run by Playwright on a thread of its own."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from playwright.async_api import Browser as Chromium
from playwright.async_api import BrowserContext, Playwright, async_playwright
from playwright.async_api import Error as BrowserError
from twisted.internet.defer import Deferred, DeferredSemaphore

from crawld.download.chromium import is_snap
from crawld.download.tab import Rendering, Tab
from crawld.download.tab_cookies import JarAccess
from crawld.exceptions import DownloadError
from crawld.http.response import Response
from crawld.util.clock import Reactor

Result = TypeVar("Result")

MAX_TABS = 4
ANSWER_TIMEOUT = 30.0
CLOSE_TIMEOUT = 10.0

# Requests are answered by the crawler. These stop whatever slips past, such as a preconnect.
_NO_NETWORK = (
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--disable-background-networking",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
)


class Browser:
    """`render` and `close` are called on the reactor; the coroutines below them run off it."""

    def __init__(self, reactor: Reactor, executable: str, log: logging.Logger) -> None:
        self._reactor = reactor
        self._executable = executable
        self._log = log
        self._free_tabs = DeferredSemaphore(MAX_TABS)
        self._playwright: Playwright | None = None
        self._chromium: Chromium | None = None
        self._sandbox = True
        self._launching = asyncio.Lock()
        self._renders: set[asyncio.Task[Any]] = set()
        self._closed = False
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda _, report: log.debug("Playwright: %s", report))
        threading.Thread(target=self._serve, name="browser", daemon=True).start()

    async def render(self, rendering: Rendering) -> Response:
        """The page after its scripts have run. All of its callables are called on the reactor."""

        def relayed(call: Callable[..., Awaitable[Result]]) -> Callable[..., Awaitable[Result]]:
            return partial(self._on_reactor, call)

        check, jar = rendering.check, rendering.jar
        for_tab = replace(
            rendering,
            download=relayed(rendering.download),
            check=check and relayed(check),
            jar=jar and JarAccess(relayed(jar.read), relayed(jar.write)),
        )
        async with self._free_tabs:
            if self._closed:
                raise DownloadError("the browser is closed", "closed")
            return await self._off_reactor(self._render(for_tab))

    async def close(self) -> None:
        self._closed = True
        try:
            await self._off_reactor(self._shut_down())
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)

    # Between the two threads. Cancelling on either side reaches the other.

    def _off_reactor(self, work: Coroutine[Any, Any, Result]) -> Deferred[Result]:
        running = asyncio.run_coroutine_threadsafe(work, self._loop)
        result: Deferred[Result] = Deferred(lambda _: _cancel(running))

        def report() -> None:
            if result.called:
                return
            if running.cancelled():
                result.cancel()
            elif error := running.exception():
                result.errback(error)
            else:
                result.callback(running.result())

        running.add_done_callback(lambda _: self._reactor.callFromThread(report))
        return result

    def _on_reactor(self, call: Callable[..., Awaitable[Result]], *args: Any) -> Awaitable[Result]:
        answer: Future[Result] = Future()

        async def relay() -> None:
            try:
                response = await call(*args)
            except Exception as error:
                if answer.set_running_or_notify_cancel():
                    answer.set_exception(error)
            else:
                if answer.set_running_or_notify_cancel():
                    answer.set_result(response)

        def begin() -> None:
            running = Deferred.fromCoroutine(relay())
            answer.add_done_callback(lambda _: self._reactor.callFromThread(running.cancel))

        self._reactor.callFromThread(begin)
        return asyncio.wrap_future(answer)

    # On the browser's thread.

    def _serve(self) -> None:
        # A Runner, because on leaving it ends the tasks that Playwright has left behind.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.get_loop().run_forever()

    async def _render(self, rendering: Rendering) -> Response:
        if task := asyncio.current_task():
            self._renders.add(task)
            task.add_done_callback(self._renders.discard)
        for _ in range(2):  # a crash may be another tab's doing
            try:
                return await self._load(Tab(rendering))
            except Exception as error:
                # When its driver dies, Playwright may raise a bare Exception.
                if not isinstance(error, BrowserError) and type(error) is not Exception:
                    raise
                cause = str(error).partition("\n")[0]
        raise DownloadError(f"the browser failed ({cause})", "render")

    async def _load(self, tab: Tab) -> Response:
        # Shielded: a launch that is cancelled halfway would leave a process that nothing closes.
        opening = asyncio.create_task(self._new_context(tab.user_agent))
        try:
            return await tab.load(await asyncio.shield(opening))
        finally:
            with contextlib.suppress(Exception):  # a dead browser has nothing to close
                await asyncio.wait_for((await opening).close(), CLOSE_TIMEOUT)

    async def _new_context(self, user_agent: str | None) -> BrowserContext:
        def ask(chromium: Chromium) -> Awaitable[BrowserContext]:
            return chromium.new_context(
                user_agent=user_agent, service_workers="block", accept_downloads=False
            )

        async with self._launching:
            if self._chromium is not None:
                # `is_connected` knows neither of a frozen browser nor of a dead driver.
                with contextlib.suppress(Exception):
                    return await asyncio.wait_for(ask(self._chromium), ANSWER_TIMEOUT)
                self._log.warning("The browser has died; starting another")
            await self._stop_processes()
            self._playwright = await async_playwright().start()
            self._chromium = await self._launch_safest(self._playwright)
            return await ask(self._chromium)

    async def _launch_safest(self, playwright: Playwright) -> Chromium:
        if self._sandbox:
            with contextlib.suppress(BrowserError):
                return await self._launch(playwright, sandbox=True)
        try:
            chromium = await self._launch(playwright, sandbox=False)
        except BrowserError as error:
            self._log.error("%s", error.message)  # it holds the browser's own output
            message = f"the browser {self._executable} could not be started; the log says why"
            if is_snap(self._executable):
                message += (
                    ". It is a snap, which cannot run under crawld's systemd units: install "
                    "Chrome, or a Chromium that is not a snap"
                )
            raise DownloadError(message, "render") from None
        if self._sandbox:
            self._sandbox = False
            self._log.warning(
                "Chromium runs without its sandbox, which needs user namespaces and a user other "
                "than root"
            )
        return chromium

    async def _launch(self, playwright: Playwright, sandbox: bool) -> Chromium:
        return await playwright.chromium.launch(
            executable_path=self._executable,
            args=_NO_NETWORK,
            chromium_sandbox=sandbox,
            handle_sigint=False,  # signals are for the crawler, which then closes the browser
            handle_sigterm=False,
            handle_sighup=False,
        )

    async def _shut_down(self) -> None:
        for render in self._renders:
            render.cancel()
        await asyncio.gather(*self._renders, return_exceptions=True)
        async with self._launching:
            await self._stop_processes()

    async def _stop_processes(self) -> None:
        playwright, self._playwright, self._chromium = self._playwright, None, None
        if playwright is not None:
            with contextlib.suppress(Exception):
                await asyncio.wait_for(playwright.stop(), CLOSE_TIMEOUT)  # Chromium ends with it


def _cancel(future: Future[Any]) -> None:
    future.cancel()
