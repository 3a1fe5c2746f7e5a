import json
import pickle
import tomllib

import jsonschema
import pytest

from crawld.config import job_from_dict, load_job
from crawld.config.schema import job_schema
from crawld.exceptions import ConfigError
from crawld.selector import DocumentError
from tests.fields.reading import URL, job_of, read, value

INNER = {
    "html": "<div><h2>About</h2><p>Fresh <a href='t'>tea</a></p><ul><li>1<li>2</ul></div>",
    "xml": "<Stock><link>here</link><Count>7</Count></Stock>",
    "json": '{"size": [5, 6]}',
    "empty": [],
    "seller": {"name": "李", "id": 4},
}
PRODUCT = f"""<h1>Tea</h1><b id=cents>1250</b><p class=stock>有货</p><p class=code>ab</p>
<div class=review><i class=name>Ann</i><i class=stars>5</i><a href=/u/1>u</a></div>
<div class=review><i class=name>李</i><i class=stars>2</i></div><div class=review></div>
<script id=data type=application/json>{json.dumps(INNER)}</script>
<textarea id=late>&lt;p>lazy&lt;/p></textarea><template id=t><p>inert</p></template>
<p class=when>2026-07-05 09:30</p><dl><dt>Net Weight<dd>300<dt>Gross<dd>0</dl>"""
KIND = """
where = "price > 10 and stock"
[pages.page.fields]
name    = [{ data = "Product", json = "name" }, { css = "h1", required = true }]
price   = { css = "#cents", type = "int", expr = "value / 100" }
stock   = { css = ".stock", expr = "value == '有货'" }
code    = { css = ".code", keep = false }
sku     = { expr = "name + '-' + code.upper()" }
reviews = { each = ".review", where = "by", fields = { by = ["x", { css = ".name" }] } }
about   = { css = "#data", json = "html", then = { css = "p", type = "markdown" } }
"""


def test_a_kind_with_a_little_of_everything():
    assert read(KIND, PRODUCT).items == [
        {
            "name": "Tea",
            "price": 12.5,
            "stock": True,
            "sku": "Tea-AB",
            "reviews": [{"by": "Ann"}, {"by": "李"}],
            "about": "Fresh [tea](http://127.0.0.1/shop/t)",
        }
    ]
    dropped = read(KIND, PRODUCT.replace("1250", "900"))
    assert (dropped.items, dropped.stats["fields/filtered/page"]) == ([], 1)


def test_it_is_shown_as_it_reads_fits_the_schema_and_pickles():
    job = job_of(KIND)
    shown = tomllib.loads(job.to_toml())
    jsonschema.validate(shown, job_schema())
    jsonschema.validate(tomllib.loads(f"[pages.page]\n{KIND}"), job_schema())
    assert job_from_dict(shown, "job", "/").crawl_hash == job.crawl_hash
    assert pickle.loads(pickle.dumps(job.pages)) == job.pages
    assert job_of(KIND.replace('"Product"', '"Book"')).crawl_hash != job.crawl_hash


STARS = 'stars = { css = ".stars", type = "int" }'
CASES = [
    ('[{ css = "h1", type = "int" }, { css = "#cents", type = "int" }]', 1250),
    ('[{ css = "#data", json = "empty" }, { css = "x", many = true }, "h1"]', "Tea"),
    ('[{ css = "h1", expr = "value == \'x\'" }, { value = true }]', False),
    ('[{ css = "x" }, { css = "y", default = 0 }]', 0),
    ('{ css = ".stars", type = "int", many = true, expr = "value * 2" }', [10, 4]),
    ('{ css = ".stars", type = "int", expr = "value if value < 3 else null" }', 2),
    ('{ css = "x", expr = "value == null" }', None),
    ('{ css = "#data", json = "seller", expr = "value.id" }', 4),
    ('{ expr = "\'1,200\'", type = "int" }', 1200),
    ('{ expr = "[1, 2]", join = "+" }', "1+2"),
    ('{ css = "#data", json = "html", then = "h2" }', "About"),
    ('{ css = "#data", json = "html", then = "li", join = "+" }', "1+2"),
    ('{ css = "#data", json = "html", then = { css = "li", type = "int", many = true } }', [1, 2]),
    ('{ css = "#data", json = "html", then = { css = "x", many = true } }', []),
    ('{ css = "#data", json = "html", then = [{ css = "x" }, { re = "<h2>(.)" }] }', "A"),
    ('{ css = "#data", json = "xml", then = { xpath = "concat(//link, //Count)" } }', "here7"),
    ('{ css = "#data", json = "json", then = { json = "size[1]" } }', 6),
    ('{ css = "#late", then = "p" }', "lazy"),
    ('{ css = "#t", then = "p" }', "inert"),
    ('{ css = "div, h1", then = { css = "a", type = "url" } }', "http://127.0.0.1/u/1"),
    ('{ each = { css = "#data", json = "html", then = "li" }, type = "int" }', [1, 2]),
    ('{ each = ".stars", type = "int", where = "value > 2" }', [5]),
    (f'{{ each = ".review", fields = {{ {STARS} }} }}', [{"stars": 5}, {"stars": 2}]),
    (f'{{ each = "x", fields = {{ {STARS} }} }}', []),
    (f'{{ fields = {{ {STARS}, more = {{ expr = "stars + 1" }} }} }}', {"stars": 5, "more": 6}),
    ('{ fields = { a = "x" } }', None),
    ('{ css = "#data", json = "seller", fields = { who = { json = "name" } } }', {"who": "李"}),
    (
        '{ each = ".review", fields.by = ".name",'
        ' fields.a = { css = "a", required = true, keep = false } }',
        [{"by": "Ann"}],
    ),
    (
        '{ each = "dl", name = { css = "dt", expr = "value.lower()" },'
        ' css = "dd", type = "int", where = "value" }',
        {"net weight": 300},
    ),
    ('{ css = ".when", type = "date", timezone = "Asia/Shanghai" }', "2026-07-05T09:30:00+08:00"),
    ('{ css = ".when", type = "date", timezone = "Europe/Berlin" }', "2026-07-05T09:30:00+02:00"),
    ('{ value = "2026-07-05", type = "date", timezone = "Asia/Tokyo" }', "2026-07-05"),
    ('{ value = 1783213200, type = "date", timezone = "Japan" }', "2026-07-05T10:00:00+09:00"),
]  # fmt: skip


