"""Writes TOML that reads back as the same data."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import toml

_WIDTH = 100
_NEEDS_ESCAPE = re.compile(r"['\x00-\x1f\x7f]")


def to_toml(data: Mapping[str, Any]) -> str:
    """None is left out, since TOML has no word for it."""
    return "\n".join(_table(data, ())).lstrip("\n") + "\n"


def _table(data: Mapping[str, Any], path: tuple[str, ...]) -> Iterator[str]:
    # toml.dumps is not used for the layout: it reorders keys, and misreads lists of tables.
    present = {name: value for name, value in data.items() if value is not None}
    sections = [name for name, value in present.items() if _is_section(value, path)]
    for name, value in present.items():
        if name not in sections:
            yield _pair(name, value)
    for name in sections:
        inner = (*path, _key(name))
        is_list = isinstance(present[name], list)
        for member in present[name] if is_list else [present[name]]:
            lines = list(_table(member, inner))
            if is_list or not lines or not lines[0].startswith("\n"):
                yield f"\n[[{'.'.join(inner)}]]" if is_list else f"\n[{'.'.join(inner)}]"
            yield from lines


def _is_section(value: Any, path: tuple[str, ...]) -> bool:
    if isinstance(value, list):
        return not path and bool(value) and all(isinstance(member, dict) for member in value)
    if not isinstance(value, dict):
        return False
    holds_tables = bool(value) and all(isinstance(member, dict | list) for member in value.values())
    return not path or path == ("pages",) or (len(path) == 2 and holds_tables)


def _pair(name: str, value: Any) -> str:
    line = f"{_key(name)} = {_ENCODER.dump_value(value)}"
    if len(line) <= _WIDTH or not isinstance(value, list):
        return line
    members = "".join(f"  {_ENCODER.dump_value(each)},\n" for each in value if each is not None)
    return f"{_key(name)} = [\n{members}]"


def _key(name: str) -> str:
    return name if re.fullmatch("[A-Za-z0-9_-]+", name) else _string(name)


def _string(text: str) -> str:
    if re.search(r'[\\"]', text) and not _NEEDS_ESCAPE.search(text):
        return f"'{text}'"
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")


class _Encoder(toml.TomlEncoder):  # type: ignore[type-arg]
    """toml's own encoder corrupts a no-break space and `\\x41`, and writes a table as its keys."""

    def __init__(self) -> None:
        super().__init__()
        self.dump_funcs.update({str: _string, float: repr, list: self._list, dict: self._inline})

    def _list(self, values: list[Any]) -> str:
        return f"[{', '.join(str(self.dump_value(each)) for each in values if each is not None)}]"

    def _inline(self, table: dict[str, Any]) -> str:
        pairs = [f"{_key(k)} = {self.dump_value(v)}" for k, v in table.items() if v is not None]
        return f"{{ {', '.join(pairs)} }}" if pairs else "{}"


_ENCODER = _Encoder()
