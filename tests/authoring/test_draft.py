# ruff: noqa: E501 (a case reads best with its markup on one line)
import json

import pytest

from crawld.authoring.draft import NoDraft
from tests.authoring.support import SITE, drafted, response

BOOKS = [("Dune", 9.5), ("Emma", 12.0), ("Ulysses", 1299.99), ("Walden", 7.25)]
NAV = "<nav><ul><li><a href='/'>Home</a></li><li><a href='/x'>Emma</a></li></ul></nav>"


def listed(row, around="<ul>{}</ul>", books=BOOKS):
    rows = (row.format(t=title, p=price, n=n) for n, (title, price) in enumerate(books, 1))
    return NAV + around.replace("{}", "".join(rows))


def values(outcome, *names):
    return [tuple(item[name] for name in names) for item in outcome.items]


def test_a_list_gives_rows_fields_types_and_the_next_link():
    page = listed(
        "<article class='book col-4 css-1x9f2k'><h3><a href='/b/{n}'>{t}</a></h3>"
        "<p class='mt-2 price'>£{p:,.2f}</p><p class=stock>In stock ({n} left)</p>"
        "<time datetime='2026-01-0{n}'>{n} Jan</time></article>",
        "<main>{}</main><ul class=pager><li class=next><a href='/page/2'>next</a></li></ul>",
    )
    rule, outcome = drafted(
        page, title="Emma", price="£12.00", left="2", url="/b/2", day="2026-01-02"
    )
    assert rule == {
        "each": ".book",
        "follow": ".next a",
        "fields": {
            "title": "h3",
            "price": {"css": ".price", "type": "float"},
            "left": {"css": ".stock", "type": "int"},
            "url": {"css": "a", "type": "url"},
            "day": {"css": "time", "type": "date"},
        },
    }
    assert outcome.items[2] == {
        "title": "Ulysses",
        "price": 1299.99,
        "left": 3,
        "url": f"{SITE}/b/3",
        "day": "2026-01-03",
    }
    assert outcome.links == [f"k {SITE}/page/2"]


@pytest.mark.parametrize(
    ("row", "around"),
    [
        ("<li><a href='/b/{n}'>{t}</a> <span>${p}</span></li>", "<div><ul>{}</ul></div>"),
        ("<li>{t} - ${p}</li>", "<ul class=books>{}</ul>"),
        ("<dt><a href='/b/{n}'>{t}</a></dt><dd><p>{p}</p></dd>", "<dl>{}</dl>"),
        ("<h3>{t}</h3><p>Price: {p}</p>", "<div>{}</div>"),
        ("<tr><td>{t}</td><td>{p}</td></tr>", "<table>{}</table>"),
        ("<tr><th>{t}</th><td>{p}</td></tr>", "<table>{}</table>"),
        (
            "<tr><td>{t}<td>{p}",
            "<div class=table><table class=table><tr><th>A<th>B{}</table></div>",
        ),
        ("<tr><td>{t}<td>{p}", "<table><tr><td><b>Title</b><td><b>Price</b>{}</table>"),
        ("<tr><td>{t}<td>{p}", "<table><tr><td>Title<td>Price{}<tr><td colspan=2>End</table>"),
        ("<tr class=a><td>{t}<tr><td>{n} days, <i>{p}</i><tr class=gap>", "<table>{}</table>"),
        ("<div class=sc-a1b2><div class=x9Zk2>{t}</div><div class=q7Yt1>{p}</div></div>", "{}"),
        ("<section><ul><li><b>{t}</b><i>{p}</i></li></ul></section>", "{}"),
        ("<li><a title='{t}'>{t:.4}</a><del>99.00</del><ins>{p}</ins></li>", "<ol>{}</ol>"),
        ("<li class=b data-price={p}><img alt='{t}'></li>", "<ul>{}</ul>"),
        ("<li><h2>{t}<a href=#>¶</a></h2><p>{n} of 4 at {p} each</p></li>", "<ol>{}</ol>"),
    ],
)
def test_rows_of_many_shapes(row, around):
    _, outcome = drafted(listed(row, around), title="Ulysses", price="1299.99")
    assert values(outcome, "title", "price") == BOOKS


