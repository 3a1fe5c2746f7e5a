"""Item files whose name ends in .gz.

A gzip file may hold many members, which readers join. Each batch is one, and the file ends with
one more, the closer, that the next batch is written over. So the file is whole after each batch.
"""

import gzip
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO, cast

from crawld.outputs.cursor import Batch
from crawld.outputs.sinks.base import Checkpoint, OutputError
from crawld.outputs.sinks.files import FileSink, OpenFile

_GZIP = 16 + zlib.MAX_WBITS
_MAGIC = b"\x1f\x8b"
# The time in this header, one second into 1970, tells the members that were appended from others.
_HEADER = _MAGIC + b"\x08\x00\x01\x00\x00\x00\x00\xff"
_STEP_BYTES = 16 * 2**10
_TAIL_BYTES = 4096


def compress(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """One gzip member."""
    compressor = zlib.compressobj(wbits=_GZIP)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()


def _member(content: bytes, level: int = zlib.Z_DEFAULT_COMPRESSION) -> bytes:
    trailer = struct.pack("<II", zlib.crc32(content), len(content) % 2**32)
    return _HEADER + zlib.compress(content, level, -zlib.MAX_WBITS) + trailer


# At level 0, every version of zlib gives the same bytes.
_EMPTY_ARRAY = _member(b"[", 0)
_NOTHING = _member(b"", 0)


class Compressed(FileSink):
    """Compresses what another sink would write."""

    def __init__(self, plain: FileSink) -> None:
        super().__init__(plain.output, plain.job, plain.job_directory, plain.reactor)
        self._plain = plain
        self.closer = _member(plain.closer, 0)

    def write_to(self, file: OpenFile, batch: Batch, checkpoint: Checkpoint) -> None:
        if batch.position and not batch.position.get("gzip") and _is_plain(file):
            # Its place was noted in the plain file, so it is finished there, to be there once.
            self._plain.write_to(file, batch, checkpoint)
            return

        def checkpoint_in_gzip() -> None:
            batch.position["gzip"] = True
            checkpoint()

        super().write_to(file, batch, checkpoint_in_gzip)

    def prepare(self, file: OpenFile, batch: Batch) -> None:
        content = _Content(file, self._plain, self.closer)
        try:
            is_ready = self._is_closed(file, file.size) or self._mend(file)
            self._plain.prepare(content, batch)
            if not (is_ready or self._is_closed(file, file.size)):
                content.rewrite(content.pieces())  # it is plain, or another program compressed it
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise _damaged(file) from None

    def end_of(self, file: OpenFile) -> int:
        return file.size - len(self.closer)

    def render(self, batch: Batch, before: bytes) -> bytes:
        records = self._plain.render(batch, b"[" if before.endswith(_EMPTY_ARRAY) else b"\n")
        return _member(records) if records else b""

    def _is_closed(self, file: OpenFile, end: int) -> bool:
        return file.before(end).endswith(self.closer)

    def _mend(self, file: OpenFile) -> bool:
        """Cuts off a batch that a crash has torn. False if the file's end is not crawld's."""
        if not file.size or _is_plain(file):
            return False
        last = end = 0
        for position in _member_ends(file):
            last, end = end, position
        is_ours = end > 0 and file.read(last, len(_HEADER)) == _HEADER
        if end < file.size and not (is_ours and self._is_one_batch(file, end)):
            raise _damaged(file)
        if is_ours:
            file.end_with(end, b"" if self._is_closed(file, end) else self.closer)
        return is_ours

    def _is_one_batch(self, file: OpenFile, start: int) -> bool:
        """Whether what follows holds no further member, which would be lost with it."""
        rest = file.read(start, 64 * self.batch_bytes)
        pairs = zip(rest, _HEADER, strict=False)
        begins_right = all(byte in (0, ours) for byte, ours in pairs)  # a power cut leaves zeros
        others = rest[1:].replace(self.closer, b"")
        return begins_right and _HEADER not in others and start + len(rest) == file.size


class _Content(OpenFile):
    """What a compressed file holds, for a sink that reads or rewrites it as a whole."""

    def __init__(self, file: OpenFile, plain: FileSink, closer: bytes) -> None:
        self.path = file.path
        self._file = file
        self._plain = plain
        self._closer = closer

    @property
    def size(self) -> int:
        """0 if it holds nothing, else 1."""
        with self.reader() as reader:
            return len(reader.read(1))

    def reader(self) -> BinaryIO:
        if _is_plain(self._file):
            return self._file.reader()
        return cast(BinaryIO, gzip.GzipFile(self.path))

    def rewrite(self, pieces: Iterable[bytes]) -> None:
        self._file.rewrite(self._members(pieces))

    def _members(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        compressor, tail = zlib.compressobj(wbits=_GZIP), b""
        for piece in pieces:
            tail += piece
            if len(tail) > 2 * _TAIL_BYTES:
                yield compressor.compress(tail[:-_TAIL_BYTES])
                tail = tail[-_TAIL_BYTES:]
        tail = self._plain.open_end(tail, self.path)
        yield compressor.compress(tail.removesuffix(b"[")) + compressor.flush()
        # So the closer always follows a member of crawld's, by which a torn end is known.
        yield (_EMPTY_ARRAY if tail.endswith(b"[") else _NOTHING) + self._closer


def _is_plain(file: OpenFile) -> bool:
    return file.read(0, len(_MAGIC)) not in (_MAGIC, b"")


def _member_ends(file: OpenFile) -> Iterator[int]:
    """Where each member ends, up to the first that is not whole."""
    position, member = 0, zlib.decompressobj(_GZIP)
    while piece := file.read(position, _STEP_BYTES):
        try:
            member.decompress(piece)
        except zlib.error:
            return
        position += len(piece) - len(member.unused_data)
        if member.eof:
            yield position
            member = zlib.decompressobj(_GZIP)


def _damaged(file: OpenFile) -> OutputError:
    return OutputError(f"{file.path} is not a whole gzip file; mend it or move it away")
