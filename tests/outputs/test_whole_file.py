import gzip
import os

import orjson
import pytest

from crawld.config import job_from_dict
from crawld.exceptions import ConfigError
from crawld.outputs.sinks.base import OutputError, Sink
from crawld.outputs.whole_file import write_items
from tests.outputs.helpers import query, read, titles

NAMES = ["a.jsonl", "a.json", "a.csv", "a.sqlite", "a.jsonl.gz", "a.json.gz", "a.csv.gz"]


def job(directory, name="shop"):
    fields = {"title": "h1", "price": ".price"}
    data = {"start": "http://site.test/", "pages": {"book": {"fields": fields}}}
    return job_from_dict(data, name, directory)


def lines(*titles, job="shop", **more):
    return [orjson.dumps({"title": title, **more, "_url": "u", "_job": job}) for title in titles]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(Sink, "batch_bytes", 60)


@pytest.mark.parametrize("name", NAMES)
def test_the_file_is_replaced_whole_or_not_at_all(tmp_path, name):
    def broken():
        yield from lines(*"vwxyz")
        raise KeyboardInterrupt

    path, shop = tmp_path / "new" / name, job(tmp_path)
    write_items(path, lines("old"), shop)
    path.chmod(0o640)
    given = [b"\n".join(lines("一", "二")) + b"\n", b"edited\n\n", *lines("三", "四", late=1)]
    assert write_items(path, given, shop) == 4
    with pytest.raises(KeyboardInterrupt):
        write_items(path, broken(), shop)
    assert titles(path) == ["一", "二", "三", "四"]
    assert str(read(path)[-1]["late"]) == "1"
    assert list(path.parent.iterdir()) == [path]
    assert path.stat().st_mode & 0o777 == 0o640
    assert write_items(path, [], shop) == 0
    assert read(path) == []


def test_no_items_still_give_the_columns_and_a_link_stays_a_link(tmp_path):
    (tmp_path / "a.csv.gz").symlink_to("real")
    write_items(tmp_path / "a.csv.gz", [], job(tmp_path))
    header = gzip.decompress((tmp_path / "real").read_bytes()).decode("utf-8-sig")
    assert header == "title,price,_url,_kind,_job,_run,_fetched\r\n"


def test_other_tables_and_the_rows_of_other_jobs_stay(tmp_path):
    path = tmp_path / "a.sqlite"
    query(path, "CREATE TABLE notes AS SELECT 'mine' AS note")
    write_items(path, lines("theirs", job="other"), job(tmp_path, "other"))
    write_items(path, lines("old"), job(tmp_path))
    write_items(path, lines("new"), job(tmp_path))
    assert titles(path) == ["theirs", "new"]
    assert query(path, "SELECT * FROM notes") == [{"note": "mine"}]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("pipe.csv", "not a regular file"),
        ("notes.db", "not a database"),
        ("notes.db/a.csv", "in the way"),
        ("a.warc", "pages, not items"),
        ("a.db.gz", "must end in"),
        ("s3://bucket/a.csv", "not a URL"),
    ],
)
def test_what_cannot_be_written_is_named(tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe.csv")
    (tmp_path / "notes.db").write_text("my notes" * 100)
    with pytest.raises((ConfigError, OutputError), match=message):
        write_items(name, lines("a"), job(tmp_path))
