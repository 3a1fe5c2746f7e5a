"""What every store offers. Its calls block, so the engine makes them on a worker thread."""

from collections.abc import Iterator
from typing import Protocol

from crawld.store.records import Batch, Beginning, FailedPage, Queued, Receipt, Run, Tally

# No request waits longer than this for its retry, and no host rests longer.
LONGEST_WAIT = 3600.0


class Store(Protocol):
    """Any call may raise StoreError; after StoreUnavailable it can be made again."""

    def open(self, time: float) -> None:
        """Takes the job for this process, and finishes what a crash left half done."""

    def begin(self, time: float, now: float, how: Beginning = "usual") -> Run:
        """The unfinished run, or a new one that inherits the queue. "fresh" drops both."""

    def commit(self, batch: Batch) -> Receipt:
        """Makes all of a batch durable, or none of it."""

    def hosts(self, limit: int, skip: list[str]) -> dict[str, float]:
        """Hosts that may have requests ready, longest waiting first, with when their rests end."""

    def take(self, hosts: list[str], limit: int, skip: list[int]) -> list[Queued]:
        """Each host's first `limit` ready requests. They stay queued until a Result says so."""

    def peek(self, limit: int) -> list[str]:
        """The oldest queued requests."""

    def links(self, fingerprint: str) -> str | None:
        """`Result.links`, from when the page was last read."""

    def shelf_value(self, shelf: str, key: str) -> str | None: ...

    def tally(self, run: Run, recent_after: int) -> Tally:
        """See `census.tally`."""

    def last_run(self) -> Run | None:
        """This and the calls below also work without `open`, beside a running crawl."""

    def runs(self) -> Iterator[Run]:
        """Newest first."""

    def failures(self) -> Iterator[FailedPage]: ...

    def read(self, run: int, name: str, offset: int, size: int) -> bytes:
        """Whole committed lines of one of a run's files: about `size` bytes, from `offset`."""

    def close(self) -> None: ...
