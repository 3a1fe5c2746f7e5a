"""The daemon, when files that it relies on are missing, deleted or shared."""

import shutil
import signal
import socket
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from crawld.daemon.client import NoDaemon
from crawld.exceptions import CrawldError
from tests.support.daemon import RunningDaemon
from tests.support.site import page
from tests.support.system import wait_until


def answers(daemon):
    try:
        return daemon.ask("status")
    except NoDaemon:
        return False


def test_files_that_were_missing_at_the_start_are_looked_for_again(project, launch, serve):
    site = serve({"*": page("found")})
    start = f'start = "{site.url}/"\n'
    project.job('start_file = "urls.txt"', "listed")
    project.job(start + '[http]\ndelay = 0\nauth = { bearer = { file = "token" } }', "secret")
    project.job(start + 'pages.p.fields.title = { css = "h1", call = "mine:same" }', "python")
    daemon = launch()
    for name in ("listed", "secret", "python"):
        daemon.wait_for(name, state="invalid")
    project.write("urls.txt", f"{site.url}/\n")
    project.write("token", "t0k")
    project.write("mine.py", "def same(value): return value")
    for name in ("listed", "secret", "python"):
        daemon.wait_for(name, state="idle", outcome="finished")
        assert daemon.titles(name) == ["found"]
    assert daemon.output.count("listed is invalid:") == 1


@pytest.mark.parametrize("part", ["", "jobs"])
def test_deleted_state_is_said_and_begun_again(project, launch, chain, serve, part):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def health():
        try:
            return urlopen(f"http://127.0.0.1:{port}/healthz").status
        except HTTPError as error:
            return error.code

    small = f'start = "{serve({"/": page("only")}).url}/"\n'
    project.job(chain.job())
    project.job(small, "done")
    project.job(small + 'schedule = "@yearly"', "held")
    daemon = launch(f"[web]\nport = {port}")
    daemon.ask("pause", "held")
    daemon.wait_for(pages=lambda pages: pages > 3)
    daemon.wait_for("done", outcome="finished")
    assert health() == 200
    daemon.process.send_signal(signal.SIGSTOP)  # or it would write while `rmtree` deletes
    shutil.rmtree(project.state / part)
    daemon.process.send_signal(signal.SIGCONT)
    assert health() == 503
    wait_until(lambda: health() == 200)
    assert daemon.jobs()["held"]["state"] == "paused"
    titles = chain.finish()
    daemon.wait_for(outcome="finished", run=1)
    daemon.wait_for("done", outcome="finished")
    assert (daemon.titles(), daemon.titles("done")) == (titles, ["only"])
    assert "the daemon has started again" in (project.state / "crawld.log").read_text()
    assert daemon.password
    assert "already running" in project.crawld("daemon").stderr
    assert daemon.stop() == 0


def test_a_deleted_socket_comes_back_and_the_run_goes_on(project, launch, chain):
    project.job(chain.job())
    daemon = launch()
    daemon.wait_for(pages=lambda pages: pages)
    (project.state / "control.sock").unlink()
    wait_until(lambda: answers(daemon))
    titles = chain.finish()
    daemon.wait_for(outcome="finished")
    assert "control.sock was deleted" in daemon.output
    assert len(chain.site.paths) == len(titles)


def test_a_daemon_whose_directory_another_has_taken_leaves_it_alone(project, launch):
    first = launch()
    first.process.send_signal(signal.SIGSTOP)
    shutil.rmtree(project.state)
    second = RunningDaemon(project)
    first.process.send_signal(signal.SIGCONT)
    assert first.process.wait(30) == 1
    assert "cannot go on: a daemon is already running" in first.output
    assert second.ask("status")
    assert int((project.state / "crawld.pid").read_text()) == second.process.pid


def test_a_run_whose_directory_is_deleted_ends_and_leaves_nothing_half_done(sim):
    sim.pages["*"] = lambda fetch: page(fetch.path, *(["/a", "/b"] if fetch.path == "/" else []))
    crawler = sim.start("[http]\ndelay = 5")
    sim.until(lambda: "/a" in sim.paths)
    shutil.rmtree(sim.directory / "job")
    with pytest.raises(CrawldError, match=r"state\.db was deleted"):
        sim.finish(crawler)
    assert sim.titles(sim.crawl()) == ["/", "/a", "/b"]


def test_two_files_with_one_stem_do_not_share_their_state(project, launch, serve):
    text = f'start = "{serve({"/": page("home")}).url}/"\n[http]\ndelay = 0'
    first, moved = project.root / "job.toml", project.root / "moved" / "job.toml"
    first.write_text(text)
    assert project.crawld("run", "job.toml").returncode == 0
    second = project.job(text)
    for command in ("run", "export"):
        refused = project.crawld(command, second)
        assert (refused.returncode, refused.stdout) == (2, "")
        assert f"{second} and {first} would share" in refused.stderr
    moved.parent.mkdir()
    first.rename(moved)
    assert project.crawld("run", moved).returncode == 0
    daemon = launch()
    assert str(moved) in daemon.wait_for(state="invalid")["error"]
    moved.unlink()
    daemon.wait_for(state="idle", run=2)
    first.symlink_to(second)
    assert project.crawld("export", first).returncode == 0

    note = project.directory() / ".job_file.json"
    note.write_text('{"version": 2}')
    assert "has format 2" in project.crawld("run", second).stderr
    assert note.read_text() == '{"version": 2}'
