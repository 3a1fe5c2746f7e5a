"""Which PostgreSQL type a field's column gets, and which values it then holds. There is no I/O."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

TEXT, JSON, BOOLEAN = "text", "jsonb", "boolean"
INTEGER, FLOAT, NUMERIC = "bigint", "double precision", "numeric"
DATE, LOCAL_TIME, TIME = "date", "timestamp without time zone", "timestamp with time zone"

EXACT_IN_FLOAT = 2**53
OF_ADDED_FIELDS = {
    **dict.fromkeys(("_url", "_kind", "_job", "_change"), TEXT),
    "_run": INTEGER,
    "_fetched": TIME,
    "_previous": JSON,
}
_OF_DECLARED = {"int": INTEGER, "float": FLOAT, "bool": BOOLEAN, "date": DATE}
_OF_PYTHON = {str: TEXT, bool: BOOLEAN, int: INTEGER, float: INTEGER, list: JSON, dict: JSON}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d(?:\.\d{1,6})?(Z|[+-](?:0\d|1[0-5]):\d\d)?)?")


def _time_type(value: Any) -> str | None:
    if type(value) is not str or not (found := _ISO.fullmatch(value)):
        return None
    try:
        datetime.fromisoformat(value)
    except ValueError:
        return None
    return TIME if found[2] else LOCAL_TIME if found[1] else DATE


# Text and JSON hold anything.
_HOLDS: dict[str, Callable[[Any], bool]] = {
    BOOLEAN: lambda value: type(value) is bool,
    INTEGER: lambda value: type(value) is int and value < 2**63,
    FLOAT: lambda value: (
        type(value) is float or (type(value) is int and abs(value) <= EXACT_IN_FLOAT)
    ),
    NUMERIC: lambda value: type(value) in (int, float),
    DATE: lambda value: _time_type(value) == DATE,
    LOCAL_TIME: lambda value: _time_type(value) in (DATE, LOCAL_TIME),
    TIME: lambda value: _time_type(value) in (DATE, TIME),
}
# What a column may be changed to, narrowest first.
_WIDER = {INTEGER: (FLOAT, NUMERIC), FLOAT: (NUMERIC,), DATE: (TIME, LOCAL_TIME)}


def misfits(column_type: str, values: Sequence[Any]) -> list[int]:
    """The places of the values that a column of this type cannot hold."""
    if (holds := _HOLDS.get(column_type)) is None:
        return []
    return [place for place, value in enumerate(values) if value is not None and not holds(value)]


def first_type(values: Sequence[Any], declared: str | None) -> str | None:
    """For a new column. None if neither the job file nor any value tells."""
    counts = Counter(_OF_PYTHON[type(value)] for value in values if value is not None)
    if not counts:
        return _OF_DECLARED.get(declared or "")
    if declared == "date" and any(map(_time_type, values)):
        return widened(DATE, values)
    if len(counts) > 1:
        return JSON if JSON in counts else TEXT
    (found,) = counts
    return widened(FLOAT if found == INTEGER and declared == "float" else found, values)


def widened(column_type: str, values: Sequence[Any]) -> str:
    """The type, of this one and those that lose nothing of it, that holds most of the values."""
    if column_type not in _WIDER or not misfits(column_type, values):
        return column_type
    return min((column_type, *_WIDER[column_type]), key=lambda one: len(misfits(one, values)))
