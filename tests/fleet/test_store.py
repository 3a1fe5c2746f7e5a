"""What the PostgreSQL store promises beyond the contract: several nodes on one run."""

import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from crawld.exceptions import ConfigError, StoreError, StoreUnavailable
from crawld.fleet.postgres import runs
from crawld.fleet.postgres.address import Address
from crawld.fleet.postgres.connection import Connection
from crawld.fleet.postgres.cursors import CursorRow
from crawld.fleet.postgres.leases import Lessee, Pace, Turn
from crawld.fleet.postgres.schema import Database
from crawld.fleet.postgres.store import PostgresStore
from crawld.fleet.sharing import Closing, LeaseLost, NodeReport
from crawld.store.records import Batch, Item
from tests.support.facts import offer, result_of
from tests.support.postgres import PASSWORD, query

ANY_PACE = Pace()


class Member:
    def __init__(self, database, directory, lease=600):
        self.database = database
        self.address = Address(database, lease)
        self.node = Lessee(self.address, directory.name, secrets.token_hex(8))
        self.renew()
        self.store = PostgresStore(self.address, directory / "job", self.node)
        self.store.open(0)
        self.run = self.store.begin(1, 1)

    def renew(self, *wanted, pace=ANY_PACE, **returned):
        return self.node.renew(["job"], dict.fromkeys(wanted, pace), returned)

    def commit(self, report=None, **parts):
        self.receipt, self.update = self.store.exchange(
            Batch(self.run, 1, 1, **parts), report or NodeReport()
        )
        stats = self.run.stats
        added = {key: stats.get(key, 0) + count for key, count in self.receipt.counts.items()}
        self.run = replace(self.run, stats=stats | added)
        return self.receipt

    @property
    def hosts(self):
        return list(self.store.hosts(100, []))

    def expire(self):
        query(self.database, f"UPDATE crawld.nodes SET expires = 1 WHERE id = '{self.node.id}'")


@pytest.fixture
def member(database, tmp_path):
    members = []

    def join(**options):
        members.append(Member(database, tmp_path / str(len(members)), **options))
        return members[-1]

    yield join
    for one in members:
        one.store.close()
        one.node.close()


def bury_the_silent(database):
    """By a node whose lease is shorter than the time for which the database has been up."""
    lessee = Lessee(Address(database, 0.001), "sexton", "sexton")
    lessee._db.address = Address(database, 600)
    lessee.renew([], [], {})
    lessee.leave({})
    lessee.close()


def test_nodes_that_start_together_make_one_schema_and_one_run(database, tmp_path):
    with ThreadPoolExecutor(6) as pool:
        members = list(pool.map(lambda n: Member(database, tmp_path / str(n)), range(6)))
    assert {one.run.number for one in members} == {1}
    for one in members:
        one.commit()
    assert sum(one.update.is_leader for one in members) == 1
    assert query(database, "SELECT version FROM crawld.format") == [(2,)]
    for one in members:
        one.store.close()
        one.node.close()


def test_a_newer_format_is_refused_untouched(member, database, tmp_path):
    member()
    query(database, "UPDATE crawld.format SET version = 3")
    with pytest.raises(StoreError, match="has format 3, and this crawld reads up to 2"):
        PostgresStore(Address(database, 30), tmp_path / "other").last_run()
    assert query(database, "SELECT 1 FROM pg_namespace WHERE nspname LIKE 'crawld_other%'") == []


def test_a_database_that_cannot_hold_every_script_is_refused(cluster, database, tmp_path):
    latin = cluster.new_database("ENCODING LATIN1 TEMPLATE template0")
    with pytest.raises(StoreError, match="has the encoding LATIN1, and needs UTF8"):
        PostgresStore(Address(latin, 30), tmp_path / "job").last_run()


