"""A run's side of the host limits that it shares with other processes. See `hosts.broker`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field
from itertools import count
from math import inf
from typing import Any

from crawld.hosts.state import Claim, Host, Limits, Politeness
from crawld.util.channel import Sender
from crawld.util.clock import Alarm, Reactor
from crawld.util.waiting import Condition

# A request that is told to come back does so this much early, to be ahead of the job that had
# the last turn.
EARLY_SECONDS = 0.1
# A queued request waits no longer for its permit, since it holds a part of the concurrency.
WAIT_SECONDS = 2.0


@dataclass(slots=True, eq=False)
class _Share:
    """What the broker has been told about one host, and what it has answered."""

    number: int  # new each time the run takes up the host, so that a late answer finds nothing
    host: Host
    told: Any = None
    is_leased: bool = False
    others: list[Claim] = field(default_factory=list)  # the limits of other processes' jobs
    permits: dict[int, "Permit"] = field(default_factory=dict)


class Permit:
    """Leave to make one transfer: either under a lease of the host, or as a slot of its own."""

    __slots__ = ("_answered", "_leases", "_share", "is_direct", "is_sent", "number", "state")

    def __init__(self, leases: "HostLeases", share: _Share, number: int, is_direct: bool) -> None:
        self._leases, self._share, self.number, self.is_direct = leases, share, number, is_direct
        self.state = "asked"  # then "leased", "slot" or "void"
        self.is_sent = False
        self._answered: Condition | None = None

    @property
    def is_granted(self) -> bool:
        return self.state in ("leased", "slot")

    async def wait(self) -> None:
        """Returns once the broker has answered, or a queued request has waited long enough."""
        self._answered = Condition()
        timeout = inf if self.is_direct else WAIT_SECONDS
        await self._answered.until(lambda: self.state != "asked", self._leases.reactor, timeout)

    def may_send(self) -> bool:
        """Asked at the last moment: a process that was stuck must not use an old permit."""
        return self.is_sent or (self.is_granted and self._leases.is_current)

    def sent(self) -> None:
        self.is_sent = True
        if self.state == "slot":
            self._leases.tell("sent", self._share.number, self.number)

    def end(self) -> None:
        del self._share.permits[self.number]
        if self.state in ("asked", "slot"):
            self._leases.tell("end", self._share.number, self.number)

    def answer(self, state: str) -> None:
        self.state = state
        if self._answered:
            self._answered.notify()


class HostLeases:
    """Asks the broker before each transfer to a host that it has not leased.

    With no broker connected, every host is its own.
    """

    def __init__(self, reactor: Reactor, politeness: Politeness) -> None:
        self.reactor = reactor
        self._politeness = politeness
        self._broker: Sender | None = None
        self._shares: dict[str, _Share] = {}
        self._by_number: dict[int, _Share] = {}
        self._numbers = count(1)
        self._valid_until = inf
        self._is_renewing = self._is_applying = False
        self._renewal = Alarm(reactor, self._renew)
        politeness.watch(self)

    def connect(self, broker: Sender) -> None:
        self._broker, self._valid_until, self._is_renewing = broker, -inf, False
        self._renew()
        for share in list(self._shares.values()):
            share.told = None
            self.limits_changed(share.host)
            self.rest_changed(share.host)
        self._start_again()

    def close(self) -> None:
        if self._broker:
            self._broker.close()
        self.on_closed()

    @property
    def is_connected(self) -> bool:
        return self._broker is not None

    @property
    def is_current(self) -> bool:
        return bool(self.reactor.seconds() < self._valid_until)

    def request(self, host: Host, *, is_direct: bool) -> Permit:
        """For a host that the run has a claim on. `Permit.end` must follow."""
        share = self._shares[host.name]
        permit = Permit(self, share, next(self._numbers), is_direct)
        share.permits[permit.number] = permit
        if (share.is_leased and self.is_current) or self._broker is None:
            permit.state = "leased"
        else:
            self.tell("ask", share.number, permit.number, is_direct)
        return permit

    def tell(self, name: str, *arguments: Any) -> None:
        if self._broker:
            self._broker.send(name, *arguments)

    # What a Host tells its watcher

    def limits_changed(self, host: Host) -> None:
        if self._is_applying:
            return
        share = self._shares.get(host.name)
        others = share.others if share else []
        own = next((claim.limits for claim in host.claims if claim not in others), None)
        if own is None:
            if share:
                self._leave(share)
            return
        if share is None:
            share = _Share(next(self._numbers), host)
            self._shares[host.name] = self._by_number[share.number] = share
        if (wanted := (astuple(own), host.floors_of(own.job))) != share.told:
            share.told = wanted
            self.tell("claim", share.number, host.name, *wanted, self._age(host))

    def rest_changed(self, host: Host) -> None:
        seconds = host.rest_until - self.reactor.seconds()
        if not self._is_applying and seconds > 0:
            self.tell("rest", host.name, seconds, host.rest_reason)

    def freed(self, host: Host) -> None:
        pass

    # What the broker says

    def on_renewed(self, asked_at: float, seconds: float, again: float) -> None:
        # Counted from the question, so it always runs out here before it does at the broker.
        self._valid_until = max(self._valid_until, asked_at + seconds)
        self._is_renewing = False
        self._renewal.set(max(0, asked_at + again - self.reactor.seconds()))

    def on_revoked(self) -> None:
        self.tell("reset")
        self._start_again()

    def on_lease(self, number: int, age: float) -> None:
        if share := self._by_number.get(number):
            share.is_leased = True
            self._note_start(share.host, age)
            for permit in list(share.permits.values()):
                if permit.state == "asked" and permit.number in share.permits:
                    permit.answer("leased")

    def on_recall(self, number: int) -> None:
        if share := self._by_number.get(number):
            share.is_leased = False
            open_permits = [one for one in share.permits.values() if one.state == "leased"]
            for permit in open_permits:
                permit.state = "slot"
            slots = [(permit.number, permit.is_sent) for permit in open_permits]
            self.tell("give_back", number, self._age(share.host), slots)

    def on_slot(self, number: int, ticket: int) -> None:
        if (share := self._by_number.get(number)) and (permit := share.permits.get(ticket)):
            permit.answer("slot")
        else:  # it has ended meanwhile, under a lease that crossed its question
            self.tell("end", number, ticket)

    def on_later(self, number: int, ticket: int, age: float) -> None:
        if (share := self._by_number.get(number)) and (permit := share.permits.get(ticket)):
            self._note_start(share.host, age + EARLY_SECONDS)
            permit.answer("void")

    def on_others(self, number: int, others: list[tuple[Any, dict[str, float]]]) -> None:
        if share := self._by_number.get(number):
            self._set_others(share, others)

    def on_rest(self, name: str, seconds: float, reason: str) -> None:
        host = self._politeness.host(name)
        with self._applying():
            if seconds > 0:
                host.rest(self.reactor.seconds() + seconds, reason)
            else:
                host.end_rest()

    def on_closed(self) -> None:
        self._broker, self._valid_until = None, inf
        self._renewal.cancel()
        for share in list(self._shares.values()):
            self._set_others(share, [])
            self.on_lease(share.number, inf)

    def _renew(self) -> None:
        if self._broker and not self._is_renewing:
            self._is_renewing = True
            self.tell("renew", self.reactor.seconds())

    def _start_again(self) -> None:
        """The broker knows of no lease, slot or question of this run."""
        for share in self._shares.values():
            share.is_leased = False
            for permit in share.permits.values():
                if permit.state == "asked":
                    self.tell("ask", share.number, permit.number, permit.is_direct)
                else:
                    permit.state = "void"

    def _leave(self, share: _Share) -> None:
        del self._shares[share.host.name], self._by_number[share.number]
        self._set_others(share, [])
        self.tell("leave", share.number, self._age(share.host))

    def _set_others(self, share: _Share, others: list[tuple[Any, dict[str, float]]]) -> None:
        host, before = share.host, share.others
        share.others = [Claim(Limits(*limits), lambda: None) for limits, _ in others]
        with self._applying():
            for claim in before:
                host.leave(claim)
            for claim, (_, floors) in zip(share.others, others, strict=True):
                host.join(claim)
                host.set_floors(claim.limits.job, floors)

    def _note_start(self, host: Host, age: float) -> None:
        host.last_start = max(host.last_start, self.reactor.seconds() - age)

    def _age(self, host: Host) -> float:
        """Times travel as spans, since each process has its own clock."""
        return float(self.reactor.seconds() - host.last_start)

    @contextmanager
    def _applying(self) -> Iterator[None]:
        """What the broker has just said need not be told back to it."""
        self._is_applying = True
        try:
            yield
        finally:
            self._is_applying = False
