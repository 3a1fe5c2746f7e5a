"""Properties of the parsers that read what sites, files and clients send."""

import gzip
import json
import os
import zlib
from collections import Counter
from contextlib import suppress
from email.utils import formatdate
from html import escape
from pathlib import Path
from types import SimpleNamespace

import brotli
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from twisted.internet.defer import Deferred

from crawld import Request, Response, Spider
from crawld.daemon.client import PROTOCOL_VERSION
from crawld.daemon.commands import Commands
from crawld.daemon.console.editor import Interrupted, LineEditor
from crawld.daemon.control import ControlSocket
from crawld.download.decoding import decode_body
from crawld.download.response_builder import ResponseBuilder
from crawld.engine.packing import pack, unpack
from crawld.exceptions import ConfigError, CrawldError, DownloadError, StoreError
from crawld.extract.sitemaps import read_sitemap
from crawld.extract.templates import fill, fill_url
from crawld.http import cookies as cookie_jar
from crawld.http.urls import is_web
from crawld.middleware.redirect import target_of
from crawld.middleware.throttle import MAX_RETRY_AFTER, retry_after
from crawld.selector import DocumentError
from crawld.spider.base import PageError
from crawld.spider.url_list import read_urls
from crawld.store.seen import ScrapySeen, read_fingerprints

SEEDS = int(os.environ.get("CRAWLD_TEST_SEEDS", 0))
examples = settings(max_examples=100 + 300 * SEEDS, derandomize=not SEEDS, database=None)

URL = "http://www.site.test/a/b"
NOW = 1_800_000_000
words = st.text("abcXYZ019页я", min_size=1, max_size=8)
printable = st.text(st.characters(exclude_categories=["C", "Zl", "Zp"]), max_size=12)
line_ends = st.sampled_from(["\n", "\r\n", "\r"])
json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | printable,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(printable, inner, max_size=3),
    max_leaves=5,
)


def soup(*pieces):
    """Text that is mostly made of a grammar's own pieces, in any order."""
    piece = st.sampled_from(pieces)
    return st.lists(st.one_of(piece, piece, piece, st.text(max_size=3)), max_size=12).map("".join)


def byte_soup(*pieces):
    return soup(*pieces).map(str.encode) | st.binary(max_size=50)