def test_one_field_is_enough():
    page = listed("<tr><td><a href=/b>{t}</a><td><a href=/c>Buy</a>", "<table>{}</table>")
    assert values(drafted(page, title="Emma")[1], "title") == [(title,) for title, _ in BOOKS]


def test_a_table_is_read_by_its_headings_in_any_script():
    rows = [("北京", "2,188.6"), ("上海", "2,487.1"), ("重庆", "3,205.4")]
    body = "".join(f"<tr><td>{n}<td>{c}<td>{p}" for n, (c, p) in enumerate(rows, 1))
    html = f"<table id=cities><tr><th>序号<th>城市<th>人口{body}</table><a href=?p=2>下一页</a>"
    page = response(html.encode("gbk"), type="text/html; charset=gbk")
    rule, outcome = drafted(page, 城市="上海", 人口="２,４８７.１")
    assert rule["each"] == {"table": "#cities"}
    assert rule["fields"] == {
        "城市": {"column": "城市"},
        "人口": {"column": "人口", "type": "float"},
    }
    assert values(outcome, "城市", "人口")[2] == ("重庆", 3205.4)
    assert outcome.links == [f"k {SITE}/?p=2"]


def test_headings_in_plain_cells_and_those_of_csv_name_columns_too():
    table = listed("<tr><td>{t}<td>{p}", "<table id=t><tr><td>书名<td>售价{}</table>")
    csv = "书名,售价\r\n" + "".join(f"{title},{price}\r\n" for title, price in BOOKS)
    for page in (table, response(csv.encode("utf-8-sig"), type="text/csv")):
        rule, outcome = drafted(page, title="Emma", price="12.0")
        assert rule["fields"]["price"] == {"column": "售价", "type": "float"}
        assert values(outcome, "title", "price") == BOOKS


def test_a_row_that_lacks_a_field_gets_no_other_value():
    page = listed("<li><b>{t}</b><span class=tag>new</span></li>").replace(
        "<b>Emma</b>", "<b>Emma</b><span class=off>half price</span>"
    )
    _, outcome = drafted(page, title="Emma", offer="half price")
    assert values(outcome, "offer") == [(None,), ("half price",), (None,), (None,)]


def test_the_lasting_part_of_a_generated_name_is_used():
    page = listed(
        "<div class=Card_root__a8Zx3><div class=Card_name__9fK2q>{t}</div>"
        "<div class=Card_price__Zz81k>{p}</div></div>",
        "{}",
    )
    rule, _ = drafted(page, title="Dune", price="9.5")
    assert rule["each"] == "[class*='Card_root__']"
    assert rule["fields"]["title"] == "[class*='Card_name__']"


def test_a_page_about_one_thing_is_read_by_its_labels():
    page = listed(
        "<li class=card><h3>{t}</h3><p class=price>{p}</p></li>",
        "<h1>红楼梦</h1><p class=price>¥59.70</p><table><tr><th>ISBN 10<td>7020002207"
        "<tr><th>ISBN<td>9787020002207<tr><th>页数<td>1606</table>"
        "<div id=info><span>作者:</span> 曹雪芹 著<br><span>出版社:</span> 人民文学</div><ul>{}</ul>",
    )
    rule, outcome = drafted(
        page, title="红楼梦", price="59.70", isbn="9787020002207", pages="1606", by="曹雪芹 著"
    )
    assert "each" not in rule and "nth" not in str(rule)
    assert rule["fields"]["pages"] == {"css": "th:contains('页数') + td", "type": "int"}
    assert outcome.items == [
        {
            "title": "红楼梦",
            "price": 59.7,
            "isbn": "9787020002207",
            "pages": 1606,
            "by": "曹雪芹 著",
        }
    ]
    assert "each" not in drafted(page, pages="1606")[0]


