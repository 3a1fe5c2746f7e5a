"""The scan against the tree: wherever the scan answers, the two must agree."""

from pathlib import Path
from random import Random

import pytest

from crawld.extract.links import every_link
from crawld.http.response import Response
from crawld.selector import DocumentError
from crawld.selector.html import HtmlDocument
from crawld.selector.scan import PAGES_SKIPPED, Scanner
from crawld.selector.survey import MAX_SIZE
from crawld.selector.text import without_invisible
from tests.extract import generated_pages
from tests.spiders.crawling import crawl
from tests.support.system import missing

URL = "http://shop.test/a/b.html"
QUERIES = ["title", "title:not(svg *)", "h1, h2", "h2", "meta[name=robots]::attr(content)"]
STYLES = ["clear: both", "DISPLAY:block", "d&#105;splay:none"]
FLEX = ' style="display:flex"'
INLINE = "a b code em font nobr span sup"
TAGS = """a a a area b base body br button caption center col colgroup dd div div dl dt em embed
    font form frame h1 h1 h2 h2 head hr html i iframe image img input li link listing marquee meta
    nobr noembed noframes noscript object optgroup option p p pre rt ruby script select source span
    style table table tbody td td textarea tfoot th thead title tr tr ul wbr xmp A H1 Script"""
RARE_TAGS = "svg math template frameset plaintext foreignObject mi desc path g"
ATTRIBUTES = [
    *(" class=x", ' class="X y"', " hidden", ' style="display:none"', " href", " HREF=up{}"),
    *(' href="/{}"', ' href="/{}"', " href='{}?a&copy=1&amp;b&not;&#x80;&notit'", " href={}/"),
    *(' src="/{}"', ' href=" 图{}?q=茶\r\n"', ' title="<a href=no>"', " title='>'", ' x=y="z>'),
    *(" name=robots content=NOFOLLOW", ' content="n&#111;ne"', " http-equiv = 'refresh'", " ="),
    *('/href="{}"', '\fhref="f{}"', '\vhref="v{}"', ' "', " type=hidden", ' href="&#0;&#xD800;"'),
]
REFERENCES = [
    "&am",
    "p;",
    "&#1;",
    "&#0;",
    "&#x80",
    "&#8212;",
    "&notit;",
    "&copy",
    "&#xD800;",
    "&#xFFFE;",
    "&#13;",
    "\x7f",
]
SCRAPS = [
    *generated_pages.WORDS,
    *("<!--", "-->", "--!>", "<!-->", "<!--->", "<![CDATA[", "]]>", "<?php ", "?>", "<", "</", ">"),
    *(
        "</>",
        "<!doctype html>",
        "<!x",
        "\r\n",
        "\r",
        "&",
        "&lt",
        '"',
        "'",
        "<!--<script>",
        "\ufeff",
    ),
    "<svg viewBox='0 0 1 1'><title>icon</title><g><path d='M0'/></g></svg>",
    "<svg><use href='#i'></use></svg>",
]


def heading(random):
    """A title or heading that is close to what the scan reads."""
    tag, inside = random.choice(["h1", "h2", "title"]), ""
    for _ in range(random.randint(0, 4)):
        inline = random.choice(INLINE.split())
        attribute = random.choice(["", "", ' class="x>"', ' style="float:left"', ' hidden=""'])
        attribute += random.choice([""] * 6 + [f' style="{one}"' for one in STYLES])
        tags = [f"<{inline}{attribute}>", f"</{inline}>", "<br>"]
        inside += random.choice(random.choice([tags, generated_pages.WORDS, REFERENCES]))
    return f"<{tag}{random.choice(['', '', FLEX])}>{inside}</{random.choice([tag] * 9 + ['h3'])}>"


def soup(random):
    """Tags in no order at all, among well-formed parts."""
    parts = [random.choice(["", "<!DOCTYPE html>", "<!DOCTYPE html><html><head>"])]
    for number in range(random.randint(1, 30)):
        tag = random.choice((RARE_TAGS if random.random() < 0.02 else TAGS).split())
        attributes = "".join(random.choices(ATTRIBUTES, k=random.choice([0, 0, 1, 1, 2])))
        start = f"<{tag}{attributes.replace('{}', str(number))}"
        choices = {
            f"{start}>": 6,
            f"{start}/>": 0.5,
            f"</{tag}>": 4,
            f"</{tag}{attributes}>": 0.3,
            f"{start}>text {number}</{tag}>": 6,
            random.choice(SCRAPS): 4,
            generated_pages.link(random): 2,
            heading(random): 4,
            f'<meta name={random.choice(["robots", "ROBOTS"])} content=" {number}&lt">': 0.5,
            "\0": 0.02,
        }
        parts += random.choices(list(choices), list(choices.values()))
        if random.random() < 0.05:
            parts.append(generated_pages.markup(random, 2))
    return "".join(parts)


def response(body, charset="utf-8"):
    body = body if isinstance(body, bytes) else body.encode(charset, "xmlcharrefreplace")
    return Response(URL, headers={"Content-Type": f"text/html; charset={charset}"}, body=body)


def scanned(page, *queries):
    copy = page.replace()
    copy.scan_with(Scanner(queries))
    return copy


