"""Finds the objects and arrays that a script writes out, and rewrites them as JSON."""

import json
import re
from collections.abc import Iterator
from functools import cached_property

_DOUBLE, _SINGLE, _TEMPLATE = (
    rf"(?<!\\){mark}[^{mark}\\{stop}]*+(?:\\.[^{mark}\\{stop}]*+)*{mark}"
    for mark, stop in [('"', r"\n"), ("'", r"\n"), ("`", "")]
)
_LINE_STRING = f"(?:{_DOUBLE}|{_SINGLE}|{_TEMPLATE})"
# JSON-LD often has a raw line break in a string.
_STRING = rf'(?:"[^"\\]*+(?:\\.[^"\\]*+)*"|{_SINGLE}|{_TEMPLATE})'
_COMMENT = r"(?>//[^\n]*|/\*.*?(?:\*/|\Z))"
_GAP = rf"(?>\s*(?:{_COMMENT}\s*){{0,20}})"
_REGEX = r"(?<=[(=,:])\s?/(?![/*])(?>(?:[^/\\\n\[]|\\.|\[(?:[^\]\\\n]|\\.){0,60}\]){1,200})/"
_INDEX = rf"\[\s*(?:{_LINE_STRING}|[\w$.]+)\s*\]"

# The text between the values. It may be prose, in which an apostrophe opens no string.
_OUTSIDE = re.compile(
    rf"""
      (?://\s*)?<!\[CDATA\[ | (?<!:){_COMMENT} | {_REGEX} | \{{\s*"use\ strict"
    | (?<=[\w$\])])(?<!return){_INDEX} | {_INDEX}(?=\s*=)
    | (?<![\w}}\])\\])(?P<string>{_LINE_STRING})
    | (?P<value>
        \[
      | \{{(?=\s*["}}]|{_GAP}(?:(?:{_LINE_STRING}|[\w$]++)\s*[:,]|\.\.\.))
      | (?<=[=(])\s*\{{
    )""",
    re.VERBOSE | re.DOTALL,
)
_BRACKET = re.compile(rf'{_STRING}|{_COMMENT}|{_REGEX}|([\[{{])|([\]}}])|(")', re.DOTALL)
_INSIDE = re.compile(
    rf"""
      (?P<json>"[^"\\]*+(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{{4}})[^"\\]*+)*")
    | (?P<string>{_STRING})
    | (?P<idle>{_COMMENT}|,(?={_GAP}[\]}}]))
    | (?<![\w$])(?P<key>[\w$]++)(?=\s*:)
    | (?P<word>\b(?:undefined|void\ 0)\b|![01]\b|(?<![\w.])\.(?=\d))
    """,
    re.VERBOSE | re.DOTALL,
)
_WORDS = {"undefined": "null", "void 0": "null", "!0": "true", "!1": "false", ".": "0."}
_ESCAPE = re.compile(
    r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|u\{(10[0-9a-fA-F]{4}|[0-9a-fA-F]{1,5})\}|(\r\n|.))",
    re.DOTALL,
)
_ESCAPED = dict(zip("0bfnrtv", "\0\b\f\n\r\t\v", strict=True)) | {"\n": "", "\r\n": ""}


class Literal:
    """An object or array that is inside no other, or a string that may hold one."""

    def __init__(self, script: str, start: int, string: str | None = None) -> None:
        self.script = script
        self.start = start
        self.string = string

    @cached_property
    def end(self) -> int | None:
        """None if the script breaks off in it."""
        return _end_of(self.script, self.start)

    @property
    def is_parsed(self) -> bool:
        return self.script[max(self.start - 40, 0) : self.start].rstrip().endswith("JSON.parse(")


def literals(script: str) -> Iterator[Literal]:
    position: int | None = 0
    while position is not None and (found := _OUTSIDE.search(script, position)):
        position = found.end()
        if found["value"]:
            yield (literal := Literal(script, position - 1))
            position = literal.end
        elif found["string"] and ("{" in found[0] or "[" in found[0] or "\\" in found[0]):
            yield Literal(script, found.start(), _unquoted(found[0]))


def _end_of(script: str, start: int) -> int | None:
    depth = 0
    for found in _BRACKET.finditer(script, start):
        if found[3]:  # a string that never ends
            break
        if found.lastindex:
            depth += 1 if found[1] else -1
            if not depth:
                return found.end()
    return None


def as_json(literal: str) -> str:
    """What only a running script could know, such as a variable, is left for JSON to refuse."""
    return _INSIDE.sub(_in_json, literal)


def _in_json(found: re.Match[str]) -> str:
    text = found[0]
    match found.lastgroup:
        case "string" if not (text[0] == "`" and "${" in text):
            return json.dumps(_unquoted(text))
        case "idle":
            return " "
        case "key":
            return f'"{text}"'
        case "word":
            return _WORDS[text]
    return text


def _unquoted(string: str) -> str:
    text = _ESCAPE.sub(_unescaped, string[1:-1])
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unescaped(escape: re.Match[str]) -> str:
    if character := escape[4]:
        return _ESCAPED.get(character, character)
    return chr(int(escape[1] or escape[2] or escape[3], 16))
