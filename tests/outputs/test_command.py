from pathlib import Path

import pytest

from crawld.exceptions import ConfigError
from crawld.outputs.sinks import command as module
from tests.outputs.helpers import command, flat_site, output, titles
from tests.support.simulation import Simulation
from tests.support.system import wait_until

ALWAYS = 'revisit = "always"\n'


@pytest.fixture
def sim(tmp_path):
    return Simulation(tmp_path, flat_site("a", "b"))


def has_ended(pid_file):
    try:
        return Path(f"/proc/{int(pid_file.read_text())}/stat").read_text().split()[2] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_it_runs_once_after_each_run_that_passed_and_no_shell_reads_it(sim, tmp_path):
    job = command("cp", "--backup=numbered", "{items}", "{job} $(touch x); {a} {run}.jsonl")
    for keys in ("", "checks.min_items = 9\n", ""):
        sim.crawl(ALWAYS + keys + job)
    copies = sorted(path for path in tmp_path.iterdir() if path.is_file())
    assert [path.name for path in copies] == [f"job $(touch x); {{a}} 00000{n}.jsonl" for n in "13"]
    assert [titles(path) for path in copies] == [["home", "a", "b"]] * 2


def test_it_gets_only_its_kinds_and_waits_for_the_other_outputs(sim, tmp_path):
    (tmp_path / "sent").mkdir()
    sim.crawl(
        'pages.list = { follow = { css = "a", kind = "leaf" }, fields = { title = "h1" } }\n'
        'pages.leaf.fields.title = "h1"'
        + command("cp", "{items}", "job/out.csv", "sent", more='kinds = "leaf"')
        + output("csv", more='when = "passed"')
    )
    assert titles(tmp_path / "sent/items.jsonl") == ["a", "b"]
    assert titles(tmp_path / "sent/out.csv") == ["home", "a", "b"]


def test_it_is_tried_again_until_it_exits_with_0(sim, tmp_path):
    job = ALWAYS + command("cp", "{items}", "sent/{run}.jsonl")
    run = sim.crawl(job)
    assert run.status == "finished"
    assert "for run 1 it exited with 1: cp: " in run.stats["outputs/problems"]["command cp"]
    (tmp_path / "sent").mkdir()
    assert "outputs/problems" not in sim.crawl(job).stats
    assert sorted(path.stem for path in (tmp_path / "sent").iterdir()) == ["000001", "000002"]


def test_a_missing_program_is_named(sim):
    problems = sim.crawl(command("./upload")).stats["outputs/problems"]
    assert problems == {"command upload": "cannot run ./upload: No such file or directory"}


def test_one_that_hangs_is_ended_with_its_children(sim, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "GRACE_SECONDS", 0.1)
    script = "trap '' TERM; sleep 100 & echo $! > child; echo waiting; wait"
    run = sim.crawl(command("sh", "-c", script, more='timeout = "500ms"'))
    problem = "for run 1 it was ended after its timeout of 500ms: waiting"
    assert run.stats["outputs/problems"] == {"command sh": problem}
    wait_until(lambda: has_ended(tmp_path / "child"))


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_it_does_not_outlive_crawld_and_runs_again_later(project, serve, end):
    script = "echo {run} >> runs; test -e pid || { sleep 100 & echo $! > pid; wait; }"
    job = f'start = "{serve(flat_site()).url}/"' + command("sh", "-c", script)
    process, pid = project.start("run", project.job(job)), project.etc / "pid"
    wait_until(lambda: pid.exists() and pid.read_text())
    getattr(process, end)()
    process.wait(20)
    wait_until(lambda: has_ended(pid))
    assert project.run().code == 0
    assert (project.etc / "runs").read_text().split()[:2] == ["000001", "000001"]


def test_a_line_for_a_shell_is_refused(sim):
    with pytest.raises(ConfigError, match="run: must be a list of a program and its arguments"):
        sim.start('[[outputs]]\nformat = "command"\nrun = "cp {items} /srv"')
