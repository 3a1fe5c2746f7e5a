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


def test_a_browser_that_will_not_start_fails_the_page_with_the_cause(project, serve):
    site = serve({"/": "<p>text"})
    broken = project.write("broken", "#!/bin/sh\nexit 1\n")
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
