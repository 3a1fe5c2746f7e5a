"""A marker in every place where a job can hold a secret, and a search for it everywhere else."""

import gzip
import json
import re
import stat
from base64 import b64decode, b64encode
from contextlib import suppress
from urllib.parse import quote

import pytest

from tests.monitoring.helpers import WEB, Hook, get, port_of, read
from tests.outputs.helpers import records
from tests.support.daemon import PlainSocket, RunningDaemon
from tests.support.site import Reply, page, redirect
from tests.support.system import program

MARKER = "Zq7MARK"
FROM_ENVIRONMENT = re.findall(r"\w+", "auth header param json form login option cookie hookheader")
WRITTEN_OUT = re.findall(
    r"\w+",
    "apikey key sig user password jwt custom rule starthead body template sitemap plainparam "
    "plaincookie proxyhead listed listedkey",
)
PIPELINE = """
class Careless:
    def __init__(self, token):
        self.token = token

    @classmethod
    def from_crawler(cls, crawler, **options):
        cls.crawler = crawler
        return cls(**options)

    def process_item(self, item):
        self.crawler.stats.set_value("last/token", self.token)
        if item.get("title") == "spoilt":
            raise ValueError(f"cannot send {item} with {self.token}")
        return item
"""


def secret(name):
    """Those from the environment hold characters that every encoding spells in its own way."""
    return f'{name}{MARKER}4k9w2x8"/+ é&' if name in FROM_ENVIRONMENT else f"{name}{MARKER}4k9w2x8"


def holds_marker(data):
    data = data.encode(errors="replace") if isinstance(data, str) else data
    found = [data]
    for encoded in re.findall(rb"[A-Za-z0-9+/]{16,}", data):
        with suppress(ValueError):
            found.append(b64decode(encoded + b"=="))
    return any(MARKER.encode() in one for one in found)


def as_text(hit):
    return f"{hit.path}\n{hit.headers.items()}\n{hit.body.decode(errors='replace')}"


class Scene:
    """A site that repeats what it is sent, as APIs do, and a third party that it links to."""

    def __init__(self, project, serve):
        program("chromium")
        self.project = project
        self.other = other = serve({"*": page("other"), "/robots.txt": ""}, "127.0.0.2")
        self.hook = serve({"*": ""}, "127.0.0.3")
        form = '<form method="post" action="/in"><input name="pw" type="password"></form>'
        script = (
            '<meta name="referrer" content="unsafe-url"><h1>rendered</h1><script>'
            f'const to = "{other.url}/count?from=" + encodeURIComponent(location.href);'
            'document.head.append(Object.assign(document.createElement("script"), {src: to}));'
            'fetch("/data")</script>'
        )
        self.site = site = serve(
            {
                "/robots.txt": "",
                "/login": form,
                "/in": "welcome",
                "/list": self._list,
                "/app": script,
                "/away": lambda hit: redirect(f"{other.url}/landed?{self._param(hit)}"),
                "/moved": lambda hit: redirect(f"/new?{hit.path.partition('?')[2]}"),
                "/spoilt": page("spoilt"),
                "/broken": Reply("", 500),
                "/map.xml": Reply("<urlset/>", headers={"Content-Type": "text/xml"}),
                "*": lambda hit: page("plain"),
            }
        )
        project.env |= {name.upper(): secret(name) for name in FROM_ENVIRONMENT}
        project.write("careless.py", PIPELINE)
        self.guarded = serve({"*": page("guarded")})
        here = self.guarded.url.removeprefix("http://")
        listed = f"http://me:{secret('listed')}@{here}/listed?access_token={secret('listedkey')}"
        project.write("urls.txt", listed)
        project.job(f"""
            start = [
              "{site.url}/list?api_key={secret("apikey")}",
              "{site.url}/moved?key={secret("key")}",
              "{site.url}/broken?sig={secret("sig")}",
              "http://{secret("user")}@{here}/token",
              "http://me:{secret("password")}@{here}/password",
              {{ url = "{site.url}/app?api_key={secret("apikey")}", kind = "app" }},
              {{ url = "{site.url}/json", post_json = {{ a = [{{ env = "JSON" }}] }} }},
              {{ url = "{site.url}/form", post_form = {{ password = "{secret("body")}" }} }},
              {{ url = "{site.url}/head", headers = {{ X-Pass = "{secret("starthead")}" }} }},
              "http://127.0.0.1:{self._closed_port(serve)}/?api_key={secret("apikey")}",
            ]
            start_file = "urls.txt"
            sitemaps = "{site.url}/map.xml?token={secret("sitemap")}"
            pipelines = {{ use = "careless:Careless", options.token = {{ env = "OPTION" }} }}
            scope.hosts = ["127.0.0.1", "127.0.0.2"]
            login = {{ url = "{site.url}/login", fields = {{ pw = {{ env = "LOGIN" }} }} }}
            log.level = "debug"

            [pages.page]
            fields = {{ title = "h1", links = {{ css = "a::attr(href)", many = true }} }}
            follow = [
              {{ css = "a", headers = {{ Authorization = "Bearer {secret("rule")}" }} }},
              {{ css = "b", template = "{site.url}/by/{{}}?apikey={secret("template")}" }},
              {{ css = "i", template = "/post/{{}}", post_form.p = {{ env = "FORM" }} }},
            ]
            [pages.app]
            render = true
            fields.title = "h1"

            [http]
            delay = 0
            retries = 0
            auth.bearer = {{ env = "AUTH" }}
            params = {{ k = {{ env = "PARAM" }}, appkey = "{secret("plainparam")}" }}
            cookies = {{ a = {{ env = "COOKIE" }}, b = "{secret("plaincookie")}" }}
            [http.headers]
            X-Plan = {{ env = "HEADER" }}
            X-JWT = "{secret("jwt")}"
            X-Shop = "{secret("custom")}"
            Proxy-Authorization = "Basic {b64encode(secret("proxyhead").encode()).decode()}"

            [[outputs]]
            format = "warc"
            path = "all.warc"
            [[outputs]]
            format = "csv"
            path = "all.csv"
            [[outputs]]
            format = "sqlite"
            path = "all.sqlite"
            mode = "upsert"
            [[outputs]]
            format = "webhook"
            url = "{self.hook.url}/items"
            headers.X-Token = {{ env = "HOOKHEADER" }}
        """)

    @staticmethod
    def _closed_port(serve):
        site = serve({})
        site.close()
        return site.port

    @staticmethod
    def _param(hit):
        return re.search(r"\bk=[^&]*", hit.path)[0]

    def _list(self, hit):
        query = hit.path.partition("?")[2]
        links = [f"/next?{query}", "/away", "/spoilt", f"{self.other.url}/linked"]
        echo = json.dumps([quote(hit.path), hit.headers["X-JWT"], hit.headers["Authorization"]])
        body = f"{page('list', *links)}<b>1</b><i>2</i><script>{echo}</script>"
        return Reply(gzip.compress(body.encode()), headers={"Content-Encoding": "gzip"})

    def check(self, *shown):
        sent = "\n".join(map(as_text, self.site.hits + self.guarded.hits))
        sent += "".join(str(b64decode(one)) for one in re.findall(r"Basic (\S+)", sent))
        unsent = {name for name in FROM_ENVIRONMENT + WRITTEN_OUT if name + MARKER not in sent}
        assert unsent == {"option", "hookheader", "proxyhead"}
        assert {path.partition("?")[0] for path in self.other.paths} == {
            *("/linked", "/landed", "/count")
        }
        assert [as_text(hit) for hit in self.other.hits if holds_marker(as_text(hit))] == []
        assert self.hook.hits and not any(holds_marker(hit.body) for hit in self.hook.hits)
        assert [text for text in shown if holds_marker(text)] == []
        files = [path for path in self.project.state.rglob("*") if path.is_file()]
        assert [path for path in files if holds_marker(path.read_bytes())] == []
        archive = records(self.project.directory() / "all.warc")
        masked = [body for record, body in archive if b"<h1>list</h1>" in body]
        assert masked and b"/next?api_key=****" in masked[0]
        for path in (self.project.state, self.project.directory() / "state.db"):
            assert not path.stat().st_mode & stat.S_IRWXO


