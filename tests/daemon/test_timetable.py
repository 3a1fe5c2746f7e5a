import time
from datetime import datetime
from functools import partial
from importlib.resources import files
from zoneinfo import ZoneInfo

import pytest

from crawld.config.schedule import parse_schedule
from crawld.daemon.timetable import Timetable

BERLIN = ZoneInfo("Europe/Berlin")
HOUR, DAY = 3600, 86400


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=BERLIN).timestamp()


def timetable(text, last_tick):
    return Timetable(partial(parse_schedule(text).next_after, timezone=BERLIN.key), last_tick)


def ticks(table, start, seconds, step=60):
    return [now for now in range(int(start), int(start + seconds), step) if table.is_due(now)]


def test_cron_follows_its_time_zone_and_ticks_once_in_a_repeated_hour():
    start = at("2026-10-24 12:00")
    found = ticks(timetable("30 2 * * *", start), start, 2 * DAY)
    assert found == [at("2026-10-25 02:30"), at("2026-10-26 02:30")]


def test_a_tick_in_a_skipped_hour_is_not_lost():
    start = at("2026-03-28 12:00")
    assert ticks(timetable("30 2 * * *", start), start, DAY) == [at("2026-03-29 03:00")]


def test_all_missed_ticks_make_one_run():
    table = timetable("@hourly", at("2026-06-01 00:00"))
    back = at("2026-06-09 10:20")
    assert ticks(table, back, HOUR) == [back, at("2026-06-09 11:00")]


def test_an_interval_does_not_drift_when_ticks_are_noticed_late():
    table = timetable("every 1m", 0)
    assert sum(table.is_due(look * 0.8) for look in range(int((HOUR + 1) / 0.8))) == 60
    assert table.last_tick == HOUR


def test_a_small_step_back_does_not_repeat_a_tick():
    midnight = at("2026-06-02 00:00")
    table = timetable("@daily", midnight - HOUR)
    assert table.is_due(midnight)
    assert ticks(table, midnight - 600, HOUR) == []


def test_a_clock_that_was_years_ahead_does_not_stall_the_schedule():
    now = at("2026-06-01 12:00")
    table = timetable("every 15m", now)
    assert table.is_due(now + 3650 * DAY)
    assert ticks(table, now, 1000) == [now + 900]
    assert ticks(timetable("every 15m", now + 3650 * DAY), now, 1000) == [now + 900]


def series(cron, start, count, zone=BERLIN.key):
    found = [datetime.fromisoformat(start).timestamp()]
    for _ in range(count):
        found.append(parse_schedule(cron).next_after(found[-1], zone))
    return [f"{datetime.fromtimestamp(tick, ZoneInfo(zone)):%d %H:%M}" for tick in found[1:]]


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("0 */2 * * *", ["29 03:00", "29 04:00"]),
        ("15 */2 * * *", ["29 03:00", "29 04:15"]),
        ("*/20 2 * * *", ["29 03:00", "30 02:00"]),
        ("0,30 2,3 * * *", ["29 03:00", "29 03:30"]),
        ("0 * * * *", ["29 03:00", "29 04:00"]),
    ],
)
def test_the_ticks_of_a_skipped_hour_come_once_at_its_end(cron, expected):
    assert series(cron, "2026-03-29 01:10+01:00", 2) == expected


def test_other_changes_of_the_clocks():
    assert series("0 */6 * * *", "2026-09-05 19:00-04:00", 1, "America/Santiago") == ["06 01:00"]
    by_half_an_hour = series("10 */2 * * *", "2026-10-04 01:00+10:30", 1, "Australia/Lord_Howe")
    assert by_half_an_hour == ["04 02:30"]
    repeated = ["25 02:00", "25 02:30"]
    assert series("*/30 * * * *", "2026-10-25 01:45+02:00", 5) == [*repeated * 2, "25 03:00"]


@pytest.mark.parametrize(
    ("zone", "hour"),
    [
        ("CST-8", 20),
        ("UTC0", 4),
        ("<+03>-3", 1),
        ("CET-1CEST,M3.5.0,M10.5.0/3", 2),
        (f":{files('tzdata')}/zoneinfo/Asia/Tokyo", 19),
    ],
)
def test_cron_follows_the_machine_however_its_zone_is_given(monkeypatch, zone, hour):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            tick = parse_schedule("0 4 * * *").next_after(at("2026-07-01 12:00"))
    finally:
        time.tzset()
    assert time.gmtime(tick)[3:5] == (hour, 0)


def test_the_daemon_starts_under_a_zone_that_has_no_name(project, launch):
    project.env["TZ"] = "CST-8"
    project.job('start = "http://127.0.0.1:9/"\nschedule = "0 4 29 2 *"')
    assert launch().wait_for(state="idle")["next_run"].endswith("-02-28T20:00:00.000Z")
