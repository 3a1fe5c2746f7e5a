"""Several real daemons on one run."""

import json
import signal
import time
from itertools import pairwise

from tests.fleet.nodes import Web, exported, fleet_job, frozen, hosts_of, locked
from tests.support.postgres import query
from tests.support.project import read_lines
from tests.support.site import Reply, page
from tests.support.system import wait_until


def urls(items):
    return sorted(item["_url"] for item in items)


def goes_on(daemon):
    pages = daemon.jobs()["job"]["pages"]
    daemon.wait_for(state="running", pages=lambda now: now > pages + 10)


def shares(daemon, *hosts):
    wait_until(lambda: hosts_of(daemon.jobs()["job"]) == list(hosts))


def test_every_item_comes_once_through_a_kill_a_freeze_and_a_database_restart(
    nodes, cluster, serve, tmp_path
):
    web, hook, copy = Web(serve, 12, 0.2), serve({"*": ""}), tmp_path / "copy.jsonl"
    outputs = f"""outputs = [
        {{ format = "webhook", url = "{hook.url}" }},
        {{ format = "jsonl", path = "{copy}" }},
    ]"""
    killed, thawed, steady = (
        nodes.start("3s", job=fleet_job(web.sites, outputs)) for _ in range(3)
    )
    shares(steady, 4, 4, 4)
    wait_until(lambda: hook.hits)

    killed.kill()  # the leader
    shares(steady, 6, 6)
    goes_on(steady)
    with frozen(thawed):  # its successor
        shares(steady, 12)
        goes_on(steady)
    shares(steady, 6, 6)
    assert "silent for longer than its lease" in thawed.output

    cluster.stop()
    for daemon in (thawed, steady):
        daemon.wait_for(state="waiting", reason=lambda why: "fleet's database" in (why or ""))
    cluster.start()
    goes_on(steady)

    expected = web.finish()
    for daemon in (thawed, steady):
        status = daemon.wait_for(state="idle", outcome="finished")
        assert (status["run"], status["queued"]) == (1, 0)
        assert status["pages"] == status["items"] == len(expected)
        assert "Traceback" not in daemon.output
    assert urls(exported(thawed)) == urls(read_lines(copy)) == expected
    parcels = {hit.headers["Idempotency-Key"]: json.loads(hit.body) for hit in hook.hits}
    assert urls(item for parcel in parcels.values() for item in parcel["items"]) == expected


def test_an_outage_longer_than_the_lease_costs_no_page_and_no_local_job(nodes, cluster, serve):
    web = Web(serve, 2, 0.1)
    staying, leaving = (nodes.start("3s", job=fleet_job(web.sites)) for _ in range(2))
    shares(staying, 1, 1)
    cluster.stop()
    staying.wait_for(state="waiting", reason=lambda why: "fleet's database" in (why or ""))
    assert leaving.stop() == 0
    local = serve({"/": page("local")}, "127.0.0.2")  # a host of the fleet job's
    staying.project.job(f'start = "{local.url}"', "local")
    staying.wait_for("local", outcome="finished", items=1)
    hits = len(web.hits)
    time.sleep(3)
    assert len(web.hits) == hits
    cluster.start()
    shares(staying, 2)
    expected = web.finish()
    staying.wait_for(state="idle", outcome="finished", pages=len(expected))
    assert urls(exported(staying)) == expected
    assert "silent for longer" not in staying.output
    assert "Traceback" not in staying.output + leaving.output


def test_a_thawed_node_starts_no_transfer_before_it_has_asked_the_database(nodes, serve):
    web = Web(serve, 1, 0)
    web.finish(50)
    daemon = nodes.start("2s", job=fleet_job(web.sites, http='delay = "1s"'))
    daemon.wait_for(pages=2)
    with frozen(daemon), locked(nodes.database, "crawld.nodes"):
        time.sleep(2.2)
        hits = len(web.hits)
        daemon.process.send_signal(signal.SIGCONT)
        daemon.wait_for(reason=lambda why: "fleet's database" in (why or ""))
        time.sleep(1)
        assert len(web.hits) == hits
    wait_until(lambda: len(web.hits) > hits)


