import pytest

from crawld.selector import DocumentError, Selector, check_css, check_xpath
from crawld.selector.html import HtmlDocument
from tests.extract.pages import respond

PAGE = """<!doctype html><title>Shop</title>
<div id="all"><ul class="books">
<li class="book new" data-ID="1">One <b>bold</b> tail<ul><li>inner</li></ul> end</li>
<li class="book"><a href="/two?a=1&amp;b=2" download>Two, <i>or so</i></a></li></ul>
<dl><dt>Price</dt><dd>£5</dd><dt>作者</dt><dd>鲁迅</dd></dl>
<table><tr><td>cell</table><!-- note --></div>"""

FEED = """
<?xml version="1.0" encoding="gbk"?>
<feed xmlns="http://www.w3.org/2005/Atom" xmlns:dc="http://purl.org/dc/elements/1.1/">
<entry><title>新闻 <b>一</b></title><pubDate>today</pubDate><dc:creator>Ann</dc:creator>
<link href="/1?a=1&b=2"/><body><![CDATA[R&D <p>]]></body></entry></feed>"""


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("title::text", ["Shop"]),
        ("li.new::text", ["One ", " tail", " end"]),
        ("li::text", ["One ", " tail", "inner", " end"]),
        ("li.new ::text", ["One ", "bold", " tail", "inner", " end"]),
        ("a *::text", ["Two, ", "or so"]),
        ("a::attr(href)", ["/two?a=1&b=2"]),
        ("a::attr('download')", [""]),
        ("li::attr(data-ID)", ["1"]),
        (".books ::attr(href)", ["/two?a=1&b=2"]),
        ("i::text, b::text", ["bold", "or so"]),
        ("td::text, a::attr(href), b", ["<b>bold</b>", "/two?a=1&b=2", "cell"]),
        ("b, li > b", ["<b>bold</b>"]),
        ('dt:contains("作者") + dd::text', ["鲁迅"]),
        ("dt:contains(Price) + dd::text", ["£5"]),
        ("a:contains('Two, or') i::text", ["or so"]),
        ("dt:not(:contains(Price))", ["<dt>作者</dt>"]),
        ("li:has(> a) i::text", ["or so"]),
        ('a[href*="::text, x"]', []),
        ("table > tbody > tr > td::text", ["cell"]),
    ],
)
def test_css(query, expected):
    assert respond(PAGE).css(query).getall() == expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("//table/tbody/tr/td/text()", ["cell"]),
        ("//a/@href", ["/two?a=1&b=2"]),
        ("//b", ["<b>bold</b>"]),
        ("count(//dd)", ["2.0"]),
        ("boolean(//dd)", ["1"]),
        ("//comment()", ["<!-- note -->"]),
        ("//li[has-class('new', 'book')]/b/text()", ["bold"]),
        ("//dd[re:test(., '^£')]/text()", ["£5"]),
        ("normalize-space(//a)", ["Two, or so"]),
    ],
)
def test_xpath(query, expected):
    assert respond(PAGE).xpath(query).getall() == expected


def test_css_and_xpath_nest_in_each_other():
    books = respond(PAGE).css("li.book")
    assert books.xpath("./a").css("i::text").getall() == ["or so"]
    assert (
        books[0].xpath("following-sibling::li//*[name() = $tag]/text()", tag="i").get() == "or so"
    )
    assert books[1:].css("::text").extract() == ["Two, ", "or so"]
    assert books.css("::text").css("b") == []


def test_a_nested_query_does_not_lean_on_what_is_outside():
    first = respond(PAGE).css("li.new")[0]
    assert first.css("ul li::text").getall() == ["inner"]
    assert first.css("div b") == []
    assert first.css("li > b::text").get() == "bold"


def test_a_nested_query_may_start_with_a_combinator():
    page = respond(PAGE)
    assert page.css("dt").css("+ dd::text").getall() == ["£5", "鲁迅"]
    assert page.css("ul.books").css(":scope > li::attr(class)").getall() == ["book new", "book"]


def test_queries_leave_no_trace_in_the_markup():
    page = respond(PAGE)
    before = page.css("html").get()
    page.css("li:contains(One)").css("> b, ul li")
    assert page.css("html").get() == before


def test_the_conveniences_of_scrapy():
    page = respond(PAGE)
    assert page.css("nav").get() is None
    assert page.css("nav").extract_first("none") == "none"
    assert page.css("a").attrib == {"href": "/two?a=1&b=2", "download": ""}
    assert page.css("nav").attrib == {}
    assert page.css("a::attr(href)").re(r"(\w)=(\d)") == ["a", "1", "b", "2"]
    assert page.css("dd::text").re_first(r"(£)(?P<extract>\d)") == "5"
    assert page.css("dd::text").re_first("x", "none") == "none"
    assert Selector(text="<p>a</p>").css("p::text").get() == "a"


