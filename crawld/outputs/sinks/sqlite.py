"""A table in a SQLite file of the user's."""

import sqlite3
import zlib
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import orjson

from crawld.exceptions import StoreError
from crawld.masking import MASK
from crawld.outputs.cursor import Batch
from crawld.outputs.sinks.base import MAX_COLUMNS, OVERFLOW, Checkpoint, OutputError
from crawld.outputs.sinks.tables import (
    KEY,
    OWN_COLUMNS,
    TableSink,
    column_names,
    on_conflict,
    quoted,
    refuse_newer,
)
from crawld.store.layout import make_directory
from crawld.store.records import ADDED_FIELDS
from crawld.store.sqlite.schema import require_sqlite

VERSION = 1
_APPLICATION_ID = int.from_bytes(b"crwl")
_BUSY_SECONDS = 2.0
_EXPORT_BUSY_SECONDS = 10.0  # longer, since an export is not tried again
_LONGEST_NAME = 200
_BOOKKEEPING = (
    """CREATE TABLE IF NOT EXISTS _crawld_parcels (
       output TEXT PRIMARY KEY, parcel TEXT NOT NULL, version INTEGER NOT NULL)""",
    """CREATE TABLE IF NOT EXISTS _crawld_columns (
       owner TEXT COLLATE NOCASE, field TEXT, name TEXT NOT NULL, PRIMARY KEY (owner, field))""",
)


class SqliteTable(TableSink):
    """Its columns have no declared type, and are added as fields appear."""

    @property
    def _table(self) -> str:
        return quoted(self.output.table)

    def write(self, batch: Batch, checkpoint: Checkpoint) -> None:
        checkpoint()
        path = self.path(batch.run, batch.started)
        make_directory(path.parent)
        try:
            require_sqlite()
            with closing(sqlite3.connect(path, _BUSY_SECONDS, isolation_level=None)) as db:
                _leave_wal_mode(db)
                db.execute("PRAGMA synchronous = FULL")
                db.execute("BEGIN IMMEDIATE")
                _prepare_bookkeeping(db, path)
                if self._note_batch(db, batch):
                    self._store(db, batch)
                db.execute("COMMIT")
        except (sqlite3.Error, StoreError) as error:
            raise OutputError(f"cannot write {path}: {error}") from None

    def replace_rows(self, path: Path, batches: Iterable[Batch]) -> None:
        """Makes these all the job's rows, in one transaction. Other jobs' rows stay."""
        with closing(sqlite3.connect(path, _EXPORT_BUSY_SECONDS, isolation_level=None)) as db:
            db.execute("BEGIN IMMEDIATE")
            _prepare_bookkeeping(db, path)
            for batch in batches:
                self._store(db, batch)
            db.execute("COMMIT")

    def _note_batch(self, db: sqlite3.Connection, batch: Batch) -> bool:
        """False if the table has had this batch."""
        output = f"{self.job.name}/{batch.output}"
        last = db.execute("SELECT parcel FROM _crawld_parcels WHERE output = ?", (output,))
        if last.fetchone() == (batch.key,):
            return False
        db.execute("REPLACE INTO _crawld_parcels VALUES (?, ?, ?)", (output, batch.key, VERSION))
        return True

    def _store(self, db: sqlite3.Connection, batch: Batch) -> None:
        items = batch.items
        columns = self._columns(db, self.fields_of(items))
        if batch.replaces:
            db.execute(f"DELETE FROM {self._table} WHERE _job = ?", (self.job.name,))
        items, keys, gone = self.sort_out(items)
        if self.upserts:
            self._prepare_keys(db, [*keys, *gone])
            db.execute(
                f"""DELETE FROM {self._table}
                    WHERE _job = ? AND _key IN (SELECT value FROM json_each(?))""",
                (self.job.name, orjson.dumps(gone).decode()),
            )
        values = {name: [item.get(field) for item in items] for field, name in columns.items()}
        overflow = [{k: v for k, v in item.items() if k not in columns} or None for item in items]
        if any(overflow):
            self._add_own_column(db, OVERFLOW)
        if _folded(OVERFLOW) in self._present(db):
            values[OVERFLOW] = list(overflow)
        if self.upserts:
            values[KEY] = list(keys)
        self._insert(db, list(values), list(zip(*values.values(), strict=True)))

    def _prepare_keys(self, db: sqlite3.Connection, keys: list[str]) -> None:
        self._add_own_column(db, KEY)
        index = f"_crawld_key_{zlib.crc32(_folded(self.output.table)):08x}"
        db.execute(f"CREATE UNIQUE INDEX IF NOT EXISTS {index} ON {self._table} (_job, _key)")
        # An earlier release stored URLs with their secrets. Such a row is still the same item.
        if secrets := self.job.secrets:
            db.executemany(
                f"UPDATE OR REPLACE {self._table} SET _key = ? WHERE _job = ? AND _key = ?",
                [(key, self.job.name, secrets.unmask(key)) for key in keys if MASK in key],
            )

    def _columns(self, db: sqlite3.Connection, fields: list[str]) -> dict[str, str]:
        """The column of each field that the table has ever had. Those that it lacks are added."""
        table, present = self.output.table, self._present(db)
        listed = db.execute("SELECT field, name FROM _crawld_columns WHERE owner = ?", (table,))
        columns = {orjson.loads(field): name for field, name in listed if _folded(name) in present}
        taken = {_folded(name) for name in (*columns.values(), *ADDED_FIELDS, *OWN_COLUMNS)}
        added: list[str] = []
        for field in fields:
            is_own = field in ADDED_FIELDS
            if field in columns or (len(present) + len(added) >= MAX_COLUMNS and not is_own):
                continue
            # Names that differ only in case are one column to SQLite, and `_job` must be ours.
            free = (name for name in column_names(field, _shorten) if _folded(name) not in taken)
            name = field if is_own else next(free)
            columns[field] = name
            taken.add(_folded(name))
            db.execute(
                "REPLACE INTO _crawld_columns VALUES (?, ?, ?)",
                (table, orjson.dumps(field).decode(), name),
            )
            if _folded(name) not in present:
                added.append(quoted(name))
        if not present:
            # With no declared type, a column keeps "007" as text and 7 as a number.
            db.execute(f"CREATE TABLE {self._table} ({', '.join(added)})")
        else:
            for name in added:
                db.execute(f"ALTER TABLE {self._table} ADD COLUMN {name}")
        return columns

    def _present(self, db: sqlite3.Connection) -> set[bytes]:
        rows = db.execute("SELECT name FROM pragma_table_info(?)", (self.output.table,))
        return {_folded(name) for (name,) in rows}

    def _add_own_column(self, db: sqlite3.Connection, name: str) -> None:
        if _folded(name) not in self._present(db):
            db.execute(f"ALTER TABLE {self._table} ADD COLUMN {name}")

    def _insert(self, db: sqlite3.Connection, names: list[str], rows: Sequence[Any]) -> None:
        conflict = on_conflict(names) if self.upserts else ""
        slots = f"({', '.join('?' * len(names))})"
        # Many rows to a statement: each one waits for the interpreter lock, beside the reactor.
        step = min(db.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER), 30_000) // len(names)
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            db.execute(
                f"""INSERT INTO {self._table} ({", ".join(map(quoted, names))})
                    VALUES {", ".join([slots] * len(some))} {conflict}""",
                [_stored(value) for row in some for value in row],
            )


