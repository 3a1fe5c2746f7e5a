"""`crawld run -o`: the site's items in one file, or on standard output."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import takewhile
from pathlib import Path

import orjson

from crawld import signals
from crawld.cli.text import printable_json
from crawld.config import Job
from crawld.config.paths import absolute
from crawld.crawler import Crawler
from crawld.exceptions import CrawldError
from crawld.outputs import destinations
from crawld.store import layout
from crawld.store.records import Run
from crawld.store.sqlite.maintenance import SqliteMaintenance

_READ_BYTES = 2**20
_POLL_SECONDS = 0.1


class OutputFile:
    """A file that is replaced once the run has ended, and only if it has not failed."""

    def __init__(self, path: Path, *, only_new: bool) -> None:
        self._path = path
        self._only_new = only_new
        # An archive is written while the pages pass, so it needs a place to wait.
        is_archive = destinations.format_of(path) == "warc"
        self._draft = absolute(path.with_name(f".part-{path.name}")) if is_archive else None
        nearest = next(folder for folder in absolute(path).parents if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise CrawldError(f"cannot write {path}: {nearest} is not a directory that is writable")

    def prepare(self, job: Job, directory: Path) -> Job:
        """The job as it is to run."""
        destinations.check_file(job, self._path, directory)
        return destinations.with_warc_file(job, self._draft) if self._draft else job

    def finish(self, crawler: Crawler, run: Run) -> str:
        """Returns a line for the summary."""
        from crawld.outputs.whole_file import write_items

        if run.ended is None or run.status != "finished":
            has_changes = self._wants_changes(crawler) and run.stats.get("item_scraped_count")
            later = " This run's changes come with those of the next." * bool(has_changes)
            return f"{self._path} is left as it was.{later}"
        if not self._draft:
            if self._wants_changes(crawler):
                lines = _given(crawler, [*_runs_not_written(crawler, run), run.number])
            else:
                lines = _given(crawler, [run.number]) if self._only_new else _site(crawler, run)
            count = write_items(self._path, lines, crawler.settings)
            return f"Wrote {count:,} item{'s' * (count != 1)} to {self._path}."
        if run.stats.get("outputs/problems"):
            return f"{self._path} is left as it was."
        try:
            self._draft.replace(self._path)
        except OSError as error:
            raise CrawldError(f"cannot write {self._path}: {error.strerror}") from None
        return f"Wrote {self._path}."

    def _wants_changes(self, crawler: Crawler) -> bool:
        return crawler.settings.emit == "changes" and not (self._only_new or self._draft)


class OutputStream(threading.Thread):
    """Copies the run's items to standard output as they are committed.

    It has a thread of its own, so that a slow reader holds up no page.
    """

    def __init__(self, crawler: Crawler, *, only_new: bool) -> None:
        super().__init__(daemon=True)
        self._crawler = crawler
        self._only_new = only_new
        self._closed = threading.Event()
        self.error: OSError | None = None
        # What the job's Python prints must not come between the items.
        self._out, sys.stdout = sys.stdout, sys.stderr
        crawler.signals.connect(self.start, signals.engine_started)

    def run(self) -> None:
        path, offset = _items_file(self._crawler, self._crawler.run.number), 0
        try:
            while True:
                is_last = self._closed.is_set()
                if lines := layout.read_lines(path, offset, _READ_BYTES):
                    offset += len(lines)
                    self._print(lines)
                elif is_last:
                    return
                else:
                    self._closed.wait(_POLL_SECONDS)
        except OSError as error:
            self.error = error
            self._crawler.reactor.callFromThread(self._crawler.engine.stop, "shutdown")

    def finish(self, crawler: Crawler, run: Run) -> None:
        """Adds the stored items of the pages that were skipped. Raises what a write has raised."""
        self._closed.set()
        if self.is_alive():
            self.join()
        if self.error:
            raise self.error
        if run.status == "finished" and not self._only_new and crawler.settings.emit == "all":
            for line in _site(crawler, run):
                if orjson.loads(line)["_run"] != run.number:
                    self._print(line + b"\n")

    def _print(self, lines: bytes) -> None:
        self._out.buffer.write(printable_json(lines))
        self._out.buffer.flush()


def _items_file(crawler: Crawler, number: int) -> Path:
    return layout.run_directory(crawler.directory, number) / layout.ITEMS


def _runs_not_written(crawler: Crawler, run: Run) -> list[int]:
    """The runs just before this one that left the file alone. No later run gives their changes."""
    with closing(SqliteMaintenance(crawler.directory)) as store:
        earlier = (one for one in store.runs() if one.number < run.number)
        failed = takewhile(
            lambda one: one.status != "finished" or one.reason == "accepted", earlier
        )
        return sorted(one.number for one in failed)


def _given(crawler: Crawler, numbers: list[int]) -> Iterator[bytes]:
    for number in numbers:
        # `keep_runs` may have removed it.
        with suppress(FileNotFoundError), _items_file(crawler, number).open("rb") as file:
            yield from file


def _site(crawler: Crawler, run: Run) -> Iterator[bytes]:
    with closing(SqliteMaintenance(crawler.directory)) as store:
        # An earlier release stored URLs with their keys.
        yield from map(crawler.settings.secrets.mask_json, store.site_items(run))
