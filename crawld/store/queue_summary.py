"""What is in a job's queue, for `crawld queue`. Both stores answer through `Tables`."""

from typing import TypedDict

import orjson

from crawld.store.interface import Tables

HOSTS_SHOWN = 10


class QueuedRequest(TypedDict):
    """The parts of a request that are worth a line."""

    url: str
    method: str
    kind: str | None
    priority: int


class QueueSummary(TypedDict):
    """The queue as it was last committed, so with the requests that are in flight."""

    queued: int
    retrying: int  # those that wait for their next try
    put_off: int  # those that are left for the next run
    hosts: dict[str, int]  # the hosts that have most of the others
    oldest: list[QueuedRequest]


def summarize_queue(db: Tables | None, limit: int) -> QueueSummary:
    """`db` is None for a job that has no state yet."""
    if db is None:
        return QueueSummary(queued=0, retrying=0, put_off=0, hosts={}, oldest=[])
    # One statement, so that the counts are of one moment. Each of them needs only an index.
    [(queued, ready, retrying)] = db.select(
        "queued, ready, retrying",
        """(SELECT count(*) AS queued FROM queue) AS every,
           (SELECT count(*) AS ready FROM queue WHERE due = 0) AS due,
           (SELECT count(*) AS retrying FROM queue WHERE due > 0) AS waiting""",
    )
    hosts = db.select(
        "host, requests",
        f"""(SELECT host, count(*) AS requests FROM queue WHERE due = 0 GROUP BY host
             ORDER BY requests DESC, host LIMIT {HOSTS_SHOWN}) AS largest""",
    )
    oldest = db.select(
        "id, priority, request",
        "(SELECT * FROM queue ORDER BY id LIMIT :limit) AS oldest",
        limit=limit,
    )
    return QueueSummary(
        queued=queued,
        retrying=retrying,
        put_off=queued - ready - retrying,
        hosts={row[0]: row[1] for row in sorted(hosts, key=lambda row: (-row[1], row[0]))},
        oldest=[_request(packed, priority) for _, priority, packed in sorted(map(tuple, oldest))],
    )


def _request(packed: str, priority: int) -> QueuedRequest:
    data = orjson.loads(packed)
    return QueuedRequest(
        url=data["url"], method=data.get("method", "GET"), kind=data.get("kind"), priority=priority
    )
