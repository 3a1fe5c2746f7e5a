import gzip
import io
import shutil
import sqlite3
import tarfile
from contextlib import closing

import pytest
from click.testing import CliRunner

from crawld.cli import main
from crawld.outputs.delivery import catch_up
from crawld.store import layout
from crawld.store.backup import locks, snapshot
from crawld.store.backup.create import MANIFEST, back_up
from crawld.store.backup.restore import restore
from crawld.store.sqlite.store import last_run
from tests.outputs.helpers import flat_site, output, read, titles
from tests.support.daemon import RunningDaemon
from tests.support.reactor import react
from tests.support.simulation import Simulation
from tests.support.site import Reply, page
from tests.support.system import wait_until

FILES = ("out.csv", "out.sqlite", "out.json.gz", "runs/{run}/copy.jsonl")
OUTPUTS = "".join(output(name.split(".")[1], name) for name in FILES)


def crawld(*arguments):
    return CliRunner().invoke(main, [*map(str, arguments)])


def numbered(pages):
    def answer(hit):
        name = hit.path[1:]
        if name.endswith(".png"):
            return Reply(f"\x89PNG {name}", headers={"Content-Type": "image/png"})
        following = [f"/{int(name) + 1}"] if int(name) + 1 < pages else []
        return Reply(page(name, *following) + f'<img src="/{name}.png">')

    return answer


def assert_complete(home, pages):
    expected = [str(number) for number in range(pages)]
    for name in ("latest/items.jsonl", *FILES):
        assert titles(home / name.format(run="000001")) == expected, name
    seen = (home / "requests.seen").read_text().split()
    assert len(seen) == len(set(seen))
    assert "by something else" not in (home / "latest/crawl.log").read_text()


@pytest.fixture
def saved(tmp_path):
    Simulation(tmp_path / "state/jobs", flat_site("a")).crawl()
    back_up(tmp_path / "state", tmp_path / "backup")
    return tmp_path / "backup"


def test_a_backup_beside_a_daemon_in_mid_crawl_restores_to_every_item_once(project, serve):
    site = serve({"*": numbered(120), "/robots.txt": ""})
    project.job(
        f'start = "{site.url}/0"\n[http]\ndelay = "15ms"\n[pages.one]\nfollow = "a"\n'
        f'fields = {{ title = "h1", image = {{ css = "img::attr(src)", type = "file" }} }}{OUTPUTS}'
    )
    daemon, home = RunningDaemon(project), project.directory()
    wait_until((home / "out.csv").exists)
    done = crawld("backup", project.root / "backup", "--state", project.state)
    assert done.output.startswith("Copied 1 job to "), done.output
    assert (project.root / "backup").stat().st_mode & 0o777 == 0o600
    daemon.kill()
    shutil.rmtree(project.state)

    assert project.crawld("restore", "backup").stdout == f"Restored 1 job to {project.state}.\n"
    assert 0 < len(daemon.items()) < 120
    daemon.start()
    daemon.wait_for(state="idle", ended=bool)
    assert_complete(home, 120)
    for item in daemon.items():
        assert (home / item["image"]).read_text() == f"\x89PNG {item['title']}.png"


@pytest.mark.parametrize("step", ["_copy_outputs", "_open_appended", "_copy_database"])
@pytest.mark.parametrize("seconds", [1.7, 60], ids=["goes on", "ends"])
def test_the_crawl_may_move_between_any_two_steps(tmp_path, monkeypatch, step, seconds):
    sim = Simulation(tmp_path / "state/jobs", {"*": numbered(30)}, latency=0.2)
    job = 'start = "http://site.test/0"\npages.one = { follow = "a", fields.title = "h1" }'
    crawler = sim.start(job + OUTPUTS)
    sim.advance(2.5)
    original = getattr(snapshot.JobSnapshot, step)

    def then_crawl(*arguments):
        result = original(*arguments)
        sim.advance(seconds)
        return result

    monkeypatch.setattr(snapshot.JobSnapshot, step, then_crawl)
    back_up(tmp_path / "state", tmp_path / "backup")
    sim.finish(crawler)
    restore(tmp_path / "backup", tmp_path / "new")
    again = Simulation(tmp_path / "new/jobs", sim.pages)
    again.advance(sim.now)
    if last_run(home := tmp_path / "new/jobs/job").ended is None:
        assert again.crawl(job + OUTPUTS).number == 1
    else:
        assert react(lambda reactor: catch_up(crawler.settings, reactor, home)) == {}
    assert_complete(home, 30)


