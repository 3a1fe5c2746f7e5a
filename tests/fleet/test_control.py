"""What an operator says to one daemon of a fleet, and what it answers."""

import json
import threading
import time

import pytest

from crawld.exceptions import CrawldError
from crawld.fleet.job import _merged as amended
from crawld.fleet.postgres.address import Address
from crawld.fleet.postgres.maintenance import PostgresMaintenance
from crawld.fleet.postgres.orders import Attendee, OrderBook, SharedJobState
from crawld.fleet.postgres.schema import schema_of
from tests.fleet.nodes import Web, exported, fleet_job, frozen, hosts_of, locked
from tests.support.daemon import Chain, PlainSocket
from tests.support.postgres import PASSWORD, query
from tests.support.project import read_lines
from tests.support.site import Reply, page
from tests.support.system import wait_until


def stands_still(web):
    time.sleep(0.3)  # for the transfers in flight
    hits = len(web.hits)
    time.sleep(0.7)
    return len(web.hits) == hits


def test_pause_resume_stop_and_cancel_act_on_the_whole_fleet(nodes, serve):
    web = Web(serve, 4, 0.1)
    first, second = both = [nodes.start(job=fleet_job(web.sites)) for _ in range(2)]
    wait_until(lambda: hosts_of(first.jobs()["job"]) == [2, 2])
    table = first.project.crawld("status").stdout
    assert f":{first.process.pid} (this one): running, 2 hosts" in table
    assert f":{second.process.pid}: running, 2 hosts" in table
    assert "is running or paused" in second.project.crawld("forget", "job").stderr

    with PlainSocket(second.console_port) as console:
        console.log_in(second.password).run("engine.pause()")
        first.wait_for(state="paused")
        wait_until(lambda: stands_still(web))
        console.run('tune("job", concurrency=7)')
    wait_until(lambda: first.ask("est", "job")["job"]["engine"]["concurrency"] == 7)
    second.restart()
    second.wait_for(state="paused", pages=len(web.hits))

    first.ask("resume", "job")
    second.wait_for(state="running")
    wait_until(lambda: not stands_still(web))

    second.ask("stop", "job")
    first.wait_for(state="stopped", queued=bool)
    wait_until(lambda: stands_still(web))
    first.ask("start", "job")
    wait_until(lambda: hosts_of(second.jobs()["job"]) == [2, 2])

    second.ask("cancel", "job")
    for daemon in both:
        daemon.wait_for(state="idle", run=1, outcome="cancelled", queued=0)
        assert "Traceback" not in daemon.output
    urls = [item["_url"] for item in exported(first)]
    assert len(urls) == len(set(urls)) == len(web.hits)


def test_a_node_with_no_room_under_max_running_keeps_no_hosts(nodes, serve):
    web = Web(serve, 2)
    full, other = (nodes.start(job=fleet_job(web.sites)) for _ in range(2))
    other.wait_for(nodes=lambda nodes: [node["hosts"] for node in nodes] == [1, 1])
    full.ask("pause", "job")
    full.configure("max_running = 1\n" + (full.project.etc / "crawld.toml").read_text())
    full.project.job(Chain(serve).job(), "local")
    full.ask("reload")
    full.ask("resume", "job")
    status = full.wait_for(state="waiting", reason="max_running is 1")
    assert [node["state"] for node in status["nodes"] if node["self"]] == ["waiting"]
    pages = len(web.finish())
    other.wait_for(outcome="finished", items=pages)
    full.wait_for(state="idle", outcome="finished")


def test_a_job_at_rest_is_asked_about_only_when_a_node_has_news_of_it(database):
    book = OrderBook(Address(database, 600))
    one, two = Attendee("one", "digest", "idle"), Attendee("two", "digest", "idle")

    def marks():
        return book.call_roll("one", ["a", "b"])

    assert marks() == {}
    for job in "ab":
        book.consult(job, one, None)
    seen = [marks()]
    for news in (
        lambda: book.consult("a", two, None),
        lambda: book.consult("a", two, lambda orders: SharedJobState(owed_after=0)),
        lambda: book.consult("a", two._replace(state="running"), None),
        lambda: book.consult("a", Attendee("two", "edited", "running"), None),
        lambda: query(database, "UPDATE crawld.attendance SET expires = 0"),
    ):
        news()
        seen.append(marks())
        book.consult("a", one, None)
        assert seen[-1] == marks() != seen[-2]
    assert len({mark["b"] for mark in seen}) == 1
    book.close()


