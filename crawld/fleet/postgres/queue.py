"""The per-host queues, and their division among the members of a run.

`hosts` lists the hosts that have requests ready. Only the member that one is allotted to takes
its requests, and a request stays in the queue until the commit of its page.
"""

from dataclasses import dataclass
from typing import Any

from crawld.fleet.postgres.connection import Connection, Rows, among, as_json
from crawld.store import pages
from crawld.store.records import Batch, Candidate, Queued

MAX_HOSTS_OF_A_MEMBER = 5000
# How far above its share a member may be before it hands hosts over.
_SLACK = 1.1
# No longer name can be looked up, and a much longer one cannot be indexed.
MAX_HOST_LENGTH = 255

_COLUMNS = ("stamp", "due", "priority", "host", "fingerprint", "request")
_NOTE_ARRIVALS = "ON CONFLICT (name) DO UPDATE SET stamp = excluded.stamp"
_IDS = "ARRAY(SELECT json_array_elements_text(:ids)::bigint)"


@dataclass(slots=True)
class Seat:
    """A member of a run."""

    member: int
    stamp: int  # of the last commit that it has heard of


def hosts_of_results(db: Connection, batch: Batch, seat: Seat) -> Rows:
    """One row for each result whose request is queued, on a host of this member's."""
    return db.later(
        f"""SELECT host FROM queue WHERE id = ANY({_IDS})
            AND (SELECT member FROM hosts WHERE name = host) = :member""",
        ids=as_json([result.queue_id for result in batch.results]),
        member=seat.member,
    )


def add(db: Connection, requests: list[Candidate], stamp: int = 0, skew: float = 0) -> None:
    rows: list[dict[str, Any]] = [
        {
            "stamp": stamp,
            "due": one.due + skew if one.due > 0 else one.due,
            "priority": one.priority,
            "host": one.host[:MAX_HOST_LENGTH],
            "fingerprint": one.fingerprint,
            "request": one.request,
        }
        for one in requests
    ]
    db.insert("queue", _COLUMNS, rows)


def update(
    db: Connection,
    batch: Batch,
    admitted: list[Candidate],
    visited: Rows,
    stamp: int,
    skew: float,
) -> None:
    add(db, admitted, stamp, skew)
    arrivals = dict.fromkeys(one.host[:MAX_HOST_LENGTH] for one in admitted if not one.due)
    db.insert(
        "hosts", ("name", "stamp"), [{"name": n, "stamp": stamp} for n in arrivals], _NOTE_ARRIVALS
    )
    db.later(
        f"""WITH released AS (UPDATE queue SET due = 0 WHERE due > 0 AND due <= :now RETURNING host)
            INSERT INTO hosts (name, stamp) SELECT DISTINCT host, :stamp FROM released
            {_NOTE_ARRIVALS}""",
        now=batch.now + skew,
        stamp=stamp,
    )
    if batch.results:
        ids = as_json([result.queue_id for result in batch.results])
        db.later(f"DELETE FROM queue WHERE id = ANY({_IDS})", ids=ids)
        db.later(
            f"""DELETE FROM hosts WHERE name {among("names")} AND {_best("name")} IS NULL""",
            names=as_json(list({host for (host,) in visited})),
        )
    rests = [(name[:MAX_HOST_LENGTH], until + skew) for name, until in batch.rests.items()]
    db.upsert("rests", ("name", "until"), rests)


def _best(host: str) -> str:
    """A host's highest priority, in a form that costs one look in the index."""
    return f"""(SELECT priority FROM queue WHERE host = {host} AND due = 0
                ORDER BY priority DESC LIMIT 1)"""


def inherit(db: Connection, run: int, now: float) -> None:
    """Makes what is queued the work of a new run."""
    db.later("UPDATE queue SET due = 1 WHERE due < 0")
    db.later(pages.CLAIM_QUEUED, run=run)
    db.later("DELETE FROM rests WHERE until <= :now", now=now)


def drop(db: Connection) -> None:
    db.later(pages.DROP_QUEUED)
    db.later("DELETE FROM queue")
    db.later("DELETE FROM hosts")


def divide(db: Connection, seat: Seat, members: list[int], released: list[str], stamp: int) -> Rows:
    """Gives a member free hosts up to its share. The rows are those that it should give up."""
    values = {"member": seat.member, "stamp": stamp, "count": len(members), "slack": _SLACK}
    if released:
        db.later(
            f"UPDATE hosts SET member = 0 WHERE name {among('names')} AND member = :member",
            names=as_json(released),
            member=seat.member,
        )
    counted = f"(SELECT FROM hosts LIMIT {MAX_HOSTS_OF_A_MEMBER * len(members)})"
    share = f"(SELECT ceil(count(*) / :count::float8) FROM {counted} AS counted)"
    held = "(SELECT count(*) FROM hosts WHERE member = :member)"
    db.later(
        f"""UPDATE hosts SET member = :member, stamp = :stamp WHERE name = ANY(ARRAY(
                SELECT name FROM hosts WHERE member = 0 ORDER BY position
                LIMIT greatest(0, {share} - {held})))""",
        **values,
    )
    return db.later(
        f"""SELECT name FROM hosts WHERE member = :member ORDER BY position
            OFFSET floor({share} * :slack)""",
        **values,
    )


def free_hosts_of_the_departed(db: Connection, members: list[int]) -> None:
    db.later(
        f"UPDATE hosts SET member = 0 WHERE member > 0 AND member <> ALL({_IDS})",
        ids=as_json(members),
    )


def arrivals(db: Connection, seat: Seat) -> Rows:
    """A member's hosts that have requests which are new to it, with their best priority."""
    return db.later(
        f"SELECT name, {_best('name')} FROM hosts WHERE member = :member AND stamp > :stamp",
        member=seat.member,
        stamp=seat.stamp,
    )


def hosts(db: Connection, seat: Seat, limit: int, skip: list[str], skew: float) -> dict[str, float]:
    rows = db.execute(
        """SELECT name, until FROM hosts LEFT JOIN rests USING (name) WHERE member = :member
           AND name NOT IN (SELECT json_array_elements_text(:skip))
           ORDER BY position LIMIT :limit""",
        {"member": seat.member, "skip": as_json(skip), "limit": limit},
    )
    return {name: until - skew if until else 0 for name, until in rows}


def take(db: Connection, seat: Seat, names: list[str], limit: int, skip: list[int]) -> list[Queued]:
    # A request waits until the member has heard of its commit, and so of the cookies that it set.
    rows = db.execute(
        f"""SELECT id, name, priority, fingerprint, request,
                   (SELECT validators FROM pages WHERE fingerprint = best.fingerprint)
            FROM hosts, LATERAL (
                SELECT * FROM queue WHERE host = name AND due = 0 AND queue.stamp <= :stamp
                AND id NOT IN (SELECT json_array_elements_text(:skip)::bigint)
                ORDER BY priority DESC, id LIMIT :limit
            ) AS best
            WHERE name {among("names")} AND member = :member""",
        {
            "names": as_json(names),
            "skip": as_json(skip),
            "limit": limit,
            "member": seat.member,
            "stamp": seat.stamp,
        },
    )
    return [Queued(*row) for row in rows]
