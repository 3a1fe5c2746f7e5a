"""When a host may be fetched. One object serves every job, and the strictest limit wins."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from math import inf
from typing import Protocol

from crawld.hosts.failures import HostFailures
from crawld.util.clock import Reactor

# How long a job keeps its place at the head of a host's line without using it.
HEAD_START_SECONDS = 0.05
_HOSTS_KEPT = 4096
_CAUSES_SHOWN = 10


@dataclass(slots=True)
class Limits:
    """A job's limits, which an operator may change while it runs."""

    job: str
    delay: float
    per_host: int
    concurrency: int
    paused: bool = False  # while it is, they do not hold for other jobs


@dataclass(slots=True, eq=False)
class Claim:
    """A job's use of a host. `wake` is called when a refused claim may be worth another try."""

    limits: Limits
    wake: Callable[[], object]


class Watcher(Protocol):
    """Is told of changes to hosts, in order to pass them on to other processes."""

    def limits_changed(self, host: "Host") -> None: ...

    def rest_changed(self, host: "Host") -> None: ...

    def freed(self, host: "Host") -> None:
        """A transfer has been sent or has ended, so another may be able to start."""


class Host:
    """One host's delay, rest and transfers, and the line of those who wait for it.

    A queued request reserves a turn, passes the middlewares, starts, is sent, and ends. A direct
    download, such as a robots.txt, reserves nothing and goes before whatever is queued.
    """

    def __init__(self, name: str, watchers: Sequence[Watcher] = ()) -> None:
        self.name = name
        self._watchers = watchers
        # What the middlewares and the engine have learnt about the host.
        self.refusals: HostFailures | None = None  # 429s and 503s since its last other answer
        self.bans: dict[str, HostFailures] = {}  # by job: another may use other credentials
        self.throttle_delay = 0.0  # from `autothrottle`
        self.last_served: dict[str, int] = {}  # by job, the last run that got a page from it
        self.last_start = -inf
        self.rest_until = -inf
        self.rest_reason = ""
        self.delay = 0.0
        self.per_host = 1
        self.transfers = 0
        self.claims: list[Claim] = []
        self._direct_line: list[Claim] = []
        self._floors: dict[tuple[str, str], float] = {}  # by job and source
        self._line: list[Claim] = []
        self._reserved = 0
        self._unsent = 0
        self._last_change = -inf

    def join(self, claim: Claim) -> None:
        self.claims.append(claim)
        self.reconsider()

    def leave(self, claim: Claim) -> None:
        self.claims.remove(claim)
        for waiting in (self._line, self._direct_line):
            if claim in waiting:
                waiting.remove(claim)
        if all(other.limits is not claim.limits for other in self.claims):
            job = claim.limits.job  # if it comes back, it sets its floors again before it starts
            self._floors = {key: delay for key, delay in self._floors.items() if key[0] != job}
        if self.claims:
            self.reconsider()
        else:  # its delay stays, so that the next job to come does not follow at once
            for watcher in self._watchers:
                watcher.limits_changed(self)

    def set_floor(self, job: str, source: str, seconds: float) -> None:
        """Sets a least delay, such as a Crawl-delay, while the job uses the host. 0 removes it."""
        if self._floors.get((job, source), 0) != seconds:
            self._floors[job, source] = seconds
            self.reconsider()

    def floors_of(self, job: str) -> dict[str, float]:
        return {source: delay for (owner, source), delay in self._floors.items() if owner == job}

    def set_floors(self, job: str, floors: dict[str, float]) -> None:
        self._floors |= {(job, source): delay for source, delay in floors.items()}
        self.reconsider()

    def rest(self, until: float, reason: str) -> None:
        if until > self.rest_until:
            self.rest_until, self.rest_reason = until, reason
            for watcher in self._watchers:
                watcher.rest_changed(self)

    def end_rest(self) -> None:
        self.rest_until = -inf
        self._wake()
        for watcher in self._watchers:
            watcher.rest_changed(self)

    def wake(self) -> None:
        """Ends its rest, and has it tried again even if it was given up on."""
        for failures in filter(None, (self.refusals, *self.bans.values())):
            failures.given_up_until = 0
        self.end_rest()

    def reconsider(self) -> None:
        """Call it when a claim's limits have changed."""
        in_force = self._limits_in_force()
        self.delay = max((delay for _, delay in self._delays(in_force)), default=0.0)
        self.per_host = min((limits.per_host for limits in in_force), default=1)
        self._wake()
        for watcher in self._watchers:
            watcher.limits_changed(self)

    @property
    def opens_at(self) -> float:
        return max(self.last_start + self.delay, self.rest_until)

    def wait_to_reserve(self, claim: Claim, now: float) -> float:
        """Seconds until this claim should ask again: 0 to go ahead, `inf` until it is woken."""
        if claim not in self._line:
            self._line.append(claim)
        room = self._room() - self._reserved - len(self._direct_line)
        if room <= 0:
            return inf
        if now < self.opens_at:
            return self.opens_at - now
        ahead = self._line.index(claim)
        if ahead >= room:
            head_start = max(self.opens_at, self._last_change) + HEAD_START_SECONDS - now
            if head_start > 0:
                return head_start
            absent, self._line = self._line[:ahead], self._line[ahead:]
            for other in absent:
                other.wake()
        return 0

    def wait_to_start(self, now: float) -> float:
        return max(0, self.opens_at - now) if self._room() > 0 else inf

    def wait_for_direct(self, claim: Claim, now: float) -> float:
        if claim not in self._direct_line:
            self._direct_line.append(claim)
        return self.wait_to_start(now) if claim is self._direct_line[0] else inf

    def leave_direct_line(self, claim: Claim) -> None:
        """Takes a claim out of that line, whether or not it is about to start."""
        self._direct_line.remove(claim)
        self._wake()

    def reserve(self, claim: Claim, now: float) -> None:
        self._line.remove(claim)
        self._reserved += 1
        self._last_change = now

    def release(self, now: float) -> None:
        """Gives back a reservation that was not used."""
        self._reserved -= 1
        self._changed(now)

    def start(self, now: float, *, reserved: bool) -> None:
        self._reserved -= reserved
        self.add_transfer(sent=False)
        self.last_start = now

    def add_transfer(self, *, sent: bool) -> None:
        self.transfers += 1
        self._unsent += not sent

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

    def overrules(self, own: Limits, name: str) -> tuple[float, list[str]] | None:
        """If a job's "delay" or "per_host" is overruled: the value that holds, and its causes."""
        in_force = [own, *(claim.limits for claim in self.claims if not claim.limits.paused)]
        if name == "delay":
            values = self._delays(in_force)
            held_to = max(value for _, value in values)
        else:
            values = [(limits.job, limits.per_host) for limits in in_force]
            held_to = min(value for _, value in values)
        if held_to == getattr(own, name):
            return None
        return held_to, sorted({cause for cause, value in values if value == held_to})

    def explain(self, now: float) -> str:
        """What the host is waiting for."""
        if now < self.rest_until:
            return f"resting for {self.rest_until - now:.0f} s: {self.rest_reason}"
        if self.transfers >= self.per_host:
            return f"{self.transfers} of {self.per_host} transfers in flight"
        if now < self.opens_at:
            delays = self._delays(self._limits_in_force())
            causes = ", ".join(sorted({cause for cause, delay in delays if delay == self.delay}))
            return f"{self.opens_at - now:.1f} s of a {self.delay:g} s delay, set by {causes}"
        return "ready"

    def _limits_in_force(self) -> list[Limits]:
        """If every job is paused, theirs stay, so that the host's delay is not forgotten."""
        every = [claim.limits for claim in self.claims]
        return [limits for limits in every if not limits.paused] or every

    def _delays(self, in_force: list[Limits]) -> list[tuple[str, float]]:
        """Each delay that these jobs ask for, after its cause."""
        delays = [(limits.job, limits.delay) for limits in in_force]
        if self._floors:
            jobs = {limits.job for limits in in_force}
            delays += [
                (source, delay) for (job, source), delay in self._floors.items() if job in jobs
            ]
        return delays

    def _room(self) -> int:
        room = self.per_host - self.transfers
        return min(room, 1 - self._unsent) if self.delay else room

    def _changed(self, now: float) -> None:
        self._last_change = now
        self._wake()
        for watcher in self._watchers:
            watcher.freed(self)

    def _wake(self) -> None:
        for claim in self._direct_line[:1] + self._line:
            claim.wake()


