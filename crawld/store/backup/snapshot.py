"""The files of one job as a crash could have left them, which every part of crawld recovers from.

They are taken in an order in which none can be ahead of what it depends on:

1. The outputs' cursors, and the outputs' files in the job's directory, while none is written.
2. state.db, in one read transaction. It has committed whatever those outputs have had.
3. The files that it appends to, cut to the lengths that it had committed.
4. Earlier runs and downloaded files, which never change. A file is stored before its item is.
"""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import orjson

from crawld.exceptions import StoreError
from crawld.store import layout
from crawld.store.backup import locks
from crawld.store.sqlite.schema import connect

_TRIES = 20
_RUNS, _DOWNLOADS = "runs", "files"
_OF_A_RUN = (layout.ITEMS, "events.jsonl", "stats.jsonl", "stats.json", "crawl.log", "job.toml")
_RUN_FILES = frozenset((*_OF_A_RUN, "warc.spool"))
# The last three belong to a process, to one machine's paths, and to the restored runs.
_TAKEN_APART = (layout.DATABASE, layout.SEEN, _DOWNLOADS, ".page", layout.JOB_FILE_NOTE, "latest")
_SQLITE_HEADER = b"SQLite format 3\0"
_SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")


@dataclass(slots=True)
class Part:
    """The first `size` bytes of an open file, followed by `tail`."""

    name: str  # its path from the job's directory
    file: BinaryIO
    size: int
    tail: bytes = b""


class _Moved(Exception):
    """A run began, or a file was replaced, between two steps that must see the same."""


