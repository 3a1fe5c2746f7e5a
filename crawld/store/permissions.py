"""Keeps other users out of the state, which holds session cookies and whatever was crawled.

Only the permissions of "others" are taken away. A group keeps what the umask or a unit gave it.
"""

import stat
from contextlib import suppress
from pathlib import Path

_JOBS = "jobs"
_OF_A_DAEMON = ("crawld.log", "crawld.pid", "console.password", "control.sock", "alerts.json")


def close_state_directory(directory: Path) -> None:
    """One that holds other things too, such as a home directory or /tmp, is itself left open."""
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
    # It may belong to another member of the group, or lie on a file system without permissions.
    with suppress(OSError):
        mode = stat.S_IMODE(path.stat().st_mode)
        if mode & stat.S_IRWXO:
            path.chmod(mode & ~stat.S_IRWXO)
