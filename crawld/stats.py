"""The stats collector."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import orjson

# What one page has added to the counters. It is stored only when that page is.
Ledger: TypeAlias = dict[str, float]


class Stats:
    """A run's counters and values, by name. `spider` is accepted, as in Scrapy, and ignored."""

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


def as_data(values: dict[str, Any]) -> dict[str, Any]:
    """A deep copy that is all JSON, whatever was put in."""

    def plain(value: object) -> object:
        return list(value) if isinstance(value, set | frozenset) else str(value)

    options = orjson.OPT_NON_STR_KEYS | orjson.OPT_UTC_Z
    try:
        copy: dict[str, Any] = orjson.loads(orjson.dumps(values, plain, options))
    except TypeError:
        if len(values) == 1:
            return {ascii(key)[1:-1]: ascii(value) for key, value in values.items()}
        copy = {}
        for key, value in values.items():
            copy |= as_data({key: value})
    return copy
