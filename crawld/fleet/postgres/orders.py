"""What the daemons of a fleet agree on about a job, whether or not it is running."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from crawld.fleet.postgres import runs
from crawld.fleet.postgres.address import Address
from crawld.fleet.postgres.connection import Connection, among, as_json
from crawld.fleet.postgres.schema import NOW, Database
from crawld.store.records import Run


@dataclass(frozen=True, slots=True)
class SharedJobState:
    """The operator's commands and the schedule of a job, which all daemons obey."""

    held: str | None = None  # "paused" or "stopped"
    reason: str = ""
    owed_after: int | None = None  # a run is owed until one has a higher number
    cancelled: int = 0  # the last run that was to be cancelled
    schedule: str = ""
    last_tick: float = 0
    # These four are as in `daemon.saved_state`.
    ordered_run: int = 0
    overrides: dict[str, Any] = field(default_factory=dict)
    fresh: bool = False
    followed: float = 0
    wakes: int = 0  # how often `crawld wake` has ended rests
    woken: list[str] = field(default_factory=list)  # the hosts of the last time


class Attendee(NamedTuple):
    """A daemon that has a job's file."""

    name: str
    definition: str  # a digest
    state: str
    hosts: int = 0


class Standing(NamedTuple):
    """How a job stands in the fleet."""

    orders: SharedJobState
    run: Run | None
    nodes: list[Attendee]


def _parse(record: str) -> SharedJobState:
    return SharedJobState(**orjson.loads(record))


def owes_run(db: Connection, last_run: int) -> bool:
    orders = _parse(db.value("SELECT record FROM orders"))
    return orders.owed_after is not None and orders.owed_after >= last_run


class OrderBook:
    """One connection, for all of a daemon's fleet jobs."""

    def __init__(self, address: Address) -> None:
        self._db = Database(address)

    def consult(
        self, job: str, me: Attendee, amend: Callable[[SharedJobState], SharedJobState] | None
    ) -> Standing:
        """Says that a node is there, amends the orders, and reads how things stand."""
        db = self._db
        db.use(job)
        if amend:
            with db.transaction():
                old = _parse(db.value("SELECT record FROM orders FOR UPDATE"))
                db.later("UPDATE orders SET record = :new", new=as_json(amend(old)))
        db.later(
            f"""INSERT INTO crawld.attendance
                VALUES (:job, :name, :definition, :state, {NOW} + :lease)
                ON CONFLICT (job, name) DO UPDATE SET (definition, state, expires) =
                    (excluded.definition, excluded.state, excluded.expires),
                    revision = attendance.revision + (:amended OR attendance.state != :state
                        OR attendance.definition != :definition)::integer""",
            amended=amend is not None,
            job=job,
            lease=db.address.lease,
            **me._asdict(),
        )
        db.later(
            f"""DELETE FROM crawld.attendance WHERE (job, name) IN (
                    SELECT job, name FROM crawld.attendance WHERE job = :job AND expires < {NOW}
                    FOR UPDATE SKIP LOCKED)""",
            job=job,
        )
        nodes = db.later(
            """SELECT name, definition, state, (
                   SELECT count(*) FROM hosts WHERE member IN (
                       SELECT members.id FROM crawld.members JOIN crawld.nodes ON nodes.id = node
                       WHERE nodes.name = attendance.name))
               FROM crawld.attendance WHERE job = :job ORDER BY name""",
            job=job,
        )
        # In one statement, so that a run is never seen without the orders that led to it.
        ((orders, run),) = db.execute(
            "SELECT record, (SELECT record FROM runs ORDER BY number DESC LIMIT 1) FROM orders"
        )
        return Standing(_parse(orders), run and runs.parse(run), list(map(Attendee._make, nodes)))

    def call_roll(self, name: str, jobs: list[str]) -> dict[str, str]:
        """Says that a node is still there. A job's mark changes when any of its nodes does."""
        values = {"name": name, "jobs": as_json(jobs), "lease": self._db.address.lease}
        self._db.later(
            f"""UPDATE crawld.attendance SET expires = {NOW} + :lease
                WHERE name = :name AND job {among("jobs")}""",
            **values,
        )
        marks = self._db.value(
            f"""SELECT json_object_agg(job, mark) FROM (
                    SELECT job, string_agg(name || ' ' || revision, ' ' ORDER BY name) AS mark
                    FROM crawld.attendance WHERE job {among("jobs")} AND expires > {NOW}
                    GROUP BY job) AS marks""",
            **values,
        )
        return dict(marks or {})

    def leave(self, job: str, name: str) -> None:
        if self._db.is_open:  # else its row expires by itself
            sql = "DELETE FROM crawld.attendance WHERE job = :job AND name = :name"
            self._db.value(sql, job=job, name=name)

    def close(self) -> None:
        self._db.close()
