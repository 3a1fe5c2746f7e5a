"""Where a job's items and its outputs' cursors are kept."""

from contextlib import closing
from pathlib import Path

from crawld.exceptions import StoreUnavailable
from crawld.outputs.cursor import CursorFile
from crawld.store import layout
from crawld.store.interface import Maintenance
from crawld.store.records import Run
from crawld.store.sqlite.maintenance import maintenance_of


class Archive:
    """In the job's directory. A fleet has another."""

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
                return Run(number, 0)
            raise

    def cursor(self, name: str) -> CursorFile:
        return CursorFile(self.directory, name)
