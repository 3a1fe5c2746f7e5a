"""Finding the browser's program."""

import os
import shutil
from pathlib import Path

PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")

_LONGEST_WRAPPER = 16_384


def find_chromium() -> str | None:
    """The first on PATH. A snap comes last, since it cannot start under crawld's systemd units."""
    places = os.get_exec_path()
    found = (shutil.which(name, path=place) for name in PROGRAMS for place in places)
    return min(filter(None, found), key=is_snap, default=None)


def is_snap(program: str) -> bool:
    """Whether it is a link to the `snap` command, or Ubuntu's script that runs such a link."""
    path = Path(program).resolve()
    if path.name == "snap" or path.is_relative_to("/snap"):
        return True
    try:
        with path.open("rb") as file:
            start = file.read(_LONGEST_WRAPPER)
    except OSError:
        return False
    return start.startswith(b"#!") and (b"/snap/bin/" in start or b"snap run " in start)
