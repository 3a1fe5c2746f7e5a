"""A fleet job's records, which are in its database. Importing this needs psycopg."""

from crawld.fleet.postgres import runs
from crawld.fleet.postgres.store import PostgresStore
from crawld.store.records import FailedPage


class FleetSource(PostgresStore):
    def latest_failures(self, limit: int) -> list[FailedPage]:
        # Not `failures`, for which the server would copy them all.
        sql = """SELECT url, kind, cause, status, attempts, referrer, taken FROM pages
                 WHERE outcome IN ('failed', 'flawed') ORDER BY taken DESC LIMIT :limit"""
        return [FailedPage(*row) for row in self._db.execute(sql, {"limit": limit})]

    def items_tail(self, run: int, size: int) -> tuple[int, bytes]:
        total = self._db.value("SELECT size FROM runs WHERE number = :run", run=run) or 0
        offset = max(0, total - size)
        return offset, runs.read(self._db, run, offset, size)[:size]
