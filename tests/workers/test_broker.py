"""The host broker and real engines on the fake clock, joined by channels that can be held up."""

import random
from itertools import pairwise

import pytest

from crawld.engine.runtime import Runtime
from crawld.hosts.broker import LEASE_SECONDS, HostBroker
from crawld.hosts.state import Politeness
from crawld.util.channel import LocalChannel
from tests.support.site import Reply, page


class Wire(LocalChannel):
    """Counts its messages, and keeps them back while it is held."""

    is_held = False

    def __init__(self, reactor, receiver):
        super().__init__(reactor, receiver)
        self.names = []

    def send(self, name, *arguments):
        self.names.append(name)
        super().send(name, *arguments)

    def _deliver(self):
        if self.is_held:
            self._reactor.callLater(0.05, self._deliver)
        else:
            super()._deliver()


class Workers:
    def __init__(self, sim):
        self.sim = sim
        self.broker = HostBroker(sim.clock, Politeness(sim.clock), may_lease=True)
        self.wires = {}

    def start(self, name, http):
        sim = self.sim
        sim.runtime = Runtime(sim.clock, is_shared=True)
        leases = sim.runtime.leases

        def connect(client):
            up, down = self.wires[name] = Wire(sim.clock, client), Wire(sim.clock, leases)
            leases.connect(up)
            return down

        self.broker.accept(connect)
        start = f'start = "http://site.test/{name}{{1..5000}}"'
        return sim.start(f"{start}\n[http]\nrobots = false\n{http}", name=name)

    def hold(self, name, is_held=True):
        for wire in self.wires[name]:
            wire.is_held = is_held

    def jobs_fetching_in(self, seconds):
        before = len(self.sim.fetches)
        self.sim.advance(seconds)
        return [fetch.job for fetch in self.sim.fetches[before:]]

    def shortest_gap(self):
        return round(min(b.time - a.time for a, b in pairwise(self.sim.fetches)), 3)


@pytest.fixture
def workers(sim):
    sim.pages = {"*": page("x")}
    return Workers(sim)


def test_a_job_that_has_a_host_to_itself_asks_nothing_for_each_page(workers):
    workers.start("a", "delay = 0.01")
    workers.sim.advance(1)
    up, _ = workers.wires["a"]
    up.names.clear()
    assert len(workers.jobs_fetching_in(3)) > 250
    assert set(up.names) == {"renew"}


def test_jobs_share_a_host_evenly_and_use_all_that_its_delay_allows(workers):
    workers.start("a", "delay = 1")
    workers.sim.advance(5)
    workers.start("b", "delay = 0")
    workers.start("c", "delay = 0.5")
    jobs = workers.jobs_fetching_in(60)
    assert all(18 <= jobs.count(name) <= 21 for name in "abc")
    assert workers.shortest_gap() >= 1


def test_per_host_holds_for_all_jobs_together(workers):
    workers.sim.pages = {"*": Reply(page("x"), delay=1)}
    for name in "abc":
        workers.start(name, "delay = 0\nper_host = 4")
    assert len(workers.jobs_fetching_in(20)) > 60
    times = [fetch.time for fetch in workers.sim.fetches]
    assert all(fifth - first > 0.999 for first, fifth in zip(times, times[4:], strict=False))


def test_a_silent_job_loses_its_lease_unaided_and_fetches_nothing_meanwhile(workers):
    workers.start("a", "delay = 0.2")
    workers.sim.advance(3)
    workers.hold("a")
    workers.start("b", "delay = 0")
    workers.sim.advance(LEASE_SECONDS)
    assert workers.jobs_fetching_in(10).count("b") in range(47, 51)
    assert set(workers.jobs_fetching_in(5)) == {"b"}
    workers.hold("a", False)
    assert set(workers.jobs_fetching_in(5)) == {"a", "b"}
    assert workers.shortest_gap() >= 0.2


def test_a_rest_that_one_job_is_asked_for_holds_for_the_other(workers):
    sim = workers.sim
    sim.pages["/a3"] = Reply(status=429, headers={"Retry-After": "100"})
    workers.start("a", "delay = 1")
    workers.start("b", "delay = 1")
    sim.until(lambda: "/a3" in sim.paths)
    del sim.pages["/a3"]
    assert workers.jobs_fetching_in(99) == []
    assert set(workers.jobs_fetching_in(30)) == {"a", "b"}


@pytest.mark.parametrize("seed", range(5))
def test_no_order_of_holds_and_pauses_breaks_the_delay_or_strands_a_job(workers, seed):
    draw = random.Random(seed)
    crawlers = {name: workers.start(name, "delay = 0.3") for name in "abc"}
    for _ in range(120):
        name = draw.choice("abc")
        if draw.random() < 0.6:
            workers.hold(name, draw.random() < 0.4)
        elif draw.random() < 0.5:
            crawlers[name].engine.pause()
        else:
            crawlers[name].engine.unpause()
        workers.sim.advance(draw.expovariate(1))
    for name, crawler in crawlers.items():
        workers.hold(name, False)
        crawler.engine.unpause()
    assert set(workers.jobs_fetching_in(10)) == set("abc")
    assert workers.shortest_gap() >= 0.3
