"""Cookies keep their flags on the way into the browser, and on the way back."""

import json
import sqlite3
from contextlib import closing

from tests.support.site import Reply
from tests.support.system import program

SCRIPT = """
(async () => {
  const seen = [document.cookie];
  await fetch("/moved");
  seen.push(document.cookie);
  for (const cookie of [
    "session=forged; path=/", "hop=forged; path=/", "theme=dark; path=/", "old=renewed; path=/",
    "doomed=; path=/; max-age=0", "城市=北京; path=/api; max-age=999; samesite=strict; secure",
  ]) document.cookie = cookie;
  await fetch("/api/data");
  document.cookie = "last=1; path=/";
  const slow = fetch("/slow");
  setTimeout(() => document.cookie = "last=2; path=/", 300);
  await slow;
  document.body.innerHTML = `<p>${seen.join("|")}</p>`;
})();
"""


def setting(*cookies, **reply):
    headers = {"Set-Cookie": list(cookies)} | reply.pop("headers", {})
    return Reply(headers=headers, **reply)


def test_scripts_get_and_set_only_what_a_browser_would_let_them(project, serve):
    program("chromium")
    tracker = Reply(SCRIPT, headers={"Content-Type": "text/javascript; charset=utf-8"})
    cdn = serve({"/tracker.js": tracker}, host="127.0.0.2")
    site = serve(
        {
            "/first": setting(
                "session=1; HttpOnly",
                "theme=light; SameSite=Strict; Max-Age=9999",
                "doomed=1",
                "elsewhere=1; Path=/api",
                "revoked=1",
            ),
            "/app": f"<body><script src={cdn.url}/tracker.js></script>",
            "/moved": setting("hop=1; HttpOnly", "shown=1", status=302, headers={"Location": "/b"}),
            "/b": setting("revoked=; Max-Age=0"),
            "/slow": Reply(delay=0.6),
            "*": "",
        }
    )
    job = """
        start = "{}"
        scope.private = true
        pages.app = {{ render = true, wait_for = "p", fields.seen = "p" }}
        [http]
        delay = 0
        cookies = {{ lang = "zh-CN", copied = "0123456789abcdef" }}
    """
    project.run(job.format(f"{site.url}/first"))

    def jar(change=list):
        with closing(sqlite3.connect(project.directory() / "state.db")) as db, db:
            (text,) = db.execute("SELECT value FROM shelves WHERE shelf = 'cookies'").fetchone()
            rows = change(json.loads(text))
            db.execute("UPDATE shelves SET value = ? WHERE shelf = 'cookies'", [json.dumps(rows)])
        return {row[0].encode("latin-1").decode(): row[1:] for row in rows}

    jar(lambda rows: [*rows, ["old", "no flags", "127.0.0.1", "/", None, True, False]])
    run = project.run(job.format(f"{site.url}/app"))

    before, after = (set(text.split("; ")) for text in run.values("seen")[0].split("|"))
    assert before == {"lang=zh-CN", "theme=light", "doomed=1", "revoked=1"}
    assert after == {"lang=zh-CN", "theme=light", "doomed=1", "shown=1"}
    assert set(site.hits[-2].headers["Cookie"].encode("latin-1").decode().split("; ")) == {
        *("lang=zh-CN", "copied=0123456789abcdef", "session=1", "hop=1", "shown=1"),
        *("elsewhere=1", "theme=dark", "old=renewed", "城市=北京"),
    }
    stored = jar()
    _, _, path, expires, *flags = stored["城市"]
    assert (path, expires is not None, flags) == (
        "/api",
        True,
        [True, True, False, "Strict", False],
    )
    assert stored["last"][0] == "2"
    assert not stored.keys() & {"lang", "copied", "doomed"}
