"""Knows which page's code is running, so that its stats, and any crash, are put down to it."""

import os
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import copy_context
from pathlib import Path
from typing import Any

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from crawld.engine.transaction import PageTransaction
from crawld.exceptions import StoreUnavailable
from crawld.stats import Stats
from crawld.util.user_code import as_error

# Crashes inside one page's code, in one run, after which it is set aside.
MAX_CRASHES = 3
_PREFIX = b"1 "  # the version of the mark's format
_NOBODY = _PREFIX + b" " * 40


class Abandoned(Exception):
    """The run closed before this work ended."""


class Steps:
    """The mark is a file that is there while a run is open. Found at the start, it shows a crash,
    and only then is each page's name written to it: that would cost a tenth of the speed."""

    def __init__(self, stats: Stats) -> None:
        self._stats = stats
        self._path: Path | None = None
        self._mark: int | None = None
        self.current: PageTransaction | None = None
        self.tasks: set[Task] = set()

    def open(self, job_directory: Path) -> str:
        """The fingerprint of the page that was running when the last process died, if known."""
        path = job_directory / ".page"
        try:
            if path.exists():
                self._mark = os.open(path, os.O_RDWR)
            else:
                path.touch()
        except OSError as error:
            raise StoreUnavailable(f"cannot write {error.filename}: {error.strerror}") from error
        self._path = path
        mark = b"" if self._mark is None else os.pread(self._mark, len(_NOBODY), 0)
        self.enter(None)
        return mark[len(_PREFIX) :].decode("latin-1").strip() if mark.startswith(_PREFIX) else ""

    def close(self) -> None:
        if self._mark is not None:
            os.close(self._mark)
            self._mark = None
        if self._path:
            with suppress(OSError):
                self._path.unlink()

    def enter(self, fact: PageTransaction | None) -> None:
        row = fact and fact.row
        self.current = fact
        self._stats.ledger = fact.ledger if fact and row else None
        if self._mark is not None:
            # Never synced: it has to outlive the process, not the machine.
            with suppress(OSError):
                os.pwrite(self._mark, _PREFIX + row.fingerprint.encode() if row else _NOBODY, 0)


class Task:
    """Runs a coroutine, with `fact` current during each of its steps and only then.

    `done` is called with what it returned, or with the Failure that it raised.
    """

    __slots__ = ("_awaited", "_context", "_coroutine", "_done", "_fact", "_steps")

    def __init__(
        self,
        steps: Steps,
        work: Coroutine[Any, Any, Any],
        fact: PageTransaction,
        done: Callable[[Any], Any],
    ) -> None:
        self._steps, self._coroutine, self._fact, self._done = steps, work, fact, done
        self._context = copy_context()
        self._awaited: Deferred[Any] | None = None
        steps.tasks.add(self)
        self._step(None)

    def doom(self) -> None:
        """From now on it takes no step, whatever wakes it."""
        self._fact.abandoned = True

    def cancel(self) -> None:
        if self._awaited is not None:
            self._awaited.cancel()

    def _step(self, result: Any) -> None:
        steps, coroutine = self._steps, self._coroutine
        outer, self._awaited = steps.current, None
        steps.enter(self._fact)
        try:
            if self._fact.abandoned:
                # Not by an exception, which its own handlers would take for a failed page.
                with suppress(Exception):
                    coroutine.close()
                raise Abandoned
            if isinstance(result, Failure):
                awaited = self._context.run(result.throwExceptionIntoGenerator, coroutine)
            else:
                awaited = self._context.run(coroutine.send, None)  # a Deferred reads its own result
            while not isinstance(awaited, Deferred):
                wrong = TypeError(f"only Deferreds and coroutines can be awaited, not {awaited!r}")
                awaited = self._context.run(coroutine.throw, wrong)
        except StopIteration as end:
            result = end.value
        except Exception:
            result = Failure()  # type: ignore[no-untyped-call]
        except BaseException as error:  # a Deferred would swallow it, and the task never end
            result = Failure(as_error(error))  # type: ignore[no-untyped-call]
        else:
            self._awaited = awaited
        finally:
            steps.enter(outer)
        if self._awaited is not None:
            self._awaited.addBoth(self._step)
        else:
            steps.tasks.discard(self)
            self._done(result)
