"""What a page leaves to be stored, and the tasks that know which page's code is running."""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any, TypeVar

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from crawld.engine.budget import OUTPUT_BYTES, Share
from crawld.engine.crash_marker import CrashMarker
from crawld.hosts.state import Host
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.spider.base import PageKind
from crawld.stats import Ledger, Stats
from crawld.store.records import Candidate, Item, Queued, Result
from crawld.util.user_code import as_error

Answer = TypeVar("Answer")


@dataclass(slots=True, eq=False)
class Transaction:
    """New requests and items that are stored together or not at all."""

    result: Result | None = None  # of the page that gave them, if one did
    response: Response | None = None
    offers: list[tuple[Request, Candidate]] = field(default_factory=list)
    items: list[tuple[Any, Item]] = field(default_factory=list)  # for item_scraped; for the store
    error: str | None = None  # the first part of the output that was missing or unusable
    text_size: int = 0  # the bytes of its requests, items and lines, as they will be stored

    @property
    def size(self) -> int:
        """The bytes of memory that it holds, roughly."""
        body = len(self.response.body) if self.response else 0
        return body + self.text_size + OUTPUT_BYTES * (len(self.offers) + len(self.items))


@dataclass(slots=True, eq=False, kw_only=True)
class PageTransaction(Transaction):
    """One try of a queued request, which leaves the queue only when this is committed."""

    result: Result
    row: Queued
    request: Request
    host: Host
    kind: PageKind
    share: Share  # of the memory budget
    label: bytes  # names the page in a CrashMarker
    inputs_hash: str | None  # see `validators.inputs_hash`
    lines: list[tuple[str, bytes]] = field(default_factory=list)  # file name, line
    ledger: Ledger = field(default_factory=dict)
    has_called_spider: bool = False  # so `spider.state` may hold changes of this page
    keeps_links: bool = False  # all its links are stored, to be followed again after a 304
    has_used_engine: bool = False  # the callback has called `crawl()` or `download()`
    close_reason: str | None = None  # of a CloseSpider that it has raised

    def free_document(self, outputs: int) -> None:
        """For a page that has been read, and may now wait with its outputs for a long time."""
        if self.response and self.share.has_large_tree:
            self.response.forget_document()
        self.share.shrink(len(self.response.body) if self.response else 0, outputs)


class Abandoned(Exception):
    """The run closed before this work ended."""


class Tasks:
    """Runs the crawl's coroutines, and puts their stats, and any crash, down to the right page."""

    def __init__(self, stats: Stats, marker: CrashMarker) -> None:
        self._stats = stats
        self._mark = marker.mark
        self.page: PageTransaction | None = None  # the page whose code is running
        self.current: Task | None = None
        self.unfinished: set[Task] = set()

    def run(self, work: Coroutine[Any, Any, Answer]) -> Deferred[Answer]:
        """Starts work that belongs to no page."""
        result: Deferred[Answer] = Deferred(lambda _: task.cancel())
        task = Task(self, work, None, result.callback)
        return result

    def enter(self, task: "Task | None") -> None:
        """Says whose code runs from now on."""
        self.current = task
        page = self.page = task.page if task else None
        self._stats.ledger = page.ledger if page else None
        self._mark(page.label if page else b"")

    def abandon(self) -> None:
        """Ends all unfinished work. Its requests are still in the queue."""
        tasks = list(self.unfinished)
        for task in tasks:  # all of them first, since cancelling one may wake another
            task.is_abandoned = True
        for task in tasks:
            task.cancel()


class Task:
    """Runs a coroutine, and is `Tasks.current` whenever that is executing.

    `done` is called with what it returned, or with the Failure that it raised.
    """

    __slots__ = ("_awaited", "_context", "_coroutine", "_done", "_tasks", "is_abandoned", "page")

    def __init__(
        self,
        tasks: Tasks,
        work: Coroutine[Any, Any, Any],
        page: PageTransaction | None,
        done: Callable[[Any], Any],
    ) -> None:
        self._tasks, self._coroutine, self.page, self._done = tasks, work, page, done
        self.is_abandoned = False
        self._context = copy_context()
        self._awaited: Deferred[Any] | None = None
        tasks.unfinished.add(self)
        self._resume(None)

    def cancel(self) -> None:
        if self._awaited is not None:
            self._awaited.cancel()

    def _resume(self, result: Any) -> None:
        tasks, coroutine = self._tasks, self._coroutine
        outer, self._awaited = tasks.current, None
        tasks.enter(self)
        try:
            if self.is_abandoned:
                # An exception thrown into it would be caught there, and recorded as a failed page.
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
            tasks.enter(outer)
        if self._awaited is not None:
            self._awaited.addBoth(self._resume)
        else:
            tasks.unfinished.discard(self)
            self._done(result)