def response(body="", **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    named["Content-Type"] = "text/html; charset=utf-8"
    return Response(URL, 200, named, body.encode(), Request(URL))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers") / "file"


CSS = ["p", "a", "*", " ", ">", "+", ",", "(", ")", "[", "]", '"', "'", "\\", "::text", "::attr("]
CSS += ["::attr(id)", ":contains(", ":contains(x)", ":scope", ":not(", ":has(", "#", ".", "=", ":"]


@examples
@given(soup(*CSS))
def test_any_css_gives_text_or_a_value_error_and_leaves_no_mark(query):
    document = response("<div><p id=a>x<a>y</a></p><p>z</p></div>")
    before = document.css("html").get()
    for scope in (document, document.css("div")[0]):
        with suppress(ValueError):
            assert not any("crawld-" in text for text in scope.css(query).getall())
    assert document.css("html").get() == before


@examples
@given(st.text("ab页\"'\\(),:[]>", min_size=1, max_size=6))
def test_contains_finds_any_quoted_text(needle):
    document = response(f"<p id=yes>{escape(needle)}</p><p id=no>-</p>")
    quoted = needle.replace("\\", "\\\\").replace('"', '\\"')
    assert document.css(f'p:contains("{quoted}")::attr(id)').getall() == ["yes"]


@examples
@given(soup("{", "}", "{}", "{name}"), soup("{", "}", "{}", "{name}"))
def test_a_template_keeps_escaped_braces_and_never_reads_a_value_as_a_template(literal, value):
    escaped = literal.replace("{", "{{").replace("}", "}}")
    assert fill(escaped + "{}-{name}", value, {"name": "{}"}) == literal + value + "-{}"


@examples
@given(soup("&", "#", "?", "/", "=", "%", " "))
def test_a_value_cannot_change_the_shape_of_a_url(value):
    url = fill_url("http://site.test/{}?q={}", value, {}, "utf-8", whole=True)
    assert [url.count(mark) for mark in "/?=&# "] == [3, 1, 1, 0, 0, 0]


@examples
@given(st.lists(st.text("a页&<>'\"=;", min_size=1), min_size=1), st.booleans(), st.booleans())
def test_a_sitemap_gives_back_its_urls(paths, as_xml, zipped):
    urls = [f"{URL}?{path}" for path in paths]
    records = "".join(f"<url><loc>{escape(url)}</loc></url>" for url in urls)
    body = (f"<urlset>{records}</urlset>" if as_xml else "\n".join(urls)).encode()
    assert [entry.link for entry in read_sitemap(gzip.compress(body) if zipped else body)] == urls


TAGS = ["urlset", "url", "loc", "lastmod", "rss", "item", "link", "x:loc"]
SITEMAP = [f"<{slash}{tag}>" for tag in TAGS for slash in ("", "/")]
SITEMAP += ["<urlset><url><loc>", URL, "&#0;", "<![CDATA[", "<!--", "<?xml ", "0001-01-01", "\n"]


def test_any_sitemap_gives_links_or_a_document_error():
    starts = [b"", b"\x1f\x8b", b"<urlset><url>", f"<urlset><url><loc>{URL}".encode()]
    ends = [b"", b"</loc></url></urlset>"]
    outcomes = Counter()

    @examples
    @given(st.sampled_from(starts), byte_soup(*SITEMAP), st.sampled_from(ends))
    def check(start, middle, end):
        try:
            for entry in read_sitemap(start + middle + end):
                assert entry.link and entry.link == entry.link.strip()
                outcomes["entry"] += 1
        except DocumentError:
            outcomes["refusal"] += 1

    check()
    assert min(outcomes["entry"], outcomes["refusal"]) >= 3


@examples
@given(
    st.lists(st.integers(0, 99), min_size=1),
    line_ends,
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["{}", '"{}"', " {}\t", "{} # 注释"]),
)
def test_a_url_list_reads_alike_however_it_was_saved(file, numbers, end, encoding, form):
    urls = [f"{URL}/{number}" for number in numbers]
    file.write_bytes(end.join(map(form.format, urls)).encode(encoding))
    assert list(read_urls(file)) == urls


@examples
@given(byte_soup("http://", "site.test", "[", "]", ":", "99999", "@", "\n", "#", "\ufeff", "."))
def test_any_url_list_gives_web_urls_or_names_the_fault(file, content):
    file.write_bytes(content)
    with suppress(CrawldError):
        assert all(isinstance(url, PageError) or is_web(url) for url in read_urls(file))


DATES = ["Mon, ", "31 ", "Feb ", "Dec ", "2030 ", "0 ", "9" * 30, "25:61:61 ", "00:00 ", "GMT", "-"]
DATES += ["+9999", "1 Jan 2030 00:00:00 ", ".", "1", "²", ",", " "]
COOKIE = ["a=b", ";", "=", "; Domain=", "site.test", "test", "other.test", "; Path=/", "; Max-Age="]


lifetimes = st.one_of(
    st.just(""),
    st.integers(-10, 10**12).map("; Max-Age={}".format),
    st.integers(0, 10**11).map(lambda time: f"; Expires={formatdate(time, usegmt=True)}"),
)


def test_no_cookie_reaches_another_site_or_outlives_the_limit():
    expiries = []

    @examples
    @given(st.sampled_from(["", "a=b"]), soup(*COOKIE, "; Expires=", *DATES), lifetimes)
    @example("a=b", "", "; Max-Age=1000000000000")
    def check(start, middle, lifetime):
        if cookie := cookie_jar.parse_cookie(start + middle + lifetime, URL, NOW):
            assert cookie.domain in ("www.site.test", "site.test")
            assert not set(cookie.name + cookie.value) & set("\r\n\0;")
            if cookie.expires is not None:
                assert cookie.expires <= NOW + cookie_jar.MAX_AGE
                expiries.append(cookie.expires)

    check()
    assert min(expiries) < max(expiries) == NOW + cookie_jar.MAX_AGE


