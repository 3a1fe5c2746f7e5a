import pytest

from tests.support.site import Reply
from tests.support.system import program

PAGE = "<p id=out></p><img src=/picture.png><script src='{cdn}/app.js'></script>"
SCRIPT = """
(async () => {
  document.cookie = "script=2";
  const ask = url => fetch(url, {method: "POST", body: "新"}).then(r => r.text(), () => "refused");
  const answers = [await ask("/moved"), await ask("/private"), await ask(CDN + "/data")];
  out.textContent = [navigator.userAgent, document.cookie, ...answers].join("|");
})();
"""


def test_the_browser_keeps_to_the_jobs_cookies_scope_robots_and_delay(project, serve):
    program("chromium")
    cdn = serve({}, host="127.0.0.2")
    script = SCRIPT.replace("CDN", repr(cdn.url))
    cdn.pages["/app.js"] = Reply(script, headers={"Content-Type": "text/javascript; charset=utf-8"})
    page = Reply(PAGE.format(cdn=cdn.url), headers={"Set-Cookie": "server=1"})
    site = serve(
        {
            "/robots.txt": "User-agent: *\nDisallow: /private",
            "/one": page,
            "/two": page,
            "/moved": Reply(status=307, headers={"Location": "/data"}),
            "/data": lambda hit: hit.body.decode(),
        }
    )
    run = project.run(f"""
        start = "{site.url}/one"
        scope.private = true
        [pages.app]
        render = true
        follow = {{ value = "/two" }}
        fields.text = "#out"
        [http]
        delay = "200ms"
        user_agent = "practice/1"
    """)
    assert run.values("text") == ["practice/1|server=1; script=2|新|refused|refused"] * 2, (
        run.output
    )
    assert site.paths == ["/one", "/moved", "/data", "/two", "/moved", "/data"]
    assert cdn.paths == ["/app.js"]
    assert site.hits[3].headers["Cookie"] == "server=1; script=2"
    assert site.hits[-1].time - site.hits[0].time > 0.2 * (len(site.hits) - 2)
    assert run.stats["render/page_count"] == 2


@pytest.mark.parametrize("is_snap", [False, True])
def test_a_browser_that_will_not_start_fails_the_page_with_the_cause(project, serve, is_snap):
    site = serve({"/": "<p>text"})
    broken = project.write("broken", "#!/bin/sh\nexit 1\n" + "exec /snap/bin/chromium" * is_snap)
    broken.chmod(0o755)
    run = project.run(f"""
        start = "{site.url}/"
        pages.app = {{ render = true, fields.text = "p" }}
        [http]
        delay = 0
        browser = "{broken}"
    """)
    assert run.items == []
    assert "could not be started" in run.output
    assert str(broken) in run.output
    assert ("It is a snap" in run.output) == is_snap


def test_a_page_that_runs_out_of_time_during_a_pause_is_tried_again(project, serve):
    program("chromium")
    script = "fetch('/data').then(() => document.write('<b>done</b>'))"
    site = serve({"/": f"<script>{script}</script>", "/data": ""})
    project.write(
        "pausing.py",
        f"""
        from crawld import Request, Spider, signals
        from crawld.download import tab

        class Pausing(Spider):
            def start_requests(self):
                self.crawler.signals.connect(self.pause, signals.request_left_downloader)
                yield Request("{site.url}/", meta={{"wait_for": "b"}})

            def pause(self):
                self.crawler.signals.disconnect(self.pause, signals.request_left_downloader)
                self.crawler.engine.pause()
                tab.MAX_SECONDS = 0
                self.resume_once_timed_out()

            def resume_once_timed_out(self):
                if self.crawler.stats.get_value("render/requeued_count"):
                    tab.MAX_SECONDS = 600
                    self.crawler.engine.unpause()
                else:
                    self.crawler.reactor.callLater(0.02, self.resume_once_timed_out)

            def parse(self, response):
                yield {{"text": response.css("b::text").get()}}
        """,
    )
    run = project.run('spider = "pausing:Pausing"\n[http]\ndelay = 0\nrobots = false')
    assert run.values("text") == ["done"], run.output
    assert site.paths == ["/", "/", "/data"]
