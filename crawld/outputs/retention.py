"""Removes what no output needs any more: runs beyond `keep_runs`, and the WARC spool."""

from contextlib import closing
from itertools import takewhile

from crawld.config import Job
from crawld.outputs import destinations
from crawld.outputs.archive import Archive
from crawld.outputs.capture import SPOOL
from crawld.outputs.cursor import Cursor
from crawld.outputs.destinations import RunFile
from crawld.store import layout
from crawld.store.backup import locks
from crawld.store.interface import Maintenance
from crawld.store.records import Run

# Listing thousands of runs after each one would be slow, so the old ones are found by counting down
# to the first gap. The full list is read while it is shorter than this, and once in so many runs.
_SWEEP_RUNS = 100


def remove_old_files(job: Job, archive: Archive) -> None:
    """It blocks, and is safe beside a running crawl. During a backup it removes nothing."""
    if (latest := archive.last_run()) is None:
        return
    with locks.unless_backing_up(archive.directory / "runs") as is_free:
        if not is_free:
            return
        cursors = [(output, _load(archive, name)) for name, _, output in destinations.named(job)]
        is_short = min(latest.number, job.keep_runs or latest.number) < _SWEEP_RUNS
        sweeps = is_short or latest.number % _SWEEP_RUNS == 0 or not archive.is_local
        with closing(archive.store()) as store:
            if keep := job.keep_runs:
                # The file of `-o` wants the latest run only, which is always kept.
                needed = (cursor.run for out, cursor in cursors if not isinstance(out, RunFile))
                oldest_needed = min([latest.number, *needed])
                last = min(latest.number - keep, oldest_needed - 1)
                for number in store.run_numbers()[:-keep] if sweeps else _row(archive, last):
                    if number < oldest_needed:
                        store.remove_run(number)
            if sweeps:
                spooled = store.run_numbers(having=SPOOL)
            else:
                spooled = _row(archive, latest.number - 1, SPOOL)
                spooled += [latest.number] if _has(archive, latest.number, SPOOL) else []
            warc_cursors = [cursor for output, cursor in cursors if output.format == "warc"]
            _remove_spools(store, spooled, latest, warc_cursors)


def _remove_spools(store: Maintenance, runs: list[int], latest: Run, cursors: list[Cursor]) -> None:
    for number in runs:
        has_ended = number < latest.number or (number == latest.number and latest.ended)
        if has_ended and all(
            cursor.run > number
            or (cursor.run == number and not store.read(number, SPOOL, cursor.offset, 1))
            for cursor in cursors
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
