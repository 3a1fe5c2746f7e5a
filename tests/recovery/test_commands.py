"""`run -o`, exit statuses, `accept` and health, through the real command and daemon."""

import csv
import json
import sqlite3
import subprocess
from contextlib import closing

import pytest

from crawld.daemon import timetable
from crawld.store.records import Run
from tests.monitoring.helpers import WEB, Hook, details, metrics, run_again
from tests.recovery.shop import KINDS, MAINTENANCE, Shop, job
from tests.support.daemon import Chain
from tests.support.site import Reply
from tests.support.system import program, wait_until


@pytest.fixture
def shop(serve):
    shop = Shop(24, per_page=8)
    shop.site = serve({"*": shop, "/robots.txt": ""})
    shop.job = lambda top="", kinds=KINDS: job(
        f'start = "{shop.site.url}/"\n{top}', "retries = 0", kinds
    )
    return shop


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return sorted(row["title"] for row in csv.DictReader(file))


def test_the_file_holds_the_site_s_items_after_every_good_run(project, shop):
    file, text = project.root / "books.csv", shop.job("keep_runs = 1")
    assert project.run(text, "-o", file).code == 0
    del shop.prices["b023"]
    shop.prices["b100"] = 1
    second = project.run(text, "-o", file)
    assert (second.values("title"), rows(file)) == (["b100"], list(shop.prices))
    assert "Skipped 23 pages as already seen; --fresh" in second.output
    assert "Health: ok\n" in second.output and "Wrote 24 items to" in second.output

    shop.faults = {"/": MAINTENANCE}
    third = project.run(text, "-o", file)
    assert (third.code, rows(file)) == (1, list(shop.prices))
    assert "Health: failing\n  no_items" in third.output and "left as it was" in third.output

    shop.faults, shop.prices["b101"] = {}, 1
    assert project.run(text, "-o", file, "--only-new").code == 0
    assert rows(file) == ["b101"]
    current = project.crawld("export", "job", "--current").stdout.splitlines()
    assert sorted(json.loads(line)["title"] for line in current) == sorted([*shop.prices, "b023"])


@pytest.mark.parametrize(("path", "health"), [("/1", "warning"), ("/2", "ok")])
def test_the_file_keeps_what_lies_behind_a_blank_list_page_for_three_runs(
    project, shop, path, health
):
    file, counts = project.root / "books.csv", []
    project.run(shop.job())
    shop.faults[path] = MAINTENANCE
    for number in range(4):
        run = project.run(shop.job(), "-o", file)
        assert number or f"Health: {health}" in run.output
        counts.append(len(rows(file)))
    assert counts == [24, 24, 24, 8 * int(path[1])]


def test_the_real_changes_of_a_failed_run_reach_the_file_with_the_next(project, shop):
    file, text = project.root / "changes.csv", shop.job('emit = "changes"')
    project.run(text, "-o", file)
    shop.faults, shop.prices["b001"] = {"/b003": MAINTENANCE}, 11
    failed = project.run(text, "-o", file)
    assert (failed.code, len(rows(file))) == (1, 24)
    assert "changes come with those of the next" in failed.output
    shop.faults, shop.prices["b002"] = {}, 11
    for expected in (["b001", "b002"], []):
        assert (project.run(text, "-o", file).code, rows(file)) == (0, expected)


def test_the_file_grows_while_a_limit_cuts_the_pass(project, shop):
    file, counts = project.root / "books.csv", []
    for _ in range(3):
        assert project.run(shop.job("limits.pages = 10"), "-o", file).code == 0
        counts.append(len(rows(file)))
    assert counts[0] < counts[1] < counts[2] == 24


def test_a_signal_leaves_the_file_alone(project, serve):
    chain, file = Chain(serve), project.root / "out.jsonl"
    file.write_text("good\n")
    process = project.start("run", project.job(chain.job()), "-o", file)
    wait_until(lambda: len(chain.site.hits) > 3)
    process.terminate()
    assert (process.wait(30), file.read_text()) == (143, "good\n")
    titles = chain.finish()
    assert project.run(None, "-o", file).code == 0
    assert sorted(json.loads(line)["title"] for line in file.read_text().splitlines()) == titles


def test_a_file_that_cannot_be_written_is_refused_before_the_crawl(project, shop):
    (project.root / "taken").write_text("")
    done = project.crawld("run", project.job(shop.job()), "-o", "taken/books.csv")
    assert (done.returncode, shop.site.hits) == (1, [])
    assert "taken is not a directory" in done.stderr


def test_a_dash_streams_json_lines(project, shop, serve):
    path = project.job(shop.job())
    for new in ("b100", "b101"):
        shop.prices[new] = 1
        done = project.crawld("run", path, "-o", "-")
        assert sorted(json.loads(one)["title"] for one in done.stdout.splitlines()) == list(
            shop.prices
        )
        assert "finished" in done.stderr

    endless = project.job(Chain(serve).job(), "endless")
    process = project.start("run", endless, "-o", "-", stderr=subprocess.PIPE)
    assert json.loads(process.stdout.readline())["title"] == "0"
    process.stdout.close()
    assert process.wait(30) == 141
    assert "Traceback" not in process.stderr.read()


