"""HTTP headers. Values are bytes, as in Scrapy, because servers do not keep to one encoding."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

Name: TypeAlias = str | bytes
HeaderSource: TypeAlias = "Headers | Mapping[Any, Any] | Iterable[tuple[Any, Any]] | None"


def _bytes(value: object) -> bytes:
    return value if isinstance(value, bytes) else str(value).encode()


def _values(value: object) -> list[bytes]:
    if value is None:
        return []
    return [_bytes(one) for one in value] if isinstance(value, list | tuple) else [_bytes(value)]


class Headers:
    """Names ignore case, and may repeat. A name set to None is there with no value: not sent."""

    __slots__ = ("_lists",)

    def __init__(self, source: HeaderSource = None) -> None:
        self._lists: dict[bytes, list[bytes]] = {}
        if source:
            pairs = source.items() if isinstance(source, Headers | Mapping) else source
            for name, value in pairs:
                self._lists.setdefault(_bytes(name).title(), []).extend(_values(value))

    def get(self, name: Name, default: Any = None) -> Any:
        """The last value of a name."""
        values = self._lists.get(_bytes(name).title())
        return values[-1] if values else default

    def text(self, name: Name, default: str = "") -> str:
        value: bytes | None = self.get(name)
        return default if value is None else value.decode(errors="replace")

    def getlist(self, name: Name) -> list[bytes]:
        return self._lists.get(_bytes(name).title(), [])

    def appendlist(self, name: Name, value: object) -> None:
        self._lists.setdefault(_bytes(name).title(), []).append(_bytes(value))

    def setdefault(self, name: Name, value: object) -> None:
        if name not in self:
            self[name] = value

    def update(self, source: HeaderSource) -> None:
        self._lists.update(Headers(source)._lists)

    def pop(self, name: Name, default: Any = None) -> Any:
        return self._lists.pop(_bytes(name).title(), default)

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
        self._lists[_bytes(name).title()] = _values(value)

    def __delitem__(self, name: Name) -> None:
        del self._lists[_bytes(name).title()]

    def __contains__(self, name: Name) -> bool:
        return _bytes(name).title() in self._lists

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._lists)

    def __len__(self) -> int:
        return len(self._lists)

    def __repr__(self) -> str:
        return f"Headers({self._lists!r})"
