"""`start` with its options, `run_after`, `wake` and the other verbs, on a fleet of two."""

import json
import time

from tests.fleet.nodes import Web, exported, fleet_job, hosts_of
from tests.support.site import Reply, page
from tests.support.system import wait_until

YEARLY = 'schedule = "0 0 1 1 *"'


def test_overrides_and_fresh_hold_on_every_node_and_run_after_runs_once(nodes, serve):
    sites = [serve({"*": Reply(page("x"), delay=0.1)}, f"127.0.0.{n}") for n in (2, 3)]
    starts = json.dumps([f"{site.url}/{{city}}/{{1..25}}" for site in sites])
    job = f"""fleet = true\n{YEARLY}\nstart = {starts}\nargs.city = "beijing"
        pages.page.fields.city = {{ expr = "city" }}
        [http]\ndelay = 0\nper_host = 1\nrobots = false"""
    later = serve({"/0": page("later")})
    after = fleet_job([later], 'run_after = "job"')
    first, second = both = [nodes.start(job=job, after=after) for _ in range(2)]
    first.ask("start", "job")
    second.wait_for(run=1, items=bool)

    waiting = second.project.start("start", "job", "--fresh", "-a", "city=武汉", "--wait")
    wait_until(lambda: (now := first.jobs()["job"])["run"] == 2 and hosts_of(now) == [1, 1])
    output = waiting.communicate(timeout=60)[0]
    assert waiting.returncode == 0, output
    assert "run 2 finished" in output
    assert "Arguments: -a 'city=武汉'\n" in output
    assert [item["city"] for item in exported(first) if item["_run"] == 2] == ["武汉"] * 50

    for daemon in both:
        daemon.wait_for("after", run=1, outcome="finished", state="idle")
    second.restart()
    assert first.project.crawld("start", "job", "--wait", "-a", "city=xian").returncode == 0
    second.wait_for("after", run=2, outcome="finished")
    time.sleep(2)  # for a run that should not come
    assert [(job["run"], job["state"]) for job in first.jobs().values()] == [
        (2, "idle"),
        (3, "idle"),
    ]
    assert later.paths == ["/0", "/0"]


def test_wake_on_one_node_ends_a_rest_that_another_holds(nodes, serve):
    site = serve({"/0": Reply("", 429, {"Retry-After": "3000"})})
    job = fleet_job([site])
    holder = nodes.start(job=job)
    holder.wait_for(problems=lambda problems: "host_resting" in str(problems))
    other = nodes.start(job=job)
    assert json.loads(other.project.crawld("queue", "job", "--json").stdout)["queued"] == 1
    site.pages["/0"] = Reply("", 429, {"Retry-After": "80000"})
    assert other.ask("wake", "job") == ["job: woke 127.0.0.1"]
    for daemon in (holder, other):
        daemon.wait_for(run=1, state="failed")

    site.pages["/0"] = page("back")
    assert other.ask("wake", "job")[0].startswith("job: woke 127.0.0.1; ")
    assert holder.project.crawld("start", "job", "--wait").returncode == 0
    assert holder.ask("wake", "job") == ["job: no host is resting"]


def test_the_verbs_and_hours_reach_every_node(nodes, serve):
    web = Web(serve, 2)
    first, second = (nodes.start(job=fleet_job(web.sites)) for _ in range(2))
    wait_until(lambda: hosts_of(first.jobs()["job"]) == [1, 1])
    assert first.project.crawld("block", "job", "/900$").returncode == 0
    wait_until(lambda: second.ask("queue", "job")["blocked"] == ["/900$"])
    assert second.project.crawld("unblock", "job", "/900$").returncode == 0
    wait_until(lambda: first.ask("queue", "job")["blocked"] == [])
    for site in web.sites:  # one of which is the other node's
        assert first.project.crawld("add", "job", f"{site.url}/900").returncode == 0
        wait_until(lambda site=site: "/900" in site.paths)
    assert "Run 1 " in second.project.crawld("logs", "job").stdout

    hour = time.gmtime().tm_hour
    closed = f'hours = "{(hour + 2) % 24}-{(hour + 3) % 24}"\ntimezone = "UTC"'
    for daemon in (first, second):
        daemon.project.job(fleet_job(web.sites, closed))
    for daemon in (first, second):
        daemon.wait_for(state="waiting", reason=lambda why: "outside its hours" in why, pid=None)
    second.project.job(fleet_job(web.sites))
    second.wait_for(state="running", run=1, nodes=lambda nodes: sum(n["hosts"] for n in nodes) == 2)
    assert first.jobs()["job"]["state"] == "waiting"
