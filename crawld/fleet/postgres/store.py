"""The store of a fleet job, as one node sees it. Only its logs and stats files are its own."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from crawld.exceptions import StoreError
from crawld.fleet.postgres import orders, queue, runs
from crawld.fleet.postgres.address import Address
from crawld.fleet.postgres.commit import Member, shelf_digest
from crawld.fleet.postgres.leases import Lessee
from crawld.fleet.postgres.schema import Database
from crawld.fleet.postgres.tables import PostgresTables
from crawld.fleet.sharing import FleetUpdate, LeaseLost, NodeReport
from crawld.store import layout, pages, passes, tally
from crawld.store.records import Batch, Beginning, FailedPage, Queued, Receipt, Run, Tally
from crawld.store.sqlite.schema import explained


class PostgresStore:
    """A `Store` in the fleet's database, for the job that its directory is named after.

    Without a `node` it can be read, but cannot take part in a run.
    """

    def __init__(
        self,
        address: Address,
        directory: Path,
        node: Lessee | None = None,
        *,
        track_changes: bool = False,
    ) -> None:
        self._node = node
        self._membership: Member | None = None
        self.directory = directory
        self._job = directory.name
        self._db = Database(address, self._job)
        self._tables = PostgresTables(self._db)
        self._track_changes = track_changes
        self._lock: int | None = None
        self._file_trouble: str | None = None

    @property
    def node(self) -> Lessee:
        assert self._node
        return self._node

    @property
    def _member(self) -> Member:
        assert self._membership
        return self._membership

    def open(self, time: float) -> None:
        self.close()
        with explained(self.directory):
            layout.make_directory(self.directory)
            self._lock = layout.lock(self.directory)

    def begin(self, time: float, now: float, how: Beginning = "usual") -> Run:
        return self._join(time, now, how, lambda last: True, replaces=how == "fresh")

    def join(self, time: float, now: float, how: Beginning = "usual") -> Run:
        """The unfinished run, or a new one if the fleet owes one; else a run that has ended."""
        # Every node is told "fresh", and all but the first must join the run that it has begun.
        return self._join(time, now, how, partial(orders.owes_run, self._db), replaces=False)

    def _join(
        self,
        time: float,
        now: float,
        how: Beginning,
        is_owed: Callable[[int], bool],
        *,
        replaces: bool,
    ) -> Run:
        db = self._db
        with db.transaction():
            stamps = runs.lock(db)
            run = runs.latest(db)
            if run is None or run.ended is not None or replaces:
                if not is_owed(run.number if run else 0):
                    return run or Run(0, time, "cancelled", time)
                run = self._new_run(run, time, now, how)
            values = {"node": self.node.id, "job": self._job, "run": run.number}
            db.later("DELETE FROM crawld.members WHERE node = :node AND job = :job", **values)
            member = db.value(
                """INSERT INTO crawld.members (node, job, run)
                   SELECT id, :job, :run FROM crawld.nodes WHERE id = :node FOR KEY SHARE
                   RETURNING id""",
                **values,
            )
            if member is None:
                raise LeaseLost
        seat = queue.Seat(member, stamps[0][0])
        self._membership = Member(db, self.node, self._job, seat, run, tracking=self._track_changes)
        with explained(self.directory):
            if self._is_local_run(run.number):
                directory = layout.run_directory(self.directory, run.number)
                directory.rename(directory.with_suffix(".local"))
            layout.open_run_directory(self.directory, run.number)
        return run

    def _is_local_run(self, number: int) -> bool:
        """Whether this node made a run of that number before the job was a fleet's."""
        return (layout.run_directory(self.directory, number) / layout.ITEMS).exists()

    def _new_run(self, last: Run | None, time: float, now: float, how: Beginning) -> Run:
        db = self._db
        if last and last.ended is None:
            runs.cancel(db, last, time)
        if how == "fresh":
            queue.drop(db)
            db.later("""DELETE FROM shelves WHERE name ~ '^."(cookies|login)",'""")
        # Counting directories too: the job may have run on this node before it was a fleet's.
        number = max(last.number if last else 0, layout.last_run_number(self.directory)) + 1
        hosts_left = [host for (host,) in db.execute(passes.HOSTS_LEFT)]
        run = passes.next_run(last, number, time, how, hosts_left)
        run.queued = db.value("SELECT count(*) FROM queue")
        queue.inherit(db, number, now + self.node.skew)
        db.later("DELETE FROM shelves WHERE value IS NULL")
        runs.save(db, run)
        return run

    def commit(self, batch: Batch) -> Receipt:
        return self.exchange(batch, NodeReport())[0]

    def exchange(self, batch: Batch, report: NodeReport) -> tuple[Receipt, FleetUpdate]:
        """A commit, with what nodes tell each other. After LeaseLost, no other will work."""
        receipt, update = self._member.commit(batch, report)
        known, self._file_trouble = self._file_trouble, None
        try:
            with explained(self.directory):
                self._write_files(batch, update.run)
        except StoreError as error:
            self._file_trouble = str(error)
            if not known:
                receipt.warnings.append(f"{error}; the crawl goes on, and its logs miss lines")
        return receipt, update

    def _write_files(self, batch: Batch, run: Run) -> None:
        directory = layout.run_directory(self.directory, run.number)
        for name, lines in batch.lines.items():
            with (directory / name).open("ab") as file:
                file.write(b"".join(lines))
        for name, content in batch.files.items():
            layout.replace_file(directory / name, content)
        if batch.publish_stats:
            layout.publish_stats(self.directory, replace(run, stats=batch.run.stats | run.stats))

    def hosts(self, limit: int, skip: list[str]) -> dict[str, float]:
        return queue.hosts(self._db, self._member.seat, limit, skip, self.node.skew)

    def take(self, hosts: list[str], limit: int, skip: list[int]) -> list[Queued]:
        return queue.take(self._db, self._member.seat, hosts, limit, skip)

    def peek(self, limit: int) -> list[str]:
        sql = "SELECT request FROM queue ORDER BY id LIMIT :limit"
        return [request for (request,) in self._db.execute(sql, {"limit": limit})]

    def links(self, fingerprint: str) -> str | None:
        sql = "SELECT requests FROM links WHERE fingerprint = :page"
        links: str | None = self._db.value(sql, page=fingerprint)
        return links

    def shelf_value(self, shelf: str, key: str) -> str | None:
        sql = "SELECT value FROM shelves WHERE digest = :digest"
        value: str | None = self._db.value(sql, digest=shelf_digest(shelf, key))
        return value

    def tally(self, run: Run, recent_after: int) -> Tally:
        return tally.count_site(self._tables, run, recent_after)

    def last_run(self) -> Run | None:
        return runs.latest(self._db)

    def runs(self) -> Iterator[Run]:
        sql = "SELECT record FROM runs WHERE number < :below ORDER BY number DESC LIMIT 100"
        below = 2**31 - 1
        while records := self._db.execute(sql, {"below": below}):
            for (record,) in records:
                yield (run := runs.parse(record))
                below = run.number

    def failures(self) -> Iterator[FailedPage]:
        return map(FailedPage._make, self._db.stream(pages.FAILURES))

    def read(self, run: int, name: str, offset: int, size: int) -> bytes:
        if name == layout.ITEMS:
            return runs.read(self._db, run, offset, size)
        with explained(self.directory):
            return layout.read_lines(layout.run_directory(self.directory, run) / name, offset, size)

    def close(self) -> None:
        if self._membership:
            if self._db.is_open:  # else its node's next renewal sees to it
                with suppress(StoreError):
                    sql = "DELETE FROM crawld.members WHERE id = :id"
                    self._db.value(sql, id=self._member.seat.member)
            self._membership = None
        self._db.close()
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None


class FleetSource(PostgresStore):
    """A fleet job's records, as the status page reads them."""

    def latest_failures(self, limit: int) -> list[FailedPage]:
        # Not `failures`, for which the server would copy them all.
        sql = """SELECT url, kind, cause, status, attempts, referrer, taken FROM pages
                 WHERE outcome IN ('failed', 'flawed') ORDER BY taken DESC LIMIT :limit"""
        return [FailedPage(*row) for row in self._db.execute(sql, {"limit": limit})]

    def items_tail(self, run: int, size: int) -> tuple[int, bytes]:
        total = self._db.value("SELECT size FROM runs WHERE number = :run", run=run) or 0
        offset = max(0, total - size)
        return offset, runs.read(self._db, run, offset, size)[:size]
