import shutil
import sys
from pathlib import Path

from benchmarks import race
from benchmarks.harness import Cost, copies, scratch, serve, show, timed

ROUNDS = 3


def build_site(root: Path) -> list[str]:
    return copies("postgresql-doc-15", "/usr/share/doc/postgresql-doc-15/html", root, 5)


def against(version: str) -> None:
    with scratch() as directory:
        paths = build_site(directory / "site")
        with serve(directory / "site") as server:
            race.against(version, [server.url + path for path in paths], directory, rounds=5)


def main() -> None:
    with scratch() as directory:
        site = directory / "site"
        paths = build_site(site)
        with serve(site) as server, serve(site, tls=True) as secure:
            start = [server.url + path for path in paths]
            secure_start = [secure.url + path for path in paths]
            trust = f'ca_file = "{secure.ca_file}"'
            rivals = {
                "crawld over HTTPS": lambda: race.crawld(secure_start, directory, trust),
                "Scrapy": lambda: race.peer("with_scrapy.py", start, directory),
                "Crawlee": lambda: race.peer("with_crawlee.py", start, directory),
            }
            ours = race.compare(lambda: race.crawld(start, directory), rivals, ROUNDS)
            if shutil.which("wget"):
                # 8: some link was answered with an error
                wget = ["wget", "--no-proxy", "-qrl", "inf", "-P", "mirror", *start]
                cost = timed(wget, directory, allowed=(0, 8))
                _show("wget -r, no extraction", directory / "mirror", cost, ours)
            else:
                show("wget -r", "not installed")
        cost = timed([sys.executable, race.PEERS / "parse_only.py", site], directory)
        _show("Parsing and listing links alone", site, cost, ours)


def _show(label: str, pages: Path, cost: Cost, ours: race.Lap) -> None:
    lap = race.Lap(set(map(str, pages.rglob("*.html"))), cost)
    race.show_lap(label, lap, [ours.rate / lap.rate])
