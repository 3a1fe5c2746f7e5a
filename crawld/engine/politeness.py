"""When a host may be fetched. One object serves every job, and the strictest limit wins."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any

from crawld.clock import Reactor

# How long a job keeps its place at the head of a host's line without using it.
PATIENCE_SECONDS = 0.05
_HOSTS_KEPT = 4096


@dataclass(slots=True)
class Limits:
    """A job's limits, which an operator may change while it runs."""

    job: str
    delay: float
    per_host: int
    concurrency: int


@dataclass(slots=True, eq=False)
class Claim:
    """A job's use of a host. `wake` is called when a refused claim may be worth another try."""

    limits: Limits
    wake: Callable[[], object]


class Host:
    """A request is first promised a turn, then (after the middlewares) starts, is sent, and ends.

    An errand, such as a robots.txt, needs no promise, and goes before whatever is queued.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.notes: dict[str, Any] = {}
        self.last_start = -inf
        self.rest_until = -inf
        self.rest_reason = ""
        self.delay = 0.0
        self.per_host = 1
        self.transfers = 0
        self.claims: list[Claim] = []
        self._errands: list[Claim] = []
        self._floors: dict[str, float] = {}
        self._line: list[Claim] = []
        self._promised = 0
        self._unsent = 0
        self._last_change = -inf

    def join(self, claim: Claim) -> None:
        self.claims.append(claim)
        self.reconsider()

    def leave(self, claim: Claim) -> None:
        self.claims.remove(claim)
        for waiting in (self._line, self._errands):
            if claim in waiting:
                waiting.remove(claim)
        if all(other.limits is not claim.limits for other in self.claims):
            self._floors.clear()  # a job that still needs one sets it again before it starts
        if self.claims:
            self.reconsider()

    def set_floor(self, source: str, seconds: float) -> None:
        """Sets a least delay, such as a Crawl-delay. 0 removes it."""
        if self._floors.get(source, 0) != seconds:
            self._floors[source] = seconds
            self.reconsider()

    def rest(self, until: float, reason: str) -> None:
        if until > self.rest_until:
            self.rest_until, self.rest_reason = until, reason

    def reconsider(self) -> None:
        """Call it when a claim's limits have changed."""
        delays = [claim.limits.delay for claim in self.claims]
        self.delay = max([0.0, *delays, *self._floors.values()])
        self.per_host = min((claim.limits.per_host for claim in self.claims), default=1)
        self._wake()

    @property
    def opens_at(self) -> float:
        return max(self.last_start + self.delay, self.rest_until)

    def wait_for_promise(self, claim: Claim, now: float) -> float:
        """Seconds until this claim should ask again: 0 to go ahead, `inf` until it is woken."""
        if claim not in self._line:
            self._line.append(claim)
        room = self._room() - self._promised - len(self._errands)
        if room <= 0:
            return inf
        if now < self.opens_at:
            return self.opens_at - now
        ahead = self._line.index(claim)
        if ahead >= room:
            patience = max(self.opens_at, self._last_change) + PATIENCE_SECONDS - now
            if patience > 0:
                return patience
            absent, self._line = self._line[:ahead], self._line[ahead:]
            for other in absent:
                other.wake()
        return 0

    def wait_to_start(self, now: float) -> float:
        return max(0, self.opens_at - now) if self._room() > 0 else inf

    def wait_for_errand(self, claim: Claim, now: float) -> float:
        if claim not in self._errands:
            self._errands.append(claim)
        return self.wait_to_start(now) if claim is self._errands[0] else inf

    def end_errand(self, claim: Claim) -> None:
        """Takes a claim out of the errands' line, whether or not it is about to start."""
        self._errands.remove(claim)
        self._wake()

    def promise(self, claim: Claim, now: float) -> None:
        self._line.remove(claim)
        self._promised += 1
        self._last_change = now

    def forgo(self, now: float) -> None:
        """Gives back a promise that was not used."""
        self._promised -= 1
        self._changed(now)

    def start(self, now: float, *, promised: bool) -> None:
        self._promised -= promised
        self.transfers += 1
        self._unsent += 1
        self.last_start = now

    def sent(self, now: float) -> None:
        # The delay counts from here, or a slow handshake would bring two requests closer.
        self._unsent -= 1
        self.last_start = now
        if self.delay:
            self._changed(now)

    def end(self, now: float, *, sent: bool) -> None:
        self._unsent -= not sent
        self.transfers -= 1
        self._changed(now)

    def stricter_jobs(self, limits: Limits) -> set[str]:
        return {
            claim.limits.job
            for claim in self.claims
            if claim.limits.delay > limits.delay or claim.limits.per_host < limits.per_host
        }

    def explain(self, now: float) -> str:
        """What the host is waiting for."""
        if now < self.rest_until:
            return f"resting for {self.rest_until - now:.0f} s: {self.rest_reason}"
        if self.transfers >= self.per_host:
            return f"{self.transfers} of {self.per_host} transfers in flight"
        if now < self.opens_at:
            source = next((name for name, s in self._floors.items() if s == self.delay), "delay")
            return f"{self.opens_at - now:.1f} s of a {self.delay:g} s {source}"
        return "ready"

    def _room(self) -> int:
        room = self.per_host - self.transfers
        return min(room, 1 - self._unsent) if self.delay else room

    def _changed(self, now: float) -> None:
        self._last_change = now
        self._wake()

    def _wake(self) -> None:
        for claim in self._errands[:1] + self._line:
            claim.wake()


class Politeness:
    def __init__(self, reactor: Reactor) -> None:
        self._reactor = reactor
        self._hosts: dict[str, Host] = {}
        self._sweep_at = _HOSTS_KEPT

    def host(self, name: str) -> Host:
        if name not in self._hosts:
            if len(self._hosts) >= self._sweep_at:
                self._forget_unused()
            self._hosts[name] = Host(name)
        return self._hosts[name]

    def _forget_unused(self) -> None:
        now = self._reactor.seconds()
        self._hosts = {
            name: host for name, host in self._hosts.items() if host.claims or host.opens_at > now
        }
        self._sweep_at = max(_HOSTS_KEPT, 2 * len(self._hosts))
