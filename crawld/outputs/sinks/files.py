"""Files that are appended to exactly once, whatever is killed and whoever else touches them."""

import fcntl
import os
import shutil
import stat
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from crawld.outputs.cursor import Batch
from crawld.outputs.sinks.base import Checkpoint, OutputError, Sink
from crawld.store.layout import make_directory, sync_directory

_EDGE_BYTES = 4096
_PIECE_BYTES = 2**20
_LOCK_SECONDS = 2.0


class OpenFile:
    """A regular file, made if need be, and locked against other jobs that write to it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = _open_locked(path)

    @property
    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def read(self, start: int, length: int) -> bytes:
        return os.pread(self._descriptor, length, start)

    def reader(self) -> BinaryIO:
        return self.path.open("rb")

    def pieces(self) -> Iterator[bytes]:
        with self.reader() as reader:
            while piece := reader.read(_PIECE_BYTES):
                yield piece

    def before(self, position: int) -> bytes:
        length = min(position, _EDGE_BYTES)
        return self.read(position - length, length)

    def end_with(self, position: int, content: bytes) -> None:
        """Makes `content` all that follows `position`."""
        rest = memoryview(content)
        while rest:
            written = os.pwrite(self._descriptor, rest, position)
            position, rest = position + written, rest[written:]
        os.ftruncate(self._descriptor, position)

    def sync(self) -> None:
        os.fsync(self._descriptor)

    def rewrite(self, pieces: Iterable[bytes]) -> None:
        """Replaces the whole file in one step."""
        draft = self.path.with_name(f".{self.path.name}.new")
        descriptor = _open_locked(draft)
        try:
            shutil.copymode(self.path, draft)
            with open(descriptor, "wb", closefd=False) as file:
                file.truncate()
                file.writelines(pieces)
            os.fsync(descriptor)
            draft.replace(self.path)
            descriptor, self._descriptor = self._descriptor, descriptor
            sync_directory(self.path.parent)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
        finally:
            os.close(descriptor)

    def close(self) -> None:
        os.close(self._descriptor)


def _open_locked(path: Path) -> int:
    give_up = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < give_up:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NONBLOCK, 0o666)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise OutputError(f"{path} is not a regular file")
            with suppress(BlockingIOError, FileNotFoundError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.path.samestat(status, path.stat()):  # else it was replaced meanwhile
                    if not status.st_size:
                        sync_directory(path.parent)
                    return descriptor
        except BaseException:
            os.close(descriptor)
            raise
        os.close(descriptor)
        time.sleep(0.02)
    raise OutputError(f"{path} is locked by another program")


class FileSink(Sink):
    """Notes where a batch will go before writing it, so a second try overwrites the first."""

    closer = b""  # what follows the last record

    def prepare(self, file: OpenFile, batch: Batch) -> None:
        """Readies the file for a batch, in steps that are harmless to repeat."""

    def end_of(self, file: OpenFile) -> int:
        """Where the next record goes."""
        return file.size

    def open_end(self, tail: bytes, path: Path) -> bytes:
        """The last bytes of a file, made ready for another record to follow."""
        return tail + line_break_after(tail, b"\n")

    def render(self, batch: Batch, before: bytes) -> bytes:
        """The same bytes each time. `before` is the last of those that they will follow."""
        raise NotImplementedError

    def write(self, batch: Batch, checkpoint: Checkpoint) -> None:
        with self._open(batch) as file:
            self.write_to(file, batch, checkpoint)

    def write_to(self, file: OpenFile, batch: Batch, checkpoint: Checkpoint) -> None:
        if batch.replaces and not batch.position:
            file.end_with(0, b"")
        self.prepare(file, batch)
        content = self._begun(file, batch)
        if content is None:
            start = self.end_of(file)
            before = file.before(start)
            content = self.render(batch, before)
            batch.position = {"start": start, "edge": zlib.crc32(before)}
            checkpoint()
        start = batch.position["start"]
        is_closed = file.before(file.size).endswith(self.closer)
        if is_closed and file.read(start, len(content)) == content:
            file.sync()
            return
        try:
            file.end_with(start, content + self.closer)
            file.sync()
        except OSError:
            with suppress(OSError):  # a full disk should not leave half a record
                file.end_with(start, self.closer)
            raise

    def _begun(self, file: OpenFile, batch: Batch) -> bytes | None:
        """The batch's bytes, if its place was noted and nothing else has been put there."""
        start = batch.position.get("start")
        if start is None or start > file.size:
            return None
        before = file.before(start)
        if zlib.crc32(before) != batch.position["edge"]:
            return None
        content = self.render(batch, before)
        if file.read(start, len(content)) == content:
            return content
        whole, skip = content + self.closer, len(self.closer)
        found = file.read(start, len(whole) + 1)
        # A power cut may leave zeros where unsynced bytes were.
        pairs = zip(found[skip:], whole[skip:], strict=False)
        is_torn = len(found) <= len(whole) and all(byte in (0, ours) for byte, ours in pairs)
        return content if is_torn else None

    @contextmanager
    def _open(self, batch: Batch) -> Iterator[OpenFile]:
        path = Path(os.path.realpath(self.path(batch.run, batch.started)))
        make_directory(path.parent)
        file = OpenFile(path)
        try:
            yield file
        finally:
            file.close()


def line_break_after(before: bytes, line_break: bytes) -> bytes:
    """An editor may have saved the file without its last line break."""
    return line_break if before and not before.endswith(b"\n") else b""


class JsonLines(FileSink):
    """The lines of items.jsonl, as they are."""

    def render(self, batch: Batch, before: bytes) -> bytes:
        return line_break_after(before, b"\n") + batch.content


class JsonArray(FileSink):
    """A whole array after every batch: the next one is written over its closing bracket."""

    closer = b"\n]\n"

    def prepare(self, file: OpenFile, batch: Batch) -> None:
        if not file.size:
            file.rewrite([b"[", self.closer])

    def end_of(self, file: OpenFile) -> int:
        size = file.size
        tail = file.before(size)
        return size - len(tail) + len(self.open_end(tail, file.path))

    def open_end(self, tail: bytes, path: Path) -> bytes:
        if not tail.rstrip().endswith(b"]"):
            raise OutputError(f"{path} is not a JSON array; mend it or move it away")
        return tail.rstrip()[:-1].rstrip()

    def render(self, batch: Batch, before: bytes) -> bytes:
        members = b"".join(b",\n" + line for line in batch.lines)
        return members[1:] if before.endswith(b"[") else members
