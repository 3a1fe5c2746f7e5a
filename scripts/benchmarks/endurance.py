import time
from pathlib import Path

import psutil

from benchmarks.daemons import daemon, processes_of
from benchmarks.harness import require, scratch, serve, show
from crawld.store.layout import run_numbers
from tests.support.site import page

JOBS, RUNS, STEP = 20, 2000, 400
JOB = """
start = "{url}/"
schedule = "every 1s"
keep_runs = 3
outputs = {{ format = "csv", path = "items.csv" }}
[http]
delay = 0
"""


def main() -> None:
    with scratch() as directory:
        site = directory / "site"
        site.mkdir()
        (site / "index.html").write_text(page("home", "a.html", "b.html", "gone.html"))
        for name in "ab":
            (site / f"{name}.html").write_text(page(name, "/"))
        with (
            serve(site) as server,
            daemon(directory, [JOB.format(url=server.url)] * JOBS, all_cores=True) as ours,
        ):
            deadline, lasting = time.monotonic() + 900, processes_of(ours.pid)[:2]
            for goal in range(STEP, RUNS + 1, STEP):
                # The least of each, since runs that are open just then hold their own.
                samples = []
                while _runs(directory) < goal:
                    require(ours.poll() is None and time.monotonic() < deadline, "it has stalled")
                    samples.append(_usage(lasting))
                    time.sleep(0.05)
                memory, descriptors, threads = map(min, zip(*samples[-100:], strict=True))
                figures = f"{memory / 2**20:.1f} MB, {descriptors} descriptors, {threads} threads"
                show(f"After {goal:,} runs", figures)


def _runs(directory: Path) -> int:
    return sum(max(run_numbers(job), default=0) for job in directory.glob("state/jobs/*"))


def _usage(lasting: list[psutil.Process]) -> tuple[int, int, int]:
    """Of the supervisor and the fork server together. A worker ends with its run."""
    memory = sum(process.memory_info().rss for process in lasting)
    descriptors = sum(process.num_fds() for process in lasting)
    return memory, descriptors, sum(process.num_threads() for process in lasting)
