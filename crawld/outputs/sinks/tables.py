"""What the SQLite and PostgreSQL outputs have in common."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count

from crawld.outputs import identity
from crawld.outputs.sinks.base import OVERFLOW, Item, OutputError, Sink

KEY = "_key"  # under upsert, the column that identifies a row together with `_job`
OWN_COLUMNS = (KEY, OVERFLOW)


class TableSink(Sink):
    """A table in a database. A batch's key is stored with its rows, so none is stored twice."""

    @property
    def upserts(self) -> bool:
        return self.output.mode == "upsert"

    def sort_out(self, items: list[Item]) -> tuple[list[Item], list[str], list[str]]:
        """The items to store, their `_key`s, and those to delete. Only an upsert has keys."""
        if not self.upserts:
            return items, [], []
        latest, gone = identity.latest_and_gone(items, self.key_fields)
        return list(latest.values()), list(latest), gone


def quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def column_names(field: str, shorten: Callable[[str, str], str]) -> Iterator[str]:
    """Names to try for a field's column: its own, then with _2, _3 and so on.

    `shorten` joins a name and such an ending within the database's limit.
    """
    for number in count(1):
        yield shorten(field or "_", f"_{number}" if number > 1 else "")


def on_conflict(columns: Sequence[str]) -> str:
    """The end of an INSERT that replaces these columns of the row with the same key."""
    updates = ", ".join(f"{name} = excluded.{name}" for name in map(quoted, columns))
    return f"ON CONFLICT (_job, {KEY}) DO UPDATE SET {updates}"


def refuse_newer(where: object, found: int | None, known: int) -> None:
    if found is not None and found > known:
        raise OutputError(
            f"{where} has format {found}, and this crawld writes up to {known}: upgrade it"
        )
