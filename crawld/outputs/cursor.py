"""How far an output has got: one small file for each, replaced atomically.

A batch is written here before it has any effect outside, and stays until it has arrived. So what
is sent after a crash is the same batch, which each kind of output knows how to take twice.

On a full disk no new file can be written, yet only a cursor that moves lets old runs be removed.
The file's first line is then overwritten in place, and says where the batch can be read again.
"""

import errno
import fcntl
import os
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import orjson

from crawld.exceptions import StoreError
from crawld.store.layout import CURSORS, make_directory, replace_file

VERSION = 1
_SECTOR_BYTES = 512  # a disk writes so much whole, or not at all


@dataclass(slots=True)
class Batch:
    """Some lines of one run, each a JSON object."""

    key: str
    output: str  # its id
    run: int
    content: bytes
    replaces: bool = False  # what the destination holds is to be dropped first
    # Where in its file it goes, which a second try after a crash has to know.
    position: dict[str, Any] = field(default_factory=dict)
    started: float = 0  # when its run began; set only for a path that has {today}
    follows: str | None = None  # the key of the batch before it

    @property
    def lines(self) -> list[bytes]:
        return self.content.splitlines()

    @property
    def items(self) -> list[dict[str, Any]]:
        return [orjson.loads(line) for line in self.lines]


@dataclass(slots=True)
class BatchStub:
    """A batch without its content, which is still in the run's file."""

    key: str
    position: dict[str, Any]
    size: int  # of the lines from which it was made
    checksum: int  # of its content


@dataclass(slots=True)
class Cursor:
    """A place in the lines of a job's runs, with the batch that is being delivered from there."""

    run: int = 1
    offset: int = 0  # what lies before it has arrived, or is in `batch`
    head: int = 0  # a checksum of the run's first line, which shows if its file was emptied
    served: int = 0  # the last run of which a batch has arrived
    last: str | None = None  # the key of that batch, if the output gives receipts
    batch: Batch | None = None
    batch_start: int | None = None  # the offset from which `batch` was read
    stub: BatchStub | None = None  # of the batch that begins at `offset`


class CursorFile:
    """Stores one output's cursor in the job's directory. Its calls block."""

    def __init__(self, job_directory: Path, name: str) -> None:
        self.name = name
        self._path = job_directory / CURSORS / name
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

    def create(self, cursor: Cursor) -> None:
        """Gives the cursor its place on the disk, while there is room."""
        if self._read() is None:
            self.save(cursor)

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
            cursor.batch_start, cursor.last = saved.get("parcel_start"), saved.get("last")
            if stub := saved.get("outline"):
                cursor.stub = BatchStub(position=stub.pop("memo"), **stub)
            if batch := saved["parcel"]:
                cursor.batch = Batch(position=batch.pop("memo"), **batch | {"content": content})
        except (ValueError, TypeError, KeyError):
            raise StoreError(
                f"{self._path} is damaged; delete it to have all kept items delivered again"
            ) from None
        return cursor

    def save(self, cursor: Cursor) -> None:
        batch, start = cursor.batch, cursor.batch_start
        try:
            self._write(_header(cursor) + (batch.content if batch else b""))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            if batch and start is None:
                if self.load() == cursor:
                    return
                raise
            if batch and start is not None:
                size, checksum = cursor.offset - start, zlib.crc32(batch.content)
                stub = BatchStub(batch.key, batch.position, size, checksum)
                cursor = replace(cursor, offset=start, batch=None, stub=stub)
            if len(header := _header(cursor)) > _SECTOR_BYTES or not self._path.exists():
                raise
            self._overwrite(header)

    def _overwrite(self, header: bytes) -> None:
        """What follows the first line is not read, as long as that names no batch."""
        with self._path.open("r+b", buffering=0) as file:
            file.write(header)
            os.fsync(file.fileno())

    def _read(self) -> bytes | None:
        try:
            return self._path.read_bytes()
        except FileNotFoundError:
            return None

    def _write(self, content: bytes) -> None:
        replace_file(self._path, content)


def _header(cursor: Cursor) -> bytes:
    """The stored format calls a batch "parcel", its stub "outline" and its position "memo"."""
    saved = {
        "version": VERSION,
        "cursor": {name: getattr(cursor, name) for name in ("run", "offset", "head", "served")},
        "last": cursor.last,
        "parcel": cursor.batch and _stored(cursor.batch, "key", "output", "run", "replaces"),
        "parcel_start": cursor.batch_start if cursor.batch else None,
        "outline": cursor.stub and _stored(cursor.stub, "key", "size", "checksum"),
    }
    return orjson.dumps(saved) + b"\n"


def _stored(batch: Batch | BatchStub, *names: str) -> dict[str, Any]:
    return {name: getattr(batch, name) for name in names} | {"memo": batch.position}
