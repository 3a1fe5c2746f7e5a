"""`crawld new` on a page of 1 MB, as a whole process, and what keeping samples costs a crawl."""

import compileall
import json
import os
import random
import sys
from pathlib import Path
from statistics import median

from benchmarks import manual, race
from benchmarks.harness import CRAWLD, HOME, require, scratch, serve, show, timed

ROUNDS = int(os.environ.get("BENCH_ROUNDS", 3))
_SIZE = 1_000_000
_WORDS = ["green", "tea", "river", "绿茶", "花园", "stone", "winter", "lamp", "月亮", "salt"]
_TIMED_SAMPLER = Path(__file__).with_name("timed_sampler.py")

# What stands around the rows, and one row.
_PAGES = {
    "cards": (
        "<nav><a href=/>Home</a></nav><main>{}</main><a rel=next href=?page=2>Next</a>",
        "<article class='card col-3'><a href=/b/{n}><img src=/i/{n}.png></a><div><h3>"
        "<a href=/b/{n}>{title}</a></h3><p class=price>¥{price}</p><p>{stock} left</p></div>"
        "</article>",
    ),
    "table": (
        "<table><tr><th>No.<th>Title<th>Price<th>Stock{}</table>",
        "<tr><td>{n}</td><td><a href=/b/{n}>{title}</a></td><td>{price}</td><td>{stock}</td></tr>",
    ),
    "script": (
        '<div id=app></div><script>window.__STATE__ = {{"rows": [{}null]}}</script>',
        '{{"url": "/b/{n}", "title": {quoted}, "offer": {{"price": {price}, "stock": {stock}}}}},',
    ),
}


def main() -> None:
    compileall.compile_dir(HOME.parent / "crawld", quiet=1)  # as installing a package does
    with scratch() as directory:
        site = directory / "site"
        paths = manual.build_site(site)
        with serve(site) as server:
            for name in _PAGES:
                _new(name, site, server.url, directory)
            _samples([server.url + path for path in paths], directory)


def _new(name: str, site: Path, url: str, directory: Path) -> None:
    around, row = _PAGES[name]
    draw, rows, books, size = random.Random(1), [], [], 0
    while size < _SIZE:
        title = f"{' '.join(draw.sample(_WORDS, 3))} {len(rows)}"
        book = {"n": len(rows), "title": title, "price": f"{draw.uniform(1, 900):.2f}"}
        books.append(book | {"stock": draw.randint(1, 99), "quoted": json.dumps(title)})
        rows.append(row.format(**books[-1]))
        size += len(rows[-1].encode())
    (site / f"{name}.html").write_text("<meta charset=utf-8>" + around.format("".join(rows)))
    book = books[len(books) * 2 // 3]
    examples = [f"--example={field}={book[field]}" for field in ("title", "price", "stock")]
    examples.append(f"--example=url=/b/{book['n']}")
    times = []
    for lap in range(ROUNDS):
        (place := directory / f"{name}{lap}").mkdir()
        times.append(timed([*CRAWLD, "new", "job", f"{url}/{name}.html", *examples], place).seconds)
        output = (place / "output").read_text()
        require(f"{len(books):,} items" in output and "no value" not in output, output)
    show(f"crawld new, 1 MB: {name}, {len(books):,} rows", f"{median(times):.2f} s")


def _samples(start: list[str], directory: Path) -> None:
    job = race.JOB.format(start=json.dumps(start), connections=race.CONNECTIONS, more="")
    shares = []
    for lap in range(ROUNDS):
        (place := directory / f"samples{lap}").mkdir()
        (place / "job.toml").write_text(job)
        timed([sys.executable, _TIMED_SAMPLER, "run", "job.toml"], place)
        seconds = json.loads((place / "sampler.json").read_text())
        require(all(seconds["own"].values()), f"a part of the sampler was not timed: {seconds}")
        own = sum(seconds["own"].values())
        shares.append(own / (seconds["all"] - own))
    spread = f"{min(shares):.2%} to {max(shares):.2%}"
    show("CPU time that samples add to a crawl", f"{median(shares):.2%} ({spread})")
    size = (place / "state/jobs/job/samples.zip").stat().st_size
    show("Its samples.zip", f"{size / 1000:,.0f} kB")
