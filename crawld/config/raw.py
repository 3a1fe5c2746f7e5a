"""Looks at data that may not have passed validation, so that all problems are found at once."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from crawld.config.document import Problem
from crawld.config.key_lines import KeyPath
from crawld.config.table import listed


@dataclass(frozen=True)
class Raw:
    """A value and its place. A key that is absent, or is not in a table, has the value None."""

    value: Any
    path: KeyPath = ()

    def __getitem__(self, name: str) -> Raw:
        member = self.value.get(name) if isinstance(self.value, dict) else None
        return Raw(member, (*self.path, name))

    def __bool__(self) -> bool:
        """Whether it asks for anything: 0 and "" do, false and [] do not."""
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
