"""The items that a site has now, as a store knows them: how many, and which are gone."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from crawld.store import changes
from crawld.store.facts import Batch, Evidence, Receipt, Tally
from crawld.store.schema import Connection, as_json

GONE_PER_COMMIT = 5000

_MISSING = "coalesce(status, 0) IN (404, 410)"
_UNREAD = f"""taken = :run AND NOT {_MISSING}
    AND (outcome = 'failed' OR coalesce(status, 0) >= 400 OR outcome = 'ignored' AND fetched > 0)"""
_SKIPPED = "reached = :run AND taken < :run"
_MAY_LEAD = "coalesce(leads, true)"


class Database(Protocol):
    """SQLite or PostgreSQL: a function that takes one keeps to the SQL that they share."""

    def execute(self, sql: str, parameters: Mapping[str, Any], /) -> Iterable[Any]: ...

    def value(self, sql: str, **parameters: Any) -> Any: ...


def record(db: Connection, batch: Batch, receipt: Receipt, *, tracking: bool) -> None:
    """Decides which items get a line. `tracking`: only changes are wanted."""
    if not tracking:
        changes.sift(batch, {}, receipt)
        return
    rows = db.select(
        "identity, digest, run",
        "items WHERE identity IN (SELECT value FROM json_each(:rows))",
        rows=as_json(changes.identities_in(batch)),
    )
    writes = changes.sift(batch, {row[0]: changes.Known(*row[1:]) for row in rows}, receipt)
    db.upsert("items", ("identity", "digest", "run", "line"), writes.items)
    db.run(
        "UPDATE sightings SET present = false WHERE page IN (SELECT value FROM json_each(:rows))",
        [result.fingerprint for result in batch.results if changes.was_read_whole(result)],
    )
    sightings = [(*sighting, True) for sighting in writes.sightings]
    db.upsert("sightings", ("page", "item", "movable", "present"), sightings, keys=2)
    if batch.sweep:
        retire_sightings(db, batch.run.number, batch.sweep)
        receipt.gone = [changes.as_gone(line, batch) for line in _take_unsighted(db)]
        receipt.counts["changes/gone"] += len(receipt.gone)


def retire_sightings(db: Database, run: int, evidence: Evidence) -> None:
    def retire(condition: str) -> None:
        db.execute(f"DELETE FROM sightings WHERE {condition}", {"run": run})

    def page_is(condition: str) -> str:
        return f"EXISTS (SELECT 1 FROM pages WHERE fingerprint = page AND {condition})"

    # A page of a kind that accepts 404 may give an item for it; that one is not gone.
    fresh = "(SELECT run FROM items WHERE identity = item) = :run"
    retire(page_is(f"taken = :run AND {_MISSING} AND NOT (outcome = 'done' AND {fresh})"))
    if evidence == "missing":
        return
    complete = not _any_page(db, run, f"{_MAY_LEAD} AND reached = :run AND ({_UNREAD})")
    # An item known by its key may have moved to a page that this run could not read.
    unread_kinds = f"SELECT kind FROM pages WHERE reached = :run AND {_UNREAD}"
    stayed = f"NOT movable OR {complete} AND kind NOT IN ({unread_kinds})"
    retire("NOT present AND " + page_is(f"taken = :run AND outcome = 'done' AND ({stayed})"))
    if complete and not _skipped_a_leader(db, run):
        alive = "(reached = :run OR taken = :run AND outcome != 'failed')"
        retire(f"page != '' AND NOT {page_is(alive)}")


def _take_unsighted(db: Connection) -> list[str]:
    rows = db.select(
        "identity, line",
        """(SELECT * FROM items WHERE NOT EXISTS (SELECT 1 FROM sightings WHERE item = identity)
            LIMIT :limit)""",
        limit=GONE_PER_COMMIT,
    )
    identities = [identity for identity, _ in rows]
    db.run("DELETE FROM items WHERE identity IN (SELECT value FROM json_each(:rows))", identities)
    return [line for _, line in rows]


def _any_page(db: Database, run: int, condition: str) -> bool:
    return bool(db.value(f"SELECT EXISTS (SELECT 1 FROM pages WHERE {condition})", run=run))


def _skipped_a_leader(db: Database, run: int) -> bool:
    return _any_page(db, run, f"{_MAY_LEAD} AND {_SKIPPED}")


def tally(db: Database, run: int, filled: str = "filled", count: str = "field.value") -> Tally:
    """`filled` and `count` read that column as JSON, and one of its values as a number."""
    # What lies behind a skipped page was skipped with it, though nothing marked it as reached.
    in_run = "true" if _skipped_a_leader(db, run) else ":run IN (reached, taken)"
    counted = f"outcome IN ('done', 'flawed') AND items > 0 AND {in_run}"
    by_kind = f"SELECT kind, sum(items) FROM pages WHERE {counted} GROUP BY kind"
    result = Tally(items=dict(db.execute(by_kind, {"run": run})))
    by_field = f"""SELECT kind, field.key, sum({count}) FROM pages, json_each({filled}) AS field
                   WHERE {counted} GROUP BY 1, 2"""
    for kind, name, total in db.execute(by_field, {"run": run}):
        result.filled.setdefault(kind, {})[name] = total
    return result
