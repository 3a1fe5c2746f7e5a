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
            ours = race.crawld(start, directory)
            ours.show(f"crawld, {len(ours.urls):,} pages")
            trust = f'ca_file = "{secure.ca_file}"'
            https = race.crawld([secure.url + path for path in paths], directory, trust)
            https.show(f"crawld over HTTPS ({https.rate / ours.rate:.0%} of that)")
            race.peer("with_scrapy.py", start, directory, ours).show("Scrapy", ours)
            race.peer("with_crawlee.py", start, directory, ours).show("Crawlee", ours)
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
