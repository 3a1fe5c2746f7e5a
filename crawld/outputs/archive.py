"""Where a job's items and its outputs' cursors are kept."""

from pathlib import Path

from crawld.outputs.cursor import CursorFile
from crawld.store.maintenance import Maintenance, maintenance_of


class Archive:
    """In the job's directory. A fleet has another."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def store(self) -> Maintenance:
        return maintenance_of(self.directory)

    def cursor(self, name: str) -> CursorFile:
        return CursorFile(self.directory, name)