class JobSnapshot:
    """Copies what may change into `scratch`, and holds the rest in place while it is read."""

    def __init__(self, directory: Path, scratch: Path) -> None:
        self._directory = directory
        self._scratch = scratch
        self.links: list[Path] = []  # symbolic links, which are left out

    def parts(self) -> Iterator[Part]:
        """Each is valid until the next is asked for."""
        for _ in range(_TRIES):
            with suppress(_Moved), ExitStack() as stack:
                has_runs = stack.enter_context(locks.backing_up(self._directory / _RUNS))
                copies = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self._scratch)))
                self._copy_outputs(copies)
                runs = layout.run_numbers(self._directory)
                if runs and not has_runs:
                    raise _Moved
                appended = self._open_appended(runs, stack)
                self._copy_database(copies, runs, appended)

                yield from _parts(copies, _files_in(copies))
                yield from appended.values()
                yield from _parts(self._directory, self._files_of(runs[:-1]))
                stack.close()
                downloads = _files_in(self._directory / _DOWNLOADS)
                finished = (path for path in downloads if path.name != ".partial")
                yield from _parts(self._directory, finished)
                return
        raise StoreError(f"{self._directory} changes too fast to be copied; pause the job")

    def _copy_outputs(self, copies: Path) -> None:
        """And whatever else is there, such as the daemon's notes and the copy of `start_file`."""
        self.links.clear()
        cursors = self._directory / layout.CURSORS
        with locks.backing_up(cursors) as is_locked:
            for path in self._other_files(self._directory):
                copy = copies / path.relative_to(self._directory)
                copy.parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileNotFoundError):
                    _copy(path, copy)
            if not is_locked and cursors.is_dir():
                raise _Moved

    def _other_files(self, directory: Path) -> Iterator[Path]:
        place = directory.relative_to(self._directory).parts
        is_run = len(place) == 2 and place[0] == _RUNS and place[1].isdecimal()
        own = _RUN_FILES if is_run else () if place else _TAKEN_APART
        for entry in _entries(directory):
            path, name = Path(entry.path), entry.name
            is_draft = name.startswith(".") and name.endswith(".new")
            if name in own or is_draft or name.endswith(_SQLITE_SIDE_FILES):
                continue
            # Runs may have been moved to another disk. Any other link is the user's own.
            if entry.is_symlink() and (_RUNS,) not in (place, (*place, name)):
                self.links.append(path)
            elif entry.is_dir():
                yield from self._other_files(path)
            elif entry.is_file():
                yield path

    def _open_appended(self, runs: list[int], stack: ExitStack) -> dict[str, Part]:
        """Before the transaction begins, so that all that they hold by now is committed in it."""
        parts = {}
        for path in (self._directory / layout.SEEN, *self._files_of(runs[-1:])):
            with suppress(FileNotFoundError):
                file = stack.enter_context(path.open("rb"))
                name = str(path.relative_to(self._directory))
                parts[name] = Part(name, file, os.fstat(file.fileno()).st_size)
        return parts

    def _files_of(self, runs: list[int]) -> Iterator[Path]:
        for run in runs:
            entries = _entries(layout.run_directory(self._directory, run))
            yield from (Path(entry.path) for entry in entries if entry.name in _RUN_FILES)

    def _copy_database(self, copies: Path, runs: list[int], appended: dict[str, Part]) -> None:
        path = self._directory / layout.DATABASE
        with _reading(path):
            if (db := connect(path, write=False)) is None:
                return
            with closing(db), closing(sqlite3.connect(copies / layout.DATABASE)) as copy:
                db.execute("BEGIN")
                record = db.value("SELECT latest FROM run")
                if layout.run_numbers(self._directory) != runs:
                    raise _Moved
                latest = orjson.loads(record)["number"] if record else 0
                for name, size in db.execute("SELECT path, size FROM files").fetchall():
                    tails = db.execute(
                        "SELECT content FROM tails WHERE path = ? ORDER BY id", (name,)
                    )
                    tail = b"".join(content for (content,) in tails)
                    if name == layout.SEEN or Path(name).parent.name == f"{latest:06}":
                        self._cut_to_commit(name, appended.get(name), size, tail)
                db.backup(copy)
                # Otherwise a damaged database could replace the last good backup unnoticed.
                if (found := copy.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                    raise sqlite3.DatabaseError(f"it is damaged ({' '.join(found.split())})")
        shutil.copymode(path, copies / layout.DATABASE)

    def _cut_to_commit(self, name: str, part: Part | None, synced: int, tail: bytes) -> None:
        """A file that something else has shortened or added to is taken as it is."""
        path = self._directory / name
        if part is None:
            if path.exists():
                raise _Moved
            return
        status = os.fstat(part.file.fileno())
        if not (path.exists() and os.path.samestat(status, path.stat())):
            raise _Moved
        if synced <= status.st_size and part.size <= synced + len(tail):
            part.size, part.tail = synced, tail


def _copy(path: Path, copy: Path) -> None:
    with path.open("rb") as file:
        is_database = file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    with _reading(path):
        if not (is_database and _copy_through_sqlite(path, copy)):
            shutil.copyfile(path, copy)
    shutil.copystat(path, copy)


def _copy_through_sqlite(path: Path, copy: Path) -> bool:
    """Its owner may be writing to it, or have part of it in a -wal file. False if it is damaged."""
    try:
        with closing(sqlite3.connect(path, timeout=30)) as db:
            db.execute("BEGIN")
            # This read gives up on a lock after the timeout, and `backup` would wait for ever.
            db.execute("SELECT count(*) FROM sqlite_master")
            with closing(sqlite3.connect(copy)) as target:
                db.backup(target)
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError:  # as a state.db is that was moved aside
        return False
    return True


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise StoreError(f"cannot copy {path}: {error}") from None


def _entries(directory: Path) -> Iterator[os.DirEntry[str]]:
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(directory) as entries:
        yield from entries


def _files_in(directory: Path) -> Iterator[Path]:
    for entry in _entries(directory):
        if entry.is_dir(follow_symlinks=False):
            yield from _files_in(Path(entry.path))
        elif entry.is_file():
            yield Path(entry.path)


def _parts(root: Path, paths: Iterator[Path]) -> Iterator[Part]:
    for path in paths:
        try:
            file = path.open("rb")
        except FileNotFoundError:
            continue  # the operator has just deleted it
        with file:
            yield Part(str(path.relative_to(root)), file, os.fstat(file.fileno()).st_size)
