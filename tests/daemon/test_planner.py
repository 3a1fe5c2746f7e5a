"""Which runs a job owes: `start -a`, `--fresh` and `run_after`. On the fake clock."""

import pytest

from crawld.exceptions import ConfigError
from tests.support.site import Reply, page

CITIES = 'start = "http://site.test/{city}/{1..3}"\nargs.city = "beijing"'
WUHAN = ["city=武汉"]
SLOW = "delay = 2"


@pytest.fixture(autouse=True)
def _pages(sim):
    sim.pages["*"] = lambda fetch: page(fetch.path)


def cities(daemon, number):
    daemon.until_ended(number)
    names = {"%E6%AD%A6%E6%B1%89": "武汉"}
    return [names.get(city := title.split("/")[1], city) for title in daemon.titles(number)]


def assert_no_more_runs(daemon, number, name="job"):
    daemon.sim.advance(20)
    assert (daemon.job(name).run_number, daemon.job(name).has_work) == (number, False)


@pytest.mark.parametrize("steps", [*range(0, 60, 8), 200])
def test_overrides_are_kept_through_a_kill_at_any_moment(daemon, sim, steps):
    daemon.configure(max_running=1)
    job = daemon.write(CITIES, http=SLOW)
    daemon.until_ended(1)
    daemon.write('start = "http://other.test/{1..2}"', "other", SLOW)
    assert daemon.ask("start", arguments=WUHAN) == ["job: waiting (max_running is 1)"]
    sim.until(lambda: job.state == "running")
    for _ in range(steps):
        sim.clock.step()
    daemon.kill_and_restart()
    assert cities(daemon, 2) == ["武汉"] * 3
    assert_no_more_runs(daemon, 2)
    daemon.ask("start")
    assert daemon.until_ended(3).overrides == {}


@pytest.mark.parametrize("is_owed_before", [True, False])
def test_a_run_with_overrides_does_not_stand_in_for_a_usual_one(daemon, sim, is_owed_before):
    keys = f'{CITIES}\nhours = "08:02-09:00"\nschedule = "1 8 * * *"\ntimezone = "UTC"'
    daemon.write(keys)
    sim.advance(90 if is_owed_before else 0)
    daemon.ask("start", arguments=WUHAN)
    sim.advance(100 - sim.now)
    daemon.kill_and_restart()
    assert (cities(daemon, 1), cities(daemon, 2)) == (["武汉"] * 3, ["beijing"] * 3)
    assert_no_more_runs(daemon, 2)


def test_other_overrides_are_refused_until_the_run_has_ended(daemon, sim):
    daemon.write(CITIES, http=SLOW)
    with pytest.raises(ConfigError, match="run 1 is unfinished, and began without -a"):
        daemon.ask("start", arguments=WUHAN)
    with pytest.raises(ConfigError, match="no such argument; did you mean 'city'"):
        daemon.ask("start", arguments=["cty=x"], fresh=True)
    daemon.ask("start", arguments=WUHAN, fresh=True)
    assert daemon.until_ended(1).status == "cancelled"
    daemon.ask("stop")
    with pytest.raises(ConfigError, match="run 2 is unfinished, and began with -a 'city=武汉'"):
        daemon.ask("start", arguments=["city=xian"])
    daemon.ask("start", arguments=WUHAN)
    daemon.ask("stop")
    daemon.ask("start")
    assert cities(daemon, 2) == ["武汉"] * 3
    assert_no_more_runs(daemon, 2)


def test_cancel_drops_a_run_that_has_not_begun_and_its_overrides(daemon):
    daemon.write(f'{CITIES}\nschedule = "@yearly"\nhours = "08:01-09:00"\ntimezone = "UTC"')
    daemon.ask("start", arguments=WUHAN)
    with pytest.raises(ConfigError, match="run 1 is waiting to begin with -a"):
        daemon.ask("start", arguments=["city=xian"])
    daemon.ask("cancel")
    assert daemon.ask("outcome", number=1)[1] == ("job was cancelled before its run began.", 1)
    daemon.ask("start")
    assert cities(daemon, 1) == ["beijing"] * 3


@pytest.mark.parametrize("steps", [*range(0, 90, 12), 400])
def test_fresh_replaces_the_run_once_through_a_kill_at_any_moment(daemon, sim, steps):
    job = daemon.write(CITIES, http=SLOW)
    sim.advance(3)
    job.command("cancel")
    job.start({}, fresh=True)
    daemon.wait(job.save())
    for _ in range(steps):
        sim.clock.step()
    daemon.kill_and_restart()
    assert (cities(daemon, 2), daemon.job().run.fresh) == (["beijing"] * 3, True)
    assert_no_more_runs(daemon, 2)


def test_run_after_follows_each_finished_run_and_nothing_else(daemon, sim):
    daemon.write('run_after = "first"', "second")
    daemon.write('run_after = "first"\nstart = "http://site.test/edited"', "second")
    assert_no_more_runs(daemon, 0, "second")
    assert (
        daemon.status("second")["reason"] == "it runs after first, and the daemon has no such job"
    )
    daemon.write('run_after = "second"', "third")
    daemon.write(f'{CITIES}\nschedule = "@yearly"', "first", SLOW)
    for number in (1, 2):
        daemon.ask("start", "first")
        daemon.until_ended(number, "third")
        assert [fetch.job for fetch in sim.fetches[-3:]] == ["first", "second", "third"]
    daemon.ask("start", "first")
    daemon.ask("cancel", "first")
    sim.pages["*"] = Reply("", 404)
    daemon.ask("start", "first")
    assert daemon.until_ended(4, "first").status == "failed"
    assert_no_more_runs(daemon, 2, "second")


@pytest.mark.parametrize("steps", range(0, 100, 12))
def test_run_after_runs_once_through_a_kill_at_any_moment(daemon, sim, steps):
    daemon.write('run_after = "first"', "second")
    first = daemon.write("", "first")
    sim.until(lambda: first.runner.status and first.runner.handle.crawler.run.ended)
    for _ in range(steps):
        sim.clock.step()
    daemon.kill_and_restart()
    daemon.until_ended(1, "second")
    daemon.kill_and_restart()
    assert_no_more_runs(daemon, 1, "second")


@pytest.mark.parametrize("how", ["running", "paused"])
def test_runs_that_finish_meanwhile_are_followed_by_one(daemon, sim, how):
    daemon.write(f'{CITIES}\nrun_after = "first"', "second", "delay = 10")
    daemon.write('start = "http://other.test/"', "first")
    sim.advance(2)
    if how == "paused":
        daemon.ask("pause", "second")
    for _ in range(3):
        daemon.ask("start", "first")
        sim.advance(2)
    assert daemon.status("second")["state"] == how
    daemon.ask("resume", "second")
    daemon.until_ended(2, "second")
    assert_no_more_runs(daemon, 2, "second")


def test_a_finished_run_is_followed_though_a_later_one_has_failed(daemon, sim):
    daemon.write('schedule = "@yearly"', "first")
    daemon.ask("start", "first")
    daemon.until_ended(1, "first")
    sim.pages["/"] = Reply("", 404)
    daemon.ask("start", "first")
    assert daemon.until_ended(2, "first").status == "failed"
    daemon.write('start = "http://site.test/2"\nrun_after = "first"', "second")
    assert daemon.until_ended(1, "second").status == "finished"
