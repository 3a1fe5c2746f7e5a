"""[login] on a site whose pages are drawn by scripts."""

import pytest

from tests.support.site import Reply, redirect
from tests.support.system import program

FORM = "<form method=post action=/session><input name=user><input type=password name=pw></form>"
APP = """<body><script type=module>
const answer = await fetch("/api" + location.pathname);
if (answer.ok) document.body.innerHTML = `<a class=me></a><h1>${await answer.text()}</h1>`;
else { REFUSED }
</script>"""


@pytest.mark.parametrize(
    ("keys", "expect", "refusal", "script"),
    [
        ("wait_for = 'h1'", "", Reply("", 401), ""),
        ("wait_for = 'h1'", "", redirect("/login"), ""),
        ("wait_for = 'h1'", "expect = '.me'", Reply("", 403), f"document.write('{FORM}')"),
        ("", "", Reply("", 403), "location = '/login?next=1'"),
        ("", "expect = '.me'", Reply("", 403), ""),
    ],
    ids=["401", "redirect", "form in place", "script leaves", "no sign but expect"],
)
def test_a_login_that_expires_in_the_browser_is_renewed(
    project, serve, keys, expect, refusal, script
):
    program("chromium")
    tickets = []

    def log_in(hit):
        tickets.append("unused")
        return Reply("welcome", headers={"Set-Cookie": f"id={len(tickets)}; HttpOnly"})

    def api(hit):
        if hit.headers["Cookie"] != f"id={len(tickets)}" or tickets[-1] == "used":
            return refusal
        tickets[-1] = "used"
        return hit.path

    pages = {"/login": FORM, "/session": log_in, "/api/1": api, "/api/2": api}
    site = serve({**pages, "/robots.txt": "", "*": APP.replace("REFUSED", script)})
    run = project.run(f"""
        start = "{site.url}/1"
        [pages.app]
        render = true
        {keys}
        follow = {{ value = "/2" }}
        fields.text = "h1"
        [login]
        url = "{site.url}/login"
        fields = {{ user = "me", pw = "hunter2" }}
        {expect}
    """)
    assert run.values("text") == ["/api/1", "/api/2"], run.output
    assert (run.code, run.stats["login/count"]) == (0, 2)
