"""What is done to a job's stored state from outside its crawl. Every call blocks."""

import os
import re
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path

from crawld.exceptions import JobLocked
from crawld.store import changes, layout, pages, seen, tally
from crawld.store.interface import RETRY_AFTER_SHELF, Maintenance, Tables
from crawld.store.pages import url_matches
from crawld.store.records import Run
from crawld.store.seen import ScrapySeen
from crawld.store.sqlite import queue
from crawld.store.sqlite.schema import VERSION, Connection, connect, explained
from crawld.store.sqlite.store import SqliteStore


def maintenance_of(job_directory: Path) -> Maintenance:
    return SqliteMaintenance(job_directory)


class SqliteMaintenance(SqliteStore):
    """`Maintenance` for state.db.

    requests.seen decides what has been seen, so it is changed first. Opening the store then brings
    the tables into line with it.
    """

    def run_numbers(self, having: str = "") -> list[int]:
        return [
            number
            for number in layout.run_numbers(self.directory)
            if (layout.run_directory(self.directory, number) / having).exists()
        ]

    def read_settled(self, run: int, name: str, offset: int, size: int) -> bytes:
        # A power cut may leave zeros where unsynced bytes were.
        content = self.read(run, name, offset, size).partition(b"\0")[0]
        return content[: content.rfind(b"\n") + 1]

    def current_items(self) -> Iterator[bytes]:
        with explained(self.path):
            if self._is_readable():
                rows = self._db.execute("SELECT line FROM items ORDER BY rowid")
                yield from (line.encode() for (line,) in rows)

    def latest_items(self) -> Iterator[tuple[bytes, bool]]:
        with explained(self.path):
            if self._is_readable():
                self._read_as_current_format()
                yield from tally.latest_items(self._db)

    def site_items(self, run: Run) -> Iterator[bytes]:
        """Under `emit = "all"`: the items of the site as this run has left it."""
        with explained(self.path):
            if self._is_readable():
                yield from tally.site_items(self._db, run)

    def _read_as_current_format(self) -> None:
        """Upgrades a temporary copy, since an older crawld may still be using the file."""
        if self._db.value("PRAGMA user_version") < VERSION:
            copy = sqlite3.connect("", isolation_level=None, factory=Connection)
            with closing(self._db) as original:
                self._connection = copy
                original.backup(copy)
            self._upgrade()

    def accept(self, amend: Callable[[Run], None]) -> int:
        with self._opened():
            run = self.last_run() or Run(0, 0)
            amend(run)
            with self._db.transaction():
                self._save(run)
                count = changes.accept(self._db)
            layout.publish_stats(self.directory, run)
        return count

    def retry(self) -> int:
        with self._opened(), self._db.transaction():
            count = pages.queue_failed(self._db, partial(queue.add, self._db))
            if count and (run := self.last_run()):
                run.queued += count
                self._save(run)
        return count

    def forget(self, pattern: re.Pattern[str] | None) -> int:
        if pattern is None:
            return self._forget_all()
        with self._opened():
            db = self._db
            db.create_function("matches", 1, partial(url_matches, pattern))
            doomed = "outcome != 'queued' AND matches(url)"
            count: int = db.value(f"SELECT count(*) FROM pages WHERE seen AND {doomed}")
            if count:
                kept = f"SELECT fingerprint FROM pages WHERE seen AND NOT ({doomed}) ORDER BY rowid"
                self._replace_seen(fingerprint for (fingerprint,) in db.execute(kept))
        self._reconcile()
        return count

    def _forget_all(self) -> int:
        # Without opening the store, which a spoiled requests.seen would prevent.
        with self._locked():
            counted = "SELECT count(*) FROM pages WHERE seen AND outcome != 'queued'"
            count: int = self._db.value(counted) if self._is_readable() else 0
            (self.directory / layout.SEEN).unlink(missing_ok=True)
            layout.sync_directory(self.directory)
        self._reconcile()
        return count

    def import_seen(self, fingerprints: Iterable[str]) -> tuple[int, int]:
        path = self.directory / layout.SEEN
        with self._locked(), suppress(FileNotFoundError), path.open("rb") as file:
            if file.read(1) == b"\0":  # Scrapy's own file was copied here
                self._replace_seen(ScrapySeen(path))
        with self._opened():
            db = self._db
            db.execute("CREATE TEMP TABLE given (fingerprint TEXT PRIMARY KEY) WITHOUT ROWID")
            with db.transaction():
                db.executemany("INSERT OR IGNORE INTO given VALUES (?)", zip(fingerprints))
            given: int = db.value("SELECT count(*) FROM given")
            known = "SELECT 1 FROM pages WHERE pages.fingerprint = given.fingerprint AND seen"
            new = given - db.execute(f"DELETE FROM given WHERE EXISTS ({known})").rowcount
            if new:
                added = (fingerprint for (fingerprint,) in db.execute("SELECT * FROM given"))
                self._replace_seen(chain(seen.read_fingerprints(path), added))
        self._reconcile()
        return given, new

    def tables(self) -> Tables | None:
        with explained(self.path):
            return self._db if self._is_readable() else None

    def resting_hosts(self, now: float, suspects: list[str]) -> list[str]:
        source = """(SELECT name FROM hosts WHERE rest_until > :now OR name IN :suspects
                     UNION SELECT key FROM shelves WHERE shelf = :shelf)"""
        with explained(self.path):
            if not self._is_readable():
                return []
            rows = self._db.select(
                "name", source, now=now, suspects=suspects, shelf=RETRY_AFTER_SHELF
            )
        return [name for (name,) in rows]

    def end_rests(self, hosts: list[str]) -> None:
        with explained(self.path):
            if not self._is_readable():
                return
            db = connect(self.path, write=True)
            assert db is not None
            with closing(db), db.transaction():
                db.write("UPDATE hosts SET rest_until = 0 WHERE name IN :hosts", hosts=hosts)
                unshelve = "DELETE FROM shelves WHERE shelf = :shelf AND key IN :hosts"
                db.write(unshelve, shelf=RETRY_AFTER_SHELF, hosts=hosts)

    def remove_run(self, run: int) -> None:
        directory = layout.run_directory(self.directory, run)
        if directory.is_symlink():
            directory.unlink()
        else:
            shutil.rmtree(directory)

    def remove_file(self, run: int, name: str) -> None:
        file = layout.run_directory(self.directory, run) / name
        path = str(file.relative_to(self.directory))
        with explained(self.path):
            db = connect(self.path, write=True)
            assert db is not None
            with closing(db), db.transaction():
                if db.value("SELECT count(*) FROM tails WHERE path = :path", path=path):
                    return  # recovery has yet to finish it
                # Or the journal would report it as shortened by someone else.
                db.execute("DELETE FROM files WHERE path = ?", (path,))
            file.unlink(missing_ok=True)

    @contextmanager
    def _opened(self) -> Iterator[None]:
        with closing(self), explained(self.path):
            self.open(time.time())
            yield

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with closing(self), explained(self.path):
            layout.make_directory(self.directory)
            self._lock = layout.lock(self.directory)
            yield

    def _reconcile(self) -> None:
        with suppress(JobLocked), self._opened():  # whoever got in first does the same
            pass

    def _replace_seen(self, fingerprints: Iterable[str]) -> None:
        draft = self.directory / f".{layout.SEEN}.new"
        try:
            with draft.open("w", encoding="ascii") as file:
                file.writelines(f"{fingerprint}\n" for fingerprint in fingerprints)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.directory / layout.SEEN)
        finally:
            draft.unlink(missing_ok=True)
        layout.sync_directory(self.directory)
