import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from crawld.cli import main
from crawld.store.sqlite.store import last_run
from tests.outputs.helpers import flat_site
from tests.support.daemon import RunningDaemon
from tests.support.simulation import Simulation
from tests.support.site import Reply, page

FIXTURES = Path(__file__).with_name("fixtures")
ROWS = 'pages.p = { each = "li", key = "id", fields = { id = "b", price = "i" } }'
LEAVES = 'pages.list.follow = { css = "a", kind = "leaf" }\npages.leaf.fields.title = "h1"'


@pytest.fixture
def sim(tmp_path):
    return Simulation(tmp_path / "jobs", flat_site("a", "b"))


@pytest.fixture
def crawld(tmp_path):
    def invoke(*arguments, code=0):
        places = ["--config", tmp_path, "--state", tmp_path]
        result = CliRunner().invoke(main, list(map(str, [*arguments, *places])))
        assert result.exit_code == code, (result.output, result.exception)
        return result.output if code else result.stdout

    return invoke


def exported(crawld, *flags):
    return [json.loads(line) for line in crawld("export", "job", *flags).splitlines()]


def rows(**prices):
    return "".join(f"<li><b>{name}</b><i>{price}</i></li>" for name, price in prices.items())


def test_runs_lists_every_run_with_its_outcome(sim, crawld):
    sim.crawl(LEAVES)
    sim.crawl(f"checks.min_items = 9\n{LEAVES}")
    runs = json.loads(crawld("runs", "job", "--json"))["runs"]
    figures = [(run["run"], run["status"], run["pages"], run["items"]) for run in runs]
    assert figures == [(2, "failed", 1, 0), (1, "finished", 3, 2)]
    assert runs[0]["error"] in crawld("runs", "some/where/job.toml")


def test_a_job_that_has_not_run_is_told_from_one_that_does_not_exist(tmp_path, crawld):
    (tmp_path / "books.toml").write_text('start = "http://site.test/"')
    assert crawld("runs", "books") == "books has not run yet.\n"
    assert json.loads(crawld("failed", "books", "--json")) == {"failed": []}
    assert crawld("export", "books", "--current") == ""
    assert not (tmp_path / "jobs").exists()
    assert "books" in crawld("runs", "boks", code=2)
    assert "cannot begin with" in crawld("forget", "..", code=2)


def test_failed_shows_cause_and_referrer_and_no_escape_sequence(sim, crawld):
    sim.pages |= {"/a": Reply("", 404), "/b": ValueError("\x1b[2J清屏")}
    sim.crawl(LEAVES)
    failed = {page["url"]: page for page in json.loads(crawld("failed", "job", "--json"))["failed"]}
    lost = failed["http://site.test/a"]
    assert (lost["status"], lost["referrer"], lost["run"]) == (404, "http://site.test/", 1)
    assert "\\x1b[2J清屏" in crawld("failed", "job")


def test_retry_queues_failures_for_a_run_that_was_stopped(sim, crawld, tmp_path):
    sim.pages |= {"/a": Reply("", 403), "/b": Reply(page("b"), delay=100)}
    crawler = sim.start(LEAVES)
    sim.advance(10)
    crawler.engine.stop()
    sim.finish(crawler)
    assert "Queued 1 failed page.\nNo daemon" in crawld("retry", "job")
    assert last_run(tmp_path / "jobs/job").queued == 2
    sim.pages["/a"] = page("a")
    run = sim.crawl(LEAVES)
    assert (run.number, run.queued, sim.titles(run)) == (1, 0, ["a", "b"])
    assert crawld("retry", "job") == "job has no failed pages.\n"


def test_retry_starts_the_job_under_a_daemon(project, serve):
    site = serve(flat_site("a", "b") | {"/a": Reply("", 403)})
    project.job(f'start = "{site.url}/"\n{LEAVES}')
    daemon = RunningDaemon(project)
    daemon.wait_for(state="idle", run=1)
    site.pages["/a"] = page("a")
    assert project.crawld("retry", "job").returncode == 0
    daemon.wait_for(state="idle", run=2, queued=0)
    assert daemon.titles() == ["a"]


def test_beside_a_crawl_reading_works_and_changing_is_refused(sim, crawld):
    sim.pages["/b"] = Reply(page("b"), delay=100)
    crawler = sim.start(LEAVES)
    sim.advance(10)
    assert "running" in crawld("runs", "job")
    assert [item["title"] for item in exported(crawld)] == ["a"]
    for command in (["retry"], ["forget"], ["forget", "--match", "a"]):
        assert "running or paused, so nothing was changed" in crawld(*command, "job", code=1)
    assert "running" in crawld("import-seen", "job", FIXTURES / "scrapy-2.19.seen", code=1)
    sim.finish(crawler)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_is_kept_from_leaving_files_that_the_daemon_could_not_write(sim, crawld, tmp_path):
    sim.crawl(LEAVES)
    os.chown(tmp_path / "jobs/job", 1234, 1234)
    assert "sudo -u '#1234'" in crawld("forget", "job", code=1)


