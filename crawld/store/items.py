"""Which items get a line in items.jsonl, and what is kept of them.

With `emit = "changes"`, the tables `items` and `sightings` hold each item and the pages that have
it. Otherwise `latest` holds each page's last items, so that they outlive the files of their run.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import orjson

from crawld.store.content import THIN
from crawld.store.interface import Tables
from crawld.store.records import ADDED_FIELDS, Batch, Item, Receipt, Result

# A row of `latest` is named after its page, or else begins with one of these.
PAGELESS, KEYED = "item ", "key "
# An index of names would have a page written at random for each row. So a page's rows are found by
# `place`, the queue's number for its first reading, which only grows. Others are found by name.
_ROWS_OF = """(id IN (SELECT id FROM latest WHERE place IN (
        SELECT place FROM pages WHERE fingerprint IN :names))
    OR id IN (SELECT id FROM latest WHERE place IS NULL AND name IN :names))"""
_BYTES_AT_ONCE = 4 * 2**20
# For after page records have been deleted.
RELEASE_PLACES = """UPDATE latest SET place = NULL
    WHERE place IS NOT NULL AND name NOT IN (SELECT fingerprint FROM pages)"""


def record(db: Tables, batch: Batch, receipt: Receipt, *, tracking: bool) -> None:
    """Fills `receipt.lines`. The items of a result that waits are stored for the review."""
    waiting = [result for result in batch.results if result.waits]
    passed = [result for result in batch.results if not result.waits]
    receipt.lines = pass_on(db, passed, batch.items, batch, receipt, tracking=tracking)
    if waiting:
        given = iter(receipt.lines)
        lines = [None if one.waits else next(given) for one in batch.results for _ in one.items]
        receipt.lines = [*lines, *given]
    if superseded := [result.fingerprint for result in passed if result.supersedes]:
        db.write("DELETE FROM held WHERE reading IS NOT NULL AND name IN :names", names=superseded)
    db.upsert("held", ("name", "reading"), [(one.fingerprint, _pack(one.items)) for one in waiting])


def _pack(items: list[Item]) -> str:
    rows = [(item.line.decode(), item.identity, item.digest, item.movable) for item in items]
    return orjson.dumps(rows).decode()


def unpack(reading: str, run: int) -> list[Item]:
    """The items that waited, as items of this run."""
    return [
        Item(orjson.dumps(orjson.loads(line) | {"_run": run}), *rest)
        for line, *rest in orjson.loads(reading)
    ]


def pass_on(
    db: Tables,
    results: Sequence[Result],
    pageless: Sequence[Item],
    batch: Batch,
    receipt: Receipt,
    *,
    tracking: bool,
) -> list[bytes | None]:
    """For each item, those of results first: its line, or None if it gets none."""
    if tracking:
        return _note_changes(db, results, pageless, batch, receipt.counts)
    return _keep_latest(db, results, pageless, batch.run.number, receipt.counts)


def _keep_latest(
    db: Tables, results: Sequence[Result], pageless: Sequence[Item], run: int, counts: Counter[str]
) -> list[bytes | None]:
    results = [result for result in results if result.items]
    known: dict[str, dict[bytes, bytes]] = {}
    if rechecked := [result.fingerprint for result in results if result.only_changes]:
        for name, text in db.select("name, lines", f"latest WHERE {_ROWS_OF}", names=rechecked):
            earlier = known.setdefault(name, {})
            earlier.update((_content(line), line) for line in text.encode().split(b"\n"))
    given: list[bytes | None] = []
    readings: list[tuple[str, int | None, list[bytes]]] = []
    singles = {}
    for result in results:
        lines = [item.line for item in result.items]
        if same := result.only_changes and known.get(result.fingerprint):
            given += [None if _content(line) in same else line for line in lines]
            counts["revisit/same_items"] += sum(_content(line) in same for line in lines)
            lines = [same.get(_content(line), line) for line in lines]
        else:
            given += lines
        readings.append((result.fingerprint, result.place, lines))
        for index, item in enumerate(result.items):
            # With a key, it stays current once it has left its page. A thin one may be junk.
            if item.identity and not (result.content and result.content.gave & THIN):
                singles[KEYED + item.identity] = lines[index]
    for item in pageless:
        given.append(item.line)
        singles[PAGELESS + content_hash(item.line)] = item.line
    replaced = [result for result in results if not result.is_rereading]
    if names := [*(result.fingerprint for result in replaced), *singles]:
        db.write("DELETE FROM latest WHERE place IS NULL AND name IN :names", names=names)
    if places := [one.place for one in replaced if one.place and one.place != one.queue_id]:
        db.write("DELETE FROM latest WHERE place IN :places", places=places)
    readings += [(name, None, [line]) for name, line in singles.items()]
    for rows in _as_rows(readings, run):
        db.insert("latest", ("name", "place", "run", "lines"), rows)
    return given


def _as_rows(
    readings: list[tuple[str, int | None, list[bytes]]], run: int
) -> Iterator[list[tuple[str, int | None, int, str]]]:
    """In groups of a bounded size, because a statement copies its rows several times over."""
    rows, size = [], 0
    for name, place, lines in readings:
        for text in lines if sum(map(len, lines)) > _BYTES_AT_ONCE else [b"\n".join(lines)]:
            rows.append((name, place, run, text.decode()))
            if (size := size + len(text)) > _BYTES_AT_ONCE:
                yield rows
                rows, size = [], 0
    yield rows


def discard(db: Tables, pages: list[str]) -> None:
    db.write(f"DELETE FROM latest WHERE {_ROWS_OF}", names=pages)


def keep_tracked(db: Tables) -> None:
    """For a job that once had `emit = "changes"`: pages that it now skips keep those items."""
    db.write(
        """INSERT INTO latest (name, run, lines)
           SELECT page, run, line FROM items JOIN sightings ON item = identity
           WHERE present AND page != '' AND page NOT IN (SELECT name FROM latest)"""
    )


def _content(line: bytes) -> bytes:
    """A line without its last two keys, `_run` and `_fetched`."""
    return line.rpartition(b',"_run":')[0] or line


def content_hash(line: bytes) -> str:
    return hashlib.blake2b(_content(line), digest_size=16).hexdigest()


def _note_changes(
    db: Tables,
    results: Sequence[Result],
    pageless: Sequence[Item],
    batch: Batch,
    counts: Counter[str],
) -> list[bytes | None]:
    """Of items with one identity, the first in a run speaks for all."""
    if whole := [result.fingerprint for result in results if _was_read_whole(result)]:
        discard(db, whole)  # from when the job had `emit = "all"`
        db.write("UPDATE sightings SET present = false WHERE page IN :names", names=whole)
    if not (found := list(_with_pages(results, pageless))):
        return []
    names = sorted({item.identity for _, item in found})
    rows = db.select("identity, digest, run", "items WHERE identity IN :names", names=names)
    known = {identity: (digest, last_run) for identity, digest, last_run in rows}
    old_lines = _lines_that_change(db, found, known) if batch.with_previous else {}
    run = batch.run.number
    given: list[bytes | None] = []
    updates = []
    for _, item in found:
        digest, last_run = known.get(item.identity, (None, 0))
        if last_run != run:
            known[item.identity] = (item.digest, run)
            updates.append((item.identity, item.digest, run, item.line.decode()))
        if last_run == run or digest == item.digest:
            change, line = "unchanged", None
        else:
            change = "new" if digest is None else "changed"
            added = f',"_change":"{change}"'.encode()
            if old := old_lines.get(item.identity):
                added += b',"_previous":' + _old_values(old, item.line)
            line = item.line[:-1] + added + b"}"
        given.append(line)
        counts[f"changes/{change}"] += 1
    db.upsert("items", ("identity", "digest", "run", "line"), updates)
    sightings = [(page, item.identity, item.movable, True) for page, item in found]
    db.upsert("sightings", ("page", "item", "movable", "present"), sightings, keys=2)
    return given


def _lines_that_change(
    db: Tables, found: list[tuple[str, Item]], known: dict[str, tuple[str, int]]
) -> dict[str, str]:
    """The stored lines of the items that are now different, by identity."""
    stored = (item for _, item in found if item.identity in known)
    names = [item.identity for item in stored if known[item.identity][0] != item.digest]
    rows = db.select("identity, line", "items WHERE identity IN :names", names=names)
    return {row[0]: row[1] for row in rows}


def _old_values(old_line: str, new_line: bytes) -> bytes:
    """The fields that differ, as they were. One that the item did not have is null."""
    old, new = orjson.loads(old_line), orjson.loads(new_line)
    fields = (name for name in old | new if name not in ADDED_FIELDS)
    # Compared as JSON, since to Python true equals 1.
    text = partial(orjson.dumps, option=orjson.OPT_SORT_KEYS)
    differing = (name for name in fields if text(old.get(name)) != text(new.get(name)))
    return orjson.dumps({name: old.get(name) for name in differing})


def _with_pages(results: Sequence[Result], pageless: Sequence[Item]) -> Iterator[tuple[str, Item]]:
    for result in results:
        for item in result.items:
            yield result.fingerprint, item
    for item in pageless:
        yield "", item  # a page that no run reaches, and that is never evidence


def _was_read_whole(result: Result) -> bool:
    """Whether the items that this page gave are all that it has."""
    return result.outcome == "done" and (result.status or 0) < 400 and not result.is_rereading
