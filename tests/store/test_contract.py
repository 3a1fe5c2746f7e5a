"""What both stores promise the engine and the history commands."""

import re
import secrets
from collections import Counter
from contextlib import closing
from dataclasses import replace
from math import inf

import orjson
import pytest

from crawld.exceptions import JobLocked
from crawld.fleet.postgres.address import Address
from crawld.fleet.postgres.leases import Lessee
from crawld.fleet.postgres.maintenance import PostgresMaintenance
from crawld.store.records import NEXT_RUN, Batch, Candidate, Fill, Item, Result, Review
from crawld.store.sqlite.maintenance import SqliteMaintenance
from tests.support.facts import fingerprint, offer, result_of
from tests.support.postgres import Postgres


@pytest.fixture(scope="module")
def address():
    with Postgres() as cluster:
        yield Address(cluster.url(), lease=600)


class Job:
    """A store, driven as an engine would."""

    def __init__(self, make):
        self.make = make
        self.store = None
        self.now = 1000.0

    def open(self, fresh=False, changes=False):
        self.close()
        self.store = self.make(changes)
        self.store.open(self.now)
        self.run = self.store.begin(self.now, self.now, "fresh" if fresh else "usual")
        self.commit()
        return self.run

    def commit(self, **parts):
        receipt = self.store.commit(Batch(self.run, self.now, self.now, **parts))
        stats = self.run.stats
        added = {key: stats.get(key, 0) + count for key, count in receipt.counts.items() if count}
        self.run = replace(self.run, stats=stats | added, queued=receipt.queued)
        return receipt

    def offer(self, *names, **options):
        return self.commit(candidates=[offer(name, **options) for name in names]).verdicts

    def ready(self):
        rows = self.store.take(list(self.store.hosts(100, [])), 100, [])
        return {orjson.loads(row.request)["url"]: row for row in rows}

    def visit(self, name, outcome="done", **details):
        self.offer(name, stale_before=inf)
        return self.commit(results=[result_of(self.ready()[name], outcome, **details)])

    def review(self, *, whole):
        """The changes that the end of a run brings."""
        steps = (Review(step, whole=whole) for step in ("pages", "readings", "gone"))
        return sorted(one for step in steps for one in changes_in(self.commit(review=step)))

    def end(self, status="finished"):
        self.run = replace(self.run, status=status, ended=self.now)
        self.commit()
        self.now += 10

    def next_run(self, **options):
        self.end()
        return self.open(**options)

    def close(self):
        if self.store:
            self.store.close()

    def at_rest(self):
        self.close()
        return closing(self.make(False))


@pytest.fixture(params=["sqlite", "postgres"])
def job(request, tmp_path):
    directory = tmp_path / f"书 {tmp_path.name}"
    if request.param == "sqlite":
        job = Job(lambda changes: SqliteMaintenance(directory, track_changes=changes))
    else:
        address = request.getfixturevalue("address")
        node = Lessee(address, "node", secrets.token_hex(8))
        node.renew([], [], {})
        node.close()

        def make(changes):
            return PostgresMaintenance(address, directory, node, track_changes=changes)

        job = Job(make)
    job.open()
    yield job
    job.close()


def item(identity, value=1, movable=True):
    line = orjson.dumps({"id": identity, "value": value})
    return Item(line, identity, str(value), movable)


def changes_in(receipt):
    items = [orjson.loads(line) for line in (*receipt.lines, *receipt.late) if line]
    return sorted((one["id"], one["_change"]) for one in items)


def test_a_request_is_queued_once_in_a_run(job):
    assert job.offer("a", "b", "a") == ["queued", "queued", "duplicate"]
    job.commit(results=[result_of(job.ready()["a"])])
    assert job.offer("a", "b") == ["duplicate", "duplicate"]
    assert job.offer("a", unfiltered=True) == ["queued"]
    assert job.run.queued == 2
    assert job.store.last_run().stats == {"scheduler/enqueued": 3, "dupefilter/filtered": 3}


def test_each_host_gives_its_best_and_then_its_oldest_requests(job):
    job.offer("a", "b", "c")
    assert job.commit(candidates=[offer("d", priority=5), offer("e", host="two")]).ready == {
        "one": 5,
        "two": 0,
    }
    assert list(job.store.hosts(10, [])) == ["one", "two"]
    assert list(job.store.hosts(1, ["one"])) == ["two"]
    rows = job.ready()
    assert set(job.store.take(["one", "two"], 2, [])) == {rows[name] for name in "dae"}
    assert set(job.store.take(["one"], 2, [rows["d"].id])) == {rows["a"], rows["b"]}
    assert job.store.peek(2) == [rows["a"].request, rows["b"].request]


