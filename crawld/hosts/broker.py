"""Keeps a host's limits across processes. The daemon has one broker, and each run is a client.

A host that only one run wants is leased to it, and its transfers then need no messages. A host
that several want is given out one transfer at a time, as slots. Both last only while the client
keeps renewing, so a run that is stuck holds up the others for LEASE_SECONDS at most.
"""

from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from math import ceil, inf
from typing import Any, Protocol

from crawld.hosts.leases import HostLeases
from crawld.hosts.state import Claim, Host, Limits, Politeness
from crawld.util.channel import LocalChannel, Sender
from crawld.util.clock import Alarm, Reactor

LEASE_SECONDS = 1.5
# A request that would wait longer is told to come back, and frees its part of the concurrency.
LONGEST_WAIT = 0.25
# A run that has asked this recently keeps its part of `per_host` free.
ACTIVE_SECONDS = 2.0


class OuterLeases(Protocol):
    """Leases that the daemon itself needs for some clients: those of a fleet's other nodes."""

    longest_lease: float  # that a client may be given

    def holds(self, host: Host, until: float) -> bool:
        """If not, it asks for the host, and calls `HostBroker.reconsider` when there is news."""

    def lasts(self, until: float) -> bool: ...

    def use(self, host: Host, change: int) -> None:
        """Counts the uses of a host, which is not passed on while there is one."""


@dataclass(slots=True, eq=False)
class _Share:
    """One client's use of one host."""

    client: "Client"
    number: int
    host: Host
    claim: Claim
    told: Any = field(default_factory=list)  # the other jobs' limits, as last sent
    asks: dict[int, bool] = field(default_factory=dict)  # by ticket: is it a direct download?
    slots: dict[int, bool] = field(default_factory=dict)  # by ticket: has it been sent?
    is_leased: bool = False
    is_recalled: bool = False
    asked_at: float = -inf
    served_at: float = -inf

    def send(self, name: str, *arguments: Any) -> None:
        self.client.channel.send(name, self.number, *arguments)

    def use(self, change: int) -> None:
        if self.client.outer:
            self.client.outer.use(self.host, change)

    def is_allowed(self) -> bool:
        client = self.client
        if client.is_revoked:
            return False
        return client.outer is None or client.outer.holds(self.host, client.expires)


