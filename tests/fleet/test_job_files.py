"""Arguments, sources and filters, in jobs that several daemons share."""

from tests.fleet.nodes import exported

BASE = """
    fleet = true
    emit = "changes"
    http.delay = 0
    args.least = 10
"""
SHOPS = """
    extends = "../base.toml"
    start_file = { path = "shops.csv", template = "{site}/{city}" }
    [pages.list]
    each = { table = "table" }
    where = "price >= least"
    key = "link"
    [pages.list.fields]
    link = { column = "Tea", type = "url" }
    cents = { column = "Price", type = "int", keep = false }
    price = { expr = "cents / 100" }
    views = { column = "Views", compare = false }
    shop = { expr = "city" }
"""
TEAS = """
    extends = "../base.toml"
    start_from = { job = "shops", field = "link" }
    run_after = "shops"
    scope.private = true
    pages.tea.fields.about = { css = "p", type = "markdown" }
"""


def test_a_fleet_reads_a_csv_file_filters_its_rows_and_feeds_another_job(nodes, serve):
    prices, views = {"green": 1250, "black": 900}, iter(range(100))

    def table(hit):
        rows = (f"<tr><td><a href=/t/{n}>t</a><td>{p}<td>{next(views)}" for n, p in prices.items())
        return f"<table><tr><th>Tea<th>Price<th>Views{''.join(rows)}</table>"

    pages = {"/hz": table, "/wh": table, "*": lambda hit: f"<p><b>{hit.path[3:]}</b>"}
    sites = [serve(pages | {"/robots.txt": ""}, f"127.0.0.{n}") for n in (2, 3)]
    files = {
        "../base.toml": BASE,
        "shops.csv": f"site;city\n{sites[0].url};hz\n{sites[1].url};wh\n",
    }
    first, second = (nodes.start(files=files, shops=SHOPS, teas=TEAS) for _ in range(2))
    second.wait_for("teas", run=1, outcome="finished")
    items = exported(second, "shops")
    assert sorted((one["shop"], one["price"]) for one in items) == [("hz", 12.5), ("wh", 12.5)]
    assert not any("cents" in one for one in items)
    assert [one["about"] for one in exported(first, "teas")] == ["**green**"] * 2

    prices["black"] = 1100
    second.ask("start", "shops")
    first.wait_for("teas", run=2, outcome="finished")
    later = [one for one in exported(first, "shops") if one["_run"] == 2]
    assert [(one["_change"], one["price"]) for one in later] == [("new", 11.0)] * 2
    assert [one["about"] for one in exported(first, "teas")][2:] == ["**black**"] * 2
