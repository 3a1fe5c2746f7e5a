import os
import time

from benchmarks.farm import addresses, farm
from benchmarks.harness import CRAWLD, crawler, process_status, require, scratch, show
from crawld.store.sqlite.store import last_run

URLS = int(os.environ.get("CRAWLD_BENCH_URLS", 10_000_000))
PER_PAGE = 5000
INDEX_HOST = "127.0.0.1"

SPIDER = f"""
from crawld import Request, Spider

class Flood(Spider):
    allowed_domains = {[INDEX_HOST, *addresses(100)]}

    def parse(self, response):
        origin, _, number = response.url.rpartition("/")
        port = origin.rpartition(":")[2]
        for n in range({PER_PAGE}):
            host = self.allowed_domains[1 + n % 100]
            yield Request(f"http://{{host}}:{{port}}/articles/{{number}}/{{n}}.html", self.article)
        yield Request(f"{{origin}}/{{int(number) + 1}}")

    def article(self, response):
        yield {{}}
"""


def main() -> None:
    """Index pages give URLs as fast as they are queued, for hosts that allow one in ten seconds."""
    pages = URLS // PER_PAGE

    def answer(host: str, path: str) -> tuple[float, bytes] | None:
        if path == "/robots.txt":
            return 0, b"" if host == INDEX_HOST else b"User-agent: *\nCrawl-delay: 10"
        return 0, b"<title>page</title>"

    with scratch() as directory, farm([INDEX_HOST, *addresses(100)], answer) as server:
        (directory / "flood.py").write_text(SPIDER)
        start = f"http://{INDEX_HOST}:{server.port}/0"
        job = f'start = "{start}"\nspider = "flood:Flood"\n[http]\ndelay = 0'
        (directory / "job.toml").write_text(job)
        command, indexed = [*CRAWLD, "run", "job.toml"], server.arrivals[INDEX_HOST]
        with crawler(command, directory) as process:
            while len(indexed) < pages + 6:
                require(process.poll() is None, (directory / "output").read_text())
                time.sleep(0.1)
            peak = process_status(process.pid, "VmHWM") / 1024
        job_directory = directory / "state/jobs/job"
        size = sum(path.stat().st_size for path in job_directory.iterdir())

        time.sleep(0.2)
        asked, began = len(indexed), time.monotonic()
        with crawler(command, directory) as process:
            while len(indexed) < asked + 2 and process.poll() is None:  # robots.txt, and a page
                time.sleep(0.005)
            restart = time.monotonic() - began
        run = last_run(job_directory)

    def rate(last: int) -> float:
        window = pages // 40
        return window * PER_PAGE / (indexed[last] - indexed[last - window])

    early, late = rate(pages // 10), rate(pages)
    show("Queued", f"{run.queued if run else 0:,} requests, in {size / 1e9:.1f} GB")
    show("Peak memory", f"{peak:.0f} MB")
    show(f"Enqueue rate at {URLS // 10:,}", f"{early:,.0f} URLs/s")
    show(f"Enqueue rate at {URLS:,}", f"{late:,.0f} URLs/s: {late / early:.0%} of that")
    show("From restart after SIGKILL to a page", f"{restart:.2f} s")
