"""The port of `[web]`: whom it answers, its bounds, and how it follows the settings."""

import re
import socket
from contextlib import ExitStack

import pytest

from tests.monitoring.helpers import BOOKS, CONTROL, TOKEN, WEB, basic, details, get, port_of, read
from tests.support.system import free_port, wait_until


def exchange(port, request):
    with socket.create_connection(("127.0.0.1", port), 30) as connection:
        connection.sendall(request)
        return connection.makefile("rb").read()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_it_is_healthy_and_on_loopback(settled):
    assert "status page at http://127.0.0.1:" in settled.output
    answer = get(port_of(settled), "/healthz")
    assert (answer.status, answer.text) == (200, "ok\n")


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:80", "crawler.example.org."]
)
def test_its_own_names_are_answered(settled, host):
    assert read(settled, "/", Host=host).status == 200


@pytest.mark.parametrize(
    "host",
    ["other.example", "localhost.other.example", "127.0.0.1.example", "192.0.2.1", "", "é", "[::1"],
)
def test_a_foreign_host_header_is_refused(settled, host):
    for path in ("/", "/api/jobs", "/metrics", "/healthz"):
        answer = get(port_of(settled), path, Host=host)
        assert answer.status == 403 and "[web] names" in answer.text


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        (b"GET / HTTP/1.0\r\n\r\n", b"403"),
        (b"GET / HTTP/1.1\r\nHost: localhost\r\nHost: other.example\r\n\r\n", b"403"),
        (b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999999\r\n\r\n", b"405"),
        (b"PUT / HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n", b"405"),
        (b"GET /../site.py HTTP/1.1\r\nHost: localhost\r\n\r\n", b"404"),
        (b"GET /api/job?name=../%ff%00 HTTP/1.1\r\nHost: localhost\r\n\r\n", b"401"),
        (b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n" * 3, b"200"),
        (b"nonsense\r\n\r\n", b"400"),
    ],
)
def test_an_odd_request_gets_one_answer_and_no_wait_for_its_body(settled, request_, status):
    assert re.findall(rb"HTTP/1\.[01] (\d+)", exchange(port_of(settled), request_)) == [status]


def test_all_but_health_and_metrics_asks_for_the_consoles_password(settled):
    port = port_of(settled)
    for path in ("/", "/main.js", "/api/jobs", "/api/job?name=rotten"):
        refused = get(port, path)
        assert (refused.status, refused.getheader("WWW-Authenticate")[:5]) == (401, "Basic")
        assert "rotten" not in refused.text
        assert read(settled, path).status == 200
    wrong = [basic("crawld", ""), basic("root", settled.password), "Basic é", "Basic /w==", "Basic"]
    for authorization in (*wrong, f"Bearer {settled.password}"):
        assert get(port, "/api/jobs", Authorization=authorization).status == 401
    assert read(settled, "/api/job?name=../%ff%00").status == 404
    assert [get(port, path).status for path in ("/healthz", "/metrics")] == [200, 200]


def test_the_password_holds_without_the_console_and_follows_the_settings(launch):
    daemon = launch(f"{WEB}[console]\nenabled = false\n")
    port = port_of(daemon)
    assert get(port, "/api/jobs", Authorization=basic("", "")).status == 401
    assert read(daemon, "/api/jobs").status == 200
    daemon.configure(f'{WEB}[console]\nenabled = false\nuser = "管理"\npassword = "a:密"\n')
    daemon.ask("reload")
    assert get(port, "/api/jobs", Authorization=basic("管理", "a:密")).status == 200
    assert read(daemon, "/api/jobs").status == 401


ACT = "/api/act?name=job&action="
OURS = {"X-Requested-With": "crawld"}


def test_without_control_the_page_changes_nothing(settled):
    answer = read(settled, "/api/act?name=rotten&action=stop", method="POST", **OURS)
    assert answer.status == 403 and "[web] control" in answer.text
    assert settled.jobs()["rotten"]["state"] == "failed"