def test_outputs_and_keep_runs_wait_for_a_backup(tmp_path):
    sim, home = Simulation(tmp_path, flat_site("a")), tmp_path / "job"
    job = 'revisit = "always"\nkeep_runs = 1' + output("csv")
    sim.crawl(job)
    with locks.backing_up(home / "runs"):
        with locks.backing_up(home / layout.CURSORS):
            crawler = sim.start(job)
            sim.advance(20)
            assert len(read(home / "out.csv")) == 2
        assert "outputs/problems" not in sim.finish(crawler).stats
    assert (len(read(home / "out.csv")), layout.run_numbers(home)) == (4, [1, 2])


def test_a_job_at_rest_comes_back_as_it_was_with_an_operators_edit(tmp_path):
    sim, home = Simulation(tmp_path / "state/jobs", flat_site("a")), tmp_path / "state/jobs/书"
    for _ in range(2):
        sim.crawl(name="书", fresh=True)
    with (home / "requests.seen").open("a") as file:
        file.write("a" * 40 + "\n")
    (home / "state.db.old").write_bytes((home / "state.db").read_bytes()[:100] + b"\xff" * 9000)
    (home / "exports").symlink_to(tmp_path)
    assert "Left out" in crawld("backup", tmp_path / "b", "--state", tmp_path / "state").stderr
    assert restore(tmp_path / "b", tmp_path / "new") == ["书"]
    for name in ("requests.seen", "state.db.old", "runs/000001/items.jsonl", "latest/stats.json"):
        assert (tmp_path / "new/jobs/书" / name).read_bytes() == (home / name).read_bytes()
    assert not (tmp_path / "new").stat().st_mode & 0o007


def test_a_damaged_database_does_not_replace_the_last_backup(tmp_path, saved):
    before = saved.read_bytes()
    with (tmp_path / "state/jobs/job/state.db").open("r+b") as file:
        file.seek(4096 * 9)
        file.write(b"\xff" * 4096)
    done = crawld("backup", saved, "--state", tmp_path / "state")
    assert (done.exit_code, "state.db" in done.stderr) == (1, True)
    assert saved.read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup", "state"]


@pytest.mark.parametrize(
    "content", [b'start = "http://site.test/"', gzip.compress(b"{}\n", mtime=0)]
)
def test_only_an_older_backup_is_replaced(tmp_path, saved, content):
    assert crawld("backup", saved, "--state", tmp_path / "state").exit_code == 0
    saved.write_bytes(content)
    assert crawld("backup", saved, "--state", tmp_path / "state").exit_code == 2
    assert saved.read_bytes() == content


def test_a_directory_that_is_not_empty_is_refused(tmp_path, saved):
    (tmp_path / "new").mkdir()
    (tmp_path / "new/.notes").touch()
    done = crawld("restore", saved, "--state", tmp_path / "new")
    assert (done.exit_code, "is not empty" in done.stderr) == (1, True)
    assert [path.name for path in (tmp_path / "new").iterdir()] == [".notes"]


def packed(*members, version=1):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in ((MANIFEST, b'{"version": %d}' % version), *members):
            info = tarfile.TarInfo(name)
            if isinstance(content, str):
                info.type, info.linkname = tarfile.SYMTYPE, content
                archive.addfile(info)
            else:
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def newer_database():
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("PRAGMA user_version = 99")
        return db.serialize()


def with_a_bit_flipped(content):
    stored = bytearray(gzip.compress(gzip.decompress(content), compresslevel=0))
    stored[stored.index(b'"title"') + 1] ^= 1
    return stored


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[: len(content) // 2], "is damaged"),
        (lambda content: content[:-3], "is damaged (it is cut short)"),
        (with_a_bit_flipped, "is damaged (CRC check failed"),
        (lambda _: b"", "is not a backup"),
        (lambda _: b"title,price\n", "is not a backup"),
        (lambda _: packed(version=2), "has format 2"),
        (lambda _: packed(("jobs/job/state.db", newer_database())), "of job has format 99"),
        (lambda _: packed(("jobs/job/../../../../outside", b"x")), "no part of a state directory"),
        (lambda _: packed(("jobs/job/link", "../../../..")), "no part of a state directory"),
    ],
)
def test_a_bad_backup_is_refused_and_leaves_nothing(tmp_path, saved, spoil, message):
    saved.write_bytes(spoil(saved.read_bytes()))
    done = crawld("restore", saved, "--state", tmp_path / "new/state")
    assert (done.exit_code > 0, message in done.stderr) == (True, True), done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup", "state"]
