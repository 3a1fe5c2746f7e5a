"""Operating a real daemon from the shell."""

import json
import os
import re
import signal

import click
import pytest

from crawld.cli import main
from crawld.daemon.crawl_log import find_tail, read_on
from crawld.store import layout
from tests.support.daemon import PlainSocket
from tests.support.site import Reply, page
from tests.support.system import free_port
from tests.test_tutorial import DOCS, Reader, blocks, steps

YEARLY = 'schedule = "0 0 1 1 *"'


def said(project, *arguments, code=0):
    done = project.crawld(*arguments)
    assert done.returncode == code, done.stderr
    return (done.stderr if code else done.stdout).strip()


def test_start_waits_through_a_restart_of_the_worker(project, launch, chain):
    project.job(chain.job(YEARLY))
    daemon = launch()
    waiting = project.start("start", "job", "--wait")
    os.kill(daemon.wait_for(pages=bool)["pid"], signal.SIGKILL)
    daemon.wait_for(restarts=1, pid=bool)
    titles = chain.finish()
    output = waiting.communicate(timeout=60)[0]
    assert waiting.returncode == 0
    assert re.search(f"job: run 1 finished after .* and {len(titles)} items", output)
    assert daemon.titles() == titles


def test_start_waits_for_each_job_and_exits_as_run_does(project, launch, serve):
    site = serve({"/wuhan": page("武汉")})
    for name in ("shop-a", "shop-b"):
        project.job(f'{YEARLY}\nstart = "{site.url}/{{city}}"\nargs.city = "wuhan"', name)
    daemon = launch()
    assert said(project, "start", "shop-*", "--wait").count("run 1 finished") == 2
    failed = project.crawld("start", "shop-a", "--wait", "-a", "city=xian")
    assert failed.returncode == 1
    assert "Arguments: -a city=xian\nCause: cannot fetch" in failed.stdout
    assert f"  {site.url}/xian: HTTP 404" in failed.stdout
    assert "did you mean 'city'" in said(project, "start", "shop-a", "-a", "cty=x", code=2)
    with PlainSocket(daemon.console_port) as console:
        console.log_in(daemon.password).run('start("shop-b", args={"city": ["a", "b"]})')
    daemon.wait_for("shop-b", run=2, ended=bool)
    assert sorted(site.paths[-2:]) == ["/a", "/b"]


def test_the_wait_ends_with_a_stop_a_cancel_ctrl_c_or_the_daemon(project, launch, chain):
    project.job(chain.job(YEARLY))
    daemon = launch()
    for end, code, text in [
        (lambda _: daemon.ask("stop", "job"), 1, "run 1 stopped"),
        (lambda _: daemon.ask("cancel", "job"), 1, "run 1 cancelled"),
        (lambda waiting: waiting.send_signal(signal.SIGINT), 130, "run 2 goes on in the daemon"),
        (lambda _: daemon.kill(), 3, "the daemon has gone away before run 2 ended"),
    ]:
        waiting = project.start("start", "job", "--wait")
        assert waiting.stdout.readline() == "job: running\n"
        daemon.ask("pause", "job")
        assert waiting.stdout.readline() == "job: paused\n"
        end(waiting)
        assert (waiting.wait(30), text in waiting.stdout.read()) == (code, True)


