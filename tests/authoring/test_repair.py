# ruff: noqa: E501 (a case reads best with its markup on one line)
"""Redesigns of particular kinds. test_redesigns.py has those that are drawn at random."""

import json
import tomllib

import pytest

from crawld.authoring import patch
from crawld.authoring.toml_text import Edit
from crawld.config import job_from_dict
from crawld.exceptions import CrawldError
from tests.authoring.support import SITE, read, repaired, response

NAMES = ["Oolong", "龙井", "Assam", "Sencha", "普洱", "Matcha", "Rooibos", "Earl Grey"]
PRICE = 'pages.k.fields.price = { css = ".price", type = "float" }'


def pages(template, changed=()):
    """In the template, `old` is the price that a page had, and `price` the one that it has."""
    found = {}
    for n, name in enumerate(NAMES):
        old = 10.25 + 7 * n
        values = {"name": name, "n": n + 1, "old": old, "price": old - 2 * (n in changed)}
        values |= {"listed": old + 5 * (n % 4 == 0), "views": 1000 + 13 * n + 7 * bool(changed)}
        found[f"/{n}"] = template(**values) if callable(template) else template.format(**values)
    return found


def mend(job, old, new, changed=(1, 6)):
    text, findings = repaired(job, "k", pages(old), pages(new, changed))
    return tomllib.loads(text)["pages"]["k"], findings


@pytest.mark.parametrize(
    ("new", "css"),
    [
        ("<b class=amount>{price}</b>", ".amount"),
        ("<del>{old}</del><b class=amount>{price}</b>", ".amount"),
        ("<b class=price-old>{old}</b><b class=amount>{price}</b>", ".amount"),
        ("<p>原价：<b>{old}</b></p><p>现价：<b class=v>{price}</b></p>", ".v"),
        ("<b class=figure>{old}</b><b class=sale-price>{price}</b>", ".sale-price"),
        ("<b class=price>4.99</b><b class=amount>{price}</b>", ".amount"),
    ],
)
def test_the_price_is_told_from_what_stands_beside_it(new, css):
    rule, _ = mend(PRICE, "<b class=price>{price}</b>", new)
    assert rule["fields"]["price"] == {"css": css, "type": "float"}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("", "<h1>{name}</h1>", "has left the page"),
        ("", "<del>{old}</del>", "left the page"),
        ("", "<aside><b class=price>4.99</b></aside>", "has left the page"),
        ("<b class=a>{listed}</b>", "<b class=b>{listed}</b>", "may have left the page"),
        ("<b class=a>{old}</b>", "<b class=b>{old}</b>", "may have left the page"),
        ("", "<b class=a>{price}</b><b class=b>{price}</b>", "two places fit"),
        ("", "<b class=a>{old}</b><b class=b>{price}</b>", "two places fit"),
        ("", "<b class=price-net>{price}</b><b class=price-gross>{price}</b>", "two places fit"),
    ],
)
def test_it_never_invents(old, new, cause):
    rule, findings = mend(PRICE, f"<b class=price>{{price}}</b>{old}", new)
    assert rule["fields"]["price"]["css"] == ".price"
    assert findings["k.price"].is_broken and cause in findings["k.price"].message


@pytest.mark.parametrize(
    ("new", "is_mended"),
    [
        ("<p>Bond: <b>{old}</b><p>Rent: <b>{price}</b>", True),
        ("<p><i>Last rent</i><i>{old}</i><p><i>Rent</i><i>{price}</i>", True),
        ("<p>Bond: <b class=price>{old}</b><p>Rent: <b class=v>{price}</b>", True),
        ("<ul><li>Bond: £{old}<li>Rent: £{price}</ul>", True),
        ("<p>Monthly rent: <b>{price}</b>", True),
        ("<p>Bond: <b>{old}</b>", False),
        ("<p><i>Old rent</i><i>{old}</i>", False),
    ],
)
def test_a_label_outweighs_equal_numbers(new, is_mended):
    old, new = pages("<p>Rent: <b class=price>{price}</b>"), pages(new, (1, 6))
    text, _ = repaired(PRICE, "k", old, new)
    if is_mended:
        assert read(text, "k", response(new["/1"])).items == [{"price": 15.25}]
    else:
        assert text == PRICE


