"""Knows which page's code is running, so that its stats, and any crash, are put down to it."""

import os
import types
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from crawld.engine.fact import Fact
from crawld.exceptions import StoreUnavailable
from crawld.stats import Stats

Result = TypeVar("Result")

# Crashes inside one page's code, in one run, after which it is set aside.
MAX_CRASHES = 3
_PREFIX = b"1 "  # the version of the mark's format
_NOBODY = _PREFIX + b" " * 40


class Abandoned(Exception):
    """The run closed before this work ended."""


class Steps:
    def __init__(self, stats: Stats) -> None:
        self._stats = stats
        self._mark: int | None = None
        self.current: Fact | None = None

    def open(self, job_directory: Path) -> str:
        """The fingerprint of the page that was running when the last process died, if any."""
        try:
            self._mark = os.open(job_directory / ".page", os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise StoreUnavailable(f"cannot write {error.filename}: {error.strerror}") from error
        mark = os.pread(self._mark, len(_NOBODY), 0)
        self._enter(None)
        return mark[len(_PREFIX) :].decode("latin-1").strip() if mark.startswith(_PREFIX) else ""

    def close(self) -> None:
        if self._mark is not None:
            os.close(self._mark)
            self._mark = None

    @types.coroutine
    def drive(
        self, coroutine: Coroutine[Any, Any, Result], fact: Fact
    ) -> Generator[Any, Any, Result]:
        """Awaits a coroutine, with `fact` current during each of its steps and only then."""
        resume: Callable[[Any], Any] = coroutine.send
        value: Any = None
        while True:
            outer = self.current
            self._enter(fact)
            try:
                if fact.abandoned:
                    # Not by an exception, which its own handlers would take for a failed page.
                    with suppress(Exception):
                        coroutine.close()
                    raise Abandoned
                awaited = resume(value)
            except StopIteration as end:
                result: Result = end.value
                return result
            finally:
                self._enter(outer)
            try:
                resume, value = coroutine.send, (yield awaited)
            except GeneratorExit:
                coroutine.close()
                raise
            except BaseException as error:
                resume, value = coroutine.throw, error

    def _enter(self, fact: Fact | None) -> None:
        row = fact and fact.row
        self.current = fact
        self._stats.ledger = fact.ledger if fact and row else None
        if self._mark is not None:
            # Never synced: it has to outlive the process, not the machine.
            with suppress(OSError):
                os.pwrite(self._mark, _PREFIX + row.fingerprint.encode() if row else _NOBODY, 0)