def _prepare_bookkeeping(db: sqlite3.Connection, path: Path) -> None:
    for statement in _BOOKKEEPING:
        db.execute(statement)
    (newest,) = db.execute("SELECT max(version) FROM _crawld_parcels").fetchone()
    refuse_newer(path, newest, VERSION)


def _leave_wal_mode(db: sqlite3.Connection) -> None:
    """In WAL mode, a reader must be able to create files beside the database.

    Files that crawld created without its application id are in that mode, and are changed once.
    Any other keeps the mode that its owner chose.
    """
    if db.execute("PRAGMA application_id").fetchone()[0]:
        return
    first = db.execute("SELECT name FROM sqlite_master ORDER BY rowid LIMIT 1").fetchone()
    if first in (None, ("_crawld_parcels",)):
        with suppress(sqlite3.OperationalError):  # it is open elsewhere: the next batch will try
            if first:
                db.execute("PRAGMA journal_mode = DELETE")
            db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")


def _shorten(name: str, ending: str) -> str:
    return name.replace("\0", " ")[:_LONGEST_NAME] + ending


def _folded(name: str) -> bytes:
    """SQLite ignores the case of ASCII letters only."""
    return name.encode().lower()


def _stored(value: Any) -> Any:
    too_large = isinstance(value, int) and value >= 2**63
    return orjson.dumps(value).decode() if too_large or isinstance(value, list | dict) else value