@examples
@given(st.lists(st.tuples(st.sampled_from("abc"), st.text("xyz=", min_size=1))))
def test_the_last_cookie_of_each_name_is_sent(pairs):
    jar = []
    for name, value in pairs:
        jar = cookie_jar.with_cookie(jar, cookie_jar.parse_cookie(f"{name}={value}", URL, NOW), NOW)
    assert cookie_jar.cookies_for(URL, [jar], NOW) == list(dict(pairs).items())


@examples
@given(byte_soup(*DATES), byte_soup(*DATES))
def test_any_retry_after_is_a_wait_within_the_limit(asked, date):
    assert 0 <= retry_after(response(Retry_After=asked, Date=date), NOW) <= MAX_RETRY_AFTER


@examples
@given(st.integers(0, int(MAX_RETRY_AFTER)), st.integers(-(10**8), 10**8))
def test_retry_after_means_the_same_as_seconds_or_by_the_servers_clock(wait, skew):
    date, later = (formatdate(NOW + skew + seconds, usegmt=True) for seconds in (0, wait))
    assert retry_after(response(Retry_After=str(wait)), NOW) == wait
    assert retry_after(response(Retry_After=later, Date=date), NOW) == wait


@examples
@given(soup("0", "0;", ".", ";", ",", " ", "url=", "'", '"', "/next", "//[", "http://", "٣"))
def test_any_refresh_leads_elsewhere_or_nowhere(content):
    tag = f'<meta http-equiv="refresh" content="{escape(content)}">'
    for reply in (response(tag), response(Refresh=content.encode())):
        target = target_of(reply)
        assert target is None or (":" in target and target != URL)


@examples
@given(st.integers(0, 20), st.sampled_from(["{};url={}", "{} ; URL = '{}'", '{}.0,"{}"', "{} {}"]))
def test_a_refresh_is_followed_if_it_is_soon(seconds, form):
    tag = f'<meta http-equiv="Refresh" content="{escape(form.format(seconds, "next"))}">'
    assert target_of(response(tag)) == ("http://www.site.test/a/next" if seconds <= 10 else None)


@examples
@given(st.dictionaries(st.text("abc-", min_size=1), words), st.booleans(), st.booleans())
def test_headers_arrive_as_sent(headers, hinted, bare):
    lines = ["HTTP/1.1 103 Early Hints", "Link: </a>", ""] * hinted + ["HTTP/1.1 200 OK"]
    lines += [f"{name}: {value}" for name, value in headers.items()] + ["", "Trailer: x"]
    reception = ResponseBuilder(Request(URL), 100)
    for line in lines:
        reception.add_line(line.encode() + (b"\n" if bare else b"\r\n"))
    assert (reception.status, len(reception.headers)) == (200, len(headers))
    assert {name: reception.headers[name].decode() for name in headers} == headers


@examples
@given(
    st.lists(byte_soup("HTTP/1.1 200", "Content-Length:", "9" * 400, " ", ":", "\t"), max_size=5)
)
def test_any_header_lines_give_a_response_or_a_download_error(lines):
    reception = ResponseBuilder(Request(URL), 100)
    with suppress(DownloadError):
        for line in [b"HTTP/1.1 200 OK", *lines, b""]:
            reception.add_line(line + b"\r\n")
        assert (reception.status, reception.has_headers) == (200, True)


CODERS = {b"gzip": gzip.compress, b"deflate": zlib.compress, b"br": brotli.compress}


@examples
@given(st.binary(min_size=1), st.sampled_from(sorted(CODERS)), st.integers(1, 30))
def test_a_coded_body_comes_whole_or_not_at_all(body, coding, lost):
    coded = CODERS[coding](body)
    assert decode_body(coded, coding, len(body)) == body
    for damaged, limit in [(coded, len(body) - 1), (coded[:-lost] or coded[:1], 10**6)]:
        with pytest.raises(DownloadError):
            decode_body(damaged, coding, limit)


