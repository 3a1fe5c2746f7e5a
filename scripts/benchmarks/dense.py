from pathlib import Path

from benchmarks import race
from benchmarks.harness import copies, scratch, serve


def build_site(root: Path) -> list[str]:
    return copies("python3.11-doc", "/usr/share/doc/python3.11/html", root, 2)


def against(version: str) -> None:
    with scratch() as directory:
        paths = build_site(directory / "site")
        with serve(directory / "site") as server:
            race.against(version, [server.url + path for path in paths], directory, rounds=3)


def main() -> None:
    with scratch() as directory:
        site = directory / "site"
        paths = build_site(site)
        with serve(site) as server:
            start = [server.url + path for path in paths]
            rivals = {"Scrapy": lambda: race.peer("with_scrapy.py", start, directory)}
            race.compare(lambda: race.crawld(start, directory), rivals, rounds=1)
