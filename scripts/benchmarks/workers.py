"""What a process for each run gains, and what it costs."""

import json
import os
import tempfile
import time
from pathlib import Path
from statistics import mean, median

from benchmarks.busy import busy_jobs
from benchmarks.daemons import daemon, processes_of, pss_megabytes, status, wait_until_crawling
from benchmarks.harness import CRAWLD, cpu_seconds, require, scratch, show, timed

SLOW_JOBS, ROUNDS = 16, 7


def main() -> None:
    with scratch() as parent, busy_jobs(parent / "site", SLOW_JOBS) as jobs:
        _two_busy(_folder(parent), jobs[:2])
        _many_slow(_folder(parent), [job.replace("delay = 0", "delay = 0.5") for job in jobs])
        # A machine's speed drifts, so each lap is weighed against those on either side of it.
        alone, ratios = [_seconds_alone(_folder(parent), jobs[0])], []
        for _ in range(ROUNDS):
            in_daemon = _seconds_in_daemon(_folder(parent), jobs[0])
            alone.append(_seconds_alone(_folder(parent), jobs[0]))
            ratios.append(mean(alone[-2:]) / in_daemon)
    spread = f"({min(ratios):.2f} to {max(ratios):.2f})"
    show("One job's speed, against `crawld run`", f"{median(ratios):.2f} times {spread}")


def _two_busy(directory: Path, jobs: list[str]) -> None:
    with daemon(directory, jobs, all_cores=True) as process:
        wait_until_crawling(directory, pages=200)
        began, before = time.monotonic(), cpu_seconds(process.pid)
        while max(job["pages"] for job in status(directory)["jobs"]) < 5000:
            time.sleep(0.2)
        cores = (cpu_seconds(process.pid) - before) / (time.monotonic() - began)
    show("Two busy jobs", f"{cores:.2f} cores")


def _many_slow(directory: Path, jobs: list[str]) -> None:
    with daemon(directory, jobs, all_cores=True) as process:
        wait_until_crawling(directory, pages=30)
        processes = processes_of(process.pid)
        whole, workers = pss_megabytes(processes), pss_megabytes(processes[2:])
    require(len(processes) == len(jobs) + 2, "a job has no worker")
    show(f"{len(jobs)} slow jobs (PSS)", f"{whole:.0f} MB; {workers / len(jobs):.0f} MB a worker")


def _seconds_alone(directory: Path, job: str) -> float:
    (directory / "job00.toml").write_text(job)
    timed([*CRAWLD, "run", "job00.toml"], directory)
    return _seconds_of_run(directory)


def _seconds_in_daemon(directory: Path, job: str) -> float:
    """The supervisor shares the worker's core."""
    os.sync()  # as `timed` does
    with daemon(directory, [job]):
        while status(directory)["jobs"][0]["outcome"] is None:
            time.sleep(1)
    return _seconds_of_run(directory)


def _seconds_of_run(directory: Path) -> float:
    stats = json.loads((directory / "state/jobs/job00/latest/stats.json").read_bytes())
    require(stats["finish_reason"] == "finished", f"the run in {directory} did not finish")
    return float(stats["elapsed_time_seconds"])


def _folder(parent: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=parent))
