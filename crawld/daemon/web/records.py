"""A job's stored runs, items, failures and log, as the page shows them. Every call blocks."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypedDict

import orjson

from crawld.daemon.web.items import (
    Fill,
    ShownItem,
    ShownUrl,
    clipped,
    fill_rates,
    shown_item,
    shown_url,
)
from crawld.fleet.postgres.address import Address
from crawld.problems import report_of
from crawld.store import layout
from crawld.store.records import FailedPage, Run
from crawld.store.sqlite.store import SqliteStore
from crawld.util.clock import iso_time

TAIL_BYTES = 2**20
SAMPLE_BYTES = 2**16
MAX_SAMPLES = 120
MAX_RUNS = 20
MAX_FAILURES = 20
ITEMS_SHOWN = 10
ITEMS_WEIGHED = 500
LOG_BYTES = 2**16
LOG_RECORDS = 50
MAX_LOG_TEXT = 4000

_CHANGES = ("changed", "new", "gone")
_LOG_RECORD = re.compile(r"^(\d{4}-\S+Z) ([A-Z]+) (.*(?:\n    .*)*)", re.MULTILINE)


class Progress(NamedTuple):
    """A run's totals at one moment: a point of the chart."""

    time: float
    pages: float
    items: float


class ShownRun(TypedDict):
    """A row of the table of runs."""

    number: int
    status: str
    health: str
    note: str | None
    started: str
    seconds: float
    pages: float
    items: float
    failed: float


class ShownFailure(TypedDict):
    """A page that has failed."""

    url: ShownUrl | None
    referrer: ShownUrl | None
    cause: str
    attempts: int
    run: int | None


class LogRecord(TypedDict):
    """A record of crawl.log, with any further lines, such as a traceback."""

    time: str
    level: str
    text: str


class Records(TypedDict):
    """All that the page shows of a job's store and files. Lists have the newest first."""

    run: int | None
    samples: list[Progress]  # oldest first
    runs: list[ShownRun]
    failures: list[ShownFailure]
    items_run: int | None  # the latest run that has items
    items: list[ShownItem]
    items_too_large: bool
    changes: dict[str, float]  # that run's counts of new, changed and gone items
    fill: list[Fill]
    log: list[LogRecord]


class _Source(Protocol):
    """A job's store, on this machine or a fleet's."""

    def runs(self) -> Iterator[Run]: ...

    def latest_failures(self, limit: int) -> list[FailedPage]: ...

    def items_tail(self, run: int, size: int) -> tuple[int, bytes]: ...

    def close(self) -> None: ...


class _LocalSource(SqliteStore):
    """The store of a job that is not a fleet's."""

    def latest_failures(self, limit: int) -> list[FailedPage]:
        return list(islice(self.failures(), limit))

    def items_tail(self, run: int, size: int) -> tuple[int, bytes]:
        return _tail(layout.run_directory(self.directory, run) / layout.ITEMS, size)


def read_records(directory: Path, address: Address | None) -> Records:
    with closing(_source(directory, address)) as source:
        runs = list(islice(source.runs(), MAX_RUNS))
        failures = source.latest_failures(MAX_FAILURES)
        # A run that found nothing new has no items, and those of an earlier one are still news.
        tails = ((run, *source.items_tail(run.number, TAIL_BYTES)) for run in runs)
        items_run, offset, content = next((tail for tail in tails if tail[2]), (None, 0, b""))
    items = _objects(_whole_lines(offset, content)[-ITEMS_WEIGHED:])[::-1]
    counts = figures(items_run.stats) if items_run else {}
    latest = layout.run_directory(directory, runs[0].number) if runs else None
    return {
        "run": runs[0].number if runs else None,
        "samples": _samples(latest) if latest else [],
        "runs": [_shown_run(run) for run in runs],
        "failures": [_shown_failure(page) for page in failures],
        "items_run": items_run.number if items_run else None,
        "items": [shown_item(item) for item in _chosen(items)],
        "items_too_large": bool(offset) and not items,
        "changes": {change: counts.get(f"changes/{change}", 0) for change in _CHANGES},
        "fill": fill_rates(items),
        "log": _log(latest) if latest else [],
    }


def figures(stats: dict[str, Any]) -> dict[str, float]:
    """The stats that are numbers: a spider may put anything there."""
    return {
        key: value
        for key, value in stats.items()
        if isinstance(key, str)
        and (type(value) is int or (type(value) is float and math.isfinite(value)))
    }


def progress(time: float, stats: dict[str, float]) -> Progress:
    return Progress(time, stats.get("page_count", 0), stats.get("item_scraped_count", 0))


def _chosen(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Some of each kind of change, since gone items all come last and would hide the rest."""
    kinds = ([item for item in items if item.get("_change") == change] for change in _CHANGES)
    return [item for kind in kinds for item in kind[:ITEMS_SHOWN]] or items[:ITEMS_SHOWN]


def _log(run_directory: Path) -> list[LogRecord]:
    lines = _whole_lines(*_tail(run_directory / "crawl.log", LOG_BYTES))
    found = _LOG_RECORD.findall(b"\n".join(lines).decode(errors="replace"))
    return [
        {"time": time, "level": level, "text": clipped(text.replace("\n    ", "\n"), MAX_LOG_TEXT)}
        for time, level, text in reversed(found[-LOG_RECORDS:])
    ]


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


def _samples(run_directory: Path) -> list[Progress]:
    """The figures are totals, so a line that is left out loses only detail."""
    samples = []
    for stats in _objects(_spread_lines(run_directory / "stats.jsonl")):
        with suppress(KeyError, TypeError, ValueError):
            time = datetime.fromisoformat(stats["time"]).timestamp()
            samples.append(progress(time, figures(stats)))
    return samples


def _shown_run(run: Run) -> ShownRun:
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


def _shown_failure(page: FailedPage) -> ShownFailure:
    return {
        "url": shown_url(page.url),
        "referrer": shown_url(page.referrer),
        "cause": clipped(page.cause or ""),
        "attempts": page.attempts,
        "run": page.run,
    }
