"""JSON as sites send it, read into values that an item can hold."""

import json
import re
from typing import Any

import orjson

from crawld.selector.document import DocumentError

_START = re.compile(r"""\{\s*["}]|(?<!CDATA)\[\s*["{\[\]\d-]""")
_STRING_OR_UNDEFINED = re.compile(r'("(?:[^"\\]|\\.)*+"?)|\bundefined\b', re.DOTALL)
# Escapes that are whole, or else half of a pair, as in a text that was cut inside an emoji.
_ESCAPE = re.compile(
    r"(\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|\\u[dD][89a-fA-F]\w\w", re.ASCII
)
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


def _integer(digits: str) -> int | str:
    """One past 64 bits is an ID. It stays text, as a float would lose its end."""
    return int(digits) if len(digits) <= 20 and -(2**63) <= int(digits) < 2**64 else digits


_LENIENT = json.JSONDecoder(strict=False, parse_int=_integer, parse_constant=lambda _: None)


def parse_json(text: str) -> Any:
    """Raises DocumentError."""
    try:
        if not _has_long_number(text):
            return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    try:
        return _LENIENT.decode(_with_whole_characters(text))
    except (ValueError, RecursionError) as error:
        raise DocumentError(f"not JSON: {error}") from None


def find_json(text: str) -> Any:
    """The JSON in a text, which may be wrapped: `var data = {...};`. Raises DocumentError."""
    try:
        return parse_json(text)
    except DocumentError as error:
        start = _START.search(text)
        text = _with_whole_characters(text[start.start() if start else 0 :])
        if start and "undefined" in text:
            text = _STRING_OR_UNDEFINED.sub(lambda found: found[1] or "null", text)
        try:
            return _LENIENT.raw_decode(text)[0]
        except (ValueError, RecursionError):
            raise error from None


def _has_long_number(text: str) -> bool:
    """Or perhaps only a long string of digits. This is many times quicker than a regex."""
    zeroed = text.encode(errors="replace").translate(_DIGITS_AS_ZEROS)
    return b"0" * 20 in zeroed or b"-" + b"0" * 19 in zeroed


def _with_whole_characters(text: str) -> str:
    if "\\ud" not in text and "\\uD" not in text:
        return text
    return _ESCAPE.sub(lambda found: found[1] or "\ufffd", text)
