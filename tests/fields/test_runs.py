"""Filters, hidden fields and series of pages over whole runs."""

import time

import pytest

from tests.spiders.crawling import crawl, fields
from tests.support.site import Reply, redirect

ROWS = """
    start = "SITE/"
    emit = "{emit}"
    [pages.list]
    each = "li"
    key = "name"
    where = "price > 10"
    {more}
    [pages.list.fields]
    name = "b"
    price = {{ css = "i", type = "int" }}
    views = {{ css = "u", compare = false }}
    about = {{ fields = {{ name = "b", views = {{ css = "u", compare = false }} }} }}
"""
DETAILS = """
    start = "SITE/"
    emit = "{emit}"
    [pages.list.follow]
    each = "li"
    kind = "item"
    where = "{links}"
    carry.listed = {{ css = "i", type = "int", keep = false }}
    carry.views = {{ css = "u", compare = false }}
    [pages.item]
    where = "{items}"
    fields.name = "b"
    fields.price = {{ css = "i", type = "int" }}
    fields.same = {{ expr = "price == listed" }}
"""


class Shop:
    def __init__(self, prices):
        self.prices, self.views = dict(enumerate(prices)), 0

    def row(self, n):
        return f"<li><a href=/p/{n}><b>p{n}</b></a><i>{self.prices[n]}</i><u>{self.views}</u>"

    def __call__(self, hit):
        self.views += 1
        return (
            "".join(map(self.row, self.prices)) if hit.path == "/" else self.row(int(hit.path[3:]))
        )


def changes(run):
    return sorted((item["_change"], item["name"]) for item in run.items)


def codes(run):
    return [problem["code"] for problem in run.stats["problems"]]


JOBS = {
    "rows": lambda emit: ROWS.format(emit=emit, more=""),
    "items": lambda emit: DETAILS.format(emit=emit, links="true", items="price > 10"),
    "links": lambda emit: DETAILS.format(emit=emit, links="listed > 10", items="true"),
}


@pytest.mark.parametrize("job", JOBS)
def test_what_stops_passing_is_gone_however_much_it_is(project, serve, job):
    shop = Shop([20] * 22 + [5])
    site, text = serve({"*": shop, "/robots.txt": ""}), JOBS[job]("changes")
    first = crawl(project, site, text)
    assert len(first.items) == 22 and "listed" not in first.items[0]
    assert first.items[0].get("same", True) is True and first.items[0]["views"]
    shop.prices = dict.fromkeys(shop.prices, 5) | {0: 20, 1: 30, 22: 40}
    run = crawl(project, site, text)
    gone = [("gone", f"p{n}") for n in range(2, 22)]
    assert changes(run) == sorted([("changed", "p1"), ("new", "p22"), *gone])
    assert codes(run) == []


@pytest.mark.parametrize("job", ["rows", "items"])
def test_a_stale_selector_in_where_is_not_taken_for_gone_items(project, serve, job):
    shop = Shop([20] * 22)
    site, text = serve({"*": shop, "/robots.txt": ""}), JOBS[job]("changes")
    crawl(project, site, text)
    site.pages["*"] = lambda hit: shop(hit).replace("i>", "s>").replace("<ls>", "<li>")
    run = crawl(project, site, text)
    assert run.items == [] and run.code == 1 and "empty_field" in codes(run)


@pytest.mark.parametrize("job", JOBS)
def test_a_site_on_which_nothing_passes_is_healthy_also_when_its_pages_are_skipped(
    project, serve, job
):
    site = serve({"*": Shop([5] * 3), "/robots.txt": ""})
    for _ in range(2):
        run = crawl(project, site, JOBS[job]("all"))
        assert (run.items, run.code, codes(run)) == ([], 0, [])


def test_checks_count_only_what_passes(project, serve):
    site = serve({"*": Shop([5, 5, 20]), "/robots.txt": ""})
    run = crawl(project, site, JOBS["rows"]("all") + "[checks]\nmin_items = 2")
    assert codes(run) == ["min_items"] and "1 items" in run.output


def test_where_comes_before_required(project, serve):
    site = serve({"/": "<li><i>5</i><li><b>a</b><i>20</i><u>1</u>"})
    text = JOBS["rows"]("all").replace('name = "b"\n', 'name = { css = "b", required = true }\n')
    run = crawl(project, site, text)
    assert run.values("name") == ["a"] and not run.stats.get("item_dropped_count")


def numbered(path, first):
    """Three pages, of which the second has nothing that passes."""
    prices = [20, 5, 30]
    pages = {path.format(first + n): f"<li><b>p{n}</b><i>{prices[n]}</i>" for n in range(3)}
    return pages, list(pages)


