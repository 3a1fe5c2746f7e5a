"""One unedited Scrapy project, under `scrapy crawl` and under `crawld run`."""

import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import race
from benchmarks.harness import CRAWLD, require, scratch, serve, show, timed
from benchmarks.manual import build_site
from tests.support.project import read_lines

ROUNDS = 3
PROJECT = Path(__file__).with_name("bridge_project")
SPIDERS = {"rules": "CrawlSpider with a LinkExtractor", "follow": "Spider with response.follow"}

JOB = """
[scrapy]
project = "."
spider = "{spider}"
[args]
start_at = "{start}"
"""


def main() -> None:
    os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""  # or Scrapy would go to the internet
    with scratch() as directory:
        site = directory / "site"
        paths = build_site(site)
        with serve(site) as server:
            start = " ".join(server.url + path for path in paths)
            for spider, what in SPIDERS.items():
                show(what, "")
                ours, theirs = (
                    partial(lap, spider, start, directory) for lap in (_crawld, _scrapy)
                )
                race.compare(ours, {"Scrapy": theirs}, ROUNDS)


def _crawld(spider: str, start: str, parent: Path) -> race.Lap:
    directory = _copy_of_project(parent)
    (directory / "job.toml").write_text(JOB.format(spider=spider, start=start))
    lap = _lap([*CRAWLD, "run", "job.toml"], directory)
    stored = _pages(directory / "state/jobs/job/latest/items.jsonl")
    require(stored == lap.pages, "crawld's items differ from those of the project's feed")
    return lap


def _scrapy(spider: str, start: str, parent: Path) -> race.Lap:
    command = [sys.executable, "-m", "scrapy", "crawl", spider, "-a", f"start_at={start}"]
    return _lap(command, _copy_of_project(parent))


def _copy_of_project(parent: Path) -> Path:
    return shutil.copytree(PROJECT, Path(tempfile.mkdtemp(dir=parent)), dirs_exist_ok=True)


def _lap(command: list[str], directory: Path) -> race.Lap:
    cost = timed(command, directory)
    return race.Lap(_pages(directory / "items.jsonl"), cost)


def _pages(items: Path) -> set[str]:
    return {f"{item['url']} {item['title']} {item['heading']}" for item in read_lines(items)}
