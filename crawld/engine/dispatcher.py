"""The pull loop: takes requests while there is room, and notices when there is nothing left."""

from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from twisted.internet.defer import Deferred

from crawld import signals
from crawld.clock import Alarm
from crawld.engine.committer import Committer
from crawld.engine.context import Context
from crawld.engine.dupefilter import Dupefilter
from crawld.engine.fact import Fact
from crawld.engine.harvest import Harvest
from crawld.engine.politeness import Host, Limits
from crawld.engine.scheduler import Scheduler
from crawld.engine.starts import StartFeeder
from crawld.engine.steps import Abandoned, Steps
from crawld.engine.transfers import Transfers
from crawld.engine.visits import Visit, Visits
from crawld.engine.waiting import Condition
from crawld.exceptions import CloseSpider, Postpone
from crawld.store.facts import Queued

Result = TypeVar("Result")

# Asynchronous signal handlers still at work, past which no page starts.
MAX_HANDLER_BACKLOG = 1000
_BACKLOG_RECHECK_SECONDS = 0.1


class Dispatcher:
    # A fleet has its own kinds of these.
    scheduler_class: type[Scheduler] = Scheduler
    committer_class: type[Committer] = Committer
    transfers_class: type[Transfers] = Transfers
    feeder_class: type[StartFeeder] = StartFeeder

    def __init__(self, context: Context, limits: Limits, close: Callable[[str], object]) -> None:
        self._context = context
        self._limits = limits
        self._close = close
        self.scheduler = self.scheduler_class(context.runtime.politeness, limits, self.wake)
        self.committer = self.committer_class(context, self.scheduler, self.wake)
        self.dupefilter = Dupefilter(context)
        self.harvest = Harvest(context, self.dupefilter)
        self.transfers = self.transfers_class(context, limits)
        self.visits = Visits(context, self.transfers, self.harvest, self.committer, close)
        self.feeder = self.feeder_class(context, self.harvest, self.committer, self.submit)
        self.steps = Steps(context.stats)
        self.brakes: list[Callable[[], bool]] = []  # while one is true, no page starts
        self.changes = Condition()  # notified after each turn
        self.crash: Exception | None = None  # what broke the engine or its store
        self._tasks: dict[Fact, Deferred[Any]] = {}
        self._alarm = Alarm(context.reactor, self.wake)
        self._pulling = False
        self._woken = False
        self._loading = False

    def pull(self, pulling: bool) -> None:
        self._pulling = pulling
        self.transfers.hold(not pulling)
        self.wake()

    def wake(self) -> None:
        """Asks for a turn of the loop. Many calls make one turn."""
        if not self._woken:
            self._woken = True
            self.spawn(self._turn())

    def spawn(self, work: Coroutine[Any, Any, None], fact: Fact | None = None) -> None:
        """Runs the engine's own work, whose errors end the crawl."""

        async def guarded() -> None:
            try:
                await (work if fact is None else self.run_task(work, fact))
            except Abandoned:
                pass
            except CloseSpider as close:
                self._close(close.reason)
            except Exception as error:
                self.crash = self.crash or error
                self.changes.notify()

        Deferred.fromCoroutine(guarded())

    async def run_task(self, work: Coroutine[Any, Any, Result], fact: Fact) -> Result:
        """Runs work on behalf of a fact, in such a way that `abandon` can end it."""

        async def driven() -> Result:
            result: Result = await self.steps.drive(work, fact)
            return result

        task = self._tasks[fact] = Deferred.fromCoroutine(driven())
        try:
            return await task
        finally:
            del self._tasks[fact]

    def submit(self, fact: Fact) -> None:
        self.committer.submit(fact)
        for request, _ in fact.offers:
            self.dupefilter.remember(request)

    def abandon(self) -> None:
        """Ends all unfinished work. Its requests are still in the queue."""
        self._alarm.cancel()
        tasks = list(self._tasks.items())
        for fact, _ in tasks:
            fact.abandoned = True
        for _, task in tasks:
            task.cancel()

    @property
    def in_flight(self) -> int:
        return len(self.committer.in_flight)

    @property
    def idle(self) -> bool:
        return (
            self.feeder.done
            and not self.in_flight
            and self.committer.settled
            and self.committer.next_due is None
            and self.scheduler.exhausted
        )

    async def _turn(self) -> None:
        await self._context.runtime.pacer.turn()
        self._woken = False
        if self._pulling:
            self._start_visits()
            scheduler = self.scheduler
            if not self._loading and scheduler.wants_loading:
                self.spawn(self._load())
            if not scheduler.buffered:
                self.committer.hurry()
            if scheduler.needs_room:
                self.committer.soon()
            self.feeder.consider(self._context.run.queued, has_room=self._has_room())
        self.changes.notify()

    def _start_visits(self) -> None:
        reactor, pacer = self._context.reactor, self._context.runtime.pacer
        while self._has_room():
            if not (taken := self.scheduler.next(reactor.seconds())):
                if (time := self.scheduler.next_time) is not None:
                    self._alarm.set(max(0, time - reactor.seconds()))
                return
            self.spawn(self._visit(*taken))
            if pacer.spent():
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
            and not (committer.full or committer.trouble)
            and not any(brake() for brake in self.brakes)
        )

    async def _visit(self, row: Queued, host: Host) -> None:
        context = self._context
        visit = Visit(self.visits, row)
        self.committer.in_flight.add(visit.fact)
        try:
            await self.run_task(visit.run(host), visit.fact)
        except BaseException as error:
            self.committer.in_flight.discard(visit.fact)
            context.stats.undo(visit.fact.ledger)
            if not isinstance(error, Postpone):
                raise
            self.scheduler.put_back(row)
        else:
            self.submit(visit.fact)
        finally:
            response = visit.fact.response
            context.signals.send(signals.page_finished, request=visit.request, response=response)
            self.committer.state.left()
            self.wake()

    async def _load(self) -> None:
        context, scheduler = self._context, self.scheduler
        self._loading = True
        if wanted := scheduler.wanted_hosts():
            rests = await context.worker.call(context.store.hosts, *wanted)
            scheduler.add_hosts(rests, wanted[0], context.reactor.seconds())
        if want := scheduler.wanted_requests():
            rows = await context.worker.call(context.store.take, *want)
            scheduler.add_requests(want, rows, context.reactor.seconds())
        self._loading = False
        self.wake()
