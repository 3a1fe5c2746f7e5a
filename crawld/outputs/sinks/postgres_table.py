"""The SQL that keeps a user's PostgreSQL table in step with the fields of its items."""

import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import orjson
import psycopg

from crawld.config.outputs import POSTGRES_NAME_BYTES
from crawld.outputs.cursor import Batch
from crawld.outputs.receipts import Receipt
from crawld.outputs.sinks import postgres_types as types
from crawld.outputs.sinks.base import OVERFLOW, Item
from crawld.outputs.sinks.tables import (
    KEY,
    OWN_COLUMNS,
    column_names,
    on_conflict,
    quoted,
    refuse_newer,
)
from crawld.store.records import ADDED_FIELDS

Values: TypeAlias = Mapping[str, list[Any]]  # by field, one for each item

VERSION = 1
# A row must fit in 8 kB, of which each long value takes 18 bytes.
MAX_COLUMNS = 400
# Keys of batches, for each output. The last one is not enough: a node of a fleet may wake up and
# send its batch long after another node has taken its place.
_BATCHES_KEPT = 1000
_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
_BOOKKEEPING = """
    CREATE TABLE IF NOT EXISTS {schema}._crawld_batches (
        batch text PRIMARY KEY, job text NOT NULL, output text NOT NULL, owner text NOT NULL,
        kinds text NOT NULL, place jsonb, version integer NOT NULL,
        number bigint GENERATED ALWAYS AS IDENTITY, UNIQUE (job, output, number));
    CREATE TABLE IF NOT EXISTS {schema}._crawld_columns (
        owner text, name text, field text NOT NULL, type text, is_guess boolean NOT NULL,
        PRIMARY KEY (owner, name))
"""


@dataclass(slots=True)
class Column:
    """The column of a field."""

    name: str
    type: str
    is_ours: bool  # crawld gave it this type; any other is the user's, and the server converts
    is_guess: bool = False  # it has had no value yet, so the first one may change its type


