"""One daemon for each state directory."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crawld.exceptions import CrawldError
from crawld.store.layout import close_state_directory

PID_FILE = "crawld.pid"


@contextmanager
def claim(state_dir: Path) -> Iterator[os.stat_result]:
    """Locks the directory itself, which cannot go stale as a pidfile can. Gives its status."""
    pid_file = state_dir / PID_FILE
    try:
        state_dir.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(state_dir, os.O_RDONLY)
    except OSError as error:
        raise CrawldError(f"cannot use {state_dir} for state: {error.strerror}") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CrawldError(
                f"a daemon is already running on {state_dir}{_holder(pid_file)}"
            ) from None
        close_state_directory(state_dir)
        if not os.access(state_dir, os.W_OK):
            raise CrawldError(f"cannot use {state_dir} for state: it is not writable")
        write_pid(state_dir)
        status = os.fstat(descriptor)
        try:
            yield status
        finally:
            if is_in_place(state_dir, status):  # else the file may be another daemon's
                pid_file.unlink(missing_ok=True)
    finally:
        os.close(descriptor)


def write_pid(state_dir: Path) -> None:
    with suppress(OSError):  # on a full disk the daemon still starts, to say so
        (state_dir / PID_FILE).write_text(f"{os.getpid()}\n")


def is_in_place(path: Path, status: os.stat_result) -> bool:
    """False if the file has been deleted, moved or replaced."""
    try:
        return os.path.samestat(path.stat(), status)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:
        return True  # it cannot be told, and the next write will say why


def _holder(pid_file: Path) -> str:
    try:
        return f" (pid {int(pid_file.read_text())})"
    except (OSError, ValueError):
        return ""
