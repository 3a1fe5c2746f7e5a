import pytest

from tests.spiders.crawling import api, crawl, fields
from tests.support.site import Reply, page

BOOK = """<!doctype html><title>Book</title><base href="/shop/">
<script type="application/ld+json">{"@type": "Site", "@graph": []}</script>
<script type="application/ld+json">//<![CDATA[
{"@type": "Book", "name": "two\nlines", "offers": [{"price": "9.50"}, {"price": 12}],
 "@graph": [{"@type": "Person", "name": "Ann"}]}//]]></script>
<script>var stock = 1;
window.DATA = {"sku": "a  b", "tags": ["x", "y"], "sold": false}; go();</script>
<h1> 三体 <small>I</small></h1><h2></h2><p class=price>£1,234.50</p><p class=when>2026年1月5日</p>
<p class=about>Call <b>555-1</b> or 555-2</p>
<a class=tag href=t1>sf</a><a class=tag href=t2>R&amp;D</a>
<figure><img src="c.jpg"></figure>
<table><tr><th colspan=2></tr><tr><th>Pages:<td>302<tr><th>作者：<td>刘慈欣<tr><th>ISBN<td></table>
<dl><dt>Weight<dd>300 g<dt>Height<dd>21 cm</dl>"""

CASES = {
    "bare": ('"h1"', "三体 I"),
    "own_text": ('"h1::text"', "三体"),
    "fallback": ('{ css = [".absent", "h2", "small"] }', "I"),
    "xpath": ('{ xpath = "//table/tbody/tr[2]/td" }', "302"),
    "count": ('{ xpath = "count(//a)", type = "int" }', 2),
    "presence": ('{ xpath = "boolean(//video)", type = "bool" }', False),
    "header": ('{ header = "x-shelf", type = "int" }', 7),
    "constant": ("{ value = [1, 2] }", [1, 2]),
    "from_url": (r"""{ from = "url", re = 'id=(\d+)', type = "int" }""", 42),
    "over_body": (r"{ re = 'stock = (\d)' }", "1"),
    "later_match": (r"{ css = 'p', re = '555-\d' }", "555-1"),
    "all_matches": (r"{ css = '.about', re = '555-(\d)', many = true, type = 'int' }", [1, 2]),
    "replaced": ('{ css = "h1", replace = ["三体", "Three"] }', "Three I"),
    "template": ('{ css = "small", template = "{{{}}} of {own_text}" }', "{I} of 三体"),
    "only_template": ('{ template = "{header}/{count}" }', "7/2"),
    "called": ('{ css = ".tag", call = "steps:shout" }', "SF!"),
    "price": ('{ css = ".price", type = "float" }', 1234.5),
    "date": ('{ css = ".when", type = "date" }', "2026-01-05"),
    "html": ('{ css = "small", type = "html" }', "<small>I</small>"),
    "url": ('{ css = "img::attr(src)", type = "url" }', "SITE/shop/c.jpg"),
    "url_inside": ('{ css = "figure", type = "url" }', "SITE/shop/c.jpg"),
    "query": (
        '{ css = ".tag + .tag::text", template = "/s?q={}", type = "url" }',
        "SITE/s?q=R%26D",
    ),
    "many": ('{ css = ".tag", many = true }', ["sf", "R&D"]),
    "joined": ('{ css = ".tag", join = ", " }', "sf, R&D"),
    "json_ld": ('{ css = "script", json = "name" }', "two\nlines"),
    "graph": ("""{ css = "script", json = '"@graph"[].name' }""", ["Ann"]),
    "offer": ('{ css = "script", json = "offers[].price", type = "float" }', 9.5),
    "offers": (
        '{ css = "script", json = "offers[].price", type = "float", many = true }',
        [9.5, 12],
    ),
    "in_script": ('{ css = "script:contains(DATA)", json = "sku" }', "a  b"),
    "false": ("{ re = 'DATA = (.*)', json = 'sold', required = true }", False),
    "table": (
        '{ each = "tr", name = "th", css = "td" }',
        {"Pages": "302", "作者": "刘慈欣", "ISBN": None},
    ),
    "definitions": (
        '{ each = "dt", name = "dt", css = "+ dd", type = "int" }',
        {"Weight": 300, "Height": 21},
    ),
    "absent": ('".absent"', None),
    "blank": ('"h2"', None),
    "none_of_many": ('{ css = ".absent", many = true }', []),
    "unfilled": ('{ css = "h1", template = "{} {absent}" }', None),
    "unconvertible": ('{ css = "h1", type = "float" }', None),
    "default": ('{ css = "h1", type = "int", default = 0 }', 0),
}


