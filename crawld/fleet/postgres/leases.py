"""A node's place in the fleet, and its leases: only a host's lessee may send it a request.

All of a node's leases and memberships hang on its one row, and end together when another node
finds that row expired and deletes it. Times cross the network as spans, since clocks differ.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from crawld.fleet.postgres.address import Address
from crawld.fleet.postgres.connection import Rows, among, as_json
from crawld.fleet.postgres.schema import LEASE_LOCK, NOW, Database
from crawld.fleet.sharing import LeaseLost

# A lease that is given back is remembered this long, for a job that has a longer delay.
_REMEMBERED_SECONDS = 3600
LIVING = "(SELECT id FROM crawld.nodes)"


class Pace(NamedTuple):
    """The limits that a node's jobs put on a host."""

    delay: float = 0
    per_host: int = 2**31


class Turn(NamedTuple):
    """What is handed over with a host. Times are seconds from now."""

    last_start: float
    opens: float
    pace: Pace = Pace()


@dataclass(slots=True)
class Renewal:
    """What a node learns when it renews its lease."""

    clock: float  # the database's
    granted: dict[str, Turn] = field(default_factory=dict)
    contested: dict[str, Pace] = field(default_factory=dict)  # ours, and others are waiting


class Lessee:
    """Keeps a node's row alive, and takes and gives back its hosts. Its calls block."""

    def __init__(self, address: Address, name: str, id: str) -> None:
        self.id = id
        self.name = name
        self.skew = 0.0  # what to add to the node's due times to get the database's
        self._lease = address.lease
        self._db = Database(address)
        self._registered = False

    def renew(self, jobs: list[str], wanted: dict[str, Pace], returned: dict[str, Turn]) -> Renewal:
        """One round trip, so no frozen node holds its lock. It is harmless to repeat."""
        db = self._db
        db.later(f"SELECT pg_advisory_xact_lock({LEASE_LOCK})")
        if not self._registered:
            db.later(
                "INSERT INTO crawld.nodes VALUES (:node, :name, 0) ON CONFLICT DO NOTHING",
                node=self.id,
                name=self.name,
            )
        alive = db.later(
            f"UPDATE crawld.nodes SET expires = {NOW} + :lease WHERE id = :node RETURNING {NOW}",
            node=self.id,
            lease=self._lease,
        )
        self._bury_the_silent()
        db.later(  # those of runs that closed while the database was away
            f"""DELETE FROM crawld.members WHERE id IN (
                    SELECT id FROM crawld.members WHERE node = :node AND NOT job {among("jobs")}
                    FOR UPDATE SKIP LOCKED)""",
            node=self.id,
            jobs=as_json(jobs),
        )
        self._give_back(returned)
        granted = self._ask_for(wanted) if wanted else []
        contested = db.later(
            """SELECT host, max(waiters.delay), min(waiters.per_host)
               FROM crawld.waiters JOIN crawld.leases USING (host)
               WHERE leases.node = :node GROUP BY host""",
            node=self.id,
        )
        db.send()
        self._registered = True
        if not alive:
            raise LeaseLost
        turns = {host: Turn(last, opens, Pace(*pace)) for host, last, opens, *pace in granted}
        return Renewal(alive[0][0], turns, {host: Pace(*pace) for host, *pace in contested})

    def leave(self, returned: dict[str, Turn]) -> None:
        db = self._db
        db.later(f"SELECT pg_advisory_xact_lock({LEASE_LOCK})")
        self._give_back(returned)
        db.execute("DELETE FROM crawld.nodes WHERE id = :node", {"node": self.id})

    def close(self) -> None:
        self._db.close()

    def _bury_the_silent(self) -> None:
        # After the database's own absence, every node has a lease's time to come back. One that
        # is in the middle of a commit has its row locked, and is left until that has ended.
        self._db.later(
            f"""WITH buried AS (
                    DELETE FROM crawld.nodes WHERE id IN (
                        SELECT id FROM crawld.nodes WHERE expires < {NOW}
                        AND date_part('epoch', pg_postmaster_start_time()) + :lease < {NOW}
                        FOR UPDATE SKIP LOCKED
                    ) RETURNING id, expires
                )
                UPDATE crawld.leases SET node = NULL, last_start = expires, opens = expires
                FROM buried WHERE node = buried.id""",
            lease=self._lease,
        )

    def _give_back(self, returned: dict[str, Turn]) -> None:
        if not returned:
            return
        rows = [
            {"host": host, "last_start": last_start, "opens": opens, **pace._asdict()}
            for host, (last_start, opens, pace) in returned.items()
        ]
        self._db.later(
            f"""UPDATE crawld.leases
                SET node = NULL, last_start = {NOW} + given.last_start, opens = {NOW} + given.opens,
                    delay = given.delay, per_host = given.per_host
                FROM json_populate_recordset(NULL::crawld.leases, :rows) AS given
                WHERE leases.host = given.host AND leases.node = :node""",
            rows=as_json(rows),
            node=self.id,
        )
        self._db.later(
            f"DELETE FROM crawld.leases WHERE node IS NULL AND opens < (SELECT {NOW}) - :age",
            age=_REMEMBERED_SECONDS,
        )

    def _ask_for(self, wanted: dict[str, Pace]) -> Rows:
        """Joins each host's line, and takes those that are free and have nobody ahead."""
        db, values = self._db, {"hosts": as_json(list(wanted)), "node": self.id}
        db.later(
            """INSERT INTO crawld.waiters (host, node, delay, per_host)
               SELECT host, id, delay, per_host
               FROM json_populate_recordset(NULL::crawld.waiters, :rows), crawld.nodes
               WHERE id = :node ON CONFLICT DO NOTHING""",
            rows=as_json([{"host": host, **pace._asdict()} for host, pace in wanted.items()]),
            **values,
        )
        db.later(
            f"""INSERT INTO crawld.leases
                SELECT host, node, 0, 0, delay, per_host FROM crawld.waiters AS ours
                WHERE node = :node
                AND position = (SELECT min(position) FROM crawld.waiters WHERE host = ours.host)
                ON CONFLICT (host) DO UPDATE SET node = :node
                WHERE leases.node IS NULL OR leases.node NOT IN {LIVING}""",
            **values,
        )
        db.later(
            """DELETE FROM crawld.waiters USING crawld.leases
               WHERE waiters.host = leases.host AND waiters.node = :node AND leases.node = :node""",
            **values,
        )
        return db.later(
            f"""SELECT host, last_start - {NOW}, opens - {NOW}, delay, per_host FROM crawld.leases
                WHERE host {among("hosts")} AND node = :node""",
            **values,
        )
