"""Starting, stopping, detaching, and the commands."""

import json
import os
import re
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from crawld.util.text import columns_of
from tests.support.daemon import SETTINGS, PlainSocket
from tests.support.site import Reply, page
from tests.support.system import wait_until


def test_after_any_exit_running_jobs_continue_and_paused_ones_stay_paused(project, launch, chain):
    project.job(chain.job())
    project.job(chain.job(), "held")
    daemon = launch()
    daemon.wait_for("held", pages=lambda pages: pages)
    daemon.ask("pause", "held")
    for end in (daemon.kill, daemon.stop, daemon.kill):
        end()
        daemon.start()
        before = daemon.wait_for(state="running")["pages"]
        daemon.wait_for(pages=lambda pages, before=before: pages > before + 1)
        assert daemon.jobs()["held"]["state"] == "paused"
    daemon.ask("resume", "held")
    titles = chain.finish()
    for name in ("job", "held"):
        daemon.wait_for(name, state="idle", run=1, outcome="finished")
        assert daemon.titles(name) == titles


def test_sigterm_does_not_wait_for_a_server_that_hangs(project, launch, serve):
    site = serve({"/": page("home", "/slow"), "/slow": Reply(page("slow"), delay=600)})
    project.job(f'start = "{site.url}/"')
    daemon = launch()
    wait_until(lambda: "/slow" in site.paths)
    assert daemon.stop() == 0
    assert "did not close in time" not in daemon.output
    assert not {"crawld.pid", "control.sock"} & {path.name for path in project.state.iterdir()}
    site.pages["/slow"] = page("slow")
    daemon.start()
    daemon.wait_for(outcome="finished")
    assert daemon.titles() == ["home", "slow"]


@pytest.mark.parametrize("flags", [(), ("--detach",)])
def test_a_daemon_that_cannot_start_says_why_in_one_line(project, launch, flags):
    def refusal(*more):
        done = project.crawld("daemon", *flags, *more)
        (line,) = done.stderr.splitlines()
        return done.returncode, line

    first = launch()
    code, line = refusal()
    assert (code, f"already running on {project.state} (pid {first.process.pid})" in line) == (
        1,
        True,
    )
    other = ("--state", project.root / "other")
    port = first.console_port
    first.configure(f"[console]\nport = {port}")
    first.ask("reload")
    code, line = refusal(*other)
    assert (code, f"127.0.0.1:{port}: Address already in use" in line) == (1, True)
    first.configure("[memory]\nlimit = '5MB'")
    code, line = refusal(*other)
    assert (code, "memory.limit is 5MB, but the daemon needs" in line) == (2, True)


def test_detach_returns_when_the_daemon_is_ready_even_past_a_stale_pidfile(project, serve):
    project.write("crawld.toml", SETTINGS)
    project.job(f'start = "{serve({"/": page("home")}).url}/"')
    project.state.mkdir()
    (project.state / "crawld.pid").write_text("99999999\n")
    done = project.crawld("daemon", "--detach", "--config", "etc", "--state", "state")
    assert done.returncode == 0, done.stderr
    pid = int((project.state / "crawld.pid").read_text())
    try:
        assert f"pid {pid}" in done.stdout
        assert os.getsid(pid) != os.getsid(0)
        wait_until(lambda: "run 1 finished" in (project.state / "crawld.log").read_text())
        assert project.crawld("shutdown").returncode == 0
        assert not (project.state / "crawld.pid").exists()
    except BaseException:
        os.kill(pid, signal.SIGKILL)
        raise


def test_the_commands_work_on_a_state_path_too_long_for_a_socket(project, launch, chain):
    project.state = project.root / ("很长" * 30)
    project.env["CRAWLD_STATE"] = str(project.state)
    assert project.crawld("status").returncode == 3
    project.job(chain.job(), "新闻")
    project.job("strat = 1", "broken")
    launch()
    assert stat.S_IMODE((project.state / "control.sock").stat().st_mode) == 0o600
    assert project.crawld("pause", "新闻").stdout == "新闻: paused\n"
    (job,) = json.loads(project.crawld("status", "新*", "--json").stdout)["jobs"]
    assert (job["name"], job["state"], job["error"]) == ("新闻", "paused", None)

    heading, broken, *notes, news = project.crawld("status").stdout.splitlines()
    assert heading.index("STATE") == broken.index("invalid") == columns_of(news.split("paused")[0])
    assert "strat" in "".join(notes)
    unknown = project.crawld("stop", "nosuch")
    assert (unknown.returncode, "the jobs are broken, 新闻" in unknown.stderr) == (1, True)


def test_the_control_socket_answers_nonsense_with_an_error(project, launch):
    launch()
    for request, error in [(b"\xff{", "JSON"), (b'{"version": 9, "command": "status"}', "version")]:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(project.state / "control.sock"))
            connection.sendall(request + b"\n")
            assert error in json.loads(connection.makefile().readline())["error"]


def test_status_imports_nothing_heavy(project):
    command = [sys.executable, "-X", "importtime", "-m", "crawld", "status"]
    imports = subprocess.run(command, env=project.env, capture_output=True, text=True).stderr
    assert "crawld.daemon.client" in imports
    assert not re.findall(r"\b(twisted|pydantic|rich)\b", imports)


def test_the_demo_says_how_to_log_in_and_where_the_items_are(project):
    project.env["TMPDIR"] = str(project.root)
    demo = project.start("demo")
    guide = ""
    while "Ctrl-C" not in guide:
        guide += (line := demo.stdout.readline())
        assert line, guide
    items = Path(re.search(r"tail -f (\S+)", guide)[1])
    wait_until(lambda: items.exists() and items.stat().st_size)
    with PlainSocket(int(re.search(r"telnet 127.0.0.1 (\d+)", guide)[1])) as console:
        console.log_in(re.search(r"Password: (\S+)", guide)[1])
        assert "demo" in console.run("jobs()")
    demo.send_signal(signal.SIGINT)
    assert demo.wait(30) == 0
    assert not project.state.exists()