@pytest.mark.parametrize(
    "url",
    [
        "mysql://user:hunter2@127.0.0.1/db",
        "postgresql://user:hun@ter2@127.0.0.1/db",
        "postgresql://user:hun/ter2@127.0.0.1/db",
        "postgresql://user:hun%ter2@127.0.0.1/db",
        "postgresql://user:hunter2@[::1/db",
        "postgresql://user:hunter2",
        "postgresql://user:hunter2@db..invalid/db",
        "",
    ],
)
def test_a_malformed_url_is_refused_without_showing_any_of_it(url):
    with pytest.raises(ConfigError, match="is not a PostgreSQL URL") as raised:
        Address(url, 30)
    assert "ter2" not in str(raised.value)


def test_a_wrong_password_is_one_line_that_does_not_show_it(cluster, database):
    with pytest.raises(StoreUnavailable) as raised:
        Lessee(Address(database.replace(PASSWORD, "hunter2"), 30), "node", "id").renew([], [], {})
    assert str(raised.value) == (
        f"cannot use the fleet's database at 127.0.0.1:{cluster.port}: "
        'password authentication failed for user "crawld"'
    )


def test_hosts_spread_to_a_node_that_joins_and_return_from_one_that_is_buried(member, database):
    first = member()
    first.commit(candidates=[offer(name, host=name) for name in "abcd"])
    second = member()
    second.commit()
    assert (first.hosts, second.hosts) == (list("abcd"), [])
    first.commit()
    assert first.receipt.surplus_hosts == ["c", "d"]
    first.commit(released_hosts=["c", "d"])
    assert second.commit().ready == {"c": 0, "d": 0}
    assert first.store.take(list("abcd"), 9, []) == first.store.take(["a", "b"], 9, [])
    first.expire()
    bury_the_silent(database)
    second.commit()
    assert (second.hosts, second.update.is_leader) == (list("abcd"), True)


def test_a_node_that_lost_its_lease_commits_nothing(member, database):
    first, second = member(), member()
    first.commit(candidates=[offer("a")])
    (row,) = first.store.take(["one"], 1, [])
    page = {
        "results": [result_of(row, items=[Item(b"{}")])],
        "candidates": [offer("b")],
        "shelves": {("cookies", "one"): "[]"},
    }
    first.run.stats["page_count"] = 1
    first.expire()
    with pytest.raises(StoreUnavailable, match="not yet renewed"):
        first.commit(**page)
    bury_the_silent(database)
    for attempt in (lambda: first.commit(**page), first.renew):
        with pytest.raises(LeaseLost):
            attempt()
    assert second.commit().queued == 1
    assert second.run.stats == {"scheduler/enqueued": 1}
    assert second.store.take(["one"], 9, []) == [row]
    assert second.store.read(1, "items.jsonl", 0, 99) == b""
    assert second.store.shelf_value("cookies", "one") is None


def test_a_lease_may_be_longer_than_any_timeout_of_the_database(member):
    assert member(lease=10**8).commit(candidates=[offer("a")]).queued == 1


def test_a_page_of_another_nodes_host_is_not_committed(member):
    first, second = member(), member()
    first.commit(candidates=[offer("a")])
    with pytest.raises(LeaseLost):
        second.commit(results=[result_of(*first.store.take(["one"], 1, []))])


def test_nobody_is_buried_within_a_lease_of_the_databases_start(member):
    first, second = member(), member()
    first.expire()
    second.renew()
    first.renew()
    assert first.commit(candidates=[offer("a")]).queued == 1


