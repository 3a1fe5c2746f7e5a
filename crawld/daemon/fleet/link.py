"""A daemon's tie to its fleet, which all its fleet jobs share."""

from collections.abc import Callable

from crawld.engine.fleet.node import Fleet, node_name
from crawld.engine.runtime import Runtime
from crawld.store.postgres.address import Address
from crawld.store.postgres.orders import Attendee, OrderBook, Orders, Standing
from crawld.worker import Worker


class Link:
    """It has a thread of its own, so a database that is away holds up no local job."""

    def __init__(self, runtime: Runtime, address: Address) -> None:
        self.address = address
        self.name = node_name()
        self.fleet = Fleet(runtime, address)
        self._is_closed = False
        self._book = OrderBook(address)
        self._worker = Worker(runtime.reactor, "fleet orders")

    async def consult(
        self, job: str, definition: str, state: str, amend: Callable[[Orders], Orders] | None
    ) -> Standing:
        me = Attendee(self.name, definition, state)
        return await self._worker.call(self._book.consult, job, me, amend)

    async def leave(self, job: str) -> None:
        if not self._is_closed:
            await self._worker.call(self._book.leave, job, self.name)

    def close(self) -> None:
        self._is_closed = True
        self._worker.call(self._book.close)
        self._worker.stop()
