"""Reads jobs' records off the reactor, once for however many pages are open."""

from contextlib import suppress
from typing import Any

from twisted.internet.defer import Deferred, TimeoutError

from crawld.daemon.job import ManagedJob
from crawld.daemon.web.records import read_records
from crawld.exceptions import describe
from crawld.util.clock import Reactor
from crawld.util.threads import BlockingThread
from crawld.util.waiting import Latch

ANSWER_SECONDS = 5
FRESH_SECONDS = 1


class _Reading:
    def __init__(self) -> None:
        self.done = Latch()
        self.records: dict[str, Any] = {"problem": "its records are slow to be read"}
        self.time: float | None = None


class Readers:
    def __init__(self, reactor: Reactor) -> None:
        self._reactor = reactor
        # Apart, so that a database that is away hides no local job.
        self._local = BlockingThread(reactor, "crawld-web-files")
        self._fleet = BlockingThread(reactor, "crawld-web-fleet")
        self._readings: dict[str, _Reading] = {}

    async def records_of(self, job: ManagedJob) -> dict[str, Any]:
        stale = self._reactor.seconds() - FRESH_SECONDS
        self._readings = {
            name: one for name, one in self._readings.items() if not one.time or one.time > stale
        }
        if not (reading := self._readings.get(job.name)):
            reading = self._readings[job.name] = _Reading()
            Deferred.fromCoroutine(self._read(job, reading))
        with suppress(TimeoutError):
            await reading.done.wait().addTimeout(ANSWER_SECONDS, self._reactor)
        return reading.records

    def close(self) -> None:
        self._local.stop()
        self._fleet.stop()
        for reading in self._readings.values():
            reading.done.open()

    async def _read(self, job: ManagedJob, reading: _Reading) -> None:
        thread = self._fleet if job.storage.address else self._local
        try:
            reading.records = await thread.call(read_records, job.directory, job.storage.address)
        except Exception as error:
            reading.records = {"problem": describe(error)}
        reading.time = self._reactor.seconds()
        reading.done.open()
