"""What a field of a job file makes of HTML."""

import logging
import tomllib

import pytest

from crawld.config.pages import Page as PageRule
from crawld.extract.fields import Fields, Tally
from crawld.extract.rows import Page, select
from crawld.selector import DocumentError
from crawld.stats import Stats
from tests.extract.pages import respond


def read(field, page, row=None):
    """The field's value in the page, or in the first element that matches `row`."""
    rules = PageRule.model_validate(tomllib.loads(f"fields.it = {field}")).fields
    page = Page(respond(page, "text/html; charset=utf-8") if isinstance(page, str) else page)
    fields = Fields("kind", rules, None, Tally(Stats(), logging.getLogger()))
    return fields.read(select(page, "css", row)[0] if row else page, {})["it"]


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("有货<b hidden>缺货</b>", "有货"),
        ("a<i style='color:red; DISPLAY: none !important'>x</i>b", "ab"),
        ("a<i hidden style='display:inline'>b</i>", "ab"),
        ("a<i style='visibility:hidden'>x<b style='visibility:visible'>b</b></i>", "ab"),
        ("a<i style='overflow:hidden;display:inline-block' aria-hidden=true>b</i>", "ab"),
        ("<a>News</a><span style='float:right'>May 1</span>", "News May 1"),
        ("<svg><title>cart</title><desc>icon</desc></svg>Buy", "Buy"),
        ("<svg><text>4.5</text></svg>stars", "4.5 stars"),
        ("<ruby>汉<rp>(</rp><rt>hàn</rt><rp>)</rp>字<rt>zì</rt></ruby>", "汉字"),
        ("<math><semantics><mn>2</mn><annotation>two</annotation></semantics></math>", "2"),
        ("Talk<audio>No sound</audio><object data=a.pdf>No viewer</object>", "Talk"),
        ("<details><summary>Why?</summary>Because</details>", "Why?"),
        ("<details open><summary>Why?</summary>Because</details>", "Why? Because"),
        ("Sum<template>{{n}}</template><dialog>Close</dialog>", "Sum"),
        ("\ufeffX\u200b-9 \u200b Schiff&shy;fahrt\u2060", "X-9 Schifffahrt"),
        ("\u200e 250 g \u202a+1 555\u202c", "250 g +1 555"),
        ("\u200fדגם \u200e(A)\u200e חדש", "דגם \u200e(A)\u200e חדש"),
        ("می\u200cروم 👩\u200d🔬", "می\u200cروم 👩\u200d🔬"),
        ("\u200b", None),
    ],
)
def test_text_is_what_a_reader_sees(markup, text):
    assert read('"main"', f"<main>{markup}</main>") == text


@pytest.mark.parametrize(
    ("field", "markup", "value"),
    [
        ('"b"', "<p hidden><b style='display:none'>7<i> left</i></b>", "7 left"),
        ('"rt"', "<ruby>字<rt>zì</rt></ruby>", "zì"),
        ('"svg title"', "<svg><title>cart</title></svg>", "cart"),
        ('"details"', "<details><summary>Why?</summary>Because</details>", "Why? Because"),
        ('"p::text"', "<p>\u200bBahn&shy;hof 1&nbsp;a</p>", "Bahnhof 1\xa0a"),
        ('{ xpath = "//p/text()" }', "<p>\u200b<br>Bahn&shy;hof</p>", "Bahnhof"),
        ('{ css = "script", json = "a" }', '<script>{"a": "x\u200by"}</script>', "x\u200by"),
        (r"{ css = 'p::text', re = '(\d+) 条' }", "<p>8\u3000条</p>", "8"),
        (r"{ css = 'p::text', re = '(\d+) votes' }", "<p>8\n    votes</p>", "8"),
        (r"{ css = 'p::text', re = '([\d ]+) ₽' }", "<p>1&nbsp;250 ₽</p>", "1\xa0250"),
        (r"{ css = 'p::text', re = '([^ ]+) ₽' }", "<p>1&nbsp;250 ₽</p>", "1\xa0250"),
        (r"{ css = 'p::text', re = '(\d+)\xa0kg net' }", "<p>3&nbsp;kg net</p>", "3"),
        (
            r"{ xpath = '//@title', re = '(\d) m', many = true }",
            "<p title='1\u202fm, 2 m'>",
            ["1", "2"],
        ),
        ("{ css = 'p::text', replace = [' kg', ''] }", "<p>3&nbsp;kg</p>", "3"),
        ("'th:contains(Net weight) + td'", "<table><th>Net\n &nbsp;weight<td>3</table>", "3"),
        ("'th:contains(Net weight) + td'", "<table><th>Net<br>weight<td>3</table>", "3"),
        ("'th:contains(Lieferzeit) + td'", "<table><th>Liefer&shy;zeit<td>3</table>", "3"),
        ("'th:contains(Net weight) + td'", "<table><th>Netweight<td>3</table>", None),
        ("{ css = 'p ::attr(id)', many = true }", "<p id=a><b id=b></b></p><i id=c>", ["a", "b"]),
        ("':is(ul, ol) b'", "<ol><li><b>1</b></ol>", "1"),
        ("'main > :not(nav) b'", "<main><nav><b>0</b></nav><div><p><b>1</b></div>", "1"),
    ],
)
def test_what_is_asked_for_is_found(field, markup, value):
    assert read(field, markup) == value