def test_an_unfinished_run_is_continued_with_what_was_taken_but_not_done(job):
    job.offer("a", "b")
    job.run.notes["start"], job.run.stats["mine"] = {"drawn": 2}, 7
    job.commit(results=[result_of(job.ready()["a"])])
    run = job.open()
    assert (run.number, run.queued, run.stats["mine"]) == (1, 1, 7)
    assert run.notes == {"start": {"drawn": 2}}
    assert list(job.ready()) == ["b"]


def test_a_request_waits_for_its_time_or_for_the_next_run(job):
    receipt = job.commit(candidates=[offer("soon", due=1005), offer("late", due=NEXT_RUN)])
    assert (receipt.next_due, receipt.ready, job.ready()) == (1005, {}, {})
    job.now = 1005
    receipt = job.commit()
    assert (receipt.next_due, receipt.ready, list(job.ready())) == (None, {"one": 0}, ["soon"])
    assert job.next_run().queued == 2
    assert sorted(job.ready()) == ["late", "soon"]


def test_a_rest_outlives_the_process(job):
    job.commit(candidates=[offer("a")], rests={"one": 1500})
    job.open()
    assert job.store.hosts(10, []) == {"one": 1500}


def test_a_later_run_skips_what_is_done_unless_it_is_stale_or_fresh(job):
    for name in "abc":
        job.visit(name, validators="etag", links="packed", fields_hash="old")
    job.next_run()
    assert job.offer("a", "a", fields_hash="old") == ["skipped", "duplicate"]
    assert job.offer("b", fields_hash="old", stale_before=1001) == ["queued"]
    assert job.offer("c", fields_hash="new") == ["queued"]
    assert job.ready()["b"].validators == "etag"
    assert (job.store.links(fingerprint("b")), job.store.links(fingerprint("z"))) == (
        "packed",
        None,
    )
    run = job.open(fresh=True)
    assert (run.number, run.queued, job.ready()) == (3, 0, {})
    assert job.offer("a", "b", fields_hash="old") == ["queued", "queued"]


def test_cancelling_drops_the_queue(job):
    job.offer("a", "b")
    job.end("cancelled")
    assert (job.open().queued, job.ready()) == (0, {})
    assert job.offer("a") == ["queued"]


def test_a_failed_page_is_listed_and_tried_in_the_next_run(job):
    again = orjson.dumps({"url": "http://one/", "meta": {"retry_times": 3, "nul": "\0"}}).decode()
    job.visit("a", "failed", status=500, cause="HTTP 500", attempts=4, referrer="r", request=again)
    assert list(job.store.failures()) == [("a", "page", "HTTP 500", 500, 4, "r", 1)]
    assert job.commit(retry_failed=True).queued == 0
    job.next_run()
    receipt = job.commit(retry_failed=True)
    assert (receipt.queued, receipt.ready, list(job.ready())) == (1, {"one": 0}, ["http://one/"])


def test_items_are_read_back_as_whole_lines(job):
    lines = [orjson.dumps({"n": n, "text": "书 ' \\ %s :run \0"}) + b"\n" for n in range(6)]
    job.visit("a", items=[Item(line[:-1]) for line in lines[:4]])
    job.commit(items=[Item(line[:-1]) for line in lines[4:]])
    size = len(lines[0])
    assert job.store.read(1, "items.jsonl", 0, 10**6) == b"".join(lines)
    assert job.store.read(1, "items.jsonl", size, 1) == lines[1]
    assert job.store.read(1, "items.jsonl", 2 * size, size) == lines[2]
    assert job.store.read(1, "items.jsonl", 3 * size, size + 1) == lines[3] + lines[4]
    assert job.store.read(1, "items.jsonl", 6 * size, 100) == b""
    assert job.store.read(2, "items.jsonl", 0, 100) == b""
    assert job.store.last_run().stats["item_scraped_count"] == 6


def test_the_files_of_a_run_are_written(job):
    job.commit(lines={"crawl.log": [b"one\n"]}, files={"job.toml": b"x"}, publish_stats=True)
    job.commit(lines={"crawl.log": [b"two\n"]})
    latest = job.store.directory / "latest"
    assert job.store.read(1, "crawl.log", 0, 100) == b"one\ntwo\n"
    assert (latest / "job.toml").read_bytes() == b"x"
    assert orjson.loads((latest / "stats.json").read_bytes())["run_status"] == "running"


