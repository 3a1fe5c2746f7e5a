"""SIGKILL to each of the daemon's processes."""

import os
import random
import time
from contextlib import suppress

import psutil
import pytest

from tests.support.daemon import Chain
from tests.support.project import read_lines
from tests.support.system import program, wait_until

SEEDS = int(os.environ.get("CRAWLD_TEST_SEEDS", 1))
WITH_A_CHILD = """
import subprocess

class Child:
    def open_spider(self):
        self.child = subprocess.Popen(["sleep", "600"])
"""


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_kill_leaves_an_orphan_or_costs_an_item(project, launch, serve, seed):
    draw = random.Random(seed)
    project.write("child.py", WITH_A_CHILD)
    chains = {name: Chain(serve) for name in "ab"}  # on one host, so they take turns
    for name, chain in chains.items():
        output = f'outputs = [{{ format = "jsonl", path = "{project.root}/{name}.jsonl" }}]'
        project.job(chain.job(f'pipelines = "child:Child"\n{output}'), name)
    daemon, seen = launch(), set()
    victims = ["supervisor", "fork server", "a", "b"] * 2
    draw.shuffle(victims)
    for victim in victims:
        pids = {name: daemon.wait_for(name, pid=bool)["pid"] for name in chains}
        time.sleep(draw.uniform(0, 0.7))
        supervisor, *others = daemon.processes()
        seen.update(others)
        if victim == "supervisor":
            daemon.kill()
        else:
            others = supervisor.children() if victim == "fork server" else []
            target = others[0] if others else psutil.Process(pids[victim])
            others = [target, *target.children(recursive=True)]
            target.kill()
        wait_until(lambda others=others: all(map(is_gone, others)), timeout=10)
        if victim == "supervisor":
            daemon.start()
        for name in chains if victim not in chains else [victim]:
            daemon.wait_for(name, pid=lambda pid, old=pids[name]: pid not in (None, old))

    expected = {name: chain.finish() for name, chain in chains.items()}
    for name, titles in expected.items():
        daemon.wait_for(name, outcome="finished", run=1, failed=0, pid=None, outputs={})
        assert daemon.titles(name) == titles
        assert sorted(one["title"] for one in read_lines(project.root / f"{name}.jsonl")) == titles
    seen.update(daemon.processes())
    assert daemon.stop() == 0
    wait_until(lambda: all(map(is_gone, seen)), timeout=10)


def test_a_browser_does_not_outlive_its_worker(project, launch, chain):
    program("chromium")
    project.job(chain.job("[pages.page]\nrender = true\nfollow = {}\nfields.title = 'title'"))
    daemon = launch()
    worker = psutil.Process(daemon.wait_for(items=bool)["pid"])
    started = worker.children(recursive=True)
    assert any("chrom" in process.name() for process in started)
    daemon.kill()
    wait_until(lambda: all(map(is_gone, [worker, *started])))


def test_a_job_at_rest_has_no_process(project, launch, chain):
    chain.finish()
    project.job(chain.job('schedule = "every 1h"'))
    daemon = launch()
    daemon.wait_for(outcome="finished", pid=None, memory=0, cpu_seconds=bool)

    def names():
        with suppress(psutil.NoSuchProcess):
            return [process.name() for process in daemon.processes()[1:]]

    wait_until(lambda: names() == ["crawld-forks"])
