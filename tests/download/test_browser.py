import logging
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest
from twisted.internet.defer import CancelledError, Deferred

from crawld.download import tab
from crawld.download.browser import MAX_TABS, Browser
from crawld.download.tab import Rendering
from crawld.exceptions import DownloadError, IgnoreRequest
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.util.clock import sleep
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
            return Deferred.fromCoroutine(browser.render(Rendering(page, download, timeout, 10**6)))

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


def test_wait_for_and_fields_see_one_tree_with_shadow_roots_in_it():
    def later(script, wait_for, body=""):
        html = f"<!DOCTYPE html><body>{body}<script>setTimeout(() => {{ {script} }}, 150)</script>"
        return reply(f"{SITE}/", html, wait_for=wait_for)

    async def takes_the_css_of_fields(render):
        script = "document.querySelector('p').innerHTML = '<a href=/x>有货</a>'"
        for css in ('p:contains("有货")', "p a::attr(href)", "b, p ::text", ":scope p:has(> a)"):
            assert (await render(later(script, css, "<p></p>"))).css("a::text").get() == "有货"

    async def shows_shadow_roots_as_they_are_displayed(render):
        script = """
            let built = 0;
            const define = (name, mode, html) => customElements.define(name,
                class extends HTMLElement {
                    constructor() { super(); built++; this.attachShadow({mode}).innerHTML = html }
                });
            define('x-cost', 'closed', '<b>1 &lt; <slot></slot><slot name=unit> 元</slot></b>');
            define('x-card', 'open',
                '<h2><slot name=title></slot>!</h2><x-cost><slot></slot></x-cost>');
            setInterval(() => document.title = built, 10)"""
        body = """
            <x-card id='</a'>5<i slot=title>Tea</i><u slot=absent>kept</u></x-card>
            <div><template shadowrootmode=open><em>declared</em></template></div>"""
        page = await render(later(script, "html:has(title) x-card > x-cost > b", body))
        texts = [
            "".join(page.css(f"{css} ::text").getall()) for css in ("h2", "b", "u", "div > em")
        ]
        assert texts == ["Tea!", "1 < 5 元", "kept", "declared"]
        assert (page.css("title::text").get(), len(page.css("i"))) == ("2", 1)
        assert page.css("x-card::attr(id)").get() == "</a"
        assert page.text.startswith("<!DOCTYPE html><html>")

    async def is_not_upset_by_a_pages_own_globals(render):
        names = "Set = Map = Element = Symbol = JSON = Promise = performance = function () {}"
        page = later(f"{names}; document.body.innerHTML = '<p>ok</p>'", "p")
        page.headers["Content-Security-Policy"] = "script-src 'unsafe-inline'"
        assert (await render(page)).css("p::text").get() == "ok"

    async def refuses_a_page_that_outgrows_max_size(render):
        with pytest.raises(DownloadError, match="larger than max_size"):
            await render(later("document.body.append('x'.repeat(2e6))", "#never"))

    async def scenario(render, reactor):
        await takes_the_css_of_fields(render)
        await shows_shadow_roots_as_they_are_displayed(render)
        await is_not_upset_by_a_pages_own_globals(render)
        await refuses_a_page_that_outgrows_max_size(render)

    browse(scenario)


def test_the_browser_knows_where_a_redirect_has_led():
    cdn, script = "http://cdn.invalid", "text/javascript"
    files = {
        "main.js": ("import {v} from './part.js'; export default [v, import.meta.url]", script),
        "part.js": ("export const v = import.meta.url", script),
        "plain.js": ("top.postMessage('ran', '*')", script),
        "worker.js": ("fetch('/old/data').then(r => r.text(), String).then(postMessage)", script),
        "main.css": ("@import 'part.css';", "text/css"),
        "part.css": ("body { z-index: 7 }", "text/css"),
        "data": ("answer", "text/plain"),
        "app": (running("result = location.href").body, "text/html"),
        "frame": ("<script src=/old/plain.js></script>", "text/html"),
    }

    async def answer(request):
        url = request.url.replace("/old/", "/v2/").replace(f"{SITE}/away/", f"{cdn}/v2/")
        directory, _, name = url.rpartition("/")
        assert directory.endswith("/v2")
        response = reply(url, *files[name])
        response.headers["Access-Control-Allow-Origin"] = "*"
        return response

    cases = {
        "(await import('/old/main.js')).default": f"{SITE}/v2/part.js,{SITE}/v2/main.js",
        "(await import('/away/main.js')).default[0]": f"{cdn}/v2/part.js",
        f"(await import('{cdn}/old/main.js')).default[0]": f"{cdn}/v2/part.js",
        """document.head.innerHTML = '<link rel=stylesheet href=/old/main.css>';
            await new Promise(done => document.head.firstChild.onload = done);
            result = getComputedStyle(document.body).zIndex""": "7",
        """await fetch('/old/data', {method: 'POST', body: 'x'});
            result = [result.url, await result.text()]""": f"{SITE}/v2/data,answer",
        """new Worker('/old/worker.js');
            result = await new Promise(done => result.onmessage = result.onerror = done);
            result = result.data""": "answer",
        f"""document.body.innerHTML = '<iframe src={cdn}/v2/frame></iframe>';
            result = (await new Promise(done => onmessage = done)).data""": "ran",
        "location = '/old/app#/books'; await new Promise(() => {})": f"{SITE}/v2/app#/books",
    }

    async def scenario(render, reactor):
        for source, expected in cases.items():
            page = running(f"result = {source}")
            assert shown(await render(page, answer, timeout=30)) == expected, source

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
