"""A TOML file as it was written, and problems placed at its lines."""

from __future__ import annotations

import json
import re
import stat
import tomllib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from crawld.exceptions import ConfigError

KeyPath: TypeAlias = tuple[str | int, ...]

_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}'''
    r"""|'''.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*|[\[\]{}=,.\n]|[^\s\[\]{}=,.#"']+""",
    re.DOTALL,
)


def key_lines(text: str) -> dict[KeyPath, int]:
    """The first line of every table, key and list member of a text that is valid TOML."""
    return _Reader(text).read()


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line = 1
    for token in _TOKEN.findall(text + "\n"):
        if not token.startswith("#"):
            yield token, line
        line += token.count("\n")


class _Reader:
    """Finds the line of each key, which tomllib does not tell."""

    def __init__(self, text: str) -> None:
        self._tokens = deque(_tokens(text))
        self._lines: dict[KeyPath, int] = {}
        self._last_index: dict[KeyPath, int] = {}  # of each [[array]]

    def read(self) -> dict[KeyPath, int]:
        table: KeyPath = ()
        while self._tokens:
            if self._accept("["):
                table = self._header()
            elif not self._accept("\n"):
                self._pair(table)
        return self._lines

    def _accept(self, *wanted: str) -> bool:
        found = self._tokens[0][0] in wanted
        if found:
            self._tokens.popleft()
        return found

    def _header(self) -> KeyPath:
        is_array = self._accept("[")
        path = self._key(())
        if is_array:
            self._last_index[path] = self._last_index.get(path, -1) + 1
            path += (self._last_index[path],)
            self._lines[path] = self._tokens[0][1]
        while self._accept("]"):
            pass
        return path

    def _key(self, path: KeyPath) -> KeyPath:
        while True:
            name, line = self._tokens.popleft()
            path += (tomllib.loads(f"key = {name}")["key"] if name[0] in "\"'" else name,)
            self._lines.setdefault(path, line)
            if not self._accept("."):
                return path
            if path in self._last_index:
                path += (self._last_index[path],)

    def _pair(self, table: KeyPath) -> None:
        path = self._key(table)
        self._accept("=")
        self._value(path)

    def _value(self, path: KeyPath) -> None:
        self._lines.setdefault(path, self._tokens[0][1])
        if self._accept("["):
            index = 0
            while not self._accept("]"):
                if not self._accept(",", "\n"):
                    self._value((*path, index))
                    index += 1
        elif self._accept("{"):
            while not self._accept("}"):
                if not self._accept(",", "\n"):
                    self._pair(path)
        else:
            while self._tokens[0][0] not in (",", "]", "}", "\n"):
                self._tokens.popleft()


MAX_FILE_BYTES = 1 << 20
MAX_NESTING = 32

_PLACE = re.compile(r" \(at (?:line (\d+), column (\d+)|end of document)\)$")


class Problem(NamedTuple):
    """A mistake in a file, and the key that it is about."""

    path: KeyPath
    message: str


@dataclass(frozen=True)
class Document:
    """A TOML file's data and text."""

    label: str  # how messages name it
    data: dict[str, Any]
    text: str = ""

    def __post_init__(self) -> None:
        if _nests_deeper(self.data, MAX_NESTING):
            raise _too_deep(self.label)

    @classmethod
    def read(cls, path: Path) -> Document:
        try:
            text = read_text(path, MAX_FILE_BYTES)
        except ValueError as error:
            raise ConfigError(f"{path}: {error}") from None
        try:
            return cls(str(path), tomllib.loads(text), text)
        except RecursionError:
            raise _too_deep(str(path)) from None
        except ValueError as error:
            raise ConfigError(f"{path}:{_syntax_error(str(error), text)}") from None

    def written(self, path: KeyPath) -> tuple[KeyPath, KeyPath]:
        """A path into the models, split into the part that is in the file and the rest."""
        node: Any = self.data
        found: KeyPath = ()
        for position, step in enumerate(path):
            if isinstance(node, dict) and step in node:
                node = node[step]
            elif isinstance(node, list | tuple) and step in range(len(node)):
                node = node[int(step)]
            elif step == 0 and not isinstance(node, list):
                continue  # a list of one, written as the value alone
            else:
                return found, path[position:] if isinstance(node, dict) else ()
            found += (step,)
        return found, ()

    def place(self, problem: Problem) -> tuple[int, str]:
        """The line of a problem (0 if it has none), and its message in full."""
        found, missing = self.written(problem.path)
        line = self._lines.get(found, 0)
        parts = (f"{self.label}:{line}" if line else self.label, _dotted(found + missing))
        return line, ": ".join(filter(None, (*parts, problem.message)))

    @cached_property
    def _lines(self) -> dict[KeyPath, int]:
        return key_lines(self.text)


