"""A job's items as a stream of lines: all of them, or the latest of each."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import gettempdir

import orjson

from crawld.outputs import identity
from crawld.outputs.archive import lines_of
from crawld.store.interface import Maintenance
from crawld.store.sqlite.schema import explained


def all_items(store: Maintenance) -> Iterator[bytes]:
    """Whole lines, several at a time, oldest first."""
    for run in store.run_numbers():
        yield from lines_of(store, run)


def latest_items(store: Maintenance, keys: Mapping[str, Sequence[str]]) -> Iterator[bytes]:
    """The last items of each page; of those that have a key, the last with each.

    It sorts them out in a temporary database, so that memory does not grow with their number.
    """
    with explained(Path(gettempdir(), "export")), closing(sqlite3.connect("")) as db:
        db.execute("CREATE TABLE items (identity TEXT UNIQUE, run INTEGER, line BLOB)")
        for line, is_copy in store.latest_items():
            item = orjson.loads(line)
            key = identity.by_key(item, keys)
            if key or not is_copy:
                db.execute(
                    """INSERT INTO items VALUES (?, ?, ?) ON CONFLICT (identity) DO UPDATE
                       SET run = excluded.run, line = excluded.line WHERE excluded.run >= run""",
                    (key, item["_run"], line),
                )
        yield from (line for (line,) in db.execute("SELECT line FROM items ORDER BY run, rowid"))
