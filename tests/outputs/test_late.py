"""What the daemon's short-lived workers deliver while a job is at rest."""

import json

import psutil

from tests.fleet.nodes import Nodes, fleet_job
from tests.outputs.helpers import command, flat_site, notify, output, postgres, titles
from tests.support.daemon import RunningDaemon
from tests.support.postgres import PASSWORD, query
from tests.support.site import Reply, page
from tests.support.system import wait_until

SHOP = """
    emit = "changes"
    previous = true
    [pages.list]
    each = "li"
    key = "名"
    fields = { "名" = "b", "价" = { css = "i", type = "float" } }
"""


def shop(**prices):
    return "".join(f"<li><b>{name}</b><i>{price}</i>" for name, price in prices.items())


def subjects(inbox):
    return [json.loads(hit.body)["title"] for hit in inbox.hits]


def test_outputs_that_are_added_or_mended_at_rest_catch_up(project, serve, database):
    site, inbox = serve({"/": shop(茶=9, 米=2)}), serve({"*": Reply("", 500)})
    job = f'start = "{site.url}/"\n{SHOP}'
    project.run(job)
    site.pages["/"] = shop(茶=8.5, 盐=1)
    project.run()
    job += notify(inbox) + command("cp", "{items}", "sent/{run}.jsonl")
    job += output("csv", "{today:%Y}.csv.gz", 'when = "passed"')
    project.job(job + postgres(database.replace(PASSWORD, "wr0ng-w0rd"), 'mode = "upsert"'))

    daemon = RunningDaemon(project)
    problems = daemon.wait_for(outputs=bool)["outputs"]
    assert sorted(problems) == ["command cp", "notify json", "postgres table items"]
    status = project.crawld("status").stdout
    assert "password authentication failed" in status
    assert "wr0ng" not in status + daemon.output
    assert len(list(project.directory().glob("2*.csv.gz"))) == 1

    daemon.stop()
    (project.etc / "sent").mkdir()
    inbox.pages["*"], refused = "", len(inbox.hits)
    project.env["DATABASE"] = database
    project.job(job + postgres({"env": "DATABASE"}, 'mode = "upsert"'))
    daemon.start()
    wait_until((project.etc / "sent/000002.jsonl").exists)
    daemon.wait_for(run=2, outputs={})
    rows = query(database, 'SELECT "名", "价", _previous FROM items ORDER BY 2')
    assert rows == [("盐", 1, None), ("茶", 8.5, {"价": 9})]
    assert subjects(inbox)[refused:] == ["job: 1 changed, 1 new, 1 gone"]
    assert "Traceback" not in daemon.output


def test_a_failed_run_puts_nothing_in_until_it_is_accepted(project, serve, database):
    site = serve(flat_site(*"abcd"))
    job = f'start = "{site.url}/"\nrevisit = "always"\nchecks.max_drop = 0.5'
    project.job(job + postgres(database, 'when = "passed"'))
    daemon = RunningDaemon(project)
    daemon.wait_for(run=1, outcome="finished")
    site.pages["/"] = page("bare")
    daemon.ask("start", "job")
    daemon.wait_for(run=2, state="failed", outputs={})
    assert query(database, "SELECT DISTINCT _run FROM items") == [(1,)]
    assert project.crawld("accept", "job").returncode == 0
    wait_until(lambda: query(database, "SELECT title FROM items WHERE _run = 2") == [("bare",)])


def test_a_command_and_its_children_end_with_a_worker_that_is_killed(project, serve):
    script = "test -e pids && exec touch again; sleep 100 & echo $PPID $$ $! > p; mv p pids; wait"
    project.job(f'start = "{serve(flat_site()).url}/"' + command("sh", "-c", script))
    daemon = RunningDaemon(project)
    wait_until((project.etc / "pids").exists)
    pids = map(int, (project.etc / "pids").read_text().split())
    worker, *started = map(psutil.Process, pids)
    worker.kill()
    wait_until(lambda: all(map(has_ended, started)))
    wait_until((project.etc / "again").exists)
    daemon.wait_for(state="idle", outputs={})


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_fleet_delivers_each_run_once_whichever_node_is_there(tmp_path, serve, cluster, database):
    site, inbox = serve({"/0": page("0", "/1"), "/1": page("1")}), serve({"*": ""})
    sent, name = tmp_path / "sent", "later"
    job = fleet_job([site]) + notify(inbox) + command("cp", "{items}", f"{sent}/{{run}}.jsonl")
    job += postgres(cluster.url(name), 'when = "passed"')
    nodes = Nodes(tmp_path, database)
    try:
        first = nodes.start(job=job)
        first.wait_for(outcome="finished", outputs=lambda problems: len(problems) == 2)
        assert first.stop() == 0
        sent.mkdir()
        query(database, f"CREATE DATABASE {name}")
        second = nodes.start(job=job)
        wait_until((sent / "000001.jsonl").exists)
        second.wait_for(run=1, state="idle", outputs={})
    finally:
        nodes.close()
    assert query(cluster.url(name), "SELECT title FROM items") == [("0",), ("1",)]
    assert titles(sent / "000001.jsonl") == ["0", "1"]
    assert subjects(inbox) == ["job: 2 items"]
