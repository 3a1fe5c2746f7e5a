import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.harness import CRAWLD, Cost, require, scratch, serve, show, timed
from tests.support.postgres import Postgres, query

ITEMS = int(os.environ.get("CRAWLD_BENCH_ITEMS", 1_000_000))
PER_PAGE = 500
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
            few = dict(_measure(directory, ITEMS // 10, server.url, cluster, SLOW_EXPORTS))
            for label, cost in _measure(directory, ITEMS, server.url, cluster):
                tenth = f" ({few.pop(label).peak_megabytes:.0f} MB for a tenth)"
                show(label, _figures(cost, ITEMS) + tenth)
    for label, cost in few.items():
        show(f"{label}, of a tenth", _figures(cost, ITEMS // 10))


def _figures(cost: Cost, items: int) -> str:
    return f"{items / cost.seconds:,.0f} items/s, {cost.peak_megabytes:.0f} MB"


def _product(number: int) -> dict[str, object]:
    return {
        "id": number,
        "title": f"西湖龙井 明前特级 第{number}号 250g",
        "price": number % 9973 / 10,
        "in_stock": number % 3 > 0,
        "tags": ["绿茶", f"lot {number % 100}"],
    }


def _measure(
    root: Path, items: int, site: str, cluster: Postgres, more_exports: Sequence[str] = ()
) -> Iterator[tuple[str, Cost]]:
    (directory := root / str(items)).mkdir()
    database = cluster.new_database()

    def crawld(*arguments: str) -> Cost:
        return timed([*CRAWLD, *arguments], directory)

    def crawl(mode: str, pages: str) -> Cost:
        job = JOB.format(url=site, pages=pages) + OUTPUT.format(url=database, mode=mode)
        (directory / "shop.toml").write_text(job)
        cost = crawld("run", "shop.toml")
        counts = query(database, f"SELECT count(*), count(DISTINCT id) FROM {mode}")
        require(counts == [(items, items)], f"{mode} has {counts} rows, not {items}")
        return cost

    yield "Crawl into PostgreSQL, append", crawl("append", f"{{1..{items // PER_PAGE}}}")
    yield "Delivery alone: a new upsert output", crawl("upsert", "none")
    for name in ("a.jsonl.gz", *more_exports):
        cost = crawld("export", "shop", "-o", name)
        wrote = f"Wrote {items:,} items to {name}"
        require(wrote in (directory / "output").read_text(), f"{name} lacks items")
        yield f"export -o {name}", cost
    yield "backup", crawld("backup", "backup.tar.gz")
    yield "restore", crawld("restore", "backup.tar.gz", "--state", "restored")
