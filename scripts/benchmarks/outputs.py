import json
import os
from pathlib import Path

from benchmarks.harness import CRAWLD, Cost, require, scratch, serve, show, timed
from tests.support.postgres import Postgres, query

ITEMS = int(os.environ.get("CRAWLD_BENCH_ITEMS", 1_000_000))
PER_PAGE = 500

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
            few, many = (
                _measure(directory / str(items), items, server.url, cluster.new_database())
                for items in (ITEMS // 10, ITEMS)
            )
    for label, cost in many.items():
        memory = f"{cost.peak_megabytes:.0f} MB ({few[label].peak_megabytes:.0f} MB for a tenth)"
        show(label, f"{ITEMS / cost.seconds:,.0f} items/s, {memory}")
    alone, delivering = (cost.seconds for cost in list(many.values())[:2])
    show("A crawl with the table against one without", f"{delivering / alone:.2f} times as long")


def _product(number: int) -> dict[str, object]:
    return {
        "id": number,
        "title": f"西湖龙井 明前特级 第{number}号 250g",
        "price": number % 9973 / 10,
        "in_stock": number % 3 > 0,
        "tags": ["绿茶", f"lot {number % 100}"],
    }


def _measure(directory: Path, items: int, site: str, database: str) -> dict[str, Cost]:
    directory.mkdir()
    all_pages, costs = f"{{1..{items // PER_PAGE}}}", {}

    def step(label: str, *arguments: str) -> None:
        costs[label] = timed([*CRAWLD, *arguments], directory)

    def crawl(label: str, name: str, mode: str = "", pages: str = all_pages) -> None:
        output = OUTPUT.format(url=database, mode=mode) if mode else ""
        (directory / f"{name}.toml").write_text(JOB.format(url=site, pages=pages) + output)
        step(label, "run", f"{name}.toml")
        if mode:
            counts = query(database, f"SELECT count(*), count(DISTINCT id) FROM {mode}")
            require(counts == [(items, items)], f"{mode} has {counts} rows, not {items}")

    crawl("Crawl with no output", "plain")
    crawl("Crawl into PostgreSQL, append", "both", "append")
    crawl("A new upsert output takes the backlog", "plain", "upsert", pages="none")
    for name in ("a.jsonl.gz", "a.csv", "a.sqlite", "a.xlsx"):
        step(f"export -o {name}", "export", "plain", "-o", name)
        wrote = f"Wrote {items:,} items to {name}"
        require(wrote in (directory / "output").read_text(), f"{name} lacks items")
    step("export --current -o a.jsonl", "export", "plain", "--current", "-o", "a.jsonl")
    step("backup of both jobs", "backup", "backup.tar.gz")
    step("restore", "restore", "backup.tar.gz", "--state", "restored")
    return costs
