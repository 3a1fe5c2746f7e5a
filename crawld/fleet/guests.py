"""The limits of jobs on other nodes, which hold here too while they share a host with this one."""

from crawld.fleet.postgres.leases import Pace
from crawld.hosts.state import Claim, Limits, Politeness

_NAME = "a job on another node"


class RemoteHostLimits:
    def __init__(self, politeness: Politeness) -> None:
        self._politeness = politeness
        self._claims: dict[str, Claim] = {}
        self._until: dict[str, float] = {}

    def own_pace(self, name: str) -> Pace:
        """The strictest limits of this node's jobs on a host, paused ones apart."""
        guest = self._claims.get(name)
        claims = self._politeness.host(name).claims
        own = [claim.limits for claim in claims if claim is not guest and not claim.limits.paused]
        if not own:
            return Pace()
        return Pace(max(one.delay for one in own), min(one.per_host for one in own))

    def admit(self, name: str, pace: Pace, until: float) -> None:
        own = self.own_pace(name)
        if pace.delay <= own.delay and pace.per_host >= own.per_host:
            return
        host = self._politeness.host(name)
        if name not in self._claims:
            self._claims[name] = Claim(Limits(_NAME, *pace, concurrency=1), lambda: None)
            host.join(self._claims[name])
        limits = self._claims[name].limits
        limits.delay, limits.per_host = pace
        host.reconsider()
        self._until[name] = max(until, self._until.get(name, until))

    def expire(self, now: float) -> None:
        for name in [name for name, until in self._until.items() if until <= now]:
            del self._until[name]
            self._politeness.host(name).leave(self._claims.pop(name))
