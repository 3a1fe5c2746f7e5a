"""State that format 1's release wrote goes on, and gets back the pages that it had lost."""

import gzip
import json
import sqlite3
import tarfile
from contextlib import closing

import pytest

from crawld.exceptions import StoreUnavailable
from crawld.fleet.postgres.address import Address
from crawld.fleet.postgres.store import PostgresStore
from crawld.store.sqlite.store import SqliteStore
from tests.monitoring.helpers import run_again
from tests.recovery import format_1
from tests.recovery.shop import Shop
from tests.support.postgres import query

BOOKS = list(Shop(format_1.BOOKS).prices)


@pytest.fixture
def old(project, serve):
    """Unpacks a job's state, and opens its shop again, now well."""

    def unpack(name):
        shop = Shop(format_1.BOOKS, per_page=10)
        serve(format_1.pages_of(shop), format_1.HOSTS[name], format_1.PORT)
        if name != "fleet":
            with tarfile.open(format_1.FIXTURES / f"{name}.tar.gz") as archive:
                archive.extraction_filter = getattr(tarfile, "tar_filter", None)
                archive.extractall(project.state)
            project.job(format_1.job_text(name))
        return shop

    return unpack


def exported(project, *flags):
    done = project.crawld("export", "job", *flags)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def titles(items):
    return sorted(item["title"] for item in items if item["title"])


def columns(path):
    with closing(sqlite3.connect(path)) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_schema ORDER BY 1")]
        return {t: [row[1] for row in db.execute(f"PRAGMA table_info({t})")] for t in tables}


def test_a_killed_run_goes_on(project, old, tmp_path):
    shop, database = old("killed"), project.directory() / "state.db"
    before = exported(project)
    assert titles(exported(project, "--current")) == titles(before)
    with closing(sqlite3.connect(database)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)  # reading changes nothing

    assert project.run().directory.name == "000002"
    run = project.run(None, "-o", "books.jsonl")
    assert (run.code, run.stats["health"]) == (0, "ok")
    assert titles(exported(project)) == titles(exported(project, "--current")) == BOOKS
    assert len((project.root / "books.jsonl").read_text().splitlines()) == len(BOOKS)

    with closing(SqliteStore(tmp_path / "new")) as store:
        store.open(0)
    assert columns(database) == columns(store.path)
    shop.prices = {"b000": 10}
    assert "down 98% from 40" in project.run().output


def test_a_paused_job_goes_on_and_gives_no_false_change(project, old, launch):
    shop = old("paused")
    known = {item["title"] for item in exported(project)}
    daemon = launch()
    daemon.wait_for(state="paused", run=2)
    daemon.ask("resume", "job")
    daemon.wait_for(outcome="finished", run=2)
    del shop.prices["b039"]
    shop.prices["b000"] = 11
    assert run_again(daemon)["health"] == "ok"
    told = {(item["_change"], item["title"]) for item in daemon.items() if item["title"] in known}
    # The item of nulls that the maintenance page once gave is gone too.
    assert told - {("gone", None)} == {("changed", "b000")}
    assert titles(exported(project, "--current")) == BOOKS[:-1]


def restore(database):
    query(database, gzip.decompress((format_1.FIXTURES / "fleet.sql.gz").read_bytes()).decode())


def test_a_fleet_s_tables_are_upgraded_once_no_older_daemon_uses_them(old, database, nodes):
    old("fleet")
    restore(database)
    query(database, "UPDATE crawld.nodes SET expires = 9e9, name = 'elder'")
    with pytest.raises(StoreUnavailable, match=r"stop or upgrade .*elder"):
        PostgresStore(Address(database, 30), format_1.FIXTURES / "job").last_run()
    assert query(database, "SELECT version FROM crawld.format") == [(1,)]

    for table in ("nodes", "attendance"):
        query(database, f"UPDATE crawld.{table} SET expires = 0")
    daemon = nodes.start(job=format_1.job_text("fleet"))
    daemon.wait_for(outcome="finished", run=2)
    assert run_again(daemon)["health"] == "ok"
    project = daemon.project
    assert titles(exported(project)) == titles(exported(project, "--current")) == BOOKS
