import logging
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest
from twisted.internet.defer import CancelledError, Deferred

from crawld.clock import sleep
from crawld.download import tab
from crawld.download.browser import MAX_TABS, Browser
from crawld.exceptions import DownloadError, IgnoreRequest
from crawld.request import Request
from crawld.response import Response
from tests.download.wire import OK
from tests.support.reactor import react
from tests.support.system import program, wait_until

# The browser never connects: each test answers its requests, so this name needs no server.
SITE = "http://site.invalid"
DONE = "document.body.innerHTML = `<p id=done>${result}</p>`"


def reply(url, body, media_type="text/html", **meta):
    body = body.encode() if isinstance(body, str) else body
    return Response(url, 200, {"Content-Type": media_type}, body, Request(url, meta=meta))


def running(script):
    """A page that shows the `result` of its script."""
    html = f"<body><script type=module>let result; {script}; {DONE}</script>"
    return reply(f"{SITE}/", html, wait_for="#done")


def shown(response):
    return response.css("#done::text").get()


async def refuse(request):
    raise IgnoreRequest("out of scope")


def descendants(pid):
    children = []
    with suppress(OSError):  # the process, or one of its threads, may end while it is read
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                children += map(int, (thread / "children").read_text().split())
    return children + [other for child in children for other in descendants(child)]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def browse(scenario):
    """Runs `scenario(render, reactor)` with one browser, and sees that its processes end."""
    chromium, others = program("chromium"), set(descendants(os.getpid()))

    async def main(reactor):
        browser = Browser(reactor, chromium, logging.getLogger("test"))

        def render(page, download=refuse, timeout=100):
            return Deferred.fromCoroutine(browser.render(page, download, timeout))

        render.processes = lambda: [pid for pid in descendants(os.getpid()) if pid not in others]
        try:
            await scenario(render, reactor)
            return render.processes()
        finally:
            await browser.close()

    processes = react(main, timeout=170)
    wait_until(lambda: not any(map(is_alive, processes)))


def test_a_page_is_read_as_its_scripts_leave_it(wire):
    async def keeps_its_encoding(render):
        html = "<meta charset=gbk><body>新闻<script>document.write('标题\\u{1F600}')</script>"
        page = await render(reply(f"{SITE}/", html.encode("gbk")))
        assert (page.encoding, page.css("body").get().count("标题😀")) == ("gbk", 1)
        assert "新闻" in page.text

    async def follows_a_script_and_then_a_redirect(render):
        async def moved(request):
            assert request.url == f"{SITE}/old"
            return reply(f"{SITE}/new/", running("result = location.pathname").body)

        first = running("location = '/old'; await new Promise(() => {})")
        page = await render(first, moved)
        assert (page.url, shown(page), page.request) == (f"{SITE}/new/", "/new/", first.request)

    async def cannot_read_another_site_without_its_leave(render):
        async def answer(request):
            return reply(request.url, "private")

        script = "result = await fetch('http://other.invalid/').then(r => r.text(), () => 'no')"
        assert shown(await render(running(script), answer)) == "no"

    async def opens_no_connection_itself(render):
        server = wire(OK)
        script = f"""
            document.head.innerHTML = '<link rel=preconnect href="{server.url}">';
            const socket = new WebSocket('{server.url.replace("http", "ws")}');
            await new Promise(done => socket.onclose = done);
            result = await fetch('{server.url}').catch(() => 'refused')"""
        page = running(script)
        page = page.replace(url=server.url + "/")
        assert (shown(await render(page)), server.connections) == ("refused", 0)

    async def scenario(render, reactor):
        await keeps_its_encoding(render)
        await follows_a_script_and_then_a_redirect(render)
        await cannot_read_another_site_without_its_leave(render)
        await opens_no_connection_itself(render)

    browse(scenario)


def test_a_page_is_bounded_in_time_and_requests_and_a_dead_browser_is_replaced(monkeypatch):
    async def too_many_requests(render):
        asked = []

        async def answer(request):
            asked.append(request.url)
            return reply(request.url, "")

        monkeypatch.setattr(tab, "MAX_REQUESTS", 3)
        script = "try { for (result = 0; ; result++) await fetch('/' + result) } catch {}"
        assert (shown(await render(running(script), answer)), len(asked)) == ("3", 3)

    async def never_ends(render):
        with pytest.raises(DownloadError, match=r"timed out .* waiting for '#done'"):
            await render(running("for (;;);"), timeout=1)

    async def waits_for_a_free_tab_and_can_be_cancelled(render, reactor):
        held = []

        def hold(request):
            held.append(Deferred())
            return held[-1]

        renders = [render(running("await fetch('/')"), hold) for _ in range(MAX_TABS + 1)]
        while len(held) < MAX_TABS:
            await sleep(reactor, 0.02)
        await sleep(reactor, 0.5)
        assert len(held) == MAX_TABS
        for each in reversed(renders):
            each.cancel()
            with pytest.raises(CancelledError):
                await each
        while not all(download.called for download in held):
            await sleep(reactor, 0.02)

    async def survives_the_death_of(victim, render):
        async def kill_once(request):
            if is_alive(victim):
                os.kill(victim, signal.SIGKILL)
                await Deferred()
            return reply(request.url, "second try")

        page = await render(running("result = await (await fetch('/a')).text()"), kill_once)
        assert shown(page) == "second try"

    async def scenario(render, reactor):
        await too_many_requests(render)
        await never_ends(render)
        await waits_for_a_free_tab_and_can_be_cancelled(render, reactor)
        await survives_the_death_of(render.processes()[1], render)  # Chromium
        await survives_the_death_of(render.processes()[0], render)  # Playwright's driver

    browse(scenario)
