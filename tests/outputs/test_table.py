import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from crawld.outputs.sinks import sqlite as table
from crawld.outputs.sinks.base import OutputError
from tests.outputs.helpers import batch, give, query, read, sink, titles

KEYED = {"pages": {"k": {"key": "id", "fields": {"id": "b", "title": "h1"}}}}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out.sqlite"


def test_values_keep_their_types(tmp_path, path):
    item = {"zip": "007", "n": 7, "f": 1.5, "nul": "a\0b", "huge": 2**64 - 1, "list": ["甲"]}
    give(sink(tmp_path, "sqlite"), item)
    expected = item | {"huge": str(2**64 - 1), "list": '["甲"]'}
    assert {name: read(path)[0][name] for name in item} == expected


def test_hostile_names_are_only_names(tmp_path, path):
    name = 'x"; DROP TABLE kept; --'
    query(path, "CREATE TABLE kept (a)")
    fields = [name, "select", "Name", "name", "", "a\0b", "_JOB", "_key", "_extra", "?", "价格"]
    out = sink(tmp_path, "sqlite", name, table=name, mode="upsert")
    give(out, {field: n for n, field in enumerate(fields)})
    give(out, {"_url": "other", "name": "again"})
    first, second = query(path, 'SELECT * FROM "x""; DROP TABLE kept; --"')
    columns = [name, "select", "Name", "name_2", "_", "a b", "_JOB_2", "_key_2", "_extra_2", "?"]
    assert [first[column] for column in [*columns, "价格"]] == list(range(len(fields)))
    assert (second["name_2"], second["Name"], second["_job"]) == ("again", None, name)
    assert query(path, "SELECT * FROM kept") == []


def test_a_batch_that_comes_twice_is_stored_once(tmp_path, path):
    one = batch({"title": "a"})
    sink(tmp_path, "sqlite").write(one, lambda: None)
    give(sink(tmp_path, "sqlite", "other"), {"title": "b", "late": 1})
    sink(tmp_path, "sqlite").write(one, lambda: None)
    assert [(row["title"], row["late"]) for row in read(path)] == [("a", None), ("b", 1)]


def test_upsert_replaces_by_key_removes_what_is_gone_and_keeps_jobs_apart(tmp_path, path):
    ours, theirs = (sink(tmp_path, "sqlite", name, KEYED, mode="upsert") for name in "ab")
    give(ours, {"id": 1, "title": "old", "sale": True}, {"id": 2, "title": "two"})
    give(theirs, {"id": 2, "title": "theirs"})
    query(path, "ALTER TABLE items ADD COLUMN note")
    query(path, "UPDATE items SET note = 'mine' WHERE id = 1")
    gone = {"_change": "gone"}
    give(ours, {"id": 1, "title": "new"}, {"id": 2} | gone, {"id": 3}, {"id": 3} | gone)
    rows = [(row["_job"], row["title"], row["sale"], row["note"]) for row in read(path)]
    assert rows == [("a", "new", None, "mine"), ("b", "theirs", None, None)]


def test_upsert_goes_by_url_without_a_key_and_keeps_rows_that_lack_theirs(tmp_path, path):
    out = sink(tmp_path, "sqlite", job=KEYED, mode="upsert")
    give(out, {"_kind": "plain", "title": "a"}, {"title": "x"}, {"title": "y"})
    give(out, {"_kind": "plain", "title": "b"}, {"title": "x"})
    assert titles(path) == ["b", "x", "y"]


def test_a_dropped_table_is_made_again(tmp_path, path):
    out = sink(tmp_path, "sqlite", mode="upsert")
    give(out, {"title": "a"})
    query(path, "DROP TABLE items")
    give(out, {"title": "b"})
    assert titles(path) == ["b"]


def test_a_locked_database_and_a_newer_one_are_named(tmp_path, path, monkeypatch):
    monkeypatch.setattr(table, "_BUSY_SECONDS", 0)
    out = sink(tmp_path, "sqlite")
    give(out, {"title": "a"})
    with closing(sqlite3.connect(path)) as db:
        db.execute("UPDATE _crawld_parcels SET version = 2")
        with pytest.raises(OutputError, match="locked"):
            give(out, {"title": "b"})
        db.commit()
    with pytest.raises(OutputError, match="has format 2"):
        give(out, {"title": "b"})
    assert titles(path) == ["a"]


def journal_mode(path):
    return query(path, "PRAGMA journal_mode")[0]["journal_mode"]


def test_a_user_who_may_not_write_can_read_it():
    # Not under pytest's directory, which only its owner may enter.
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        give(sink(directory, "sqlite"), {"title": "a"})
        (directory / "out.sqlite").chmod(0o444)
        directory.chmod(0o555)
        script = """if True:
            import os, sqlite3
            if os.geteuid() == 0:
                os.setuid(65534)
            print(*sqlite3.connect("out.sqlite").execute("SELECT title FROM items").fetchone())"""
        assert subprocess.check_output([sys.executable, "-c", script], cwd=directory) == b"a\n"


def test_a_file_that_crawld_put_in_wal_mode_leaves_it_once(tmp_path, path, monkeypatch):
    monkeypatch.setattr(table, "_BUSY_SECONDS", 0)
    out = sink(tmp_path, "sqlite")
    give(out, {"title": "a"})
    with closing(sqlite3.connect(path)) as reader:
        reader.executescript("PRAGMA application_id = 0; PRAGMA journal_mode = WAL")
        reader.execute("SELECT * FROM items").fetchall()
        give(out, {"title": "b"})
    assert journal_mode(path) == "wal"
    give(out, {"title": "c"})
    assert journal_mode(path) == "delete"
    query(path, "PRAGMA journal_mode = WAL")
    give(out, {"title": "d"})
    assert (journal_mode(path), titles(path)) == ("wal", list("abcd"))


def test_a_database_of_the_users_own_keeps_its_mode(tmp_path, path):
    query(path, "PRAGMA journal_mode = WAL")
    query(path, "CREATE TABLE own (a)")
    for title in "ab":
        give(sink(tmp_path, "sqlite"), {"title": title})
    assert journal_mode(path) == "wal"
