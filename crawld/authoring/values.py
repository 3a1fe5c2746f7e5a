"""Known values: how they may be written on a page, and when two are the same."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from crawld.authoring.tree import fold
from crawld.extract.dates import to_date
from crawld.extract.numbers import to_float

NOTHING: tuple[object, ...] = (None, "", [], {})

_SCALE = re.compile(r"[万萬亿億千百kmb]")


class Known(NamedTuple):
    """A value to look for, as "text", "number", "date" or "url"."""

    value: Any
    form: str = "text"

    @classmethod
    def of(cls, value: Any, type: str | None = None) -> "Known":
        """For the value of a field. A list or a table is found by its first member."""
        while isinstance(value, list | dict) and value:
            value = value[0] if isinstance(value, list) else next(iter(value.values()))
        if isinstance(value, bool):
            return cls(str(value).lower())
        if isinstance(value, int | float):
            return cls(value, "number")
        return cls(str(value), type if type in ("date", "url") else "text")

    @property
    def is_distinctive(self) -> bool:
        """Whether a page is unlikely to hold it by chance."""
        if self.form == "number":
            return len(digits_of(self.value)) >= 3
        text = fold(self.value)
        return len(text) >= (4 if text.isascii() else 2) and text not in ("true", "false")


def is_empty(value: Any) -> bool:
    return value in NOTHING


def same(one: Any, other: Any, type: str | None = None) -> bool:
    """As values of a field. White space may differ, and a date may have gained a time."""
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other, [type] * len(one)))
    if isinstance(one, str) and isinstance(other, str):
        if type == "date":
            return _same_date(one, other)
        return one == other or "".join(one.split()) == "".join(other.split())
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _same_date(one: str, other: str) -> bool:
    if one.startswith(other) or other.startswith(one):
        return True
    with suppress(ValueError):
        return datetime.fromisoformat(one) == datetime.fromisoformat(other)
    return False


def digits_of(number: float) -> str:
    """Those that every way of writing it has: "12" for 1.2万, 12,000 and 0.120."""
    return re.sub(r"\D", "", f"{Decimal(str(number)):f}").strip("0") or "0"


def number_pattern(number: float) -> re.Pattern[str]:
    return re.compile(r"[.,'’]?".join(digits_of(number)))


def whole_number(text: str, start: int, end: int) -> tuple[int, int]:
    """The span of all of the number that has the digits `text[start:end]`."""
    while start and (
        text[start - 1].isdigit() or re.fullmatch(r"\d[.,'’]", text[start - 2 : start])
    ):
        start -= 1
    more = re.match(r"(?:[.,'’]?\d)*", text[end : end + 40])
    return start, end + (more.end() if more else 0)


def is_number(written: str, after: str, number: float) -> bool:
    """Whether digits and separators are that number, in any locale. A scale may come `after`."""
    plain = re.sub("['’]", "", written)
    for reading in (plain.replace(",", ""), plain.replace(".", "").replace(",", ".")):
        with suppress(ValueError):
            if float(reading) == abs(number):
                return True
    with suppress(ValueError):
        return bool(_SCALE.match(after)) and to_float(written + after[:1]) == abs(number)
    return False


def number_spans(text: str, number: float) -> Iterator[tuple[int, int]]:
    for found in number_pattern(number).finditer(text):
        start, end = whole_number(text, *found.span())
        if is_number(text[start:end], text[end:].lstrip().lower(), number):
            yield start, end


def text_span(text: str, value: str) -> tuple[int, int] | None:
    """Where a text has the value, other than in the middle of a Latin word or of a number."""
    pattern = r"\s*".join(map(re.escape, "".join(value.split())))
    edge = r"(?:(?<![A-Za-z0-9])|(?![A-Za-z0-9]))"
    found = re.search(f"{edge}{pattern}{edge}", text, re.IGNORECASE)
    return found.span() if found else None


def is_date(text: Any, date: str) -> bool:
    """Whether a text or a Unix time names that day. Most are turned down without being parsed."""
    written = str(text)
    if len(written) > 100:
        return False
    if not re.fullmatch(r"\d{8}|\d{10}|\d{13}", written):
        numbers = {int(one) for one in re.findall(r"(?<!\d)\d{1,4}(?!\d)", written)}
        year, month, day = map(int, date[:10].split("-"))
        if day not in numbers or not numbers & {year, year % 100, month}:
            return False
    try:
        return to_date(written)[:10] == date[:10]
    except ValueError:
        return bool(re.search(r"\d[./-]\d\d?[./-]\d", written))  # a `locale` may settle it


def patterns(text: str, start: int, end: int, *, is_number: bool) -> Iterator[tuple[float, str]]:
    """Regexes that take `text[start:end]` by what stands around it, each with its cost."""
    before, value, after = text[:start], text[start:end], text[end:]
    lefts = [(0.0, "^")] if not before.strip() else []
    if label := re.search(r"[^\W\d]{1,20}\s*[^\w\s]{0,2}\s*$", before):
        lefts.append((0.0 if re.search("[:：=]", label[0]) else 0.6, _literal(label[0])))
    if mark := re.search(r"[^\w\s]\s*$", before):
        lefts.append((0.4, _literal(mark[0])))
    if is_number:
        number = r"(-?\d[\d.,]*)" if re.search("[.,]", value) else r"(\d[\d,]*)"
        lefts = [(cost, left) for cost, left in lefts if left != "^"]
        yield from ((cost, left + number) for cost, left in lefts)
        if unit := re.match(r"\s*(?:[^\W\d]{1,20}|[^\w\s])", after):
            yield 0.2, number + _literal(unit[0])
        return
    rights = [(0.0, "(.+)")] if not after.strip() else []
    if stop := re.match(r"\s*[^\w\s]", after):
        rights.append((0.1, f"(.+?)(?:{_literal(stop[0])}|$)"))
    elif label := re.match(r"\s+[^\W\d]{1,20}\s*[:：]", after):
        rights.append((0.3, f"(.+?){_literal(label[0])}"))
    if after[:1].isspace() and len(value.split()) == 1:
        rights.append((0.5, r"(\S+)"))
    for left_cost, left in lefts:
        yield from ((left_cost + cost, left + right) for cost, right in rights)
    if mark and not after.strip():  # the last of several parts
        sign = _literal(mark[0].strip())
        yield 0.5, f"([^{sign}]+)$"


def _literal(text: str) -> str:
    return re.sub(r"\s+", r"\\s*", re.sub(r"([\\.^$*+?{}\[\]|()])", r"\\\1", text))