def test_a_redesign_deletes_nothing_from_a_table_until_it_is_accepted(project, shop):
    table = project.root / "shop.db"
    output = f'outputs = [{{ format = "sqlite", path = "{table}", mode = "upsert" }}]'
    text = shop.job(f'emit = "changes"\n{output}')

    def count():
        with closing(sqlite3.connect(table)) as db:
            return db.execute("SELECT count(*) FROM items").fetchone()[0]

    project.job(text)
    assert "has not run yet" in project.crawld("accept", "job").stderr
    project.run()
    shop.prices = {"b000": 10}
    held = project.run()
    assert (held.code, held.items, count()) == (1, [], 24)
    assert "`crawld accept job`" in held.output
    latest = json.loads(project.crawld("runs", "job", "--json").stdout)["runs"][0]
    assert [one["code"] for one in latest["problems"]] == ["changes_held", "fewer_items"]
    assert "failing\n" in project.crawld("runs", "job").stdout

    assert "compared with run 2" in project.crawld("accept", "job").stdout
    told = project.run()
    assert (told.code, told.stats["health"], len(told.items), count()) == (0, "ok", 23, 1)


def test_an_unknown_code_is_refused_with_a_suggestion(project, shop):
    done = project.crawld("check", project.job(shop.job('health.ignore = ["no_item"]')))
    assert done.returncode == 2 and "no_items" in done.stdout + done.stderr


def test_health_is_in_the_status_the_page_the_metrics_and_the_alerts(project, launch, shop, serve):
    hook = Hook(serve)
    shop.spoil(["b001", "b002", "b003"], Reply("", 500))
    project.job(shop.job('emit = "changes"'))
    daemon = launch(WEB + hook.settings)
    status = daemon.wait_for(outcome="finished", health="warning", failed=3)
    [problem] = status["problems"]
    assert problem["message"].startswith("3 of 27 pages failed (11%)")
    assert f"warning\n  failed_pages: {problem['message']}" in project.crawld("status").stdout
    assert metrics(daemon)["job_health/warning"] == metrics(daemon)["job_problem/failed_pages"] == 1
    assert details(daemon)["runs"][0]["health"] == "warning"
    assert problem["message"] in hook.wait_for("job has a warning")["message"]

    shop.faults, shop.prices = {}, {"b000": 10}
    assert run_again(daemon)["health"] == "failing"
    assert "changes are held back" in hook.wait_for("job failed")["message"]
    assert project.crawld("accept", "job").returncode == 0
    daemon.wait_for(run=3, state="idle", health="ok", items=20)
    hook.wait_for("job has recovered")


def test_the_daemon_tries_the_failed_pages_of_a_job_with_no_schedule_again(project, launch, shop):
    shop.spoil(["b001"], Reply("", 500))
    project.job(shop.job('revisit = "always"'))
    daemon = launch()
    assert daemon.wait_for(outcome="finished", failed=1)["next_run"]
    daemon.stop()
    shop.faults = {}
    shop.site.hits.clear()
    # The pause before the first retry has passed by the clock that this daemon sees.
    library = subprocess.check_output([program("faketime"), "now", "printenv", "LD_PRELOAD"])
    project.env |= {"LD_PRELOAD": library.decode().strip(), "FAKETIME": "+60s"}
    project.env["FAKETIME_DONT_FAKE_MONOTONIC"] = "1"
    daemon.start()
    daemon.wait_for(run=2, outcome="finished", failed=0, next_run=None)
    assert (daemon.titles(), shop.site.paths) == (["b001"], ["/b001"])


def test_its_pauses_grow_and_end():
    def pause(retry, **stats):
        run = Run(9, 0, "finished", 100, retry=retry, stats={"pages/owed": 1} | stats)
        return (time := timetable.retry_time(run)) and time - 100

    assert [pause(retry) for retry in range(5)] == [30, 600, 3 * 3600, 25 * 3600, None]
    assert pause(0, **{"pages/owed": 0, "pages/listed": 4}) is None  # dead links
    assert pause(4, **{"scheduler/put_off": 9, "page_count": 60}) == 30  # it got further
    doubtful = {"pages/owed": 0, "pages/doubtful": 3, "health": "warning"}
    assert pause(0, **doubtful, problems=[{"code": "empty_field"}]) == 30
    assert pause(0, **doubtful, problems=[{"code": "output_behind"}]) is None


def test_an_endless_run_takes_turns_with_a_job_that_waits(project, launch, chain, shop):
    project.job(chain.job('schedule = "every 1s"'), "endless")
    daemon = launch("max_running = 1")
    daemon.wait_for("endless", state="running", pages=bool)
    project.job(shop.job())
    daemon.wait_for(outcome="finished", items=24)
    status = daemon.wait_for("endless", state="running", run=1)
    assert [problem["code"] for problem in status["problems"]] == ["endless"]
