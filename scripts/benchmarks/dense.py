from benchmarks import race
from benchmarks.harness import copies, scratch, serve


def main() -> None:
    with scratch() as directory:
        site = directory / "site"
        paths = copies("python3.11-doc", "/usr/share/doc/python3.11/html", site, 2)
        with serve(site) as server:
            start = [server.url + path for path in paths]
            rivals = {"Scrapy": lambda: race.peer("with_scrapy.py", start, directory)}
            race.compare(lambda: race.crawld(start, directory), rivals, rounds=1)
