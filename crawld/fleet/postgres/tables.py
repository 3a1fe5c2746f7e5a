"""`Tables` in PostgreSQL."""

from collections.abc import Iterator, Sequence
from typing import Any

from crawld.fleet.postgres.connection import Connection, Rows, as_json


class PostgresTables:
    """A write waits for the next round trip, which any read makes."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def write(self, sql: str, /, **parameters: Any) -> None:
        self._later(sql, parameters)

    def value(self, sql: str, /, **parameters: Any) -> Any:
        rows = self._later(sql, parameters)
        self._db.send()
        return rows[0][0] if rows else None

    def select(self, columns: str, source: str, /, **parameters: Any) -> Rows:
        rows = self._later(f"SELECT {columns} FROM {source}", parameters)
        self._db.send()
        return rows

    def stream(self, sql: str, /) -> Iterator[Any]:
        return self._db.stream(sql)

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Any]) -> None:
        self._db.insert(
            table, tuple(columns), [dict(zip(columns, row, strict=True)) for row in rows]
        )

    def upsert(
        self, table: str, columns: Sequence[str], rows: Sequence[Any], keys: int = 1
    ) -> None:
        self._db.upsert(table, tuple(columns), list(rows), keys)

    def _later(self, sql: str, parameters: dict[str, Any]) -> Rows:
        for name, value in parameters.items():
            if isinstance(value, list):
                are_numbers = value and isinstance(value[0], int)
                members = f"json_array_elements_text(:{name}){'::bigint' if are_numbers else ''}"
                sql = sql.replace(f"IN :{name}", f"= ANY(ARRAY(SELECT {members}))")
                parameters[name] = as_json(value)
        return self._db.later(sql, **parameters)