def test_every_source_step_type_and_shape(project, serve):
    site = serve({"/book": Reply(BOOK, headers={"X-Shelf": "7"})})
    project.write("steps.py", "def shout(text): return text.upper() + '!'")
    rules = "\n".join(f"{name} = {rule}" for name, (rule, _) in CASES.items())
    run = crawl(project, site, f'start = "SITE/book?id=42"\n[pages.book.fields]\n{rules}')

    assert fields(run) == [
        {
            name: value.replace("SITE", site.url) if isinstance(value, str) else value
            for name, (_, value) in CASES.items()
        }
    ]
    nulls = ["absent", "blank", "none_of_many", "unfilled", "unconvertible", "default"]
    assert {key: count for key, count in run.stats.items() if key.startswith("fields/")} == {
        **{f"fields/null/book.{name}": 1 for name in nulls},
        "fields/unconvertible/book.unconvertible": 1,
        "fields/unconvertible/book.default": 1,
    }
    assert "cannot read '三体 I': it is not a number" in run.log


def test_the_one_line_job_gives_title_and_status_of_every_html_page(project, serve):
    site = serve(
        {
            "/": page("Home", "/gbk#x", "/bare", "/notes.txt", "/film.mp4", "mailto:a@b"),
            "/gbk": Reply(
                "<meta charset=gbk><title>新闻</title><a href='/?q=中'>".encode("gbk"),
                headers={"Content-Type": "text/html"},
            ),
            "/?q=%D6%D0": Reply(page("Found"), 203),
            "/bare": "<svg><title>icon</title></svg>",
            "/notes.txt": Reply("<a href=/hidden>", headers={"Content-Type": "text/plain"}),
            "/film.mp4": Reply("x", headers={"Content-Type": "video/mp4"}),
        }
    )
    run = crawl(project, site, 'start = "SITE/"')
    assert fields(run) == [
        {"title": "Home", "status": 200},
        {"title": "Found", "status": 203},
        {"title": None, "status": 200},
        {"title": "新闻", "status": 200},
    ]
    assert "/hidden" not in site.paths


def test_a_row_may_reach_its_parent_and_its_page(project, serve):
    sections = """<h1>Shop</h1><section><h2>A</h2><p><b>1</b></p><p></p></section>
        <section><h2>B</h2><p><b>3</b></p></section>"""
    run = crawl(
        project,
        serve({"/": sections}),
        """
        start = "SITE/"
        [pages.list]
        each = { xpath = "//p" }
        [pages.list.fields]
        n = { css = "b", required = true }
        section = { from = "parent", css = "h2" }
        shop = { from = "page", css = "h1" }
        """,
    )
    assert fields(run) == [
        {"n": "1", "section": "A", "shop": "Shop"},
        {"n": "3", "section": "B", "shop": "Shop"},
    ]
    assert (run.stats["item_dropped_count"], run.stats["request_failed_count"]) == (1, 1)
    assert "no value for the required field 'n'" in run.log


SHELVES = {"shop": "S", "shelves": [{"name": "A", "books": [{"id": 1, "tags": []}, {"id": 2}]}]}


def test_rows_of_a_json_api(project, serve):
    run = crawl(
        project,
        serve({"/": api(SHELVES), "/down": "<p>Back soon {}"}),
        """
        start = ["SITE/", "SITE/down"]
        [pages.list]
        each = { json = "shelves[].books[]" }
        [pages.list.fields]
        id = { json = "id" }
        tags = { json = "tags" }
        size = { json = "length(tags)" }
        shelf = { from = "parent", json = "name" }
        shop = { from = "page", json = "shop" }
        """,
    )
    assert fields(run) == [
        {"id": 1, "tags": [], "size": 0, "shelf": "A", "shop": "S"},
        {"id": 2, "tags": None, "size": None, "shelf": "A", "shop": "S"},
    ]
    assert "/down: the body is not JSON" in run.log


