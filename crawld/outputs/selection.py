"""Which lines of a run an output gets."""

import hashlib
import sqlite3
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

import orjson

from crawld.outputs import identity
from crawld.outputs.archive import Archive, lines_of
from crawld.store.interface import Maintenance
from crawld.store.records import Run

_LINES_PER_STEP = 5000


def of_kinds(lines: bytes, kinds: Collection[str]) -> tuple[bytes, int]:
    """The items of these kinds, or all if none is given, and how many lines are not items."""
    kept, spoiled = [], 0
    for line in lines.splitlines():
        try:
            kind = orjson.loads(line).get("_kind")
        except (ValueError, AttributeError):
            spoiled += bool(line.strip())
            continue
        if not kinds or kind in kinds:
            kept.append(line + b"\n")
    return b"".join(kept), spoiled


class ConfirmedItems:
    """Those items of failed runs that the run which passed after them has left standing.

    That run skips the pages that they fetched, and does not tell their changes again. So dropping
    all that they gave would lose good items for ever. The index is a temporary database, so that
    memory does not grow with it. Calls block, and must all be made on one thread.
    """

    def __init__(
        self,
        archive: Archive,
        failed: range,
        keys: Mapping[str, Sequence[str]],
        *,
        only_changes: bool,
    ) -> None:
        self.failed = failed  # the run that passed is `failed.stop`
        self._archive = archive
        self._keys = keys
        self._only_changes = only_changes
        self._steps = self._fill()

    def build_some(self) -> bool:
        """Call it until it returns False, before `select`."""
        return next(self._steps, False)

    def select(self, lines: bytes, run: int) -> bytes:
        return b"".join(line + b"\n" for line in lines.splitlines() if self._stands(line, run))

    def close(self) -> None:
        self._steps.close()

    def _fill(self) -> Generator[bool, None, None]:
        with closing(sqlite3.connect("")) as self._db:
            self._db.execute("CREATE TABLE marks (name PRIMARY KEY, run INTEGER) WITHOUT ROWID")
            with closing(self._archive.store()) as store:
                marks = self._changes(store) if self._only_changes else self._site(store)
                for count, mark in enumerate(marks, 1):
                    if mark:
                        self._db.execute("REPLACE INTO marks VALUES (?, ?)", mark)
                    if count % _LINES_PER_STEP == 0:
                        yield True
            while True:  # the database stays open until `close`
                yield False

    def _site(self, store: Maintenance) -> Iterator[tuple[bytes, int] | None]:
        """Marks the lines of failed runs that are still among the site's items."""
        run = store.last_run()
        assert run is not None
        if run.overrides or (run.number != self.failed.stop and run.status != "finished"):
            # A run that is open, has failed or had `-a` cannot show which pages have left the site.
            run = Run(run.number, 0, pass_start=self.failed.start)
        for line in store.site_items(run):
            number = orjson.loads(line)["_run"]
            yield (_digest(line), number) if number in self.failed else None

    def _changes(self, store: Maintenance) -> Iterator[tuple[str, int]]:
        """Marks each item with the last run that told of it."""
        for run in store.run_numbers():
            if self.failed.start < run <= self.failed.stop:
                for line in (one for lines in lines_of(store, run) for one in lines.splitlines()):
                    with suppress(ValueError, AttributeError):  # the file was edited
                        item = orjson.loads(line)
                        name, *page = self._names(item)
                        yield name, run
                        # Without a key, only an item that has its page to itself can change.
                        if page and item.get("_change") == "changed":
                            yield page[0], run

    def _names(self, item: dict[str, Any]) -> list[str]:
        if key := identity.by_key(item, self._keys):
            return [key]
        return [identity.by_content(item), f"{item.get('_kind')} {item.get('_url')}"]

    def _stands(self, line: bytes, run: int) -> bool:
        if not self._only_changes:
            return self._last_run_of(_digest(line)) > 0
        return all(self._last_run_of(name) <= run for name in self._names(orjson.loads(line)))

    def _last_run_of(self, name: str | bytes) -> int:
        row = self._db.execute("SELECT run FROM marks WHERE name = ?", (name,)).fetchone()
        return row[0] if row else 0


def _digest(line: bytes) -> bytes:
    return hashlib.blake2b(line, digest_size=16).digest()