def test_many_jobs_at_rest_hear_of_other_nodes_and_of_an_outage(nodes, cluster, serve):
    job = fleet_job([serve({"/0": page("only")})], 'schedule = "0 0 1 1 *"')
    jobs = {f"job{number}": job for number in range(8)}
    first, second = (nodes.start(**jobs) for _ in range(2))

    def all_show(state, count):
        return all((j["state"], len(j["nodes"])) == (state, count) for j in second.jobs().values())

    wait_until(lambda: all_show("idle", 2))
    first.ask("start", "job3")
    second.wait_for("job3", outcome="finished", items=1)
    cluster.stop()
    wait_until(lambda: all_show("waiting", 0))
    cluster.start()
    wait_until(lambda: all_show("idle", 2))
    first.ask("pause", "*")
    assert first.stop() == 0
    wait_until(lambda: all_show("paused", 1))


def test_a_tick_starts_one_run(nodes, serve):
    site = serve({"/0": page("only")})
    job = fleet_job([site], 'schedule = "every 3s"\noverlap = "queue"')
    began = time.monotonic()
    daemons = [nodes.start(job=job) for _ in range(3)]
    daemons[2].wait_for(run=lambda run: (run or 0) >= 4)
    daemons[0].ask("stop", "job")
    ticks = 1 + (time.monotonic() - began) // 3
    assert len(site.paths) <= daemons[0].jobs()["job"]["run"] <= ticks


def test_a_daemon_that_ticks_second_adds_nothing():
    before = SharedJobState(schedule="@daily", last_tick=1)
    first = amended(before, before, SharedJobState(schedule="@daily", last_tick=2, owed_after=4))
    late = SharedJobState("paused", schedule="@daily", last_tick=2.5, owed_after=5)
    assert amended(first, before, late) == SharedJobState("paused", "", 4, 0, "@daily", 2)


def test_nodes_that_disagree_say_so_and_an_edit_gets_one_run(nodes, serve):
    site = serve({"/0": page("only")})
    first, second = (nodes.start(job=fleet_job([site])) for _ in range(2))

    def agreement(daemon):
        return sorted(node["agrees"] for node in daemon.jobs()["job"]["nodes"])

    wait_until(lambda: agreement(first) == [True, True])
    first.wait_for(run=1, state="idle")
    edited = fleet_job([site], "scope.max_depth = 5")
    first.project.job(edited)
    for daemon in (first, second):
        wait_until(lambda daemon=daemon: agreement(daemon) == [False, True])
        wait_until(lambda daemon=daemon: "job is defined differently on" in daemon.output)
    assert "its job file differs from this one's" in second.project.crawld("status").stdout
    second.wait_for(run=2, state="idle")
    second.project.job(edited)
    wait_until(lambda: agreement(first) == agreement(second) == [True, True])
    assert second.wait_for(state="idle")["run"] == 2


def test_a_node_that_joins_with_another_file_takes_no_page_out_of_the_run(nodes, serve):
    go_on = threading.Event()
    site = serve({"/0": page("only", "/1"), "/1": lambda _: go_on.wait(60) and Reply("", 404)})
    job = fleet_job([site], 'pages.page = { follow = "a", fields.title = "title" }')
    first = nodes.start(job=job)
    first.wait_for(items=1)
    second = nodes.start(job=f"scope.max_depth = 5\n{job}")
    wait_until(lambda: second.ask("est", "job")["job"].get("engine", {}).get("state") == "running")
    go_on.set()
    wait_until(lambda: (job := first.jobs()["job"])["ended"] or job["run"] > 1)
    runs = json.loads(first.project.crawld("runs", "job", "--json").stdout)["runs"]
    assert (runs[-1]["status"], runs[-1]["error"]) == ("finished", None)


def test_with_a_wrong_password_fleet_jobs_wait_and_local_jobs_go_on(nodes, serve):
    site = serve({"/0": page("only")})
    wrong = nodes.database.replace(PASSWORD, "hunter2")
    daemon = nodes.start(database=wrong, job=fleet_job([site]), local=f'start = "{site.url}/0"')
    daemon.wait_for("local", outcome="finished", items=1)
    daemon.wait_for(state="waiting", reason=lambda why: "password authentication failed" in why)
    with pytest.raises(CrawldError, match="password authentication failed"):
        daemon.ask("pause", "job")
    export = daemon.project.crawld("export", "job")
    assert (export.returncode, len(export.stderr.splitlines())) == (1, 1)
    assert "hunter2" not in export.stderr + daemon.output + str(daemon.jobs())

    daemon.configure(f'[fleet]\ndatabase = "{nodes.database}"')
    daemon.wait_for(state="idle", outcome="finished", items=1)
    assert daemon.stop() == 0


