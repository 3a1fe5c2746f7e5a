"""Input at ten times each limit costs only its own page or file, under a cap on memory."""

import gzip
import resource
import socket
import zlib
from contextlib import suppress
from functools import cache

import brotli
import pytest

from crawld.daemon.client import MAX_REQUEST_BYTES, socket_address
from crawld.store.sqlite.store import SqliteStore
from tests.support.daemon import PlainSocket, RunningDaemon
from tests.support.site import Reply, page, redirect

MB = 2**20
FAILURES_EXPECTED = '\nhealth.ignore = ["failed_pages"]'
XML = {"Content-Type": "application/xml"}


def capped(project, job, megabytes=400):
    """The exit status and output of `crawld run`, in a process that cannot have more memory."""
    process = project.start("run", job)
    resource.prlimit(process.pid, resource.RLIMIT_DATA, (megabytes * MB,) * 2)
    output, _ = process.communicate(timeout=150)
    assert "MemoryError" not in output
    return process.returncode, output


def crawl(project, job, megabytes=400):
    """The titles of the items, and the cause of each failed page by its last path segment."""
    code, output = capped(project, project.job(job + FAILURES_EXPECTED), megabytes)
    assert code == 0, output
    store = SqliteStore(project.directory())
    causes = {failed.url.rpartition("/")[2]: failed.cause for failed in store.failures()}
    store.close()
    items = (project.directory() / "latest/items.jsonl").read_text()
    return items, causes


def unexplained(causes, expected):
    """Both sides of each case that did not fail with the words expected, or failed unexpectedly."""
    return {
        name: (causes.get(name), expected.get(name))
        for name in {*causes, *expected}
        if name not in expected or expected[name] not in causes.get(name, "")
    }


@cache
def inflating_to(megabytes):
    return gzip.compress(b" " * MB) * megabytes


def test_responses(project, serve):
    layered = page("layered").encode()
    for _ in range(40):
        layered = zlib.compress(layered)
    squeezer = brotli.Compressor(quality=1)
    squeezed = b"".join(squeezer.process(b" " * MB) for _ in range(320)) + squeezer.finish()
    refused = {
        "announced": (Reply("", headers={"Content-Length": 320 * MB}), "max_size"),
        "gzip": (Reply(inflating_to(320), headers={"Content-Encoding": "gzip"}), "max_size"),
        "br": (Reply(squeezed, headers={"Content-Encoding": "br"}), "max_size"),
        "codings": (Reply(layered, headers={"Content-Encoding": "deflate," * 40}), "4 codings"),
        "header": (Reply("", headers={"X-Long": "x" * 10**6}), "headers"),
        "headers": (Reply("", headers={"X-Many": ["x" * 90] * 10**4}), "headers"),
        "svg": ("<svg>" + "<td>" * 50_000 + "</x>" * 50_000, "nest"),
        "deep": ("<title>deep</title>" + "<div>" * 50_000, "nest"),
    }
    cookies = [f"c{number}=v" for number in range(1800)] + ["big=" + "x" * 40_960]
    links = [*refused, "hop0", "x" * 163_840, "a/" * 40, "fine"]
    site = serve(
        {f"/{name}": reply for name, (reply, _) in refused.items()}
        | {f"/hop{number}": redirect(f"/hop{number + 1}") for number in range(200)}
        | {
            "/robots.txt": "User-agent: *\n" + "Disallow: /private/place\n" * 200_000,
            "/": Reply(page("home", *links), headers={"Set-Cookie": cookies}),
            "/fine": page("fine"),
        }
    )
    items, causes = crawl(project, f'start = "{site.url}/"')
    expected = {name: words for name, (_, words) in refused.items()} | {"hop0": "than 20"}
    assert unexplained(causes, expected) == {}
    assert '"fine"' in items
    assert max(map(len, site.paths)) < 20
    sent = site.hits[-1].headers["Cookie"]
    assert (sent.count("="), "big=" in sent) == (180, False)


