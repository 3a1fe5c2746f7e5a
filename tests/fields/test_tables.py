import pytest

from crawld.selector import DocumentError
from tests.fields.reading import read, value

ALL = 'each = { table = "#t" }\nall_fields = true'
CSV = "each = { csv = true }\nall_fields = true"
PRICES = """<div id=t><table><caption>Prices</caption>
<thead><tr><th colspan=4>2026<tr><th rowspan=2>City<th rowspan=2>品　名<th colspan=2>Price
<tr><th>Low<th>High：</thead>
<tfoot><tr><td>Total<td><td>9<td>9</tfoot>
<tr><th rowspan=2>北京<td><a href=tea>Tea</a><td>¥1,200<td>3<sup>50</sup> €
<tr><td>Rice<table><tr><td> inner</table><td colspan=2>7
<tr><th colspan=4>South<tr><td>广州<td>Fish</table></div>"""


def test_spans_are_spread_out_and_only_body_rows_count():
    kind = """each = { table = "#t" }
        [pages.page.fields]
        city = { column = 1 }
        name = { column = "品名" }
        low = { column = "price low", type = "int" }
        high = { column = "High", type = "float" }
        link = { column = 2, then = "a::attr(href)" }
        absent = { column = "Weight" }"""
    got = read(kind, PRICES)
    assert [list(item.values()) for item in got.items] == [
        ["北京", "Tea", 1200, 3.5, "tea", None],
        ["北京", "Rice inner", 7, 7, None, None],
        ["广州", "Fish", None, None, None, None],
    ]
    assert got.stats["fields/null/page.absent"] == 3
    assert list(read(ALL, PRICES).items[0]) == ["City", "品 名", "Price Low", "Price High："]


@pytest.mark.parametrize(
    ("rows", "items"),
    [
        ("<tr><td>名称<td>价格<tr><td>茶<td>5<tr><td>名称<td>价格", [{"名称": "茶", "价格": "5"}]),
        ("<tr><td colspan=2>表<tr><td>a<td>b<tr><td>1<td>2", [{"a": "1", "b": "2"}]),
        ("<tr><th colspan=2>表<tr><td>a<td>b<tr><td>1<td>2", [{"a": "1", "b": "2"}]),
        ("<tr><td>tea<td>5", [{"1": "tea", "2": "5"}]),
        ("<tr><td><th>a<th>a<tr><th>x<td>1<td>", [{"1": "x", "a": "1", "a 3": None}]),
        ("<tr><th>a<th>b<tr><th>x<td>", [{"a": "x", "b": None}]),
        ("<tr><th>a<tr><td rowspan=0>1<tr>", [{"a": "1"}, {"a": "1"}]),
    ],
)
def test_headings(rows, items):
    assert read(ALL, f"<table id=t>{rows}</table>").items == items


def test_unmarked_headings_are_known_by_name_also_in_a_field_and_a_follow_rule():
    html = "<table><tr><td>2025<td>Link<tr><td>7<td><a href=/a>a</a></table>"
    rule = '{ each = { table = "table" }, fields = { n = { column = "2025", type = "int" } } }'
    assert value(rule, html) == [{"n": 7}]
    assert read('follow = { each = { table = "table" }, column = "Link" }', html).links == ["/a"]


def test_a_table_that_spreads_past_the_limit_fails_its_page():
    with pytest.raises(DocumentError, match="more cells than the limit"):
        read(ALL, "<table id=t><tr><td colspan=1000 rowspan=0>x" + "<tr>" * 2001)


@pytest.mark.parametrize(
    "body",
    [
        'name,价格\n"绿茶, ""好""",5\n',
        '\ufeffname , 价格,,\r\n\r\n"绿茶, ""好""", 5,,\r\n,,,\r\n',
        '茶价\n,\nname;价格\n"绿茶, ""好""";5',
        'name;价格\r"绿茶, ""好""";5',
        'sep=|\r\nname|价格\r\n绿茶, "好"|5',
        'name\t价格\r\n绿茶, "好"\t5\r\n'.encode("utf-16"),
        'name,价格\n"绿茶, ""好""",5\n'.encode("gbk"),
    ],
)
def test_csv_as_it_is_saved(body):
    media_type = "text/csv; charset=gbk" if isinstance(body, bytes) else "application/vnd.ms-excel"
    assert read(CSV, body, media_type).items == [{"name": '绿茶, "好"', "价格": "5"}]


def test_headings_below_a_title_are_found_by_name_and_a_missing_one_is_logged(caplog):
    kind = 'each = { csv = true }\nfields = { a = { column = "Price" }, b = { column = "Size" } }'
    assert read(kind, "Prices, by day\nname;price\ntea;1,5", "text/csv").items == [
        {"a": "1,5", "b": None}
    ]
    assert "there is no column 'Size'; the table has name, price" in caplog.text


def test_csv_cells_pass_through_steps_and_rows_may_be_ragged():
    kind = (
        'each = { csv = true }\nfields = { a = { column = 1 }, b = { column = "B", type = "int" } }'
    )
    items = read(kind, 'A,B\n"two\nlines","1,200"\nshort', "text/csv").items
    assert items == [{"a": "two\nlines", "b": 1200}, {"a": "short", "b": None}]


@pytest.mark.parametrize("body", ["", "<!doctype html><p>a,b\n1,2", '{"error": 1}', 'a,b\n1,"cut'])
def test_what_is_not_csv_fails_its_page(body):
    with pytest.raises(DocumentError, match="the body is not CSV"):
        read(CSV, body, "text/csv")


def test_a_heading_matches_in_full_and_half_width():
    kind = 'each = { table = "table" }\nfields.it = { column = "价格(元/kg)" }'
    assert read(kind, "<table><tr><th>名<th>价格（元／ｋｇ）<tr><td>茶<td>5").items == [{"it": "5"}]
