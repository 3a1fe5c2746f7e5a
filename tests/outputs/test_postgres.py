import datetime as dt
import shutil
import time
from decimal import Decimal

import psycopg
import pytest

from crawld.config import job_from_dict
from crawld.exceptions import ConfigError
from crawld.outputs.sinks.base import OutputError
from crawld.outputs.sinks.formats import make_sink
from crawld.outputs.sinks.postgres_table import MAX_COLUMNS
from tests.outputs.helpers import batch, give, postgres
from tests.support.daemon import Chain, RunningDaemon
from tests.support.postgres import PASSWORD, Postgres, query
from tests.support.site import page
from tests.support.system import wait_until

KEYED = {"pages": {"k": {"key": "id", "fields": {"id": "b"}}}}


def table(url, job=None, name="job", **keys):
    data = {"start": "http://site.test/", "outputs": {"format": "postgres", "url": url} | keys}
    loaded = job_from_dict(data | (job or {}), name, "/")
    return make_sink(loaded.outputs[0], loaded, None, None)


def types(url):
    sql = "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = 'items'"
    return dict(query(url, sql))


def column(url, name):
    return [value for (value,) in query(url, f"SELECT {name} FROM items")]


def test_columns_take_the_types_of_their_values_or_of_the_job_file(database):
    fields = {
        "day": {"css": "i", "type": "date"},
        "at": {"css": "i", "type": "date"},
        "none": {"css": "i", "type": "float"},
    }
    item = {"text": "007", "iso": "2026-01-05", "n": 7, "price": 19.99, "ok": True, "tags": ["茶"]}
    item |= {"day": "2026-01-05", "at": "2026-01-05T09:30:00+08:00", "none": None}
    give(table(database, {"pages": {"k": {"fields": fields}}}), item)
    at = dt.datetime(2026, 1, 5, 1, 30, tzinfo=dt.UTC)
    expected = ("007", "2026-01-05", 7, 19.99, True, ["茶"], dt.date(2026, 1, 5), at, None)
    assert query(database, f"SELECT {', '.join(item)} FROM items") == [expected]
    found = types(database)
    assert (found["n"], found["none"], found["tags"]) == ("bigint", "double precision", "jsonb")
    assert (found["_run"], found["_fetched"]) == ("bigint", "timestamp with time zone")


@pytest.mark.parametrize(
    ("first", "second", "wanted", "values"),
    [
        (1, 2.5, "double precision", [1, 2.5]),
        (2**53 + 1, 2.5, "numeric", [2**53 + 1, Decimal("2.5")]),
        (0.1 + 0.2, 2**63, "numeric", [Decimal("0.30000000000000004"), 2**63]),
        (None, 5, "bigint", [None, 5]),
        ("a", {"b": 1}, "text", ["a", '{"b":1}']),
        ([1], "a", "jsonb", [[1], "a"]),
    ],
)
def test_a_column_is_widened_for_a_later_value(database, first, second, wanted, values):
    for value in (first, second):
        give(table(database), {"v": value})
    assert (types(database)["v"], column(database, "v")) == (wanted, values)


def test_a_value_that_its_column_cannot_hold_is_kept_aside_and_named(database):
    sink = table(database)
    give(sink, {"price": 1})
    query(database, "CREATE VIEW cheap AS SELECT price FROM items")  # so it cannot be widened
    give(sink, {"price": "面议"}, {"price": 2.5}, {"price": 3})
    give(sink, {"price": True})
    aside = [None, {"price": "面议"}, {"price": 2.5}, None, {"price": True}]
    assert column(database, "price") == [1, None, None, 3, None]
    assert column(database, "_extra") == aside
    assert ["'price'" in warning for warning in sink.warnings] == [True]


def test_any_text_is_a_column_or_a_value(database):
    names = ['"); DROP TABLE items; --', "100%s $1 {x}", "Name", "name", "xmin", "_key", "_extra"]
    names += ["", "a\0b", "价" * 30 + "一", "价" * 30 + "二"]
    for _ in range(2):
        give(table(database), {name: f"{n}\0\\u0000'" for n, name in enumerate(names)})
    first, second = query(database, "SELECT * FROM items")
    assert first[: len(names)] == tuple(f"{n}\ufffd\\u0000'" for n in range(len(names)))
    assert first == second
    assert {*names[:4], "xmin_2", "_key_2", "价" * 21, "价" * 20 + "_2"} <= types(database).keys()


