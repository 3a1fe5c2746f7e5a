"""The embedded store: state.db, and the files that are fed from it."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import orjson

from crawld.exceptions import StoreError, StoreUnavailable
from crawld.store import items, layout, migration, pages, passes, review, seen, tally
from crawld.store.interface import LONGEST_WAIT
from crawld.store.journal import Journal
from crawld.store.layout import close_job_directory
from crawld.store.records import Batch, Beginning, FailedPage, Queued, Receipt, Run, Tally
from crawld.store.sqlite import queue
from crawld.store.sqlite.schema import (
    NEWER_TABLES,
    VERSION,
    Connection,
    as_json,
    connect,
    explained,
)
from crawld.util.clock import iso_time

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


def _explained(
    method: Callable[Concatenate["SqliteStore", Arguments], Answer],
) -> Callable[Concatenate["SqliteStore", Arguments], Answer]:
    @wraps(method)
    def call(self: "SqliteStore", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Answer:
        with explained(self.path):
            return method(self, *args, **kwargs)

    return call


class SqliteStore:
    """A `Store` in state.db. With `track_changes`, items are matched against earlier runs'."""

    def __init__(self, directory: Path, *, track_changes: bool = False) -> None:
        self.directory = directory
        self.path = directory / layout.DATABASE
        self._track_changes = track_changes
        self._lock: int | None = None
        self._connection: Connection | None = None
        self._open_journal: Journal | None = None  # only while it is open for writing
        self._queued = 0

    @property
    def _db(self) -> Connection:
        assert self._connection
        return self._connection

    @property
    def _journal(self) -> Journal:
        assert self._open_journal
        return self._open_journal

    @_explained
    def open(self, time: float) -> None:
        self.close()
        layout.make_directory(self.directory)
        self._lock = layout.lock(self.directory)
        db = connect(self.path, write=True)
        assert db is not None
        close_job_directory(self.directory)  # again, for a state.db that is new
        self._connection, self._open_journal = db, Journal(db, self.directory)
        forgot = seen.reconcile(db, self._journal, self.directory, time)
        self._journal.recover()
        self._upgrade()  # after recovery, since it reads the items of the runs
        if run := self.last_run():
            self._queued = run.queued
            if forgot:
                run.notes.pop("start", None)  # so that the start requests are offered again
                self._save(run)
            layout.publish_stats(self.directory, run)

    def _upgrade(self) -> None:
        db = self._db
        if db.value("PRAGMA user_version") == VERSION:
            return
        with db.transaction():
            for statement in ("DROP INDEX pages_failed", *NEWER_TABLES.split(";")):
                db.execute(statement)
            migration.upgrade(db, self._item_lines())
            if run := self.last_run():
                migration.upgrade_run(run, self.shelf_value(*migration.LAST_GOOD_ITEMS))
                self._save(run)
            db.execute(f"PRAGMA user_version = {VERSION}")

    def _item_lines(self) -> Iterator[bytes]:
        for number in layout.run_numbers(self.directory):
            path = layout.run_directory(self.directory, number) / layout.ITEMS
            with suppress(FileNotFoundError), path.open("rb") as file:
                yield from (line.rstrip() for line in file)

    @_explained
    def begin(self, time: float, now: float, how: Beginning = "usual") -> Run:
        run, fresh = self.last_run(), how == "fresh"
        if run and run.ended is None and fresh:
            stats = run.stats | {"finish_reason": "cancelled", "finish_time": iso_time(time)}
            layout.publish_stats(self.directory, replace(run, status="cancelled", stats=stats))
        if run is None or run.ended is not None or fresh:
            # Counting directories too: state.db may have been moved away, and they are kept.
            number = max(run.number if run else 0, layout.last_run_number(self.directory)) + 1
            hosts_left = [host for (host,) in self._db.execute(passes.HOSTS_LEFT)]
            run = passes.next_run(run, number, time, how, hosts_left)
            run.queued = 0 if fresh else self._queued
            with self._db.transaction():
                if fresh:
                    queue.drop(self._db)
                    self._db.execute("DELETE FROM shelves WHERE shelf IN ('cookies', 'login')")
                queue.inherit(self._db, number, now)
                self._save(run)
            self._queued = run.queued
            self._journal.retain({layout.SEEN})
        queue.limit_waits(self._db, now + LONGEST_WAIT)
        layout.open_run_directory(self.directory, run.number)
        self._journal.prepare([self._path_in(run, layout.ITEMS)])
        return run

    @_explained
    def commit(self, batch: Batch) -> Receipt:
        receipt = Receipt()
        appends = {
            self._path_in(batch.run, name): b"".join(lines) for name, lines in batch.lines.items()
        }
        self._journal.prepare(list(appends))
        with self._db.transaction():
            run = self._apply(batch, receipt, appends)
            self._journal.order(appends)
        self._queued = receipt.queued = run.queued
        try:
            with explained(self.path):
                self._journal.append(appends, sync=run.status != "running")
                for name, content in batch.files.items():
                    layout.replace_file(self.directory / self._path_in(run, name), content)
                if batch.publish_stats:
                    layout.publish_stats(self.directory, run)
                if run.ended is not None:
                    self._db.executescript("PRAGMA incremental_vacuum")
        except StoreUnavailable as error:
            receipt.trouble = str(error)
        receipt.warnings += self._journal.warnings
        self._journal.warnings = []
        return receipt

    def _apply(self, batch: Batch, receipt: Receipt, appends: dict[str, bytes]) -> Run:
        db, tracking, queued = self._db, self._track_changes, self._queued
        if batch.edit:
            if batch.edit.drops_queue:
                queue.drop(db)
                queued = 0
            pages.note_edit(db, batch.edit, batch.run)
        known = pages.load(db, pages.fingerprints_in(batch))
        plan = pages.apply(db, batch, known, receipt, tracking=tracking)
        queued += queue.update(db, batch, plan.admitted, receipt)
        if batch.run.status == "cancelled":
            queue.drop(db)
            queued = 0
        items.record(db, batch, receipt, tracking=tracking)
        if batch.review:
            review.apply(db, batch, batch.review, receipt, tracking=tracking)
        self._shelve(batch)

        if lines := [line for line in (*receipt.lines, *receipt.late) if line]:
            receipt.counts["item_scraped_count"] += len(lines)
            appends[self._path_in(batch.run, layout.ITEMS)] = b"\n".join(lines) + b"\n"
        if plan.newly_seen:
            appends[layout.SEEN] = seen.as_lines(plan.newly_seen)
        stats = batch.run.stats
        added = {key: stats.get(key, 0) + count for key, count in receipt.counts.items() if count}
        run = replace(batch.run, queued=queued, stats=stats | added)
        self._save(run)
        return run

    def _shelve(self, batch: Batch) -> None:
        kept = [(*key, value) for key, value in batch.shelves.items() if value is not None]
        self._db.upsert("shelves", ("shelf", "key", "value"), kept, keys=2)
        self._db.run(
            """DELETE FROM shelves WHERE (shelf, key) IN (
               SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]')
               FROM json_each(:rows))""",
            [key for key, value in batch.shelves.items() if value is None],
        )

    def _save(self, run: Run) -> None:
        self._db.execute("REPLACE INTO run (rowid, latest) VALUES (1, ?)", (as_json(run),))

    def _path_in(self, run: Run, name: str) -> str:
        return str(layout.run_directory(Path(), run.number) / name)

    @_explained
    def hosts(self, limit: int, skip: list[str]) -> dict[str, float]:
        return queue.hosts(self._db, limit, skip)

    @_explained
    def take(self, hosts: list[str], limit: int, skip: list[int]) -> list[Queued]:
        return queue.take(self._db, hosts, limit, skip)

    @_explained
    def peek(self, limit: int) -> list[str]:
        return queue.peek(self._db, limit)

    @_explained
    def links(self, fingerprint: str) -> str | None:
        sql = "SELECT requests FROM links WHERE fingerprint = :page"
        links: str | None = self._db.value(sql, page=fingerprint)
        return links

    @_explained
    def shelf_value(self, shelf: str, key: str) -> str | None:
        sql = "SELECT value FROM shelves WHERE shelf = :shelf AND key = :key"
        value: str | None = self._db.value(sql, shelf=shelf, key=key)
        return value

    @_explained
    def tally(self, run: Run, recent_after: int) -> Tally:
        return tally.count_site(self._db, run, recent_after)

    @_explained
    def last_run(self) -> Run | None:
        latest = self._is_readable() and self._db.value("SELECT latest FROM run")
        return Run(**orjson.loads(latest)) if latest else None

    def runs(self) -> Iterator[Run]:
        if latest := self.last_run():
            yield latest
        published = layout.published_runs(self.directory)
        yield from (run for run in published if not latest or run.number != latest.number)

    def failures(self) -> Iterator[FailedPage]:
        with explained(self.path):
            if self._is_readable():
                yield from map(FailedPage._make, self._db.execute(pages.FAILURES))

    @_explained
    def read(self, run: int, name: str, offset: int, size: int) -> bytes:
        return layout.read_lines(layout.run_directory(self.directory, run) / name, offset, size)

    def _is_readable(self) -> bool:
        self._connection = self._connection or connect(self.path, write=False)
        return self._connection is not None

    def close(self) -> None:
        if self._open_journal:
            # What cannot be synced now is still in state.db, for recovery.
            with suppress(StoreError), explained(self.path):
                self._journal.sync()
            self._journal.close()
            self._open_journal = None
        if self._connection:
            self._db.close()
            self._connection = None
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None


def last_run(job_directory: Path) -> Run | None:
    """A look at a job's latest run, from outside its crawl."""
    with closing(SqliteStore(job_directory)) as store:
        return store.last_run()
