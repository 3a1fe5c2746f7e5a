"""Reads a job's crawl.log from its end, and on into the logs of later runs. Every call blocks."""

import os
from pathlib import Path
from typing import NamedTuple

from crawld.exceptions import CrawldError
from crawld.store import layout

LOG = "crawl.log"
_PIECE_BYTES = 2**18
_BLOCK_BYTES = 2**16


class Piece(NamedTuple):
    """Whole lines of a log, and the place after them."""

    text: str
    run: int
    offset: int


def find_tail(job_directory: Path, lines: int, run: int | None = None) -> Piece:
    """The place where the last lines of a run's log begin; by default, the latest run's."""
    if run is not None and run not in layout.run_numbers(job_directory):
        raise CrawldError(f"{job_directory.name} has no files of a run {run}")
    run = run or layout.last_run_number(job_directory)
    try:
        with (layout.run_directory(job_directory, run) / LOG).open("rb") as file:
            end, breaks = file.seek(0, os.SEEK_END), lines + 1
            while end:
                start = file.seek(max(0, end - _BLOCK_BYTES))
                parts = file.read(end - start).rsplit(b"\n", breaks)
                if len(parts) > breaks:
                    return Piece("", run, start + len(parts[0]) + 1)
                end, breaks = start, breaks - (len(parts) - 1)
    except FileNotFoundError:
        pass
    return Piece("", run, 0)


def read_on(job_directory: Path, run: int, offset: int, *, across_runs: bool) -> Piece:
    """What follows a place. The text is empty if there is nothing yet."""
    # Asked first: once a later run exists, nothing more is added to this one's log.
    latest = layout.last_run_number(job_directory) if across_runs else run
    path = layout.run_directory(job_directory, run) / LOG
    content = layout.read_lines(path, offset, _PIECE_BYTES)
    if content or latest in (run, 0):
        return Piece(content.decode(errors="replace"), run, offset + len(content))
    later = [number for number in layout.run_numbers(job_directory) if number > run]
    return read_on(job_directory, min(later, default=latest), 0, across_runs=True)
