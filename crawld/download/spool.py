"""Large bodies go to disk as they arrive, so that a transfer holds little memory.

Their files have no name. So nothing is left to clear up, however the process ends.
"""

import os
import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from twisted.internet.defer import Deferred

from crawld.download.decoding import decoded
from crawld.http.response import Response
from crawld.util.clock import Reactor
from crawld.util.threads import BlockingThread

# A transfer keeps at most this much of its body in memory.
PIECE = 2**20
# While more than this waits to be written, nothing is read from the network.
MAX_BACKLOG = 16 * 2**20
# The key in a request's `meta` for a FileTarget.
FILE_TARGET = "_file_target"

Answer = TypeVar("Answer")


class Spooler:
    """Writes a job's spools, on a thread that starts with the first of them."""

    def __init__(self, reactor: Reactor, directory: Path, hold: Callable[[bool], None]) -> None:
        self.directory = directory
        self._reactor = reactor
        self._hold = hold
        self._thread: BlockingThread | None = None
        self._backlog = 0

    def call(self, function: Callable[..., Answer], *arguments: Any) -> Deferred[Answer]:
        self._thread = self._thread or BlockingThread(self._reactor, "spool")
        return self._thread.call(function, *arguments)

    def write_behind(self, write: Callable[[bytes], None], piece: bytes) -> None:
        size = len(piece)
        self._add_backlog(size)
        self.call(write, piece).addBoth(lambda _: self._add_backlog(-size))

    def close(self) -> None:
        if self._thread:
            self._thread.stop()
            self._thread = None

    def _add_backlog(self, size: int) -> None:
        self._backlog += size
        self._hold(self._backlog > MAX_BACKLOG)


class Spool:
    """One body on disk, until the last reference to it goes.

    A write that fails is reported, as OSError, by whatever reads the body.
    """

    def __init__(self, spooler: Spooler) -> None:
        self._spooler = spooler
        self._descriptor = -1
        self._error: OSError | None = None
        self.size = 0

    def append(self, piece: bytes) -> None:
        self.size += len(piece)
        self._spooler.write_behind(self._write, piece)

    def read(self, most: int | None = None) -> Deferred[bytes]:
        return self._spooler.call(self._read, 0, min(most or self.size, self.size))

    async def decode(self, content_encoding: bytes, max_size: int) -> "Spool":
        """Another spool, without the codings. Raises DownloadError."""
        plain, pieces = Spool(self._spooler), decoded(self.pieces(), content_encoding, max_size)

        def step() -> bool:
            if (piece := next(pieces, None)) is not None:
                plain.size += len(piece)
                plain._write(piece)
            return piece is not None

        try:
            while await self._spooler.call(step):  # a piece at a time, between other spools' writes
                pass
        finally:
            self.size = max(self.size, plain.size)  # what `check_room` has to find
        return plain

    def check_room(self) -> Deferred[None]:
        """Drops the body, and fails with OSError unless one of its size could be written now."""

        def allocate() -> None:
            if self._descriptor >= 0:
                os.ftruncate(self._descriptor, 0)
            with tempfile.TemporaryFile(dir=self._spooler.directory) as file:
                os.posix_fallocate(file.fileno(), 0, self.size + PIECE)

        return self._spooler.call(allocate)

    # These block.

    def pieces(self) -> Iterator[bytes]:
        for start in range(0, self.size, PIECE):
            yield self._read(start, min(PIECE, self.size - start))

    def link(self, path: Path) -> bool:
        """Gives the file a name, once it is safe on disk. False if the file system cannot."""
        os.fsync(self._descriptor)
        # Python follows the symbolic link in /proc only if it is given a directory.
        descriptors = os.open("/proc/self/fd", os.O_RDONLY)
        try:
            os.link(str(self._descriptor), path, src_dir_fd=descriptors)
        except OSError:
            return False
        finally:
            os.close(descriptors)
        return True

    def _read(self, start: int, size: int) -> bytes:
        if self._error:
            raise OSError(self._error.errno, self._error.strerror)
        if not size:
            return b""
        with open(self._descriptor, "rb", closefd=False) as file:
            file.seek(start)
            return file.read(size)

    def _write(self, piece: bytes) -> None:
        if self._error:
            return
        try:
            if self._descriptor < 0:
                self._descriptor = _unnamed_file(self._spooler.directory)
                weakref.finalize(self, os.close, self._descriptor)
            with open(self._descriptor, "ab", closefd=False) as file:
                file.write(piece)
        except OSError as error:
            self._error = OSError(error.errno, error.strerror)
            if self._descriptor >= 0:
                os.ftruncate(self._descriptor, 0)  # the job's state needs the room more


def _unnamed_file(directory: Path) -> int:
    try:
        return os.open(directory, os.O_TMPFILE | os.O_RDWR, 0o666)
    except OSError:  # not every file system has these; tempfile's can never be given a name
        with tempfile.TemporaryFile(dir=directory) as file:
            return os.dup(file.fileno())


class SpooledResponse(Response):
    """What the downloader gives for a large body. Middlewares and spiders never see one."""

    spool: Spool

    def with_body(self, body: bytes) -> Response:
        about: dict[str, Any] = {"ip_address": self.ip_address, "protocol": self.protocol}
        return Response(self.url, self.status, self.headers, body, self.request, **about)


@dataclass(slots=True)
class FileTarget:
    """Asks that a large body stay on disk. The response's `body` is then only its start."""

    spool: Spool | None = None  # the whole body, decoded, if it did stay there
