import socket

import pytest

from tests.download.wire import OK, fetch, fetch_all, local


@pytest.mark.parametrize(
    "target", ["/?b=2&a=1", "/a%2Fb/%2f%23?q=%e4%B8+%", "//a//b?", "/[1]|x?a={b}&c=[]", "/%7Ea;b=c"]
)
def test_a_url_is_sent_as_written(wire, target):
    server = wire(OK)
    fetch_all(f"{server.url}{target}#fragment", server.url)
    assert [head[0].split()[1] for head in server.requests] == [target.encode(), b"/"]


@pytest.mark.parametrize(
    ("host", "sent"),
    [("a_b.localhost", "a_b.localhost"), ("新闻.localhost", "xn--efvy88h.localhost")],
)
def test_unusual_host_names_are_fetched(wire, host, sent):
    server = wire(OK)
    assert fetch(f"http://{host}:{server.port}/").body == b"ok"
    assert f"Host: {sent}:{server.port}".encode() in server.requests[0]


def test_an_ipv6_host_is_fetched(wire):
    try:
        server = wire(OK, host="::1")
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    assert fetch(server.url).ip_address == "::1"


def test_a_requests_own_headers_win_and_none_reach_the_next_request(wire):
    server = wire(OK)
    first = local(server.url, headers={"A": "own", "Accept": None, "B": ["1", b"\xff"], "C": ""})
    first.attempt.headers.update({"a": "default", "D": "default"})
    fetch_all(first, server.url)
    assert sorted(server.requests[0][2:]) == [b"A: own", b"B: 1", b"B: \xff", b"C:", b"D: default"]
    assert server.requests[1][2:] == [b"Accept: */*"]


def test_line_breaks_in_a_header_value_stay_text(wire):
    server = wire(OK)
    fetch(local(server.url, headers={"X-Note": "a\r\nCookie: b\n\0c\r\n"}))
    assert server.requests[0][2:] == [b"Accept: */*", b"X-Note: a  Cookie: b  c"]


@pytest.mark.parametrize(
    ("path", "arguments", "words"),
    [
        ("/", {"headers": {"A\r\nB": "c"}}, "not a header name"),
        ("/", {"method": "GET / HTTP/1.1\r\nA:"}, "not an HTTP method"),
        ("/", {"headers": {"A": "a" * 100_001}}, "100,000"),
        ("/" + "a" * 16_384, {}, "16,384"),
    ],
    ids=["name", "method", "headers", "url"],
)
def test_a_bad_request_is_refused_unsent(wire, path, arguments, words):
    server = wire(OK)
    error, after = fetch_all(local(server.url + path, **arguments), server.url)
    assert (error.code, error.retryable) == ("bad_request", False)
    assert words in str(error)
    assert (after.body, len(server.requests)) == (b"ok", 1)


def test_only_http_and_https_are_fetched(wire, tmp_path):
    (tmp_path / "file").write_text("text")
    server = wire(OK)
    errors = fetch_all((tmp_path / "file").as_uri(), server.url.replace("http", "gopher"))
    assert [str(error) for error in errors] == [
        "only http and https are fetched, not file",
        "only http and https are fetched, not gopher",
    ]
    assert server.connections == 0


def test_each_request_has_its_own_method_and_body(serve):
    site = serve({"/": "ok"})
    sent = [
        ("POST", b"a\0b" * 500_000),
        ("GET", b""),
        ("HEAD", b""),
        ("PUT", b"c"),
        ("DELETE", b""),
        ("POST", b""),
        ("GET", b"d"),
        ("GET", b""),
    ]
    requests = [local(site.url, method=m, body=b, headers={"Content-Length": 7}) for m, b in sent]
    bodies = [response.body for response in fetch_all(*requests)]
    assert [(hit.method, hit.body) for hit in site.hits] == sent
    assert bodies == [b"" if method == "HEAD" else b"ok" for method, _ in sent]
    assert not any("Expect" in hit.headers or "Content-Type" in hit.headers for hit in site.hits)


def test_a_closed_port_is_worth_another_try():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        error = fetch(f"http://127.0.0.1:{unused.getsockname()[1]}/")
    assert (error.code, error.retryable) == ("connect", True)
