"""The scheduler and the store's queue together, against a sorted list."""

import tempfile
from pathlib import Path
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from twisted.internet.task import Clock

from crawld.engine.scheduler import Scheduler
from crawld.hosts.state import Limits, Politeness
from crawld.store.records import Batch, Candidate, Result
from crawld.store.sqlite.store import SqliteStore

DELAY, PER_HOST = 1.0, 2
requests = st.tuples(st.sampled_from("abc"), st.integers(-1, 2), st.sampled_from([0, 0, 0, 3]))


class Scheduling(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.shallow = mock.patch("crawld.engine.scheduler.MAX_LANE_DEPTH", 2)
        self.shallow.start()
        self.directory = tempfile.TemporaryDirectory()
        self.store = SqliteStore(Path(self.directory.name))
        self.store.open(0)
        self.store._db.execute("PRAGMA synchronous = OFF")
        self.run = self.store.begin(0, 0)
        self.now, self.count = 10.0, 0
        self.waiting = []  # (host, -priority, number, due)
        self.restart()

    def teardown(self):
        self.store.close()
        self.directory.cleanup()
        self.shallow.stop()

    @rule()
    def restart(self):
        self.waiting += [entry for entry, *_ in getattr(self, "in_flight", [])]
        self.in_flight, self.last_start = [], {}
        limits = Limits("job", DELAY, PER_HOST, 100)
        self.scheduler = Scheduler(Politeness(Clock()), limits, lambda: None)

    def commit(self, candidates=(), rows=()):
        results = [Result(row.id, row.fingerprint, "", "", "done") for row in rows]
        batch = Batch(self.run, self.now, self.now, results, list(candidates))
        batch.idle_hosts = self.scheduler.release_idle(self.now)
        receipt = self.store.commit(batch)
        self.scheduler.committed(list(rows), receipt.ready, set(), self.now)
        assert receipt.queued == len(self.waiting) + len(self.in_flight)

    @rule(batch=st.lists(requests, max_size=6))
    def enqueue(self, batch):
        candidates = []
        for host, priority, wait in batch:
            self.count += 1
            due = wait and self.now + wait
            self.waiting.append((host, -priority, self.count, due))
            name = f"{self.count:040}"
            candidates.append(Candidate(name, "", host, "", name, priority, due))
        self.commit(candidates)

    @rule(seconds=st.sampled_from([0.5, 1, 40]))
    def wait(self, seconds):
        self.now += seconds
        self.commit()

    @rule(put_back=st.booleans())
    def take(self, put_back):
        if wanted := self.scheduler.wanted_hosts():
            self.scheduler.add_hosts(self.store.hosts(*wanted), wanted[0], self.now)
        if want := self.scheduler.wanted_requests():
            self.scheduler.add_requests(want, self.store.take(*want), self.now)
        allowed = [entry for entry in self.waiting if self.may_start(entry)]
        taken = self.scheduler.next(self.now)
        assert bool(taken) == bool(allowed)
        if not taken:
            return
        row, host = taken
        (entry,) = (entry for entry in allowed if entry[2] == int(row.request))
        passed_over = [other for other in allowed if other[0] == row.host and other < entry]
        assert all(due for *_, due in passed_over)
        assert entry[1] == min(other[1] for other in allowed)
        if put_back:
            host.release(self.now)
            self.scheduler.put_back(row)
        else:
            host.start(self.now, reserved=True)
            host.sent(self.now)
            self.waiting.remove(entry)
            self.in_flight.append((entry, row, host))
            self.last_start[row.host] = self.now

    def may_start(self, entry):
        host, *_, due = entry
        busy = sum(row.host == host for _, row, _ in self.in_flight)
        return due <= self.now >= self.last_start.get(host, 0) + DELAY and busy < PER_HOST

    @precondition(lambda self: self.in_flight)
    @rule(data=st.data())
    def finish(self, data):
        _, row, host = self.in_flight.pop(data.draw(st.integers(0, len(self.in_flight) - 1)))
        host.end(self.now, sent=True)
        self.commit(rows=[row])


def test_a_request_that_has_waited_lets_only_buffered_ones_go_first():
    model = Scheduling()
    model.enqueue([("a", 1, 0), ("b", 0, 3), *[("b", 0, 0)] * 4])
    model.take(put_back=False)
    order = []
    while model.waiting:
        model.wait(40)
        model.take(put_back=False)
        _, row, host = model.in_flight.pop()
        host.end(model.now, sent=True)
        model.commit(rows=[row])
        order.append(int(row.request))
    model.teardown()
    assert order == [3, 2, 4, 5, 6]


TestScheduling = Scheduling.TestCase
TestScheduling.settings = settings(settings.default, stateful_step_count=60)