def test_a_rule_that_fits_only_the_pages_it_was_learned_from_is_refused():
    def new(price, n, **_):
        return f"<b class=a>{price if n % 2 else n}</b>"

    _, findings = mend(PRICE, "<b class=price>{price}</b>", new, changed=())
    assert not findings["k.price"].edit


def test_after_a_sale_on_the_whole_site_the_old_prices_are_not_taken():
    for own, is_broken in [("price", False), ("new", True)]:
        new = f"<b class={own}>{{price}}</b><b class=w>{{old}}</b>"
        _, findings = mend(PRICE, "<b class=price>{price}</b>", new, changed=range(8))
        assert (findings["k.price"].edit, findings["k.price"].is_broken) == (None, is_broken)


def test_values_that_merely_change_are_no_fault():
    job = PRICE + '\npages.k.fields.views = { css = "i", type = "int" }'
    page = "<b class=price>{price}</b><i>{views}</i>"
    _, findings = mend(job, page, page)
    assert [(label, one.is_broken) for label, one in findings.items()] == [("k.views", False)]


@pytest.mark.parametrize(
    ("field", "old", "new", "wanted"),
    [
        ("{ css = '.i', re = 'No. (.+)', required = true }", "<p class=i>No. {name}", "<p class=j>No. {name}",
         {"css": ".j", "re": "No. (.+)", "required": True}),
        ("{ css = '.c', type = 'float', expr = 'value * 2', keep = false }", "<p class=c>{old}", "<p class=d>{old}",
         {"css": ".d", "type": "float", "expr": "value * 2", "keep": False}),
        ("[{ css = '.a' }, { css = '.b', default = '' }]", "<p class=b>{name}", "<p class=c>{name}",
         [{"css": ".c"}, {"css": ".a"}, {"css": ".b", "default": ""}]),
        ("{ css = '.t', many = true }", "<i class=t>{name}</i><i class=t>tea {n}</i>",
         "<ul class=tags><li>{name}<li>tea {n}</ul>", {"css": ".tags li", "many": True}),
        ("{ css = '.d', type = 'date' }", "<p class=d>2026年1月{n}日", "<time datetime=2026-01-0{n}>then</time>",
         {"css": "time", "type": "date"}),
        ("{ css = '.p', type = 'file' }", "<img class=p src=/i/{n}.png>", "<img src=/l.png><img id=cover data-src=/i/{n}.png>",
         {"css": "#cover", "type": "file"}),
        ("{ css = '.b', type = 'html' }", "<div class=b><p>On {name}<p>More</div>", "<main><p class=x>On {name}<p>More</main>",
         {"css": "main", "type": "html"}),
        ("{ css = '.b', type = 'text' }", "<div class=b><p>{name}<p>More</div>", '<script id=d>{{"h": "<div><p>{name}</p><p>More</p></div>"}}</script>',
         {"css": "script[id='d']", "json": "h", "then": {"css": "div", "type": "text"}}),
        ("{ xpath = '//h2' }", "<h2>{name}</h2>", "<h1>{name}</h1>", {"css": "h1"}),
        ("{ json = 'a.name' }", '{{"a": {{"name": "{name}"}}}}', '{{"b": [{{"名称": "{name}"}}]}}', {"json": 'b[0]."名称"'}),
        ("'.n'", "<p class=n>{name}", '<script id=s type=application/json>{{"p": {{"n": "{name}"}}}}</script>',
         {"css": "script[id='s']", "json": "p.n"}),
        ("{ css = '#d', json = 'html', then = { css = 'b' } }", '<script id=d>{{"html": "<b>{name}</b>"}}</script>',
         "<h1>{name}</h1>", {"css": "h1"}),
        ("{ fields = { a = '.a', b = '.b' } }", "<p class=a>{name}<p class=b>{old}", "<p class=c>{name}<p class=b>{old}",
         {"fields": {"a": ".c", "b": ".b"}}),
        ("{ each = '.r', fields = { by = '.by', n = '.n' } }",
         "<p class=r><b class=by>Ann {n}</b><i class=n>{old}</i><p class=r><b class=by>Bob {n}</b><i class=n>{views}</i>",
         "<p class=review><b class=who>Ann {n}</b><i class=n>{old}</i><p class=review><b class=who>Bob {n}</b><i class=n>{views}</i>",
         {"each": ".review", "fields": {"by": ".who", "n": ".n"}}),
        ("{ each = 'tr', name = 'th', css = 'td' }", "<table><tr><th>Name<td>{name}<tr><th>Weight<td>{old} g</table>",
         "<dl class=facts><dt>Name<dd>{name}<dt>Weight<dd>{old} g</dl>", {"each": ".facts dt", "name": "dt", "css": "+ dd"}),
    ],
    ids=["re", "expr", "alternatives", "many", "date", "file", "html", "text in json", "xpath", "json", "script",
         "then", "object", "objects", "labels"],
)  # fmt: skip
def test_a_field_keeps_its_steps_and_its_shape(field, old, new, wanted):
    rule, findings = mend(f"pages.k.fields.f = {field}", old, new, changed=())
    assert rule["fields"]["f"] == wanted, findings


