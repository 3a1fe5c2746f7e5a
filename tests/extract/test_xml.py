"""Feeds and other XML, as sites really send them."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from crawld import Response
from crawld.selector import DocumentError, xml_repair
from tests.extract.pages import URL, respond
from tests.spiders.crawling import crawl, fields
from tests.support.site import Reply

XML = "application/xml"
DECLARATION = '<?xml version="1.0"?>'
WARNING = "<br />\n<b>Warning</b>: no cache in <b>/srv/feed.php</b> on line <b>3</b><br />\n"


def feed(extra=""):
    first = f"<item><title>Tea &amp; rice</title>{extra}</item>"
    return f"<rss><channel>{first}<item><title>盐 &lt; 糖</title></item></channel></rss>"


def titles(body, content_type=XML):
    return [one.text for one in respond(body, content_type).css("channel > item > title")]


TITLES = ["Tea & rice", "盐 < 糖"]


@pytest.mark.parametrize(
    "fault",
    [
        "<note>a\x08b\x00c\ufffe</note>",
        "<note>&#0;&#8;&#xFFFF;&#xD83D;&#99999999;&#x;&nosuch;</note>",
        "<note>a<br>b<img src=/a.png alt><p>c<p>d</note>",
        "<note>" + "line<BR>" * 400 + "</note>",
        "</span></td></ul></note>",
        "<note><b><i>crossed</b></i></NOTE>",
        "<note>1 < 2, 3 <4 and ]]> <-- <</note>",
        '<note a="1" a="2" b=\'<\' c="x"y" 1=2 @d e:f="g"/>',
        '<geo:point geo:x="1"/><a:b:c/><xmlns:a/><x:/>',
        '<note xmlns:a="" xmlns="a b" xmlns:xml="x" xml:id="1 2"/>',
        "<!-- a -- b & c --><?php echo 1 ?><?xml version='1.0'?><!DOCTYPE html>",
        '<note xmlns=":" xmlns:a="http://a:b/" xmlns:b="urn:b#1#2"/>',
        "<标题。>中</标题。>",
    ],
    ids=lambda fault: ascii(fault[:20]),
)
def test_a_fault_in_one_row_changes_nothing_else(fault):
    assert titles(feed(fault)) == TITLES


@pytest.mark.parametrize("content_type", [XML, "text/html", "text/plain", None])
@pytest.mark.parametrize(
    "body",
    [
        feed(),
        f"\ufeff\n\n{DECLARATION}<?xml-stylesheet href='a.xsl'?><!-- cached -->{feed()}",
        f"{WARNING}{DECLARATION}{feed()}",
        f"Notice: no cache\n{DECLARATION}{feed()}",
        f"{feed()}{WARNING}<p>Served in 3 ms\0",
        f"{DECLARATION}{feed()}".encode("utf-16"),
    ],
    ids=range(6),
)
def test_a_feed_is_xml_whatever_its_type_and_whatever_surrounds_it(body, content_type):
    assert titles(body, content_type) == TITLES
    assert respond(body, content_type).is_xml


@pytest.mark.parametrize(
    ("start", "is_xml"),
    [("<reply>", True), ("<html>", False), ("<!DOCTYPE HTML>", False), ("<div>", False)],
)
def test_a_declaration_makes_xml_of_a_page_only_if_no_html_follows(start, is_xml):
    assert respond(DECLARATION + start).is_xml is is_xml


def test_files_that_were_joined_keep_all_their_rows():
    assert titles(f"{DECLARATION}{feed()}\n" * 2) == TITLES * 2


def test_xml_that_breaks_off_anywhere_is_refused():
    body = DECLARATION + feed("<note a='b'><![CDATA[</rss>]]><!-- </rss> --></note>")
    for end in range(len(body)):
        for rest in ("", "<html><body>Gateway error</body></html>") if end > 30 else ("",):
            with pytest.raises(DocumentError, match=r"breaks off|not XML"):
                titles(body[:end] + rest)


def test_endless_faults_are_refused():
    with pytest.raises(DocumentError, match="more than 100,000 stray tags"):
        titles(feed("</p><" * 50_001))


def test_an_error_reply_need_not_be_xml():
    assert Response(URL, 404, {"Content-Type": XML}, b"Not found").css("item") == []


@pytest.mark.parametrize("fault", ["", "</stray>"])
@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("cr&egrave;me&nbsp;&mdash;&hellip;", "crème —…"),
        ("&#55356;&#57173; &#xD83C;&#xdf55; &#55356;", "🍕 🍕 \ufffd"),
        ("it&#146;s", "it’s"),
        ("?a=1&copy=2&amp;b &amp;eacute; &LT;", "?a=1&copy=2&b &eacute; <"),
        ("<![CDATA[&egrave; & <b>]]>", "&egrave; & <b>"),
        ("H<sub>2</sub>O, m<sup>3</sup>", "H2O, m3"),
        ("<i>E. coli</i>'s 北京<keyword>大学</keyword>图书馆", "E. coli's 北京大学图书馆"),
        ("up<!-- x -->date<br/>now<p>and</p>then", "update now and then"),
        ("<given>Li</given><family>Wei</family>", "Li Wei"),
        ("<a>1</a><b>2</b>", "1 2"),
        ("12<unit>kg</unit>", "12 kg"),
    ],
)
def test_the_text_of_an_element(written, text, fault):
    assert respond(f"<r><v>{written}</v>{fault}</r>", XML).css("v")[0].text == text


def test_a_declared_namespace_outlasts_the_mending():
    uri = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
    page = respond(f'<r xmlns:a="{uri}"><a:v>1</a:v></stray></r>', XML)
    assert page.xpath("//b:v/text()", namespaces={"b": uri}).get() == "1"


def test_a_prefix_works_though_it_is_never_declared():
    page = respond(feed('<dc:creator>Mei</dc:creator><media:content url="/a"/>'), XML)
    assert page.css("dc|creator::text").get() == page.xpath("//dc:creator/text()").get() == "Mei"
    assert page.css(r"media\:content::attr(url)").get() == "/a"


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("* + v::text", ["2"]),
        ("* ~ v::text, k::text", ["unit\xa0price", "2"]),
        ("row + v::text", []),
        ("+ v::text", ["3"]),
        ("> v::text, + v::text", ["2", "3"]),
        ("k:contains('unit price') + v::text", ["2"]),
        ("v ::attr(id)", ["in"]),
    ],
)
def test_css_stays_in_its_row_unless_it_starts_with_a_combinator(query, found):
    page = respond('<r><row><k>unit\xa0price</k><v id="in">2</v></row><v>3</v></r>', XML)
    assert page.css("row")[0].css(query).getall() == found


def test_links_follow_each_xml_base_above_them(project, serve):
    body = """<feed xmlns="http://www.w3.org/2005/Atom" xml:base="/news/">
        <entry><link href="a"/></entry>
        <entry xml:base="2026/"><link href="b"/></entry>
        <entry xml:base="2026/"><link xml:base="../old/" href="c"/></entry></feed>"""
    site = serve({"/": Reply(body, headers={"Content-Type": "application/atom+xml"})})
    job = """
        start = "SITE/"
        [pages.feed]
        each = "entry"
        fields.element = { css = "link", type = "url" }
        fields.attribute = { css = "link::attr(href)", type = "url" }
        """
    urls = [f"{site.url}/news/{path}" for path in ("a", "2026/b", "old/c")]
    assert fields(crawl(project, site, job)) == [{"element": u, "attribute": u} for u in urls]


def test_a_body_that_is_not_whole_fails_its_page_and_gives_no_row(project, serve):
    bodies = {
        "/0": (feed()[:-20], XML, "the XML breaks off before the end of <rss>"),
        "/1": ("", XML, "the body is not XML: it is empty"),
        "/2": (feed()[:-20], "text/html", "the XML breaks off"),
        "/3": ("<html><item><title>", "application/xhtml+xml", "the XHTML breaks off"),
    }
    site = serve({k: Reply(v[0], headers={"Content-Type": v[1]}) for k, v in bodies.items()})
    run = crawl(
        project, site, 'start = "SITE/{0..3}"\n[pages.p]\neach = "item"\nfields.t = "title"'
    )
    assert (run.items, run.stats["request_failed_count"]) == ([], 4)
    assert all(f"{path}: {cause}" in run.log for path, (*_, cause) in bodies.items())


PIECES = ["<a>", "</a>", "<b x='", "'>", "</b>", "<p:c", " xmlns:p=", " xmlns=", '"u"', "/>", ">"]
PIECES += ["<", "&", "&#", "x", ";", "1", " ", "<br>", "\x01", "页", ":", "]]>", "<![CDATA[", "="]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_mending_always_gives_well_formed_xml(inside):
    with suppress(DocumentError):  # only the mending may refuse, and not the parser
        mended = xml_repair._mended(f"<r>{inside}</r>".encode())
        assert etree.fromstring(mended).tag == "r"


@pytest.mark.parametrize(
    "markup", ["<p>a<br>b</p><li><b>c</b></li>", "<title/><script src=a.js /><li><b>c</b>"]
)
def test_xhtml_that_is_not_well_formed_is_read_as_html(markup):
    page = respond(f"<html><head>{markup}</html>", "application/xhtml+xml")
    assert page.css("li b::text").getall() == ["c"]
