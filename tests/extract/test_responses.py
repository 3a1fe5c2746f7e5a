import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st
from w3lib.encoding import html_to_unicode

from crawld import FormRequest, Request
from crawld.extract import links
from crawld.extract.links import every_link, web_links
from crawld.extract.robots_tags import says_nofollow
from crawld.http.urls import escape, is_web, resolve
from tests.extract.pages import URL, respond


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("gb2312", "gb18030", "朱镕基 €"),
        ("Big5", "big5", "繁體中文"),
        ("Shift_JIS", "cp932", "日本語①"),
        ("windows-1251", "cp1251", "Привет"),
        ("iso-8859-1", "cp1252", "“café”"),
        ("no-such-label", "utf-8", "中文"),
    ],
)
def test_an_encoding_named_only_in_a_meta_tag_is_used(label, codec, text):
    page = respond(f'<meta charset="{label}"><h1>{text}</h1>'.encode(codec))
    assert page.css("h1::text").get() == page.xpath("//h1/text()").get() == text


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_beats_the_header(codec):
    page = respond("\ufeff<h1>中文</h1>".encode(codec), "text/html; charset=iso-8859-1")
    assert page.css("h1::text").get() == "中文"


@given(
    st.sampled_from([None, "utf-8", "gb2312", "euc-jp", "utf-16", "iso-2022-kr", "x-user-defined"]),
    st.sampled_from([b"", codecs.BOM_UTF8, codecs.BOM_UTF16_BE, b"<meta charset=big5>"]),
    st.binary(),
)
def test_the_encoding_is_the_one_that_the_text_is_read_in(label, start, rest):
    content_type = f"text/html; charset={label}" if label else "text/html"
    page = respond(start + rest, content_type)
    assert (page.encoding, page.text) == html_to_unicode(content_type, start + rest, url=URL)


def test_broken_utf8_costs_only_its_own_characters():
    body = b"<h1 title='\xff'>\xe4\xb8\xad\xe6\x96</h1><a href=/a\xe4>"
    page = respond(body, "text/html; charset=utf-8")
    assert page.css("h1::text").get() == page.xpath("//h1/text()").get() == "中\ufffd"
    assert page.css("h1").get() == '<h1 title="\ufffd">中\ufffd</h1>'
    assert every_link(page) == ["http://shop.test/a%EF%BF%BD"]


def test_the_header_beats_the_meta_tag_and_a_forced_encoding_beats_both():
    page = respond("<meta charset=big5><h1>中文".encode("gbk"), "text/html; charset=gbk")
    assert page.css("h1::text").get() == "中文"
    wrong = respond("Привет".encode("cp1251"), "text/html; charset=utf-8")
    assert wrong.replace(encoding="windows-1251").replace(status=201).text == "Привет"


@pytest.mark.parametrize(
    ("content_type", "body", "is_html"),
    [
        ("Text/HTML; charset=utf-8", b"", True),
        ("application/xhtml+xml", b"<?xml?>", True),
        (None, codecs.BOM_UTF8 + b"\n<!DOCTYPE html>", True),
        (None, b"%PDF", False),
        ("text/plain", b"<html>", False),
    ],
)
def test_what_counts_as_html(content_type, body, is_html):
    assert respond(body, content_type).is_html is is_html


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ('<base target=x><base href="/"><a href=a>', ["http://shop.test/a"]),
        ('<a href=a></a><base href="//cdn.test/x/">', ["http://cdn.test/x/a"]),
        ('<base href="http://[broken"><a href=a>', ["http://shop.test/books/a"]),
        ('<a href=" \n a\n\tb c ">', ["http://shop.test/books/ab%20c"]),
        ('<a href="http://[broken"></a><a href=/ok>', ["http://shop.test/ok"]),
        ("<a href=/a#1></a><a href=/a#2></a><a href=../a>", ["http://shop.test/a"]),
        ('<a href="?p=2"></a><a href="#top"></a><a href>', [f"{URL}?p=2", URL]),
        ('<a href="/a%2Fb?b=2&a=1%23">', ["http://shop.test/a%2Fb?b=2&a=1%23"]),
        ('<a href="\\a\\b">', ["http://shop.test/a/b"]),
        ('<a href="//例子.测试/新">', ["http://xn--fsqu00a.xn--0zwm56d/%E6%96%B0"]),
        (
            '<a href="//a_b.test:80"></a><a href="//[::1]:81">',
            ["http://a_b.test/", "http://[::1]:81/"],
        ),
        ("<area href=/m><iframe src=/f></iframe>", ["http://shop.test/m", "http://shop.test/f"]),
        ("<div><frameset><frame src=/f>", ["http://shop.test/f"]),
        ("<link href=/s.css><img src=/i.png><a name=x>", []),
    ],
)
def test_links_resolve_as_in_a_browser(markup, expected):
    assert every_link(respond(markup)) == expected