def test_structured_data_comes_first():
    data = {"@type": "Product", "name": "Dune", "offers": {"@type": "Offer", "price": "9.50"}}
    page = f"<script type=application/ld+json>{json.dumps(data)}</script><b class=price>$9.50</b>"
    rule, _ = drafted(page, price="9.50")
    assert rule["fields"]["price"] == {"data": "Product", "json": "offers.price", "type": "float"}


ROWS = [
    {"id": n, "书名": title, "offer": {"price": price}} for n, (title, price) in enumerate(BOOKS)
]


@pytest.mark.parametrize(
    ("body", "type"),
    [
        (json.dumps(ROWS), "application/json"),
        (json.dumps({"data": {"list": ROWS}}), "text/html"),
        (json.dumps({"groups": [{"rows": ROWS[:2]}, {"rows": ROWS[2:]}]}), "application/json"),
        (json.dumps({"byId": {f"k{row['id']}": row for row in ROWS}}), "application/json"),
        (f"jsonp1({json.dumps({'rows': ROWS})});", "text/javascript"),
        (
            f"<script>go({{}})</script><script>window.__S__ = {json.dumps(ROWS)}</script>",
            "text/html",
        ),
        (f"<script>var a = {{b: 1}}; var rows = {json.dumps(ROWS)};</script>", "text/html"),
        (f"<div data-page='{json.dumps({'rows': ROWS})}'></div>", "text/html"),
        (json.dumps({"html": listed("<li class=b><b>{t}</b><i>{p}</i></li>")}), "application/json"),
        (
            listed("<item><title>{t}</title><g:cost>{p}</g:cost></item>", "{}").replace(
                NAV, "<rss xmlns:g='urn:g'><channel><title>Shop</title>"
            )
            + "</channel></rss>",
            "application/xml",
        ),
    ],
    ids=["list", "nested", "groups", "by id", "jsonp", "script", "later variable", "attribute",
         "html in json", "feed"],
)  # fmt: skip
def test_json_scripts_and_feeds(body, type):
    _, outcome = drafted(response(body, type=type), title="Dune", price="9.5")
    assert values(outcome, "title", "price") == BOOKS


@pytest.mark.parametrize(
    ("path", "pager", "links"),
    [
        ("/news/", "<a href=index_2.html>下一页 &gt;</a><a href=index_9.html>尾页</a>", ["/news/index_2.html"]),
        ("/?p=1", "<a href=?p=2>2</a><a rel=next href=?p=2>›</a>", ["/?p=2"]),
        ("/", "<p class=pages><a href=?p=2>2</a><a href=?p=3>3</a></p>", ["/?p=2", "/?p=3"]),
        ("/?page=1", "", ["/?page=2"]),
        ("/intro.html", "<a rel=next href=install.html>Next</a>", []),
        ("/ch09.html", "<a accesskey=n href=ch10.html><img alt=下一页></a>", []),
        ("/", "<a class=next href=#>Next</a>", []),
    ],
)  # fmt: skip
def test_the_next_page(path, pager, links):
    page = response(listed("<li class=b>{t}</li>") + pager, path)
    assert drafted(page, title="Dune")[1].links == [f"k {SITE}{link}" for link in links]


def test_the_next_page_of_json():
    body = json.dumps({"rows": ROWS, "links": {"prev": None, "next": "/api?after=3"}})
    rule, _ = drafted(response(body, type="application/json"), title="Dune")
    assert rule["follow"] == {"json": "links.next"}


