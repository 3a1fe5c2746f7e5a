"""`hours`: the times of day at which a job may crawl."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from math import inf
from typing import Annotated, TypeAlias
from zoneinfo import ZoneInfo

from crawld.config.table import Parsed
from crawld.config.values import TEXT

_DAY = 24 * 60
_TIME = r" *([0-9]{1,2})(?::([0-9]{2}))? *"
_RANGE = re.compile(f"{_TIME}[-~\u2013\u2014\u301c]{_TIME}")


@dataclass(frozen=True)
class TimeRange:
    """From one minute of the day up to another, which may be on the next day."""

    start: int
    end: int

    def __contains__(self, minute: int) -> bool:
        if self.start < self.end:
            return self.start <= minute < self.end
        return minute >= self.start or minute < self.end

    def __str__(self) -> str:
        return "-".join(f"{time // 60:02}:{time % 60:02}" for time in (self.start, self.end))


def parse_range(text: str) -> TimeRange:
    # Normalized, since a Chinese or Japanese keyboard types wide digits and colons.
    if not (found := _RANGE.fullmatch(unicodedata.normalize("NFKC", text))):
        raise ValueError(
            f'{text!r} is not a range of hours; write "22:00-06:00", or a list for several'
        )
    start, end = _minute(found[1], found[2]), _minute(found[3], found[4])
    if start % _DAY == end:
        raise ValueError(f'{text!r} ends as it begins; the whole day is "00:00-24:00"')
    return TimeRange(start % _DAY, end)


def _minute(hour: str, minute: str | None) -> int:
    time = int(hour) * 60 + int(minute or 0)
    if int(minute or 0) > 59 or time > _DAY:
        raise ValueError(f"{hour}:{minute or '00'} is not a time of day")
    return time


DailyRange: TypeAlias = Annotated[TimeRange, Parsed(parse_range, TEXT, str)]


class Hours:
    """Says whether a job may crawl at a moment, by what the clocks of its time zone then show.

    With no ranges it always may. With no time zone, the clocks are the machine's.
    """

    def __init__(self, ranges: Sequence[TimeRange] = (), timezone: str | None = None) -> None:
        self._ranges = ranges
        self._timezone = timezone
        self._zone = ZoneInfo(timezone) if timezone else None
        self._unchanged = (inf, inf)  # the last answer of `next_change`, after its question

    def allow(self, time: float) -> bool:
        if not self._ranges:
            return True
        shown = datetime.fromtimestamp(time, self._zone)
        return any(shown.hour * 60 + shown.minute in one for one in self._ranges)

    def next_change(self, time: float) -> float:
        """When `allow` next gives the other answer."""
        if not self._unchanged[0] <= time < self._unchanged[1]:
            # Trying each minute stays right when the clocks change, which can skip a day's range.
            first, is_allowed = int(time // 60) + 1, self.allow(time)
            minutes = (60.0 * minute for minute in range(first, first + 3 * _DAY))
            change = next((one for one in minutes if self.allow(one) != is_allowed), inf)
            self._unchanged = (time, change)
        return self._unchanged[1]

    def closed_until(self, now: float) -> float | None:
        """None while the job may crawl. It stops a second early, for callers look once a second."""
        closed = next((time for time in (now, now + 1) if not self.allow(time)), None)
        return None if closed is None else self.next_change(closed)

    def explain(self, opens: float) -> str:
        shown = datetime.fromtimestamp(opens, self._zone).astimezone(self._zone)
        ranges, zone = ", ".join(map(str, self._ranges)), self._timezone or shown.tzname()
        return f"outside its hours ({ranges}) until {shown:%Y-%m-%d %H:%M} {zone}"