def test_a_node_that_wakes_after_the_run_has_ended_is_at_rest(nodes, serve):
    web = Web(serve, 2)
    sleeper, other = (nodes.start("3s", job=fleet_job(web.sites)) for _ in range(2))
    wait_until(lambda: hosts_of(other.jobs()["job"]) == [1, 1])
    with frozen(sleeper):
        pages = len(web.finish())
        other.wait_for(outcome="finished", items=pages)
    sleeper.wait_for(state="idle", outcome="finished", items=pages, reason=None, error=None)


def test_an_output_that_was_down_is_caught_up_by_another_node(nodes, serve):
    site, hook = serve({"/0": page("only")}), serve({"*": Reply(status=503)})
    job = fleet_job([site], f'outputs = [{{ format = "webhook", url = "{hook.url}" }}]')
    first = nodes.start(job=job)
    first.wait_for(outcome="finished", outputs=bool)
    assert first.stop() == 0
    hook.pages["*"], refused = "", len(hook.hits)
    second = nodes.start(job=job)
    wait_until(lambda: len(hook.hits) > refused)
    second.wait_for(run=1, state="idle", outputs={})
    assert len(hook.hits) == refused + 1
    assert len({(hit.headers["Idempotency-Key"], hit.body) for hit in hook.hits}) == 1


def test_a_hosts_delay_holds_across_nodes_jobs_and_errands(nodes, serve):
    web = Web(serve, 1, 0)
    (site,) = web.sites
    web.finish(8)
    spider = f"""
        from crawld import Request, Spider

        class Errands(Spider):
            def start_requests(self):
                yield Request("{serve({"*": ""}).url}/")

            async def parse(self, response):
                for n in range(3):
                    await self.crawler.engine.download(Request(f"{site.url}/{{n}}"))
    """
    http = 'delay = "400ms"\nrobots = false'
    idle = 'schedule = "0 0 1 1 *"'
    errands = f'fleet = true\n{idle}\nspider = "errands:Errands"\nscope.hosts = ["*"]\n'
    daemons = {
        "one": nodes.start(one=fleet_job([site], idle, http)),
        "two": nodes.start(two=fleet_job([site], idle, http)),
        "three": nodes.start(
            files={"errands.py": spider}, three=f"{errands}scope.private = true\n[http]\n{http}"
        ),
    }
    for name, daemon in daemons.items():
        daemon.ask("start", name)
    for name, daemon in daemons.items():
        daemon.wait_for(name, outcome="finished")
    assert len(site.hits) == 8 + 8 + 3
    # The server may note one arrival late, but not gain on the delay over several.
    times = sorted(hit.time for hit in site.hits)
    assert min(later - earlier for earlier, later in pairwise(times)) > 0.1
    assert all(later - earlier > 1.2 for earlier, later in zip(times, times[4:], strict=False))
    pages = [int(hit.path[1:]) for hit in site.hits]
    assert pages.index(7) > 8, "no job had to wait until another was done"


def test_the_strictest_limits_on_a_host_hold_for_a_job_on_another_node(nodes, serve):
    web = Web(serve, 1, 0)
    strict = nodes.start(strict=fleet_job(web.sites, http='delay = "300ms"'))
    strict.wait_for("strict", pages=bool)
    lax = nodes.start(lax=fleet_job(web.sites))
    lax.wait_for("lax", pages=lambda pages: pages > 5, slowed_by=["a job on another node"])
    times = sorted(hit.time for hit in web.hits)
    assert all(later - earlier > 0.8 for earlier, later in zip(times, times[4:], strict=False))
    strict.ask("cancel", "strict")
    lax.wait_for("lax", slowed_by=[], pages=lambda pages: pages > 100)


