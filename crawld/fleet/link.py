"""A daemon's tie to its fleet, which all its fleet jobs share."""

from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any, Protocol, TypeVar

from twisted.internet.defer import Deferred

from crawld.exceptions import StoreError
from crawld.fleet.host_leases import FleetHostLeases
from crawld.fleet.node import NodeIdentity, node_name
from crawld.fleet.postgres.address import Address
from crawld.fleet.postgres.leases import Lessee
from crawld.fleet.postgres.orders import Attendee, OrderBook, SharedJobState, Standing
from crawld.hosts.broker import HostBroker
from crawld.util.clock import Alarm, Reactor
from crawld.util.threads import BlockingThread

Result = TypeVar("Result")


class IdleJob(Protocol):
    """A fleet job with no run, which only needs to hear if something has changed."""

    name: str

    def polled(self, mark: str | None) -> None:
        """The mark changes with any node's word about the job. None says to ask in any case."""

    def poll_failed(self, error: StoreError) -> None: ...


class IdleJobPoller:
    """One question for all of a daemon's jobs at rest, so that many cost little more than one."""

    def __init__(
        self, reactor: Reactor, ask: Callable[[list[str]], Awaitable[dict[str, str]]]
    ) -> None:
        self._ask = ask
        self._jobs: dict[str, IdleJob] = {}
        self._alarm = Alarm(reactor, lambda: Deferred.fromCoroutine(self._poll()))
        self._is_out = False
        self._polls = 0

    def include(self, job: IdleJob) -> None:
        """In the poll that follows this turn of the reactor, unless one is still unanswered."""
        if not self._is_out:
            self._jobs[job.name] = job
            self._alarm.set(0)

    async def _poll(self) -> None:
        jobs, self._jobs, self._is_out = self._jobs, {}, True
        try:
            marks = await self._ask(list(jobs))
        except StoreError as error:
            for job in jobs.values():
                job.poll_failed(error)
            return
        finally:
            self._is_out = False
        # Jobs take turns to ask in full, which finds what was changed by other than a daemon.
        self._polls += 1
        marks.pop(list(jobs)[self._polls % len(jobs)], None)
        for name, job in jobs.items():
            job.polled(marks.get(name))


class Link:
    """Asks on a thread of its own, so a database that is away holds up no local job."""

    def __init__(self, broker: HostBroker, address: Address) -> None:
        self.address = address
        self.name = node_name()
        self.host_leases = FleetHostLeases(broker, address, self.name)
        self._is_closed = False
        self._book = OrderBook(address)
        self._thread = BlockingThread(broker.reactor, "fleet orders")
        self._reactor = broker.reactor
        self._unanswered = 0
        self._waiting_since = 0.0
        self.poller = IdleJobPoller(
            broker.reactor, partial(self._ask, self._book.call_roll, self.name)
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

    def dismiss(self, node: NodeIdentity) -> None:
        """Ends the membership of a worker that has died."""

        def delete_its_row() -> None:
            with suppress(StoreError), closing(Lessee(node.address, node.name, node.id)) as lessee:
                lessee.leave({})

        self._thread.call(delete_its_row)

    async def close(self) -> None:
        self._is_closed = True
        self._thread.call(self._book.close)
        self._thread.stop()
        await self.host_leases.close()

    async def _ask(self, question: Callable[..., Result], *args: Any) -> Result:
        if not self._unanswered:
            self._waiting_since = self._reactor.seconds()
        self._unanswered += 1
        try:
            return await self._thread.call(question, *args)
        finally:
            self._unanswered -= 1
            self._waiting_since = self._reactor.seconds()