@pytest.mark.parametrize(
    ("cells", "wanted"),
    [
        (["12", "7", "1,300"], [12, 7, 1300]),
        (["12", "7.5", "-"], [12.0, 7.5, None]),
        (["12", "007", "31"], ["12", "007", "31"]),
        (["3.11", "3.9.2", "3.10"], ["3.11", "3.9.2", "3.10"]),
        (["١٢", "٧", "١٣٠"], [12, 7, 130]),
        (["[2026-01-05]", "[2025-12-31]", ""], ["2026-01-05", "2025-12-31", None]),
        (["05.01.2026", "13.02.2026", ""], ["2026-01-05", "2026-02-13", None]),
        (["01/05/2026", "02/13/2026", ""], ["2026-01-05", "2026-02-13", None]),
        (["1.2万", "350", "3万"], [12000, 350, 30000]),
        (["2026年1月5日", "2025年12月31日", ""], ["2026-01-05", "2025-12-31", None]),
    ],
)
def test_a_type_must_suit_every_row(cells, wanted):
    rows = "".join(
        f"<li><b>{name}</b><i>{cell}</i>" for name, cell in zip("ABC", cells, strict=True)
    )
    got = [item["v"] for item in drafted(f"<ul>{rows}</ul>", name="A", v=cells[0])[1].items]
    assert [(one, type(one)) for one in got] == [(one, type(one)) for one in wanted]


def test_a_heading_outside_the_row_is_that_of_its_own_section():
    row = "<li class=b><b>{t}</b><i>{p}</i></li>"
    page = listed(row, "<h1>Shop</h1><h2>Old</h2><ul>{}</ul>", BOOKS[:2])
    page += listed(row, "<h2>New</h2><ul>{}</ul>", BOOKS[2:])
    _, outcome = drafted(page, title="Dune", price="9.5", shelf="Old")
    assert values(outcome, "shelf") == [("Old",), ("Old",), ("New",), ("New",)]
    assert set(values(drafted(page, title="Dune", price="9.5", shop="Shop")[1], "shop")) == {
        ("Shop",)
    }


def test_several_values_of_one_row_make_a_list():
    page = listed(
        "<li class=b><b>{t}</b><a class=tag>old</a><a class=tag>no{n}</a><a>More</a></li>"
    )
    _, outcome = drafted(page, title="Dune", tags=["old", "no1"])
    assert outcome.items[1]["tags"] == ["old", "no2"]


def test_two_places_that_fit_equally_are_not_guessed_at():
    page = "<table><tr><td>Ann<td>5<td>5<tr><td>Bob<td>7<td>2<tr><td>Cy<td>1<td>9</table>"
    with pytest.raises(NoDraft, match="won: '5' stands in two places"):
        drafted(page, name="Ann", won="5")
    assert values(drafted(page, name="Ann", won=["5", "2"])[1], "won") == [(5,), (2,), (9,)]


def test_an_example_that_is_not_there_gets_the_nearest_text():
    with pytest.raises(
        NoDraft, match=r"'Ulyses' is not on the page\. The nearest text is 'Ulysses'"
    ):
        drafted(listed("<li>{t}</li>"), title="Ulyses")
    with pytest.raises(NoDraft, match="--render"):
        drafted("<div id=app></div><script src=/app.js></script>", title="Dune")
    with pytest.raises(NoDraft, match="--render"):
        drafted(f"{NAV * 40}<div id=list></div><script src=/app.js></script>", title="Dune")
    with pytest.raises(NoDraft, match=f"in a frame. If it is there, give {SITE}/list"):
        drafted("<h1>Shop</h1><iframe src=/list></iframe>", title="Dune")


def test_examples_from_different_rows_are_refused():
    with pytest.raises(NoDraft, match="one row"):
        drafted(listed("<li class=b><b>{t}</b><i>{p}</i></li>"), title="Dune", price="7.25")


