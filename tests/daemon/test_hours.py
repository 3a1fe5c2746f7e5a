"""`hours`: in the job file, in the daemon on the fake clock, and in `crawld run`."""

import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from crawld.config import job_from_dict
from crawld.config.hours import Hours
from crawld.exceptions import ConfigError
from crawld.extensions.hours import KeepHours
from tests.support.site import page
from tests.support.system import wait_until

BERLIN = "Europe/Berlin"
# The simulation begins at 16:00 in Shanghai, on 15 January 2027.
SHANGHAI = 'timezone = "Asia/Shanghai"'
CHAIN = {f"/{n}": page(n, f"/{n + 1}") for n in range(29)} | {"/29": page(29)}
TITLES = sorted(map(str, range(30)))
START = 'start = "http://site.test/0"'


def job_with(hours):
    return job_from_dict({"start": "http://site.test/", "hours": hours}, "job", ".")


def changes(hours, start, count):
    calendar = Hours(job_with(hours).hours, BERLIN)
    times = [datetime.fromisoformat(start).timestamp()]
    for _ in range(count):
        times.append(calendar.next_change(times[-1]))
    return [f"{datetime.fromtimestamp(one, ZoneInfo(BERLIN)):%d %H:%M%z}"[:-2] for one in times[1:]]


@pytest.mark.parametrize(
    ("hours", "start", "expected"),
    [
        ("22:00-06:00", "06-01 12:00+02:00", ["01 22:00+02", "02 06:00+02", "02 22:00+02"]),
        (["9-12", "11:30-13:15"], "06-01 09:00+02:00", ["01 13:15+02", "02 09:00+02"]),
        (["20:00-24:00", "0:00-1:00"], "06-01 21:00+02:00", ["02 01:00+02", "02 20:00+02"]),
        ("２２：００～０６：００", "06-01 12:00+02:00", ["01 22:00+02"]),
        ("22:00 \u2013 00:00", "06-01 23:00+02:00", ["02 00:00+02"]),
        ("22:00-06:00", "03-28 23:00+01:00", ["29 06:00+02"]),
        ("02:30-04:00", "03-29 00:00+01:00", ["29 03:00+02", "29 04:00+02"]),
        ("02:10-02:50", "03-29 00:00+01:00", ["30 02:10+02"]),
        ("01:00-02:30", "10-25 01:30+02:00", ["25 02:30+02", "25 02:00+01", "25 02:30+01"]),
    ],
)
def test_hours_go_by_what_the_clocks_show(hours, start, expected):
    assert changes(hours, f"2026-{start}", len(expected)) == expected


@pytest.mark.parametrize("hours", [[], "00:00-24:00", ["06:00-18:00", "18:00-06:00"]])
def test_the_whole_day_never_closes(hours):
    calendar = Hours(job_with(hours).hours)
    assert {calendar.closed_until(1_800_000_000 + 1799.5 * n) for n in range(50)} == {None}


@pytest.mark.parametrize(
    ("hours", "message"),
    [
        ("night", "'night' is not a range of hours; write \"22:00-06:00\""),
        ("9-12,14-18", "or a list for several"),
        ("22:00-25:00", "25:00 is not a time of day"),
        (["9-12", "9:60-11"], "9:60 is not a time of day"),
        ("08:00-08:00", 'ends as it begins; the whole day is "00:00-24:00"'),
        (22, "must be text"),
    ],
)
def test_bad_hours_are_refused_by_name(hours, message):
    with pytest.raises(ConfigError, match="hours") as refused:
        job_with(hours)
    assert message in str(refused.value)


def assert_crawled_within(sim, *windows):
    times = [fetch.time for fetch in sim.fetches]
    counts = [sum(start <= time < end for time in times) for start, end in windows]
    assert all(counts)
    assert sum(counts) == len(times)
    assert sorted(sim.paths) == sorted(CHAIN)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_run_stops_with_its_hours_and_goes_on_with_the_next(daemon, sim, is_killed):
    sim.pages |= CHAIN
    keys = f'{START}\n{SHANGHAI}\nhours = ["16:01-16:02", "16:10-16:12"]\nlimits.time = "3m"'
    daemon.write(keys, http="delay = 4")
    assert daemon.ask("start") == [
        "job: waiting (outside its hours (16:01-16:02, 16:10-16:12) until 2027-01-15 16:01 "
        "Asia/Shanghai)"
    ]
    assert daemon.launcher.opened == []
    sim.advance(500)
    status = daemon.status()
    assert (status["state"], status["next_run"]) == ("waiting", "2027-01-15T08:10:00.000Z")
    assert (status["health"], daemon.job().runner.is_active) == ("ok", False)
    if is_killed:
        daemon.kill_and_restart()
    assert daemon.until_ended(1).reason == "finished"
    assert daemon.titles(1) == TITLES
    assert_crawled_within(sim, (60, 120), (600, 720))


def test_a_job_outside_its_hours_leaves_its_place_to_another(daemon, sim):
    sim.pages |= CHAIN
    daemon.configure(max_running=1)
    daemon.write(f'{START}\n{SHANGHAI}\nhours = "15:00-16:01"', "early", "delay = 10")
    daemon.write(START, "late")
    assert daemon.status("late")["reason"] == "max_running is 1"
    assert daemon.until_ended(1, "late").started - sim.clock.seconds() + sim.now < 61
    assert daemon.ask("tune", "early", delay=0) == ["early: delay = 0, until this run ends"]
    daemon.write(START, "early", "delay = 10")  # an edit counts at once
    assert daemon.until_ended(1, "early").status == "finished"
    assert sim.now < 90


def test_an_edit_that_closes_the_hours_lets_no_further_page_start(daemon, sim):
    sim.pages |= CHAIN
    daemon.beat = 60
    daemon.write(START, http="delay = 1")
    sim.advance(5.5)
    daemon.write(f'{START}\n{SHANGHAI}\nhours = "22-6"', http="delay = 1")
    sim.advance(10)
    assert len(sim.fetches) == 6


def test_a_run_with_no_daemon_keeps_its_hours_and_an_operators_pause(sim):
    sim.pages |= CHAIN
    hours = 'hours = ["16:01-16:02", "16:03-16:09"]'
    crawler = sim.start(f"{START}\n{SHANGHAI}\n{hours}\n[http]\ndelay = 4")
    KeepHours.from_crawler(crawler)
    sim.advance(150)
    crawler.engine.pause("by hand")
    sim.advance(100)
    crawler.engine.unpause()
    assert sim.titles(sim.finish(crawler)) == TITLES
    assert_crawled_within(sim, (60, 120), (180, 540))


def test_crawld_run_waits_for_the_hours_unless_told_not_to(project, serve):
    site, hour = serve({"/": page("one")}), time.gmtime().tm_hour
    hours = f"{(hour + 2) % 24}:00-{(hour + 3) % 24}:00"
    job = project.job(f'start = "{site.url}/"\nhours = "{hours}"\ntimezone = "UTC"')
    waiting = project.start("run", job)
    assert waiting.stdout.readline().startswith("Waiting: the job is outside its hours")
    log = project.directory() / "latest/crawl.log"
    wait_until(lambda: log.exists() and "Paused" in log.read_text())
    waiting.terminate()
    assert (waiting.wait(30), site.hits) == (143, [])
    assert project.run(None, "--now").values("title") == ["one"]
