"""A job's runs: their records, and their items."""

from dataclasses import replace

import orjson

from crawld.fleet.postgres.connection import Connection, Rows
from crawld.fleet.sharing import Closing
from crawld.store.records import Run


def lock(db: Connection) -> Rows:
    """Keeps out every other writer of this job until the transaction ends. Gives its stamp."""
    return db.later("UPDATE head SET stamp = stamp + 1 RETURNING stamp")


def parse(record: str) -> Run:
    return Run(**orjson.loads(record))


def parse_closing(closing: str | None) -> Closing | None:
    return Closing(*orjson.loads(closing)) if closing else None


def latest(db: Connection) -> Run | None:
    record = db.value("SELECT record FROM runs ORDER BY number DESC LIMIT 1")
    return parse(record) if record else None


def save(db: Connection, run: Run, closing: Closing | None = None) -> None:
    db.later(
        """INSERT INTO runs (number, record, closing) VALUES (:number, :record, :closing)
           ON CONFLICT (number) DO UPDATE
           SET record = excluded.record, closing = coalesce(excluded.closing, runs.closing)""",
        number=run.number,
        record=orjson.dumps(run).decode(),
        closing=closing and orjson.dumps(list(closing)).decode(),
    )


def cancel(db: Connection, run: Run, time: float) -> None:
    closing = Closing(True, "cancelled", None)
    save(db, replace(run, status="cancelled", reason=closing.reason, ended=time), closing)


def append(db: Connection, run: int, content: bytes) -> None:
    """Adds whole lines to what stands for the run's items.jsonl."""
    db.later(
        """WITH grown AS (UPDATE runs SET size = size + :size WHERE number = :run RETURNING size)
           INSERT INTO lines SELECT :run, size - :size, :content FROM grown""",
        run=run,
        size=len(content),
        content=content.decode(),
    )


def read(db: Connection, run: int, offset: int, size: int) -> bytes:
    """The lines that start within `size` bytes of `offset`."""
    pieces = db.execute(
        """SELECT start, content FROM lines WHERE run = :run AND start < :stop
           AND start >= (SELECT max(start) FROM lines WHERE run = :run AND start <= :offset)
           ORDER BY start""",
        {"run": run, "offset": offset, "stop": offset + size},
    )
    if not pieces:
        return b""
    content = "".join(text for _, text in pieces).encode()[offset - pieces[0][0] :]
    return content[: content.find(b"\n", size - 1) + 1 or None]