def test_a_job_at_rest_says_so_when_the_database_stops_answering(nodes, serve):
    daemon = nodes.start(job=fleet_job([serve({})], 'schedule = "0 0 1 1 *"'))
    daemon.wait_for(state="idle", nodes=bool)
    with locked(nodes.database, "crawld.attendance"):
        status = daemon.wait_for(state="waiting", nodes=[])
        assert "the fleet's database has not answered" in status["reason"]
    daemon.wait_for(state="idle", reason=None)


def test_dropping_a_jobs_schema_drops_all_that_the_fleet_knew_of_it(nodes, serve):
    job = fleet_job([serve({"/0": page("only")})])
    first = nodes.start(job=job)
    first.wait_for(run=1, state="idle")
    first.ask("start", "job")
    first.wait_for(run=2, state="idle")
    first.ask("stop", "job")
    query(nodes.database, f"DROP SCHEMA {schema_of('job')} CASCADE")
    first.wait_for(run=None, state="idle")
    assert first.stop() == 0
    assert nodes.start(job=job).wait_for(state="idle", outcome="finished")["run"] == 1


def test_the_runs_of_a_job_that_was_local_are_kept_apart(nodes, serve):
    site = serve({"/0": page("only")})
    job = fleet_job([site], 'schedule = "0 0 1 1 *"\nkeep_runs = 3')
    old = nodes.start(job=job.replace("fleet = true", ""))
    for number in range(1, 4):
        old.ask("start", "job")
        old.wait_for(run=number, state="idle")
    new = nodes.start(job=job)
    new.ask("start", "job")
    new.wait_for(run=1, state="idle")
    new.stop()
    old.project.job(job)
    old.wait_for(run=1, nodes=bool)
    new.start()
    site.pages["/0"] = Reply(page("slow"), delay=600)
    with frozen(old):  # which would number the run after its own
        new.ask("start", "job")
    old.wait_for(run=2, nodes=lambda nodes: {node["state"] for node in nodes} == {"running"})
    runs = old.project.directory() / "runs"
    wait_until((runs / "000002.local").exists)
    assert [len(read_lines(path)) for path in runs.glob("*/items.jsonl")] == [1, 1, 1]
    assert json.loads((runs / "000002.local" / "stats.json").read_bytes())["page_count"] == 1
    store = PostgresMaintenance(Address(nodes.database, 30), old.project.directory())
    assert store.run_numbers() == [1, 2]
    store.remove_run(1)
    store.close()
    assert (runs / "000001").exists()


def test_a_job_that_one_node_pauses_for_memory_is_paused_on_all(nodes, serve):
    job = fleet_job(Web(serve, 1).sites)
    small, other = (nodes.start(job=job) for _ in range(2))
    small.wait_for(pages=bool)
    with PlainSocket(small.console_port) as console:
        run = console.log_in(small.password).run
        run("use(daemon)")
        run("daemon.memory._pause(daemon.registry.jobs['job'], 'memory is short')")
    reason = other.wait_for(state="paused")["reason"]
    assert reason.startswith("memory is short, on node ")
    assert reason.endswith(f":{small.process.pid}")


def test_what_a_fleet_cannot_do_is_refused(project, serve, database):
    job = fleet_job([serve({})])
    project.job(job)
    checked = project.crawld("check")
    assert checked.returncode == 2
    assert "fleet = true needs [fleet] database" in checked.stderr

    project.write("crawld.toml", f'[fleet]\ndatabase = "{database}"')
    run = project.run()
    assert (run.code, project.directory().exists()) == (2, False)
    assert "only daemons crawl it" in run.output
    project.env["PSYCOPG_IMPL"] = "missing"  # as when it finds no libpq
    export = project.crawld("export", "job")
    assert (export.returncode, len(export.stderr.splitlines())) == (2, 1)
    assert "pip install '.[fleet]'" in export.stderr
    del project.env["PSYCOPG_IMPL"]
    project.job(f'outputs = [{{ format = "warc", path = "all.warc" }}]\n{job}')
    assert 'format = "warc" cannot be used with fleet = true' in project.crawld("check").stderr
