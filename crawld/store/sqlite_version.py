"""Refuses an SQLite library that lacks what crawld's SQL uses."""

import sqlite3
from contextlib import closing
from functools import cache

from crawld.exceptions import StoreError

OLDEST = (3, 33)  # for UPDATE FROM, and the name sqlite_schema


def require_sqlite() -> None:
    if sqlite3.sqlite_version_info < OLDEST:
        found = f"SQLite {sqlite3.sqlite_version}"
    elif not _has_json():
        found = f"SQLite {sqlite3.sqlite_version} without them"
    else:
        return
    raise StoreError(
        f"crawld needs SQLite {OLDEST[0]}.{OLDEST[1]} or later, with its JSON functions, and this "
        f"Python has {found}: upgrade the system's SQLite, or use a Python that brings its own"
    )


@cache
def _has_json() -> bool:
    """Before 3.38 they were an option of the build."""
    with closing(sqlite3.connect(":memory:")) as db:
        try:
            db.execute("SELECT json(1)")
        except sqlite3.OperationalError:
            return False
    return True