class HostBroker:
    """Decides which client fetches each host next.

    `may_lease` is False where runs in this process use the same hosts, and ask nobody.
    """

    def __init__(self, reactor: Reactor, politeness: Politeness, *, may_lease: bool) -> None:
        self.reactor = reactor
        self.politeness = politeness
        self.shares: dict[Host, list[_Share]] = {}
        self.clients: set[Client] = set()
        self._may_lease = may_lease
        self._changed: dict[Host, bool] = {}  # True if its limits have
        self._timers: dict[Host, Alarm] = {}
        self._soon = Alarm(reactor, self._serve_changed)
        politeness.watch(self)

    def accept(
        self, connect: Callable[["Client"], Sender], outer: OuterLeases | None = None
    ) -> None:
        self.clients.add(Client(self, connect, outer))

    def accept_local(self, leases: HostLeases, outer: OuterLeases | None = None) -> None:
        """For a run in this process."""
        client = Client(self, lambda _: LocalChannel(self.reactor, leases), outer)
        self.clients.add(client)
        leases.connect(LocalChannel(self.reactor, client))

    def close(self) -> None:
        for client in list(self.clients):
            client.channel.close()
            client.on_closed()
        self._soon.cancel()
        self.politeness.unwatch(self)

    def reconsider(self, outer: OuterLeases) -> None:
        for client in self.clients:
            for share in client.shares.values() if client.outer is outer else ():
                if share.asks or share.is_leased:
                    self.freed(share.host)

    def limits_changed(self, host: Host) -> None:
        if host in self.shares:
            self._changed[host] = True
            self._soon.set()

    def freed(self, host: Host) -> None:
        # Not at once: the host is in the middle of a change.
        if host in self.shares:
            self._changed.setdefault(host, False)
            self._soon.set()

    def rest_changed(self, host: Host) -> None:
        seconds = max(0, host.rest_until - self.reactor.seconds())
        for share in self.shares.get(host, ()):
            share.client.channel.send("rest", host.name, seconds, host.rest_reason)
        self.freed(host)

    def remove(self, share: _Share) -> None:
        shares = self.shares[share.host]
        shares.remove(share)
        if not shares:
            del self.shares[share.host]
            if timer := self._timers.pop(share.host, None):
                timer.cancel()
        share.host.leave(share.claim)

    def _serve_changed(self) -> None:
        changed, self._changed = self._changed, {}
        for host, has_new_limits in changed.items():
            if shares := self.shares.get(host):
                if has_new_limits:
                    self._tell_limits(host, shares)
                self._serve(host, shares)

    def _tell_limits(self, host: Host, shares: list[_Share]) -> None:
        for share in shares:
            jobs = (claim.limits for claim in host.claims if claim is not share.claim)
            others = [(astuple(limits), host.floors_of(limits.job)) for limits in jobs]
            if others != share.told:
                share.told = others
                share.send("others", others)

    def _serve(self, host: Host, shares: list[_Share]) -> None:
        if lessee := next((share for share in shares if share.is_leased), None):
            if lessee.is_recalled:
                return
            if not lessee.is_allowed() or any(one.asks for one in shares if one is not lessee):
                lessee.is_recalled = True
                lessee.send("recall")
            elif lessee.asks:
                self._lease(lessee)
            return
        asking = [share for share in shares if share.asks and share.is_allowed()]
        if len(asking) == 1 and self._may_lease:
            others = (share for share in shares if share is not asking[0])
            if all(one.claim.limits.paused and not one.slots for one in others):
                asking[0].is_leased = True
                asking[0].use(+1)
                self._lease(asking[0])
                return
        self._give_slots(host, shares, asking)

    def _lease(self, share: _Share) -> None:
        share.asks.clear()
        share.send("lease", self.reactor.seconds() - share.host.last_start)

    def _give_slots(self, host: Host, shares: list[_Share], asking: list[_Share]) -> None:
        now = self.reactor.seconds()
        # A run that is slow to end its transfers would otherwise come to hold every slot.
        active = sum(share.asked_at > now - ACTIVE_SECONDS for share in shares)
        most = ceil(host.per_host / max(1, active))
        while line := [share for share in asking if share.asks and len(share.slots) < most]:
            if wait := host.wait_to_start(now):
                if wait < inf:
                    self._put_off(host, line, wait)
                return
            share = min(line, key=lambda share: (not any(share.asks.values()), share.served_at))
            ticket = max(share.asks, key=share.asks.__getitem__)
            del share.asks[ticket]
            share.slots[ticket], share.served_at = False, now
            share.use(+1)
            host.start(now, reserved=False)
            share.send("slot", ticket)

    def _put_off(self, host: Host, line: list[_Share], wait: float) -> None:
        if host not in self._timers:
            self._timers[host] = Alarm(self.reactor, lambda: self.freed(host))
        self._timers[host].set(wait)
        for share in line if wait > LONGEST_WAIT else ():
            for ticket in [ticket for ticket, is_direct in share.asks.items() if not is_direct]:
                del share.asks[ticket]
                share.send("later", ticket, self.reactor.seconds() - host.last_start)