def test_json_is_searched_in_bodies_and_scripts():
    api = respond('\ufeff{"名": [1, 2]}', "application/json")
    assert api.json() == {"名": [1, 2]}
    assert api.jmespath('"名"').getall() == [1, 2]
    assert respond('<script>{"a": "b"}</script>').css("script").jmespath("a").get() == "b"
    with pytest.raises(ValueError, match="not JSON"):
        respond("<html>").json()


def test_xpath_copes_with_names_and_text_that_xml_forbids():
    page = respond('<p @click=x :a=b "q"=1 {{y}}>a\x01b<o:p>c</o:p><x"y>d</x"y><!-- a--b- --></p>')
    assert page.xpath("string(//p)").get() == "a bcd"
    assert page.xpath("count(//p/*)").get() == "2.0"


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<p>a</p><p>b</p>c<br>d", "a b c d"),
        ("un<b>believ</b>able", "unbelievable"),
        ("a<script>x()</script><style>p{}</style><!-- c --><noscript>n</noscript>b", "ab"),
        ("\n a&nbsp;\t b\u3000", "a b"),
        ("<table><tr><td>1<td>2</table>", "1 2"),
        ("<i>" * 3000 + "deep", "deep"),
    ],
)
def test_an_element_gives_the_text_that_a_reader_sees(markup, text):
    assert respond(f"<main>{markup}</main>").css("main")[0].text == text


def test_xml_keeps_its_case_namespaces_and_encoding():
    feed = respond(FEED.encode("gbk").lstrip(), "application/atom+xml")
    assert feed.css("entry > title::text").getall() == ["新闻 "]
    assert feed.css("title ::text").getall() == ["新闻 ", "一"]
    assert feed.css("pubDate::text, dc|creator::text").getall() == ["today", "Ann"]
    assert feed.css("link::attr(href)").get() == "/1?a=1&b=2"
    assert feed.css("body::text").get() == "R&D <p>"
    assert feed.xpath("//dc:creator/text()").get() == "Ann"
    assert feed.xpath("//entry") == feed.xpath("//media:content") == []
    feed.selector.register_namespace("a", "http://www.w3.org/2005/Atom")
    assert feed.xpath("//a:entry").xpath("a:pubDate/text()").get() == "today"
    feed.selector.remove_namespaces()
    assert feed.xpath("//entry/creator/text()").get() == "Ann"


def test_xml_entities_are_not_expanded(tmp_path):
    (secret := tmp_path / "secret").write_text("hidden")
    xml = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{secret.as_uri()}">]><a>&e;</a>'
    assert respond(xml, "text/xml").css("a::text").get() == "&e;"


@pytest.mark.parametrize(
    "markup",
    [
        "<div>" * 500_000,
        "<div></x>" * 100_000,
        "<UL><li>" * 50_000 + "</UL>" * 50_000,
        "<table><tr></tr>" + "<div>" * 50_000,
        "<template>" + "<div>" * 50_000,
        "<dd><li>" * 25_000,
    ],
    ids=["unclosed", "with stray end tags", "closed", "in a table", "in a template", "lists"],
)
def test_absurd_nesting_is_refused(markup):
    with pytest.raises(DocumentError, match="nested more than 5,000 deep"):
        respond(markup).css("p")


def test_a_long_sloppy_page_is_not_taken_for_a_deep_one():
    page = respond("<table>" + "<tr><td><font><span>x</td>" * 8000)
    assert len(page.css("td")) == 8000


def test_deep_xml_is_refused_and_not_cut_short():
    with pytest.raises(DocumentError, match="nested more than 256 deep"):
        respond("<a>" * 300 + "</a>" * 300, "text/xml").css("a")


@pytest.mark.parametrize(
    "query", ["", "a,", "a >", "a[x", 'a[x="', "a:nope", "a::before", "p:not(a", "a::text b", "//a"]
)
def test_bad_css_is_named(query):
    with pytest.raises(ValueError, match="not a CSS selector"):
        check_css(query)


@pytest.mark.parametrize("query", ["//a[", "//a[ends-with(@href, 'x')]", "$x", "a b"])
def test_bad_xpath_is_named(query):
    with pytest.raises(ValueError, match="XPath"):
        check_xpath(query)


def test_good_queries_pass_their_check():
    assert check_css("> a:contains('(')::attr(href), dc|creator") is None
    assert check_xpath("//dc:a[b and (c or contains(., 'f(x)'))]/following-sibling::*") is None


@pytest.mark.parametrize(
    ("html", "frames"),
    [
        ("<frameset><frame src=a></frameset><!-- end -->", 1),
        ("<div></div><frameset><frame src=a>", 1),
        ("<p>text<frameset><frame src=a>", 0),
    ],
)
def test_frames_are_found_wherever_the_parser_keeps_them(html, frames):
    assert len(HtmlDocument(html.encode()).elements("frame")) == frames
