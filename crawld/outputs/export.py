"""A job's items as a stream of lines: all of them, or the latest of each."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import gettempdir

import orjson

from crawld.outputs import identity
from crawld.store import layout
from crawld.store.maintenance import Maintenance
from crawld.store.schema import explained

_CHUNK_BYTES = 2**20


def all_items(store: Maintenance) -> Iterator[bytes]:
    """Whole lines, several at a time, oldest first."""
    for run in store.run_numbers():
        offset = 0
        while lines := store.read_settled(run, layout.ITEMS, offset, _CHUNK_BYTES):
            offset += len(lines)
            yield lines


def latest_items(chunks: Iterable[bytes], keys: Mapping[str, Sequence[str]]) -> Iterator[bytes]:
    """Sorts them out in a temporary database, so that memory does not grow with their number.

    A page's items that have no key go together: the last run that gave any speaks for the page.
    """
    with explained(Path(gettempdir(), "export")), closing(sqlite3.connect("")) as db:
        db.execute("CREATE TABLE items (identity TEXT, run INTEGER, line BLOB)")
        db.execute("CREATE INDEX by_identity ON items (identity, run)")
        for line in (line for chunk in chunks for line in chunk.splitlines()):
            try:
                item = orjson.loads(line)
                key, url, run = identity.by_key(item, keys), item["_url"], item["_run"]
            except (ValueError, AttributeError, KeyError, TypeError):
                continue  # not one of ours: the file was edited
            name = key or url or identity.by_content(item)
            change = item.pop("_change", None)
            if name == url and change != "gone":
                db.execute("DELETE FROM items WHERE identity = ? AND run < ?", (name, run))
            else:
                db.execute("DELETE FROM items WHERE identity = ?", (name,))
            if change != "gone":
                stored = orjson.dumps(item) if change else line
                db.execute("INSERT INTO items VALUES (?, ?, ?)", (name, run, stored))
        yield from (line for (line,) in db.execute("SELECT line FROM items ORDER BY rowid"))
