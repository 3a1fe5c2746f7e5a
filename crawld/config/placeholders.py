"""What stands in braces in a start request: `{1..50}`, `{today-7d:%Y%m%d}` and `{city}`."""

import re
from calendar import monthrange
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from math import prod
from typing import Any, NamedTuple, Self
from zoneinfo import ZoneInfo

import orjson

from crawld.http.urls import escape

MAX_URLS = 10_000_000
MAX_PLACEHOLDERS = 16
NAMED_DAYS = ("today", "last_run")

BRACES = re.compile(r"\{([^{}]*)\}")
# Other braces stay as they are, because queries hold JSON.
_DAY_OR_RANGE = re.compile(
    r" *(today|last_run)\b.*|(\d{4}/[\d/]+|[\w +-]*)\.\.(\d{4}/[\d/]+)?[\w .+-]*(:.*%.*)?"
)
_SHIFTED = re.compile(r"(.+?)(?:([+-][0-9]{1,4})(d|w|mo|y))?")
_ONE_DAY = re.compile(r"(today|last_run)([+-]\d+\w+)?(:.*%.*)?")
_NUMBER = re.compile(r"[0-9]{1,18}")
_STEP = re.compile(r"([0-9]{1,4})(d|w|mo|y)")
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:.+)?", re.ASCII)
# A spreadsheet rewrites 2024-01-05 in its country's way. With the year first, that is unambiguous.
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?(?: (\d\d?):(\d\d)(?::(\d\d))?)?")
_SHOWS_DAY = re.compile(r"%[-_0]?[aAcdDeFjsuUVwWx]")
_IN_HOST = re.compile(r"[^/?#]*://[^/?#]*")
_DAYS, _MONTHS = {"d": 1, "w": 7}, {"mo": 1, "y": 12}


class RunTimes(NamedTuple):
    """What `today` and `last_run` mean in one run."""

    today: datetime
    last_run: datetime

    @classmethod
    def of(cls, started: float, last_run: float | None, timezone: str | None) -> Self:
        zone = ZoneInfo(timezone) if timezone else None
        today = datetime.combine(datetime.fromtimestamp(started, zone), time(), zone)
        return cls(today, datetime.fromtimestamp(int(last_run or started), zone))


@dataclass(frozen=True)
class _Series:
    """The values of one placeholder, which are made only as they are needed."""

    numbers: range
    value_of: Callable[[int], Any]


