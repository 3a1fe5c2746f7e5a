"""One commit, mostly in two round trips: lock and read, then write and hear of the others."""

import hashlib
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson

from crawld.exceptions import StoreUnavailable
from crawld.fleet import sharing
from crawld.fleet.postgres import queue, runs
from crawld.fleet.postgres.connection import Connection, Rows, among, as_json
from crawld.fleet.postgres.leases import Lessee
from crawld.fleet.postgres.schema import NOW
from crawld.fleet.postgres.tables import PostgresTables
from crawld.fleet.sharing import FleetUpdate, LeaseLost, NodeReport
from crawld.store import items, pages, review
from crawld.store.records import Batch, Receipt, Run
from crawld.store.rules import Page

_FINISH_STATS = ("finish_time", "finish_reason")


@dataclass(slots=True)
class _Reading:
    """What a batch is applied to. The lists are filled in by the first round trip."""

    hosts: Rows  # of its results
    pages: Rows


class Member:
    """A node's part in one run."""

    def __init__(
        self, db: Connection, node: Lessee, job: str, seat: queue.Seat, run: Run, *, tracking: bool
    ) -> None:
        self.seat = seat
        self._db = db
        self._tables = PostgresTables(db)
        self._node = node
        self._job = job
        self._tracking = tracking
        self._known = deepcopy(run)  # what the node's own record was after its last commit
        self._commits = 0
        self._receipt = Receipt()  # of the last try, which may have worked without our hearing

    def commit(self, batch: Batch, report: NodeReport) -> tuple[Receipt, FleetUpdate]:
        db, seat = self._db, self.seat
        with db.transaction():
            stamps = runs.lock(db)
            standing = self._fence()
            records = db.later(
                "SELECT record, closing FROM runs WHERE number = :run", run=batch.run.number
            )
            members = db.later(
                """SELECT id, drained FROM crawld.members WHERE job = :job AND run = :run
                   ORDER BY id""",
                job=self._job,
                run=batch.run.number,
            )
            reading = self._read(batch)
            db.send()
            if not standing or not records:
                raise LeaseLost
            ((commits, is_current),), ((stamp,),) = standing, stamps
            if commits < self._commits:  # a failover, or a backup that was put back
                raise LeaseLost("the fleet's database has lost this node's last commits")
            if not is_current:
                raise StoreUnavailable("this node's lease has run out, and is not yet renewed")
            run = runs.parse(records[0][0])
            closing = sharing.merge_closings(runs.parse_closing(records[0][1]), report.closing)
            if commits == self._commits:
                self._apply(batch, report, reading, run, stamp)
                runs.save(db, run, closing)
            ids = [id for id, _ in members]
            surplus: Rows = []
            if not closing and run.ended is None:
                queue.free_hosts_of_the_departed(db, ids)
                surplus = queue.divide(db, seat, ids, batch.released_hosts, stamp)
            arrivals = queue.arrivals(db, seat)
            work = db.later("SELECT EXISTS (SELECT FROM hosts), min(due) FROM queue WHERE due > 0")
            shelved = db.later(
                "SELECT name FROM shelves WHERE stamp > :heard AND stamp < :stamp",
                heard=seat.stamp,
                stamp=stamp,
            )
        self._commits, seat.stamp = self._commits + 1, stamp
        receipt, ((has_work, next_due),) = self._receipt, work
        receipt.queued, receipt.ready = run.queued, dict(arrivals)
        receipt.next_due = None if next_due is None else next_due - self._node.skew
        receipt.surplus_hosts = [name for (name,) in surplus]
        receipt.changed_shelves = [tuple(orjson.loads(name)) for (name,) in shelved]
        self._catch_up(batch.run, run, report, receipt)
        return receipt, FleetUpdate(
            run,
            is_leader=ids[0] == seat.member,
            closing=closing,
            all_drained=all(drained or id == seat.member for id, drained in members),
            has_work=has_work,
        )

    def _fence(self) -> Rows:
        # The lock on the node's row keeps it from being buried until this transaction has ended.
        return self._db.later(
            f"""SELECT commits, expires > {NOW}
                FROM crawld.members JOIN crawld.nodes ON nodes.id = node
                WHERE members.id = :member AND node = :node FOR KEY SHARE OF nodes""",
            member=self.seat.member,
            node=self._node.id,
        )

    def _read(self, batch: Batch) -> _Reading:
        db, reading = self._db, _Reading([], [])
        if batch.results:
            reading.hosts = queue.hosts_of_results(db, batch, self.seat)
        if fingerprints := pages.fingerprints_in(batch):
            reading.pages = db.later(
                f"SELECT {', '.join(pages.COLUMNS)} FROM pages WHERE fingerprint {among('pages')}",
                pages=as_json(fingerprints),
            )
        return reading

    def _apply(
        self, batch: Batch, report: NodeReport, reading: _Reading, run: Run, stamp: int
    ) -> None:
        receipt = self._receipt = Receipt()
        if len(reading.hosts) < len(batch.results):
            raise LeaseLost
        self._db.later(
            "UPDATE crawld.members SET commits = commits + 1, drained = :drained WHERE id = :id",
            drained=report.drained,
            id=self.seat.member,
        )
        self._shelve(batch, stamp)
        if run.ended is not None:  # another node has ended it, and this one is saying goodbye
            receipt.verdicts += ["duplicate"] * len(batch.candidates)
            receipt.lines += [None] * len(batch.items)
            return
        self._record_pages(batch, reading, run, stamp)
        items.record(self._tables, batch, receipt, tracking=self._tracking)
        if batch.review:
            review.apply(self._tables, batch, batch.review, receipt, tracking=self._tracking)
        if lines := [line for line in (*receipt.lines, *receipt.late) if line]:
            receipt.counts["item_scraped_count"] += len(lines)
            runs.append(self._db, run.number, b"\n".join(lines) + b"\n")
        self._merge(batch.run, run, report)

    def _record_pages(self, batch: Batch, reading: _Reading, run: Run, stamp: int) -> None:
        db, tables = self._db, self._tables
        known = {row[0]: Page(*row) for row in reading.pages}
        plan = pages.apply(tables, batch, known, self._receipt, tracking=self._tracking)
        if batch.edit:
            pages.note_edit(tables, batch.edit, batch.run)
        if batch.retry_failed:
            run.queued += pages.queue_owed(tables, batch.run, batch.time, partial(queue.add, db))
        queue.update(db, batch, plan.admitted, reading.hosts, stamp, self._node.skew)
        run.queued += len(plan.admitted) - len(batch.results)
        if batch.run.status == "cancelled":
            queue.drop(db)
            run.queued = 0

    def _shelve(self, batch: Batch, stamp: int) -> None:
        rows = [
            (shelf_digest(*name), orjson.dumps(name).decode(), value, stamp)
            for name, value in batch.shelves.items()
        ]
        self._db.upsert("shelves", ("digest", "name", "value", "stamp"), rows)

    def _merge(self, own: Run, run: Run, report: NodeReport) -> None:
        """Makes in the fleet's record the changes that this node has made in its own."""
        known = self._known
        run.status, run.ended, run.reason, run.error = own.status, own.ended, own.reason, own.error
        run.cut = run.cut or own.cut
        if own.crawl_hash != known.crawl_hash:
            run.crawl_hash = own.crawl_hash
        sharing.carry_over(run.notes, known.notes, deepcopy(own.notes))
        sharing.add_stats(run.stats, known.stats, own.stats, report.gauges)
        sharing.add_stats(run.stats, {}, +self._receipt.counts, {})
        if run.status in ("running", "paused"):  # one node's exit is not the run's end
            for key in _FINISH_STATS:
                run.stats.pop(key, None)

    def _catch_up(self, own: Run, run: Run, report: NodeReport, receipt: Receipt) -> None:
        """Puts in the receipt what the node must add to its counters to have the fleet's."""
        totals: dict[str, Any] = sharing.counters(run.stats, report.gauges)
        receipt.counts.clear()
        for key, total in totals.items():
            if sharing.is_number(count := own.stats.get(key, 0)) and total != count:
                receipt.counts[key] = total - count
        self._known = deepcopy(run)
        self._known.stats = own.stats | totals


def shelf_digest(shelf: str, key: str) -> str:
    """A key may be a URL, and longer than an index allows."""
    return hashlib.blake2b(orjson.dumps((shelf, key)), digest_size=16).hexdigest()