def test_fields_beyond_the_limit_go_together(database):
    give(table(database), {f"f{n}": "长" * 50 for n in range(MAX_COLUMNS + 2)})
    assert list(column(database, "_extra")[0]) == [f"f{MAX_COLUMNS}", f"f{MAX_COLUMNS + 1}"]


def test_an_upsert_replaces_and_deletes_only_its_own_jobs_rows(database):
    long = "".join(chr(0x4E00 + n * 7919 % 20_000) for n in range(3000))
    ours, theirs = (table(database, KEYED, name, mode="upsert") for name in ("ours", "theirs"))
    give(theirs, {"id": "a", "v": 0})
    give(ours, {"id": "a", "v": 1}, {"id": "b", "v": 2, "sale": True}, {"id": long, "v": 3})
    query(database, "ALTER TABLE items ADD note text; UPDATE items SET note = 'mine'")
    gone = {"_change": "gone"}
    give(ours, {"id": "a"} | gone, {"id": "b", "v": 4}, {"id": "b", "v": 5}, {"id": long} | gone)
    assert query(database, "SELECT _job, id, v, sale, note FROM items ORDER BY 1") == [
        ("ours", "b", 5, None, "mine"),
        ("theirs", "a", 0, None, "mine"),
    ]


def test_a_table_of_the_users_keeps_its_types_and_names_what_it_refuses(database):
    query(database, "CREATE SCHEMA shop; CREATE TABLE shop.p (price numeric(6,2), tags text[])")
    sink = table(database, table="shop.p")
    give(sink, {"price": "1.5", "tags": ["a", "b"]})
    with pytest.raises(OutputError, match='type numeric: "free"'):
        give(sink, {"price": 2}, {"price": "free"})
    assert query(database, "SELECT price, tags FROM shop.p") == [(Decimal("1.50"), ["a", "b"])]


def test_a_table_that_was_renamed_or_dropped_is_begun_again(database):
    sink = table(database, KEYED, mode="upsert")
    for statement in ("SELECT 1", "ALTER TABLE items RENAME TO old", "DROP TABLE items"):
        query(database, statement)
        give(sink, {"id": "a"})
        assert column(database, "id") == ["a"]


def test_a_batch_that_comes_again_is_stored_once_even_after_others(database):
    first, second = batch({"n": 1}), batch({"n": 2})
    for one in (first, first, second, first):
        table(database).write(one, lambda: None)
    assert column(database, "n") == [1, 2]


def test_a_url_that_is_spelled_anew_or_moved_to_a_secret_repeats_nothing(
    sim, database, monkeypatch
):
    sim.pages = {"/": page("home")}
    sim.crawl(postgres(database))
    monkeypatch.setenv("DATABASE", database.replace("127.0.0.1", "localhost"))
    assert "outputs/problems" not in sim.crawl(postgres({"env": "DATABASE"}), fresh=True).stats
    assert column(database, "_run") == [1, 2]


@pytest.fixture(scope="module")
def other_cluster():
    with Postgres() as cluster:
        yield cluster


@pytest.fixture
def twin(database, other_cluster):
    """An empty database of the same name on another server."""
    name = database.rpartition("/")[2]
    query(other_cluster.url(), f"CREATE DATABASE {name}")
    return other_cluster.url(name)


def crawl(sim, *outputs):
    sim.pages = {"/": page("首页")}
    return sim.crawl("".join(outputs), fresh=True).stats.get("outputs/problems")


def test_a_new_server_with_the_same_names_gets_the_earlier_items(sim, database, twin):
    for url in (database, database, twin, twin):
        assert not crawl(sim, postgres(url))
    assert column(twin, "_run") == [1, 2, 3, 4]
    crawl(sim, postgres(database))  # which is now as one restored from an old dump
    assert column(database, "_run") == [1, 2, 3, 4, 5]


def test_outputs_to_two_servers_may_be_added_swapped_and_removed(sim, database, twin):
    one, other = postgres(database), postgres(twin)
    for outputs in ([one], [other, one], [one, other], [other], [one], [other, one]):
        assert not crawl(sim, *outputs)
    assert column(database, "_run") == column(twin, "_run") == [1, 2, 3, 4, 5, 6]


def test_a_server_that_is_behind_runs_which_were_removed_gets_those_kept(sim, database, twin):
    for url in (database, twin, twin, twin, database):
        crawl(sim, "keep_runs = 2\n", postgres(url))
    assert column(database, "_run") == [1, 3, 4, 5]


