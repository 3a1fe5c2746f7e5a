"""The files of a job's directory, and who may read them."""

import errno
import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import orjson

from crawld.exceptions import JobLocked
from crawld.store.records import Run

DATABASE = "state.db"
SEEN = "requests.seen"
ITEMS = "items.jsonl"
CURSORS = ".outputs"
JOB_FILE_NOTE = ".job_file.json"
START_FILE_COPIES = ".start_file"
START_FROM_COPIES = ".start_from"
_JOBS = "jobs"
_OF_A_DAEMON = ("crawld.log", "crawld.pid", "console.password", "control.sock", "alerts.json")


def run_directory(job_directory: Path, number: int) -> Path:
    return job_directory / "runs" / f"{number:06}"


def run_numbers(job_directory: Path) -> list[int]:
    """The runs whose files are still there, oldest first."""
    try:
        names = os.listdir(job_directory / "runs")  # noqa: PTH208 (a Path for each is slow)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(int(name) for name in names if name.isdecimal())


def last_run_number(job_directory: Path) -> int:
    """Of the last run that has a directory, or 0. Usually it is found without listing them all."""
    with suppress(OSError, ValueError):
        number = int((job_directory / "latest").readlink().name)
        this, following = (run_directory(job_directory, number + step) for step in (0, 1))
        if this.exists() and not following.exists():
            return number
    return max(run_numbers(job_directory), default=0)


def lock(job_directory: Path) -> int:
    """A descriptor that keeps other processes out until it is closed, or this one dies."""
    close_job_directory(job_directory)
    descriptor = os.open(job_directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise JobLocked(
            f"job {job_directory.name} is already open in another process ({job_directory})"
        ) from None
    return descriptor


def sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_directory(directory: Path) -> None:
    """Like `mkdir -p`, and it survives a power cut."""
    if directory.is_dir():
        # Whoever made it may have died before the sync. Its parent need not be ours to open.
        try:
            sync_directory(directory.parent)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EINVAL):
                raise
    else:
        make_directory(directory.parent)
        directory.mkdir(exist_ok=True)
        sync_directory(directory.parent)


def replace_file(path: Path, content: bytes) -> None:
    """Readers, and a power cut, find the old content or the new."""
    draft = path.with_name(f".{path.name}.new")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_directory(path.parent)


def open_run_directory(job_directory: Path, number: int) -> Path:
    directory = run_directory(job_directory, number)
    make_directory(directory)
    draft = job_directory / ".latest.new"
    draft.unlink(missing_ok=True)
    draft.symlink_to(directory.relative_to(job_directory))
    draft.replace(job_directory / "latest")
    sync_directory(job_directory)
    return directory


def publish_stats(job_directory: Path, run: Run) -> None:
    directory = run_directory(job_directory, run.number)
    if directory.is_dir():
        stats = run.stats | {"run_status": run.status, "run_error": run.error}
        options = orjson.OPT_INDENT_2 | orjson.OPT_SORT_KEYS | orjson.OPT_APPEND_NEWLINE
        replace_file(directory / "stats.json", orjson.dumps(stats, option=options))


def published_runs(job_directory: Path) -> Iterator[Run]:
    """Runs as their stats.json describe them, newest first. state.db holds only the latest."""
    for number in reversed(run_numbers(job_directory)):
        try:
            stats = orjson.loads((run_directory(job_directory, number) / "stats.json").read_bytes())
            started, ended = (
                datetime.fromisoformat(stats[key]).timestamp()
                for key in ("start_time", "finish_time")
            )
            status, error = stats.pop("run_status"), stats.pop("run_error")
        except (OSError, ValueError, KeyError):
            continue  # the operator's to delete or edit
        yield Run(number, started, status, ended, stats.get("finish_reason"), error, stats=stats)


def read_lines(path: Path, offset: int, size: int) -> bytes:
    """The complete lines that start within `size` bytes of `offset`."""
    try:
        with path.open("rb") as file:
            file.seek(offset)
            content = file.read(size)
            if not content.endswith(b"\n"):
                content += file.readline()
    except FileNotFoundError:
        return b""
    return content[: content.rfind(b"\n") + 1]


def close_state_directory(directory: Path) -> None:
    """Keeps other users out of the state, which holds session cookies and whatever was crawled.

    A directory that holds other things too, such as a home directory or /tmp, is itself left open.
    """
    with suppress(OSError):
        entries = list(directory.iterdir())
        ours = [one for one in entries if one.name == _JOBS or one.name.startswith(_OF_A_DAEMON)]
        if len(ours) == len(entries) and not directory.stat().st_mode & stat.S_ISVTX:
            close_to_others(directory)
        for entry in ours:
            close_to_others(entry)


def close_job_directory(directory: Path) -> None:
    """What lies in a closed directory is out of reach. The database stays closed when copied."""
    for path in (directory, *directory.glob("state.db*")):
        close_to_others(path)
    if directory.parent.name == _JOBS:
        close_state_directory(directory.parent.parent)


def close_to_others(path: Path) -> None:
    """A group keeps what the umask or a unit gave it."""
    # It may belong to another member of the group, or lie on a file system without permissions.
    with suppress(OSError):
        mode = stat.S_IMODE(path.stat().st_mode)
        if mode & stat.S_IRWXO:
            path.chmod(mode & ~stat.S_IRWXO)
