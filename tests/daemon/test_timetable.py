from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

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
