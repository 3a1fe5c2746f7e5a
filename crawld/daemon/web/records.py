"""A job's stored runs, items and failures, as far as the page shows them. Every call blocks."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import orjson

from crawld.daemon.web.items import clipped, fill_rates, shown_item, shown_url
from crawld.daemon.web.views import figures, sample
from crawld.problems import report_of
from crawld.store import layout
from crawld.store.records import FailedPage, Run
from crawld.store.sqlite.store import SqliteStore
from crawld.util.clock import iso_time

if TYPE_CHECKING:
    from crawld.fleet.postgres.address import Address

TAIL_BYTES = 2**20
SAMPLE_BYTES = 2**16
MAX_SAMPLES = 120
MAX_RUNS = 20
MAX_FAILURES = 20
ITEMS_SHOWN = 10
ITEMS_WEIGHED = 500


class _Source(Protocol):
    def runs(self) -> Iterator[Run]: ...

    def latest_failures(self, limit: int) -> list[FailedPage]: ...

    def items_tail(self, run: int, size: int) -> tuple[int, bytes]: ...

    def close(self) -> None: ...


class _LocalSource(SqliteStore):
    def latest_failures(self, limit: int) -> list[FailedPage]:
        return list(islice(self.failures(), limit))

    def items_tail(self, run: int, size: int) -> tuple[int, bytes]:
        return _tail(layout.run_directory(self.directory, run) / layout.ITEMS, size)


def read_records(directory: Path, address: Address | None) -> dict[str, Any]:
    with closing(_source(directory, address)) as source:
        runs = list(islice(source.runs(), MAX_RUNS))
        failures = source.latest_failures(MAX_FAILURES)
        # A run that found nothing new has no items, and those of an earlier one are still news.
        tails = (source.items_tail(run.number, TAIL_BYTES) for run in runs)
        offset, content = next((tail for tail in tails if tail[1]), (0, b""))
    items = _objects(_whole_lines(offset, content)[-ITEMS_WEIGHED:])[::-1]
    return {
        "run": runs[0].number if runs else None,
        "samples": _samples(layout.run_directory(directory, runs[0].number)) if runs else [],
        "runs": [_shown_run(run) for run in runs],
        "failures": [_shown_failure(page) for page in failures],
        "items": [shown_item(item) for item in items[:ITEMS_SHOWN]],
        "items_too_large": bool(offset) and not items,
        "fill": fill_rates(items),
    }


def _source(directory: Path, address: Address | None) -> _Source:
    if address is None:
        return _LocalSource(directory)
    from crawld.fleet.postgres.store import FleetSource

    return FleetSource(address, directory)


def _tail(path: Path, size: int) -> tuple[int, bytes]:
    """The end of a file, and the offset at which that begins."""
    try:
        with path.open("rb") as file:
            offset = file.seek(max(0, os.fstat(file.fileno()).st_size - size))
            return offset, file.read(size)
    except FileNotFoundError:
        return 0, b""


def _whole_lines(offset: int, content: bytes) -> list[bytes]:
    return content.split(b"\n")[bool(offset) : -1]


def _objects(lines: list[bytes]) -> list[dict[str, Any]]:
    """The files are the operator's to edit, so a line that is no object is passed over."""
    found = []
    for line in lines:
        with suppress(orjson.JSONDecodeError):
            found.append(orjson.loads(line))
    return [value for value in found if isinstance(value, dict)]


def _spread_lines(path: Path) -> list[bytes]:
    """Lines from all through a file, with its first and last, however long it is."""
    found = []
    with suppress(FileNotFoundError), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        for step in range(MAX_SAMPLES):
            if file.seek(size * step // MAX_SAMPLES):
                file.readline(SAMPLE_BYTES)  # the rest of one that began before
            found += _whole_lines(0, file.readline(SAMPLE_BYTES))
    return list(dict.fromkeys(found + _whole_lines(*_tail(path, SAMPLE_BYTES))[-1:]))


def _samples(run_directory: Path) -> list[list[float]]:
    """The figures are totals, so a line that is left out loses only detail."""
    samples = []
    for stats in _objects(_spread_lines(run_directory / "stats.jsonl")):
        with suppress(KeyError, TypeError, ValueError):
            time = datetime.fromisoformat(stats["time"]).timestamp()
            samples.append(sample(time, figures(stats)))
    return samples


def _shown_run(run: Run) -> dict[str, Any]:
    stats, note = figures(run.stats), run.error or run.reason
    return {
        "number": run.number,
        "status": run.status,
        "health": report_of(run.stats, run.error)["health"],
        "note": clipped(str(note)) if note and note != run.status else None,
        "started": iso_time(run.started),
        "seconds": stats.get("elapsed_time_seconds", 0),
        "pages": stats.get("page_count", 0),
        "items": stats.get("item_scraped_count", 0),
        "failed": stats.get("request_failed_count", 0),
    }


def _shown_failure(page: FailedPage) -> dict[str, Any]:
    return {
        "url": shown_url(page.url),
        "referrer": shown_url(page.referrer),
        "cause": clipped(page.cause or ""),
        "attempts": page.attempts,
        "run": page.run,
    }