def test_a_table_with_spanning_cells_and_two_rows_of_headings():
    page = (
        "<table><tr><th rowspan=2>省<th rowspan=2>市<th colspan=2>2026<tr><th>男<th>女"
        "<tr><td rowspan=2>广东<td>广州<td>11<td>12<tr><td>深圳<td>21<td>22"
        "<tr><td rowspan=2>浙江<td>杭州<td>31<td>32<tr><td>宁波<td>41<td>42</table>"
    )
    rule, outcome = drafted(page, 省="广东", 市="深圳", 女="22")
    assert rule["fields"]["女"] == {"column": "2026 女", "type": "int"}
    assert values(outcome, "省", "市", "女")[2:] == [("浙江", "杭州", 32), ("浙江", "宁波", 42)]


@pytest.mark.parametrize(
    "row",
    [
        "<tr><td><a href=/b/{n}>{t}</a><td><a href=/shelf{n}/>On {t}, {p}</a>",
        "<tr><td><a href='/On {t}, {p}'>{t}</a><td><a href=/>On {t}, {p}</a>",
        "<tr><td><td><a><code>{t}</code></a><td><a>On <code>{t}</code>, {p}</a>",
        "<tr><td><a>{t}</a><td>{n}<tr><td colspan=2>On {t}, {p}",
    ],
)
def test_a_cell_is_no_row_because_it_repeats_another(row):
    _, outcome = drafted(listed(row, "<table>{}</table>"), title="Dune", about="On Dune, 9.5")
    assert values(outcome, "title", "about") == [(t, f"On {t}, {p}") for t, p in BOOKS]


def test_the_cells_of_a_grid_are_rows():
    cells = [f"<td><b>{title}</b><br><i>{price}</i>" for title, price in BOOKS]
    page = f"<table><tr>{''.join(cells[:3])}<tr>{cells[3]}<td><td></table>"
    assert values(drafted(page, title="Emma", price="12.0")[1], "title", "price") == BOOKS


def test_search_results_lose_their_highlights():
    titles = ["<em>龙井</em>茶", "普洱 & 红茶", "2026", "西湖<em class=k>龙井</em>"]
    page = response(json.dumps([{"t": one} for one in titles]), type="application/json")
    found = [item["title"] for item in drafted(page, title="龙井茶")[1].items]
    assert found == ["龙井茶", "普洱 & 红茶", "2026", "西湖龙井"]


def test_a_day_and_month_that_no_row_tells_apart_stay_text():
    page = listed("<li><b>{t}</b><i>0{n}/05/2026</i>")
    assert drafted(page, title="Dune", day="01/05/2026")[0]["fields"]["day"] == "i"


@pytest.mark.parametrize(
    "page",
    [
        "<div class=tit>{}</div><div class=info>{}</div><div id=zoom><p>{}</p></div>",
        "<h2>{}</h2><p>{}</p><p>各有关单位：</p><p id=text>{}</p><p>特此通知。</p>",
    ],
)
def test_an_article_with_its_facts_in_one_line_is_no_list(page):
    title, text = "关于供暖价格的通知", "现将有关事项通知如下。"
    facts = "发布时间：2026-05-14　来源：市人社局　浏览次数：1348"
    given = {"标题": title, "来源": "市人社局", "时间": "2026-05-14", "正文": text}
    rule, outcome = drafted(page.format(title, facts, text), **given, 浏览="1348")
    assert "each" not in rule and outcome.items == [given | {"浏览": 1348}]


@pytest.mark.parametrize("names", [("项目", "单位", "电话"), ("a", "b", "c")])
def test_a_table_of_facts_with_unmarked_labels_is_no_list(names):
    page = """<table><tr><td>项目名称<td>道路改造工程<td>项目编号<td>ZB-01
        <tr><td>采购单位<td>市交通局<td>预算金额<td>120万元
        <tr><td>联系人<td>王工<td>电话<td>0571-88886666</table>"""
    given = dict(zip(names, ["道路改造工程", "市交通局", "0571-88886666"], strict=True))
    rule, outcome = drafted(page, **given)
    assert "each" not in rule and outcome.items == [given]
    assert rule["fields"][names[1]] == "td:contains('采购单位') + td"
