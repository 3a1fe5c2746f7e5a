import contextlib
import tomllib
from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from crawld.config.document import key_lines
from crawld.config.placeholders import Pattern, RunTimes
from crawld.config.schedule import format_duration, parse_duration, parse_schedule
from crawld.config.values import format_size, parse_size
from crawld.config.writing import to_toml

TODAY = RunTimes(datetime(2026, 3, 2), datetime(2026, 2, 27, 8, 30))


def expand(text, times):
    return Pattern(text).urls({}, times)


_VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
_TABLES = st.dictionaries(st.text() | st.just("pages"), _VALUES, max_size=4)


@given(_TABLES)
@example({"a": "no\u00a0break", "b": r"\x41", "c": ["x", {"re": '[^"]+'}], "d": "'\"\\\x7f"})
@example({"pages": {"a": {"fields": {"x": {"css": "a"}}}, "b": {}}, "start": [{}, {"a": {}}]})
def test_written_toml_reads_back_the_same(data):
    assert tomllib.loads(to_toml(data)) == data


def _paths(value, path=()):
    members = enumerate(value) if isinstance(value, list) else ()
    for key, member in value.items() if isinstance(value, dict) else members:
        yield (*path, key)
        yield from _paths(member, (*path, key))


@given(_TABLES)
def test_every_key_of_a_file_has_a_line(data):
    assert set(key_lines(to_toml(data))) == set(_paths(data))


def test_text_that_looks_like_keys_does_not_move_the_lines():
    text = '''a = """\n[b]\nc = \\"""\n""""\nd = \'\'\'\ne = 1\'\'\'\n'''
    text += "[[f]]\n[[f]] # [g]\n[f.h]\n'i.j' . k = [\n 1979-05-27 07:32:00.5,\n {l = 1.5}]"
    lines = key_lines(text)
    assert set(lines) == set(_paths(tomllib.loads(text)))
    assert [lines["d",], lines["f", 1], lines["f", 1, "h", "i.j", "k", 1, "l"]] == [5, 8, 12]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("250ms", 0.25), ("1h30m", 5400), ("1h 30m", 5400), ("1.5d", 129600), ("2", 2), (0.5, 0.5)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@given(st.integers(0, 10**12).map(lambda ms: ms / 1000) | st.floats(0, 1e9), st.integers(1, 2**50))
def test_durations_and_sizes_read_back_as_written(seconds, size):
    assert parse_duration(format_duration(seconds)) == seconds
    assert parse_size(format_size(size)) == size


@given(st.lists(st.sampled_from([*"0159*/-,#L{}.:%+ dhmsKB²", "..", "today", "every ", "* "])))
def test_a_parser_gives_a_value_or_a_value_error(pieces):
    text = "".join(pieces)
    for parse in (parse_duration, parse_size, parse_schedule, lambda t: next(expand(t, TODAY), "")):
        with contextlib.suppress(ValueError):
            assert parse(text) is not None


@pytest.mark.parametrize(
    ("pattern", "urls"),
    [
        ("{1..3}", "1 2 3"),
        ("{3..1}", "3 2 1"),
        ("{0..60..25}", "0 25 50"),
        ("{08..10}", "08 09 10"),
        ("{1..2}/{5..6}", "1/5 1/6 2/5 2/6"),
        ("{today}", "2026-03-02"),
        ("{today-7d:%Y年%m月%d日}", "2026年02月23日"),
        ("{today-2d..today:%m%d}", "0228 0301 0302"),
        ("{2024-02-28..2024-03-01}", "2024-02-28 2024-02-29 2024-03-01"),
        ("{2024-01-31..2024-04-29..1mo:%m%d}", "0131 0229 0331"),
        ("{2025-12-31..today..1mo:%Y/%m}", "2025/12 2026/01 2026/02 2026/03"),
        ("{today..2024-06-01..1y:%Y}", "2026 2025 2024"),
        ("{today..2024-06-01..1y}", "2026-03-02 2025-03-02"),
        ("{today-3w..today..2w:%d}", "09 23"),
        ("{today-1mo}", "2026-02-02"),
        ("{last_run}_{last_run:%H:%M}", "2026-02-27_08:30"),
        ("{last_run+1d..today:%d}", "28 01 02"),
        ("{last_run+1w..today}", ""),
        ('?q={"a":{"b":"1..2"}}&r={x}', '?q={"a":{"b":"1..2"}}&r={x}'),
    ],
)
def test_patterns_expand(pattern, urls):
    assert list(expand(pattern, TODAY)) == urls.split()


@given(st.integers(0, 99), st.integers(0, 99), st.integers(1, 9))
def test_a_range_holds_the_numbers_between_its_ends(first, last, step):
    between = range(min(first, last), max(first, last) + 1)
    expected = sorted((n for n in between if (n - first) % step == 0), reverse=first > last)
    assert list(map(int, expand(f"{{{first}..{last}..{step}}}", TODAY))) == expected


@pytest.mark.parametrize(
    "pattern",
    [
        "{a..z}",
        "{1..5..0}",
        "{today-7}",
        "{today:YYYY}",
        "{1..9999}{1..9999}",
        "{2024-02-30..today}",
        "{2024-01-01..today..1m}",
        "{2024-1-1..today}",
        "{today..today..0d}",
    ],
)
def test_a_bad_pattern_is_refused_before_its_first_url(pattern):
    with pytest.raises(ValueError):
        expand(pattern, TODAY)


def test_the_largest_range_is_not_held_in_memory():
    assert list(islice(expand("{1..10000000}", TODAY), 2)) == ["1", "2"]


def _ticks(schedule, after, count, zone="Europe/Berlin"):
    moment, ticks = datetime.fromisoformat(after).timestamp(), []
    for _ in range(count):
        moment = parse_schedule(schedule).next_after(moment, zone)
        ticks.append(datetime.fromtimestamp(moment, ZoneInfo(zone)).strftime("%d %H:%M%z")[:-2])
    return ticks


def test_a_time_that_spring_skips_runs_after_the_change():
    assert _ticks("30 2 * * *", "2026-03-28T12:00Z", 2) == ["29 03:00+02", "30 02:30+02"]


def test_a_time_that_autumn_repeats_runs_once():
    assert _ticks("30 2 * * *", "2026-10-24T12:00Z", 2) == ["25 02:30+02", "26 02:30+01"]
    assert _ticks("30 2 * * *", "2026-10-25T02:10+01:00", 1) == ["26 02:30+01"]


@pytest.mark.parametrize("schedule", ["@hourly", "every 1h"])
def test_an_hourly_job_runs_in_both_passes_of_the_repeated_hour(schedule):
    ticks = _ticks(schedule, "2026-10-25T01:00+02:00", 3)
    assert ticks == ["25 02:00+02", "25 02:00+01", "25 03:00+01"]


def test_midnight_is_that_of_the_time_zone():
    assert _ticks("@daily", "2026-01-05T17:00Z", 1, "Asia/Shanghai") == ["07 00:00+08"]


@given(st.floats(1.7e9, 1.9e9), st.sampled_from([None, "Europe/Berlin", "Australia/Lord_Howe"]))
def test_the_next_tick_is_always_the_next(moment, zone):
    assert parse_schedule("*/15 * * * *").next_after(moment, zone) == (moment // 900 + 1) * 900