class Client:
    """The broker's record of one run, which receives what `hosts.leases` sends."""

    def __init__(
        self, broker: HostBroker, connect: Callable[["Client"], Sender], outer: OuterLeases | None
    ) -> None:
        self.outer = outer
        self.shares: dict[int, _Share] = {}
        self.expires = -inf
        self.is_revoked = False  # until it has heard so, what it says is about what it has lost
        self._broker = broker
        self._reactor = broker.reactor
        self._expiry = Alarm(broker.reactor, self._expire)
        self.channel = connect(self)

    def on_renew(self, asked_at: float) -> None:
        now, outer = self._reactor.seconds(), self.outer
        usual = seconds = min(LEASE_SECONDS, outer.longest_lease) if outer else LEASE_SECONDS
        if outer and not outer.lasts(now + seconds) and self._holds_something():
            seconds = 0
        self.expires = max(self.expires, now + seconds)
        self._expiry.set(self.expires - now)
        self.channel.send("renewed", asked_at, seconds, usual / 3)

    def on_reset(self) -> None:
        self.is_revoked = False

    def on_claim(
        self, number: int, name: str, limits: list[Any], floors: dict[str, float], age: float
    ) -> None:
        broker, host = self._broker, self._broker.politeness.host(name)
        if share := self.shares.get(number):
            share.claim.limits = Limits(*limits)
        else:
            share = _Share(self, number, host, Claim(Limits(*limits), lambda: None))
            self.shares[number] = share
            broker.shares.setdefault(host, []).append(share)
            host.join(share.claim)
            if (rest := host.rest_until - self._reactor.seconds()) > 0:
                self.channel.send("rest", name, rest, host.rest_reason)
        self._note_start(host, age)
        host.set_floors(share.claim.limits.job, floors)

    def on_leave(self, number: int, age: float) -> None:
        share = self.shares.pop(number)
        self._note_start(share.host, age)
        self._take_back(share)
        self._broker.remove(share)

    def on_rest(self, name: str, seconds: float, reason: str) -> None:
        self._broker.politeness.host(name).rest(self._reactor.seconds() + seconds, reason)

    def on_ask(self, number: int, ticket: int, is_direct: bool) -> None:
        if not self.is_revoked:
            share = self.shares[number]
            share.asks[ticket], share.asked_at = is_direct, self._reactor.seconds()
            self._broker.freed(share.host)

    def on_sent(self, number: int, ticket: int) -> None:
        if (share := self.shares.get(number)) and share.slots.get(ticket) is False:
            share.slots[ticket] = True
            share.host.sent(self._reactor.seconds())

    def on_end(self, number: int, ticket: int) -> None:
        if share := self.shares.get(number):
            share.asks.pop(ticket, None)
            if ticket in share.slots:
                share.host.end(self._reactor.seconds(), sent=share.slots.pop(ticket))
                share.use(-1)

    def on_give_back(self, number: int, age: float, slots: list[tuple[int, bool]]) -> None:
        if self.is_revoked:
            return
        share = self.shares[number]
        self._note_start(share.host, age)
        for ticket, is_sent in slots:
            share.asks.pop(ticket, None)
            share.slots[ticket] = is_sent
            share.host.add_transfer(sent=is_sent)
        share.is_leased = share.is_recalled = False
        share.served_at = share.host.last_start
        share.use(len(slots) - 1)
        self._broker.freed(share.host)

    def on_closed(self) -> None:
        self._expiry.cancel()
        self._revoke()
        while self.shares:
            self._broker.remove(self.shares.popitem()[1])
        self._broker.clients.discard(self)

    def _expire(self) -> None:
        if (left := self.expires - self._reactor.seconds()) > 0:
            self._expiry.set(left)
        elif not self.is_revoked:
            self._revoke()
            self.channel.send("revoked")

    def _revoke(self) -> None:
        self.is_revoked = True
        for share in self.shares.values():
            if share.is_leased or not all(share.slots.values()):
                self._note_start(share.host, 0)  # it may have sent a request at the last moment
            self._take_back(share)

    def _take_back(self, share: _Share) -> None:
        share.asks.clear()
        for is_sent in share.slots.values():
            share.host.end(self._reactor.seconds(), sent=is_sent)
        if uses := share.is_leased + len(share.slots):
            share.use(-uses)
        share.slots.clear()
        share.is_leased = share.is_recalled = False
        self._broker.freed(share.host)

    def _holds_something(self) -> bool:
        return any(share.is_leased or share.slots for share in self.shares.values())

    def _note_start(self, host: Host, age: float) -> None:
        host.last_start = max(host.last_start, self._reactor.seconds() - age)
