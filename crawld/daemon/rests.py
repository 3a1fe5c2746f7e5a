"""`crawld wake`: ends a host's rest in every place that holds it.

Those are the broker, each open run, each job's store, and the timer of a run that has given up its
process for the rest. Any one of them would otherwise bring the rest back to all the others.
"""

from collections.abc import Callable
from contextlib import suppress

from twisted.internet.defer import Deferred, DeferredList

from crawld.daemon.context import log
from crawld.daemon.job import ManagedJob
from crawld.exceptions import CrawldError
from crawld.hosts.broker import HostBroker
from crawld.util.clock import Reactor


class Rests:
    """Finds and ends the rests of hosts, for all of a daemon's jobs."""

    def __init__(
        self, reactor: Reactor, broker: HostBroker, jobs: Callable[[], list[ManagedJob]]
    ) -> None:
        self._reactor = reactor
        self._politeness = broker.politeness
        self._jobs = jobs

    async def of(self, job: ManagedJob, host: str | None) -> list[str]:
        """The job's hosts that are resting, or this host if it is."""
        now, resting = self._reactor.seconds(), self._politeness.resting()
        await _commit(job)
        found = await job.storage.use_store(lambda store: store.resting_hosts(now, resting))
        return sorted(found) if host is None else [host] * (host in (*found, *resting))

    async def end(self, hosts: list[str], job: ManagedJob | None = None) -> None:
        """Raises CrawldError if the store of `job` cannot be changed. Others' faults are logged."""
        if job:
            await self._end_stored(job, hosts)
        others = [other for other in self._jobs() if other is not job and other.unfinished]
        await DeferredList([Deferred.fromCoroutine(self._try(other, hosts)) for other in others])
        # All in one turn: a run that went first might be refused again, and that rest must stand.
        runners = [each.runner for each in self._jobs() if each.runner.phase == "open"]
        told = [Deferred.fromCoroutine(runner.call("wake", hosts=hosts)) for runner in runners]
        for name in hosts:
            self._politeness.host(name).wake()
        for parked in [each for each in self._jobs() if each.runner.resting]:
            parked.runner.clear()  # it gives up its process again if its own hosts still rest
            parked.follow_up()
        await DeferredList(told, consumeErrors=True)  # a run may close meanwhile

    def end_soon(self, hosts: list[str]) -> None:
        """For a `wake` that was given to another daemon of the fleet."""
        Deferred.fromCoroutine(self.end(hosts))

    async def _end_stored(self, job: ManagedJob, hosts: list[str]) -> None:
        await _commit(job)
        await job.storage.use_store(lambda store: store.end_rests(hosts))

    async def _try(self, job: ManagedJob, hosts: list[str]) -> None:
        try:
            await self._end_stored(job, hosts)
        except CrawldError as error:
            log.warning("%s keeps the rests that it has stored: %s", job.name, error)


async def _commit(job: ManagedJob) -> None:
    """Has a rest that has only just begun reach the store."""
    await job.runner.settle()
    with suppress(CrawldError):  # it has no open run
        await job.runner.call("commit")