def test_a_commit_whose_answer_was_lost_is_applied_once(member, monkeypatch):
    node = member()
    node.commit(candidates=[offer("a")])
    page = {
        "results": [result_of(*node.store.take(["one"], 1, []), items=[Item(b"{}")])],
        "candidates": [offer("b", unfiltered=True)],
    }
    node.run.stats["page_count"] = 1
    execute = Connection.execute

    def lose_the_answer(db, statement, *parameters):
        rows = execute(db, statement, *parameters)
        if statement == "COMMIT":
            raise StoreUnavailable("connection lost")
        return rows

    with monkeypatch.context() as patch, pytest.raises(StoreUnavailable):
        patch.setattr(Connection, "execute", lose_the_answer)
        node.commit(**page)
    receipt = node.commit(**page)
    assert (receipt.verdicts, receipt.lines, receipt.ready) == (["queued"], [b"{}"], {"one": 0})
    node.commit()
    totals = {"scheduler/enqueued": 2, "page_count": 1, "item_scraped_count": 1}
    assert node.run.stats == node.store.last_run().stats == totals
    assert node.store.read(1, "items.jsonl", 0, 99) == b"{}\n"
    assert len(node.store.peek(9)) == 1


def test_a_node_that_freezes_in_a_transaction_does_not_block_the_others(member, database):
    other = member()
    stuck = Database(Address(database, lease=1), "job")
    with pytest.raises(StoreUnavailable), stuck.transaction():
        runs.lock(stuck)
        stuck.send()
        assert other.commit(candidates=[offer("a")]).queued == 1


def test_stats_notes_and_shelves_are_shared(member):
    first, second = member(), member()
    report = NodeReport(gauges={"deepest": "max", "label": "set"})
    first.run.stats.update(pages=3, deepest=7, label=1)
    first.run.notes["start"] = {"drawn": 5}
    first.commit(report, shelves={("cookies", "one"): "[]"})
    second.run.stats.update(pages=4, deepest=2, label=2)
    second.run.notes["start"] = {"some_worked": True}
    second.commit(report)
    assert second.receipt.changed_shelves == [("cookies", "one")]
    assert second.update.run.stats == {"pages": 7, "deepest": 7, "label": 2}
    assert second.update.run.notes == {"start": {"drawn": 5, "some_worked": True}}
    first.commit(report)
    assert (first.run.stats["pages"], first.receipt.changed_shelves) == (7, [])


def test_the_firmest_call_for_the_end_is_heard_by_all(member):
    first, second = member(), member()
    second.commit(NodeReport(closing=Closing(False, "failed", "no login")))
    first.commit(NodeReport(closing=Closing(False, "finished", None)))
    assert (first.update.closing, first.update.all_drained) == (
        (False, "failed", "no login"),
        False,
    )
    second.commit(NodeReport(closing=Closing(True, "cancelled", None), drained=True))
    first.commit()
    assert (first.update.closing.cancelled, first.update.all_drained) == (True, True)


def test_a_lease_goes_to_those_who_wait_in_order_with_its_next_start(member):
    first, second, third = member(), member(), member()
    assert list(first.renew("one").granted) == ["one"]
    assert second.renew("one", pace=Pace(1, 2)).granted == {}
    assert third.renew("one", pace=Pace(3, 4)).granted == {}
    assert first.renew().contested == {"one": Pace(3, 2)}
    began = time.monotonic()
    first.renew(one=Turn(last_start=-5, opens=500, pace=Pace(5, 6)))
    assert first.renew("one").granted == third.renew("one").granted == {}
    turn = second.renew("one").granted["one"]
    took = time.monotonic() - began + 0.1
    assert -5 - took < turn.last_start <= -5
    assert 500 - took < turn.opens <= 500
    assert turn.pace == (5, 6)


def test_only_one_node_at_a_time_moves_an_outputs_cursor(member, database):
    first, second = member(), member()
    ours, theirs = (CursorRow(first.address, "job", "output") for _ in range(2))
    assert ours.acquire(first.node.id, 1)
    assert not theirs.acquire(second.node.id, 1)
    ours.write(b"\0one")
    first.expire()
    bury_the_silent(database)
    assert not theirs.acquire(second.node.id, 0), "it has not heard of the latest run"
    assert theirs.acquire(second.node.id, 1)
    with pytest.raises(LeaseLost):
        ours.write(b"two")
    assert theirs.read() == b"\0one"
    ours.close()
    theirs.close()
