"""The tables that say when a run ends, whether it was good, and what it logs."""

import re
from typing import Annotated, TypeAlias

from crawld import signals
from crawld.config.document import listed, suggest
from crawld.config.table import Many, Parsed, Table, key
from crawld.config.values import TEXT, Count, Fraction, Line, Period, Positive
from crawld.problems import Code

_SIGNALS = [name for name, value in vars(signals).items() if value == name]
_EVENTS = [name for name in _SIGNALS if name != signals.update_telnet_vars]
_CHATTY = re.compile("request_(?!failed)|spider_idle|page_finished|run_ending")
_USUAL_EVENTS = [name for name in _EVENTS if not _CHATTY.match(name)]
_LEVELS = ["debug", "info", "warning", "error"]


def _events(value: object) -> list[str]:
    names = listed(value)
    for name in names:
        if name not in (*_EVENTS, "all"):
            raise ValueError(f"unknown signal {name!r}{suggest(name, [*_EVENTS, 'all'])}")
    return list(_EVENTS) if "all" in names else names


def _level(name: str) -> str:
    if name.lower() not in _LEVELS:
        raise ValueError(f"unknown level {name!r}{suggest(name, _LEVELS)}")
    return name.lower()


_EVENT = {"enum": [*_EVENTS, "all"]}
Events: TypeAlias = Annotated[
    list[str], Parsed(_events, {"anyOf": [_EVENT, {"type": "array", "items": _EVENT}]})
]
Level: TypeAlias = Annotated[
    str, Parsed(_level, {**TEXT, "enum": [*_LEVELS, *map(str.upper, _LEVELS)]})
]


class Limits(Table):
    """What ends a run early. The next run inherits the queue, with fresh counters."""

    pages: Positive | None = key(None, "The most pages in a run")
    items: Positive | None = key(None, "The most items in a run")
    errors: Positive | None = key(None, "The most failed pages in a run")
    time: Period | None = key(None, "The longest that a run may take")
    pages_per_host: Positive | None = key(None, "The most pages from one host in a run")


class Checks(Table):
    """What a run must achieve, or be marked as failed."""

    min_items: Count | None = key(None, "The fewest items")
    max_error_rate: Fraction | None = key(None, "The largest share of pages that fail, 0 to 1")
    min_fill: dict[Line, Fraction] = key({}, "By field, the least share of items with a value")
    max_drop: Fraction | None = key(None, "The largest fall in items since the last good run")


class Health(Table):
    """The problems that every job is watched for."""

    ignore: Many[Code] = key([], "The codes of problems that are not to be reported")


class Log(Table):
    """What a run writes to crawl.log and events.jsonl."""

    level: Level = key("info", "The least level in crawl.log: debug, info, warning or error")
    events: Events = key(_USUAL_EVENTS, 'The signals written to events.jsonl, or "all"')
