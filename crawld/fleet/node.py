"""This process as a node: it keeps its place in the fleet, and leases the hosts it fetches."""

from __future__ import annotations

import os
import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import inf

from twisted.internet.defer import Deferred

from crawld.engine.runtime import Runtime
from crawld.exceptions import StoreError, StoreUnavailable, describe
from crawld.fleet.guests import RemoteHostLimits
from crawld.fleet.postgres.address import Address
from crawld.fleet.postgres.leases import Lessee, Renewal, Turn
from crawld.fleet.postgres.queue import MAX_HOST_LENGTH
from crawld.fleet.sharing import LeaseLost
from crawld.hosts.state import Host
from crawld.store.interface import LONGEST_WAIT
from crawld.util.threads import BlockingThread
from crawld.util.waiting import Condition

RENEWAL_SECONDS = 0.25
# While it waits for a host that another node has.
ASKING_SECONDS = 0.1
# How long a node may use a host that another is waiting for.
TURN_SECONDS = 1.0
UNUSED_SECONDS = 30.0
# How long another node's limits hold on a host after it could have asked for it, and has not.
GUEST_SECONDS = 5.0
# Of the lease, the share that a node counts on. The rest allows for clocks that drift apart.
_TRUSTED = 0.9
# An answer that took longer says little about what the database's clock shows now.
_PROMPT_SECONDS = 0.1


def node_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


@dataclass(slots=True)
class _Lease:
    turn_ends: float
    used: float
    transfers: int = 0
    ending: bool = False


class Fleet:
    """Gives the jobs of one process their node. One that was buried or has left is replaced."""

    def __init__(self, runtime: Runtime, address: Address) -> None:
        self.address = address
        self._runtime = runtime
        self._node: Node | None = None

    async def join(self, job: str) -> Node:
        """Raises StoreError; otherwise `Node.leave` must follow."""
        if self._node is None or self._node.is_gone:
            self._node = Node(self._runtime, self.address)
        node = self._node
        await node.join(job)
        return node