class Pattern:
    """A text with placeholders. `known` are the arguments that it may name.

    The methods take a value for each of `names`, and raise ValueError if one does not fit.
    """

    def __init__(self, text: str, known: Collection[str] = (), *, ranges: bool = True) -> None:
        self.text = text
        self.names: list[str] = []
        self.is_dated = False  # it begins at `today` or `last_run`, and so moves with the runs
        self.uses_clock = False
        self._known = known
        self._slots: list[str] = []
        self._texts = [""]  # before, between and after the slots
        for index, piece in enumerate(BRACES.split(text)):
            if index % 2 and self._is_slot(piece, ranges):
                self._slots.append(piece)
                self._texts.append("")
            else:
                self._texts[-1] += f"{{{piece}}}" if index % 2 else piece

    def __bool__(self) -> bool:
        return bool(self._slots)

    @property
    def is_one_placeholder(self) -> bool:
        return self._texts == ["", ""]

    @property
    def has_range(self) -> bool:
        return any(".." in slot.partition(":")[0] for slot in self._slots)

    def _is_slot(self, slot: str, ranges: bool) -> bool:
        ends = [slot] if slot in self._known else slot.partition(":")[0].split("..")[:2]
        bases = [end if end in self._known else _unshifted(end)[0] for end in ends]
        names = [base for base in bases if base in self._known]
        if len(ends) == 1 and names:
            # `{city:1}` may be a script's object. `{page:03d}` can only be a placeholder.
            is_slot = slot == ends[0] or bool(re.search(r":(.*%|0\d+d?$)", slot))
        elif (sum_ := re.fullmatch(r"(.+)[+-]\d+[a-z]*", ends[0])) and sum_[1] in self._known:
            is_slot, names = True, [sum_[1]]
        else:
            is_slot = bool((_DAY_OR_RANGE if ranges else _ONE_DAY).fullmatch(slot))
        if is_slot:
            self.names += [name for name in dict.fromkeys(names) if name not in self.names]
            self.is_dated |= bases[0] in NAMED_DAYS
            self.uses_clock |= any(base in NAMED_DAYS for base in bases)
        return is_slot

    def values(self, arguments: Mapping[str, Any], times: RunTimes, most: int) -> Iterator[Any]:
        """Unescaped. A text that is one placeholder keeps the type of its value."""
        series = self._series(arguments, times, most, "values")
        if self.is_one_placeholder:
            return map(series[0].value_of, series[0].numbers)
        return _combine(self._texts[0], series, self._texts[1:])

    def urls(
        self, arguments: Mapping[str, Any], times: RunTimes, encoding: str = "utf-8"
    ) -> Iterator[str]:
        """`encoding` is that of the query."""
        series = self._series(arguments, times, MAX_URLS, "URLs", in_url=True)
        before = self._texts[0]
        for index, slot in enumerate(self._slots):
            text = "0"
            if slot in self._known:
                text = in_url(as_text(arguments[slot]), before, self._texts[index + 1], encoding)
                series[index] = _one(text)
            before += text + self._texts[index + 1]
        return _combine(self._texts[0], series, self._texts[1:])

    def _series(
        self, values: Mapping[str, Any], times: RunTimes, most: int, noun: str, in_url: bool = False
    ) -> list[_Series]:
        if in_url and sum(slot not in self._known for slot in self._slots) > MAX_PLACEHOLDERS:
            raise ValueError(f"a URL holds at most {MAX_PLACEHOLDERS} ranges and dates")
        named = times._asdict() | {name: values[name] for name in self.names}
        series = [
            _one(values[slot]) if slot in self._known else _series(slot, named, times, in_url)
            for slot in self._slots
        ]
        if (count := prod(len(each.numbers) for each in series)) > most:
            raise ValueError(f"stands for {count:,} {noun}; the limit is {most:,}")
        return series


def in_url(text: str, before: str, after: str, encoding: str) -> str:
    """An argument as it goes between two parts of a URL."""
    if not before:
        return text
    if "?" in before:
        return escape(text, encoding)
    if _IN_HOST.fullmatch(before) and re.fullmatch(r"[\w.-]+:\d+", text):
        return text
    segment = before.rpartition("/")[2] + text + re.split("[/?#]", after)[0]
    if text and segment in (".", ".."):  # servers resolve these even when they are escaped
        raise ValueError(f"{text!r} cannot be a part of a URL's path")
    return escape(text)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def is_day(value: Any) -> bool:
    return isinstance(value, str) and _ISO_DAY.fullmatch(value) is not None


def _one(value: Any) -> _Series:
    return _Series(range(1), lambda _: value)


def _combine(head: str, series: list[_Series], tails: list[str]) -> Iterator[str]:
    # itertools.product would first copy every range into memory.
    while series and len(series[0].numbers) == 1:
        head += as_text(series[0].value_of(series[0].numbers[0])) + tails[0]
        series, tails = series[1:], tails[1:]
    if not series:
        yield head
        return
    for value in map(series[0].value_of, series[0].numbers):
        yield from _combine(head + as_text(value) + tails[0], series[1:], tails[1:])


