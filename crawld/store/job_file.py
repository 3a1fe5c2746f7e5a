"""Notes which job file a job's directory belongs to, as files in two folders may share a stem."""

import json
import os
from contextlib import suppress
from pathlib import Path

from crawld.exceptions import ConfigError, JobLocked
from crawld.store import layout

VERSION = 1


def check(job_directory: Path, file: Path) -> bool:
    """Whether the directory is noted as this file's. Raises ConfigError if it is another's."""
    owner = _owner(job_directory)
    if owner is None or not os.path.isfile(owner):  # noqa: PTH113 (never raises)
        return False  # it has been moved or deleted
    with suppress(OSError):
        if not owner.samefile(file):
            raise ConfigError(
                f"{file} and {owner} would share the state in {job_directory}, as both are named "
                f"{job_directory.name}. Rename one of them, or give it its own --state. If this "
                f"file has taken the other's place, delete that one, or "
                f"{job_directory / layout.JOB_FILE_NOTE}"
            )
    # A path through a link is the better one to note: the link may be switched to a new release.
    return owner == file or file == file.resolve()


def claim(job_directory: Path, file: Path) -> None:
    """Makes the directory this file's. Raises ConfigError if it is another's."""
    if check(job_directory, file):
        return
    # A directory that cannot be written, or is in use, is reported when the run is opened.
    with suppress(OSError, JobLocked):
        layout.make_directory(job_directory)
        lock = layout.lock(job_directory)
        try:
            check(job_directory, file)
            note = json.dumps({"version": VERSION, "file": str(file)})
            layout.replace_file(job_directory / layout.JOB_FILE_NOTE, f"{note}\n".encode())
        finally:
            os.close(lock)


def _owner(job_directory: Path) -> Path | None:
    path = job_directory / layout.JOB_FILE_NOTE
    with suppress(OSError, ValueError, KeyError, TypeError):  # a damaged note is written again
        note = json.loads(path.read_bytes())
        if note["version"] > VERSION:
            raise ConfigError(
                f"{path} has format {note['version']}, and this crawld reads up to {VERSION}: "
                "upgrade it"
            )
        return Path(note["file"])
    return None
