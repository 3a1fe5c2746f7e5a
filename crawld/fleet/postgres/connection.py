"""A connection to PostgreSQL that sends many statements in one round trip, and mends itself."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import orjson
import psycopg
from psycopg import errors
from psycopg.sql import Literal

from crawld.config.database_url import CONNECTION_DEFAULTS
from crawld.exceptions import StoreError, StoreUnavailable
from crawld.fleet.postgres.address import Address

Rows: TypeAlias = list[tuple[Any, ...]]

ROWS_AT_ONCE = 5000

_LONGEST_SETTING = 2**31 - 1  # milliseconds
_PASSING = (
    psycopg.OperationalError,
    errors.IdleInTransactionSessionTimeout,
    errors.ReadOnlySqlTransaction,  # a standby that has yet to be promoted
)
_PARAMETER = re.compile(r"(?<!:):([a-z_]+)")
_ESCAPE = re.compile(r"\\(?:\\|u0000)")


def as_json(value: Any) -> str:
    """PostgreSQL's text cannot hold NUL, so that becomes U+FFFD."""
    text = orjson.dumps(value).decode()
    if "\\u0000" not in text:
        return text
    return _ESCAPE.sub(lambda escape: escape[0].replace("u0000", "ufffd"), text)


class Connection:
    """One connection, made when it is needed. Parameters are written `:name`, as for SQLite."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._link: psycopg.Connection[Any] | None = None
        self._unsent: list[tuple[str, Rows]] = []

    @property
    def is_open(self) -> bool:
        return self._link is not None

    def later(self, statement: str, **parameters: Any) -> Rows:
        """Adds a statement to the next round trip, which fills in the list that this returns."""
        link = self._link or self._connect()

        def literal(name: re.Match[str]) -> str:
            return Literal(parameters[name[1]]).as_string(link)

        rows: Rows = []
        self._unsent.append((_PARAMETER.sub(literal, statement), rows))
        return rows

    def send(self) -> None:
        """Outside `transaction`, what is sent together is a transaction of its own."""
        unsent, self._unsent = self._unsent, []
        assert self._link is not None
        with self._explained():
            cursor = self._link.execute(";\n".join(text for text, _ in unsent).encode())
            for _, rows in unsent:
                if cursor.rownumber is not None:
                    rows += cursor.fetchall()
                cursor.nextset()

    def execute(self, statement: str, parameters: Mapping[str, Any] | None = None, /) -> Rows:
        rows = self.later(statement, **parameters or {})
        self.send()
        return rows

    def value(self, sql: str, **parameters: Any) -> Any:
        rows = self.execute(sql, parameters)
        return rows[0][0] if rows else None

    def stream(self, query: str) -> Iterator[tuple[Any, ...]]:
        """Rows as of one moment, however many there are and however slowly they are wanted."""
        self.execute(f"DECLARE stream NO SCROLL CURSOR WITH HOLD FOR {query}")
        try:
            while rows := self.execute(f"FETCH {ROWS_AT_ONCE} FROM stream"):
                yield from rows
        finally:
            if self.is_open:
                self.execute("CLOSE stream")

    def insert(
        self, table: str, columns: tuple[str, ...], rows: list[Any], conflict: str = ""
    ) -> None:
        """Rows are dicts or dataclasses."""
        if rows:
            names = ", ".join(columns)
            source = f"SELECT {names} FROM json_populate_recordset(NULL::{table}, :rows)"
            self.later(f"INSERT INTO {table} ({names}) {source} {conflict}", rows=as_json(rows))

    def upsert(self, table: str, columns: tuple[str, ...], rows: list[Any], keys: int = 1) -> None:
        """Rows are tuples. Of two with one key, the last wins."""
        latest = {row[:keys]: dict(zip(columns, row, strict=True)) for row in rows}
        updates = ", ".join(f"{name} = excluded.{name}" for name in columns[keys:])
        conflict = f"ON CONFLICT ({', '.join(columns[:keys])}) DO UPDATE SET {updates}"
        self.insert(table, columns, list(latest.values()), conflict)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            self.later("BEGIN")
            yield
            self.execute("COMMIT")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._unsent = []
        if self._link is not None:
            self._link.close()
            self._link = None

    def _connect(self) -> psycopg.Connection[Any]:
        options: dict[str, Any] = CONNECTION_DEFAULTS | self.address.parts
        options["client_encoding"] = "UTF8"
        with self._explained():
            link = self._link = psycopg.connect(
                autocommit=True,
                prepare_threshold=None,
                fallback_application_name="crawld",
                **options,
            )
        # The first two end the transaction of a node that froze in it, between statements or
        # while it was being answered, so that its locks are free before its lease is.
        timeout = min(max(1, round(self.address.lease * 800)), _LONGEST_SETTING)
        for setting in (
            f"idle_in_transaction_session_timeout = {timeout}",
            f"tcp_user_timeout = {timeout}",
            "default_transaction_isolation = 'read committed'",
            "jit = off",
            # A queue outgrows its statistics in seconds, and would then be sorted whole.
            "enable_sort = off",
        ):
            self.later(f"SET {setting}")
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise
        return link

    def _prepare(self) -> None:
        """For a subclass: what is to be done on each new connection."""

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            self.close()
            kind = StoreUnavailable if isinstance(error, _PASSING) else StoreError
            raise kind(self.address.explain(error)) from None


def among(name: str) -> str:
    """The end of a test for being in a JSON list of text, in a form that can use an index."""
    return f"= ANY(ARRAY(SELECT json_array_elements_text(:{name})))"


def parsed(column: str) -> str:
    """A column of text as JSON, which PostgreSQL would refuse if it had an escaped NUL."""
    return rf"replace({column}, '\u0000', '\ufffd')::json"