def test_the_verbs_steer_a_run_from_the_shell_as_from_the_console(project, launch, serve):
    site = serve({"*": lambda hit: page(hit.path), "/robots.txt": ""})
    site.pages["/1"] = Reply("", 429, {"Retry-After": "3000"})
    project.job(f'start = "{site.url}/{{1..4}}"\n[http]\ndelay = 0\nper_host = 1', "新闻")
    daemon = launch()
    daemon.wait_for("新闻", problems=bool)
    assert re.search(r"127.0.0.1 +resting for \d+ s: HTTP 429", said(project, "est", "新闻"))
    assert "delay = 0.01, per_host = 2" in said(
        project, "tune", "新闻", "--delay", "10ms", "--per-host", "2"
    )
    assert json.loads(said(project, "est", "新*", "--json"))["新闻"]["engine"]["delay"] == 0.01
    assert "duration" in said(project, "tune", "新闻", "--delay", "soon", code=2)
    assert said(project, "add", "新闻", f"{site.url}/5") == f"新闻: added {site.url}/5"
    assert "changes nothing" in said(project, "add", "新闻", f"{site.url}/5")
    assert "out of scope" in said(project, "add", "新闻", "http://127.0.0.2:9/", code=1)
    for regex in ("/2$", "/3$"):
        said(project, "block", "新闻", regex)
    assert "blocks /2$" in said(project, "add", "新闻", f"{site.url}/x/2", code=1)
    assert said(project, "unblock", "新闻", "/3$") == "新闻: unblocked /3$"
    assert "the run blocks /2$" in said(project, "unblock", "新闻", "/4$", code=1)
    queue = said(project, "queue", "新闻", "-n", "1")
    assert queue.startswith("新闻: 5 requests queued")
    assert queue.endswith(f"Blocked:\n  /2$\nOldest:\n  {site.url}/2  (page)")
    with PlainSocket(daemon.console_port) as console:
        run = console.log_in(daemon.password).run
        assert run("queue(limit=1)") == queue
        assert run("logs()") == said(project, "logs", "新闻")
        assert run("wake(host='elsewhere.test')") == "新闻: elsewhere.test is not resting"
        assert "not blocked" in run("unblock('x')")
        assert "args gives values" in run("start(args={'city': []})")
    del site.pages["/1"]
    assert said(project, "wake", "新闻", "127.0.0.1") == "新闻: woke 127.0.0.1"
    daemon.wait_for("新闻", outcome="finished")
    assert daemon.titles("新闻") == ["/1", "/3", "/4", "/5"]
    done = [action for action, _ in daemon.actions("新闻")]
    assert done == ["tune", "add", "add", "block", "block", "unblock", "wake"]
    assert "has no open run" in said(project, "tune", "新闻", "--delay", "1", code=1)


def test_logs_follows_from_before_the_first_run_into_later_ones(project, serve):
    project.job(f'start = "{serve({"/": page("one")}).url}/"')
    following = project.start("logs", "job", "-f")
    assert following.stdout.readline() == "job has not run yet.\n"
    lines = "".join(project.run().log for _ in range(2)).splitlines(keepends=True)
    assert [following.stdout.readline() for _ in lines] == lines
    assert "Run 1 closed" in said(project, "logs", "job", "--run", "1", "-n", "1")
    assert "no files of a run 7" in said(project, "logs", "job", "--run", "7", code=1)


@pytest.mark.parametrize("count", [0, 1, 2, 9000, 20_000, 20_001])
def test_the_tail_of_a_log_has_whole_lines(tmp_path, count):
    lines = [f"第{number}行\n" for number in range(20_000)]
    (layout.open_run_directory(tmp_path, 3) / "crawl.log").write_text("".join(lines) + "torn")
    piece, text = find_tail(tmp_path, count), ""
    while (piece := read_on(tmp_path, piece.run, piece.offset, across_runs=True)).text:
        text += piece.text
    assert text == "".join(lines[-count:] if count else [])


def test_an_edit_of_a_base_counts_and_run_after_follows_crawld_run(project, launch, serve):
    site = serve({"*": lambda hit: page(hit.path)})
    (project.etc / "common").mkdir()
    project.write("common/site.toml", f'start = "{site.url}/1"')
    project.write("common/shop.toml", 'extends = "site.toml"')
    project.job('extends = "common/shop.toml"')
    project.job(f'start = "{site.url}/after"\nrun_after = "job"', "after")
    daemon = launch()
    daemon.wait_for("after", run=1, outcome="finished")
    project.write("common/site.toml", "start = ")
    assert "site.toml" in daemon.wait_for(state="invalid")["error"]
    project.write("common/site.toml", f'start = "{site.url}/2"')
    daemon.wait_for("after", run=2, outcome="finished")
    assert daemon.titles() == ["/2"]
    assert project.run().code == 0
    daemon.wait_for("after", run=3, outcome="finished")


def test_the_how_to_page_prints_what_it_shows(project, launch):
    port = str(free_port())
    (_, job), *sessions = blocks((DOCS / "how-to/operate.md").read_text().replace("8023", port))
    project.write("books.toml", job)
    reader = Reader(project.root)
    reader.env |= {name: project.env[name] for name in ("CRAWLD_CONFIG", "CRAWLD_STATE")}
    try:
        serving = f"The practice site is at http://127.0.0.1:{port}/\n"
        reader.type(f"python -m crawld.practice --port {port} &", serving)
        launch()
        for command, shown in (step for _, text in sessions for step in steps(text, "$ ")):
            reader.type(command, shown)
    finally:
        reader.leave()


def test_help_lists_each_command_once_under_a_task():
    context = click.Context(main, terminal_width=200)
    text = main.get_help(context)
    assert sorted(re.findall(r"^  ([a-z][a-z-]+)  +[A-Z]", text, re.M)) == sorted(
        main.list_commands(context)
    )
    assert re.search(r"Steer a run:\n  tune .*\n  add ", text)
