"""Moves one output's cursor through the committed lines of every run."""

import logging
import uuid
import zlib
from bisect import bisect_right
from collections.abc import Awaitable, Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import orjson

from crawld.config import Job
from crawld.config.results import Output
from crawld.exceptions import describe
from crawld.outputs.archive import Archive
from crawld.outputs.cursor import Batch, Cursor
from crawld.outputs.destinations import RunFile, is_gzip_name
from crawld.outputs.sinks.base import OutputError, Sink
from crawld.outputs.sinks.csv import Csv
from crawld.outputs.sinks.files import FileSink, JsonArray, JsonLines
from crawld.outputs.sinks.sqlite import SqliteTable
from crawld.outputs.sinks.webhook import Webhook
from crawld.util.clock import Reactor
from crawld.util.threads import BlockingThread

# As `Engine.read`: run, file name, offset, size.
Read: TypeAlias = Callable[[int, str, int, int], Awaitable[bytes]]

# Steps through runs that give no batch are saved this often, so that a stop does not undo them.
_STEPS_PER_SAVE = 500

_SINKS: dict[str, type[Sink]] = {
    "jsonl": JsonLines,
    "json": JsonArray,
    "csv": Csv,
    "sqlite": SqliteTable,
    "webhook": Webhook,
}


class Busy(OutputError):
    """Someone else is feeding the output."""


def make_sink(output: Output, job: Job, job_directory: Path, reactor: Reactor) -> Sink:
    if output.format == "warc":
        from crawld.outputs.sinks.warc import Warc

        return Warc(output, job, job_directory, reactor)
    sink = _SINKS[output.format](output, job, job_directory, reactor)
    if isinstance(sink, FileSink) and is_gzip_name(output.path):
        from crawld.outputs.sinks.compressed import Compressed

        return Compressed(sink)
    return sink


def explain(error: Exception) -> str:
    if isinstance(error, FileExistsError):  # from making the directories above it
        return f"{error.filename} is in the way: it is not a directory"
    if isinstance(error, OSError) and error.strerror:
        return f"cannot write {error.filename or 'it'}: {error.strerror}"
    return describe(error)


class Feed:
    """It keeps nothing in memory between rounds, so any process may do the next."""

    def __init__(
        self,
        archive: Archive,
        name: str,
        sink: Sink,
        read: Read,
        thread: BlockingThread,
        log: logging.Logger,
    ) -> None:
        self.reached = 0  # the run that the stored cursor was last seen in
        self._archive = archive
        self._file = archive.cursor(name)
        self._kept_runs: list[int] | None = None  # looked up once in a round, if at all
        self._sink = sink
        self._read = read
        self._thread = thread
        self._log = log
        self._one_run = isinstance(sink.output, RunFile)
        self._closed = False

    async def catch_up(
        self, latest: int, arrived: Callable[[], None], *, live: bool, final: bool
    ) -> None:
        """Delivers all there is, or raises. `arrived` is called after each batch.

        `live`: the latest run is open in this process. `final`: it will give no more for now.
        """
        try:
            if not await self._thread.call(self._file.acquire):
                raise Busy("another delivery to it is under way")
            saved = await self._thread.call(self._load)
            cursor = await self._starting_point(replace(saved), latest, live=live)
            steps = 0
            while not self._closed:
                if cursor.batch is None and not await self._pack(cursor, latest, final=final):
                    break
                steps += 1
                if self._closed or (cursor.batch is None and steps % _STEPS_PER_SAVE):
                    continue
                if cursor.batch is not None:
                    await self._deliver(cursor, cursor.batch)
                saved = await self._save(cursor)
                arrived()
            if cursor != saved and not self._closed:
                await self._save(cursor)
        finally:
            self._kept_runs = None
            self._thread.call(self._file.release)

    async def close(self) -> None:
        """A write that has begun goes on in its thread; the next round will find it done."""
        self._closed = True
        self._thread.call(self._file.close)
        self._thread.stop()
        await self._sink.close()

    def _load(self) -> Cursor:
        self._file.create()
        return self._file.load()

    async def _save(self, cursor: Cursor) -> Cursor:
        saved = replace(cursor)
        await self._thread.call(self._file.save, saved)
        self.reached = saved.run
        return saved

    async def _starting_point(self, cursor: Cursor, latest: int, *, live: bool) -> Cursor:
        if self._one_run:
            is_there = await self._thread.call(self._sink.path(latest).exists)
            return cursor if is_there and cursor.run == latest else Cursor(latest)
        if cursor.run > latest:  # the job's state was deleted, and its runs count from 1 again
            return Cursor(batch=cursor.batch)
        is_within_run = live and cursor.run == latest and cursor.offset and not self._closed
        if (
            is_within_run
            and _head(await self._read(latest, self._sink.source, 0, 1)) != cursor.head
        ):
            cursor.offset, cursor.batch_start, cursor.stub = 0, None, None
        return cursor

    async def _pack(self, cursor: Cursor, latest: int, *, final: bool) -> bool:
        """Takes one step, which may give the cursor a batch. False if there is none to take."""
        sink, stub = self._sink, cursor.stub
        cursor.stub = None
        size = sink.batch_bytes if stub is None else stub.size
        lines = await self._read(cursor.run, sink.source, cursor.offset, size) if size else b""
        if not lines and cursor.run < latest:
            cursor.run, cursor.offset = await self._run_after(cursor.run, latest), 0
            return True
        # A run with no items still leaves a file, so that whatever reads it finds one.
        if not lines and (cursor.served == latest or not final):
            return False
        if not cursor.offset:
            cursor.head = _head(lines)
        content, spoiled = await self._thread.call(self._select, lines)
        if spoiled:
            where = f"{sink.source} of run {cursor.run}"
            self._log.warning("%s was edited: %d lines are not JSON objects", where, spoiled)
        cursor.batch_start = cursor.offset
        cursor.offset += len(lines)
        if content or not lines:
            replaces = self._one_run and cursor.served != cursor.run
            batch = Batch(str(uuid.uuid4()), self._file.name, cursor.run, content, replaces)
            if stub and stub.checksum == zlib.crc32(content):
                batch.key, batch.position = stub.key, stub.position
            cursor.batch = batch
        return True

    async def _run_after(self, run: int, latest: int) -> int:
        """Passes over the runs that have been removed, which may be nearly all."""
        if latest - run <= 2:
            return run + 1
        if self._kept_runs is None:
            self._kept_runs = await self._thread.call(self._list_runs)
        place = bisect_right(self._kept_runs, run)
        return min([latest, *self._kept_runs[place : place + 1]])

    def _list_runs(self) -> list[int]:
        with closing(self._archive.store()) as store:
            return store.run_numbers()

    def _select(self, lines: bytes) -> tuple[bytes, int]:
        kinds, kept, spoiled = self._sink.output.kinds, [], 0
        for line in lines.splitlines():
            try:
                kind = orjson.loads(line).get("_kind")
            except (ValueError, AttributeError):
                spoiled += bool(line.strip())
                continue
            if not kinds or kind in kinds:
                kept.append(line + b"\n")
        return b"".join(kept), spoiled

    async def _deliver(self, cursor: Cursor, batch: Batch) -> None:
        pending = replace(cursor)
        await self._sink.send(batch, lambda: self._file.save(pending), self._thread)
        cursor.batch, cursor.served = None, batch.run


def _head(lines: bytes) -> int:
    return zlib.crc32(lines[: lines.find(b"\n") + 1])
