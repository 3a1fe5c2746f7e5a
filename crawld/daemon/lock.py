"""One daemon for each state directory."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crawld.exceptions import CrawldError
from crawld.store.permissions import close_state_directory

PID_FILE = "crawld.pid"


@contextmanager
def claim(state_dir: Path) -> Iterator[None]:
    """Locks the directory itself: that cannot go stale, nor be deleted as a pidfile can."""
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
        with suppress(OSError):  # on a full disk the daemon still starts, to say so
            pid_file.write_text(f"{os.getpid()}\n")
        try:
            yield
        finally:
            pid_file.unlink(missing_ok=True)
    finally:
        os.close(descriptor)


def _holder(pid_file: Path) -> str:
    try:
        return f" (pid {int(pid_file.read_text())})"
    except (OSError, ValueError):
        return ""
