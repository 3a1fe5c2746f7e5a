"""Finds the time of day beside a date, with its "pm" and its zone."""

import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from crawld.extract.dates.words import UNCLEAR, Vocabulary, words_in
from crawld.extract.dates.zones import ZONE, in_zone
from crawld.extract.locales import HAN, HANGUL, KANA
from crawld.extract.numbers.currencies import currency_after

_CLOCK = re.compile(
    r"""(?<![\d:]) (?<!\d\.) (?P<hour>\d\d?)
    (?: \ ?:\ ?(?P<minute>\d\d|\d(?=:\d)) (?::(?P<second>\d\d?)(?:[.,]\d+|:\d{3})?)?
      | (?P<dot>\.)(?P<dot_minute>\d\d) (?:\.(?P<dot_second>\d\d))?
      | \ ?[hH]\ ?(?P<h_minute>\d\d) (?:\ ?min\b)?
      | \ ?(?P<marked>[时時点點시])(?!间|間|간|赞)
        (?:\ ?(?:(?P<part>[半반]|[一三]刻)
            |(?P<marked_minute>\d\d?)(?:\ ?[分분]|(?<=\d\d)(?=\ |$))))?
        (?:\ ?(?P<marked_second>\d\d?)\ ?[秒초])?
    )? (?!\d|[.:]\d)""",
    re.VERBOSE,
)
_UNTIL = re.compile(r"(?i) ?(?:[-–—~〜]|to|bis) ?(?=\d)")
_PARTS_OF_AN_HOUR = {"一刻": 15, "半": 30, "반": 30, "三刻": 45}
_LONGEST_GAP = 40
_NOT_A_TIME = "it is not a date: its time of day does not exist"


@dataclass(frozen=True, slots=True)
class Clock:
    """A time of day in a text, with the text after it, where its zone may be."""

    since_midnight: timedelta
    start: int
    end: int
    rest: str

    def on(self, day: date, locale: str | None) -> datetime:
        return in_zone(datetime.combine(day, time()) + self.since_midnight, self.rest, locale)


def clock_after(text: str, position: int, words: Vocabulary) -> Clock | None:
    """The time that follows a date, with nothing between but words such as "at" or a weekday."""
    digit = re.compile(r"\d").search(text, position, position + _LONGEST_GAP)
    found = digit and _CLOCK.match(text[digit.start() :])
    if not digit or not found:
        return None
    gap = text[position : digit.start()]
    if gap in ("+", "-") or not _only_joins(gap, words):  # "2026-01-05+08:00" has only a zone
        return None
    return _read(found, gap, words, digit.start())


def clock_before(text: str, position: int, words: Vocabulary) -> Clock | None:
    """The time that comes before a date, as in "3:30 PM ET, Monday, 5 January 2026"."""
    head = text[:position]
    for found in _CLOCK.finditer(head, max(0, position - _LONGEST_GAP)):
        clock = _read(found, head[: found.start()][-12:], words, 0)
        if clock:
            gap = _UNTIL.split(ZONE.sub("", clock.rest, count=1))[-1]
            return clock if not re.search(r"\d", gap) and _only_joins(gap, words) else None
    return None


def any_clock(text: str, words: Vocabulary) -> Clock | None:
    """The first time that has its minutes or a word such as "pm": not the "3h" of "3h ago"."""
    for found in _CLOCK.finditer(text):
        clock = _read(found, text[: found.start()], words, 0, bare_hours=False)
        if clock:
            return clock
    return None


def _only_joins(gap: str, words: Vocabulary) -> bool:
    kinds = (words.between, words.weekdays, words.periods, words.after_time)
    return all(any(one in kind for kind in kinds) for one in words.phrases(words_in(gap)))


