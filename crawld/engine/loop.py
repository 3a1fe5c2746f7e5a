"""The pull loop: starts pages while there is room, and notices when there is nothing left."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Any

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from crawld import signals
from crawld.engine.collector import OutputCollector
from crawld.engine.commit import Committer
from crawld.engine.context import BaseCrawler, as_failure
from crawld.engine.coordinator import Coordinator
from crawld.engine.full_disk import FullDisk
from crawld.engine.page import PageProcessor
from crawld.engine.runtime import TimeSlicer
from crawld.engine.scheduler import Scheduler
from crawld.engine.shelf import SpiderState
from crawld.engine.start_requests import StartFeeder
from crawld.engine.transaction import Abandoned, PageTransaction, Task, Tasks
from crawld.exceptions import CloseSpider, Postpone
from crawld.hosts.state import Host, Limits
from crawld.store.records import Queued
from crawld.util.clock import Alarm
from crawld.util.user_code import USER_ERRORS, as_error, is_panic
from crawld.util.waiting import Condition

# Asynchronous signal handlers still at work, past which no page starts.
MAX_HANDLER_BACKLOG = 1000
_BACKLOG_RECHECK_SECONDS = 0.1


@dataclass(eq=False, repr=False)
class Loop:
    """Takes requests from the scheduler, has each processed, and hands the result to a commit.

    It never polls. Whatever may let a page start calls `wake`, and the loop then makes one tick.
    """

    _crawler: BaseCrawler
    _coordinator: Coordinator
    _limits: Limits
    _scheduler: Scheduler
    _feeder: StartFeeder
    _processor: PageProcessor
    _collector: OutputCollector
    _committer: Committer
    _spider_state: SpiderState
    _full_disk: FullDisk
    _tasks: Tasks
    _time_slicer: TimeSlicer
    _close_run: Callable[[str], None]

    def __post_init__(self) -> None:
        self.brakes: list[Callable[[], bool]] = []  # while one is true, no page starts
        self.ticked = Condition()
        self.error: Exception | None = None  # what broke the engine or its store
        self._alarm = Alarm(self._crawler.reactor, self.wake)
        self._is_pulling = self._is_woken = self._is_loading = False

    def pull(self, is_pulling: bool) -> None:
        """Says whether pages may start."""
        self._is_pulling = is_pulling
        self.wake()

    def wake(self) -> None:
        """Asks for a tick. Many calls make one."""
        if not self._is_woken:
            self._is_woken = True
            self._time_slicer.call(self._tick)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs work beside the crawl, until `abandon`. An error in it ends the crawl."""
        self._tasks.run(work).addErrback(self._fail)

    def spawn_to_end(self, work: Coroutine[Any, Any, None]) -> None:
        """The same, for the store's work, which goes on after `abandon`."""
        Deferred.fromCoroutine(work).addErrback(self._fail)

    def abandon(self) -> None:
        """Ends all unfinished work. Its requests are still in the queue."""
        self._alarm.cancel()
        self._tasks.abandon()

    @property
    def in_flight(self) -> int:
        return len(self._committer.in_flight)

    @property
    def idle(self) -> bool:
        return self._feeder.done and self._is_drained and self._coordinator.may_finish

    @property
    def _is_drained(self) -> bool:
        """Whatever is still queued has been left for the next run."""
        return (
            not self.in_flight
            and self._committer.settled
            and self._committer.next_due is None
            and self._scheduler.exhausted
        )

    def _tick(self) -> None:
        self._is_woken = False
        try:
            if self._is_pulling:
                self._start_pages()
                self._refill()
        except USER_ERRORS as error:  # a brake may be a user's
            self._fail(as_failure(as_error(error)))
        self.ticked.notify()

    def _start_pages(self) -> None:
        reactor = self._crawler.reactor
        while self._has_room():
            if not (taken := self._scheduler.next(reactor.seconds())):
                if (time := self._scheduler.next_time) is not None:
                    self._alarm.set(max(0, time - reactor.seconds()))
                return
            self._start_page(*taken)
            if self._time_slicer.spent():
                self.wake()
                return

    def _has_room(self) -> bool:
        committer = self._committer
        if self._crawler.signals.backlog > MAX_HANDLER_BACKLOG:
            self._alarm.set(_BACKLOG_RECHECK_SECONDS)
            return False
        return (
            self._is_pulling
            and len(committer.in_flight) < self._limits.concurrency
            and not (committer.full or self._feeder.goes_first)
            and not (self._coordinator.trouble or self._full_disk.trouble)
            and not (self.brakes and any(brake() for brake in self.brakes))
        )

    def _start_page(self, row: Queued, host: Host) -> None:
        page = self._processor.new_page(row, host)
        self._committer.begin(page)
        Task(self._tasks, self._processor.process(page), page, partial(self._end_page, page))

    def _end_page(self, page: PageTransaction, failure: Failure | None) -> None:
        if failure is None:
            self._collector.submit(page)
        else:
            self._crawler.stats.undo(page.ledger)
            page.share.release()
        self._committer.end(page)
        if failure and isinstance(failure.value, Postpone):
            self._scheduler.put_back(page.row)
        elif failure:
            self._fail(failure)
        send = self._crawler.signals.send
        send(signals.page_finished, request=page.request, response=page.response)
        self._spider_state.page_ended()
        self.wake()

    def _refill(self) -> None:
        """Sees to it that the scheduler does not run out of requests."""
        scheduler = self._scheduler
        if not self._is_loading and scheduler.wants_loading:
            self.spawn_to_end(self._load())
        if not scheduler.buffered:
            self._committer.hurry()
        if scheduler.needs_room:
            self._committer.soon()
        if not self._feeder.done:
            queued = 0 if self._is_drained else self._crawler.run.queued
            self._feeder.consider(queued, has_room=self._has_room())

    async def _load(self) -> None:
        scheduler, reactor = self._scheduler, self._crawler.reactor
        call, store = self._coordinator.call, self._coordinator.store
        self._is_loading = True
        if wanted := scheduler.wanted_hosts():
            rests = await call(store.hosts, *wanted)
            scheduler.add_hosts(rests, wanted[0], reactor.seconds())
        if want := scheduler.wanted_requests():
            rows = await call(store.take, *want)
            scheduler.add_requests(want, rows, reactor.seconds())
        self._is_loading = False
        self.wake()

    def _fail(self, failure: Failure) -> None:
        if isinstance(error := failure.value, CloseSpider):
            self._close_run(error.reason)
        elif error and is_panic(error):
            self._fail(as_failure(as_error(error)))
        elif isinstance(error, Exception) and not isinstance(error, Abandoned):
            self.error = self.error or error
            self.ticked.notify()
