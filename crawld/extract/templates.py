"""Templates: `{}` is the value at hand, `{name}` an earlier field, `{{` and `}}` are braces."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import orjson

from crawld.http.urls import escape

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")


class Unfilled(Exception):
    """A template names a field that is null."""


class Argument(str):
    """Text from the job's arguments. Unlike scraped text, it may be the first part of a URL."""


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # XPath has no integers
    return orjson.dumps(value, default=str).decode()


def fill(
    template: str,
    value: Any,
    fields: Mapping[str, Any],
    quote: Callable[[str, bool], str] | None = None,
) -> str:
    """`quote` is given each insertion, and whether it comes after a question mark."""

    def insertion(match: re.Match[str]) -> str:
        name = match[1]
        if name is None:
            return match[0][0]
        text = as_text(_look_up(name, value, fields))
        # A date's format is the job's own text, so the slashes of {day:%Y/%m} stay.
        if not quote or (isinstance(text, Argument) and (match.start() == 0 or "%" in name)):
            return text
        return quote(text, "?" in template[: match.start()])

    return _PLACEHOLDER.sub(insertion, template)


def fill_url(
    template: str, value: Any, fields: Mapping[str, Any], encoding: str, *, whole: bool
) -> str:
    """Percent-encodes what goes into the query; with `whole`, what goes anywhere else too."""

    def quote(text: str, in_query: bool) -> str:
        if in_query:
            return escape(text, encoding)
        return escape(text) if whole or isinstance(text, Argument) else text

    return fill(template, value, fields, quote)


def fill_data(data: Any, value: Any, fields: Mapping[str, Any]) -> Any:
    """Fills the strings of a request body. A lone placeholder keeps the type of its value."""
    if isinstance(data, Mapping):
        return {key: fill_data(inner, value, fields) for key, inner in data.items()}
    if isinstance(data, list | tuple):
        return [fill_data(inner, value, fields) for inner in data]
    if not isinstance(data, str):
        return data
    names = {"", *fields}
    if data[1:-1] in names and data[:1] + data[-1:] == "{}":
        return _look_up(data[1:-1], value, fields)
    # Bodies hold braces of their own, as GraphQL does, so only known names are placeholders.
    return re.sub(
        r"\{([^{}]*)\}",
        lambda m: as_text(_look_up(m[1], value, fields)) if m[1] in names else m[0],
        data,
    )


def uses_value(data: Any) -> bool:
    if isinstance(data, Mapping):
        return any(map(uses_value, data.values()))
    if isinstance(data, list | tuple):
        return any(map(uses_value, data))
    return isinstance(data, str) and "{}" in data


def _look_up(name: str, value: Any, fields: Mapping[str, Any]) -> Any:
    found = fields.get(name) if name else value
    if found is None:
        raise Unfilled(name)
    return found
