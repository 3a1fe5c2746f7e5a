"""Contains what a project's modules and constructors do as they are loaded."""

import builtins
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

_streams: list[object] = []


@contextmanager
def printing_to_stderr() -> Iterator[None]:
    """Standard output may be carrying items."""
    with redirect_stdout(sys.stderr):
        try:
            yield
        finally:
            # Some projects wrap the stream in another encoding. Once freed, that would close it.
            _streams.append(sys.stdout)


@contextmanager
def sparing_files() -> Iterator[None]:
    """Many a spider opens its output with "w" in __init__. Only a run may empty that file."""
    usual = builtins.open

    def spare(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        would_empty = (
            "w" in mode and not isinstance(file, int) and Path(os.fsdecode(file)).is_file()
        )
        return usual(os.devnull if would_empty else file, mode, *arguments, **options)

    builtins.open = io.open = spare
    try:
        yield
    finally:
        builtins.open = io.open = usual
