"""The hosts that a daemon has leased from its fleet. Only a host's lessee may fetch it."""

from collections import Counter
from dataclasses import dataclass
from math import inf

from twisted.internet.defer import Deferred

from crawld.exceptions import StoreError
from crawld.fleet.node import RENEWAL_SECONDS, TRUSTED, NodeIdentity
from crawld.fleet.postgres.address import Address
from crawld.fleet.postgres.leases import Lessee, Pace, Renewal, Turn
from crawld.fleet.postgres.queue import MAX_HOST_LENGTH
from crawld.fleet.sharing import LeaseLost
from crawld.hosts.broker import HostBroker
from crawld.hosts.state import Claim, Host, Limits, Politeness
from crawld.store.interface import LONGEST_WAIT
from crawld.util.threads import BlockingThread
from crawld.util.waiting import Condition

# How often it asks, while it waits for a host that another node has.
ASKING_SECONDS = 0.1
# How long a node may keep a host that another is waiting for.
KEEP_SECONDS = 1.0
UNUSED_SECONDS = 30.0
# How long another node's limits hold on a host after it could have asked for it, and has not.
REMOTE_SECONDS = 5.0


class RemoteHostLimits:
    """The limits of jobs on other nodes, which hold here too while they share a host with us."""

    def __init__(self, politeness: Politeness) -> None:
        self._politeness = politeness
        self._claims: dict[str, Claim] = {}
        self._until: dict[str, float] = {}

    def own_pace(self, name: str) -> Pace:
        """The strictest limits of this node's jobs on a host, paused ones apart."""
        remote = self._claims.get(name)
        claims = self._politeness.host(name).claims
        own = [claim.limits for claim in claims if claim is not remote and not claim.limits.paused]
        if not own:
            return Pace()
        return Pace(max(one.delay for one in own), min(one.per_host for one in own))

    def admit(self, name: str, pace: Pace, until: float) -> None:
        own = self.own_pace(name)
        if pace.delay <= own.delay and pace.per_host >= own.per_host:
            return
        host = self._politeness.host(name)
        if name not in self._claims:
            limits = Limits("a job on another node", *pace, concurrency=1)
            self._claims[name] = Claim(limits, lambda: None)
            host.join(self._claims[name])
        limits = self._claims[name].limits
        limits.delay, limits.per_host = pace
        host.reconsider()
        self._until[name] = max(until, self._until.get(name, until))

    def expire(self, now: float) -> None:
        for name in [name for name, until in self._until.items() if until <= now]:
            del self._until[name]
            self._politeness.host(name).leave(self._claims.pop(name))


@dataclass(slots=True)
class _Lease:
    """One host that this node has."""

    keep_until: float
    last_used: float
    is_ending: bool = False