SIZES = "<option value=s>Small<option value=m selected>Medium<option selected>Large"


@pytest.mark.parametrize(
    ("field", "markup", "value"),
    [
        ('"input"', "<input type=hidden value='A  1'>", "A  1"),
        ('"input::attr(value)"', "<input type=radio value=a>", "a"),
        ('{ xpath = "//input", type = "int" }', "<input type=number value=12>", 12),
        ('"input"', "<input type=radio value=a><input type=radio value=b checked>", "b"),
        ('{ css = "input", type = "bool" }', "<input type=checkbox checked>", True),
        ('{ css = "input", type = "bool", default = false }', "<input type=checkbox>", False),
        ('{ css = "input", json = "id" }', "<input value='{&quot;id&quot;: 4}'>", 4),
        ('{ css = "input", type = "url" }', "<input value=/a>", "http://shop.test/a"),
        ('"textarea"', "<textarea>\n一\r\n\n  二 &lt;b&gt;</textarea>", "一\n\n  二 <b>"),
        ('"select"', "<select><option value=1>One<option value=2>Two</select>", "1"),
        ('"select"', f"<select>{SIZES}</select>", "Large"),
        ('{ css = "select", many = true }', f"<select multiple>{SIZES}</select>", ["m", "Large"]),
        ('{ css = "select", join = "," }', "<select multiple><option>a</select>", None),
        ('"option[selected]"', f"<select>{SIZES}</select>", "Medium"),
    ],
)
def test_a_control_gives_its_value(field, markup, value):
    assert read(field, markup) == value


@pytest.mark.parametrize(
    ("css", "markup", "path"),
    [
        ("img", "<img srcset='/a 320w, /c,w_900 900w,/b 640w'>", "/c,w_900"),
        ("img", "<img srcset='/a, /b 1.5x'>", "/b"),
        ("img", "<img src=/a srcset='/b 2x'>", "/a"),
        ("img", "<img src='data:image/svg+xml,x' data-srcset='/a 1x, /b 2x'>", "/b"),
        ("img", "<img src=/wait.png data-original=/a>", "/a"),
        ("img", "<img src=/static/none.gif zoomfile=/a>", "/a"),
        ("img", "<img src='' lay-src=/a>", "/a"),
        ("img", "<img src=/a data-lazy=true data-zoom-src=/b>", "/a"),
        ("img::attr(src)", "<img src=/spacer.gif data-src=/a>", "/spacer.gif"),
        ("img::attr(data-srcset)", "<img data-srcset='/a 2x, /b 1x'>", "/a"),
        ("img::attr(srcset), img::attr(src)", "<img src='/a b'>", "/a%20b"),
        ("img", "<img src=/px.gif data-srcset='/a 2x,/b'>", "/a"),
        ("p::text", "<p>&nbsp;/a&nbsp;</p>", "/a"),
        ("iframe", "<iframe srcdoc='<p></p>'></iframe>", None),
        ("iframe", "<iframe src=about:blank data-src=/a></iframe>", "/a"),
        ("p", "<p><img data-src=/a></p>", "/a"),
        ("p", "<p><img src='data:,'><noscript><img src=/a></noscript>", "/a"),
        ("p", "<p><script src=/s.js></script><link rel=stylesheet href=/s><img src=/a>", "/a"),
        ("p", "<p><svg><use href=/icons.svg#x /></svg><img src=/i><a href=/a></a>", "/a"),
        ("p", "<p><a href='javascript:;'>Like</a><a href=#>Share</a><a href=/a></a>", "/a"),
        ("p", "<p><svg><use xlink:href=#x /></svg></p>", None),
        ("svg a", "<svg><a xlink:href=/a></a></svg>", "/a"),
        ("picture", "<picture><source srcset=/b><img src=/a></picture>", "/a"),
        ("video", "<video><track src=/t><source src=/a></video>", "/a"),
        ("object", "<object data=/a></object>", "/a"),
        ("meta", "<meta http-equiv=Refresh content=\"0; URL='/a'\">", "/a"),
    ],
)
def test_an_element_gives_the_url_that_it_stands_for(css, markup, path):
    assert read(f'{{ css = "{css}", type = "url" }}', markup) == (
        path and f"http://shop.test{path}"
    )


def test_a_srcset_gives_each_of_its_urls():
    urls = read("{ xpath = '//@srcset', type = 'url', many = true }", "<img srcset='/a 1x,/b 2x'>")
    assert urls == ["http://shop.test/b", "http://shop.test/a"]