@examples
@given(st.lists(st.binary(min_size=20, max_size=20)), line_ends, st.booleans(), st.booleans())
def test_fingerprints_read_alike_however_they_were_saved(file, digests, end, upper, marked):
    expected = [digest.hex() for digest in digests]
    text = end.join(expected)
    file.write_bytes((text.upper() if upper else text).encode("utf-8-sig" if marked else "utf-8"))
    assert list(read_fingerprints(file)) == list(ScrapySeen(file)) == expected
    file.write_bytes(b"".join(b"\0\x14" + digest for digest in digests))
    assert list(ScrapySeen(file)) == expected


@examples
@given(byte_soup("a" * 40, "a" * 20, "\n", " ", "\0", "\0\x14"))
def test_any_seen_file_gives_fingerprints_or_names_the_fault(file, content):
    file.write_bytes(content)
    for reader, refusal in [(read_fingerprints, StoreError), (ScrapySeen, ConfigError)]:
        with suppress(refusal):
            assert all(len(bytes.fromhex(text)) == 20 for text in reader(file))


@examples
@given(
    printable,
    st.fixed_dictionaries(
        {},
        optional={
            "method": st.sampled_from(["POST", "HEAD"]),
            "body": st.binary(),
            "headers": st.dictionaries(st.text("abc", min_size=1), words.map(str.encode)),
            "cookies": st.dictionaries(words, words),
            "meta": st.dictionaries(printable, json_values, max_size=2),
            "cb_kwargs": st.dictionaries(words, json_values, max_size=2),
            "encoding": st.sampled_from(["gbk", "koi8-r"]),
            "priority": st.integers(-1000, 1000),
            "dont_filter": st.booleans(),
            "revisit": st.sampled_from(["never", 0, 1.5]),
        },
    ),
)
def test_a_request_comes_out_of_the_queue_as_it_went_in(path, options):
    spider = Spider.__new__(Spider)
    spider.crawler = SimpleNamespace(settings=SimpleNamespace(secrets=None))
    request = Request(f"{URL}/{path}?{path}", **options)
    back = unpack(pack(request, spider), spider)
    assert list(back.headers.items()) == list(request.headers.items())
    for name in {*Request._COPIED, "fingerprint"} - {"headers"}:
        assert getattr(back, name) == getattr(request, name), name


def typed(pieces):
    editor, lines = LineEditor(lambda _: None), []
    editor.echo = True
    editor.begin("> ")
    for piece in pieces:
        editor.unread += piece
        while True:
            try:
                line = editor.take_line()
            except (Interrupted, EOFError) as error:
                line = type(error).__name__
            if line is None:
                break
            lines.append(line)
            editor.remember(line)
            editor.begin("> ")
    return lines


@examples
@given(soup("a", "页", "\r", "\x1b", "[", "O", "3~", "\x1b[D", "\x1b[A", *"\x01\x03\x04\x17\x7f\t"))
def test_the_console_reads_the_same_lines_however_the_keys_are_split(keys):
    keys += "xx\r"
    lines = typed([keys])
    assert lines and typed(keys) == lines
    assert all(character >= " " for character in "".join(lines))


requests = st.fixed_dictionaries({"version": st.just(PROTOCOL_VERSION), "command": json_values})


@examples
@given(byte_soup("{", "}", "[", '"version"', ":") | (requests | json_values).map(json.dumps))
def test_the_control_socket_says_what_is_wrong_with_any_line_that_is_no_command(line):
    answers = []
    context = SimpleNamespace(reactor=None, state_dir=Path())
    control = ControlSocket(context, Commands(context, None, None, "test"), None)
    Deferred.fromCoroutine(control.answer(line)).addBoth(answers.append)
    assert answers[0]["error"].startswith(("expected a JSON object", "unknown command"))