def listing(row, around="<ul>{}</ul>", start=0):
    """Two pages. With `start`, new rows have pushed the others along."""
    names = [f"{name} {size}" for size in ("tin", "bag") for name in NAMES]
    rows = [row.format(name=name, n=n + 100) for n, name in enumerate(names)]
    rows = [
        row.format(name=f"Novel {n}", n=n).replace("class=b", "class='b new'") for n in range(start)
    ] + rows
    return {
        f"/{page}": around.replace("{}", "".join(rows[8 * page : 8 * page + 8])) for page in (0, 1)
    }


def test_rows_that_have_moved_to_the_next_page_still_count():
    job = 'pages.k = { each = ".a", fields.name = "b", follow = ".a a" }'
    old = listing("<li class=a><a href=/t/{n}><b>{name}</b></a>")
    new = listing("<li class=b><a href=/t/{n}><i>{name}</i></a>", start=6)
    text, findings = repaired(job, "k", old, new)
    outcome = read(text, "k", response(new["/0"]))
    assert len(outcome.items) == len(outcome.links) == 8 and outcome.items[0] == {"name": "Novel 0"}
    assert "matches 10 of 16 known rows" in findings["k.each"].message


def test_a_list_with_none_of_its_old_rows_is_not_guessed_at():
    job = 'pages.k = { each = ".a", fields.name = "b" }'
    old = listing("<li class=a><b>{name}</b>")
    for new, label in [
        ("<li class=b><b>{name}</b>", "k.each"),
        ("<li class=a><i>{name}</i>", "k.name"),
    ]:
        text, findings = repaired(job, "k", old, listing(new, start=16))
        assert text == job and findings[label].is_broken


def teas(row, names):
    return "".join(row.format(name=name, n=sum(map(ord, name))) for name in names)


TEAS = 'pages.k = { each = ".tea", fields = { name = "b", n = { css = "i", type = "int" } } }'
MANY = [f"{name} {grade}" for grade in ("fine", "plain", "特级") for name in NAMES]
OLD_ROW = "<li class=tea><b>{name}</b> <i>{n}</i></li>"
NEW_ROW = "<li><h3>{name}</h3> <em>{n}</em></li>"


def names_after_repair(old, new):
    text, findings = repaired(TEAS, "k", {"/": old}, {"/": new})
    return [one["name"] for one in read(text, "k", response(new)).items], findings["k.each"]


@pytest.mark.parametrize("times", [1, 12])
def test_a_few_rows_in_a_list_of_their_own_are_not_lost(times):
    names = [f"{name} {n}" for n in range(times) for name in MANY]
    first, last = teas(NEW_ROW, names[:-2]), teas(NEW_ROW, names[-2:])
    new = f"<div id=teas><ul class=shelf>{first}</ul><p><ol class=rare>{last}</ol></div>"
    assert names_after_repair(teas(OLD_ROW, names), new)[0] == names


def test_rows_that_no_selector_reaches_are_a_reason_to_refuse():
    new = f"<ul>{teas(NEW_ROW, MANY[1:])}</ul>" + teas("<p><u>{name}</u> <q>{n}</q>", MANY[:1])
    _, finding = names_after_repair(teas(OLD_ROW, MANY), new)
    assert not finding.edit and "still on the page, such as 'Oolong fine'" in finding.message