def test_a_redirect_is_evidence_only_if_it_ends_well(job):
    job.open(changes=True)
    for name in ("moved", "banned", "missing"):
        job.visit(name, items=[Item(item(name).line, name, "digest")], leads=False)
    job.next_run(changes=True)
    job.visit("missing", "failed", status=410)
    assert job.review(whole=False) == [("missing", "gone")]
    for name, target in [("moved", "hop"), ("hop", "home"), ("banned", "captcha")]:
        job.visit(name, target=fingerprint(target))
    job.visit("home", status=200)
    job.visit("captcha", "ignored")
    assert job.review(whole=True) == [("moved", "gone")]


def test_items_are_new_changed_or_gone(job):
    job.open(changes=True)
    first = job.visit("a", items=[item("x"), item("y"), item("z"), item("x")], leads=False)
    assert changes_in(first) == [("x", "new"), ("y", "new"), ("z", "new")]
    job.visit("missing", items=[item("m")], leads=False)
    job.visit("broken", items=[item("b")], leads=False)
    job.next_run(changes=True)
    assert changes_in(job.visit("a", items=[item("x"), item("y", 2)])) == [("y", "changed")]
    job.visit("missing", "failed", status=404)
    assert job.review(whole=False) == []  # the rows of a list move about
    job.visit("broken", "failed", status=500)
    assert job.review(whole=True) == []  # m and z may be on the broken page
    job.next_run(changes=True)
    job.visit("a", items=[item("x"), item("y", 2)])
    assert job.review(whole=True) == [("b", "gone"), ("m", "gone"), ("z", "gone")]
    assert sorted(orjson.loads(line)["id"] for line in job.store.current_items()) == ["x", "y"]


def test_the_tally_counts_the_items_of_skipped_pages(job):
    job.visit("a", items=[Item(b"{}")] * 3, filled={"价格": 2}, leads=False)
    job.visit("unlinked", items=[Item(b"{}")], leads=False)
    job.next_run()
    assert job.offer("a") == ["skipped"]
    job.visit("b", items=[Item(b"{}")], filled={"价格": 1})
    tally = job.store.tally(job.run, 1)
    assert tally.site == {"page": Fill(4, Counter({"价格": 3}))}
    assert tally.recent == {"page": Fill(1, Counter({"价格": 1}))}


def test_shelves_keep_values_across_runs(job):
    long_key = "".join(fingerprint(str(n)) for n in range(500))
    job.commit(shelves={("s", "kept"): "1", ("s", "dropped"): "2", ("t", long_key): "3"})
    job.commit(shelves={("s", "dropped"): None})
    job.next_run()
    keys = [("s", "kept"), ("s", "dropped"), ("t", long_key), ("t", "kept")]
    assert [job.store.shelf_value(*key) for key in keys] == ["1", None, "3", None]


def test_odd_text_from_a_site_does_not_spoil_a_batch(job):
    host = "".join(fingerprint(str(n)) for n in range(200))
    job.commit(candidates=[Candidate("f" * 40, "u", host, "page", '{"url":"u"}')])
    row = job.ready()["u"]
    job.commit(results=[Result(row.id, row.fingerprint, "u", "page", "failed", cause="'\\u0000\0")])
    (failure,) = job.store.failures()
    assert failure.cause.startswith("'\\u0000")
    assert job.run.queued == 0


def test_retry_forget_and_import_need_the_job_at_rest(job):
    job.visit("kept")
    job.visit("old/1")
    job.visit("bad", "failed", cause="no", request='{"url":"bad","host":"one"}')
    with closing(job.make(False)) as other, pytest.raises(JobLocked):
        other.retry()
    job.end()
    with job.at_rest() as store:
        assert store.retry() == 1
        assert store.forget(re.compile("old|bad")) == 1
        assert store.import_seen([fingerprint(n) for n in ("kept", "new", "new")]) == (2, 1)
    assert job.open().queued == 1
    assert job.offer("kept", "old/1", "new", "bad") == ["skipped", "queued", "skipped", "duplicate"]
    with job.at_rest() as store:
        assert store.forget(None) == 2


def test_old_runs_can_be_removed(job):
    job.commit(items=[Item(b"{}")])
    job.next_run()
    with job.at_rest() as store:
        assert store.run_numbers() == [1, 2]
        store.remove_run(1)
        assert store.run_numbers() == [run.number for run in store.runs()] == [2]
        assert store.read(1, "items.jsonl", 0, 100) == b""