def test_sources(project, serve):
    def index(hit):
        deeper = f"{site.url}/index?{int(hit.path.partition('?')[2]) + 1}"
        return f"<sitemapindex><sitemap><loc>{deeper}</loc></sitemap></sitemapindex>"

    site = serve(
        {
            "/index": index,
            "/large": gzip.compress(b"<urlset>") + gzip.compress(b"<x/>".ljust(MB)) * 500,
            "/many": lambda _: gzip.compress(f"{site.url}/fine\n".encode() * 500_000),
            "/fine": page("fine"),
            "/listed": page("listed"),
        }
    )
    project.write("urls.txt", f"{site.url}/{'x' * 163_840}\n{site.url}/listed\n")
    sitemaps = [f"{site.url}/{name}" for name in ["index?0", "large", "many"]]
    items, causes = crawl(project, f'start_file = "urls.txt"\nsitemaps = {sitemaps}')
    assert "50 MB" in causes["large"]
    assert "50,000 URLs" in causes["many"]
    assert len([path for path in site.paths if path.startswith("/index")]) <= 6
    assert '"fine"' in items and '"listed"' in items
    assert "longer than 16,384" in (project.directory() / "latest/crawl.log").read_text()


def test_what_a_spider_gives(project, serve):
    project.write(
        "spiders.py",
        """
        from crawld import Request, Spider

        class Lavish(Spider):
            def parse(self, response):
                for name in ["request", "count", "bytes", "xml", "headers", "fine"]:
                    yield response.follow(name, callback=getattr(self, f"give_{name}"))

            def give_request(self, response):
                yield Request(response.url + "?", meta={"x": "x" * 10 * 2**20})

            def give_count(self, response):
                item = {"title": "one of many"}
                yield from (item for _ in range(5_000_000))

            def give_bytes(self, response):
                text = "x" * 2**20
                yield from ({"text": text} for _ in range(2560))

            def give_xml(self, response):
                yield {"title": response.xpath("//a").get()}

            def give_headers(self, response):
                yield response.follow("sent", headers={"X-Long": "x" * 10**6})

            def give_fine(self, response):
                yield {"title": "fine"}
        """,
    )
    site = serve({"*": page("any"), "/xml": Reply("<a>" * 2560 + "</a>" * 2560, headers=XML)})
    items, causes = crawl(project, f'start = "{site.url}/"\nspider = "spiders:Lavish"', 1200)
    expected = {"request": "limit", "count": "500,000", "sent": "headers"}
    expected |= {"bytes": "268,435,456", "xml": "256"}
    assert unexplained(causes, expected) == {}
    assert "one of many" not in items and '"fine"' in items


START = 'start = "http://127.0.0.1/"\n'
KINDS = "".join(f'pages.k{number}.fields.title = "h1"\n' for number in range(1000))
JOB_FILES = {
    "size": (START + "#" * 10 * MB, "1,048,576"),
    "nesting": (START + f"x = {'[' * 320}{']' * 320}", "32"),
    "kinds": (START + KINDS, "100"),
    "urls": ('start = "http://127.0.0.1/{1..100000000}"', "10,000,000"),
    "ranges": (f'start = "http://127.0.0.1/{"{1..1}" * 160}"', "16"),
    "duration": (START + '[http]\ndelay = "365000d"', "delay"),
    "secret": (START + '[http]\nheaders.X-Key = { file = "secret" }', "65,536"),
    "problems": (START + "".join(f"wrong{number} = 1\n" for number in range(1000)), "wrong0"),
}


@pytest.mark.parametrize("limit", JOB_FILES)
def test_job_files(project, limit):
    text, words = JOB_FILES[limit]
    project.write("secret", "x" * 640 * 1024)
    job = project.etc / "job.toml"
    job.write_text(text)
    code, output = capped(project, job, 200)
    assert code == 2
    assert words in output.replace(str(project.root), "")
    assert output.count("\n") <= 102
    assert not project.state.exists()


def test_the_daemons_sockets(project):
    daemon = RunningDaemon(project)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (400 * MB,) * 2)
    with PlainSocket(daemon.console_port).log_in(daemon.password) as console:
        with suppress(ConnectionError):
            console.socket.sendall(b"#" * 163_840 + b"\n")
        assert ">>>" not in console.read_until(None)
    with PlainSocket(daemon.console_port) as stranger:
        with suppress(ConnectionError):
            stranger.socket.sendall(b"\0" * 655_360)
        stranger.read_until(None)
    with socket.socket(socket.AF_UNIX) as control, socket_address(project.state) as address:
        control.settimeout(30)
        control.connect(address)
        with suppress(ConnectionError):
            control.sendall(b"x" * 2 * MAX_REQUEST_BYTES)
            assert control.recv(1) == b""
    with PlainSocket(daemon.console_port).log_in(daemon.password) as console:
        assert console.run("6 * 7") == "42"
    assert daemon.jobs() == {}
