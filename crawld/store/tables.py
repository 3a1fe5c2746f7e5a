"""What SQLite and PostgreSQL have in common, so that each rule is written once for both."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol


class Tables(Protocol):
    """A job's tables. SQL keeps to what both understand; `x IN :name` takes a list."""

    def write(self, sql: str, /, **parameters: Any) -> None: ...

    def value(self, sql: str, /, **parameters: Any) -> Any:
        """The first column of the first row, or None."""

    def select(self, columns: str, source: str, /, **parameters: Any) -> Sequence[Sequence[Any]]:
        """Rows in no particular order. A LIMIT or GROUP BY goes in a subquery of `source`."""

    def stream(self, sql: str, /) -> Iterator[Any]:
        """Any number of rows, in order, as of one moment."""

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Any]) -> None: ...

    def upsert(
        self, table: str, columns: Sequence[str], rows: Sequence[Any], keys: int = 1
    ) -> None: ...


def one_of(*names: str) -> str:
    """Constants as a list in SQL."""
    return "({})".format(", ".join(f"'{name}'" for name in names))
