"""A daemon's tie to its fleet, which all its fleet jobs share."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from crawld.engine.runtime import Runtime
from crawld.fleet.host_leases import FleetHostLeases
from crawld.fleet.node import node_name
from crawld.fleet.postgres.address import Address
from crawld.fleet.postgres.orders import Attendee, OrderBook, SharedJobState, Standing
from crawld.fleet.roll import IdleJobPoller
from crawld.hosts.broker import HostBroker
from crawld.util.threads import BlockingThread

Result = TypeVar("Result")


class Link:
    """It has a thread of its own, so a database that is away holds up no local job."""

    def __init__(self, runtime: Runtime, broker: HostBroker, address: Address) -> None:
        self.address = address
        self.name = node_name()
        self.host_leases = FleetHostLeases(broker, address, self.name)
        self._is_closed = False
        self._book = OrderBook(address)
        self._worker = BlockingThread(runtime.reactor, "fleet orders")
        self._reactor = runtime.reactor
        self._unanswered = 0
        self._waiting_since = 0.0
        self.roll = IdleJobPoller(
            runtime.reactor, partial(self._ask, self._book.call_roll, self.name)
        )

    @property
    def silence(self) -> float:
        """For how many seconds the database has owed an answer and given none."""
        return self._reactor.seconds() - self._waiting_since if self._unanswered else 0

    async def consult(
        self,
        job: str,
        definition: str,
        state: str,
        amend: Callable[[SharedJobState], SharedJobState] | None,
    ) -> Standing:
        me = Attendee(self.name, definition, state)
        return await self._ask(self._book.consult, job, me, amend)

    async def leave(self, job: str) -> None:
        if not self._is_closed:
            await self._ask(self._book.leave, job, self.name)

    def close(self) -> None:
        self._is_closed = True
        self._worker.call(self._book.close)
        self._worker.stop()

    async def _ask(self, question: Callable[..., Result], *args: Any) -> Result:
        if not self._unanswered:
            self._waiting_since = self._reactor.seconds()
        self._unanswered += 1
        try:
            return await self._worker.call(question, *args)
        finally:
            self._unanswered -= 1
            self._waiting_since = self._reactor.seconds()
