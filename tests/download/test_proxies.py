import contextlib
import socket
import subprocess

import pytest

from crawld.http.request import Request
from tests.download.wire import OK, fetch, fetch_all, local
from tests.support.nginx import nginx
from tests.support.system import free_port, program, wait_until

# The proxies go out from this address, so a server can tell that a request came through one.
EXIT = "127.0.0.7"


@contextlib.contextmanager
def listening(command, port):
    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(is_up)
            yield
        finally:
            process.kill()


@pytest.fixture(scope="module", params=["http", "socks5"])
def proxy(request, tmp_path_factory):
    port = free_port()
    if request.param == "http":
        config = tmp_path_factory.mktemp("tinyproxy") / "tinyproxy.conf"
        config.write_text(
            f"Listen 127.0.0.1\nPort {port}\nBind {EXIT}\nTimeout 60\nBasicAuth user secret\n"
        )
        command = [program("tinyproxy"), "-d", "-c", config]
    else:
        options = f"-i 127.0.0.1 -p {port} -b {EXIT} -u user -P secret"
        command = [program("microsocks"), *options.split()]
    with listening(command, port):
        yield f"{request.param}://user:secret@127.0.0.1:{port}"


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "tls"])
def mirror(request, tmp_path_factory):
    directives = "return 200 $remote_addr$http_proxy_authorization;"
    with nginx(tmp_path_factory.mktemp("root"), request.param, directives) as server:
        yield server


def test_a_proxy_carries_the_requests_that_name_it_and_no_others(proxy, mirror, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    trust = {"ca_file": str(mirror.ca_file)} if mirror.ca_file else {}
    responses = fetch_all(local(mirror.url, proxy), mirror.url, local(mirror.url, proxy), **trust)
    assert [response.text for response in responses] == [EXIT, "127.0.0.1", EXIT]


def test_a_wrong_proxy_password_is_the_proxys_failure_and_is_not_shown(proxy, mirror):
    outcome = fetch(local(mirror.url, proxy.replace("secret", "mistaken")))
    if proxy.startswith("http:") and mirror.url.startswith("http:"):
        assert outcome.status == 401  # tinyproxy's own answer, which looks like the site's
    else:
        assert outcome.code == "proxy"
        assert "mistaken" not in str(outcome)


def test_a_proxy_that_wants_a_password_says_so(wire):
    stand_in = wire(b"HTTP/1.1 407 Who are you\r\n\r\n")
    error = fetch(local("http://shop.invalid/", stand_in.url))
    assert error.code == "proxy"
    assert "password" in str(error)


def test_a_proxy_does_not_open_the_way_to_a_private_address(proxy, wire):
    server = wire(OK)
    request = Request(server.url)
    request.attempt.proxy = proxy
    assert fetch(request).code == "private_address"
    assert server.connections == 0


def test_a_proxy_may_itself_be_private(wire):
    stand_in = wire(OK)
    request = Request("http://shop.invalid/%2f")
    request.attempt.proxy = stand_in.url
    assert fetch(request).body == b"ok"
    assert stand_in.requests[0][0] == b"GET http://shop.invalid/%2f HTTP/1.1"


def test_a_dead_proxy_is_blamed_and_not_bypassed(wire):
    server = wire(OK)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        error = fetch(local(server.url, f"http://127.0.0.1:{unused.getsockname()[1]}"))
    assert (error.code, error.retryable, server.connections) == ("proxy", True, 0)


def test_the_environment_names_no_proxy(wire, monkeypatch):
    stand_in = wire(OK)
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, stand_in.url)
    monkeypatch.setenv("no_proxy", "")
    assert fetch(wire(OK).url).body == b"ok"
    assert stand_in.connections == 0
