"""What the embedded store does with its files, whatever has happened to them."""

import sqlite3

import pytest

from crawld.exceptions import StoreError
from crawld.store.records import Batch, Item
from crawld.store.sqlite.store import SqliteStore


class Job:
    def __init__(self, directory):
        self.directory = directory
        self.items = directory / "runs/000001/items.jsonl"
        self.database = directory / "state.db"
        self.store = SqliteStore(directory)

    def open(self):
        self.store.open(1)
        self.run = self.store.begin(1, 1)

    def add(self, *names):
        return self.store.commit(Batch(self.run, 1, 1, items=[Item(n.encode()) for n in names]))

    def crash(self):
        self.store._journal.close()
        self.store.close()


@pytest.fixture
def job(tmp_path, monkeypatch):
    """It has synced "one", and written "two" and "three"."""
    monkeypatch.setattr("crawld.store.journal.SYNC_SECONDS", 1000)
    job = Job(tmp_path)
    job.open()
    job.add("one")
    job.store.close()
    job.open()
    job.add("two", "three")
    yield job
    job.store.close()


@pytest.mark.parametrize("left", ["", "tw", "two\n", "two\nthree\n", "\0\0\0\0three\n"])
def test_recovery_finishes_an_append(job, left):
    job.crash()
    job.items.write_text("one\n" + left)
    job.open()
    assert job.add("four").warnings == []
    assert job.items.read_text() == "one\ntwo\nthree\nfour\n"


@pytest.mark.parametrize("at_rest", [True, False])
@pytest.mark.parametrize(("left", "then"), [("", ""), ("on", "on\n"), (None, "")])
def test_a_file_that_something_else_has_shortened_is_reported_not_refilled(
    job, at_rest, left, then
):
    if at_rest:
        job.store.close()
    job.items.unlink() if left is None else job.items.write_text(left)
    if at_rest:
        job.open()
    [warning] = job.add("four").warnings
    assert "items.jsonl was shortened by something else" in warning
    job.crash()
    job.open()
    assert job.items.read_text() == then + "four\n"


def test_a_newer_format_is_refused_untouched(job):
    job.store.close()
    with sqlite3.connect(job.database) as db:
        db.execute("PRAGMA user_version = 3")
    db.close()
    before = {path: path.read_bytes() for path in job.directory.rglob("*") if path.is_file()}
    with pytest.raises(StoreError, match="has format 3, and this crawld reads up to 2"):
        job.open()
    job.store.close()
    assert {p: p.read_bytes() for p in job.directory.rglob("*") if p.is_file()} == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"not a database" * 100,
        lambda content: content[:5000],
        lambda content: content[:8192] + b"\xff" * (len(content) - 8192),
    ],
    ids=["overwritten", "cut short", "garbled"],
)
def test_a_damaged_database_is_named_and_nothing_is_deleted(job, damage):
    job.store.close()
    damaged = damage(job.database.read_bytes())
    job.database.write_bytes(damaged)
    with pytest.raises(StoreError, match=r"state\.db is damaged .* Nothing was deleted"):
        job.open()
    job.store.close()
    assert job.database.read_bytes() == damaged
    assert job.items.read_text() == "one\ntwo\nthree\n"
