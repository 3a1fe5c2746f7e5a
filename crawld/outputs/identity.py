"""What makes two items of a job the same item."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import orjson

_INCIDENTAL = ("_job", "_run", "_fetched", "_change", "_previous")


def by_key(item: Mapping[str, Any], keys: Mapping[str, Sequence[str]]) -> str | None:
    """None unless the item's kind has a key, and the item a value for it."""
    kind = item.get("_kind") or ""
    values = [item.get(name) for name in keys.get(kind, ())]
    if all(value is None for value in values):
        return None
    return orjson.dumps([kind, *values], option=orjson.OPT_SORT_KEYS).decode()


def by_content(item: Mapping[str, Any]) -> str:
    content = {name: value for name, value in item.items() if name not in _INCIDENTAL}
    text = orjson.dumps(content, option=orjson.OPT_SORT_KEYS)
    return hashlib.blake2b(text, digest_size=16).hexdigest()


def latest_and_gone(
    items: list[dict[str, Any]], keys: Mapping[str, Sequence[str]]
) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """For an upsert: the last item with each `_key`, and apart, the keys that are gone."""
    latest = {_row_key(item, keys): item for item in items}
    gone = [key for key, item in latest.items() if item.get("_change") == "gone"]
    for key in gone:
        del latest[key]
    return latest, gone


def _row_key(item: Mapping[str, Any], keys: Mapping[str, Sequence[str]]) -> str:
    if keys.get(item.get("_kind") or ""):
        return by_key(item, keys) or by_content(item)
    return item.get("_url") or by_content(item)