@pytest.mark.parametrize("rules", [("entry", "css"), ("{ xpath = '//entry' }", "xpath")])
def test_rows_of_a_feed_need_no_namespace(project, serve, rules):
    feed = """<feed xmlns="http://www.w3.org/2005/Atom">
        <entry><title>One</title><link href="/1"/></entry></feed>"""
    each, language = rules
    run = crawl(
        project,
        serve({"/": Reply(feed, headers={"Content-Type": "application/atom+xml"})}),
        f"""
        start = "SITE/"
        [pages.feed]
        each = {each if "{" in each else repr(each)}
        fields.title = {{ {language} = "title" }}
        fields.link = {{ {language} = "link", type = "url", re = '/1' }}
        """,
    )
    assert [(item["title"], item["link"][-2:]) for item in run.items] == [("One", "/1")]


def test_accept_status_lets_an_error_page_reach_extraction(project, serve):
    site = serve(
        {"/": page("Home", "/a", "/b"), "/a": Reply(page("Gone"), 404), "/b": Reply("", 403)}
    )
    job = 'start = "SITE/"\n[pages.p]\nfollow = [{}]\naccept_status = 404\nfields.title = "h1"'
    run = crawl(project, site, job)
    assert run.values("title") == ["Gone", "Home"]
    assert run.stats["request_failed_count"] == 1


def test_a_kind_that_reads_only_headers_may_be_about_any_file(project, serve):
    site = serve({"/a.pdf": Reply("12345", headers={"Content-Type": "application/pdf"})})
    job = 'start = "SITE/a.pdf"\n[pages.p.fields]\nsize = { header = "Content-Length" }'
    assert fields(crawl(project, site, job)) == [{"size": "5"}]


def test_a_page_nested_past_the_limit_costs_only_itself(project, serve):
    site = serve({"/": page("Home", "/deep", "/ok"), "/deep": "<div>" * 100_000, "/ok": page("Ok")})
    run = crawl(project, site, 'start = "SITE/"')
    assert run.values("title") == ["Home", "Ok"]
    assert "nested more than 5,000 deep" in run.log
    assert "Traceback" not in run.log


def test_a_page_is_fetched_again_when_its_fields_change(project, serve):
    site = serve({"/": page("List", "/a"), "/a": page("A")})
    job = 'start = "SITE/"\n[pages.list]\nfollow = {{ kind = "a" }}\n[pages.a.fields]\nt = "{}"'
    counts = [len(crawl(project, site, job.format(css)).items) for css in ("h1", "h1", "title")]
    assert counts == [1, 0, 1]


def test_a_row_may_hold_several_labels_side_by_side(project, serve):
    rows = "<tr><th>空：<td><th>性别<td>男<tr><th>Size<td>1<td>2<tr><th>A<td>a<th>B<td>b"
    site = serve({"/": f"<table>{rows}</table><dl><dt>x<dd>1<dt>y<dd>2</dl>"})
    job = """
        start = "SITE/"
        [pages.page.fields]
        table = { each = "tr", name = "th", css = "td" }
        list = { each = "dl", name = "dt", css = "dd", type = "int" }
        """
    table = {"空": None, "性别": "男", "Size": "1", "A": "a", "B": "b"}
    assert fields(crawl(project, site, job)) == [{"table": table, "list": {"x": 1, "y": 2}}]


def test_json_is_read_as_sites_send_it(project, serve):
    sent = {
        r'{"v": "cut \ud83d, whole \ud83d\ude00, \\ud83d"}': "cut \ufffd, whole 😀, \\ud83d",
        '{"v": [123456789012345678901234, 18446744073709551615]}': [
            "123456789012345678901234",
            2**64 - 1,
        ],
        '{"v": -9223372036854775809}': "-9223372036854775809",
        '{"v": "<meta charset=gbk>新闻"}': "<meta charset=gbk>新闻",
        'cb({"v": [undefined, NaN, "a \\" undefined"]});': [None, None, 'a " undefined'],
    }
    replies = [Reply(body, headers={"Content-Type": "application/json"}) for body in sent]
    replies.append(Reply('{"v": 1}', headers={"Content-Type": "application/octet-stream"}))
    site = serve({f"/{number}": reply for number, reply in enumerate(replies)})
    run = crawl(project, site, 'start = "SITE/{0..5}"\npages.api.fields.v = { json = "v" }')
    assert [item["v"] for item in fields(run)] == [*sent.values(), 1]
