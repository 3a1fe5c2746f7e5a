"""Removes what no output needs any more: runs beyond `keep_runs`, and the WARC spool."""

from contextlib import closing
from itertools import takewhile

from crawld.config import Job
from crawld.outputs import destinations
from crawld.outputs.archive import Archive
from crawld.outputs.capture import SPOOL
from crawld.outputs.cursor import Cursor
from crawld.store import layout

# What is to be removed lies in a row of runs that ends at a known number, so it is found without
# listing them all. A row can have gaps, so the full list is read as well: while it is shorter than
# this, and once in so many runs.
_SWEEP_RUNS = 100


def tidy(job: Job, archive: Archive) -> None:
    """It blocks, and is safe beside a running crawl."""
    if (latest := archive.last_run()) is None:
        return
    with closing(archive.store()) as store:
        feeds = [(output, _load(archive, name)) for name, _, output in destinations.named(job)]
        is_short = min(latest.number, job.keep_runs or latest.number) < _SWEEP_RUNS
        sweeps = is_short or latest.number % _SWEEP_RUNS == 0 or not archive.is_local
        if keep := job.keep_runs:
            # The file of `-o` wants the latest run only, which is always kept.
            needed = (
                cursor.run for out, cursor in feeds if not isinstance(out, destinations.RunFile)
            )
            oldest_needed = min([latest.number, *needed])
            last = min(latest.number - keep, oldest_needed - 1)
            for number in store.run_numbers()[:-keep] if sweeps else _row(archive, last):
                if number < oldest_needed:
                    store.remove_run(number)
        archives = [cursor for output, cursor in feeds if output.format == "warc"]
        if sweeps:
            spooled = store.run_numbers(having=SPOOL)
        else:
            spooled = _row(archive, latest.number - 1, SPOOL)
            spooled += [latest.number] if _has(archive, latest.number, SPOOL) else []
        for number in spooled:
            has_ended = number < latest.number or (number == latest.number and latest.ended)
            if has_ended and all(
                cursor.run > number
                or (cursor.run == number and not store.read(number, SPOOL, cursor.offset, 1))
                for cursor in archives
            ):
                store.remove_file(number, SPOOL)


def _row(archive: Archive, last: int, having: str = "") -> list[int]:
    """The runs up to `last` that are kept, or have a file, back to the first gap. Oldest first."""
    return sorted(takewhile(lambda number: _has(archive, number, having), range(last, 0, -1)))


def _has(archive: Archive, run: int, name: str) -> bool:
    return (layout.run_directory(archive.directory, run) / name).exists()


def _load(archive: Archive, name: str) -> Cursor:
    with closing(archive.cursor(name)) as file:
        return file.load()