class Table:
    """One table, for the length of one transaction, in which no other crawld writes to it."""

    def __init__(self, db: psycopg.Connection[Any], name: str) -> None:
        self._db = db
        schema, _, self._name = name.rpartition(".")
        self._schema = quoted(schema or self._usual_schema())
        self._table = f"{self._schema}.{quoted(self._name)}"
        self._batches = f"{self._schema}._crawld_batches"
        self._lock(self._table)
        self._open_bookkeeping()
        self._types: dict[str, str] = {}  # of all its columns, by name
        self._columns: dict[str, Column] = {}  # by field

    def has_batch(self, key: str | None) -> bool:
        return bool(self._value(f"SELECT true FROM {self._batches} WHERE batch = $1", key))

    def receipt(
        self, job: str, output: str, kinds: Collection[str], last: str | None = None
    ) -> Receipt | None:
        """The job's last batch of these kinds, or else, as `kinds` may be edited, this output's."""
        found = self._run(
            f"""SELECT batch, output, place FROM {self._batches}
                WHERE job = $1 AND owner = $2 AND place IS NOT NULL AND (kinds = $3 OR output = $4)
                ORDER BY kinds = $3 DESC, number DESC LIMIT 1""",
            *(job, self._name, _listed(kinds), output),
        ).fetchone()
        return Receipt(found[0], found[1], found[2], self.has_batch(last)) if found else None

    def note_batch(self, job: str, kinds: Collection[str], batch: Batch) -> None:
        """It becomes the receipt: of an output's batches, only the last keeps its place."""
        batches = self._batches
        self._run(f"UPDATE {batches} SET place = NULL WHERE batch = $1", batch.follows)
        self._run(
            f"""DELETE FROM {batches} WHERE job = $1 AND output = $2 AND place IS NULL
                AND number < (SELECT number FROM {batches} WHERE job = $1 AND output = $2
                    ORDER BY number DESC OFFSET {_BATCHES_KEPT} LIMIT 1)""",
            *(job, batch.output),
        )
        self._run(
            f"INSERT INTO {batches} VALUES ($1, $2, $3, $4, $5, $6::jsonb, {VERSION})",
            *(batch.key, job, batch.output, self._name, _listed(kinds)),
            orjson.dumps(batch.position).decode(),
        )

    def has_unrecorded(self, job: str) -> bool:
        """Whether it has rows of the job but no record of them, as when it was copied alone."""
        recorded = f"SELECT true FROM {self._batches} WHERE job = $1 AND owner = $2 LIMIT 1"
        if not self._exists(self._table) or self._value(recorded, job, self._name):
            return False
        self._load_columns()
        return "_job" in self._types and self._has_row("_job = $1", job)

    def prepare(self, values: Values, declared: Mapping[str, str], *, keyed: bool) -> None:
        """Makes the table and its columns, and widens those that need it."""
        if not self._exists(self._table):
            self._run(f"CREATE TABLE {self._table} ()")
        self._load_columns()
        for field, given in values.items():
            if column := self._columns.get(field):
                self._adapt(field, column, given, declared.get(field))
            elif len(self._types) < MAX_COLUMNS or field in ADDED_FIELDS:
                self._add(field, given, declared.get(field))
        if keyed:
            self._add_column(KEY, types.TEXT)
            self._add_key_index()

    def rows_of(self, items: list[Item], values: Values) -> tuple[list[Item], dict[str, str]]:
        """The items keyed by column name, with values that fit no column moved to `_extra`.

        Also returns the fields that had a value of the wrong type, each with its column's type.
        """
        columns = self._columns
        if all(field in columns and columns[field].name == field for field in values):
            rows = items
        else:
            rows = [{columns[k].name: v for k, v in one.items() if k in columns} for one in items]
        misfits = {}
        for field, given in values.items():
            if (column := columns.get(field)) is None:
                places = [place for place, value in enumerate(given) if value is not None]
            elif places := types.misfits(column.type, given) if column.is_ours else []:
                misfits[field] = column.type
            for place in places:
                self._add_column(OVERFLOW, types.JSON)
                rows[place].setdefault(OVERFLOW, {})[field] = given[place]
                if column:
                    rows[place][column.name] = None
        return rows, misfits

    def delete(self, job: str, keys: list[str]) -> None:
        if keys:
            self._run(f"DELETE FROM {self._table} WHERE _job = $1 AND {KEY} = ANY($2)", job, keys)

    def insert(self, rows: list[Item], *, upsert: bool) -> None:
        """All in one JSON value, since each statement would wait for the interpreter lock."""
        names = [column.name for column in self._columns.values()]
        names += [OVERFLOW] * (OVERFLOW in self._types) + [KEY] * upsert
        listed = ", ".join(map(quoted, names))
        shape = ", ".join(f"{quoted(name)} {self._types[name]}" for name in names)
        conflict = on_conflict(names) if upsert else ""
        self._run(
            f"""INSERT INTO {self._table} ({listed})
                SELECT * FROM json_to_recordset($1::json) AS given ({shape}) {conflict}""",
            orjson.dumps(rows).decode(),
        )

    def _open_bookkeeping(self) -> None:
        batches = self._batches
        # Asked first, because a user who may not create tables may not even try.
        if not (self._exists(batches) and self._exists(f"{self._schema}._crawld_columns")):
            self._lock(batches)
            self._run(_BOOKKEEPING.format(schema=self._schema))
        refuse_newer(batches, self._value(f"SELECT max(version) FROM {batches}"), VERSION)

    def _load_columns(self) -> None:
        present = self._run(
            """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
               WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped""",
            self._table,
        )
        self._types = dict(present.fetchall())
        listed = self._run(
            f"""SELECT field, name, type, is_guess FROM {self._schema}._crawld_columns
                WHERE owner = $1""",
            self._name,
        )
        self._columns = {
            field: Column(name, self._types[name], self._types[name] == given_type, is_guess)
            for field, name, given_type, is_guess in listed
            if name in self._types
        }

    def _add(self, field: str, values: list[Any], declared: str | None) -> None:
        taken = {column.name for column in self._columns.values()}
        taken.update(ADDED_FIELDS, _SYSTEM_COLUMNS, OWN_COLUMNS)
        free = (name for name in column_names(field, _shorten) if name not in taken)
        name = field if field in ADDED_FIELDS else next(free)
        if name in self._types:
            column = Column(name, self._types[name], is_ours=False)
        else:
            found = types.OF_ADDED_FIELDS.get(field) or types.first_type(values, declared)
            is_guess = field not in ADDED_FIELDS and values.count(None) == len(values)
            column = Column(name, found or types.TEXT, True, is_guess)
            self._add_column(name, column.type)
        self._remember(field, column)

    def _adapt(self, field: str, column: Column, values: list[Any], declared: str | None) -> None:
        """Changes the column's type, if a wider one holds more of these values."""
        if not column.is_ours or values.count(None) == len(values):
            return
        name = quoted(column.name)
        wanted, conversion = types.widened(column.type, values), name
        if column.is_guess and not self._has_row(f"{name} IS NOT NULL"):
            wanted, conversion = types.first_type(values, declared) or column.type, "NULL"
        elif (column.type, wanted) == (types.INTEGER, types.FLOAT):
            if self._has_row(f"abs({name}::numeric) > {types.EXACT_IN_FLOAT}"):
                wanted = types.NUMERIC
        elif (column.type, wanted) == (types.FLOAT, types.NUMERIC):
            conversion = f"{name}::text::numeric"  # the direct way keeps only 15 digits
        if wanted == column.type and not column.is_guess:
            return
        if wanted != column.type and self._retype(name, wanted, conversion):
            column.type = self._types[column.name] = wanted
        column.is_guess = False
        self._remember(field, column)

    def _retype(self, name: str, wanted: str, conversion: str) -> bool:
        try:
            with self._db.transaction():
                self._run(
                    f"ALTER TABLE {self._table} ALTER {name} TYPE {wanted} USING {conversion}"
                )
        except psycopg.errors.FeatureNotSupported:  # a view depends on the column
            return False
        return True

    def _remember(self, field: str, column: Column) -> None:
        self._columns[field] = column
        columns = f"{self._schema}._crawld_columns"
        self._run(
            f"DELETE FROM {columns} WHERE owner = $1 AND (name = $2 OR field = $3)",
            *(self._name, column.name, field),
        )
        self._run(
            f"INSERT INTO {columns} VALUES ($1, $2, $3, $4, $5)",
            *(self._name, column.name, field),
            column.type if column.is_ours else None,
            column.is_guess,
        )

    def _add_column(self, name: str, column_type: str) -> None:
        if name not in self._types:
            self._run(f"ALTER TABLE {self._table} ADD {quoted(name)} {column_type}")
            self._types[name] = column_type

    def _add_key_index(self) -> None:
        # Looked for by its columns, since a table that is renamed keeps the names of its indexes.
        is_there = self._value(
            f"""SELECT true FROM pg_index WHERE indrelid = $1::regclass AND indisunique
                AND pg_get_indexdef(indexrelid) LIKE '%(\\_job, \\{KEY})'""",
            self._table,
        )
        if not is_there:
            self._run(f"CREATE UNIQUE INDEX ON {self._table} (_job, {KEY})")

    def _usual_schema(self) -> str:
        """That of the table if the search path finds it, or else the one for new tables."""
        found = self._value(
            """SELECT coalesce((SELECT nspname FROM pg_namespace JOIN pg_class
                   ON relnamespace = pg_namespace.oid WHERE pg_class.oid = to_regclass($1)),
               current_schema())""",
            quoted(self._name),
        )
        return str(found or "public")

    def _lock(self, name: str) -> None:
        self._run("SELECT pg_advisory_xact_lock($1::bigint)", zlib.crc32(f"crawld {name}".encode()))

    def _exists(self, table: str) -> bool:
        return self._value("SELECT to_regclass($1)", table) is not None

    def _has_row(self, condition: str, *parameters: Any) -> bool:
        sql = f"SELECT true FROM {self._table} WHERE {condition} LIMIT 1"
        return bool(self._value(sql, *parameters))

    def _value(self, sql: str, *parameters: Any) -> Any:
        row = self._run(sql, *parameters).fetchone()
        return row and row[0]

    def _run(self, sql: str, *parameters: Any) -> psycopg.Cursor[Any]:
        return self._db.execute(sql.encode(), parameters or None)


def _listed(kinds: Collection[str]) -> str:
    return orjson.dumps(sorted(kinds)).decode()


def _shorten(name: str, ending: str) -> str:
    return name.encode()[: POSTGRES_NAME_BYTES - len(ending)].decode(errors="ignore") + ending