class FleetHostLeases:
    """The broker's `OuterLeases` for fleet jobs. It uses the database only while it is needed."""

    def __init__(self, broker: HostBroker, address: Address, name: str) -> None:
        self.longest_lease = address.lease / 2
        self._broker = broker
        self._reactor = broker.reactor
        self._address, self._name = address, name
        self._remote = RemoteHostLimits(broker.politeness)
        self._leases: dict[str, _Lease] = {}
        self._uses: Counter[str] = Counter()
        self._wanted: set[str] = set()
        self._valid_until = -inf
        self._is_serving = self._is_hurried = self._is_closed = False
        self._changes = Condition()

    def holds(self, host: Host, until: float) -> bool:
        name = host.name[:MAX_HOST_LENGTH]
        if lease := self._leases.get(name):
            return not lease.is_ending and self.lasts(until)
        if name not in self._wanted and not self._is_closed:
            self._wanted.add(name)
            self._hurry()
        return False

    def lasts(self, until: float) -> bool:
        return until <= self._valid_until

    def use(self, host: Host, change: int) -> None:
        name = host.name[:MAX_HOST_LENGTH]
        self._uses[name] += change
        if not self._uses[name]:
            del self._uses[name]
            if lease := self._leases.get(name):
                lease.last_used = self._reactor.seconds()
                if lease.is_ending:
                    self._hurry()

    async def close(self) -> None:
        """Waits a moment for the leases to be given back."""
        self._is_closed = True
        self._hurry()
        await self._changes.until(lambda: not self._is_serving, self._reactor, 1.0)

    def _hurry(self) -> None:
        if not (self._is_serving or self._is_closed):
            self._is_serving = True
            self._reactor.callLater(0, lambda: Deferred.fromCoroutine(self._serve()))
        elif not self._is_hurried:
            self._is_hurried = True
            self._reactor.callLater(0, self._changes.notify)

    @property
    def _is_needed(self) -> bool:
        return not self._is_closed and any(one.outer is self for one in self._broker.clients)

    async def _serve(self) -> None:
        identity = NodeIdentity(self._address, self._name)
        lessee = Lessee(identity.address, identity.name, identity.id)
        thread = BlockingThread(self._reactor, "fleet leases")
        try:
            while self._is_needed:
                is_answered = await self._renew(thread, lessee)
                self._broker.reconsider(self)
                usual = ASKING_SECONDS if self._wanted and is_answered else RENEWAL_SECONDS
                pause = min(usual, self._address.lease / 5)
                await self._changes.until(lambda: self._is_hurried, self._reactor, pause)
            self._valid_until = -inf
            await thread.call(lessee.leave, {name: self._turn_of(name) for name in self._leases})
        except StoreError:
            pass  # its leases have ended, or will end by themselves
        finally:
            thread.call(lessee.close)
            thread.stop()
            self._remote.expire(inf)
            self._leases, self._wanted, self._valid_until = {}, set(), -inf
            self._is_serving = False
            self._changes.notify()
            self._broker.reconsider(self)  # if a host is still wanted, this begins again

    async def _renew(self, thread: BlockingThread, lessee: Lessee) -> bool:
        """Whether the database answered. Raises LeaseLost."""
        self._is_hurried = False
        sent = self._reactor.seconds()
        for name, lease in self._leases.items():
            lease.is_ending |= name not in self._uses and sent > lease.last_used + UNUSED_SECONDS
        due = (name for name, lease in self._leases.items() if lease.is_ending)
        returned = {name: self._turn_of(name) for name in due if name not in self._uses}
        wanted = {name: self._remote.own_pace(name) for name in self._wanted}
        self._remote.expire(sent)
        try:
            renewal = await thread.call(lessee.renew, [], wanted, returned)
        except LeaseLost:
            raise
        except StoreError:
            return False  # each run says so itself, since it cannot commit either
        for name in returned:
            del self._leases[name]
        self._valid_until = sent + self._address.lease * TRUSTED
        self._accept(renewal)
        return True

    def _turn_of(self, name: str) -> Turn:
        host, now = self._broker.politeness.host(name), self._reactor.seconds()
        last, opens = (max(time - now, -LONGEST_WAIT) for time in (host.last_start, host.opens_at))
        return Turn(last, opens, self._remote.own_pace(name))

    def _accept(self, renewal: Renewal) -> None:
        now = self._reactor.seconds()
        for name, turn in renewal.granted.items():
            host = self._broker.politeness.host(name)
            host.last_start = max(host.last_start, now + min(turn.last_start, 0))
            opens = now + min(turn.opens, LONGEST_WAIT)
            if opens > now:
                host.rest(opens, "handed over by another node")
            if opens + REMOTE_SECONDS > now:
                self._remote.admit(name, turn.pace, opens + REMOTE_SECONDS)
            self._wanted.discard(name)
            self._leases[name] = _Lease(max(now, host.opens_at) + KEEP_SECONDS, now)
        for name, pace in renewal.contested.items():
            self._remote.admit(name, pace, now + REMOTE_SECONDS)
            lease = self._leases.get(name)
            if lease and now >= lease.keep_until and not lease.is_ending:
                lease.is_ending = True
                self._hurry()
