import sqlite3

import pytest

from crawld.exceptions import StoreError
from crawld.outputs.sinks.base import OutputError
from crawld.store.sqlite import schema
from tests.outputs.helpers import give, sink


def test_an_old_sqlite_is_named_with_the_version_needed(sim, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.31.1")
    with pytest.raises(StoreError, match=r"needs SQLite 3\.\d+ or later.* has SQLite 3\.31\.1"):
        sim.crawl()
    with pytest.raises(OutputError, match="needs SQLite"):
        give(sink(tmp_path, "sqlite"), {"title": "a"})
    assert not list(tmp_path.rglob("*.db")) + list(tmp_path.rglob("*.sqlite"))


def test_an_sqlite_without_json_is_named(sim, monkeypatch):
    monkeypatch.setattr(schema, "_has_json", lambda: False)
    with pytest.raises(StoreError, match=r"JSON functions.* without them"):
        sim.crawl()
