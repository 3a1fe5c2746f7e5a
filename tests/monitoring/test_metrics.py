"""/metrics, as Prometheus reads it."""

import os
import re
import signal
import subprocess
from datetime import datetime

import psutil
import pytest

from crawld.daemon.web.metrics import HELP
from tests.monitoring.helpers import BOOKS, WEB, Shop, get, metrics, port_of, run_again
from tests.support.daemon import PlainSocket
from tests.support.system import program
from tests.test_docs import ROOT, blocks


def promtool(*arguments, **options):
    command = [program("promtool"), "check", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_accepts_every_metric(settled):
    text = get(port_of(settled), "/metrics").text
    promtool("metrics", input=text)
    of_a_running_job = {"job_limited_by", "job_latency_seconds"}
    assert set(re.findall(r"^crawld_(\w+)", text, re.MULTILINE)) == set(HELP) - of_a_running_job


def test_the_figures_are_the_jobs(settled):
    books, rotten, leap = (metrics(settled, name) for name in (BOOKS, "rotten", "leap"))
    expected = {
        "items_total": 4,
        "failed_pages_total": 1,
        "responses_total/200": 5,
        "runs_total/finished": 1,
        "last_run_failed": 0,
        "job_state/idle": 1,
        "job_state/running": 0,
    }
    assert {key: books[key] for key in expected} == expected
    assert books["process_resident_memory_bytes"] > 2**20
    assert rotten["last_run_failed"] == rotten["runs_total/failed"] == 1
    next_run = datetime.fromisoformat(settled.jobs()["leap"]["next_run"])
    assert leap["next_run_timestamp_seconds"] == next_run.timestamp()
    assert metrics(settled, "broken")["job_invalid"] == 1


def test_counters_add_up_runs_that_nobody_scraped_and_begin_anew(project, launch, serve):
    project.job(Shop(serve, "5").job)
    daemon = launch(WEB)
    daemon.wait_for(state="idle", run=1)
    for _ in range(2):
        run_again(daemon)
    before = metrics(daemon)
    assert (before["items_total"], before["runs_total/finished"]) == (3, 3)
    daemon.restart()
    after = metrics(daemon)
    assert (after["items_total"], after["runs_total/finished"]) == (0, 0)
    assert after["last_run_end_timestamp_seconds"] == before["last_run_end_timestamp_seconds"]


def test_a_workers_memory_cpu_and_restarts_are_shown_everywhere(project, launch, chain):
    project.job(chain.job())
    daemon = launch(f"{WEB}[memory]\ninterval = '200ms'")
    first = daemon.wait_for(pid=bool, pages=bool, cpu_seconds=bool, restarts=0)
    os.kill(first["pid"], signal.SIGKILL)
    job = daemon.wait_for(restarts=1, pid=lambda pid: pid not in (None, first["pid"]), latency=bool)
    daemon.wait_for(limited_by=bool)
    promtool("metrics", input=get(port_of(daemon), "/metrics").text)
    found, resident = metrics(daemon), psutil.Process(job["pid"]).memory_info().rss
    assert found["job_memory_bytes"] == pytest.approx(resident, rel=0.2)
    assert found["job_cpu_seconds_total"] > first["cpu_seconds"]
    assert found["job_restarts_total"] == 1 and found["job_latency_seconds"] > 0
    assert len([key for key in found if key.startswith("job_limited_by/")]) == 1
    shares = sum(process.memory_full_info().pss for process in daemon.processes())
    assert found["memory_bytes"] == pytest.approx(shares, rel=0.3)
    with PlainSocket(daemon.console_port).log_in(daemon.password) as console:
        assert re.search(r"memory +\d+MB.*cpu_seconds +\d.*restarts +1", console.run("est()"), re.S)
    daemon.ask("stop", "job")
    at_rest = metrics(daemon)
    assert at_rest["job_memory_bytes"] == 0
    assert at_rest["job_cpu_seconds_total"] >= found["job_cpu_seconds_total"]


def test_without_the_extra_it_says_what_to_install(project, launch):
    (project.root / "prometheus_client.py").write_text("raise ImportError")
    port = port_of(launch(WEB))
    answer = get(port, "/metrics")
    assert answer.status == 501 and "pip install '.[metrics]'" in answer.text
    assert get(port, "/healthz").status == 200


def test_the_manual_has_every_metric_and_rules_that_promtool_accepts(tmp_path):
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert set(re.findall(r"\bcrawld_(\w+)", manual)) == set(HELP)
    [rules] = blocks("docs/monitoring.md", "yaml")
    (tmp_path / "rules.yml").write_text(rules)
    promtool("rules", tmp_path / "rules.yml")