@pytest.fixture
def scene(project, serve):
    return Scene(project, serve)


def test_the_commands_show_and_store_no_secret(scene, project):
    done = project.run()
    assert done.code == 1 and "api_key=***" in done.output
    assert "cannot send" in done.log and "Traceback" in done.log
    urls = {item["_url"].removeprefix(scene.site.url) for item in done.items}
    assert urls >= {"/list?api_key=***", "/new?key=***", "/app?api_key=***", "/post/2", "/json"}
    commands = [project.crawld(name, "job") for name in ("show", "try", "failed", "runs")]
    assert all(command.stdout and not command.returncode for command in commands)
    scene.check(done.output, *(command.stdout + command.stderr for command in commands))


def test_the_daemon_shows_and_stores_no_secret(scene, project, serve):
    alerts = Hook(serve)
    daemon = RunningDaemon(project, WEB + alerts.settings)
    status = daemon.wait_for(state="failed")
    assert "api_key=***" in status["error"]
    shown = [json.dumps(status), json.dumps(alerts.wait_for("job failed"))]
    shown += [read(daemon, path).text for path in ("/api/jobs", "/api/job?name=job")]
    shown.append(get(port_of(daemon), "/metrics").text)
    with PlainSocket(daemon.console_port) as console:
        console.log_in(daemon.password)
        lines = ("jobs()", "settings", "p(stats.get_stats())", "settings.start[0].url")
        shown += map(console.run, lines)
    assert shown[-1] == f"'{scene.site.url}/list?api_key=***'"
    assert daemon.stop() == 0
    scene.check(daemon.output, *shown)


def test_a_plug_in_that_cannot_be_built_does_not_show_its_secret(project):
    project.env["TOKEN"] = secret("token")
    project.write("picky.py", "class Picky:\n    def __init__(self, token):\n        int(token)")
    plug_in = 'pipelines = { use = "picky:Picky", options.token.env = "TOKEN" }'
    project.job(f'start = "http://127.0.0.1/"\n{plug_in}')
    assert "base 10: '***'" in project.crawld("check").stderr
