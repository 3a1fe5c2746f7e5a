"""Locks on directories, by which a backup keeps two kinds of change away from what it copies.

An output writes to its file under a shared lock on the directory of cursors, and old runs are
removed under one on the directory of runs. Neither waits for it. A crawl takes no such lock.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def unless_backing_up(directory: Path) -> Iterator[bool]:
    """Gives False if a backup holds the directory; otherwise keeps backups waiting."""
    with _opened(directory) as descriptor:
        try:
            if descriptor is not None:
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            is_free = True
        except BlockingIOError:
            is_free = False
        yield is_free


@contextmanager
def backing_up(directory: Path) -> Iterator[bool]:
    """Waits for a change that has begun. Gives False if there is no such directory to lock."""
    with _opened(directory) as descriptor:
        if descriptor is not None:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor is not None


@contextmanager
def _opened(directory: Path) -> Iterator[int | None]:
    descriptor = os.open(directory, os.O_RDONLY) if directory.is_dir() else None
    try:
        yield descriptor
    finally:
        if descriptor is not None:
            os.close(descriptor)
