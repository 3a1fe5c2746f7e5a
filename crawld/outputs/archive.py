"""Where a job's items and its outputs' cursors are kept."""

from collections.abc import Iterator
from contextlib import closing
from itertools import takewhile
from pathlib import Path

from crawld.exceptions import StoreUnavailable
from crawld.outputs.cursor import CursorFile
from crawld.store import layout
from crawld.store.interface import Maintenance
from crawld.store.records import Run
from crawld.store.sqlite.maintenance import maintenance_of

_CHUNK_BYTES = 2**20


class Archive:
    """The runs and cursors in a job's directory; a fleet has them in its database. Calls block."""

    is_local = True  # every run has a directory here

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def store(self) -> Maintenance:
        return maintenance_of(self.directory)

    def last_run(self) -> Run | None:
        try:
            with closing(self.store()) as store:
                return store.last_run()
        except StoreUnavailable:
            # SQLite needs room even to read, and delivery may be what frees it.
            if self.is_local and (number := layout.last_run_number(self.directory)):
                published = next(layout.published_runs(self.directory), None)
                return published if published and published.number == number else Run(number, 0)
            raise

    def runs_since(self, first: int) -> Iterator[Run]:
        """Newest first."""
        with closing(self.store()) as store:
            runs = layout.published_runs(self.directory) if self.is_local else store.runs()
            yield from takewhile(lambda run: run.number >= first, runs)

    def cursor(self, name: str) -> CursorFile:
        return CursorFile(self.directory, name)


def lines_of(store: Maintenance, run: int, offset: int = 0) -> Iterator[bytes]:
    """A run's items, as many whole lines at a time."""
    while lines := store.read_settled(run, layout.ITEMS, offset, _CHUNK_BYTES):
        offset += len(lines)
        yield lines
