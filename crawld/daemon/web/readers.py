"""Reads jobs' records off the reactor, once for however many pages are open."""

from contextlib import suppress
from pathlib import Path

from twisted.internet.defer import Deferred, TimeoutError

from crawld.daemon.web.records import Records, read_records
from crawld.exceptions import describe
from crawld.fleet.postgres.address import Address
from crawld.util.clock import Reactor
from crawld.util.threads import BlockingThread
from crawld.util.waiting import Latch

ANSWER_SECONDS = 5
FRESH_SECONDS = 1


class _Reading:
    """One read of a job's records, and when it ended."""

    def __init__(self) -> None:
        self.done = Latch()
        self.records: Records | str = "its records are slow to be read"
        self.time: float | None = None


class Readers:
    """Shares each read among all who ask during it, or just after."""

    def __init__(self, reactor: Reactor) -> None:
        self._reactor = reactor
        # Apart, so that a database that is away hides no local job.
        self._local = BlockingThread(reactor, "crawld-web-files")
        self._fleet = BlockingThread(reactor, "crawld-web-fleet")
        self._readings: dict[Path, _Reading] = {}

    async def read(self, directory: Path, address: Address | None) -> Records | str:
        """A job's records, or why they cannot be had. `address` is of a fleet's database."""
        stale = self._reactor.seconds() - FRESH_SECONDS
        self._readings = {
            path: one for path, one in self._readings.items() if not one.time or one.time > stale
        }
        if not (reading := self._readings.get(directory)):
            reading = self._readings[directory] = _Reading()
            Deferred.fromCoroutine(self._read(directory, address, reading))
        with suppress(TimeoutError):
            await reading.done.wait().addTimeout(ANSWER_SECONDS, self._reactor)
        return reading.records

    def close(self) -> None:
        self._local.stop()
        self._fleet.stop()
        for reading in self._readings.values():
            reading.done.open()

    async def _read(self, directory: Path, address: Address | None, reading: _Reading) -> None:
        thread = self._fleet if address else self._local
        try:
            reading.records = await thread.call(read_records, directory, address)
        except Exception as error:
            reading.records = describe(error)
        reading.time = self._reactor.seconds()
        reading.done.open()
