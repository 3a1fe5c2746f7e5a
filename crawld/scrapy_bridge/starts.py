"""Tells which `dont_filter` start requests an earlier process of the run has queued.

The engine skips those by their position. But a `start()` that uses up a list, or reads what is
left to do from a database, gives other requests in those positions after a restart.
"""

from collections import Counter

from crawld.engine.component import Crawler
from crawld.http.request import Request

STARTS_FILE = "scrapy-starts.txt"  # of a run
_DIGITS = 16
_READ_BYTES = 2**20


class Starts:
    """Notes each one's fingerprint as it is given."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._earlier: Counter[bytes] = Counter()
        self._skipped = 0  # how many positions the engine will pass over

    async def open(self) -> None:
        internals, run, offset = self._crawler.internals, self._crawler.run, 0
        if run.retry or not (drawn := run.notes.get("start", {}).get("drawn")):
            return
        self._skipped = drawn
        while lines := await internals.read(run.number, STARTS_FILE, offset, _READ_BYTES):
            offset += len(lines)
            self._earlier.update(lines.splitlines())

    def note(self, request: Request, position: int) -> None:
        if position >= self._skipped:
            self._earlier.clear()
        if not request.dont_filter:
            return
        if self._earlier[key := request.fingerprint[:_DIGITS].encode()]:
            self._earlier[key] -= 1
            return
        self._crawler.internals.append(STARTS_FILE, key + b"\n")
        if position < self._skipped:
            request.dont_filter = False  # the engine offers such a request in any position
