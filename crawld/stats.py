"""The stats collector."""

from collections.abc import Iterable
from typing import Any, TypeAlias

# What one page has added to the counters. It is stored only when that page is.
Ledger: TypeAlias = dict[str, float]


class Stats:
    """Counters and values by name. `spider` is accepted, as in Scrapy, and ignored."""

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}
        self.ledger: Ledger | None = None

    def get_value(self, key: str, default: Any = None, spider: object = None) -> Any:
        return self._values.get(key, default)

    def get_stats(self, spider: object = None) -> dict[str, Any]:
        return self._values

    def set_value(self, key: str, value: Any, spider: object = None) -> None:
        self._values[key] = value

    def inc_value(
        self, key: str, count: float = 1, start: float = 0, spider: object = None
    ) -> None:
        self._values[key] = self._values.get(key, start) + count
        if (ledger := self.ledger) is not None:
            ledger[key] = ledger.get(key, 0) + count

    def max_value(self, key: str, value: Any, spider: object = None) -> None:
        self._values[key] = max(self._values.get(key, value), value)

    def min_value(self, key: str, value: Any, spider: object = None) -> None:
        self._values[key] = min(self._values.get(key, value), value)

    def without(self, ledgers: Iterable[Ledger]) -> dict[str, Any]:
        """The values as they would be had these pages never started."""
        values = dict(self._values)
        for ledger in ledgers:
            _subtract(values, ledger)
        return values

    def undo(self, ledger: Ledger) -> None:
        _subtract(self._values, ledger)


def _subtract(values: dict[str, Any], ledger: Ledger) -> None:
    for key, count in ledger.items():
        if isinstance(value := values.get(key), int | float):
            if value == count:
                del values[key]
            else:
                values[key] = value - count
