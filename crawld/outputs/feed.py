"""Moves one output's cursor through the committed lines of every run."""

import logging
import uuid
import zlib
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import TypeAlias

from crawld.outputs import receipts
from crawld.outputs.archive import Archive, lines_of
from crawld.outputs.cursor import Batch, Cursor
from crawld.outputs.destinations import RunFile
from crawld.outputs.runs import RunHistory, RunState
from crawld.outputs.selection import ConfirmedItems, of_kinds
from crawld.outputs.sinks.base import Busy, ReceiptSink, RunItems, RunSink, Sink
from crawld.store import layout
from crawld.util.threads import BlockingThread

# As `Engine.read`: run, file name, offset, size.
Read: TypeAlias = Callable[[int, str, int, int], Awaitable[bytes]]

# Steps through runs that give no batch are saved this often, so that a stop does not undo them.
_STEPS_PER_SAVE = 500


class Feed:
    """Gives a sink what lies after its cursor, in rounds that any process may do."""

    def __init__(
        self,
        archive: Archive,
        name: str,
        sink: Sink,
        read: Read,
        thread: BlockingThread,
        log: logging.Logger,
    ) -> None:
        self.sink = sink
        self.reached = 0  # the run that the stored cursor was last seen in
        self._archive = archive
        self._file = archive.cursor(name)
        self._read = read
        self._thread = thread
        self._log = log
        self._one_run = isinstance(sink.output, RunFile)
        self._confirmed: ConfirmedItems | None = None
        self._progressed: Callable[[], None] = lambda: None
        self._closed = False
        self._has_compared = False  # the cursor with the sink's receipt, since the last trouble

    async def catch_up(
        self, latest: RunState, progressed: Callable[[], None], *, live: bool, final: bool
    ) -> None:
        """Does a round: delivers all there is, or raises. `progressed` is called after each step.

        `live`: the latest run is open in this process. `final`: it will give no more for now.
        """
        runs, self._progressed = RunHistory(self._archive, latest, self._thread), progressed
        try:
            if not await self._thread.call(self._file.acquire):
                raise Busy("another delivery to it is under way")
            saved = await self._thread.call(self._load, latest.number)
            cursor = await self._starting_point(replace(saved), latest, live=live)
            if isinstance(self.sink, ReceiptSink) and not self._has_compared:
                cursor = await self._follow_receipt(self.sink, cursor, latest)
            if isinstance(self.sink, RunSink):
                await self._send_runs(self.sink, cursor, runs)
            else:
                await self._send_batches(cursor, runs, final=final)
            if cursor != saved and not self._closed:
                await self._save(cursor)
            self._has_compared = True
        except BaseException:
            self._has_compared = False
            raise
        finally:
            self._forget_confirmed()
            self._thread.call(self._file.release)

    async def close(self, *, wait: bool = False) -> None:
        """A write that has begun goes on in its thread; the next round will find it done.

        With `wait`, it returns only once the cursor is released, as before a process exits.
        """
        self._closed = True
        self._forget_confirmed()
        released = self._thread.call(self._file.close)
        self._thread.stop()
        await self.sink.close()
        if wait:
            await released

    def _load(self, latest: int) -> Cursor:
        self._file.create(Cursor(1 if self.sink.wants_history else latest))
        return self._file.load()

    async def _save(self, cursor: Cursor) -> None:
        await self._thread.call(self._file.save, replace(cursor))
        self.reached = cursor.run

    async def _starting_point(self, cursor: Cursor, latest: RunState, *, live: bool) -> Cursor:
        number = latest.number
        if self._one_run:
            is_there = await self._thread.call(self.sink.path(number, latest.started).exists)
            return cursor if is_there and cursor.run == number else Cursor(number)
        if cursor.run > number:  # the job's state was deleted, and its runs count from 1 again
            return Cursor(batch=cursor.batch)
        is_within_run = live and cursor.run == number and cursor.offset and not self._closed
        if is_within_run and not isinstance(self.sink, RunSink):
            first_line = await self._read(number, self.sink.source, 0, 1)
            if _head(first_line) != cursor.head:  # the file has been emptied
                cursor.offset, cursor.batch_start, cursor.stub = 0, None, None
        return cursor

    async def _follow_receipt(self, sink: ReceiptSink, cursor: Cursor, latest: RunState) -> Cursor:
        def read(run: int, offset: int, size: int) -> Awaitable[bytes]:
            return self._read(run, sink.source, offset, size)

        receipt = await self._thread.call(sink.receipt, self._file.name, cursor.last)
        if self._closed:
            return cursor
        runs = RunHistory(self._archive, latest, self._thread)
        cursor, remark = await receipts.follow(receipt, cursor, self._file.name, runs, read)
        if remark:
            self._log.warning("%s: the table %s %s", sink.job.name, sink.output.table, remark)
        return cursor

    async def _send_batches(self, cursor: Cursor, runs: RunHistory, *, final: bool) -> None:
        steps = 0
        while not self._closed:
            if cursor.batch is None and not await self._pack(cursor, runs, final=final):
                break
            steps += 1
            if self._closed or (cursor.batch is None and steps % _STEPS_PER_SAVE):
                continue
            if cursor.batch is not None:
                await self._deliver(cursor, cursor.batch, runs)
            await self._save(cursor)
            self._progressed()

    async def _pack(self, cursor: Cursor, runs: RunHistory, *, final: bool) -> bool:
        """Takes one step, which may give the cursor a batch. False if there is none to take."""
        sink, stub, latest, run = self.sink, cursor.stub, runs.latest.number, cursor.run
        if sink.output.waits_for_pass:
            if (passed := await runs.first_passed(run)) is None:
                return False
            run = passed.number
        cursor.stub = None
        size = sink.batch_bytes if stub is None else stub.size
        lines = await self._read(cursor.run, sink.source, cursor.offset, size) if size else b""
        if not lines and cursor.run < latest:
            cursor.run, cursor.offset = await runs.after(cursor.run), 0
            return True
        # A run with no items still leaves a file, so that whatever reads it finds one.
        if not lines and (cursor.served == latest or not final):
            return False
        if cursor.run < run:
            await self._confirm(range(cursor.run, run))
        if self._closed:
            return False
        if not cursor.offset:
            cursor.head = _head(lines)
        content, spoiled = await self._thread.call(self._select, lines, cursor.run)
        if spoiled:
            where = f"{sink.source} of run {cursor.run}"
            self._log.warning("%s was edited: %d lines are not JSON objects", where, spoiled)
        cursor.batch_start = cursor.offset
        cursor.offset += len(lines)
        if content or not lines:
            replaces = self._one_run and cursor.served != run
            batch = Batch(str(uuid.uuid4()), self._file.name, run, content, replaces)
            if isinstance(sink, ReceiptSink):
                batch.position = await receipts.place_of(cursor, lines, runs)
            if stub and stub.checksum == zlib.crc32(content):
                batch.key, batch.position = stub.key, stub.position
            cursor.batch = batch
        else:
            self._progressed()
        return True

    async def _deliver(self, cursor: Cursor, batch: Batch, runs: RunHistory) -> None:
        if self.sink.output.is_dated:
            batch.started = (await runs.state(batch.run)).started
        pending, batch.follows = replace(cursor), cursor.last
        await self.sink.send(batch, lambda: self._file.save(pending), self._thread)
        cursor.batch, cursor.served = None, batch.run
        if isinstance(self.sink, ReceiptSink):
            cursor.last = batch.key
        while self.sink.warnings:
            self._log.warning("%s", self.sink.warnings.pop(0))

    async def _send_runs(self, sink: RunSink, cursor: Cursor, runs: RunHistory) -> None:
        while not self._closed:
            # A run that was killed as it closed is continued, and may then give more items.
            is_sent = cursor.served == cursor.run
            if is_sent and not await self._read(cursor.run, sink.source, cursor.offset, 1):
                if cursor.run == runs.latest.number:
                    return
                cursor.run, cursor.offset = await runs.after(cursor.run), 0
                continue
            find = runs.first_passed if sink.output.waits_for_pass else runs.state
            if (run := await find(cursor.run)) is None or not run.has_ended:
                return
            if cursor.run < run.number:
                await self._confirm(range(cursor.run, run.number))
            if not self._closed:
                end = await self._thread.call(self._write_run, sink, replace(cursor), run)
                cursor.run, cursor.served, cursor.offset = run.number, run.number, end
            if not self._closed:
                await self._save(cursor)
                self._progressed()

    def _write_run(self, sink: RunSink, cursor: Cursor, run: RunState) -> int:
        """Returns the offset at which the run's items ended."""
        end = cursor.offset if cursor.run == run.number and not sink.wants_whole_run else 0

        def selected() -> Iterator[bytes]:
            nonlocal end
            with closing(self._archive.store()) as store:
                for number in store.run_numbers() if cursor.run < run.number else ():
                    if cursor.run <= number < run.number:
                        offset = cursor.offset if number == cursor.run else 0
                        for lines in lines_of(store, number, offset):
                            yield self._select(lines, number)[0]
                for lines in lines_of(store, run.number, end):
                    end += len(lines)
                    yield self._select(lines, run.number)[0]

        file = layout.run_directory(self._archive.directory, run.number) / layout.ITEMS
        is_all = self._archive.is_local and cursor.run == run.number and not sink.output.kinds
        if sink.wants_whole_run and is_all and file.exists():
            end = file.stat().st_size
            sink.write_run(RunItems(run, selected(), file))
        else:
            sink.write_run(RunItems(run, selected(), None))
        return end

    async def _confirm(self, failed: range) -> None:
        """Finds out which items of these runs are to go with those of the run after them."""
        if self._confirmed and self._confirmed.failed.stop == failed.stop:
            return
        self._forget_confirmed()
        keys, only_changes = self.sink.key_fields, self.sink.job.emit == "changes"
        confirmed = ConfirmedItems(self._archive, failed, keys, only_changes=only_changes)
        self._confirmed = confirmed
        while not self._closed and await self._thread.call(confirmed.build_some):
            self._progressed()

    def _forget_confirmed(self) -> None:
        if self._confirmed:
            self._thread.call(self._close_confirmed, self._confirmed)

    def _close_confirmed(self, confirmed: ConfirmedItems) -> None:
        """On the thread, so that a selection which is under way there can still use it."""
        confirmed.close()
        if self._confirmed is confirmed:
            self._confirmed = None

    def _select(self, lines: bytes, run: int) -> tuple[bytes, int]:
        content, spoiled = of_kinds(lines, self.sink.output.kinds)
        if self._confirmed and run in self._confirmed.failed:
            content = self._confirmed.select(content, run)
        return content, spoiled


def _head(lines: bytes) -> int:
    return zlib.crc32(lines[: lines.find(b"\n") + 1])
