"""JSON as sites send it, read into values that an item can hold."""

import json
import math
import re
from contextlib import suppress
from typing import Any

import orjson

from crawld.selector.document import DocumentError
from crawld.selector.entities import unescape
from crawld.selector.tree_size import TooLarge, charge_for_json

_JSON_START = re.compile(r'(?:\[\s*)*\{\s*"')
_QUOTES_AS_ENTITIES = re.compile(r"[\s\[{]+&(?:quot|#0*34|#x22);")
_TWO_LINES = re.compile(r"\s*+([\[{][^\n]*+)\n\s*+[\[{]")
_LINKED_DATA_KEYS = frozenset({"@context", "@graph", "@type"})
_NOTATION, _QUOTED, _UNREADABLE, _EMPTY = range(4)
# Escapes that are whole, or else half of a pair, as in a text that was cut inside an emoji.
_ESCAPE = re.compile(
    r"(\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|\\u[dD][89a-fA-F]\w\w", re.ASCII
)
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


def _integer(digits: str) -> int | str:
    """One past 64 bits is an ID. It stays text, as a float would lose its end."""
    return int(digits) if len(digits) <= 20 and -(2**63) <= int(digits) < 2**64 else digits


def _float(digits: str) -> float | None:
    return number if math.isfinite(number := float(digits)) else None


_LENIENT = json.JSONDecoder(
    strict=False, parse_int=_integer, parse_float=_float, parse_constant=lambda _: None
)


def parse_json(text: str) -> Any:
    """Raises DocumentError."""
    charge_for_json(text)
    try:
        if not _has_long_number(text):
            return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    if not text.strip():
        raise DocumentError("not JSON: it is empty")
    try:
        return _LENIENT.decode(_with_whole_characters(text))
    except (ValueError, RecursionError) as error:
        raise DocumentError(f"not JSON: {error}") from None


def parse_json_lines(text: str) -> list[Any]:
    """Raises DocumentError."""
    charge_for_json(text)
    values = []
    # Not splitlines(), since a string may hold U+2028.
    for number, line in enumerate(text.split("\n"), start=1):
        try:
            values += [parse_json(line)] if line.strip() else []
        except DocumentError as error:
            raise DocumentError(f"not JSON Lines: line {number} is {error}") from None
    return values


def is_json_lines(text: str) -> bool:
    """Whether its first line is a whole object or array, and another begins on the next."""
    if not (lines := _TWO_LINES.match(text)):
        return False
    try:
        parse_json(lines[1])
    except DocumentError:
        return False
    return True


def find_json(text: str) -> Any:
    """The JSON in a text, which may be wrapped: `var data = {...};`. Raises DocumentError."""
    try:
        return parse_json(text)
    except TooLarge:
        raise
    except DocumentError as error:
        if _QUOTES_AS_ENTITIES.match(text):  # a template has escaped it as if it were HTML
            text = unescape(text)
        try:
            return _in_script(_with_whole_characters(text))
        except (ValueError, RecursionError):
            raise error from None


def embedded_json(text: str, media_type: str = "") -> Any:
    """The JSON in a part of a page, such as a script of this type; None if there is none."""
    try:
        data = find_json(text)
        first = data[0] if isinstance(data, list) and data else data
        is_linked = isinstance(first, dict) and not _LINKED_DATA_KEYS.isdisjoint(first)
        # Sites escape JSON-LD's strings as they do the page around them, and search engines
        # read them so.
        is_linked = is_linked or "ld+json" in media_type.lower()
        return _unescaped(data) if is_linked and ("&" in text or "\\u0026" in text) else data
    except TooLarge:
        raise
    except (DocumentError, RecursionError):
        return None


def _unescaped(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _unescaped(inner) for key, inner in data.items()}
    if isinstance(data, list):
        return [_unescaped(inner) for inner in data]
    return unescape(data) if isinstance(data, str) else data


def _in_script(script: str, *, in_string: bool = False) -> Any:
    """The first JSON. Failing that: the first value in JavaScript's own notation, or the first
    in a string, or an empty one. Never a part of a value. Raises ValueError."""
    from crawld.selector.javascript import as_json, literals

    lesser: dict[int, Any] = {}  # the first of each rank
    for literal in literals(script):
        if literal.string is not None:
            if literal.is_parsed:
                with suppress(ValueError):
                    if value := parse_json(literal.string):
                        return value
            if not in_string and '"' in literal.string and "{" in literal.string:
                with suppress(ValueError):
                    if value := _in_script(literal.string, in_string=True):
                        lesser.setdefault(_QUOTED, value)
            continue
        if starts_as_json := _JSON_START.match(script, literal.start):
            with suppress(ValueError):
                return _LENIENT.raw_decode(script, literal.start)[0]
        if literal.end is None:
            raise ValueError("it breaks off")
        written = script[literal.start : literal.end]
        if starts_as_json:
            return parse_json(as_json(written))
        try:
            value = parse_json(rewritten := as_json(written))
        except DocumentError:
            lesser.setdefault(_UNREADABLE, None)
            continue
        if value and rewritten == written:
            return value
        lesser.setdefault(_NOTATION if value else _EMPTY, value)
    if min(lesser, default=_UNREADABLE) == _UNREADABLE:
        raise ValueError("it has no object or array that can be read")
    return lesser[min(lesser)]


def _has_long_number(text: str) -> bool:
    """Or perhaps only a long string of digits. This is many times quicker than a regex."""
    zeroed = text.encode(errors="replace").translate(_DIGITS_AS_ZEROS)
    return b"0" * 20 in zeroed or b"-" + b"0" * 19 in zeroed


def _with_whole_characters(text: str) -> str:
    if "\\ud" not in text and "\\uD" not in text:
        return text
    return _ESCAPE.sub(lambda found: found[1] or "\ufffd", text)
