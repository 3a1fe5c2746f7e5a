from benchmarks import race
from benchmarks.harness import copies, scratch, serve


def main() -> None:
    with scratch() as directory:
        site = directory / "site"
        paths = copies("python3.11-doc", "/usr/share/doc/python3.11/html", site, 2)
        with serve(site) as server:
            start = [server.url + path for path in paths]
            laps = [race.crawld(start, directory) for _ in range(2)]
            scrapy = race.peer("with_scrapy.py", start, directory, laps[0])
            ours = race.median([*laps, race.crawld(start, directory)])
        ours.show(f"crawld, {len(ours.urls):,} pages")
        scrapy.show("Scrapy", ours)
