"""A daemon on the crawler's core, or on all cores."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks.harness import CRAWLD, crawler, require, time_of
from crawld.daemon.client import NoDaemon, ask

PASSWORD = "bench"
_ALL_CORES = ",".join(map(str, os.sched_getaffinity(0)))


@contextmanager
def daemon(
    directory: Path, jobs: list[str], more: str = "", *, all_cores: bool = False
) -> Iterator[subprocess.Popen[Any]]:
    settings = f'max_running = {len(jobs)}\n[console]\nport = 0\npassword = "{PASSWORD}"'
    (directory / "crawld.toml").write_text(f"{settings}\n{more}")
    for number, job in enumerate(jobs):
        (directory / f"job{number:02}.toml").write_text(job)
    unpin = ["taskset", "-c", _ALL_CORES] if all_cores else []
    with crawler([*unpin, *CRAWLD, "daemon"], directory) as process:
        while True:
            require(process.poll() is None, (directory / "output").read_text())
            with suppress(NoDaemon):
                status(directory)
                break
            time.sleep(0.05)
        yield process


def status(directory: Path) -> Any:
    return ask(directory / "state", "status")


def wait_until_crawling(directory: Path, pages: int = 1) -> None:
    deadline = time.monotonic() + 120
    while not all(job["pages"] >= pages for job in status(directory)["jobs"]):
        require(time.monotonic() < deadline, (directory / "output").read_text()[-2000:])
        time.sleep(0.2)


def processes_of(pid: int) -> list[psutil.Process]:
    """The supervisor, its fork server, and then the workers."""
    supervisor = psutil.Process(pid)
    return [supervisor, *supervisor.children(recursive=True)]


def pss_megabytes(processes: list[psutil.Process]) -> float:
    return float(sum(process.memory_full_info().pss for process in processes) / 2**20)


def status_command_times(directory: Path) -> list[float]:
    command = [*CRAWLD, "status", "--state", directory / "state"]
    run = partial(subprocess.run, command, check=True, capture_output=True)
    return [time_of(run) for _ in range(20)]