@pytest.mark.parametrize("link", ["mailto:a@b", " JavaScript:x()", "tel:1", "data:,x", "file:///x"])
def test_links_that_are_not_to_the_web_are_left_out(link):
    page = respond(f'<a href="{link}">')
    assert every_link(page) == []
    assert page.follow(link) is None


@pytest.mark.parametrize(
    ("charset", "href", "expected"),
    [
        ("iso-8859-15", "/€?q=€", "/%E2%82%AC?q=%A4"),
        ("gbk", "/s?q=中文&r=%E4", "/s?q=%D6%D0%CE%C4&r=%E4"),
        ("windows-1251", "/s?q=&#20013;", "/s?q=%26%2320013%3B"),
        ("utf-16le", "/s?q=€", "/s?q=%E2%82%AC"),
        ("utf-8", "/€?q=€", "/%E2%82%AC?q=%E2%82%AC"),
    ],
)
def test_the_query_goes_out_in_the_encoding_of_the_page(charset, href, expected):
    page = respond(f'<a href="{href}">'.encode(charset), f"text/html; charset={charset}")
    assert every_link(page) == [f"http://shop.test{expected}"]
    assert page.follow(page.css("a")[0]).url == f"http://shop.test{expected}"


PIECES = [
    "",
    " ",
    "\n",
    "/",
    "//",
    "\\",
    "..",
    ".",
    "a",
    "?",
    "#",
    "http:",
    "https:",
    "é",
    "@",
    ":",
]
BASES = [
    "http://h:8",
    "http://h:8/d/p",
    "http://h/",
    "http://h/d/p",
    "http://h/d/q?x=/y",
    "https://u:p@h:8/d/",
    "http://h/e/p#/f",
]


@given(st.lists(st.sampled_from(PIECES), max_size=5).map("".join))
def test_the_cache_never_changes_where_a_link_leads(href):
    for base in BASES:
        url = resolve(base, href)
        expected = [url.partition("#")[0]] if url and is_web(url) else []
        assert web_links(respond("", url=base), [href]) == expected


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(links, "_CACHE_SIZE", 100)
    assert len(web_links(respond(""), map(str, range(1000)))) == 1000
    assert 0 < sum(map(len, links._cache.tables.values())) <= 100


def test_follow_takes_strings_elements_and_attributes():
    page = respond('<a href="a">', request=Request(URL, cb_kwargs={"n": 1}))
    for link in ("a", page.css("a")[0], page.css("a::attr(href)")[0]):
        request = page.follow(link, "parse_book", cb_kwargs=page.cb_kwargs)
        assert (request.url, request.callback) == ("http://shop.test/books/a", "parse_book")
        assert request.cb_kwargs == {"n": 1}
    with pytest.raises(ValueError, match="not None"):
        page.follow(page.css("nav::attr(href)").get())


def test_a_broken_link_costs_a_python_spider_no_other():
    page = respond('<a href=/1></a><a href="http://[x"></a><a></a><a href=/2></a>')
    assert [r.url for r in page.follow_all(css="a")] == ["http://shop.test/1", "http://shop.test/2"]
    assert page.urljoin("http://[x") == "http://[x"