TERMS = "<dl><dt>颜色<dd>红<dd>蓝<dt>Size<dt>Fit<dd>M</dl>"
SHARED = {"颜色": "红 蓝", "Size": "M", "Fit": "M"}
CELLS = 'each = "tr", name = "th", css = "td"'
BY_PLACE = 'each = "tr", name = "td:first-child", css = "td:last-child"'


@pytest.mark.parametrize(
    ("rule", "markup", "table"),
    [
        ('each = "dl", name = "dt", css = "dd"', TERMS, SHARED),
        ('each = "dl", name = "dt::text", css = "dd ::text"', TERMS, SHARED),
        ('each = "dl", name = { xpath = "dt/text()" }, xpath = "dd"', TERMS, SHARED),
        (
            'each = "dl", name = "dt", css = "dd"',
            "<dl><div><dt>A</div><div><dt>B<dd>1<dd>2</div><div><dt>C</div></dl>",
            {"A": None, "B": "1 2", "C": None},
        ),
        (
            'each = "p", name = "i", css = "b"',
            "<p><b>3</b><i>A</i><b>4</b><i>B</i>",
            {"A": "3", "B": "4"},
        ),
        (
            'each = "ul", name = "b", css = "li::text"',
            "<ul><li><b>A:</b>1<li><b>B:</b>2</ul>",
            {"A": "1", "B": "2"},
        ),
        (CELLS, "<th>A<td>1<td>m<th>B<td colspan=2>2", {"A": "1 m", "B": "2"}),
        (CELLS, "<td>icon<th>A<td>1<th>B<td>2", {"A": "1", "B": "2"}),
        (
            CELLS,
            "<th>A<td rowspan=3>1<tr><th>B<tr><th>C<tr><th>D",
            {"A": "1", "B": "1", "C": "1", "D": None},
        ),
        (CELLS, "<th>A<td rowspan=0>1<tr><th>B<tbody><th>C", {"A": "1", "B": "1", "C": None}),
        (CELLS, "<th rowspan=2>A<td>1<tr><td>2<tr><th>A<td>3", {"A": "1 2"}),
        (
            CELLS,
            "<th>A<td rowspan=2>1<th>B<td>2<tr><th>C<th>D<td>3",
            {"A": "1", "B": "2", "C": "1", "D": "3"},
        ),
        (
            CELLS,
            "<th rowspan=2>A<td rowspan=2>1<th>B<td>2<tr><th>C<td>3",
            {"A": "1", "B": "2", "C": "3"},
        ),
        (CELLS, "<th colspan=2>A<td rowspan=2>1<tr><th>B<td>2", {"A": "1", "B": "2 1"}),
        (CELLS, "<td rowspan=2>photo<tr><th>B<td>2", {"B": "2"}),
        ('each = "tr", name = "td", css = "td + td"', "<td>A<td>1<td>m", {"A": "1 m"}),
        ('each = "p", name = "i", css = "b"', "<p><i>A</i><b>1</b><i>m</i>", {"A": "1"}),
        (
            'each = "p", name = "i", css = "b"',
            "<p><i>A</i><b>1</b><b>2</b><i>B</i><b>3</b>",
            {"A": "1 2", "B": "3"},
        ),
        (BY_PLACE, "<td>A<td rowspan=2>1<tr><td>B", {"A": "1", "B": "1"}),
        (BY_PLACE, "<td rowspan=2>A<td>1<tr><td>2", {"A": "1 2"}),
        (BY_PLACE, "<td rowspan=2>G<td>A<td>1<tr><td>B<td>2", {"G": "1 2", "B": "2"}),
        (
            'each = "table", name = "th", css = "td"',
            "<th>A<th>B<tr><td>1<td>2<tr><td>3<td>4",
            {"A": "1 3", "B": "2 4"},
        ),
    ],
)
def test_a_label_gets_the_values_that_belong_to_it(rule, markup, table):
    markup = f"<table>{markup}</table>" if markup.startswith("<t") else markup
    assert read(f'{{ {rule}, join = " " }}', markup) == table


def test_a_cell_is_not_repeated_without_end():
    table = f"<table><tr><th>A<td rowspan=0>{'x' * 100_000}{'<tr><th>B' * 200}</table>"
    with pytest.raises(DocumentError, match="rowspan repeats over 10,000,000 characters"):
        read(f"{{ {CELLS} }}", table)


SHOP = "<li><b>S</b><i>1</i></li><section><li><b>M</b><i>2</i></li><p>Coat</p></section>"


@pytest.mark.parametrize(
    ("field", "row", "value"),
    [
        ('{ each = "b", from = "page" }', "p", ["S", "M"]),
        ('{ each = "li", from = "page", css = "i", type = "int" }', "p", [1, 2]),
        ('{ each = "li", from = "page", name = "b", css = "i" }', "p", {"S": "1", "M": "2"}),
        ('{ each = "li", from = "parent", name = "b", css = "i" }', "p", {"M": "2"}),
        ('{ each = "b", from = "parent", name = "b", css = "i" }', None, {"S": "1", "M": "2"}),
    ],
)
def test_from_says_where_a_fields_each_looks(field, row, value):
    assert read(field, SHOP, row) == value
