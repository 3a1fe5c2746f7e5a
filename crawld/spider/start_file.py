"""A run's own copy of `start_file`, so that it reads one version however the file is rewritten."""

from __future__ import annotations

import errno
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal, NamedTuple

from crawld import signals
from crawld.store import layout
from crawld.util.clock import sleep
from crawld.util.threads import BlockingThread

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

# How long a file must have stood unchanged; longer if it is empty or ends in mid-line.
SETTLE_SECONDS = 0.5
UNFINISHED_SETTLE_SECONDS = 2.0
# After this long, a file that still changes is taken to be one that is appended to all day.
LONGEST_WAIT_SECONDS = 60.0
RETRY_SECONDS = 2.0
_PIECE_BYTES = 2**20


class _Look(NamedTuple):
    """A file's size and age at one moment, to tell whether it has changed since."""

    stamp: tuple[int, ...]  # differs once it has been written to
    wait: float  # seconds until it has been unchanged for long enough


class StartFile:
    """The list, read from a copy that is made when its run first opens."""

    def __init__(self, crawler: Crawler, path: Path) -> None:
        self._crawler = crawler
        self._path = path
        self._copies = crawler.directory / layout.START_FILE_COPIES
        self._source = path
        self._error: OSError | None = None
        crawler.signals.connect(self._take_copy, signals.spider_opened)
        crawler.signals.connect(self._remove_copy, signals.spider_closed)

    def __str__(self) -> str:
        return str(self._path)

    def open(self, mode: Literal["rb"], /) -> BinaryIO:
        if self._error:
            raise self._error
        return self._source.open(mode)

    async def _take_copy(self) -> None:
        crawler = self._crawler
        # A run whose job file has been edited begins its sources again, as they are now.
        copy = self._source = self._copies / f"{crawler.run.number}-{crawler.settings.crawl_hash}"
        worker, was_full = crawler._start_thread(), False
        try:
            while not (await worker.call(copy.exists) or self._is_given_up()):
                try:
                    await self._copy_when_settled(worker, copy)
                except OSError as error:
                    if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                        raise
                    if not was_full:
                        crawler.log.error("No room in %s for a copy of start_file", self._copies)
                    was_full = True
                    await sleep(crawler.reactor, RETRY_SECONDS)
        except OSError as error:
            self._error = error  # for the reader, which fails the run
        finally:
            worker.stop()

    def _is_given_up(self) -> bool:
        return self._crawler.internals.stopping

    async def _copy_when_settled(self, worker: BlockingThread, copy: Path) -> None:
        reactor = self._crawler.reactor
        give_up = reactor.seconds() + LONGEST_WAIT_SECONDS
        while reactor.seconds() < give_up:
            look = await worker.call(_look_at, self._path)
            await sleep(reactor, look.wait)
            if self._is_given_up() or await worker.call(_copy, self._path, copy, look):
                return
        self._crawler.log.warning("%s keeps changing; this run takes its lines so far", self._path)
        if not await worker.call(_copy, self._path, copy, None):
            raise OSError(errno.EBUSY, "it keeps changing; write another file, and rename it")

    async def _remove_copy(self, reason: str) -> None:
        if reason not in ("shutdown", "stopped"):
            worker = self._crawler._start_thread()
            await worker.call(shutil.rmtree, self._copies, True)
            worker.stop()


def _look_at(path: Path) -> _Look:
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        end = os.pread(file.fileno(), 4, max(0, status.st_size - 4)).rstrip(b"\0")
    needed = SETTLE_SECONDS if end.endswith((b"\n", b"\r")) else UNFINISHED_SETTLE_SECONDS
    age = max(0, time.time() - status.st_mtime)
    return _Look((status.st_ino, status.st_size, status.st_mtime_ns), max(0, needed - age))


def _copy(path: Path, copy: Path, look: _Look | None) -> bool:
    """False if the file has changed since `look`. With no `look`, it is allowed to grow."""
    if look and _look_at(path).stamp != look.stamp:
        return False
    shutil.rmtree(copy.parent, ignore_errors=True)
    layout.make_directory(copy.parent)
    copy.parent.chmod(0o700)  # its URLs may hold passwords
    draft = copy.with_suffix(".new")
    try:
        shutil.copyfile(path, draft)
        with draft.open("r+b") as file:
            if not (_look_at(path).stamp == look.stamp if look else _cut_to_lines(file, path)):
                return False
            os.fsync(file.fileno())
        draft.replace(copy)
        layout.sync_directory(copy.parent)
    finally:
        with suppress(OSError):
            draft.unlink()
    return True


def _cut_to_lines(draft: BinaryIO, path: Path) -> bool:
    """Drops an unfinished last line. False if the file no longer begins as the draft does."""
    end = 0
    with path.open("rb") as file:
        while piece := draft.read(_PIECE_BYTES):
            if file.read(len(piece)) != piece:
                return False
            if b"\n" in piece:
                end = draft.tell() - len(piece) + piece.rindex(b"\n") + 1
    draft.truncate(end)
    return True