def _read(
    found: re.Match[str], gap: str, words: Vocabulary, offset: int, *, bare_hours: bool = True
) -> Clock | None:
    rest = found.string[found.end() :]
    hour = int(found["hour"])
    minute = found["minute"] or found["dot_minute"] or found["h_minute"] or found["marked_minute"]
    second = found["second"] or found["dot_second"] or found["marked_second"]
    period, has_clock_word, rest = _words_after(rest, words)
    leading = list(words.phrases(words_in(gap)))[-1:]
    # Before a time, Arabic's "م" belongs to the year, and German's "am" to the day.
    has_leading = bool(leading and leading[0] in words.periods and leading[0] != "م")
    if has_leading and not period and not re.search(r"\bam\W*$", gap):
        period = words.periods[leading[0]]
    is_announced = bool(leading and leading[0] in words.between)
    if not minute and not found["marked"]:
        # A number alone is an hour only with words that say so: not in "3 days" or "2 h ago".
        is_sure = is_announced or has_leading or not re.match(r" ?\w", rest)
        is_hour = (
            (period in ("am", "pm") and not has_leading)
            or (has_clock_word and is_sure and (bare_hours or is_announced or period))
            or (period and is_announced)
            or (gap == "T" and not rest)
        )
        if not is_hour:
            return None
    elif found["marked"] in ("点", "點") and not (minute or found["part"] or period):
        if re.match(f"(?![至到起整许])[{HAN}{KANA}]", rest):  # it also counts things: "3点セット"
            return None
    elif found["dot"] and not (period or has_clock_word or ZONE.match(rest)):
        # It may be a price or a rating: "12.50 €", "4.50 stars".
        stands_alone = re.match(r" ?(?:$|[-–|,·)])", rest)
        if currency_after(rest)[0] or not (is_announced or stands_alone):
            return None
    if not period and (until := _UNTIL.match(rest)) and (last := _CLOCK.match(rest[until.end() :])):
        # In "3:00-5:00 pm" the "pm" is for both, but not in "11:00-1:00 pm".
        shared, _, _ = _words_after(last.string[last.end() :], words)
        period = shared if hour % 12 <= int(last["hour"]) % 12 else None
    minutes, seconds = _PARTS_OF_AN_HOUR.get(found["part"]) or int(minute or 0), int(second or 0)
    hour = _hour_of_day(hour, period)
    if minutes > 59 or seconds > 60 or (hour, minutes, seconds) > (24, 0, 0):
        if found["dot"] or not minute:
            return None
        raise ValueError(_NOT_A_TIME)
    since_midnight = timedelta(hours=hour, minutes=minutes, seconds=min(seconds, 59))
    end = offset + len(found.string) - len(rest)
    spaced = re.match(r" -(\d\d):\d\d", rest)
    may_be_range = re.match(r"-\d", rest) or (spaced and int(spaced[1]) > hour)
    if may_be_range and not second and not gap.endswith("T"):
        rest = ""  # it may be the end of a range, as in "09:00-11:00", and not an offset
    return Clock(since_midnight, offset + found.start(), end, rest)


def _words_after(text: str, words: Vocabulary) -> tuple[str | None, bool, str]:
    """The period of the day, whether there is a word such as "o'clock", and the text left."""
    period, has_clock_word = None, False
    while phrase := _first_phrase(text, words):
        key, rest = phrase
        if key in words.after_time and not has_clock_word:
            has_clock_word = True
        elif key in words.periods and not period:
            is_german = key == "am" and has_clock_word
            # "10:30 朝日新聞" does not say "in the morning".
            runs_on = not key.isascii() and re.match(f"[{HAN}{KANA}{HANGUL}]", rest)
            if is_german or runs_on:
                break
            period = words.periods[key]
        else:
            break
        text = rest.removeprefix(".")
    return period, has_clock_word, text


def _first_phrase(text: str, words: Vocabulary) -> tuple[str, str] | None:
    """The known phrase with which a text begins, and the text after it."""
    stretch = re.match(r" ?[^\d\s,|()+-][^\d,|()+]{0,30}", text)
    if not stretch:
        return None
    key = next(words.phrases(words_in(stretch[0])), "")
    if key not in words.periods and key not in words.after_time:
        return None
    ends = range(len(key), stretch.end() + 1)
    end = next((end for end in ends if "".join(words_in(text[:end])) == key), stretch.end())
    return key, text[end:]


def _hour_of_day(hour: int, period: str | None) -> int:
    if period is None or hour > 12:
        return hour
    if period == UNCLEAR:
        raise ValueError("the word beside its time may mean a.m. or p.m.; give locale")
    if period == "afternoon" and hour in (10, 11):  # "中午11:30" is before noon
        return hour
    if period == "morning" and hour == 12:
        return 0
    if (period == "evening" and hour % 12 < 3) or (period == "night" and hour == 6):
        raise ValueError("it is not clear which hour or day is meant; give format")
    is_early = period in ("am", "morning") or (period == "night" and hour % 12 < 6)
    return hour % 12 + (0 if is_early else 12)
