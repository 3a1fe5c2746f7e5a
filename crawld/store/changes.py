"""Which items get a line in items.jsonl. There is no I/O here, so every store shares it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from crawld.clock import iso_time
from crawld.store.facts import Batch, Item, Receipt, Result


class Known(NamedTuple):
    digest: str
    run: int  # the last one that gave the item


@dataclass(slots=True)
class ItemWrites:
    items: list[tuple[str, str, int, str]] = field(default_factory=list)  # ..., run, line
    sightings: list[tuple[str, str, bool]] = field(default_factory=list)  # page, item, movable


def _items_of(batch: Batch) -> Iterator[tuple[str | None, Item]]:
    for result in batch.results:
        for item in result.items:
            yield result.fingerprint, item
    for item in batch.items:
        yield None, item


def identities_in(batch: Batch) -> list[str]:
    return sorted({item.identity for _, item in _items_of(batch) if item.identity})


def was_read_whole(result: Result) -> bool:
    """Whether the items that this page gave are all that it has."""
    return result.outcome == "done" and (result.status or 0) < 400 and not result.is_rereading


def sift(batch: Batch, known: dict[str, Known], receipt: Receipt) -> ItemWrites:
    """Fills `receipt.lines`. Of items with one identity, the first in a run speaks for all."""
    writes = ItemWrites()
    run = batch.run.number
    for page, item in _items_of(batch):
        if not item.identity:
            receipt.lines.append(item.line)
            continue
        # An item from no page is sighted on one that no run reaches, and that is never evidence.
        writes.sightings.append((page or "", item.identity, item.movable))
        before = known.get(item.identity)
        if before is None or before.run != run:
            known[item.identity] = Known(item.digest, run)
            writes.items.append((item.identity, item.digest, run, item.line.decode()))
        if before is not None and (before.run == run or before.digest == item.digest):
            receipt.lines.append(None)
            receipt.counts["changes/unchanged"] += 1
        else:
            change = "new" if before is None else "changed"
            receipt.lines.append(item.line[:-1] + f',"_change":"{change}"}}'.encode())
            receipt.counts[f"changes/{change}"] += 1
    return writes


def as_gone(last_line: str, batch: Batch) -> bytes:
    now = {"_run": batch.run.number, "_fetched": iso_time(batch.time), "_change": "gone"}
    return orjson.dumps(orjson.loads(last_line) | now)