def _series(slot: str, named: Mapping[str, Any], times: RunTimes, in_url: bool) -> _Series:
    span, has_format, form = slot.partition(":")
    parts = span.split("..")
    numbers = [str(named.get(part, part)) for part in parts]
    if not has_format and 2 <= len(parts) <= 3 and all(map(_NUMBER.fullmatch, numbers)):
        return _numbers(slot, *numbers)
    ends = [_day(end, slot, named, times) for end in parts[:2]]
    step = _STEP.fullmatch("..".join(parts[2:]) or "1d")
    if not step or not int(step[1]):
        raise ValueError(f"the step of {{{slot}}} must be such as 1d, 2w, 1mo or 1y")
    if has_format and "%" not in form:
        raise ValueError(f"{{{slot}}} has no date format; write one such as %Y-%m-%d")
    first, last, size, unit, form = ends[0], ends[-1], int(step[1]), step[2], form or "%Y-%m-%d"
    count = _steps_between(first, last, unit, shows_day=bool(_SHOWS_DAY.search(form)))
    # `{last_run+1d..today}` has nothing new to ask for in a day's second run.
    counts_up = count >= 0 or parts[0].startswith("last_run")
    return _Series(
        range(0, count + 1, size) if counts_up else range(0, count - 1, -size),
        lambda number: _formatted(_shifted(first, number, unit), form, in_url),
    )


def _numbers(slot: str, first: str, last: str, step: str = "1") -> _Series:
    if int(step) == 0:
        raise ValueError(f"the step of {{{slot}}} cannot be 0")
    width = max((len(end) for end in (first, last) if end.startswith("0")), default=0)
    sign = 1 if int(first) <= int(last) else -1
    numbers = range(int(first), int(last) + sign, sign * int(step))
    return _Series(numbers, (lambda number: str(number).zfill(width)) if width > 1 else int)


def _unshifted(end: str) -> tuple[str, int, str]:
    """Splits "today-7d" into ("today", -7, "d")."""
    match = _SHIFTED.fullmatch(end)
    return (match[1], int(match[2] or 0), match[3] or "d") if match else (end, 0, "d")


def _day(end: str, slot: str, named: Mapping[str, Any], times: RunTimes) -> datetime:
    base, count, unit = _unshifted(end)
    value = named.get(base, base)
    try:
        if is_day(value):
            value = datetime.fromisoformat(value)
            value = value.replace(tzinfo=value.tzinfo or times.today.tzinfo)
        elif base in named and (written := _YEAR_FIRST.fullmatch(str(value))):
            year, month, day, hour, minute, second = map(int, written.groups("0"))
            value = datetime(year, month, day, hour, minute, second, tzinfo=times.today.tzinfo)
        if isinstance(value, datetime):
            return _shifted(value, count, unit)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{{{slot}}} has a day that does not exist: {error}") from None
    if base in named:
        wanted = "a whole number or a date" if ".." in slot else "a date"
        raise ValueError(f"{{{slot}}} needs {wanted} such as 2024-01-31, and {base} is {value!r}")
    if re.search(r"today|last_run|\d{4}[-/]\d", slot) or ".." not in slot:
        raise ValueError(
            f"{{{slot}}} is not a date; write {{today}}, {{today-7d:%Y-%m-%d}} or "
            "{2024-01-31..today..1mo}"
        )
    raise ValueError(f"{{{slot}}} is not a range; write {{1..50}}, or {{0..225..25}} with a step")


def _shifted(day: datetime, count: int, unit: str) -> datetime:
    if unit in _DAYS:
        return day + timedelta(count * _DAYS[unit])
    year, month = divmod(12 * day.year + day.month - 1 + count * _MONTHS[unit], 12)
    return day.replace(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))


def _steps_between(first: datetime, last: datetime, unit: str, *, shows_day: bool) -> int:
    """Whole units; negative if `last` is the earlier."""
    if unit in _DAYS:
        return int((last.date() - first.date()).days / _DAYS[unit])
    count = last.year - first.year
    if unit == "mo":
        count = 12 * count + last.month - first.month
    # A format without the day names whole months, so the last one counts once it has begun.
    overshoot = (_shifted(first, count, unit).date() - last.date()).days
    if shows_day and overshoot * count > 0:
        count -= 1 if count > 0 else -1
    return count


def _formatted(day: datetime, form: str, in_url: bool) -> str:
    def directive(match: re.Match[str]) -> str:
        if match[0] == "%s":  # the C library would take the day to be in the machine's zone
            return str(int(day.timestamp()))
        if match[0] == "%z":
            offset = (day if day.tzinfo else day.astimezone()).strftime("%z")
            return offset.replace("+", "%%2B") if in_url else offset
        return match[0]

    return day.strftime(re.sub("%.", directive, form))
