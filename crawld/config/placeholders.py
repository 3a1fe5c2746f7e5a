"""Ranges and dates in URLs: `{1..50}`, `{0..225..25}` and `{today-7d:%Y-%m-%d}`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from math import prod

MAX_URLS = 10_000_000
MAX_PLACEHOLDERS = 16

# Other braces stay as they are, because queries hold JSON.
_PLACEHOLDER = re.compile(r"\{( *today\b[^{}]*|[\w +-]*\.\.[\w .+-]*)\}")
_RANGE = re.compile(r"([0-9]{1,18})\.\.([0-9]{1,18})(?:\.\.([0-9]{1,18}))?")
_DAY = r"today(?:([+-][0-9]{1,4})d)?"
_DATES = re.compile(rf"{_DAY}(\.\.{_DAY})?(?::(.+))?")


@dataclass(frozen=True)
class _Series:
    numbers: range
    width: int = 0
    date_format: str = ""  # if set, the numbers are days since the year 1

    def __iter__(self) -> Iterator[str]:
        if self.date_format:
            return (date.fromordinal(day).strftime(self.date_format) for day in self.numbers)
        return (str(number).zfill(self.width) for number in self.numbers)


def expand(text: str, today: date) -> Iterator[str]:
    """The URLs that a pattern stands for, one at a time. Raises ValueError at once if it is bad."""
    pieces = _PLACEHOLDER.split(text)
    if len(pieces) // 2 > MAX_PLACEHOLDERS:
        raise ValueError(f"a URL holds at most {MAX_PLACEHOLDERS} ranges and dates")
    series = [_series(placeholder, today) for placeholder in pieces[1::2]]
    count = prod(len(each.numbers) for each in series)
    if count > MAX_URLS:
        raise ValueError(f"stands for {count:,} URLs; the limit is {MAX_URLS:,}")
    return _combine(pieces[0], series, pieces[2::2])


def _combine(head: str, series: list[_Series], tails: list[str]) -> Iterator[str]:
    # itertools.product would first copy every range into memory.
    if not series:
        yield head
        return
    for value in series[0]:
        yield from _combine(head + value + tails[0], series[1:], tails[1:])


def _series(text: str, today: date) -> _Series:
    if match := _RANGE.fullmatch(text):
        first, last, step = match.groups("1")
        if int(step) == 0:
            raise ValueError(f"the step of {{{text}}} cannot be 0")
        width = max((len(end) for end in (first, last) if end.startswith("0")), default=0)
        return _Series(_inclusive(int(first), int(last), int(step)), width)
    if match := _DATES.fullmatch(text):
        offsets = match[1], match[3] if match[2] else match[1]
        days = [(today + timedelta(int(offset or 0))).toordinal() for offset in offsets]
        date_format = match[4] or "%Y-%m-%d"
        if "%" not in date_format:
            raise ValueError(f"{{{text}}} has no date format; write one such as %Y-%m-%d")
        return _Series(_inclusive(days[0], days[1], 1), date_format=date_format)
    if "today" in text:
        raise ValueError(f"{{{text}}} is not a date; write {{today}} or {{today-7d:%Y-%m-%d}}")
    raise ValueError(f"{{{text}}} is not a range; write {{1..50}}, or {{0..225..25}} with a step")


def _inclusive(first: int, last: int, step: int) -> range:
    return range(first, last + 1, step) if first <= last else range(first, last - 1, -step)