class Node:
    def __init__(self, runtime: Runtime, address: Address) -> None:
        self.lessee = Lessee(address, node_name())
        self.is_gone = False
        self.changes = Condition()  # notified after each renewal
        self._reactor = runtime.reactor
        self._politeness = runtime.politeness
        self._guests = RemoteHostLimits(runtime.politeness)
        self._lease = address.lease
        self._jobs: Counter[str] = Counter()
        self._leases: dict[str, _Lease] = {}
        self._wanted: set[str] = set()
        self._valid_until = -inf
        self._error: StoreError | None = None
        self._begun = self._ended = 0
        self._hurried = False
        self._nudged = Condition()
        self._stopped = False
        self._reactor.callLater(0, lambda: Deferred.fromCoroutine(self._serve()))

    async def join(self, job: str) -> None:
        self._jobs[job] += 1
        renewal = self._begun + 1
        self._hurry()
        try:
            await self.changes.until(lambda: self._ended >= renewal or self.is_gone, self._reactor)
            if self._error:
                raise self._error
        except BaseException:
            self._drop(job)
            raise

    async def leave(self, job: str) -> None:
        """The last job to leave waits a moment for the leases to be given back."""
        self._drop(job)
        if self.is_gone:
            await self.changes.until(lambda: self._stopped, self._reactor, 1.0)

    @property
    def is_current(self) -> bool:
        """By the steady clock, which has run on if the process was frozen."""
        return bool(self._reactor.seconds() < self._valid_until)

    @property
    def trouble(self) -> str | None:
        if self.is_current:
            return None
        return str(self._error or "the fleet's database has not answered within the lease")

    def holds(self, host: Host) -> bool:
        lease = self._leases.get(host.name[:MAX_HOST_LENGTH])
        return lease is not None and not lease.ending and self.is_current

    def ask_for(self, name: str) -> None:
        name = name[:MAX_HOST_LENGTH]
        if name not in self._leases and name not in self._wanted:
            self._wanted.add(name)
            self._hurry()

    @contextmanager
    def using(self, host: Host) -> Iterator[None]:
        """Keeps a lease until a transfer has ended."""
        lease = self._leases[host.name[:MAX_HOST_LENGTH]]
        lease.transfers += 1
        try:
            yield
        finally:
            lease.transfers -= 1
            lease.used = self._reactor.seconds()
            if lease.ending and not lease.transfers:
                self._hurry()

    def _drop(self, job: str) -> None:
        self._jobs -= Counter([job])
        if not self._jobs:
            self.is_gone = True
            self._hurry()

    def _hurry(self) -> None:
        if not self._hurried:
            self._hurried = True
            self._reactor.callLater(0, self._nudged.notify)

    async def _serve(self) -> None:
        worker = BlockingThread(self._reactor, "fleet leases")
        try:
            while not self.is_gone:
                await self._renew(worker)
                usual = ASKING_SECONDS if self._wanted and not self._error else RENEWAL_SECONDS
                pause = min(usual, self._lease / 5)
                await self._nudged.until(lambda: self._hurried, self._reactor, pause)
            if not self._error:
                with suppress(StoreError):  # then its leases end by themselves
                    turns = {name: self._turn_of(name) for name in self._leases}
                    await worker.call(self.lessee.leave, turns)
        finally:
            worker.call(self.lessee.close)
            worker.stop()
            self._guests.expire(inf)
            self._stopped, self._valid_until = True, -inf
            self.changes.notify()

    async def _renew(self, worker: BlockingThread) -> None:
        self._hurried = False
        self._begun += 1
        sent = self._reactor.seconds()
        returned = {name: self._turn_of(name) for name in self._due_back(sent)}
        wanted = {name: self._guests.own_pace(name) for name in self._wanted}
        self._guests.expire(sent)
        try:
            renewal = await worker.call(self.lessee.renew, list(self._jobs), wanted, returned)
        except LeaseLost as error:
            self._error, self.is_gone, self._valid_until = error, True, -inf
        except StoreError as error:
            self._error = error
        except Exception as error:
            self._error = StoreUnavailable(f"the leases were not renewed: {describe(error)}")
        else:
            for name in returned:
                del self._leases[name]
            self._accept(renewal, sent)
        self._ended += 1
        self.changes.notify()

    def _due_back(self, now: float) -> Iterator[str]:
        for name, lease in self._leases.items():
            if not lease.transfers and (lease.ending or now > lease.used + UNUSED_SECONDS):
                lease.ending = True
                yield name

    def _turn_of(self, name: str) -> Turn:
        host, now = self._politeness.host(name), self._reactor.seconds()
        last, opens = (max(time - now, -LONGEST_WAIT) for time in (host.last_start, host.opens_at))
        return Turn(last, opens, self._guests.own_pace(name))

    def _accept(self, renewal: Renewal, sent: float) -> None:
        now = self._reactor.seconds()
        if now - sent < _PROMPT_SECONDS or self._valid_until == -inf:
            self.lessee.skew = renewal.clock - now
        self._error, self._valid_until = None, sent + self._lease * _TRUSTED
        for name, turn in renewal.granted.items():
            host = self._politeness.host(name)
            host.last_start = max(host.last_start, now + min(turn.last_start, 0))
            opens = now + min(turn.opens, LONGEST_WAIT)
            host.rest(opens, "handed over by another node")
            if opens + GUEST_SECONDS > now:
                self._guests.admit(name, turn.pace, opens + GUEST_SECONDS)
            self._wanted.discard(name)
            self._leases[name] = _Lease(max(now, host.opens_at) + TURN_SECONDS, now)
        for name, pace in renewal.contested.items():
            self._guests.admit(name, pace, now + GUEST_SECONDS)
            if (lease := self._leases.get(name)) and now >= lease.turn_ends and not lease.ending:
                lease.ending = True
                self._hurry()