@pytest.mark.parametrize(("rule", "expected"), CASES)
def test_a_field(rule, expected):
    assert value(rule, PRODUCT) == expected


def test_a_relative_date_counts_from_the_sites_own_day():
    rule = '{{ value = "today", type = "date", timezone = "{}" }}'
    east, west = (value(rule.format(zone), "") for zone in ("Etc/GMT-14", "Etc/GMT+12"))
    assert east[:10] > west[:10]


def test_an_expression_that_fails_gives_a_counted_null(caplog):
    got = read('fields.it = { css = ".stars", expr = "value + 1" }', PRODUCT)
    assert got.items == [{"it": None}]
    assert got.stats == {"fields/failed/page.it": 1, "fields/null/page.it": 1}
    assert f"Field page.it on {URL}: cannot evaluate 'value + 1'" in caplog.text


def test_a_field_named_value_can_be_computed_with():
    kind = 'fields = { value = { css = "#cents", type = "int" }, half = { expr = "value // 2" } }'
    assert read(kind, PRODUCT).items == [{"value": 1250, "half": 625}]


def test_a_feed_quotes_its_html():
    feed = "<rss><item><d><![CDATA[<p>a <img src=i.png></p><pre>x\n y</pre>]]></d></item></rss>"
    rule = '{ css = "d", then = { css = "img", type = "url" } }'
    assert value(rule, feed, "text/xml") == "http://127.0.0.1/shop/i.png"
    assert value('{ css = "d", type = "text" }', feed, "text/xml") == "a\n\nx\n y"


LINES = '{"id": 1, "t": "a\u2028b"}\r\n\r\n{"id": 2, "more": true}\r\n'


def test_json_lines_are_a_list_and_all_fields_takes_their_keys():
    kind = """each = { json = "@" }
        all_fields = true
        where = "id > 2 or more"
        fields.id = { expr = "id * 10" }"""
    items = [{"id": 10, "t": "a\u2028b"}, {"id": 20, "more": True}]
    assert read(kind, LINES, "text/plain").items == items
    assert value('{ json = "length(@)" }', '{"a": 1, "b": 2}', "application/x-ndjson") == 1
    with pytest.raises(DocumentError, match="line 4"):
        read(kind, LINES + '{"id": 3, "t', "text/plain")


LIST = "".join(f"<li><a href=/p/{n}>p</a><b>{n}</b></li>" for n in (1, 2, 2, 3, 4)) + PRODUCT
PRICE = 'carry = { n = { css = "b", type = "int" } }'


