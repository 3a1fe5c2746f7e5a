"""The table of a job's states: each event from each state, on the fake clock."""

from typing import get_args

import pytest

from crawld.daemon.job_states import State
from tests.support.site import Reply, page

# The simulation begins at 08:00 UTC.
SCHEDULE = 'schedule = "1 8 * * *"\noverlap = "queue"\ntimezone = "UTC"'
EVENTS = ("start", "pause", "resume", "stop", "cancel", "tick", "kill")
# For each way to be in a state, the state that each event leads to.
TABLE = {
    "idle": "running paused idle stopped idle running idle",
    "waiting for room": "waiting paused waiting stopped idle waiting waiting",
    "waiting for its hours": "waiting paused waiting stopped idle waiting waiting",
    "waiting in mid-run": "waiting paused waiting stopped idle waiting waiting",
    "running": "running paused running stopped idle running running",
    "running with no process": "running paused running stopped idle running running",
    "paused": "running paused running stopped idle paused paused",
    "paused with no process": "running paused running stopped idle paused paused",
    "paused with no run": "running paused idle stopped idle paused paused",
    "stopped": "running stopped running stopped idle stopped stopped",
    "failed": "running paused failed stopped idle running failed",
}


def endless(fetch):
    number = int(fetch.url.rpartition("/")[2] or 0)
    return page(number, f"/{number + 1}")


def bring_to(daemon, how, monkeypatch):
    sim = daemon.sim
    monkeypatch.setattr("crawld.daemon.runner.IDLE_SECONDS", 10.0)
    sim.pages["*"] = {
        "failed": Reply("", 404),
        "running with no process": Reply("", 429, {"Retry-After": "900"}),
    }.get(how, endless)
    if how == "waiting for room":
        daemon.configure(max_running=1)
        daemon.write('start = "http://other.test/"', "another", "delay = 5")
    keys = SCHEDULE + '\nhours = "22:00-06:00"' * (how == "waiting for its hours")
    job = daemon.write(keys, http="delay = 5")
    if how not in ("idle", "paused with no run"):
        daemon.ask("start")
    sim.advance(6)
    if how == "waiting in mid-run":
        daemon.write(f'{SCHEDULE}\nhours = "22:00-06:00"', http="delay = 5")
    elif how.startswith(("paused", "stopped")):
        daemon.ask("pause" if how.startswith("paused") else "stop")
    sim.advance(12 if "no process" in how else 1)
    assert job.state == how.split()[0]
    assert not ("no process" in how and job.runner.is_active)
    if how == "failed":
        sim.pages["*"] = endless


def test_the_table_has_every_state():
    assert {how.split()[0] for how in TABLE} == set(get_args(State))


@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize("how", TABLE)
def test_each_event_from_each_state(daemon, sim, monkeypatch, how, event):
    bring_to(daemon, how, monkeypatch)
    was_unfinished, number = daemon.job().unfinished, daemon.job().run_number
    if event == "tick":
        sim.advance(61 - sim.now)
    elif event == "kill":
        daemon.kill_and_restart()
    else:
        daemon.ask(event)
    expected = TABLE[how].split()[EVENTS.index(event)]
    sim.advance(1)
    sim.fetches.clear()
    sim.advance(6)
    job = daemon.job()
    assert daemon.status()["state"] == expected
    is_fetching = any(fetch.job == "job" for fetch in sim.fetches)
    assert is_fetching == (expected == "running" and how != "running with no process")
    if was_unfinished:  # only a cancel ends it, and nothing replaces it
        assert (job.run.number, job.run.status == "cancelled") == (number, event == "cancel")
    daemon.kill_and_restart()
    sim.advance(1)
    # A cancel lifts the state of a failed job, but what is stored is its failed run.
    assert daemon.status()["state"] == (
        "failed" if (how, event) == ("failed", "cancel") else expected
    )