@pytest.mark.parametrize(
    ("before", "now"),
    [
        ("", "<ul class=x>{}<li><a href=/ad>Win a kettle</a></li></ul>"),
        (
            "<p>Our shop <u>1999</u>",
            "<ol class=y><li><h3>Our shop</h3><em>1999</em></ol><ol class=x>{}</ol>",
        ),
    ],
)
def test_a_mended_each_takes_in_nothing_that_is_no_item(before, now):
    old = f"{before}<ul>{teas(OLD_ROW, MANY)}</ul>"
    assert names_after_repair(old, now.format(teas(NEW_ROW, MANY)))[0] == MANY


def test_what_stood_between_the_rows_is_still_no_row():
    job = 'pages.k = { each = ".name", fields.name = ":scope" }'
    page = "".join(f"<p><b class=name>{name}</b> <b class=unit>kg</b>" for name in NAMES)
    new = page.replace("=name", "=x9f2k").replace("=unit", "=x7a1c")
    text, _ = repaired(job, "k", {"/": page}, {"/": new})
    assert [one["name"] for one in read(text, "k", response(new)).items] == NAMES


def test_rows_may_have_left_and_joined_the_site():
    names = ["Lapsang", *MANY[4:], "白茶"]
    old = f"<p>Soon: <u>Lapsang</u></p><ul>{teas(OLD_ROW, MANY)}</ul>"
    new = f"<ul>{teas(NEW_ROW, names)}</ul><p>Sold out: <u>{MANY[0]}</u>"
    assert names_after_repair(old, new)[0] == names


def test_a_follow_rule_with_rows_keeps_what_it_carries():
    job = """
[[pages.k.follow]]
each = ".a"  # a tea
css = "a.more"
carry = { name = "b" }
priority = 2
"""
    old = listing("<li class=a><b>{name}</b><a class=more href=/t/{n}>More</a>")
    new = listing("<li class=b><a href=/cart>Buy</a><h3><a href=/t/{n}>{name}</a></h3>")
    text, _ = repaired(job, "k", old, new)
    assert read(text, "k", response(new["/0"])).links == read(job, "k", response(old["/0"])).links
    assert 'each = ".b"  # a tea\n' in text and "priority = 2" in text


def test_an_api_that_has_renamed_its_keys():
    job = """
[pages.k]
each = { json = "rows" }
fields = { name = { json = "name" }, shop = { json = "shop", from = "page" } }
follow = [{ json = "rows[].id", template = "/t/{}" }, { json = "cursor", post_json = { at = "{}" } }]
"""

    def api(rows, name, id, cursor, shop):
        found = {}
        for page in range(4):
            members = [{name: f"{one} {page}", id: 100 * page + n} for n, one in enumerate(NAMES)]
            found[f"/{page}"] = json.dumps({rows: members, cursor: f"c{page}x", shop: "Teas"})
        return found

    old, new = (
        api("rows", "name", "id", "cursor", "shop"),
        api("data", "title", "key", "next", "shopName"),
    )
    text, _ = repaired(job, "k", old, new)
    assert read(text, "k", response(new["/1"])) == read(job, "k", response(old["/1"]))


def test_columns_that_have_changed_places_or_headings():
    job = """
[pages.k]
each = { table = "table" }
fields = { name = { column = "Tea" }, n = { css = "td:nth-child(2)", type = "int" } }
"""
    old = listing("<tr><td>{name}<td>{n}<td>5", "<table><tr><th>Tea<th>Number<th>Pack{}</table>")
    new = listing("<tr><td>5<td>{name}<td>{n}", "<table><tr><th>Pack<th>Name<th>Number{}</table>")
    fields = tomllib.loads(repaired(job, "k", old, new)[0])["pages"]["k"]["fields"]
    assert fields == {"name": {"column": "Name"}, "n": {"column": "Number", "type": "int"}}


def test_odd_and_even_rows_with_generated_classes_are_one_list():
    def table(id, classes):
        rows = (f"<tr class={classes[n % 2]}><td>{one}<td>{n}" for n, one in enumerate(NAMES))
        return {"/": f"<table id={id}>{''.join(rows)}</table>"}

    job = 'pages.k = { each = "#a tr", fields.name = "td" }'
    text, _ = repaired(job, "k", table("a", ["odd", "even"]), table("b", ["x9f2k", "x7a1c"]))
    assert text == job.replace("#a", "#b")


