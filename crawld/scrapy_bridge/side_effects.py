"""Contains what a project's code does to standard output, and to its files outside a run."""

import builtins
import inspect
import io
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

_streams: list[object] = []
_usual_open = builtins.open


@contextmanager
def printing_to_stderr() -> Iterator[None]:
    """Standard output may be carrying items."""
    with redirect_stdout(sys.stderr):
        try:
            yield
        finally:
            # Some projects wrap the stream in another encoding. Once freed, that would close it.
            _streams.append(sys.stdout)


def spare_files() -> None:
    """From now on, what the project writes to a file that exists is thrown away.

    Many a spider opens its output in __init__, a callback or closed(). Only a run may change it.
    """
    builtins.open = io.open = _open_sparingly


def _open_sparingly(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
    would_change = (
        ("w" in mode or ("a" in mode and "+" not in mode))
        and not isinstance(file, int)
        and (path := Path(os.fsdecode(file))).is_file()
        and path.stat().st_size  # an empty one may be a temporary file, which is read back
    )
    is_spared = would_change and _is_in_project()
    return _usual_open(os.devnull if is_spared else file, mode, *arguments, **options)


def _is_in_project() -> bool:
    """The project's code is only ever called by this package. crawld's own files are written."""
    callers = (
        frame.f_globals.get("__name__", "")
        for frame, _ in traceback.walk_stack(inspect.currentframe())
    )
    return any(name.startswith(f"{__package__}.") and name != __name__ for name in callers)
