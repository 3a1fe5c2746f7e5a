import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import manual, race
from benchmarks.daemons import PASSWORD, daemon, status, status_command_times, wait_until_crawling
from benchmarks.harness import require, scratch, serve, show, show_waits, time_of
from tests.support.daemon import PlainSocket
from tests.support.system import free_port

JOBS, SECONDS = 20, 30


@contextmanager
def busy_jobs(site: Path, count: int) -> Iterator[list[str]]:
    """Jobs that crawl the manuals at full speed, each on a host of its own."""
    paths, port = manual.build_site(site), free_port()
    hosts = [f"127.2.0.{number + 1}:{port}" for number in range(count)]
    starts = [json.dumps([f"http://{host}{path}" for path in paths]) for host in hosts]
    with serve(site, directives="".join(f"listen {host};" for host in hosts)):
        yield [race.JOB.format(start=one, connections=race.CONNECTIONS, more="") for one in starts]


def main() -> None:
    with (
        scratch() as directory,
        busy_jobs(directory / "site", JOBS) as jobs,
        daemon(directory, jobs, all_cores=True),
    ):
        wait_until_crawling(directory)
        console = PlainSocket(status(directory)["console"]["port"]).log_in(PASSWORD)
        probes: dict[str, Callable[[], object]] = {
            "Console, jobs()": lambda: console.run("jobs()"),
            "Control socket, status": lambda: status(directory),
        }
        waits: dict[str, list[float]] = {label: [] for label in probes}
        before, began = status(directory)["jobs"], time.monotonic()
        while time.monotonic() < began + SECONDS:
            for label, probe in probes.items():
                time.sleep(0.013)
                waits[label].append(time_of(probe))
        after, seconds = status(directory)["jobs"], time.monotonic() - began
        whole = status_command_times(directory)
        console.close()
    require(all(job["state"] == "running" for job in after), "a job ended too soon")
    pages = [late["pages"] - early["pages"] for early, late in zip(before, after, strict=True)]
    show("All jobs together", f"{sum(pages) / seconds:,.0f} pages/s")
    show("Slowest job, fastest job", f"{min(pages):,} and {max(pages):,} pages")
    for label, samples in (waits | {"`crawld status`, whole process": whole}).items():
        show_waits(label, samples)
