"""/metrics, as Prometheus reads it."""

import re
import subprocess
from datetime import datetime

from crawld.daemon.web.metrics import HELP
from tests.monitoring.helpers import BOOKS, WEB, Shop, get, metrics, port_of, run_again
from tests.support.system import program
from tests.test_docs import ROOT, blocks


def promtool(*arguments, **options):
    command = [program("promtool"), "check", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_accepts_every_metric(settled):
    text = get(port_of(settled), "/metrics").text
    promtool("metrics", input=text)
    assert set(re.findall(r"^crawld_(\w+)", text, re.MULTILINE)) == set(HELP)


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
