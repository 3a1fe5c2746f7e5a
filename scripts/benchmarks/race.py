"""Crawlers side by side: each follows every link, and takes each page's title and heading."""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import CRAWLD, HOME, Cost, require, show, timed
from tests.support.project import read_lines

CONNECTIONS = 32
PEERS = Path(__file__).with_name("peers")
_PEER_PACKAGES = ["scrapy==2.19.0", "crawlee[parsel]==1.11.0"]

JOB = """
start = {start}
[pages.page]
follow = {{}}
fields = {{ title = "title", heading = "h1, h2" }}
[http]
delay = 0
per_host = {connections}
concurrency = {connections}
{more}
"""


@dataclass
class Lap:
    urls: set[str]
    cost: Cost

    @property
    def rate(self) -> float:
        return len(self.urls) / self.cost.seconds

    def show(self, label: str, beside: "Lap | None" = None) -> None:
        figures = f"{self.rate:6,.0f} pages/s  {self.cost.peak_megabytes:4.0f} MB"
        ratio = f"  crawld is {beside.rate / self.rate:.2f} times that" if beside else ""
        show(label, figures + ratio)


def crawld(start: list[str], parent: Path, more: str = "") -> Lap:
    directory = Path(tempfile.mkdtemp(dir=parent))
    job = JOB.format(start=json.dumps(start), connections=CONNECTIONS, more=more)
    (directory / "job.toml").write_text(job)
    cost = timed([*CRAWLD, "run", "job.toml"], directory)
    items = read_lines(directory / "state/jobs/job/latest/items.jsonl")
    return Lap({item["_url"] for item in items if item["title"]}, cost)


def median(laps: list[Lap]) -> Lap:
    """crawld's laps are short, so it runs several, before and after its peers."""
    return sorted(laps, key=lambda lap: lap.rate)[len(laps) // 2]


def peer(script: str, start: list[str], parent: Path, ours: Lap) -> Lap:
    directory = Path(tempfile.mkdtemp(dir=parent))
    cost = timed([_peers_python(), PEERS / script, CONNECTIONS, *start], directory)
    urls = {item["url"] for item in read_lines(directory / "items.jsonl") if item["title"]}
    require(urls == ours.urls, f"{script} and crawld differ on {sorted(urls ^ ours.urls)[:10]}")
    return Lap(urls, cost)


def _peers_python() -> Path:
    python = HOME / "peers/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", HOME / "peers"], check=True)
    subprocess.run([python, "-m", "pip", "install", "-qq", *_PEER_PACKAGES], check=True)
    return python