def test_a_node_whose_commits_the_database_has_lost_joins_anew(nodes, serve):
    web = Web(serve, 2)
    daemon = nodes.start(job=fleet_job(web.sites))
    daemon.wait_for(pages=lambda pages: pages > 5)
    query(nodes.database, "UPDATE crawld.members SET commits = commits - 2")
    wait_until(lambda: "has lost this node's last commits" in daemon.output)
    expected = web.finish()
    daemon.wait_for(outcome="finished")
    assert urls(exported(daemon)) == expected


def test_limits_and_checks_go_by_the_fleets_totals(nodes, serve):
    web = Web(serve, 4, 0.2)
    keys = 'schedule = "0 0 1 1 *"\nlimits.pages = 80\nchecks.min_fill = { title = 1.0 }'
    first, second = (nodes.start(job=fleet_job(web.sites, keys)) for _ in range(2))
    first.ask("start", "job")
    statuses = [daemon.wait_for(state="idle", outcome="finished") for daemon in (first, second)]
    assert 80 <= statuses[0]["pages"] == statuses[1]["pages"] == len(web.hits) < 140
    for daemon in (first, second):
        latest = daemon.project.directory() / "latest"
        stats = json.loads((latest / "stats.json").read_bytes())
        assert stats["finish_reason"] == "closespider_pagecount"
        assert stats["checks/items"] == stats["downloader/response_status_count/200"] - 4
        assert any(e["signal"] == "item_scraped" for e in read_lines(latest / "events.jsonl"))

    expected = web.finish()
    while len(web.hits) < len(expected):  # each run inherits the queue
        number = second.jobs()["job"]["run"]
        second.ask("start", "job")
        second.wait_for(run=number + 1, state="idle")
        if not second.jobs()["job"]["queued"]:
            break
    assert sorted(set(urls(exported(first)))) == expected


def test_changes_failures_and_forgetting_work_from_any_node(nodes, serve):
    sites = [
        serve({"/0": page("home", "/a", "/b"), "/a": page("a"), "/b": page("b")}, f"127.0.0.{n}")
        for n in (2, 3)
    ]
    job = fleet_job(sites, 'emit = "changes"\nkeep_runs = 1')
    first, second = nodes.start(job=job), nodes.start(job=job)
    second.wait_for(run=1, state="idle", items=6)
    sites[0].pages["/a"], sites[1].pages["/b"] = page("new"), Reply(status=404)
    second.ask("start", "job")
    first.wait_for(run=2, state="idle")
    second.wait_for(run=2, state="idle")
    changes = [(item["_url"], item["_change"]) for item in exported(first)]
    assert changes == [(f"{sites[0].url}/a", "changed"), (f"{sites[1].url}/b", "gone")]
    assert len(first.project.crawld("export", "job", "--current").stdout.splitlines()) == 5
    assert f"{sites[1].url}/b\n  HTTP 404" in first.project.crawld("failed", "job").stdout
    assert second.project.crawld("forget", "job", "--match", "/a$").stdout == "Forgot 2 pages.\n"


def test_cookies_are_shared_and_spider_state_is_refused(nodes, serve):
    web = Web(serve, 2, 0)
    site = serve({"/0": Reply(page("home"), headers={"Set-Cookie": "id=7; Max-Age=999"})})
    spider = """
        from crawld import Spider

        class Counting(Spider):
            def parse(self, response):
                self.state["pages"] = 1
    """
    jobs = {"job": fleet_job([site]), "state": fleet_job(web.sites, 'spider = "count:Counting"')}
    first = nodes.start(files={"count.py": spider}, **jobs)
    first.wait_for(outcome="finished")
    assert "spider.state cannot be used" in first.wait_for("state", state="failed")["error"]
    assert first.stop() == 0

    second = nodes.start(files={"count.py": spider}, **jobs)
    second.wait_for("state", state="failed", run=1)
    second.ask("start", "job")
    second.wait_for(run=2, outcome="finished")
    assert [hit.headers["Cookie"] for hit in site.hits if hit.path == "/0"] == [None, "id=7"]
