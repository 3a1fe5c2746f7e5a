import gzip
from copy import deepcopy

import pytest

from crawld.config import job_from_dict
from crawld.exceptions import ConfigError
from crawld.outputs.sinks.base import OutputError
from tests.outputs.helpers import batch, flat_site, give, output, read, sink, titles

FORMATS = pytest.mark.parametrize("format", ["jsonl", "json", "csv"])


def packed(directory, format, name="job"):
    return sink(directory, format, name, path=f"out.{format}.gz"), directory / f"out.{format}.gz"


@FORMATS
def test_runs_add_to_one_compressed_file(sim, format):
    job, path = output(format, f"a.{format}.gz"), sim.directory / f"job/a.{format}.gz"
    sim.crawl(job)
    assert read(path) == []
    sim.pages |= flat_site("a")
    sim.crawl(job)
    sim.crawl('pages.p.fields = { title = "h1", later = "title" }' + job, fresh=True)
    assert titles(path) == ["home", "a", "home"]
    assert read(path)[-1]["later"] == "home"


@FORMATS
@pytest.mark.parametrize("zeros", [False, True])
def test_a_write_that_was_torn_at_any_byte_is_finished_once(tmp_path, format, zeros):
    out, path = packed(tmp_path, format)
    give(out, {"title": "一"})
    before, second = path.read_bytes(), batch({"title": "二\n"}, {"title": "三"})
    out.write(second, lambda: None)
    after = path.read_bytes()
    for cut in range(second.position["start"], len(after) + 1):
        torn = after[:cut] + before[cut:]
        path.write_bytes(torn.ljust(len(after), b"\0") if zeros else torn)
        packed(tmp_path, format)[0].write(deepcopy(second), lambda: None)
        assert path.read_bytes() == after, cut
    assert titles(path) == ["一", "二\n", "三"]


@FORMATS
@pytest.mark.parametrize(("lost", "expected"), [(0, "abc"), (5, "abc"), (50, "acb")])
def test_another_job_may_come_between_a_crash_and_the_second_try(tmp_path, format, lost, expected):
    out, path = packed(tmp_path, format)
    give(out, {"title": "a"})
    second = batch({"title": "b"})
    out.write(second, lambda: None)
    path.write_bytes(path.read_bytes()[: -lost or None])
    give(packed(tmp_path, format, "other")[0], {"title": "c"})
    out.write(second, lambda: None)
    assert titles(path) == list(expected)


@FORMATS
@pytest.mark.parametrize("save", [bytes, gzip.compress])
def test_a_plain_file_or_one_compressed_by_hand_keeps_its_items(tmp_path, format, save):
    old = [str(number) for number in range(500)]
    give(sink(tmp_path, format), *({"title": title} for title in old))
    out, path = packed(tmp_path, format)
    path.write_bytes(save((tmp_path / f"out.{format}").read_bytes().rstrip()))
    give(out, {"title": "new"})
    assert titles(path) == [*old, "new"]


@FORMATS
def test_a_batch_that_was_begun_in_a_plain_file_is_there_once(tmp_path, format):
    first = batch({"title": "a"})
    sink(tmp_path, format).write(first, lambda: None)
    out, path = packed(tmp_path, format)
    path.write_bytes((tmp_path / f"out.{format}").read_bytes()[:-9])
    out.write(first, lambda: None)
    give(out, {"title": "b"})
    assert titles(path) == ["a", "b"]


@pytest.mark.parametrize(
    ("format", "content", "message"),
    [
        ("json", gzip.compress(b'{"mine": 1}', mtime=0), "not a JSON array"),
        ("json", b"my notes", "not a JSON array"),
        ("csv", gzip.compress(b"a;b\r\n", mtime=0), "CSV UTF-8"),
        ("jsonl", gzip.compress(b'{"a": 1}\n' * 99, mtime=0)[:-12], "not a whole gzip file"),
    ],
    ids=range(4),
)
def test_a_file_of_another_kind_is_refused_untouched(tmp_path, format, content, message):
    out, path = packed(tmp_path, format)
    path.write_bytes(content)
    with pytest.raises(OutputError, match=message):
        give(out, {"title": "a"})
    assert path.read_bytes() == content


def test_damage_in_the_middle_is_not_taken_for_a_torn_end(tmp_path):
    out, path = packed(tmp_path, "jsonl")
    batches = [batch({"title": title}) for title in "abc"]
    for one in batches:
        out.write(one, lambda: None)
    content = bytearray(path.read_bytes()[:-3])
    content[batches[1].position["start"] + 20] ^= 0xFF
    path.write_bytes(content)
    with pytest.raises(OutputError, match="not a whole gzip file"):
        give(out, {"title": "d"})
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("format", "path", "message"),
    [
        ("jsonl", "s3://bucket/{job}.jsonl", "only a local file"),
        ("csv", "GS://bucket/a.csv", "only a local file"),
        ("json", "https://example.org/in", 'format = "webhook"'),
        ("sqlite", "sqlite:///a.db", "only a local file"),
        ("csv", "me@host:/srv/a.csv", "only a local file"),
        ("csv", "a.csv.zip", "end it in .gz"),
        ("jsonl", "a.jsonl.zst", "end it in .gz"),
        ("sqlite", "a.db.gz", "cannot be compressed"),
    ],
)
def test_a_path_that_checkpoints_what_it_would_not_be_is_refused(tmp_path, format, path, message):
    data = {"start": "http://site.test/", "outputs": {"format": format, "path": path}}
    with pytest.raises(ConfigError, match=message):
        job_from_dict(data, "job", tmp_path)
