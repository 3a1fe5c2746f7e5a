"""HTTP headers. Values are bytes, as in Scrapy, because servers do not keep to one encoding."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, TypeAlias

Name: TypeAlias = str | bytes
HeaderSource: TypeAlias = "Headers | Mapping[Any, Any] | Iterable[tuple[Any, Any]] | None"


def _bytes(value: object) -> bytes:
    return value if isinstance(value, bytes) else str(value).encode()


@lru_cache(maxsize=1024)
def _key(name: Name) -> bytes:
    return _bytes(name).title()


@lru_cache(maxsize=32)  # most of a server's lines are the same in every response
def _parse_line(line: bytes) -> tuple[bytes, bytes]:
    name, _, value = line.partition(b":")
    return name.strip().title(), value.strip()


def _values(value: object) -> list[bytes]:
    if type(value) is bytes:
        return [value]
    if value is None:
        return []
    return [_bytes(one) for one in value] if isinstance(value, list | tuple) else [_bytes(value)]


class Headers:
    """Headers by name. Names ignore case and may repeat. One that is set to None is not sent."""

    __slots__ = ("_lists",)

    def __init__(self, source: HeaderSource = None) -> None:
        self._lists: dict[bytes, list[bytes]] = {}
        if source:
            pairs = source.items() if isinstance(source, Headers | Mapping) else source
            for name, value in pairs:
                self._lists.setdefault(_key(name), []).extend(_values(value))

    @classmethod
    def from_lines(cls, lines: Iterable[bytes]) -> Headers:
        """From lines such as b"Name: value"."""
        headers = cls()
        lists = headers._lists
        for key, value in map(_parse_line, lines):
            if key in lists:
                lists[key].append(value)
            else:
                lists[key] = [value]
        return headers

    def wire_size(self) -> int:
        size = 0
        for name, values in self._lists.items():
            for value in values:
                size += len(name) + len(value) + 4
        return size

    def get(self, name: Name, default: Any = None) -> Any:
        """The last value of a name."""
        values = self._lists.get(_key(name))
        return values[-1] if values else default

    def text(self, name: Name, default: str = "") -> str:
        value: bytes | None = self.get(name)
        return default if value is None else value.decode(errors="replace")

    def getlist(self, name: Name) -> list[bytes]:
        return self._lists.get(_key(name), [])

    def appendlist(self, name: Name, value: object) -> None:
        self._lists.setdefault(_key(name), []).append(_bytes(value))

    def setdefault(self, name: Name, value: object) -> None:
        self._lists.setdefault(_key(name), _values(value))

    def update(self, source: HeaderSource) -> None:
        other = source if isinstance(source, Headers) else Headers(source)
        for key, values in other._lists.items():
            self._lists[key] = values[:]

    def pop(self, name: Name, default: Any = None) -> Any:
        return self._lists.pop(_key(name), default)

    def items(self) -> Iterable[tuple[bytes, list[bytes]]]:
        return self._lists.items()

    def keys(self) -> Iterable[bytes]:
        return self._lists.keys()

    def copy(self) -> Headers:
        return Headers(self)

    def __getitem__(self, name: Name) -> bytes:
        if not (values := self.getlist(name)):
            raise KeyError(name)
        return values[-1]

    def __setitem__(self, name: Name, value: object) -> None:
        self._lists[_key(name)] = _values(value)

    def __delitem__(self, name: Name) -> None:
        del self._lists[_key(name)]

    def __contains__(self, name: Name) -> bool:
        return _key(name) in self._lists

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._lists)

    def __len__(self) -> int:
        return len(self._lists)

    def __repr__(self) -> str:
        return f"Headers({self._lists!r})"
