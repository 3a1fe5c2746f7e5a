import shutil
import sys
from pathlib import Path

from benchmarks import race
from benchmarks.harness import copies, scratch, serve, show, timed


def build_site(root: Path) -> list[str]:
    return copies("postgresql-doc-15", "/usr/share/doc/postgresql-doc-15/html", root, 5)


def main() -> None:
    with scratch() as directory:
        site = directory / "site"
        paths = build_site(site)
        with serve(site) as server, serve(site, tls=True) as secure:
            start = [server.url + path for path in paths]
            secure_start = [secure.url + path for path in paths]
            trust = f'ca_file = "{secure.ca_file}"'
            plain_laps, secure_laps = [], []

            def run_ours(laps: int) -> None:
                for _ in range(laps):
                    plain_laps.append(race.crawld(start, directory))
                    secure_laps.append(race.crawld(secure_start, directory, trust))

            run_ours(2)
            scrapy = race.peer("with_scrapy.py", start, directory, plain_laps[0])
            run_ours(1)
            crawlee = race.peer("with_crawlee.py", start, directory, plain_laps[0])
            run_ours(2)
            ours, https = race.median(plain_laps), race.median(secure_laps)
            ours.show(f"crawld, {len(ours.urls):,} pages")
            https.show(f"crawld over HTTPS ({https.rate / ours.rate:.0%} of that)")
            scrapy.show("Scrapy", ours)
            crawlee.show("Crawlee", ours)
            if shutil.which("wget"):
                # 8: some link was answered with an error
                wget = ["wget", "--no-proxy", "-qrl", "inf", "-P", "mirror", *start]
                cost = timed(wget, directory, allowed=(0, 8))
                race.Lap(_pages(directory / "mirror"), cost).show("wget -r, no extraction", ours)
            else:
                show("wget -r", "not installed")
        cost = timed([sys.executable, race.PEERS / "parse_only.py", site], directory)
        race.Lap(_pages(site), cost).show("Parsing and listing links alone", ours)


def _pages(root: Path) -> set[str]:
    return set(map(str, root.rglob("*.html")))
