"""A daemon on the crawler's core."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import CRAWLD, crawler, require, time_of
from crawld.daemon.client import NoDaemon, ask

PASSWORD = "bench"


@contextmanager
def daemon(directory: Path, jobs: list[str], more: str = "") -> Iterator[subprocess.Popen[Any]]:
    settings = f'max_running = {len(jobs)}\n[console]\nport = 0\npassword = "{PASSWORD}"'
    (directory / "crawld.toml").write_text(f"{settings}\n{more}")
    for number, job in enumerate(jobs):
        (directory / f"job{number:02}.toml").write_text(job)
    with crawler([*CRAWLD, "daemon"], directory) as process:
        while True:
            require(process.poll() is None, (directory / "output").read_text())
            with suppress(NoDaemon):
                status(directory)
                break
            time.sleep(0.05)
        yield process


def status(directory: Path) -> Any:
    return ask(directory / "state", "status")


def status_command_times(directory: Path) -> list[float]:
    command = [*CRAWLD, "status", "--state", directory / "state"]
    run = partial(subprocess.run, command, check=True, capture_output=True)
    return [time_of(run) for _ in range(20)]