@pytest.mark.parametrize(
    ("rule", "links"),
    [
        ('{ css = "li a", limit = 3 }', ["/p/1", "/p/2", "/p/3"]),
        ("""{ where = "not value.endswith('1')", limit = 1 }""", ["/p/2"]),
        (f'{{ each = "li", {PRICE}, where = "n > 2" }}', ["/p/3", "/p/4"]),
        (f'{{ each = "li", {PRICE}, limit = 1, method = "POST" }}', ["/p/1"]),
        ('{ css = "#data", json = "html", then = "a" }', ["/shop/t"]),
        ("""{ css = ".review a", expr = "value + '/all'" }""", ["/u/1/all"]),
        ("""{ css = "#cents", type = "int", expr = "f'?p={value + 1}'" }""", ["/shop/list?p=1251"]),
        ('{ expr = "[1, 2]", template = "/n/{}" }', ["/n/1", "/n/2"]),
        ('{ css = "b", post_form = { n = "{}" }, where = "value == \'4\'" }', ["/shop/list"]),
    ],
)
def test_a_follow_rule(rule, links):
    assert read(f"follow = {rule}", LIST).links == links


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('where = "prize > 1"', "where: prize is not an earlier field; did you mean 'price'?"),
        ('where = "price == 有货"', "text needs quotes, as in '有货'"),
        ('fields.a = { expr = "b" }\nfields.b = "b"', "b is not an earlier field; move it above"),
        ('where = "a_b"\nfields."a b" = "b"', "rename 'a b' to a_b"),
        ('fields.a = { expr = "a" }', "a.expr: a is not an earlier field"),
        ('fields.a = [{ css = "a", default = 1 }, "b"]', "a[1].default: belongs in the last"),
        ('fields.a = ["b", { css = "a", tpye = "int" }]', "a[2].tpye: unknown key; did you mean"),
        ('fields.a = { css = "a", then = { css = "b", keep = false } }', "outside then"),
        ('fields.a = { css = "a", type = "int", then = "b" }', "would apply before then"),
        ('fields.a = { column = "Price" }', "a.column: needs each = { table"),
        ("fields.a = { each = { csv = true }, column = 0 }", "a number from 1 up"),
        ('fields.a = { article = "titel" }', "did you mean 'title'?"),
        ('fields.a = { article = "body", type = "int" }', "for a body"),
        ('fields.a = { css = "a", timezone = "UTC" }', 'needs type = "date"'),
        ('fields.a = { css = "a", where = "true" }', "needs each"),
        ('fields.a = { each = "a", fields.b = { expr = "c" } }', "a.fields.b.expr: c is not"),
        ('follow = { where = "rank" }', "follow.where: rank is not an earlier field"),
        ('each = { table = "table", json = "a" }', "cannot be used together with table"),
        ("paginate = { re = 'page' }", "needs a group around the number"),
        ('paginate = { template = "index.html" }', "needs {} where the number goes"),
        ("paginate = { start = 0 }", "needs param, re or template"),
        ("actions = [{ scroll = 2 }]", "actions: needs render = true"),
        ('key = "price"', "price has keep = false"),
        ('fields.a = { expr = "md5(_url)" }', 'as in url = { from = "url", keep = false }'),
        ('fields.a = { template = "{_url}#a" }', 'as in url = { from = "url", keep = false }'),
        ('fields.a = { template = "{price.net}" }', "write expr = \"f'{price.net}'\""),
        ('fields.a = { expr = "price", re = "1" }', "write then = { re = ... }"),
        ('fields.a = { expr = "price", json = "a" }', "write then = { json = ... }"),
    ],
)
def test_check_names_the_line_and_the_cause(tmp_path, line, message):
    head = f'start = "{URL}"\n[pages.page]\nfields.price = {{ css = "b", keep = false }}\n'
    (path := tmp_path / "job.toml").write_text(head + line)
    with pytest.raises(ConfigError) as refusal:
        load_job(path)
    assert str(refusal.value).startswith(f"{path}:4: pages.page.")
    assert message in str(refusal.value) and "\n" not in str(refusal.value)


def test_a_plain_job_imports_nothing_that_only_other_jobs_need(project, serve):
    site = serve({"/": "<h1>Tea</h1>"})
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    done = project.crawld("run", project.job(f'start = "{site.url}/"\npages.p.fields.name = "h1"'))
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    unused = {"simpleeval", "regex", "html_to_markdown", "babel", "dateparser"}
    unused |= {f"crawld.extract.{name}" for name in ("article", "dates", "readable", "tables")}
    assert done.returncode == 0 and "crawld.extract.fields" in imported
    assert imported & unused == set()


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("1767642000", "2026-01-06T03:40:00+08:00"),
        ("/Date(1767642000000)/", "2026-01-06T03:40:00+08:00"),
        ("/Date(1767642000000+0000)/", "2026-01-05T19:40:00+00:00"),
        ("2026-01-05T19:40:00Z", "2026-01-05T19:40:00+00:00"),
    ],
)
def test_a_unix_time_is_shown_in_the_sites_zone(written, shown):
    rule = '{ css = "b", type = "date", timezone = "Asia/Shanghai" }'
    assert value(rule, f"<b>{written}</b>") == shown


def test_then_applies_steps_to_a_computed_value():
    kind = r"""fields.a = "b"
        fields.it = { expr = "a", then = { re = '(\d+)kg', type = "int" } }"""
    assert read(kind, "<i>9kg</i><b>1 bag, 2kg</b>").items[0]["it"] == 2
