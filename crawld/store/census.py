"""The items that a site has now, as a store knows them: how many, and which are gone."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from crawld.store import changes
from crawld.store.facts import Batch, Evidence, Receipt, Tally
from crawld.store.schema import Connection, as_json

GONE_PER_COMMIT = 5000

# Conditions on a row of `pages`. One that is queued still has the status of an earlier run.
_MISSING = "(coalesce(status, 0) IN (404, 410) AND outcome IN ('done', 'failed', 'flawed'))"
_ANSWERED = f"(outcome = 'done' AND coalesce(status, 0) < 400 OR {_MISSING})"
_REDIRECTED = "taken = :run AND target IS NOT NULL"
_ENDS_WELL = f"""fingerprint IN (
    WITH RECURSIVE hops (origin, hop) AS (
        SELECT fingerprint, target FROM pages WHERE {_REDIRECTED}
        UNION SELECT origin, target FROM hops JOIN pages ON fingerprint = hop
    ) SELECT origin FROM hops JOIN pages ON fingerprint = hop
    WHERE target IS NULL AND {_ANSWERED})"""
_ASTRAY = f"({_REDIRECTED} AND NOT {_ENDS_WELL})"
# What was never read, such as a link that has always led off the site, hides nothing.
_UNREAD = f"""reached = :run AND taken = :run AND (
    NOT {_ANSWERED} AND (outcome != 'ignored' OR filled IS NOT NULL)
    OR filled IS NOT NULL AND {_ASTRAY})"""
_SKIPPED = "reached = :run AND taken < :run"
_MAY_LEAD = "coalesce(leads, true)"
_ALIVE = "(reached = :run OR taken = :run AND outcome != 'failed')"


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
        receipt.warnings += retire_sightings(db, batch.run.number, batch.sweep)
        receipt.gone = [changes.as_gone(line, batch) for line in _take_unsighted(db)]
        receipt.counts["changes/gone"] += len(receipt.gone)


def retire_sightings(db: Database, run: int, evidence: Evidence) -> list[str]:
    """Returns a warning if some evidence does not count, for want of a page that was not read."""

    def execute(sql: str) -> None:
        db.execute(sql, {"run": run})

    def page_is(condition: str) -> str:
        return f"EXISTS (SELECT 1 FROM pages WHERE fingerprint = page AND {condition})"

    def kind_has(condition: str) -> str:
        return f"kind IN (SELECT kind FROM pages WHERE {condition})"

    if evidence == "weighed":
        return []
    execute(f"UPDATE pages SET filled = '{{}}' WHERE filled IS NULL AND {_ENDS_WELL}")
    unread_leader: str | None = db.value(
        f"SELECT min(url) FROM pages WHERE {_MAY_LEAD} AND {_UNREAD}", run=run
    )
    complete = evidence == "all" and unread_leader is None
    whole = complete and not _skipped_a_leader(db, run)
    # The rows of a list slide from page to page, so any page of it that was not read may have them.
    slid = f"movable AND {kind_has('items > 1')}"
    if whole:
        slid += " AND " + kind_has(f"({_UNREAD} OR {_SKIPPED})")

    # A page of a kind that accepts 404 may give an item for it; that one is not gone.
    fresh = "outcome = 'done' AND (SELECT run FROM items WHERE identity = item) = :run"
    missing = f"taken = :run AND {_MISSING} AND NOT ({fresh}) AND NOT ({slid})"
    execute(f"DELETE FROM sightings WHERE {page_is(missing)}")
    if evidence == "missing":
        return []

    stayed = f"NOT movable OR {complete} AND NOT {kind_has(_UNREAD)} AND NOT ({slid})"
    read = f"taken = :run AND outcome = 'done' AND NOT {_ASTRAY} AND ({stayed})"
    execute(f"DELETE FROM sightings WHERE NOT present AND {page_is(read)}")
    if whole:
        unreached = f"page != '' AND NOT {page_is(f'({_ALIVE} OR {slid})')}"
        # Were such a page linked again, neither a skip nor a 304 would bring its items back.
        execute(
            f"""UPDATE pages SET outcome = 'dropped', validators = NULL WHERE outcome = 'done'
                AND fingerprint IN (SELECT page FROM sightings WHERE {unreached})"""
        )
        execute(f"DELETE FROM sightings WHERE {unreached}")
    if not unread_leader:
        return []
    return [f"{unread_leader} was not read, so some items may be gone unnoticed"]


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


def _skipped_a_leader(db: Database, run: int) -> bool:
    sql = f"SELECT EXISTS (SELECT 1 FROM pages WHERE {_MAY_LEAD} AND {_SKIPPED})"
    return bool(db.value(sql, run=run))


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