def test_an_action_needs_the_password_and_to_come_from_the_page(project, launch, chain):
    project.job(chain.job())
    project.job(chain.job("enabled = false"), "off")
    daemon = launch(CONTROL)
    daemon.wait_for(state="running")
    port = port_of(daemon)

    def post(path, headers=OURS):
        return read(daemon, path, method="POST", **headers)

    for headers in [
        {},
        OURS | {"Origin": "http://127.0.0.1:1"},
        OURS | {"Origin": "null"},
        OURS | {"Sec-Fetch-Site": "same-site"},
        OURS | {"Host": "rebound.example", "Sec-Fetch-Site": "same-origin"},
    ]:
        assert post(f"{ACT}pause", headers).status == 403
    assert get(port, f"{ACT}pause", "POST", **OURS).status == 401
    for method in ("GET", "OPTIONS"):
        assert read(daemon, f"{ACT}pause", method=method, **OURS).status == 405
    assert [post(f"{ACT}{action}").status for action in ("cancel", "shutdown", "")] == [400] * 3
    assert post("/api/act?name=*&action=pause").status == 404
    assert daemon.jobs()["job"]["state"] == "running"
    refused = post("/api/act?name=off&action=start")
    assert refused.status == 409 and "off is disabled" in refused.text
    assert (
        post(f"{ACT}pause", OURS | {"Origin": f"http://127.0.0.1:{port}"}).text == "job: paused\n"
    )


def test_head_has_no_body(settled):
    answer = exchange(port_of(settled), b"HEAD /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert b"Content-Length: 3\r\n" in answer and answer.endswith(b"\r\n\r\n")


def test_idle_connections_give_way(settled):
    address = ("127.0.0.1", port_of(settled))
    with ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(70)]
        assert get(address[1], "/healthz").status == 200
        with pytest.raises(ConnectionResetError):
            idle[0].recv(1)


def test_items_are_cut_short_and_tokens_hidden(settled):
    shown = details(settled, BOOKS)
    assert max(len(dict(item["fields"])["title"]) for item in shown["items"]) == 301
    assert "/4?token=***" in str(shown) and TOKEN not in str(shown)


def test_a_run_error_that_quotes_a_token_is_masked(project, launch, chain):
    project.write(
        "quitter.py",
        f"""
        class Quitter:
            @classmethod
            def from_crawler(cls, crawler):
                cls.crawler = crawler
                return cls()

            def process_item(self, item):
                self.crawler.engine.fail("http://shop.example/?token={TOKEN}")
                return item
        """,
    )
    project.job(chain.job('pipelines = "quitter:Quitter"'))
    daemon = launch(WEB)
    daemon.wait_for(state="failed")
    for path in ("/api/jobs", "/api/job?name=job"):
        text = read(daemon, path).text
        assert "token=***" in text and TOKEN not in text


def test_it_is_not_healthy_while_it_stops(project, launch, chain):
    project.write(
        "stuck.py",
        """
        from twisted.internet.defer import Deferred

        class Stuck:
            async def process_item(self, item):
                await Deferred()
        """,
    )
    project.job(chain.job('pipelines = "stuck:Stuck"'))
    daemon = launch(WEB)
    wait_until(lambda: details(daemon)["statuses"].get("200", 0) > 1)
    daemon.process.terminate()
    wait_until(lambda: get(port_of(daemon), "/healthz").status == 503)


def test_the_port_follows_the_settings_and_a_taken_one_changes_nothing(launch):
    daemon, first = launch(), free_port()
    assert "status page" not in daemon.output
    daemon.configure(f"[web]\nport = {first}")
    wait_until(lambda: listens(first))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        daemon.configure(f"[web]\nport = {port}")
        wait_until(lambda: f"cannot listen on 127.0.0.1:{port}: Address already" in daemon.output)
    assert "The old settings stay in force" in read(daemon, "/api/jobs").text
    daemon.ask("reload")
    assert listens(port) and not listens(first)
    daemon.configure("")
    daemon.ask("reload")
    assert not listens(port)
    assert daemon.stop() == 0


def test_a_taken_port_stops_the_start(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        project.write("crawld.toml", f"[web]\nport = {taken.getsockname()[1]}")
        done = project.crawld("daemon")
    assert done.returncode == 1 and "set [web] host and port" in done.stderr