def test_rows_that_were_copied_without_their_record_are_not_repeated(sim, database):
    crawl(sim, postgres(database))
    query(database, "DROP TABLE _crawld_batches, _crawld_columns")
    assert "has rows of this job" in crawl(sim, postgres(database))["postgres table items"]
    assert column(database, "_run") == [1]
    query(database, "TRUNCATE items")
    assert not crawl(sim, postgres(database))
    assert column(database, "_run") == [1, 2, 3]


def test_a_table_that_is_ahead_of_a_restored_job_misses_nothing(sim, database, tmp_path, caplog):
    crawl(sim, postgres(database))
    shutil.copytree(sim.directory / "job", tmp_path / "copy", symlinks=True)
    crawl(sim, postgres(database))
    shutil.rmtree(sim.directory / "job")
    (tmp_path / "copy").rename(sim.directory / "job")
    assert not crawl(sim, postgres(database))
    assert column(database, "_run") == [1, 2, 2]
    assert "as after `crawld restore`" in caplog.text


def test_an_edit_of_kinds_repeats_nothing(sim, database):
    for more in ("", 'kinds = "page"', ""):
        assert not crawl(sim, '[pages.page.fields]\ntitle = "h1"', postgres(database, more))
    assert column(database, "_run") == [1, 2, 3]


def test_a_database_that_is_made_anew_in_mid_run_is_filled_again(project, serve, cluster, database):
    chain = Chain(serve)
    project.job(chain.job() + postgres(database))
    daemon = RunningDaemon(project)
    wait_until(lambda: types(database))
    name = database.rpartition("/")[2]
    query(cluster.url(), f"DROP DATABASE {name} WITH (FORCE)")
    query(cluster.url(), f"CREATE DATABASE {name}")
    titles = chain.finish()
    daemon.wait_for(state="idle", outputs={})
    assert sorted(column(database, "title")) == titles


def test_a_newer_format_is_refused(database):
    give(table(database), {"n": 1})
    query(database, "UPDATE _crawld_batches SET version = 2")
    with pytest.raises(OutputError, match="has format 2"):
        give(table(database), {"n": 2})
    assert column(database, "n") == [1]


def test_a_wrong_password_is_one_line_without_it(database):
    sink = table(database.replace(PASSWORD, "wr0ng-pass-w0rd"))
    with pytest.raises(OutputError, match="password authentication failed") as caught:
        give(sink, {"n": 1})
    assert "\n" not in str(caught.value)
    assert "wr0ng" not in str(caught.value) + sink.job.to_toml()


@pytest.mark.parametrize(
    "url", ["postgresql://u:hunter@2@h/db", "postgresql://u:hunter/2@h/db", "mysql://u:hunter2@h"]
)
def test_a_url_that_cannot_be_read_is_not_quoted(url):
    with pytest.raises(ConfigError, match="url: is not a PostgreSQL URL") as caught:
        table(url)
    assert "hunter" not in str(caught.value)


def test_every_item_arrives_once_through_kills_and_restarts(project, serve, cluster, database):
    def count():
        try:
            return len(column(database, "title"))
        except psycopg.errors.UndefinedTable:
            return 0

    chain = Chain(serve)
    project.job(chain.job() + postgres(database))
    daemon = RunningDaemon(project)
    wait_until(count)
    # The server is slow to commit, so the batch arrives after the process that sent it has died.
    query(
        database,
        """CREATE FUNCTION slow() RETURNS trigger AS 'BEGIN PERFORM pg_sleep(1); RETURN NULL; END'
               LANGUAGE plpgsql;
           CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON _crawld_batches INITIALLY DEFERRED
               FOR EACH ROW EXECUTE FUNCTION slow()""",
    )
    wait_until(lambda: query(database, "SELECT 1 FROM pg_stat_activity WHERE wait_event='PgSleep'"))
    before = count()
    daemon.kill()
    wait_until(lambda: count() > before)
    query(database, "DROP TRIGGER slow ON _crawld_batches")
    daemon.start()
    before = count()
    wait_until(lambda: count() > before)
    cluster.stop()
    time.sleep(0.2)
    titles = chain.finish()
    job = daemon.wait_for(state="idle", outputs=bool)
    assert "cannot write to PostgreSQL" in job["outputs"]["postgres table items"]
    cluster.start()
    daemon.wait_for(outputs={})
    assert sorted(column(database, "title")) == titles
    assert PASSWORD not in daemon.output + (project.directory() / "latest/crawl.log").read_text()
