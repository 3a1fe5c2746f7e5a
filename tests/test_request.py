import hashlib
import json
import logging

import ada_url
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from w3lib.url import canonicalize_url

from crawld import Request
from crawld.http import urls
from crawld.signals import SignalManager
from crawld.stats import Stats, as_data


def test_the_fingerprint_is_scrapy_s():
    assert Request("http://example.org").fingerprint == "7873d70c33756a15fed7649ba909e064bf9c5844"


@given(
    path=st.text("aZ09._~-/%?=&;#+ 书|'", max_size=12),
    host=st.sampled_from(["example.org", "A.b.", "h:8080", "[::1]", "例え.jp", "u:p@h"]),
    method=st.sampled_from(["GET", "post"]),
    body=st.binary(max_size=4),
)
def test_the_quick_fingerprint_equals_the_plain_one(path, host, method, body):
    request = Request(f"http://{host}/{path}", method=method, body=body)
    url = canonicalize_url(request.url)
    data = {"method": method.upper(), "url": url, "body": body.hex(), "headers": {}}
    assert (
        request.fingerprint == hashlib.sha1(json.dumps(data, sort_keys=True).encode()).hexdigest()
    )


def test_a_handler_gets_only_the_arguments_that_it_accepts_and_may_raise(caplog):
    signals, got = SignalManager(logging.getLogger("test"), sender="me"), []
    signals.connect(lambda: 1 / 0, "ping")
    signals.connect(lambda b, absent=None: got.append(b), "ping")
    signals.connect(lambda **arguments: got.append(arguments), "ping")
    signals.send("ping", a=1, b=2)
    assert got == [2, {"signal": "ping", "sender": "me", "a": 1, "b": 2}]
    assert "ZeroDivisionError" in caplog.text


def test_stats_keep_extremes_and_store_whatever_they_are_given():
    stats = Stats()
    for value in (3, 9, 1):
        stats.max_value("most", value)
        stats.min_value("least", value, spider=None)
        stats.inc_value("sum", value, start=100)
    stats.set_value("set", {"a"})
    stats.set_value("huge", 2**70)
    expected = {"most": 9, "least": 1, "sum": 113, "set": ["a"], "huge": str(2**70)}
    assert as_data(stats.get_stats()) == expected


@given(
    st.builds(
        "{}://{}{}/{}".format,
        st.sampled_from(["http", "https"]),
        st.text("ax0.1-", min_size=1, max_size=9)
        | st.sampled_from(["xn--a.b", "a.xn--", "127.0.0.1", "1.2.3.04", "1.2.3", "a.0x1", "A.b"]),
        st.sampled_from(["", ":", ":0", ":80", ":443", ":080", ":8080", ":59999", ":65536"]),
        st.text("a./%2eE?=&~,+_-\\^'", max_size=8),
    )
)
@settings(max_examples=2000)
def test_a_url_that_skips_the_parser_would_have_come_out_of_it_unchanged(url):
    assume(ada_url.check_url(url) or urls._NORMAL.fullmatch(url))
    assert urls.normalize(url) == ada_url.normalize_url(url)


@given(
    st.sampled_from(["http://a.test/", "https://a.test:8/b/c.html", "http://a.test/b?c=/d"]),
    st.text("a._-#:/?%中 ", max_size=5),
)
def test_a_link_that_skips_the_parser_resolves_as_it_would_there(base, link):
    assume(resolved := urls.resolve(base, link))
    assert resolved == ada_url.join_url(base, link)
