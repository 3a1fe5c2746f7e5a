"""Processes, cores and scratch space. The crawler gets one core, and everything else the other."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.nginx import Nginx, nginx

# In the checkout, because /tmp may be in memory, where fsync is free.
HOME = Path(__file__).parents[2] / ".bench"
CRAWLD = [sys.executable, "-m", "crawld"]
_CORES = sorted(os.sched_getaffinity(0))


def require(condition: object, message: str) -> None:
    if not condition:
        raise SystemExit(f"bench: {message}")


def show(label: str, value: str) -> None:
    print(f"  {label:46} {value}", flush=True)


@contextmanager
def scratch() -> Iterator[Path]:
    """A directory, with this process and those that it starts kept off the crawler's core."""
    require(len(_CORES) >= 2, "needs two cores")
    HOME.mkdir(exist_ok=True)
    os.sched_setaffinity(0, {_CORES[0]})
    try:
        with tempfile.TemporaryDirectory(dir=HOME) as name:
            yield Path(name)
    finally:
        os.sched_setaffinity(0, _CORES)


@contextmanager
def serve(root: Path, *, tls: bool = False, directives: str = "") -> Iterator[Nginx]:
    require(shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin"), "needs nginx")
    with nginx(root, tls, f"access_log off; log_not_found off; {directives}") as server:
        yield server


@contextmanager
def crawler(command: Sequence[object], directory: Path) -> Iterator[subprocess.Popen[Any]]:
    """A process on the crawler's core."""
    places = {"CRAWLD_CONFIG": str(directory), "CRAWLD_STATE": str(directory / "state")}
    with (directory / "output").open("a") as output:
        process = subprocess.Popen(
            ["taskset", "-c", str(_CORES[1]), *map(str, command)],
            cwd=directory,
            env=os.environ | places,
            stdout=output,
            stderr=output,
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@dataclass
class Cost:
    seconds: float
    peak_megabytes: float


def timed(command: Sequence[object], directory: Path, allowed: Sequence[int] = (0,)) -> Cost:
    """Runs a whole process on the crawler's core."""
    os.sync()  # or its first fsync would wait for whatever was written before it
    began, peak = time.monotonic(), 0.0
    with crawler(command, directory) as process:
        while process.poll() is None:
            peak = max(peak, process_status(process.pid, "VmHWM") / 1024)
            time.sleep(0.01)
        seconds = time.monotonic() - began
    output = (directory / "output").read_text()[-2000:]
    require(process.returncode in allowed, f"{command} failed:\n{output}")
    return Cost(seconds, peak)


def process_status(pid: int, field: str) -> int:
    """A number from /proc/PID/status (sizes are in kB); 0 once the process has ended."""
    after = Path(f"/proc/{pid}/status").read_text().partition(f"\n{field}:")[2]
    return int(after.split()[0]) if after else 0


def cpu_seconds(pid: int) -> float:
    """Of a process and its children, living or not."""
    with suppress(FileNotFoundError, ProcessLookupError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        own = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
        return own + sum(cpu_seconds(int(child)) for child in children)
    return 0


def copies(package: str, source: str, root: Path, count: int) -> list[str]:
    """The paths of the front pages of a site made from a documentation package."""
    require(Path(source).is_dir(), f"needs Debian's {package}")
    for number in range(1, count + 1):
        shutil.copytree(source, root / f"copy{number}", symlinks=True)
    return [f"/copy{number}/" for number in range(1, count + 1)]


def time_of(action: Callable[[], object]) -> float:
    began = time.monotonic()
    action()
    return time.monotonic() - began


def show_waits(label: str, samples: list[float]) -> None:
    median, worst = (sorted(samples)[int(len(samples) * share)] * 1000 for share in (0.5, 0.99))
    show(label, f"median {median:.0f} ms, 99th percentile {worst:.0f} ms, of {len(samples)}")
