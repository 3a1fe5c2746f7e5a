"""Runs that give up their process for a long rest or pause, and `wake`. On the fake clock."""

import pytest

from crawld.exceptions import ConfigError
from tests.support.site import Reply, page

TWO = 'start = ["http://site.test/a", "http://site.test/b"]'
ONE_AT_A_TIME = "delay = 0\nper_host = 1\nretries = 50"


def refusal(seconds):
    return Reply("", 429, {"Retry-After": str(seconds)})


@pytest.fixture(autouse=True)
def _short_idle(monkeypatch):
    monkeypatch.setattr("crawld.daemon.runner.IDLE_SECONDS", 20.0)


def test_a_resting_run_gives_up_its_process_and_is_back_in_time(daemon, sim):
    sim.pages["*"] = refusal(900)
    job = daemon.write(TWO, http=ONE_AT_A_TIME)
    sim.advance(30)
    status = daemon.status()
    assert (job.runner.is_active, status["state"]) == (False, "running")
    assert [problem["code"] for problem in status["problems"]] == ["host_resting"]
    sim.pages["*"] = lambda fetch: page(fetch.path)
    daemon.until_ended(1)
    assert daemon.titles(1) == ["/a", "/b"]
    assert [round(fetch.time) for fetch in sim.fetches] == [0, 900, 900]


def test_a_long_pause_gives_up_its_process_and_a_command_brings_it_back(daemon, sim):
    sim.pages["*"] = lambda fetch: page(fetch.path)
    job = daemon.write(TWO, http="delay = 1000")
    sim.advance(1)
    daemon.ask("pause")
    sim.advance(30)
    assert (job.runner.is_active, job.state) == (False, "paused")
    daemon.ask("tune", delay=0)
    daemon.ask("add", url="http://site.test/c")
    sim.advance(30)
    assert (job.runner.is_active, len(sim.fetches)) == (False, 1)
    daemon.ask("resume")
    daemon.until_ended(1)
    assert (daemon.titles(1), sim.now < 70) == (["/a", "/b", "/c"], True)


@pytest.mark.parametrize(
    ("reply", "http", "tries"),
    [(refusal(1000), "", 4), (Reply("", 403), 'blocked = { status = 403, wait = "5m" }', 6)],
)
def test_a_host_that_always_refuses_is_given_up_on_across_processes(
    daemon, sim, reply, http, tries
):
    sim.pages["*"] = reply
    daemon.beat = 5
    daemon.write('start = "http://site.test/{1..50}"', http=f"{ONE_AT_A_TIME}\n{http}")
    assert daemon.until_ended(1).status == "failed"
    assert (len(sim.fetches), len(daemon.launcher.opened)) == (tries, tries)


def test_time_in_which_the_daemon_was_down_is_not_held_against_a_host(daemon, sim):
    replies = [refusal(100), refusal(100)]
    sim.pages["*"] = lambda fetch: replies.pop() if replies else page(fetch.path)
    daemon.write(TWO, http=ONE_AT_A_TIME)
    sim.advance(5)
    daemon.kill_and_restart(away=7200)
    daemon.until_ended(1)
    assert daemon.titles(1) == ["/a", "/b"]


@pytest.mark.parametrize("when", ["at once", "with no process", "stopped", "after a restart"])
@pytest.mark.parametrize("woken", ["first", "second"])
def test_wake_ends_a_rest_for_every_job_and_for_good(daemon, sim, when, woken):
    sim.pages["*"] = refusal(3000)
    for name in ("first", "second"):
        daemon.write(TWO, name, ONE_AT_A_TIME)
    sim.advance(0.1 if when == "at once" else 30)
    if when == "stopped":
        daemon.ask("stop", "*")
    elif when == "after a restart":
        daemon.kill_and_restart()
        sim.advance(1)
    assert len(sim.fetches) == 1
    sim.pages["*"] = lambda fetch: page(fetch.path)
    assert daemon.ask("wake", woken) == [f"{woken}: woke site.test"]
    if when == "stopped":
        daemon.kill_and_restart()
        daemon.ask("start", "*")
    for name in ("first", "second"):
        daemon.until_ended(1, name)
        assert daemon.titles(1, name) == ["/a", "/b"]
    assert sim.now < 40


def test_wake_lifts_a_retry_after_that_was_too_long_to_wait_for(daemon, sim):
    sim.pages["*"] = refusal(80_000)
    daemon.write(TWO, http=ONE_AT_A_TIME)
    daemon.until_ended(1)
    sim.pages["*"] = lambda fetch: page(fetch.path)
    daemon.ask("start")
    assert (daemon.until_ended(2).status, len(sim.fetches)) == ("failed", 1)
    assert daemon.ask("wake")[0].startswith("job: woke site.test; its pages come with")
    daemon.ask("start")
    daemon.until_ended(3)
    assert daemon.titles(3) == ["/a", "/b"]


def test_wake_takes_one_host_however_it_is_written(daemon, sim):
    sim.pages["*"] = refusal(3000)
    daemon.write('start = ["http://site.test/", "http://书店.test/"]')
    sim.advance(30)
    sim.pages["*"] = page("back")
    assert daemon.ask("wake", host="other.test") == ["job: other.test is not resting"]
    assert daemon.ask("wake", host="https://书店.TEST:8443/x") == ["job: woke xn--1jqq80b.test"]
    sim.advance(5)
    assert [fetch.url for fetch in sim.fetches[2:]] == ["http://xn--1jqq80b.test/"]
    with pytest.raises(ConfigError, match="expected a host"):
        daemon.ask("wake", host="a b")
