import json
import os
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness import CRAWLD, Cost, require, scratch, serve, show, timed
from tests.support.postgres import Postgres, query

ITEMS = int(os.environ.get("CRAWLD_BENCH_ITEMS", 1_000_000))
PER_PAGE = 500
EXPORTS = ("a.jsonl.gz",)
SLOW_EXPORTS = ("a.csv", "a.xlsx")  # of a tenth of the items only, to keep this short

JOB = """
start = "{url}/{pages}.json"
http = {{ delay = 0, robots = false }}
[pages.product]
each = {{ json = "products" }}
key = "id"
fields.id = {{ json = "id" }}
fields.title = {{ json = "title" }}
fields.price = {{ json = "price" }}
fields.in_stock = {{ json = "in_stock" }}
fields.tags = {{ json = "tags" }}
"""
OUTPUT = '[[outputs]]\nformat = "postgres"\nurl = "{url}"\ntable = "{mode}"\nmode = "{mode}"\n'


def main() -> None:
    """Each step is done with a tenth of the items too, which shows whether memory grows."""
    with scratch() as directory, Postgres(durable=True) as cluster:
        (site := directory / "site").mkdir()
        for number in range(1, ITEMS // PER_PAGE + 1):
            products = [_product(number * PER_PAGE + n) for n in range(PER_PAGE)]
            (site / f"{number}.json").write_text(json.dumps({"products": products}))
        (site / "none.json").write_text('{"products": []}')
        with serve(site) as server:
            few = _measure(directory, ITEMS // 10, server.url, cluster, EXPORTS + SLOW_EXPORTS)
            many = _measure(directory, ITEMS, server.url, cluster, EXPORTS)
    for label, tenth in few.items():
        if cost := many.get(label):
            memory = f"{cost.peak_megabytes:.0f} MB ({tenth.peak_megabytes:.0f} MB for a tenth)"
            show(label, f"{ITEMS / cost.seconds:,.0f} items/s, {memory}")
        else:
            rate = ITEMS / 10 / tenth.seconds
            show(f"{label}, of a tenth", f"{rate:,.0f} items/s, {tenth.peak_megabytes:.0f} MB")


def _product(number: int) -> dict[str, object]:
    return {
        "id": number,
        "title": f"西湖龙井 明前特级 第{number}号 250g",
        "price": number % 9973 / 10,
        "in_stock": number % 3 > 0,
        "tags": ["绿茶", f"lot {number % 100}"],
    }


def _measure(
    root: Path, items: int, site: str, cluster: Postgres, exports: Sequence[str]
) -> dict[str, Cost]:
    (directory := root / str(items)).mkdir()
    database, costs = cluster.new_database(), {}

    def step(label: str, *arguments: str) -> None:
        costs[label] = timed([*CRAWLD, *arguments], directory)

    def crawl(label: str, mode: str, pages: str) -> None:
        job = JOB.format(url=site, pages=pages) + OUTPUT.format(url=database, mode=mode)
        (directory / "shop.toml").write_text(job)
        step(label, "run", "shop.toml")
        counts = query(database, f"SELECT count(*), count(DISTINCT id) FROM {mode}")
        require(counts == [(items, items)], f"{mode} has {counts} rows, not {items}")

    crawl("Crawl into PostgreSQL, append", "append", f"{{1..{items // PER_PAGE}}}")
    crawl("A new upsert output takes the backlog", "upsert", "none")
    for name in exports:
        step(f"export -o {name}", "export", "shop", "-o", name)
        wrote = f"Wrote {items:,} items to {name}"
        require(wrote in (directory / "output").read_text(), f"{name} lacks items")
    step("backup", "backup", "backup.tar.gz")
    step("restore", "restore", "backup.tar.gz", "--state", "restored")
    return costs
