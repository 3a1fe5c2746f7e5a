"""A node's part in a run that a fleet shares.

A commit is also how a node hears from the others, so it commits even while it is idle. The leader,
which has been in the run longest, draws the start requests. Any node may call for the run's end;
the leader then waits for all to commit their last pages, and ends it.
"""

import threading
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from twisted.internet.defer import Deferred

from crawld.config import Job
from crawld.engine.coordinator import Ending, RunEnd
from crawld.exceptions import StoreUnavailable
from crawld.fleet.node import Node, NodeIdentity
from crawld.fleet.postgres.store import PostgresStore
from crawld.fleet.sharing import Closing, FleetStats, FleetUpdate, LeaseLost, NodeReport, carry_over
from crawld.store.records import Batch, Beginning, Receipt, Run
from crawld.util.clock import Alarm, Reactor, wall_time
from crawld.util.threads import BlockingThread
from crawld.util.waiting import Condition

Answer = TypeVar("Answer")

POLL_SECONDS = 0.25
PAUSED_POLL_SECONDS = 1.0
RETRY_SECONDS = 0.5


class FleetRun:
    """The `Coordinator` of a run whose store is the fleet's database."""

    refuses_spider_state = (
        "spider.state cannot be used with fleet = true, since each node has a spider of its own: "
        "count with stats, or pass values in cb_kwargs"
    )

    def __init__(self, job: Job, reactor: Reactor, directory: Path, identity: NodeIdentity) -> None:
        self.identity = identity
        self.run = Run(0, 0)  # this node's copy
        self.stats = FleetStats()
        self.listeners: list[Callable[[], None]] = []
        self._name = job.name
        self._reactor = reactor
        self._node = Node(reactor, identity, job.name)
        self.store = PostgresStore(
            identity.address, directory, self._node.lessee, track_changes=job.emit == "changes"
        )
        self._retrier = _Retrier()
        self._report = NodeReport()  # for the next commit
        self._update = FleetUpdate(Run(0, 0))  # from the last
        self._updated = Condition()
        self._watch = Alarm(reactor, self._watch_for_trouble)
        self._has_joined = self._must_leave = False

    @property
    def trouble(self) -> str | None:
        return (self._retrier.trouble or self._node.trouble) if self._has_joined else None

    @property
    def poll_seconds(self) -> float:
        return PAUSED_POLL_SECONDS if self.run.status == "paused" else POLL_SECONDS

    @property
    def is_leader(self) -> bool:
        return self._update.is_leader and self._update.run.ended is None

    @property
    def may_finish(self) -> bool:
        return self._update.is_leader and not self._update.has_work

    @property
    def shared_end(self) -> RunEnd | None:
        if not (closing := self._update.closing):
            return None
        ending = Ending.CANCELLED if closing.cancelled else Ending.ENDED
        return RunEnd(ending, closing.reason, closing.error)

    @property
    def fleet_record(self) -> Run:
        """The whole fleet's record of the run, with its stats, as of the last commit."""
        return self._update.run

    @cached_property
    def _thread(self) -> BlockingThread:
        return BlockingThread(self._reactor, f"store of {self._name}")

    def call(self, function: Callable[..., Answer], *arguments: Any) -> Deferred[Answer]:
        return self._thread.call(self._retrier.call, function, arguments)

    async def open(self, how: Beginning) -> None:
        time, now = wall_time(self._reactor), self._reactor.seconds()
        await self.call(self.store.open, time)
        await self._node.join()
        self._has_joined = True
        self.run = await self.call(self.store.join, time, now, how)
        self._retrier.start_retrying()

    async def wait_to_lead(self) -> None:
        await self._updated.until(lambda: self._update.is_leader, self._reactor)

    async def commit(self, batch: Batch) -> Receipt:
        self._watch.set(POLL_SECONDS)
        report = replace(self._report, gauges=dict(self.stats.gauges))
        receipt, self._update = await self.call(self.store.exchange, batch, report)
        for key in receipt.counts.keys() & self.stats.gauges.keys():  # set since the batch began
            del receipt.counts[key]
        carry_over(self.run.notes, batch.run.notes, self._update.run.notes)
        if self.run.crawl_hash == batch.run.crawl_hash:
            self.run.crawl_hash = self._update.run.crawl_hash
        self._tell_listeners()
        self._reactor.callLater(0, self._updated.notify)
        return receipt

    def give_up(self) -> None:
        self._retrier.give_up()

    def propose_end(self, end: RunEnd) -> None:
        if end.ending < Ending.ENDED:  # this node leaves, and the others go on
            self._must_leave = True
        else:
            self._report.closing = Closing(end.ending == Ending.CANCELLED, end.reason, end.error)

    async def agree_on_end(self, end: RunEnd, flush: Callable[[float], Awaitable[None]]) -> RunEnd:
        if end.ending < Ending.ENDED:
            return end
        self._report.drained = True
        self.propose_end(end)
        await flush(0)
        while self.fleet_record.ended is None and not (self.is_leader and self._update.all_drained):
            if self._must_leave:  # whoever stays, or comes back first, ends the run
                return RunEnd(Ending.SHUTDOWN, "shutdown")
            await flush(self.poll_seconds)
        end, run = self.shared_end or end, self.fleet_record
        if run.ended is None:
            return end
        ending = Ending.CANCELLED if run.status == "cancelled" else Ending.ENDED
        return RunEnd(ending, run.reason or end.reason, run.error)

    async def close(self) -> None:
        self._watch.cancel()
        if self.fleet_record.ended is not None:
            self.run = self.fleet_record
        try:
            await self._thread.call(self.store.close)
        finally:
            self._thread.stop()
            if self._has_joined:
                self._has_joined = False
                await self._node.leave()

    def _watch_for_trouble(self) -> None:
        """A commit that is being retried, or a lease that runs out, would tell no one by itself."""
        self._watch.set(POLL_SECONDS)
        self._tell_listeners()

    def _tell_listeners(self) -> None:
        for listener in self.listeners:
            listener()


class _Retrier:
    """On the store's thread, makes a call again and again until the database answers."""

    def __init__(self) -> None:
        self.trouble: str | None = None
        self._is_retrying = False
        self._gave_up = threading.Event()
        self._failure: StoreUnavailable | None = None

    def start_retrying(self) -> None:
        self._is_retrying = True

    def give_up(self) -> None:
        self._gave_up.set()

    def call(self, function: Callable[..., Answer], arguments: tuple[Any, ...]) -> Answer:
        # No call follows one that has failed: a page that failed with it must not be committed.
        while self._failure is None:
            is_last_try = not self._is_retrying or self._gave_up.is_set()
            try:
                answer = function(*arguments)
            except StoreUnavailable as error:
                self.trouble = str(error)
                if is_last_try or isinstance(error, LeaseLost):
                    self._failure = error
                else:
                    self._gave_up.wait(RETRY_SECONDS)
            else:
                self.trouble = None
                return answer
        raise self._failure
