"""Items and URLs, cut down to what a table can hold."""

import json
from collections import Counter, defaultdict
from itertools import islice
from typing import Any, TypedDict

from crawld.config.secret import mask_text

MAX_KINDS = 10
MAX_FIELDS = 30
MAX_TEXT = 300
MAX_URL = 2000

_OURS = frozenset({"_url", "_kind", "_job", "_run", "_fetched", "_change", "_previous"})


class ShownUrl(TypedDict):
    """A URL, which the page makes a link of only if it is whole."""

    text: str
    whole: bool


class ShownItem(TypedDict):
    """An item as text. Fields are pairs, since JavaScript would reorder names that are numbers."""

    url: ShownUrl | None
    fetched: str | None
    change: str | None
    fields: list[tuple[str, str | None]]
    previous: list[tuple[str, str | None]]  # the old values of the fields that have changed


class Fill(TypedDict):
    """How many of a kind's items have a value in each field."""

    kind: str
    items: int
    fields: list[tuple[str, int]]


def clipped(text: str, limit: int = MAX_TEXT) -> str:
    """Without the passwords and tokens of its URLs."""
    masked = mask_text(text[: 2 * limit])
    return masked if len(text) <= limit else f"{masked[:limit]}…"


def shown_url(url: object) -> ShownUrl | None:
    if not url or not isinstance(url, str):
        return None
    text = clipped(url, MAX_URL)
    return {"text": text, "whole": text == url}


def shown_item(item: dict[str, Any]) -> ShownItem:
    previous = item.get("_previous")
    return {
        "url": shown_url(item.get("_url")),
        "fetched": _text(item.get("_fetched")),
        "change": _text(item.get("_change")),
        "fields": _pairs(_fields(item)),
        "previous": _pairs(previous) if isinstance(previous, dict) else [],
    }


def fill_rates(items: list[dict[str, Any]]) -> list[Fill]:
    totals: Counter[str] = Counter()
    filled: dict[str, Counter[str]] = defaultdict(Counter)
    for item in items:
        if item.get("_change") != "gone":
            kind = _text(item.get("_kind")) or ""
            totals[kind] += 1
            for name, value in _fields(item).items():
                filled[kind][name] += value not in (None, "", [])  # as `[checks]` counts
    return [
        {
            "kind": kind,
            "items": total,
            "fields": [(clipped(name), n) for name, n in islice(filled[kind].items(), MAX_FIELDS)],
        }
        for kind, total in sorted(totals.most_common(MAX_KINDS))
    ]


def _fields(item: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in item.items() if name not in _OURS}


def _pairs(fields: dict[str, Any]) -> list[tuple[str, str | None]]:
    return [(clipped(name), _text(value)) for name, value in islice(fields.items(), MAX_FIELDS)]


def _text(value: Any) -> str | None:
    """Numbers too, since JavaScript would round a long one."""
    if value is None:
        return None
    if isinstance(value, list) and all(isinstance(member, str) for member in value):
        value = ", ".join(value)
    return clipped(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
