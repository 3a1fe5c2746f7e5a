"""What each type of <input> makes of its `value` attribute: HTML's "value sanitization"."""

import calendar
import math
import re
from collections.abc import Callable, Mapping
from datetime import date
from decimal import ROUND_HALF_UP, Decimal

Attributes = Mapping[str, str]

WHITE_SPACE = " \t\n\f\r"

_NUMBER = re.compile(r"-?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_YEAR = r"(?P<year>\d{4,6})"
_MONTH = rf"{_YEAR}-(?P<month>0[1-9]|1[0-2])"
_DATE = rf"{_MONTH}-(?P<day>\d\d)"
_TIME = r"(?P<minute>(?:[01]\d|2[0-3]):[0-5]\d)(?::(?P<second>[0-5]\d)(?P<fraction>\.\d{1,3})?)?"
_MOMENTS = {
    "date": _DATE,
    "month": _MONTH,
    "week": rf"{_YEAR}-W(?P<week>\d\d)",
    "time": _TIME,
    "datetime-local": f"{_DATE}[T ]{_TIME}",
}
_LAST_YEAR = 275_760


def sanitized(kind: str, attributes: Attributes) -> str:
    value = attributes.get("value", "")
    if kind in _MOMENTS:
        return _moment(kind, value)
    return _SANITIZERS[kind](value, attributes) if kind in _SANITIZERS else value


def _line(value: str, _: Attributes) -> str:
    return value.replace("\r", "").replace("\n", "")


def _url(value: str, attributes: Attributes) -> str:
    return _line(value, attributes).strip(WHITE_SPACE)


def _email(value: str, attributes: Attributes) -> str:
    addresses = value.split(",") if "multiple" in attributes else [value]
    return ",".join(_url(address, attributes) for address in addresses)


def _number(value: str, _: Attributes) -> str:
    return "" if _decimal(value) is None else value


def _decimal(text: str) -> Decimal | None:
    if not _NUMBER.fullmatch(text) or math.isinf(number := float(text)):
        return None
    return Decimal(repr(number))


def _range(value: str, attributes: Attributes) -> str:
    """A slider is always somewhere: within its ends, on a step, and by default in the middle."""
    given = _decimal(value)
    least, most, step = (_decimal(attributes.get(name, "")) for name in ("min", "max", "step"))
    low = least or Decimal(0)
    high = max(low, Decimal(100) if most is None else most)
    number = min(max((low + high) / 2 if given is None else given, low), high)
    if attributes.get("step", "").lower() != "any":
        step = step if step and step > 0 else Decimal(1)
        base = (given or Decimal(0)) if least is None else least
        nearest = base + ((number - base) / step).to_integral_value(ROUND_HALF_UP) * step
        nearest += step if nearest < low else -step if nearest > high else 0
        number = nearest if low <= nearest <= high else number
    return f"{number.normalize() + 0:f}"


def _color(value: str, _: Attributes) -> str:
    value = value.strip(WHITE_SPACE).lower()
    if re.fullmatch("#[0-9a-f]{3,4}", value):
        return "#" + "".join(digit * 2 for digit in value[1:4])
    return value[:7] if re.fullmatch("#(?:[0-9a-f]{2}){3,4}", value) else "#000000"


def _moment(kind: str, value: str) -> str:
    if not (match := re.fullmatch(_MOMENTS[kind], value, re.ASCII)):
        return ""
    parts = match.groupdict()
    if not _is_in_calendar(parts):
        return ""
    if kind != "datetime-local":
        return value
    seconds = (parts["second"] or "00") + (parts["fraction"] or "").rstrip("0").rstrip(".")
    day = f"{int(parts['year']):04}-{parts['month']}-{parts['day']}"
    return f"{day}T{parts['minute']}" + ("" if seconds == "00" else f":{seconds}")


def _is_in_calendar(parts: Mapping[str, str]) -> bool:
    year = int(parts.get("year", 1))
    if not 0 < year <= _LAST_YEAR:
        return False
    year = 2000 + year % 400  # the calendar repeats itself, and Python's ends with 9999
    if "week" in parts:
        return 0 < int(parts["week"]) <= date(year, 12, 28).isocalendar().week
    return 0 < int(parts.get("day", 1)) <= calendar.monthrange(year, int(parts.get("month", 1)))[1]


_SANITIZERS: dict[str, Callable[[str, Attributes], str]] = {
    **dict.fromkeys(("text", "search", "tel", "password"), _line),
    "url": _url,
    "email": _email,
    "number": _number,
    "range": _range,
    "color": _color,
    "file": lambda *_: "",
}
_UNCHANGED = ("hidden", "checkbox", "radio", "submit", "image", "reset", "button")
INPUT_TYPES = frozenset({*_SANITIZERS, *_MOMENTS, *_UNCHANGED})
