"""How far an output has got: one small file for each, replaced atomically.

A parcel is written here before it has any effect outside, and stays until it has arrived. So what
is sent after a crash is the same parcel, which each kind of output knows how to take twice.
"""

import fcntl
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import orjson

from crawld.exceptions import StoreError
from crawld.store.layout import make_directory, replace_file

VERSION = 1


@dataclass(slots=True)
class Parcel:
    """Some lines of one run, each a JSON object."""

    key: str
    output: str  # its id
    run: int
    content: bytes
    replaces: bool = False  # what the destination holds is to be dropped first
    memo: dict[str, Any] = field(default_factory=dict)  # what its output must recall after a crash

    @property
    def lines(self) -> list[bytes]:
        return self.content.splitlines()

    @property
    def items(self) -> list[dict[str, Any]]:
        return [orjson.loads(line) for line in self.lines]


@dataclass(slots=True)
class Cursor:
    run: int = 1
    offset: int = 0  # what lies before it has arrived, or is in `parcel`
    head: int = 0  # a checksum of the run's first line, which shows if its file was emptied
    served: int = 0  # the last run of which a parcel has arrived
    parcel: Parcel | None = None


class CursorFile:
    """Its calls block."""

    def __init__(self, job_directory: Path, name: str) -> None:
        self.name = name
        self._path = job_directory / ".outputs" / name
        self._lock: int | None = None

    def acquire(self) -> bool:
        """Whether this is now the only one, in any process, that feeds the output."""
        make_directory(self._path.parent)
        self._lock = os.open(self._path.with_suffix(".lock"), os.O_RDONLY | os.O_CREAT, 0o666)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.release()
        return self._lock is not None

    def release(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def close(self) -> None:
        self.release()

    def load(self) -> Cursor:
        if (stored := self._read()) is None:
            return Cursor()
        header, _, content = stored.partition(b"\n")
        try:
            saved = orjson.loads(header)
            if saved["version"] > VERSION:
                raise StoreError(
                    f"{self._path} has format {saved['version']}, and this crawld reads up to "
                    f"{VERSION}: upgrade it"
                )
            cursor = Cursor(**saved["cursor"])
            if saved["parcel"]:
                cursor.parcel = Parcel(**saved["parcel"] | {"content": content})
        except (ValueError, TypeError, KeyError):
            raise StoreError(
                f"{self._path} is damaged; delete it to have all kept items delivered again"
            ) from None
        return cursor

    def save(self, cursor: Cursor) -> None:
        parcel = cursor.parcel
        saved = {"version": VERSION, "cursor": replace(cursor, parcel=None), "parcel": parcel}
        header = orjson.dumps(saved, default=lambda content: None)
        self._write(header + b"\n" + (parcel.content if parcel else b""))

    def _read(self) -> bytes | None:
        try:
            return self._path.read_bytes()
        except FileNotFoundError:
            return None

    def _write(self, content: bytes) -> None:
        replace_file(self._path, content)
