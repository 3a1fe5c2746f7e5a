"""The pull loop: takes requests while there is room, and notices when there is nothing left."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from crawld import signals
from crawld.engine.collector import OutputCollector, as_failure
from crawld.engine.commit import Committer
from crawld.engine.context import Context
from crawld.engine.dupefilter import Dupefilter
from crawld.engine.fetch import Transfers
from crawld.engine.page import PageProcessor, Visit
from crawld.engine.scheduler import Scheduler
from crawld.engine.start_requests import StartFeeder
from crawld.engine.steps import Abandoned, Steps, Task
from crawld.engine.transaction import PageTransaction
from crawld.exceptions import CloseSpider, Postpone
from crawld.hosts.state import Host, Limits
from crawld.store.records import Queued
from crawld.util.clock import Alarm
from crawld.util.user_code import USER_ERRORS, as_error, is_panic
from crawld.util.waiting import Condition

Result = TypeVar("Result")

# Asynchronous signal handlers still at work, past which no page starts.
MAX_HANDLER_BACKLOG = 1000
_BACKLOG_RECHECK_SECONDS = 0.1


class Dispatcher:
    # A fleet has its own kinds of these.
    scheduler_class: type[Scheduler] = Scheduler
    committer_class: type[Committer] = Committer
    feeder_class: type[StartFeeder] = StartFeeder

    def __init__(self, context: Context, limits: Limits, close: Callable[[str], object]) -> None:
        self._context = context
        self._limits = limits
        self._close = close
        self.scheduler = self.scheduler_class(context.runtime.politeness, limits, self.wake)
        self.committer = self.committer_class(context, self.scheduler, self.wake)
        self.dupefilter = Dupefilter(context)
        self.harvest = OutputCollector(context, self.dupefilter)
        self.transfers = Transfers(context, limits)
        self.visits = PageProcessor(context, self.transfers, self.harvest, self.committer, close)
        self.feeder = self.feeder_class(context, self.harvest, self.committer, self.submit)
        self.steps = Steps(context.stats, context.marker)
        self.brakes: list[Callable[[], bool]] = []  # while one is true, no page starts
        self.changes = Condition()  # notified after each turn
        self.crash: Exception | None = None  # what broke the engine or its store
        self._alarm = Alarm(context.reactor, self.wake)
        self._pulling = False
        self._woken = False
        self._loading = False

    def pull(self, pulling: bool) -> None:
        self._pulling = pulling
        self.transfers.hold(not pulling)
        self.wake()

    def set_paused(self, paused: bool) -> None:
        self._context.runtime.politeness.set_paused(self._limits, paused)

    def wake(self) -> None:
        """Asks for a turn of the loop. Many calls make one turn."""
        if not self._woken:
            self._woken = True
            self._context.runtime.time_slicer.call(self._turn)

    def spawn(self, work: Coroutine[Any, Any, None], fact: PageTransaction | None = None) -> None:
        """Runs work whose errors end the crawl. If it has a fact, `abandon` ends it."""
        running = self.run_task(work, fact) if fact else Deferred.fromCoroutine(work)
        running.addErrback(self._broke)

    def run_task(
        self, work: Coroutine[Any, Any, Result], fact: PageTransaction
    ) -> Deferred[Result]:
        result: Deferred[Result] = Deferred(lambda _: task.cancel())
        task = Task(self.steps, work, fact, result.callback)
        return result

    def _broke(self, failure: Failure) -> None:
        if isinstance(error := failure.value, CloseSpider):
            self._close(error.reason)
        elif error and is_panic(error):
            self._broke(as_failure(as_error(error)))
        elif isinstance(error, Exception) and not isinstance(error, Abandoned):
            self.crash = self.crash or error
            self.changes.notify()

    def submit(self, fact: PageTransaction) -> None:
        self.committer.submit(fact)
        for request, _ in fact.offers:
            self.dupefilter.remember(request)

    def abandon(self) -> None:
        """Ends all unfinished work. Its requests are still in the queue."""
        self._alarm.cancel()
        tasks = list(self.steps.tasks)
        for task in tasks:
            task.doom()
        for task in tasks:
            task.cancel()

    @property
    def in_flight(self) -> int:
        return len(self.committer.in_flight)

    @property
    def idle(self) -> bool:
        return self.feeder.done and self._drained

    @property
    def _drained(self) -> bool:
        """Whatever is still queued has been left for the next run."""
        return (
            not self.in_flight
            and self.committer.settled
            and self.committer.next_due is None
            and self.scheduler.exhausted
        )

    def _turn(self) -> None:
        self._woken = False
        try:
            if self._pulling:
                self._start_visits()
                self._restock()
        except USER_ERRORS as error:  # a brake may be a user's
            self._broke(as_failure(as_error(error)))
        self.changes.notify()

    def _restock(self) -> None:
        scheduler = self.scheduler
        if not self._loading and scheduler.wants_loading:
            self.spawn(self._load())
        if not scheduler.buffered:
            self.committer.hurry()
        if scheduler.needs_room:
            self.committer.soon()
        if not self.feeder.done:
            queued = 0 if self._drained else self._context.run.queued
            self.feeder.consider(queued, has_room=self._has_room())

    def _start_visits(self) -> None:
        reactor, time_slicer = self._context.reactor, self._context.runtime.time_slicer
        while self._has_room():
            if not (taken := self.scheduler.next(reactor.seconds())):
                if (time := self.scheduler.next_time) is not None:
                    self._alarm.set(max(0, time - reactor.seconds()))
                return
            self._begin(*taken)
            if time_slicer.spent():
                self.wake()
                return

    def _has_room(self) -> bool:
        committer = self.committer
        if self._context.signals.backlog > MAX_HANDLER_BACKLOG:
            self._alarm.set(_BACKLOG_RECHECK_SECONDS)
            return False
        return (
            self._pulling
            and len(committer.in_flight) < self._limits.concurrency
            and not (committer.full or committer.trouble or self.feeder.goes_first)
            and not (self.brakes and any(brake() for brake in self.brakes))
        )

    def _begin(self, row: Queued, host: Host) -> None:
        visit = Visit(self.visits, row)
        self.committer.in_flight.add(visit.fact)
        Task(self.steps, visit.run(host), visit.fact, partial(self._end, visit, row))

    def _end(self, visit: Visit, row: Queued, failure: Failure | None) -> None:
        context, fact = self._context, visit.fact
        if failure is None:
            self.submit(fact)
        else:
            self.committer.in_flight.discard(fact)
            context.stats.undo(fact.ledger)
            if isinstance(failure.value, Postpone):
                self.scheduler.put_back(row)
            else:
                self._broke(failure)
        context.signals.send(signals.page_finished, request=visit.request, response=fact.response)
        self.committer.state.left()
        self.wake()

    async def _load(self) -> None:
        context, scheduler = self._context, self.scheduler
        self._loading = True
        if wanted := scheduler.wanted_hosts():
            rests = await context.thread.call(context.store.hosts, *wanted)
            scheduler.add_hosts(rests, wanted[0], context.reactor.seconds())
        if want := scheduler.wanted_requests():
            rows = await context.thread.call(context.store.take, *want)
            scheduler.add_requests(want, rows, context.reactor.seconds())
        self._loading = False
        self.wake()