def slowed_by(hosts: Iterable[Host], limits: Limits) -> list[str]:
    """The jobs and other causes that keep a job slower than its own limits would."""
    causes: set[str] = set()
    for host in () if limits.paused else hosts:
        # Under a longer delay, fewer transfers at once are seldom what holds the job back.
        if held := host.overrules(limits, "delay") or host.overrules(limits, "per_host"):
            causes.update(held[1])
            if len(causes) >= _CAUSES_SHOWN:
                break
    return sorted(causes)


def unmet_limits(hosts: Iterable[Host], limits: Limits, names: Iterable[str]) -> list[str]:
    """Sentences on the hosts where the named limits of a job are overruled by stricter ones."""
    names = [name for name in names if name in ("delay", "per_host")]
    sentences = (
        f"{host.name} is held to {name} = {held[0]:g} by {', '.join(held[1])}"
        for host in hosts
        for name in names
        if (held := host.overrules(limits, name))
    )
    return list(islice(sentences, _CAUSES_SHOWN))


class Politeness:
    """The hosts that the jobs of one process are using."""

    def __init__(self, reactor: Reactor) -> None:
        self._reactor = reactor
        self._hosts: dict[str, Host] = {}
        self._sweep_at = _HOSTS_KEPT
        self._watchers: list[Watcher] = []

    def watch(self, watcher: Watcher) -> None:
        self._watchers.append(watcher)

    def unwatch(self, watcher: Watcher) -> None:
        if watcher in self._watchers:
            self._watchers.remove(watcher)

    def host(self, name: str) -> Host:
        if name not in self._hosts:
            if len(self._hosts) >= self._sweep_at:
                self._forget_unused()
            self._hosts[name] = Host(name, self._watchers)
        return self._hosts[name]

    def resting(self) -> list[str]:
        now = self._reactor.seconds()
        return [name for name, host in self._hosts.items() if host.rest_until > now]

    def set_paused(self, limits: Limits, paused: bool) -> None:
        if limits.paused != paused:
            limits.paused = paused
            for host in list(self._hosts.values()):
                if any(claim.limits is limits for claim in host.claims):
                    host.reconsider()

    def _forget_unused(self) -> None:
        now = self._reactor.seconds()
        self._hosts = {
            name: host for name, host in self._hosts.items() if host.claims or host.opens_at > now
        }
        self._sweep_at = max(_HOSTS_KEPT, 2 * len(self._hosts))
