"""What format 2 changes in one job's rows; `store.migration` has the part that SQLite shares."""

from collections.abc import Iterator

import orjson

from crawld.fleet.postgres import runs
from crawld.fleet.postgres.connection import Connection
from crawld.fleet.postgres.tables import PostgresTables
from crawld.store import migration

_READ_BYTES = 2**20


def upgrade_job(db: Connection) -> None:
    migration.upgrade(PostgresTables(db), _item_lines(db))
    if run := runs.latest(db):
        name = orjson.dumps(migration.LAST_GOOD_ITEMS).decode()
        migration.upgrade_run(
            run, db.value("SELECT value FROM shelves WHERE name = :key", key=name)
        )
        runs.save(db, run)


def _item_lines(db: Connection) -> Iterator[bytes]:
    for (number,) in db.execute("SELECT number FROM runs ORDER BY number"):
        offset = 0
        while lines := runs.read(db, number, offset, _READ_BYTES):
            offset += len(lines)
            yield from lines.splitlines()
