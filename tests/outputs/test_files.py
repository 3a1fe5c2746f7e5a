import errno
import fcntl
import os
from codecs import BOM_UTF8
from copy import deepcopy

import pytest

from crawld.outputs.sinks import files
from crawld.outputs.sinks.base import MAX_COLUMNS, OutputError
from tests.outputs.helpers import batch, give, read, sink, titles

FORMATS = pytest.mark.parametrize("format", ["jsonl", "json", "csv"])


@FORMATS
@pytest.mark.parametrize("zeros", [False, True])
def test_a_write_that_was_torn_at_any_byte_is_finished_once(tmp_path, format, zeros):
    out, path = sink(tmp_path, format), tmp_path / f"out.{format}"
    give(out, {"title": "一"})
    before, second = path.read_bytes(), batch({"title": "二\n"}, {"title": "三"})
    out.write(second, lambda: None)
    after = path.read_bytes()
    for cut in range(second.position["start"], len(after) + 1):
        torn = after[:cut] + before[cut:]
        path.write_bytes(torn.ljust(len(after), b"\0") if zeros else torn)
        sink(tmp_path, format).write(deepcopy(second), lambda: None)
        assert path.read_bytes() == after, cut
    assert titles(path) == ["一", "二\n", "三"]


@FORMATS
def test_a_batch_is_not_repeated_after_another_job_has_written_behind_it(tmp_path, format):
    first = batch({"title": "a"})
    sink(tmp_path, format).write(first, lambda: None)
    give(sink(tmp_path, format, "other"), {"title": "b"})
    sink(tmp_path, format).write(first, lambda: None)
    assert titles(tmp_path / f"out.{format}") == ["a", "b"]


@FORMATS
def test_a_batch_whose_place_was_taken_goes_at_the_end(tmp_path, format):
    def die():
        raise KeyboardInterrupt

    first = batch({"title": "a"})
    with pytest.raises(KeyboardInterrupt):
        sink(tmp_path, format).write(first, die)
    give(sink(tmp_path, format, "other"), {"title": "b"})
    sink(tmp_path, format).write(first, lambda: None)
    assert titles(tmp_path / f"out.{format}") == ["b", "a"]


@FORMATS
def test_a_deleted_file_is_begun_again_and_an_edited_one_is_added_to(tmp_path, format):
    out, path = sink(tmp_path, format), tmp_path / f"out.{format}"
    give(out, {"title": "a"})
    path.unlink()
    give(out, {"title": "first"})
    path.write_bytes(path.read_bytes().replace(b"first", b"edited").rstrip())
    give(out, {"title": "c"})
    assert titles(path) == ["edited", "c"]


@FORMATS
def test_a_full_disk_leaves_the_file_whole(tmp_path, format, monkeypatch):
    out, path = sink(tmp_path, format), tmp_path / f"out.{format}"
    give(out, {"title": "a"})
    room, real = path.stat().st_size + 10, os.pwrite

    def pwrite(descriptor, content, position):
        if position >= room:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(descriptor, content[: room - position], position)

    second = batch({"title": "b" * 100})
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "pwrite", pwrite)
        out.write(second, lambda: None)
    assert titles(path) == ["a"]
    out.write(second, lambda: None)
    assert titles(path) == ["a", "b" * 100]


@pytest.mark.parametrize(
    ("format", "content", "message"),
    [
        ("json", b'{"mine": 1}', "not a JSON array"),
        ("csv", "标题,_url\r\n".encode("gbk"), "CSV UTF-8"),
        ("csv", BOM_UTF8 + b"title;_url\r\n", "with commas"),
        ("warc", b"my notes", "not a WARC"),
        ("sqlite", b"my notes" * 100, "not a database"),
    ],
)
def test_a_file_of_another_kind_is_refused_untouched(tmp_path, format, content, message):
    path = tmp_path / f"out.{format}"
    path.write_bytes(content)
    with pytest.raises(OutputError, match=message):
        give(sink(tmp_path, format), {"title": "a"})
    assert path.read_bytes() == content


def test_a_pipe_and_a_locked_file_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_LOCK_SECONDS", 0.2)
    os.mkfifo(tmp_path / "out.jsonl")
    with pytest.raises(OutputError, match="not a regular file"):
        give(sink(tmp_path, "jsonl"), {})
    with (tmp_path / "out.json").open("w") as held, pytest.raises(OutputError, match="locked"):
        fcntl.flock(held, fcntl.LOCK_EX)
        give(sink(tmp_path, "json"), {})


def test_csv_keeps_formulas_as_text_and_nested_values_as_json(tmp_path):
    cells = {
        "=1+1": "'=1+1",
        "+86 138": "'+86 138",
        "-2+3": "'-2+3",
        "@SUM(A1)": "'@SUM(A1)",
        " \t=1": "' \t'=1",
        "＝1": "'＝1",
        "-4.5": "-4.5",
        '中文, "引号"\r\n二': '中文, "引号"\r\n二',
    }
    others = {"n": -3, "yes": True, "none": None, "list": ["甲", 1], "=name": {"a": "=b"}}
    give(sink(tmp_path, "csv"), *({"title": text} | others for text in cells))
    path = tmp_path / "out.csv"
    assert path.read_bytes().startswith(BOM_UTF8 + b"title,")
    assert titles(path) == list(cells.values())
    row = read(path)[0]
    assert [row[name] for name in ("n", "yes", "none", "list", "'=name")] == [
        *("-3", "true", "", '["甲",1]', '{"a":"=b"}')
    ]


def test_csv_gains_a_column_that_appears_later(tmp_path):
    real = tmp_path / "real.csv"
    (tmp_path / "out.csv").symlink_to(real)
    out = sink(tmp_path, "csv")
    give(out, {"title": 'one\r\n"two"'})
    real.chmod(0o640)
    give(out, {"价格": 5, "title": "b"})
    assert [(row["title"], row["价格"]) for row in read(real)] == [('one\r\n"two"', ""), ("b", "5")]
    assert real.stat().st_mode & 0o777 == 0o640


def test_csv_follows_a_header_that_the_user_has_rearranged(tmp_path):
    path = tmp_path / "out.csv"
    path.write_bytes(BOM_UTF8 + b"note,_url,title\nmine,x,a")
    give(sink(tmp_path, "csv"), {"title": "b"})
    assert [(row["note"], row["title"]) for row in read(path)] == [("mine", "a"), ("", "b")]


@pytest.mark.parametrize("lock", [".~lock.out.csv#", "~$out.csv"])
def test_csv_waits_while_a_spreadsheet_has_it_open(tmp_path, lock):
    out = sink(tmp_path, "csv")
    give(out, {"title": "a"})
    (tmp_path / lock).touch()
    with pytest.raises(OutputError, match="open in a spreadsheet"):
        give(out, {"title": "b"})
    assert titles(tmp_path / "out.csv") == ["a"]


@pytest.mark.parametrize("format", ["csv", "sqlite"])
def test_fields_beyond_the_last_column_are_kept_together(tmp_path, format):
    out = sink(tmp_path, format)
    give(out, {f"f{n}": n for n in range(MAX_COLUMNS + 50)})
    give(out, {"late": "x"})
    first, second = read(tmp_path / f"out.{format}")
    assert len(first) < MAX_COLUMNS + 10
    assert first["_url"] == "u"
    assert f'"f{MAX_COLUMNS + 49}":{MAX_COLUMNS + 49}' in first["_extra"]
    assert second["_extra"] == '{"late":"x"}'
