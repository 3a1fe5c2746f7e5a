"""Outputs in a fleet: their cursors are in its database, and the run's leader moves them on."""

from pathlib import Path

from crawld.engine.component import Crawler
from crawld.fleet.postgres.address import Address
from crawld.fleet.postgres.cursors import CursorRow
from crawld.fleet.postgres.maintenance import PostgresMaintenance
from crawld.fleet.run import FleetRun
from crawld.outputs.archive import Archive
from crawld.outputs.cursor import CursorFile
from crawld.outputs.delivery import PROBLEMS, Delivery
from crawld.store.interface import Maintenance


class SharedCursor(CursorFile):
    """The file's lock keeps out the rest of this node, and the row's the other nodes."""

    def __init__(
        self, job_directory: Path, name: str, address: Address, node: str, run: int
    ) -> None:
        super().__init__(job_directory, name)
        self._row = CursorRow(address, job_directory.name, name)
        self._node = node
        self._run = run

    def acquire(self) -> bool:
        return super().acquire() and self._row.acquire(self._node, self._run)

    def release(self) -> None:
        self._row.release()
        super().release()

    def close(self) -> None:
        super().close()
        self._row.close()

    def _read(self) -> bytes | None:
        return self._row.read()

    def _write(self, content: bytes) -> None:
        self._row.write(content)


class FleetArchive(Archive):
    """The runs and cursors in the fleet's database. `run` is the latest that the node knows of."""

    is_local = False

    def __init__(self, directory: Path, address: Address, node: str, run: int) -> None:
        super().__init__(directory)
        self._address = address
        self._node = node
        self._run = run

    def store(self) -> Maintenance:
        return PostgresMaintenance(self._address, self.directory)

    def cursor(self, name: str) -> CursorFile:
        return SharedCursor(self.directory, name, self._address, self._node, self._run)


class FleetDelivery:
    """Tells the `outputs` extension, which it makes, about this node's part in the run."""

    def __init__(self, fleet: FleetRun, directory: Path) -> None:
        self._fleet = fleet
        self._directory = directory

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Delivery:
        assert isinstance(crawler.coordinator, FleetRun)
        return Delivery(crawler, cls(crawler.coordinator, crawler.directory))

    @property
    def is_leader(self) -> bool:
        return self._fleet.is_leader

    @property
    def has_problems(self) -> bool:
        return bool(self._fleet.fleet_record.stats.get(PROBLEMS))

    def archive(self) -> Archive:
        node, run = self._fleet.identity, self._fleet.fleet_record.number
        return FleetArchive(self._directory, node.address, node.id, run)
