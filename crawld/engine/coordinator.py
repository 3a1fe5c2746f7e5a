"""How the engine reaches its store, and agrees with any other nodes that share its run."""

from collections.abc import Awaitable, Callable
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar

from twisted.internet.defer import Deferred

from crawld.exceptions import StoreUnavailable
from crawld.store.interface import Store
from crawld.store.records import Batch, Beginning, Receipt, Run
from crawld.util.clock import Reactor, wall_time
from crawld.util.threads import BlockingThread
from crawld.util.waiting import Condition

Answer = TypeVar("Answer")

# Between tries of a write that has failed, as on a full disk.
RETRY_SECONDS = 2.0


class Ending(IntEnum):
    """What is left of a run when its engine closes. Of two that are asked for, the higher wins."""

    SHUTDOWN = 1  # it goes on at the next start
    STOPPED = 2  # it goes on when it is started
    ENDED = 3  # the next run inherits its queue
    CANCELLED = 4  # its queue is dropped


class RunEnd(NamedTuple):
    """How and why a run closes."""

    ending: Ending
    reason: str
    error: str | None = None


class Coordinator(Protocol):
    """Owns a run's record and its store. `SoloRun` is the usual one, and a fleet has another."""

    run: Run  # its number is 0 until `open`
    listeners: list[Callable[[], None]]  # called when a property below may have changed

    @property
    def store(self) -> Store:
        """Its methods block, so they go through `call`."""

    @property
    def trouble(self) -> str | None:
        """Why nothing can be committed just now. No page starts meanwhile."""

    @property
    def poll_seconds(self) -> float | None:
        """How often to commit even with nothing to store, in order to hear from other nodes."""

    @property
    def refuses_spider_state(self) -> str | None:
        """Why a spider that uses `spider.state` must fail, if it must."""

    @property
    def is_leader(self) -> bool:
        """Whether this is the node that judges the run at its end."""

    @property
    def may_finish(self) -> bool:
        """Whether the run is finished once this node has nothing left to do."""

    @property
    def shared_end(self) -> RunEnd | None:
        """The end that some node has asked for, which all nodes obey."""

    def call(self, function: Callable[..., Answer], *arguments: Any) -> Deferred[Answer]:
        """Calls a blocking function on the store's thread."""

    async def open(self, how: Beginning) -> None:
        """Loads or begins `run`. If that has ended already, there is nothing to crawl."""

    async def wait_to_lead(self) -> None:
        """Returns when this is the node that draws the start requests."""

    async def commit(self, batch: Batch) -> Receipt:
        """Waits out any `trouble`, until `give_up`."""

    def give_up(self) -> None:
        """From now on, a store that cannot be written is an error and is not waited for."""

    def propose_end(self, end: RunEnd) -> None:
        """Tells the other nodes, with the next commit, that this one is closing."""

    async def agree_on_end(self, end: RunEnd, flush: Callable[[float], Awaitable[None]]) -> RunEnd:
        """Once this node has committed its last page, waits for the others to do so too.

        `flush` waits for a commit, which it makes within so many seconds.
        """

    async def close(self) -> None:
        """Also for after an `open` that has failed."""


class SoloRun:
    """The coordinator of a run that one process has to itself. See `Coordinator`."""

    poll_seconds = refuses_spider_state = shared_end = None
    is_leader = may_finish = True

    def __init__(
        self, reactor: Reactor, store: Store, start_thread: Callable[[], BlockingThread]
    ) -> None:
        self.store = store
        self.run = Run(0, 0)
        self.trouble: str | None = None
        self.listeners: list[Callable[[], None]] = []
        self._reactor = reactor
        self._start_thread = start_thread
        self._has_given_up = False
        self._gave_up = Condition()

    @cached_property
    def _thread(self) -> BlockingThread:
        return self._start_thread()

    def call(self, function: Callable[..., Answer], *arguments: Any) -> Deferred[Answer]:
        return self._thread.call(function, *arguments)

    async def open(self, how: Beginning) -> None:
        time, now = wall_time(self._reactor), self._reactor.seconds()
        await self.call(self.store.open, time)
        self.run = await self.call(self.store.begin, time, now, how)

    async def wait_to_lead(self) -> None:
        pass

    async def commit(self, batch: Batch) -> Receipt:
        while True:
            is_last_try = self._has_given_up
            try:
                receipt = await self.call(self.store.commit, batch)
            except StoreUnavailable as error:
                self.trouble = str(error)
                for listener in self.listeners:
                    listener()
                if is_last_try:
                    raise
                await self._gave_up.until(lambda: self._has_given_up, self._reactor, RETRY_SECONDS)
            else:
                self.trouble = receipt.trouble
                return receipt

    def give_up(self) -> None:
        self._has_given_up = True
        self._gave_up.notify()

    def propose_end(self, end: RunEnd) -> None:
        pass

    async def agree_on_end(self, end: RunEnd, flush: Callable[[float], Awaitable[None]]) -> RunEnd:
        return end

    async def close(self) -> None:
        try:
            await self.call(self.store.close)
        finally:
            self._thread.stop()
