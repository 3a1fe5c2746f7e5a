"""Appends to files that are as safe as the transaction that orders them.

Bytes go into state.db, then into the file, and leave state.db once the file has been synced and
its new size recorded. Recovery writes what is left from that size on, which is harmless to repeat.
"""

import os
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from crawld.exceptions import StoreError
from crawld.store.layout import DATABASE, SEEN, make_directory, sync_directory
from crawld.store.sqlite.schema import Connection

SYNC_SECONDS = 1.0
SYNC_BYTES = 4 * 2**20
_EDGE_BYTES = 4096
_PIECE_BYTES = 4 * 2**20  # bytes are copied on their way to SQLite and to a file
_NOT_OURS = "changed"  # a stamp that matches no file


@dataclass(slots=True)
class _File:
    """An open file, with the committed bytes that have not been synced to it."""

    descriptor: int
    synced: int  # its size when it was last synced
    unsynced: bytearray = field(default_factory=bytearray)
    written: int = 0  # how much of `unsynced`

    @property
    def end(self) -> int:
        return self.synced + len(self.unsynced)


class Journal:
    """Keeps a job's files of lines in step with state.db. Paths are from the job's directory."""

    def __init__(self, db: Connection, directory: Path) -> None:
        self._db = db
        self._directory = directory
        self._database = (directory / DATABASE).stat()
        self._files: dict[str, _File] = {}
        self._last_sync = time.monotonic()
        self._disturbed: set[str] = set()
        self._seen_was_deleted = False
        self.warnings: list[str] = []

    def recover(self) -> None:
        """Finishes the appends that were committed."""
        for path, size in self._db.execute("SELECT path, size FROM files").fetchall():
            tail = self.tail(path)
            if path in self._files or not (tail or (self._directory / path).parent.is_dir()):
                continue
            file = self._files[path] = _File(self._open(path), size)
            found = os.fstat(file.descriptor).st_size
            if size <= found <= size + len(tail):
                file.unsynced += tail
            else:
                written = found > size and os.pread(file.descriptor, len(tail), size) == tail
                self._adopt(path, b"" if written else tail)
        self.sync()

    def tail(self, path: str) -> bytes:
        """The committed bytes that the file may not have."""
        rows = self._db.execute("SELECT content FROM tails WHERE path = ? ORDER BY id", (path,))
        return b"".join(content for (content,) in rows)

    def compare(self, path: str) -> tuple[bool, bool]:
        """Before recovery: whether a file begins as we left it, and whether all of it is ours."""
        row = self._db.execute("SELECT size, stamp FROM files WHERE path = ?", (path,)).fetchone()
        if row is None or not (self._directory / path).exists():
            return False, False
        size, stamp = row
        tail = self.tail(path)
        with (self._directory / path).open("rb") as file:
            edge, inode, modified = _stamp(file.fileno(), size).split()
            if edge != stamp.split()[0]:
                return False, False
            file.seek(size)
            # A power cut may leave zeros where unsynced bytes were.
            pieces = file.read(len(tail) + 1).split(b"\0")
        ours = _fit(pieces, tail) and inode == stamp.split()[1]
        return True, ours and (bool(tail) or modified == stamp.split()[2])

    def track(self, path: str, pending: bytes = b"") -> None:
        """Takes a file as it is now, and appends `pending`. Call it outside a transaction."""
        self._release(path)
        file = _File(self._open(path), 0)
        try:
            file.synced = os.fstat(file.descriptor).st_size
            if file.synced and os.pread(file.descriptor, 1, file.synced - 1) != b"\n":
                pending = b"\n" + pending
            os.fsync(file.descriptor)
            with self._db.transaction():
                self._note_synced(path, file)
                self._keep(path, pending)
        except BaseException:
            os.close(file.descriptor)
            raise
        file.unsynced += pending
        self._files[path] = file

    def retain(self, paths: set[str]) -> None:
        """Stops looking after all other files. They must have been synced."""
        for (path,) in self._db.execute("SELECT path FROM files").fetchall():
            if path not in paths:
                self._release(path)
                self._db.execute("DELETE FROM files WHERE path = ?", (path,))

    def prepare(self, paths: list[str]) -> None:
        """Before a transaction: catches up, and notices what else has touched these files."""
        self._check_database()
        for path in paths:
            if path not in self._files:
                self.track(path)
        for path, file in list(self._files.items()):
            if not self._is_as_left(path, file):
                self._adopt(path, bytes(file.unsynced[file.written :]))
        self.write()

    def order(self, appends: dict[str, bytes]) -> None:
        """In the transaction."""
        for path, content in appends.items():
            self._keep(path, content)

    def append(self, appends: dict[str, bytes], *, sync: bool) -> None:
        """After the transaction. If this raises, a later call or recovery finishes the work."""
        for path, content in appends.items():
            self._files[path].unsynced += content
        self.write()
        unsynced = sum(len(file.unsynced) for file in self._files.values())
        if sync or unsynced > SYNC_BYTES or time.monotonic() - self._last_sync > SYNC_SECONDS:
            self.sync()

    def write(self) -> None:
        for file in self._files.values():
            while file.written < len(file.unsynced):
                content = file.unsynced[file.written : file.written + _PIECE_BYTES]
                file.written += os.pwrite(file.descriptor, content, file.synced + file.written)

    def sync(self) -> None:
        self.write()
        behind = {path: file for path, file in self._files.items() if file.unsynced}
        for file in behind.values():
            try:
                os.fsync(file.descriptor)
            except OSError:
                # The kernel may have dropped the bytes, and would call a second fsync a success.
                file.written = 0
                raise
        if behind:
            with self._db.transaction():
                for path, file in behind.items():
                    self._note_synced(path, file)
        for file in behind.values():
            file.synced, file.unsynced, file.written = file.end, bytearray(), 0
        self._last_sync = time.monotonic()

    def close(self) -> None:
        for path in list(self._files):
            self._release(path)

    def _check_database(self) -> None:
        """Commits to a deleted database would be lost, and would put its files back in part."""
        path = self._directory / DATABASE
        with suppress(FileNotFoundError):
            if os.path.samestat(path.stat(), self._database):
                return
        if self._seen_was_deleted and not path.exists():
            # Alone, the part that was written since would make queued pages count as done.
            (self._directory / SEEN).unlink(missing_ok=True)
        raise StoreError(f"{path} was deleted or replaced while the run was open")

    def _is_as_left(self, path: str, file: _File) -> bool:
        try:
            found = (self._directory / path).stat()
        except FileNotFoundError:
            return False
        fits = file.synced + file.written <= found.st_size <= file.end
        return fits and os.path.samestat(found, os.fstat(file.descriptor))

    def _adopt(self, path: str, pending: bytes) -> None:
        old = self._files.pop(path)
        self._disturbed.add(path)
        self._seen_was_deleted |= path == SEEN and not (self._directory / path).exists()
        try:
            self.track(path, pending)
        except BaseException:
            self._files[path] = old
            raise
        os.close(old.descriptor)
        size = self._files[path].synced
        change = "shortened" if size < old.synced + old.written else "changed"
        self.warnings.append(
            f"{self._directory / path} was {change} by something else: it has {size} bytes, "
            f"not {old.synced + old.written}. It is not refilled; new lines go at its end"
        )

    def _open(self, path: str) -> int:
        location = self._directory / path
        make_directory(location.parent)
        if not location.exists():
            location.touch()
        sync_directory(location.parent)
        return os.open(location, os.O_RDWR)

    def _release(self, path: str) -> None:
        if file := self._files.pop(path, None):
            os.close(file.descriptor)

    def _keep(self, path: str, content: bytes) -> None:
        for start in range(0, len(content), _PIECE_BYTES):
            piece = content[start : start + _PIECE_BYTES]
            self._db.execute("INSERT INTO tails (path, content) VALUES (?, ?)", (path, piece))

    def _note_synced(self, path: str, file: _File) -> None:
        stamp = _NOT_OURS if path in self._disturbed else _stamp(file.descriptor, file.end)
        self._db.execute("REPLACE INTO files VALUES (?, ?, ?)", (path, file.end, stamp))
        self._db.execute("DELETE FROM tails WHERE path = ?", (path,))


def _stamp(descriptor: int, size: int) -> str:
    """Enough to tell that a file was edited, without reading millions of lines at each start."""
    edge = min(size, _EDGE_BYTES)
    status = os.fstat(descriptor)
    checksum = zlib.crc32(os.pread(descriptor, edge, size - edge))
    return f"{checksum} {status.st_ino} {status.st_mtime_ns}"


def _fit(pieces: list[bytes], whole: bytes) -> bool:
    """Whether pieces, each one byte after the last, are in their places in `whole`."""
    position = 0
    for piece in pieces:
        if not whole.startswith(piece, position):
            return False
        position += len(piece) + 1
    return True