@pytest.mark.parametrize(
    ("markup", "header", "expected"),
    [
        ('<meta name="ROBOTS" content="noindex,NOFOLLOW">', None, True),
        ('<meta name="crawld" content="none">', None, True),
        ('<meta name="googlebot" content="nofollow">', None, False),
        ('<meta name="robots" content="max-image-preview: none">', None, False),
        ('<a rel="nofollow" href="/">', None, False),
        ("", "noindex, nofollow", True),
        ("", "googlebot: noindex, nofollow", False),
        ("", "googlebot: noindex, crawld: nofollow", True),
    ],
)
def test_nofollow_counts_when_it_is_addressed_to_us(markup, header, expected):
    assert says_nofollow(respond(markup, headers={"X-Robots-Tag": header}), "crawld") is expected


@pytest.mark.parametrize("end", ["<meta", "<META", "<meta ", "<meta charset=", "<!--", "<?xml"])
def test_a_page_may_end_in_the_middle_of_a_tag(end):
    assert respond(f"<h1>中文</h1>{end}").css("h1::text").get() == "中文"


QUOTED = "<meta charset='koi8-r'>清茶 café"


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("Application/JSON; version=2", f'{{"a": "{QUOTED}"}}'),
        ("application/vnd.api+json;ext=x", f'["{QUOTED}"]'),
        ("text/html", f' [{{"a": "{QUOTED}"}}]'),
        ("text/javascript", f'show("{QUOTED}")'),
        ("text/csv", f"a,{QUOTED}"),
        ("text/xml", f"<a><![CDATA[{QUOTED}]]></a>"),
        ("text/xml", f'<a><![CDATA[<?xml version="1.0" encoding="koi8-r"?>{QUOTED}]]></a>'),
        ("text/html", f'<?xml version="1.0"?><rss><![CDATA[{QUOTED}]]></rss>'),
    ],
)
def test_a_declaration_that_is_only_quoted_does_not_count(content_type, body):
    assert respond(body, content_type).text == body


@pytest.mark.parametrize("before", ["", "\r\n \n", "<br /><b>Notice</b>: late<br />"])
@pytest.mark.parametrize(("label", "text"), [("KOI8-R", "чай"), ("big5", "茶"), ("latin2", "ő")])
def test_xml_is_read_as_it_declares(before, label, text):
    body = f"{before}<?xml version='1.0' encoding='{label}'?><tea>{text}</tea>".encode(label)
    assert respond(body, "text/xml").css("tea::text").get() == text


@pytest.mark.parametrize(
    ("text", "encoding", "escaped"),
    [
        ("€ 元", "gbk", "%80%20%D4%AA"),
        ("②～é", "euc_jp", "%AD%A2%A1%C1%26%23233%3B"),
        ("a\ud83d", "cp1252", "a%26%2365533%3B"),
        ("é", "replacement", "%C3%A9"),
        ("é", "cp437", "%82"),
    ],
)
def test_a_value_is_escaped_with_the_encoder_of_a_browser(text, encoding, escaped):
    assert escape(text, encoding) == escaped


def test_form_data_is_encoded_as_a_browser_would():
    request = FormRequest(URL, formdata={"价": ["5 €", 6, b"\xff", "한"]}, encoding="gbk")
    assert request.body == b"%BC%DB=5+%80&%BC%DB=6&%BC%DB=%FF&%BC%DB=%26%2354620%3B"


ROWS = "<tr><td>一<td>1</tr><TR class=b><td>二<td>2</td></TR>"


@pytest.mark.parametrize(
    "markup",
    [
        ROWS,
        ROWS.removesuffix("</td></TR>"),
        f"\n<!-- <table> --><tbody>{ROWS}</tbody>",
        f"<input name=page><script>'<table>'</script>{ROWS}<a>more</a>",
        f"<div>{ROWS}</div>",
    ],
)
def test_rows_that_come_without_a_table_are_given_one(markup):
    rows = respond(markup).css("table > tbody > tr")
    assert [row.css("td::text").getall() for row in rows] == [["一", "1"], ["二", "2"]]


@pytest.mark.parametrize("markup", [f"<!DOCTYPE html>{ROWS}", f"<template>{ROWS}</template>"])
def test_a_whole_page_and_a_template_are_given_no_table(markup):
    assert respond(markup).css("table") == []
