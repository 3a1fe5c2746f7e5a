"""Flushes the files that a job's Python keeps open. Much code counts on Python to close them."""

import codecs
import gc
import io
import logging
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

File = io.IOBase | codecs.StreamReaderWriter

log = logging.getLogger("crawld")


def flush_attributes(owners: Iterable[object]) -> None:
    """Before a commit, so that a kill loses no line of an item that counts as stored."""
    for owner in owners:
        _flush(list(getattr(owner, "__dict__", {}).values()))


def flush_all() -> None:
    """Python drops a file's buffer at exit if its owner is frozen, or is in a reference cycle."""
    gc.unfreeze()
    _flush(gc.get_objects())


def _flush(values: list[Any]) -> None:
    for value in values:
        # By its type, since a lazy proxy would do its work if it were asked for its class.
        if issubclass(type(value), File) and _is_on_disk(value):
            try:
                value.flush()
            except OSError as error:
                log.error("Cannot write %s: %s", getattr(value, "name", value), error.strerror)


def _is_on_disk(file: Any) -> bool:
    with suppress(AttributeError, OSError, ValueError):  # it is closed, or in memory
        return bool(file.writable()) and stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    return False
