"""`[args]`: what an argument may be, how `-a` overrides it, and its values in a run."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from itertools import product
from shlex import quote
from typing import Annotated, Any, TypeAlias

from crawld.config.document import listed, suggest
from crawld.config.placeholders import NAMED_DAYS, Pattern, RunTimes, as_text, is_day
from crawld.config.table import Parsed
from crawld.config.values import SCALAR, TEXT, as_json

MAX_VALUES = 100_000  # of one argument

RESERVED = frozenset(("job", "run", *NAMED_DAYS))
# A Python spider gets the arguments as attributes, which must not replace those that it has.
# To a Scrapy project's spider, that is an ordinary use of -a.
SPIDER_ATTRIBUTES = frozenset(
    (
        *("name", "start_urls", "allowed_domains", "handle_httpstatus_list", "page_kinds"),
        *("crawler", "state", "settings", "logger", "log", "from_crawler", "start_requests"),
        "parse",
    )
)
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# Made-up run times, for checking a value before there is a run.
SOME_RUN = RunTimes.of(1_800_000_000, None, "UTC")


def reserved_message(name: str) -> str:
    return f"this name is reserved; choose another, such as 'my_{name.strip('_')}'"


def _name(name: str) -> str:
    if name in RESERVED or name.startswith("_"):
        raise ValueError(reserved_message(name))
    if not name.isidentifier():
        raise ValueError("a name holds only letters, digits and _, and begins with a letter")
    return name


def read_declared(value: Any) -> Any:
    for member in listed(value):
        if isinstance(member, dict | list):
            raise ValueError(
                "must be text, a number, true, false, a date or a list of those; "
                "a secret belongs in [http] params, headers or auth"
            )
    value = as_json(value)
    _expanded(value, SOME_RUN)
    return value


ArgumentName: TypeAlias = Annotated[str, Parsed(_name, TEXT)]
Argument: TypeAlias = Annotated[
    Any, Parsed(read_declared, {"anyOf": [SCALAR, {"type": "array", "items": SCALAR}]})
]


def resolve(
    declared: Mapping[str, Any], overrides: Mapping[str, Any], times: RunTimes
) -> dict[str, Any]:
    """The arguments of a run: a range is a list, and a day is ISO text."""
    values = {}
    for name, written in declared.items():
        value = overrides.get(name, written)
        is_text = name in overrides and _type_of(written) == "text"
        values[name] = value if is_text else _expanded(value, times)
    return values


def constants(declared: Mapping[str, Any]) -> dict[str, Any]:
    """The declared values that are the same in every run."""
    return {
        name: _expanded(value, SOME_RUN)
        for name, value in declared.items()
        if not any(pattern.uses_clock for pattern in patterns_in(value))
    }


def combinations(names: Iterable[str], values: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Each way to choose one member of every list among these arguments."""
    lists = [name for name in names if isinstance(values.get(name), list)]
    return (dict(zip(lists, one, strict=True)) for one in product(*(values[n] for n in lists)))


def patterns_in(value: Any) -> list[Pattern]:
    return [Pattern(member) for member in listed(value) if isinstance(member, str)]


def _expanded(value: Any, times: RunTimes) -> Any:
    members: list[Any] = []
    for member in listed(value):
        is_pattern = isinstance(member, str) and "{" in member
        members += Pattern(member).values({}, times, MAX_VALUES) if is_pattern else [member]
        if len(members) > MAX_VALUES:
            raise ValueError(f"has more values than the limit of {MAX_VALUES:,}")
    is_list = isinstance(value, list) or any(one.has_range for one in patterns_in(value))
    return members if is_list else members[0]


def parse_overrides(declared: Mapping[str, Any], pairs: Iterable[str]) -> dict[str, Any]:
    """Reads each NAME=VALUE of `-a` in its declared type. Raises ValueError."""
    given: dict[str, list[Any]] = {}
    for pair in pairs:
        name, has_value, text = pair.partition("=")
        if not has_value:
            raise ValueError(f"-a {name}: write NAME=VALUE")
        if name not in declared:
            advice = suggest(name, declared) or "; declare it, with a default, under [args]"
            raise ValueError(f"-a {name}: the job has no such argument{advice}")
        try:
            given.setdefault(name, []).append(_parsed(text, _type_of(declared[name])))
        except ValueError as error:
            raise ValueError(f"-a {name}: {error}") from None
    return {
        name: values if len(values) > 1 or isinstance(declared[name], list) else values[0]
        for name, values in given.items()
    }


def _type_of(declared: Any) -> str:
    """The type, as messages name it. A range has the type of its members."""
    is_pattern = any(patterns_in(declared))
    members = listed(_expanded(declared, SOME_RUN) if is_pattern else declared)
    types = set(map(type, members))
    if not members:
        return "any text" if is_pattern else "text"
    if types == {bool}:
        return "true or false"
    if types <= {int, float}:
        return "a whole number" if types == {int} else "a number"
    if all(map(is_day, members)):
        return "a date such as 2024-01-31"
    return "any text" if is_pattern else "text"


def _parsed(text: str, wanted: str) -> Any:
    if re.search("[\ud800-\udfff]", text):
        raise ValueError("the value is not UTF-8")
    if wanted == "text":
        return text
    value: Any = text
    if pattern := Pattern(text):
        found = _type_of(text)
        fits = wanted in (found, "any text") or (wanted, found) == ("a number", "a whole number")
        fits |= pattern.uses_clock and found == "any text" and wanted.startswith("a date")
    elif wanted == "true or false":
        value = _FLAGS.get(text.lower())
        fits = value is not None
    elif wanted.endswith("number"):
        try:
            value = as_json((float if wanted == "a number" else int)(text))
        except ValueError:
            value = math.nan
        fits = not math.isnan(value)
    else:
        fits = wanted == "any text" or is_day(text)
        if fits and wanted != "any text":
            try:
                date.fromisoformat(text[:10])
            except ValueError:
                raise ValueError(f"the day {text[:10]} does not exist") from None
    if not fits:
        braced = f"{{{text}}}"
        advice = f"; it needs braces, as in {braced}" if Pattern(braced) else ""
        raise ValueError(f"{text!r} is not {wanted}, as the job's own value is{advice}")
    return value


def spelled(overrides: Mapping[str, Any]) -> str:
    """As on the command line."""
    pairs = (f"{name}={as_text(one)}" for name, value in overrides.items() for one in listed(value))
    return " ".join(f"-a {quote(pair)}" for pair in pairs)
