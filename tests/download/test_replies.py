import time

import pytest

from crawld.exceptions import IgnoreRequest
from tests.download.wire import OK, fetch, fetch_all, local

HEAD = b"HTTP/1.1 200 OK\r\n"
CHUNKED = HEAD + b"Transfer-Encoding: chunked\r\n\r\n"
MOVED = b"HTTP/1.1 302 Found\r\nLocation: /next\r\n"

SLOPPY = {
    "no reason phrase": (b"HTTP/1.1 200\r\nContent-Length: 2\r\n\r\nok", 200),
    "status 999": (b"HTTP/1.1 999 Go away\r\nContent-Length: 2\r\n\r\nok", 999),
    "bare LF": (b"HTTP/1.1 200 OK\nContent-Length: 2\n\nok", 200),
    "30 kB header": (HEAD + b"X-Big: " + b"x" * 30_000 + b"\r\n\r\nok", 200),
    "length twice": (HEAD + b"Content-Length: 2\r\n" * 2 + b"\r\nok", 200),
    "trailers": (CHUNKED + b"2\r\nok\r\n0\r\nLink: late\r\n\r\n", 200),
    "ended by closing": (b"HTTP/1.0 200 OK\r\n\r\nok", 200),
    "early hints": (b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + OK, 200),
    "bytes after the body": (OK + b"\r\n\r\n", 200),
    "unknown coding": (HEAD + b"Content-Encoding: UTF-8\r\n\r\nok", 200),
    "gzip, left as sent": (HEAD + b"Content-Encoding: gzip\r\n\r\nok", 200),
    "302 without Location": (b"HTTP/1.1 302 Found\r\n\r\nok", 302),
    "401 with a challenge": (b"HTTP/1.1 401 No\r\nWWW-Authenticate: Basic\r\n\r\nok", 401),
}

BROKEN = {
    "short of its length": (HEAD + b"Content-Length: 9\r\n\r\nok", "cut_short", True, "cut short"),
    "no last chunk": (CHUNKED + b"2\r\nok\r\n", "cut_short", True, "cut short"),
    "bad chunk size": (CHUNKED + b"zz\r\nok\r\n", "cut_short", True, "chunk"),
    "cut in the headers": (HEAD + b"Content-Type: text/ht", "cut_short", True, "headers"),
    "nothing": (b"", "connection_lost", True, "without answering"),
    "no colon": (HEAD + b"Oops\r\n\r\nok", "bad_response", False, "colon"),
    "blank first line": (b"\r\n" + OK, "bad_response", False, "status line"),
    "not HTTP": (b"SSH-2.0-OpenSSH\r\n", "bad_response", False, "status line"),
    "one huge header": (HEAD + b"X: " + b"x" * 200_000, "too_large", False, "100,000"),
    "endless headers": (
        HEAD + (b"X: " + b"x" * 99 + b"\r\n") * 2000,
        "too_large",
        False,
        "100,000",
    ),
}


def endless(head, chunk, pause=0):
    def send(peer):
        peer.sendall(head)
        while True:
            peer.sendall(chunk)
            time.sleep(pause)

    return send


@pytest.mark.parametrize("case", SLOPPY)
def test_a_sloppy_reply_is_delivered(wire, case):
    reply, status = SLOPPY[case]
    response = fetch(wire(reply).url)
    assert (response.status, response.body) == (status, b"ok")
    assert "Link" not in response.headers


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_reply_fails_with_its_cause_and_harms_no_other(wire, case):
    reply, code, retryable, words = BROKEN[case]
    error, after = fetch_all(wire(reply).url, wire(OK).url)
    assert (error.code, error.retryable) == (code, retryable)
    assert words in str(error)
    assert after.body == b"ok"


def test_a_response_says_where_and_how_it_came(wire):
    request = local(wire(OK).url + "/a")
    response = fetch(request)
    assert (response.url, response.request) == (request.url, request)
    assert (response.ip_address, response.protocol) == ("127.0.0.1", "HTTP/1.1")
    assert response.meta["download_latency"] > 0