@pytest.mark.parametrize(
    ("rule", "path", "first", "start"),
    [
        (r"{ re = '/page/(\d+)/' }", "/c/7/page/{}/", 1, None),
        (r"{ re = '-(\d+)\.', step = 1 }", "/list-{:02}.html", 8, None),
        ('{ template = "index_{}.html", start = 0 }', "/news/index_{}.html", 0, "/news/"),
        ('{ template = "page/{}/" }', "/c/7/page/{}/", 1, "/c/7/"),
        ('{ template = "{}/" }', "/c/7/{}/", 1, "/c/7/"),
        ('{ template = "page/{}/" }', "/c/page/{}/", 4, None),
    ],
)
def test_a_number_in_the_path_is_counted_up(project, serve, rule, path, first, start):
    pages, paths = numbered(path, first)
    if start:
        pages[start], paths[0] = pages.pop(paths[0]), start
    site = serve(pages)
    text = ROWS.format(emit="all", more=f"paginate = {rule}").replace("SITE/", f"SITE{paths[0]}")
    run = crawl(project, site, text)
    assert site.paths == [*paths, path.format(first + 3)]
    assert run.values("name") == ["p0", "p2"] and not run.stats.get("request_failed_count")


def test_a_first_page_that_loses_its_number_or_never_had_one(project, serve):
    pages, _ = numbered("/page/{}/", 1)
    site = serve(pages | {"/": pages["/page/1/"], "/page/1/": redirect("/")})
    text = ROWS.format(emit="all", more=r"paginate = { re = '/page/(\d+)/' }")
    assert crawl(project, site, text.replace("SITE/", "SITE/page/1/")).values("name") == [
        "p0",
        "p2",
    ]
    run = crawl(project, site, text)
    assert run.values("name") == ["p0"] and "use template" in run.log


def test_links_that_are_left_out_do_not_end_a_series(project, serve):
    pages = {f"/l{n}": f"<a href=/p/{n}>p</a><a class=n href=/l{n + 5}>far</a>" for n in (1, 2, 3)}
    site = serve(pages | {"/p/3": "<h1>3</h1>"})
    text = r"""
        start = "SITE/l1"
        [pages.list]
        paginate = { re = '/l(\d+)' }
        follow = { css = "a", where = "value.endswith('/p/3')", kind = "item" }
        [pages.item.fields]
        n = "h1"
    """
    assert fields(crawl(project, site, text)) == [{"n": "3"}]


def test_csv_is_read_under_any_type_and_one_without_rows_is_a_true_answer(project, serve):
    site = serve({"/": Reply("a,b\n1,\n", headers={"Content-Type": "application/vnd.ms-excel"})})
    text = 'start = "SITE/"\n[pages.rows]\neach = { csv = true }\nall_fields = true'
    run = crawl(project, site, text)
    assert fields(run) == [{"a": "1", "b": None}] and codes(run) == []
    site.pages["/"].body = "a,b\n"
    assert codes(crawl(project, site, text)) == []


def test_a_series_and_what_it_carries_outlive_a_kill(project, serve):
    def page(hit):
        number = int(hit.path[3:]) if hit.path != "/" else 1
        row = f"<li><a href=/p/{number}>p</a><i>{number}</i><u>1</u>"
        return Reply(row, delay=0.08) if number <= 12 else Reply(status=404)

    site = serve({f"/l/{n}": page for n in range(14)} | {"/": page, "/robots.txt": ""})
    site.pages["*"] = lambda hit: f"<b>p</b><i>{hit.path[3:]}</i>"
    text = DETAILS.format(emit="all", links="listed != 3", items="price != 9")
    text = text.replace("SITE", site.url).replace(
        "[pages.list.follow]", '[pages.list]\npaginate = { template = "l/{}" }\n[pages.list.follow]'
    )
    process = project.start("run", project.job(text))
    while "/l/8" not in site.paths and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    process.wait()
    run = project.run()
    assert run.values("price") == [n for n in range(1, 13) if n not in (3, 9)]
    assert all(item["same"] and "listed" not in item for item in run.items)
    assert site.paths.count("/l/2") == 1


@pytest.mark.parametrize(
    ("links", "items", "failed"),
    [
        ("listed > 99", "true", None),
        ("true", "price > 99", None),
        ("value > 1", "true", "list.follow.where"),
        ("true", "name > 1", "item.where"),
    ],
)
def test_a_where_that_cannot_be_evaluated_shows_in_health(project, serve, links, items, failed):
    site = serve({"*": Shop([5, 20, 30]), "/robots.txt": ""})
    run = crawl(project, site, DETAILS.format(emit="all", links=links, items=items))
    found = [(one["code"], one["message"].split()[0]) for one in run.stats["problems"]]
    assert found == ([("where_failed", failed)] if failed else [])
