"""Knows which page's code is running, so that its stats, and any crash, are put down to it."""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from crawld.engine.crash_marker import CrashMarker
from crawld.engine.transaction import PageTransaction
from crawld.stats import Stats
from crawld.util.user_code import as_error


class Abandoned(Exception):
    """The run closed before this work ended."""


class Steps:
    """Knows the page whose code is running."""

    def __init__(self, stats: Stats, marker: CrashMarker) -> None:
        self._stats = stats
        self._mark = marker.mark
        self.current: PageTransaction | None = None
        self.tasks: set[Task] = set()

    def enter(self, fact: PageTransaction | None) -> None:
        self.current = fact
        if fact and fact.row:
            self._stats.ledger = fact.ledger
            self._mark(fact.label)
        else:
            self._stats.ledger = None
            self._mark(b"")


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