def compare(page, queries):
    """Returns how many answers the scan gave."""
    tree = page.document
    values = [one for meta in tree.elements("meta") for one in meta.attributes.values() if one]
    for word in ("nofollow", "none", "refresh"):
        assert word in page.meta_words or word not in " ".join(values).lower(), page.body
    other = scanned(page, *queries)
    if not other.scan:
        return 0
    assert other.base_url == page.base_url, page.body
    assert sorted(every_link(other)) == sorted(every_link(page)), page.body
    if not tree.elements("table"):
        assert every_link(other) == every_link(page), page.body
    for query, text in other.scan.texts.items():
        first = tree.css_first(tree.root, query)
        wanted = without_invisible(first) if isinstance(first, str) else tree.text(first)
        assert text == wanted.strip(), (query, page.body)
    assert "document" not in vars(other)
    return 1 + len(other.scan.texts)


def generated(random):
    charset = random.choice(["utf-8"] * 4 + ["gbk", "shift_jis", "windows-1251", "utf-16"])
    page = response(soup(random), charset)
    if random.random() < 0.1:  # a bad byte, or an early end
        at = random.randrange(len(page.body) + 1)
        rest = random.choice([b"", b"\xe8" + page.body[at:], b"\xff" + page.body[at:]])
        page = response(page.body[:at] + rest, charset)
    return page


def test_generated_pages():
    random = Random(1)
    answers = [compare(generated(random), QUERIES) for _ in range(4000)]
    assert answers.count(0) > 400 and sum(count > 1 for count in answers) > 400


def test_a_real_manual():
    manual = "postgresql-doc-15"
    files = sorted(Path(f"/usr/share/doc/{manual}/html").rglob("*.html"))[::6]
    if not files:
        missing(f"/usr/share/doc/{manual}/html")
    answers = [compare(response(file.read_bytes()), ["title", "h1, h2"]) for file in files]
    assert answers.count(3) > len(files) * 0.8


@pytest.mark.parametrize(
    "html",
    [
        "<template><a href=x></a></template>",
        "<script src=s /><a href=x></script>",
        "<script><!--><script></script><a href=x>",
        "<svg><style><a href=x></style></svg>",
        "<math><![CDATA[><a href=x>]]></math>",
        "<a href=x></a><frameset><frame src=y>",
        "<\0a href=x>",
        "<table><tr><td><base href=/1/></td><base href=/2/></table>",
        "<tr><td><a href=x>",
        pytest.param("<p>" + " " * MAX_SIZE, id="large"),
    ],
)
def test_pages_that_need_their_tree(html):
    assert scanned(response(html)).scan is None


@pytest.mark.parametrize(
    ("html", "query", "text"),
    [
        ("<h1>a <code>b&amp;</code>c</h1>", "h1", "a b&c"),
        ("<h1>a <span hidden>b</span></h1>", "h1", None),
        ("<!-- <h1>a</h1> --><h1>b</h1>", "h1", None),
        ("<svg><title>icon</title></svg>", "title:not(svg *)", None),
        ("<table><tr><td>a</table><h1>b</h1>", "h1", "b"),
        ("<h1>a\r\nb</h1>", "h1", "a b"),
        ("<svg><path/></svg><h1>茶</h1>", "h1", "茶"),
        ("<meta name=a content=' b '>", "meta[name=a]::attr(content)", "b"),
        ("<p><b hidden>x<h1>hidden too</h1>", "h1", None),
        ("<h1>a<p>still the heading", "h1", None),
        ("<table><tr><td><h1>second</h1></td></tr><h1>first</h1></table>", "h1", None),
        ("<table><h1>a<!-- -->", "h1", None),
    ],
)
def test_a_field_is_answered_only_where_the_rest_cannot_change_it(html, query, text):
    assert scanned(response(html), query).scan.texts.get(query) == text


@pytest.mark.parametrize(
    "query", [".x", "div h1", "table > tr", "h1:last-child", "body", "p::text"]
)
def test_other_selectors_are_left_to_the_tree(query):
    assert scanned(response("<div><h1 class=x>a</h1></div>"), "h1", query).scan is None


def test_the_order_of_the_tree_can_be_asked_for():
    page = scanned(response("<table><tr><td><a href=/2></a></td></tr><a href=/1></a></table>"))
    assert [url[-1] for url in every_link(page, in_tree_order=True)] == ["1", "2"]


def test_a_page_that_is_too_deep_is_refused_as_its_tree_would_be():
    with pytest.raises(DocumentError, match="nested"):
        scanned(response("<div>" * 40_000))


def test_a_scanner_pauses_while_pages_need_their_trees_anyway():
    scanner = Scanner(["h1"])

    def count_scans(pages, *, parse):
        scans = 0
        for _ in range(pages):
            page = response("<h1>a</h1>")
            page.scan_with(scanner)
            scans += page.scan is not None
            if parse:
                page.css("p")
        return scans

    assert count_scans(3 * PAGES_SKIPPED, parse=True) < 25
    count_scans(PAGES_SKIPPED, parse=False)
    assert count_scans(50, parse=False) == 50


def test_a_crawl_builds_trees_only_for_pages_that_need_them(project, serve, monkeypatch):
    parsed, parse = [], HtmlDocument.__init__
    monkeypatch.setattr(
        HtmlDocument, "__init__", lambda self, utf8: parsed.append(utf8) or parse(self, utf8)
    )
    odd = "<template><a href=/never></a></template><h1>Odd</h1>"
    pages = {"/": "<base href=/d/><h1>首页</h1><a href=1></a><a href=2></a>", "/d/2": odd}
    site = serve(pages | {"/d/1": "<h1>One <b>bold</b></h1>"})
    job = """
        start = "SITE/"
        [pages.page]
        follow = {}
        fields = { heading = "h1" }
        """
    assert sorted(crawl(project, site, job).values("heading")) == ["Odd", "One bold", "首页"]
    assert sorted(site.paths) == ["/", "/d/1", "/d/2"]
    assert set(filter(None, parsed)) == {odd.encode()}