def read_text(path: Path, limit: int) -> str:
    """A small UTF-8 file. Raises ValueError with the cause."""
    try:
        # Opening a named pipe would wait for ever.
        if not stat.S_ISREG(path.stat().st_mode):
            raise ValueError("is not a regular file")
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    if len(content) > limit:
        raise ValueError(f"is larger than the limit of {limit:,} bytes")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"is not UTF-8 text (line {line}); save it as UTF-8") from None


def _syntax_error(message: str, text: str) -> str:
    lines = text.rstrip("\n").split("\n")
    place = _PLACE.search(message)
    number = min(int(place[1]), len(lines)) if place and place[1] else len(lines)
    column = f" (column {place[2]})" if place and place[2] else ""
    cause = _PLACE.sub("", message)
    line = lines[number - 1]
    rest = line[int(place[2]) - 1 :] if place and place[2] else ""
    return f"{number}: not valid TOML: {cause}{column}{_advice(cause, line, rest)}"


def _advice(cause: str, line: str, rest: str) -> str:
    """The line itself is never shown, because it may hold a password."""
    if "\0" in line:
        return "; the file holds NUL bytes, as UTF-16 does: save it as UTF-8"
    if "\r" in line.removesuffix("\r"):
        return "; lines must end with LF or CRLF, not CR alone"
    if line.startswith("```"):
        return "; remove the lines of ``` around the text"
    if "Unescaped" in cause or "hex value" in cause:
        return r"; put text with backslashes in single quotes, as in '\d+'"
    if lookalike := re.search("[“”‘’＝，［］｛｝\u00a0\u3000\u200b\ufeff]", line):
        return f"; the line holds {lookalike[0]!r}, where TOML needs plain ASCII punctuation"
    if cause == "Invalid value" and rest.lower().startswith(("true", "false")):
        return "; write true and false in lower case"
    if re.match(r"[^\x00-\x7f][\w-]*\s*[=.\]]", rest) and cause != "Invalid value":
        return '; a key that is not ASCII needs quotes, as in "标题" = "h1"'
    if cause == "Invalid value" or cause.startswith("Expected newline"):
        return '; text needs quotes, as in delay = "2s"'
    if cause.startswith("Invalid initial character for a key") and line.rstrip()[-1:] in "{,":
        return "; a { table } must be on one line, with no comma after its last key"
    return ""


def _dotted(path: KeyPath) -> str:
    def spell(step: str | int) -> str:
        if isinstance(step, int):
            return f"[{step + 1}]"
        plain = re.fullmatch(r"[\w-]+", step)
        return "." + (step if plain else json.dumps(step, ensure_ascii=not step.isprintable()))

    return "".join(map(spell, path)).removeprefix(".")


def _nests_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list | tuple):
        return False
    members = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_nests_deeper(member, levels - 1) for member in members)


def _too_deep(label: str) -> ConfigError:
    return ConfigError(f"{label}: tables and lists nest deeper than the limit of {MAX_NESTING}")


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


@dataclass(frozen=True)
class Raw:
    """A value and its place. A key that is absent, or is not in a table, has the value None."""

    value: Any
    path: KeyPath = ()

    def __getitem__(self, name: str) -> Raw:
        member = self.value.get(name) if isinstance(self.value, dict) else None
        return Raw(member, (*self.path, name))

    def __bool__(self) -> bool:
        """Whether the key is set. 0 and "" count as set; false and [] do not."""
        return self.value is not None and self.value is not False and self.value != []

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    def members(self) -> list[Raw]:
        values = [] if self.value is None else listed(self.value)
        return [Raw(value, (*self.path, index)) for index, value in enumerate(values)]

    def entries(self) -> dict[str, Raw]:
        names = self.value if isinstance(self.value, dict) else ()
        return {name: self[name] for name in names if isinstance(name, str)}

    def given(self, *names: str) -> list[str]:
        return [name for name in names if self[name]]

    def problem(self, message: str) -> Problem:
        return Problem(self.path, message)

    def at_most_one(self, *names: str) -> Iterator[Problem]:
        first, *others = self.given(*names) or [""]
        for name in others:
            yield self[name].problem(f"cannot be used together with {first}")


def suggest(name: object, known: Iterable[str]) -> str:
    """The end of a message: the nearest known name, or else all of them."""
    names = list(known)
    if nearest := get_close_matches(str(name).lower()[:100], names, n=1):
        return f"; did you mean {nearest[0]!r}?"
    return f"; choose from {', '.join(names)}" if names else ""
