"""Crawlers side by side: each follows every link, and takes each page's title and heading."""

import compileall
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean, median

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
    pages: set[str]
    cost: Cost
    items: set[tuple[object, ...]] = field(default_factory=set)  # only crawld's laps have them

    @property
    def rate(self) -> float:
        return len(self.pages) / self.cost.seconds


def compare(ours: Callable[[], Lap], rivals: dict[str, Callable[[], Lap]], rounds: int) -> Lap:
    """Shows medians, and returns crawld's.

    A machine's speed drifts, so each rival's lap is weighed against crawld's on either side of it.
    """
    our_laps = [ours()]
    laps: dict[str, list[Lap]] = {name: [] for name in rivals}
    ratios: dict[str, list[float]] = {name: [] for name in rivals}
    for name in [*rivals] * rounds:
        lap = rivals[name]()
        our_laps.append(ours())
        for other in (lap, our_laps[-1]):
            missed = sorted(other.pages ^ our_laps[0].pages)
            require(not missed, f"laps of crawld and {name} differ on {missed[:10]}")
        require(our_laps[-1].items == our_laps[0].items, "crawld's laps give different items")
        laps[name].append(lap)
        ratios[name].append(mean(one.rate for one in our_laps[-2:]) / lap.rate)
    typical = _median_lap(our_laps)
    show_lap(f"crawld, {len(typical.pages):,} pages", typical)
    for name in rivals:
        show_lap(name, _median_lap(laps[name]), ratios[name])
        if (theirs := laps[name][0].items) and (odd := sorted(theirs ^ typical.items, key=str)):
            show("  Pages whose items differ", f"{len({item[0] for item in odd}):,}, such as:")
            print(*(f"      {item!a}" for item in odd[:2]), sep="\n")
    return typical


def show_lap(label: str, lap: Lap, ratios: Sequence[float] = ()) -> None:
    figures = f"{lap.rate:6,.0f} pages/s  {lap.cost.peak_megabytes:4.0f} MB"
    if ratios:
        figures += f"  crawld is {median(ratios):.2f} times that"
    if len(ratios) > 1:
        figures += f" ({min(ratios):.2f} to {max(ratios):.2f})"
    show(label, figures)


def _median_lap(laps: list[Lap]) -> Lap:
    return sorted(laps, key=lambda lap: lap.rate)[(len(laps) - 1) // 2]


def crawld(start: list[str], parent: Path, more: str = "", checkout: Path = HOME.parent) -> Lap:
    directory = Path(tempfile.mkdtemp(dir=parent))
    job = JOB.format(start=json.dumps(start), connections=CONNECTIONS, more=more)
    (directory / "job.toml").write_text(job)
    compileall.compile_dir(checkout / "crawld", quiet=1)  # as installing a package does
    cost = timed(["env", f"PYTHONPATH={checkout}", *CRAWLD, "run", "job.toml"], directory)
    lines = read_lines(directory / "state/jobs/job/latest/items.jsonl")
    items = {(_path(item["_url"]), item["title"], item["heading"]) for item in lines}
    return Lap({path for path, title, _ in items if title}, cost, items)


def against(version: str, start: list[str], parent: Path, rounds: int) -> None:
    """Beside another crawld, which gets the same Python and packages: a checkout, or a commit."""
    other = Path(version).resolve()
    if not (other / "crawld").is_dir():
        command = ["git", "-C", HOME.parent, "archive", version, "crawld"]
        archive = subprocess.run(command, capture_output=True)
        require(archive.returncode == 0, f"{version} is neither a checkout nor a commit")
        other = Path(tempfile.mkdtemp(dir=parent))
        subprocess.run(["tar", "-x", "-C", other], input=archive.stdout, check=True)
    rivals = {f"crawld at {version}": lambda: crawld(start, parent, checkout=other)}
    compare(lambda: crawld(start, parent), rivals, rounds)


def peer(script: str, start: list[str], parent: Path) -> Lap:
    directory = Path(tempfile.mkdtemp(dir=parent))
    cost = timed([_peers_python(), PEERS / script, CONNECTIONS, *start], directory)
    items = read_lines(directory / "items.jsonl")
    return Lap({_path(item["url"]) for item in items if item["title"]}, cost)


def _path(url: str) -> str:
    return url.split("/", 3)[3]


def _peers_python() -> Path:
    python = HOME / "peers/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", HOME / "peers"], check=True)
    subprocess.run([python, "-m", "pip", "install", "-qq", *_PEER_PACKAGES], check=True)
    return python
