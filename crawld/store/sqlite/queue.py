"""The per-host queues in state.db."""

from functools import partial
from typing import Any

from crawld.store import pages
from crawld.store.records import Batch, Candidate, Queued, Receipt
from crawld.store.sqlite.schema import Connection, as_json

_COLUMNS = ("host", "priority", "due", "fingerprint", "request")


def update(db: Connection, batch: Batch, admitted: list[Candidate], receipt: Receipt) -> int:
    """Applies a batch, and returns by how much the queue has grown."""
    finished = [result.queue_id for result in batch.results]
    growth = len(admitted)
    growth -= db.run("DELETE FROM queue WHERE id IN (SELECT value FROM json_each(:rows))", finished)
    add(db, admitted)
    arrivals: list[list[Any]] = [[one.host, one.priority] for one in admitted if not one.due]
    if batch.retry_failed:
        growth += pages.queue_owed(db, batch.run, batch.time, partial(add, db))
    arrivals += _release_due(db, batch.now)
    for host, priority in arrivals:
        receipt.ready[host] = max(priority, receipt.ready.get(host, priority))
    _update_hosts(db, batch, list(receipt.ready))
    receipt.next_due = db.value("SELECT min(due) FROM queue WHERE due > 0")
    return growth


def add(db: Connection, requests: list[Candidate]) -> None:
    rows = [(one.host, one.priority, one.due, one.fingerprint, one.request) for one in requests]
    db.insert("queue", _COLUMNS, rows)


def _release_due(db: Connection, now: float) -> list[list[Any]]:
    due = "due > 0 AND due <= :now"
    source = f"(SELECT host, max(priority) AS best FROM queue WHERE {due} GROUP BY +host)"
    if released := db.select("host, best", source, now=now):
        db.execute(f"UPDATE queue SET due = 0 WHERE {due}", {"now": now})
    return released


def _update_hosts(db: Connection, batch: Batch, ready: list[str]) -> None:
    db.run(
        """DELETE FROM hosts WHERE name IN (SELECT value FROM json_each(:rows))
           AND rest_until <= :now
           AND NOT EXISTS (SELECT 1 FROM queue WHERE host = name AND due = 0)""",
        batch.idle_hosts,
        now=batch.now,
    )
    db.run("INSERT OR IGNORE INTO hosts (name) SELECT value FROM json_each(:rows)", ready)
    db.upsert("hosts", ("name", "rest_until"), list(batch.rests.items()))


def drop(db: Connection) -> None:
    db.execute(pages.DROP_QUEUED)
    db.execute("DELETE FROM queue")


def inherit(db: Connection, run: int, now: float) -> None:
    """Makes what is queued the work of a new run."""
    db.execute("UPDATE queue SET due = 1 WHERE due < 0")
    db.execute(pages.CLAIM_QUEUED, {"run": run})
    db.execute(
        """DELETE FROM hosts WHERE rest_until <= ?
           AND NOT EXISTS (SELECT 1 FROM queue WHERE host = name AND due = 0)""",
        (now,),
    )


def limit_waits(db: Connection, latest: float) -> None:
    """Cuts short the waits that were stored under a clock that has since been set back."""
    db.execute("UPDATE queue SET due = :latest WHERE due > 0 AND due > :latest", {"latest": latest})


def hosts(db: Connection, limit: int, skip: list[str]) -> dict[str, float]:
    rows = db.select(
        "position, name, rest_until",
        """(SELECT rowid AS position, * FROM hosts
            WHERE name NOT IN (SELECT value FROM json_each(:skip)) ORDER BY rowid LIMIT :limit)""",
        skip=as_json(skip),
        limit=limit,
    )
    return {name: rest_until for _, name, rest_until in sorted(rows)}


def take(db: Connection, names: list[str], limit: int, skip: list[int]) -> list[Queued]:
    rows = db.select(
        "queue.id, host, priority, fingerprint, queue.request, validators",
        """json_each(:names) AS wanted CROSS JOIN queue ON queue.id IN (
               SELECT id FROM queue WHERE host = wanted.value AND due = 0
               AND id NOT IN (SELECT value FROM json_each(:skip))
               ORDER BY priority DESC, id LIMIT :limit
           ) LEFT JOIN pages USING (fingerprint)""",
        names=as_json(names),
        skip=as_json(skip),
        limit=limit,
    )
    return [Queued(*row) for row in rows]


def peek(db: Connection, limit: int) -> list[str]:
    rows = db.execute("SELECT request FROM queue ORDER BY id LIMIT ?", (limit,))
    return [request for (request,) in rows]