def test_all_fields_has_its_rows_mended_and_a_renamed_column_told():
    job = 'pages.k = { each = { table = "#a" }, all_fields = true }'
    old = listing("<tr><td>{name}<td>{n}", "<table id=a><tr><th>Tea<th>Number{}</table>")
    new = listing("<tr><td>{name}<td>{n}", "<table id=b><tr><th>Name<th>Number{}</table>")
    text, findings = repaired(job, "k", old, new)
    assert text == job.replace("#a", "#b") and list(findings) == ["k.each", "k.Tea"]
    assert findings["k.Tea"].is_broken and '{ column = "Name" }' in findings["k.Tea"].message


def apply(text, path, new, folder="."):
    def load(data):
        return job_from_dict({"start": SITE} | data, "job", folder)

    job = load(tomllib.loads(text))
    old = job.pages["k"].dump()
    for step in path:
        old = old[step]
    new = {key: value for key, value in old.items() if key != "css"} | new
    return patch.patched(text, job, "k", [Edit(("pages", "k", *path), old, new)], load)


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ('# top\n[pages.k.fields]\nf   =   ".a"   # why\n\ng = ".g"\n', ("fields", "f")),
        ('[pages.k.fields]\r\nf = {css=".a",type="int"}  # why\r\n', ("fields", "f")),
        ('[pages.k.fields."价格"]\n# above\ncss = ".a"  # why\ntype = "int"\n', ("fields", "价格")),
        ('pages.k.fields.f.css = ".a"\npages.k.fields.f.type = "int"\n', ("fields", "f")),
        ('[pages.k]\nfields.g = "g"\n[http]\ndelay = 2\n[pages.k.paginate]\nparam = "p"\n[[pages.k.follow]]\ncss = ".a"\n', ("follow", 0)),
        ('[pages.k]\nfollow = ".a"\n', ("follow", 0)),
        ('[pages.k]\nfollow = { css = ".a", kind = "k" }\n', ("follow", 0)),
        ('[pages.k]\nfollow = [\n  ".z",  # one\n  { css = ".a" },  # two\n]\n', ("follow", 1)),
        ('[pages.k]\nfollow = { css = "a", carry = { f = ".a" } }\n', ("follow", 0, "carry", "f")),
    ],
)  # fmt: skip
def test_only_the_value_changes_in_the_file(text, path):
    assert apply(text, path, {"css": ".b"}) == text.replace('".a"', '".b"')


@pytest.mark.parametrize(
    ("head", "start"), [("[pages.k.fields.f]\n", "  "), ("", "pages.k.fields.f.")]
)
def test_new_keys_take_the_line_and_the_comment_of_the_old_one(head, start):
    rest = f"{start}required = true\n\n# Be slow\n[http]\ndelay = 2\n"
    text = apply(
        f"{head}{start}css = '.a'  # why\n{rest}", ("fields", "f"), {"data": "Book", "json": "name"}
    )
    assert text == f'{head}{start}data = "Book"  # why\n{start}json = "name"\n{rest}'


def test_an_inherited_rule_is_overridden_in_the_jobs_own_file(tmp_path):
    base = (
        '[pages.k]\neach.css = ".r"\nfollow = [".n", ".a"]\nfields.f = { css = ".a", type = "int" }'
    )
    (tmp_path / "base.toml").write_text(base)
    own = 'extends = "base.toml"  # shared\n'
    for path, new, added in [
        (("fields", "f"), {"css": ".b"}, 'fields.f = { css = ".b", type = "int" }'),
        (("fields", "f"), {"xpath": "b"}, 'fields.f = [{ type = "int", xpath = "b" }]'),
        (("follow", 1), {"css": ".b"}, 'follow = [{ css = ".n" }, { css = ".b" }]'),
    ]:
        text = apply(own, path, new, tmp_path)
        assert text.startswith(own) and tomllib.loads(text)["pages"]["k"] == tomllib.loads(added)
    with pytest.raises(CrawldError, match="the file that it extends"):
        apply(own, ("each",), {"xpath": "//li"}, tmp_path)
    assert (tmp_path / "base.toml").read_text() == base


def test_a_file_that_was_edited_meanwhile_is_not_overwritten(tmp_path):
    (file := tmp_path / "real.toml").write_text("new")
    (link := tmp_path / "job.toml").symlink_to(file)
    with pytest.raises(CrawldError, match="edited meanwhile"):
        patch.write(link, b"old", b"mended")
    patch.write(link, b"new", b"mended")
    assert link.is_symlink() and file.read_text() == "mended"