def test_headers_keep_their_bytes_their_repeats_and_their_folded_lines(wire):
    lines = b"set-cookie: a=\xd6\xd0\r\nSet-Cookie: b=\xff\r\nX-Long: one\r\n two: 2\r\nX-None:\r\n"
    headers = fetch(wire(HEAD + lines + b"\r\n").url).headers
    assert headers.getlist("Set-Cookie") == [b"a=\xd6\xd0", b"b=\xff"]
    assert headers["X-Long"] == b"one two: 2"
    assert headers["X-None"] == b""


@pytest.mark.parametrize(
    "location", [b"/\xe4\xb8\xad", b"/\xd6\xd0 x", b"http://[broken", b"app:x"]
)
def test_a_location_is_delivered_untouched(wire, location):
    response = fetch(wire(b"HTTP/1.1 301 Moved\r\nLocation: %b\r\n\r\n" % location).url)
    assert response.headers["Location"] == location


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 99\r\n\r\nshort",
        b"Transfer-Encoding: chunked\r\n\r\nzz\r\n",
        b"Content-Length: 99999999999\r\n\r\n",
    ],
)
def test_a_redirect_with_a_broken_body_is_delivered(wire, rest):
    response = fetch(wire(MOVED + rest).url)
    assert (response.status, response.headers["Location"], response.body) == (302, b"/next", b"")


def test_a_body_that_trickles_for_ever_times_out(wire):
    error = fetch(wire(endless(HEAD + b"\r\n", b"x", 0.02)).url, timeout=0.3)
    assert (error.code, error.retryable) == ("timeout", True)


def test_a_request_may_have_its_own_timeout(wire):
    silent = wire(b"", keep_open=True)
    assert fetch(local(silent.url, meta={"download_timeout": 0.1})).code == "timeout"


@pytest.mark.parametrize(
    "reply", [HEAD + b"Content-Length: 1001\r\n\r\n", endless(HEAD + b"\r\n", b"x" * 300)]
)
def test_a_body_over_the_limit_is_refused_as_soon_as_that_is_known(wire, reply):
    error = fetch(wire(reply, keep_open=True).url, max_size=1000)
    assert (error.code, error.retryable) == ("too_large", False)
    assert "max_size (1,000 bytes)" in str(error)


def test_the_limit_is_exact_and_a_request_may_have_its_own(wire):
    url = wire(HEAD + b"\r\nok").url
    over, within = fetch_all(local(url, meta={"download_maxsize": 1}), url, max_size=2)
    assert (over.code, within.body) == ("too_large", b"ok")


def test_a_length_that_promises_no_body_is_not_held_against_the_limit(wire):
    rest = b"Content-Length: 5000\r\n\r\n"
    head = local(wire(HEAD + rest, keep_open=True).url, method="HEAD")
    unchanged = wire(b"HTTP/1.1 304 Same\r\n" + rest, keep_open=True).url
    assert [each.status for each in fetch_all(head, unchanged, max_size=10)] == [200, 304]


@pytest.mark.parametrize(
    "media_type",
    [b"video/mp4", b"image/svg+xml", b"application/vnd.openxmlformats-officedocument.x"],
)
def test_a_non_document_is_abandoned_at_its_headers(wire, media_type):
    head = HEAD + b"Content-Length: 2000000000\r\nContent-Type: %b\r\n\r\n" % media_type
    outcome = fetch(local(wire(head, keep_open=True).url, meta={"documents_only": True}))
    assert isinstance(outcome, IgnoreRequest)
    assert media_type.decode() in str(outcome)


@pytest.mark.parametrize(
    ("status", "media_type"),
    [
        (200, b"TEXT/HTML; charset=gbk"),
        (200, b"application/xhtml+xml"),
        (200, b"application/vnd.api+json"),
        (200, b"application/x-javascript"),
        (200, b""),
        (404, b"image/png"),
    ],
)
def test_documents_and_errors_are_not_abandoned(wire, status, media_type):
    reply = b"HTTP/1.1 %d X\r\nContent-Type: %b\r\n\r\nok" % (status, media_type)
    assert fetch(local(wire(reply).url, meta={"documents_only": True})).body == b"ok"
