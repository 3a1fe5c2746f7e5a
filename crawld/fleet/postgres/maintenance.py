"""What is done to a fleet job's state from outside its crawl, on any node."""

import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice

from crawld.exceptions import JobLocked
from crawld.fleet.postgres import queue, runs
from crawld.fleet.postgres.commit import shelf_digest
from crawld.fleet.postgres.connection import ROWS_AT_ONCE, among, as_json
from crawld.fleet.postgres.schema import NOW
from crawld.fleet.postgres.store import PostgresStore
from crawld.store import changes, items, layout, pages, tally
from crawld.store.interface import RETRY_AFTER_SHELF, Tables
from crawld.store.pages import url_matches
from crawld.store.records import Run

_FORGETTABLE = "seen AND outcome != 'queued'"


class PostgresMaintenance(PostgresStore):
    """`Maintenance` for a job in the fleet's database."""

    def run_numbers(self, having: str = "") -> list[int]:
        own = [
            number
            for number in layout.run_numbers(self.directory)
            if (layout.run_directory(self.directory, number) / having).exists()
            and not self._is_local_run(number)
        ]
        shared = [] if having else self._db.execute("SELECT number FROM runs")
        return sorted({*own, *(number for (number,) in shared)})

    def read_settled(self, run: int, name: str, offset: int, size: int) -> bytes:
        return self.read(run, name, offset, size)

    def current_items(self) -> Iterator[bytes]:
        rows = self._db.stream("SELECT line FROM items ORDER BY identity")
        return (line.encode() for (line,) in rows)

    def latest_items(self) -> Iterator[tuple[bytes, bool]]:
        return tally.latest_items(self._tables)

    def site_items(self, run: Run) -> Iterator[bytes]:
        return tally.site_items(self._tables, run)

    def accept(self, amend: Callable[[Run], None]) -> int:
        with self._at_rest():
            run = self.last_run() or Run(0, 0)
            amend(run)
            runs.save(self._db, run)
            return changes.accept(self._tables)

    def retry(self) -> int:
        with self._at_rest():
            count = pages.queue_failed(self._tables, partial(queue.add, self._db))
            if count and (run := self.last_run()):
                run.queued += count
                runs.save(self._db, run)
        return count

    def forget(self, pattern: re.Pattern[str] | None) -> int:
        db = self._db
        with self._at_rest():
            if pattern is None:
                count = self._delete_pages("true")
            else:
                count = 0
                for chunk in self._matching(pattern):
                    count += self._delete_pages(f"fingerprint {among('pages')}", chunk)
            db.later(items.RELEASE_PLACES)
            if count and (run := self.last_run()):
                run.notes.pop("start", None)  # so that the start requests are offered again
                runs.save(db, run)
        return count

    def _matching(self, pattern: re.Pattern[str]) -> Iterator[list[str]]:
        sql = """SELECT fingerprint, url FROM pages WHERE fingerprint > :after
                 ORDER BY fingerprint LIMIT :limit"""
        after = ""
        while rows := self._db.execute(sql, {"after": after, "limit": ROWS_AT_ONCE}):
            yield [fingerprint for fingerprint, url in rows if url_matches(pattern, url)]
            after = rows[-1][0]

    def _delete_pages(self, condition: str, fingerprints: Iterable[str] = ()) -> int:
        count: int = self._db.value(
            f"""WITH forgotten AS (
                    DELETE FROM pages WHERE {_FORGETTABLE} AND {condition} RETURNING fingerprint
                ), unlinked AS (
                    DELETE FROM links WHERE fingerprint IN (SELECT * FROM forgotten)
                )
                SELECT count(*) FROM forgotten""",
            pages=as_json(list(fingerprints)),
        )
        return count

    def import_seen(self, fingerprints: Iterable[str]) -> tuple[int, int]:
        db, unread = self._db, iter(fingerprints)
        db.execute("CREATE TEMP TABLE given (fingerprint text PRIMARY KEY)")
        try:
            while chunk := list(islice(unread, ROWS_AT_ONCE)):
                db.value(
                    """INSERT INTO given SELECT json_array_elements_text(:rows)
                       ON CONFLICT DO NOTHING""",
                    rows=as_json(chunk),
                )
            with self._at_rest():
                counts = db.later(
                    """WITH new AS (
                           INSERT INTO pages (fingerprint, seen, outcome, fetched)
                           SELECT fingerprint, true, 'done', :time FROM given
                           ON CONFLICT (fingerprint) DO UPDATE SET seen = true WHERE NOT pages.seen
                           RETURNING 1
                       )
                       SELECT (SELECT count(*) FROM given), count(*) FROM new""",
                    time=time.time(),
                )
        finally:
            db.close()
        return counts[0]

    def tables(self) -> Tables:
        return self._tables

    def resting_hosts(self, now: float, suspects: list[str]) -> list[str]:
        """Rests are stored by the database's clock, so `now` is not needed."""
        source = f"""(SELECT name FROM rests WHERE until > {NOW}
                      UNION SELECT name FROM hosts WHERE name IN :suspects
                      UNION SELECT (name::json ->> 1) COLLATE "C" FROM shelves
                          WHERE starts_with(name, :shelf) AND value IS NOT NULL) AS resting"""
        shelf = f'["{RETRY_AFTER_SHELF}",'
        rows = self._tables.select("name", source, suspects=suspects, shelf=shelf)
        return [name for (name,) in rows]

    def end_rests(self, hosts: list[str]) -> None:
        db, keys = self._tables, [shelf_digest(RETRY_AFTER_SHELF, host) for host in hosts]
        with self._db.transaction():
            runs.lock(self._db)
            db.write("DELETE FROM rests WHERE name IN :hosts", hosts=hosts)
            db.write("UPDATE shelves SET value = NULL WHERE digest IN :keys", keys=keys)
        # A host that one node has given back carries its rest to the next.
        lease = f"UPDATE crawld.leases SET opens = least(opens, {NOW}) WHERE host IN :hosts"
        db.value(lease, hosts=hosts)

    def remove_run(self, run: int) -> None:
        self._db.later("DELETE FROM lines WHERE run = :run", run=run)
        self._db.value("DELETE FROM runs WHERE number = :run", run=run)
        directory = layout.run_directory(self.directory, run)
        if directory.exists() and not self._is_local_run(run):
            shutil.rmtree(directory)

    def remove_file(self, run: int, name: str) -> None:
        (layout.run_directory(self.directory, run) / name).unlink(missing_ok=True)

    @contextmanager
    def _at_rest(self) -> Iterator[None]:
        db = self._db
        with db.transaction():
            runs.lock(db)
            # A silent node must not come back with a memory of what is changed here.
            db.later(
                f"""DELETE FROM crawld.members WHERE job = :job
                    AND node IN (SELECT id FROM crawld.nodes WHERE expires < {NOW})""",
                job=self._job,
            )
            if db.value("SELECT count(*) FROM crawld.members WHERE job = :job", job=self._job):
                raise JobLocked(f"job {self._job} is open on a node of the fleet")
            yield
