"""The line on which each key of a TOML text stands, which tomllib does not tell."""

import re
import tomllib
from collections import deque
from collections.abc import Iterator
from typing import TypeAlias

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
