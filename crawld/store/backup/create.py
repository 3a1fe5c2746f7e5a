"""Writes a backup: a gzip-compressed tar file that begins with a note of its format."""

import gzip
import os
import stat
import tarfile
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from crawld.exceptions import ConfigError, StoreError
from crawld.store import layout
from crawld.store.backup.snapshot import JobSnapshot, Part

VERSION = 1
MANIFEST = "crawld-backup.json"
JOBS = "jobs"
# What the daemon keeps beside the jobs. Its log, socket and pid are of no use later.
DAEMON_FILES = ("alerts.json", "daemon.json", "console.password")
_PIECE_BYTES = 2**20


@dataclass(slots=True)
class Contents:
    """What went into a backup."""

    jobs: list[str] = field(default_factory=list)
    links: list[Path] = field(default_factory=list)  # symbolic links that were left out


def back_up(state_dir: Path, path: Path) -> Contents:
    """Replaces `path` in one step, once the backup is whole. It is closed to other users."""
    target = Path(os.path.realpath(path))
    try:
        jobs = sorted(one for one in (state_dir / JOBS).iterdir() if one.is_dir())
    except FileNotFoundError:
        raise ConfigError(
            f"{state_dir} holds no job's state, so there is nothing to copy"
        ) from None
    except OSError as error:
        raise StoreError(f"cannot read {error.filename}: {error.strerror}") from None
    if any(target.is_relative_to(one.resolve()) for one in (state_dir / JOBS, *jobs)):
        raise ConfigError(f"{path} is among the files that it would hold; put it elsewhere")
    if target.exists() and not target.is_file():
        raise ConfigError(f"{path} is not a regular file")
    if not _may_replace(target):
        raise ConfigError(f"{path} is not a backup of crawld's, so it is left alone; name another")
    contents = Contents()
    try:
        layout.make_directory(target.parent)
        # Beside the target, since /tmp is often small, and a rename cannot cross disks.
        with tempfile.TemporaryDirectory(prefix=".crawld-backup-", dir=target.parent) as scratch:
            draft = Path(scratch, "draft")
            draft.touch(0o600)
            with draft.open("wb") as file:
                with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file) as packed:
                    packed.writelines(_archive(state_dir, jobs, Path(scratch), contents))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        layout.sync_directory(target.parent)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise StoreError(f"{path} was not written: {where}{error.strerror}") from None
    return contents


def _may_replace(path: Path) -> bool:
    """Only an older backup is replaced. A damaged one is still known by how it begins."""
    try:
        with path.open("rb") as file:
            head = file.read(_PIECE_BYTES)
        start = zlib.decompressobj(wbits=31).decompress(head, tarfile.RECORDSIZE)
    except zlib.error:
        return False
    except OSError:
        return True  # it is not there, or else writing it will name the cause
    return not head or MANIFEST.encode() in start


def _archive(
    state_dir: Path, jobs: list[Path], scratch: Path, contents: Contents
) -> Iterator[bytes]:
    """Not through `tarfile.TarFile`, which keeps a record of each file in memory."""
    manifest = orjson.dumps({"version": VERSION}, option=orjson.OPT_APPEND_NEWLINE)
    yield from _member(MANIFEST, len(manifest), 0o600, time.time(), [manifest])
    for path in filter(Path.is_file, (state_dir / name for name in DAEMON_FILES)):
        with path.open("rb") as file:
            yield from _part("", Part(path.name, file, os.fstat(file.fileno()).st_size))
    for directory in jobs:
        snapshot = JobSnapshot(directory, scratch)
        for part in snapshot.parts():
            yield from _part(f"{JOBS}/{directory.name}/", part)
        contents.jobs.append(directory.name)
        contents.links += snapshot.links
    yield bytes(2 * tarfile.BLOCKSIZE)


def _part(prefix: str, part: Part) -> Iterator[bytes]:
    def pieces() -> Iterator[bytes]:
        left = part.size
        while left:
            if not (piece := part.file.read(min(left, _PIECE_BYTES))):
                raise StoreError(f"{part.file.name} was shortened while it was being copied")
            left -= len(piece)
            yield piece
        yield part.tail

    status, size = os.fstat(part.file.fileno()), part.size + len(part.tail)
    mode = stat.S_IMODE(status.st_mode)
    return _member(prefix + part.name, size, mode, status.st_mtime, pieces())


def _member(
    name: str, size: int, mode: int, modified: float, pieces: Iterable[bytes]
) -> Iterator[bytes]:
    info = tarfile.TarInfo(name)
    info.size, info.mode, info.mtime = size, mode, int(modified)
    yield info.tobuf()
    yield from pieces
    yield bytes(-size % tarfile.BLOCKSIZE)
