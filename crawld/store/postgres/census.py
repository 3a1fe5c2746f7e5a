"""The items that a site has now. What counts as gone is decided by `store.census`."""

from crawld.store import census, changes
from crawld.store.facts import Batch, Receipt, Tally
from crawld.store.postgres.connection import Connection, Rows, among, as_json, parsed


def look_up(db: Connection, batch: Batch) -> Rows:
    if not (identities := changes.identities_in(batch)):
        return []
    return db.later(
        f"SELECT identity, digest, run FROM items WHERE identity {among('identities')}",
        identities=as_json(identities),
    )


def record(db: Connection, batch: Batch, known: Rows, receipt: Receipt, *, tracking: bool) -> None:
    """Decides which items get a line. `tracking`: only changes are wanted."""
    writes = changes.sift(batch, {row[0]: changes.Known(*row[1:]) for row in known}, receipt)
    if not tracking:
        return
    db.upsert("items", ("identity", "digest", "run", "line"), writes.items)
    db.later(
        f"UPDATE sightings SET present = false WHERE page {among('pages')}",
        pages=as_json([one.fingerprint for one in batch.results if changes.was_read_whole(one)]),
    )
    sightings = [(*sighting, True) for sighting in writes.sightings]
    db.upsert("sightings", ("page", "item", "movable", "present"), sightings, keys=2)
    if batch.sweep:
        receipt.warnings += census.retire_sightings(db, batch.run.number, batch.sweep)
        gone = db.execute(
            """DELETE FROM items WHERE identity = ANY(ARRAY(
                   SELECT identity FROM items
                   WHERE NOT EXISTS (SELECT 1 FROM sightings WHERE item = identity) LIMIT :limit
               )) RETURNING line""",
            {"limit": census.GONE_PER_COMMIT},
        )
        receipt.gone = [changes.as_gone(line, batch) for (line,) in gone]
        receipt.counts["changes/gone"] += len(gone)


def tally(db: Connection, run: int) -> Tally:
    return census.tally(db, run, parsed("filled"), "field.value::text::integer")
