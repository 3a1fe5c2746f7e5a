"""What every store offers. Its calls block, so the engine makes them on a worker thread."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

from crawld.store.records import Batch, Beginning, FailedPage, Queued, Receipt, Run, Tally

# No request waits longer than this for its retry, and no host rests longer.
LONGEST_WAIT = 3600.0
# The shelf that has, by host, a Retry-After which is longer than a run will wait.
RETRY_AFTER_SHELF = "retry_after"


class Store(Protocol):
    """Keeps a job's queue, pages and items for the engine.

    Any call may raise StoreError; after StoreUnavailable it can be made again.
    """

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
        """See `store.tally`."""

    def last_run(self) -> Run | None:
        """This and the calls below also work without `open`, beside a running crawl."""

    def runs(self) -> Iterator[Run]:
        """Newest first."""

    def failures(self) -> Iterator[FailedPage]: ...

    def read(self, run: int, name: str, offset: int, size: int) -> bytes:
        """Whole committed lines of one of a run's files: about `size` bytes, from `offset`."""

    def close(self) -> None: ...


class Maintenance(Protocol):
    """What is done to a job's stored state from outside its crawl.

    `accept`, `retry`, `forget` and `import_seen` raise JobLocked beside a crawl.
    """

    def last_run(self) -> Run | None: ...

    def runs(self) -> Iterator[Run]:
        """Newest first."""

    def run_numbers(self, having: str = "") -> list[int]:
        """The runs that are kept, or those of them that have a certain file. Oldest first."""

    def failures(self) -> Iterator[FailedPage]: ...

    def read(self, run: int, name: str, offset: int, size: int) -> bytes:
        """As `Store.read`."""

    def read_settled(self, run: int, name: str, offset: int, size: int) -> bytes:
        """As `read`, but short of anything that a crash has left for recovery to mend."""

    def current_items(self) -> Iterator[bytes]:
        """Under `emit = "changes"`: the last line of each item that is not gone."""

    def latest_items(self) -> Iterator[tuple[bytes, bool]]:
        """Under `emit = "all"`: each page's last items; then, with True, the last of each key."""

    def site_items(self, run: Run) -> Iterator[bytes]:
        """Under `emit = "all"`: the items of the site as this run has left it."""

    def accept(self, amend: Callable[[Run], None]) -> int:
        """Amends the latest run, and returns how many held changes the next one is to believe."""

    def retry(self) -> int:
        """Queues the pages that failed, and returns how many."""

    def forget(self, pattern: re.Pattern[str] | None) -> int:
        """Forgets the pages whose URL has a match, or all, and returns how many."""

    def import_seen(self, fingerprints: Iterable[str]) -> tuple[int, int]:
        """Returns how many different ones were given, and how many of them were new."""

    def tables(self) -> "Tables | None":
        """For reading, also beside a crawl. None if the job has no state yet."""

    def resting_hosts(self, now: float, suspects: list[str]) -> list[str]:
        """The hosts that have a stored rest, and those `suspects` that it has requests for."""

    def end_rests(self, hosts: list[str]) -> None:
        """Works beside a crawl too, which must be told as well."""

    def remove_run(self, run: int) -> None:
        """Not for the latest."""

    def remove_file(self, run: int, name: str) -> None:
        """For a run that has ended."""

    def close(self) -> None: ...


class Tables(Protocol):
    """A job's tables, in SQLite or PostgreSQL, so that each rule is written once for both.

    SQL keeps to what both understand; `x IN :name` takes a list.
    """

    def write(self, sql: str, /, **parameters: Any) -> None: ...

    def value(self, sql: str, /, **parameters: Any) -> Any:
        """The first column of the first row, or None."""

    def select(self, columns: str, source: str, /, **parameters: Any) -> Sequence[Sequence[Any]]:
        """Rows in no particular order. A LIMIT or GROUP BY goes in a subquery of `source`."""

    def stream(self, sql: str, /) -> Iterator[Any]:
        """Any number of rows, in order, as of one moment."""

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Any]) -> None: ...

    def upsert(
        self, table: str, columns: Sequence[str], rows: Sequence[Any], keys: int = 1
    ) -> None: ...


def one_of(*names: str) -> str:
    """Constants as a list in SQL."""
    return "({})".format(", ".join(f"'{name}'" for name in names))