def test_forget_makes_the_next_run_fetch_pages_again(sim, crawld, tmp_path):
    sim.pages = flat_site("a", "%E4%B9%A6")
    sim.crawl(LEAVES)
    for pattern in ("/a$", "/书"):
        assert crawld("forget", "job", "--match", pattern) == "Forgot 1 page.\n"
        assert len(sim.titles(sim.crawl(LEAVES))) == 1
    assert "not a regex" in crawld("forget", "job", "--match", "(", code=2)
    assert "empty" in crawld("forget", "job", "--match", "", code=2)
    (tmp_path / "jobs/job/requests.seen").write_text("spoiled\n")
    assert crawld("forget", "job") == "Forgot 3 pages.\n"
    assert len(sim.titles(sim.crawl(LEAVES))) == 2


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("", {"a": "1", "b": "5", "c": "3", "d": "4"}),
        ('emit = "changes"\nkeep_runs = 1', {"a": "1", "b": "5", "d": "4"}),
    ],
)
def test_export_current_gives_the_latest_of_each_item(sim, crawld, keys, expected):
    for prices in (rows(a=1, b=2, c=3), rows(a=1, b=5, d=4), rows(a=1, b=5, d=4)):
        sim.pages["/"] = prices
        sim.crawl(f"{keys}\n{ROWS}")
    current = exported(crawld, "--current")
    assert sorted((item["id"], item["price"]) for item in current) == list(expected.items())
    assert len(exported(crawld)) == (0 if keys else 9)


def test_export_current_keeps_all_rows_of_a_page_that_have_no_key(sim, crawld):
    for prices in (rows(a=1, b=2, c=3), rows(a=7, b=8)):
        sim.pages["/"] = prices
        sim.crawl(ROWS.replace('key = "id", ', ""))
    assert [item["price"] for item in exported(crawld, "--current")] == ["7", "8"]


@pytest.mark.parametrize("version", ["2.18", "2.19"])
@pytest.mark.parametrize("in_place", [False, True])
def test_pages_that_scrapy_has_seen_are_skipped(sim, crawld, tmp_path, version, in_place):
    file, home = FIXTURES / f"scrapy-{version}.seen", tmp_path / "jobs/job"
    home.mkdir(parents=True)
    if in_place:
        file = shutil.copy(file, home / "requests.seen")
    else:
        assert crawld("import-seen", "job", file) == "Imported 4 fingerprints; 0 already known.\n"
    assert crawld("import-seen", "job", file) == "Imported 0 fingerprints; 4 already known.\n"
    sim.pages = {"/": page("home", "/a", "/b?x=1&y=2", "/书/一", "/c d", "/new"), "*": page("leaf")}
    sim.crawl(f'start = "http://127.0.0.1:18461/"\n{LEAVES}')
    assert sim.paths == ["http://127.0.0.1:18461/", "http://127.0.0.1:18461/new"]


@pytest.mark.parametrize("version", ["2.18", "2.19"])
def test_a_file_that_scrapy_left_torn_gives_its_whole_fingerprints(sim, crawld, tmp_path, version):
    sim.crawl(LEAVES)
    (tmp_path / "requests.seen").write_bytes(
        (FIXTURES / f"scrapy-{version}.seen").read_bytes()[:-9]
    )
    assert crawld("import-seen", "job", tmp_path).startswith("Imported 3 fingerprints")
    assert sim.titles(sim.crawl(LEAVES)) == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a" * 40 + b"\nhttp://site.test/\n", "line 2: 'http://site.test/' is not a fingerprint"),
        (b"\0\x14" + b"x" * 20 + b"\0\x20" + b"x" * 32, "fingerprint 2: its length is given as 32"),
        (("a" * 40).encode("utf-16"), "save the file as UTF-8"),
    ],
)
def test_a_bad_file_imports_nothing(sim, crawld, tmp_path, content, message):
    sim.crawl(LEAVES)
    before = (tmp_path / "jobs/job/requests.seen").read_bytes()
    (tmp_path / "bad").write_bytes(content)
    assert message in crawld("import-seen", "job", tmp_path / "bad", code=2)
    assert (tmp_path / "jobs/job/requests.seen").read_bytes() == before


def test_an_export_to_a_full_disk_says_so(sim, project):
    sim.crawl(LEAVES)
    with Path("/dev/full").open("w") as full:
        process = project.start(
            "export", "job", "--state", project.root, stdout=full, stderr=subprocess.PIPE
        )
    assert process.communicate()[1].startswith("the export is incomplete: No space left")
    assert process.returncode != 0
