"""Values that are used but never shown."""

import os
import re
from pathlib import Path
from typing import Any

from crawld.config.document import read_text
from crawld.config.paths import absolute

MASK = "***"
MAX_SECRET_BYTES = 1 << 16

_URL_PASSWORD = re.compile(r"(://[^/:@\s]*:)[^/\s]*(?=@)")
_SECRET_WORDS = "passw|pwd|secret|token|api[-_]?key|access[-_]?key|authorization|cookie|session"
_SECRET_NAME = re.compile(rf"{_SECRET_WORDS}|credential|(?:^|[-_])(?:pass|auth|key)$|密码", re.I)
_QUERY_SECRET = re.compile(r"([?&][\w-]{0,40}(?:password|secret|token|api_?key)=)[^&#\s'\"]+", re.I)
_FREE_TABLES = ("headers", "post_form", "post_json", "options")


class Secret:
    """Text that logs, dumps and the console show only as a mask, or by where it comes from."""

    __slots__ = ("_value", "shown")

    def __init__(self, value: str, shown: str | dict[str, str] = MASK) -> None:
        self._value = value
        self.shown = shown

    def reveal(self) -> str:
        return self._value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and other._value == self._value

    def __hash__(self) -> int:
        return hash(self._value)

    def __str__(self) -> str:
        return MASK

    def __repr__(self) -> str:
        return f"Secret({MASK})"


def is_reference(value: object) -> bool:
    """Whether a value is `{ env = "NAME" }` or `{ file = "path" }`."""
    if not isinstance(value, dict) or list(value) not in (["env"], ["file"]):
        return False
    return isinstance(next(iter(value.values())), str)


def read_secret(value: Any, base_dir: Path) -> Secret:
    if isinstance(value, Secret):
        return value
    if isinstance(value, str) or type(value) is int:
        return Secret(str(value))
    if not is_reference(value):
        raise ValueError('must be text, { env = "NAME" } or { file = "path" }')
    if "env" in value:
        text = os.environ.get(value["env"])
        if not text:
            state = "not set" if text is None else "empty"
            raise ValueError(f"the environment variable {value['env']!r} is {state}")
        return Secret(text, dict(value))
    path = absolute(value["file"], base_dir)
    try:
        text = read_text(path, MAX_SECRET_BYTES).strip()
    except ValueError as error:
        raise ValueError(f"{path} {error}") from None
    if not text:
        raise ValueError(f"{path} is empty")
    return Secret(text, {"file": str(path)})


def mask_text(text: str) -> str:
    """Hides the passwords and tokens of any URLs in a text."""
    return _QUERY_SECRET.sub(rf"\1{MASK}", _URL_PASSWORD.sub(rf"\1{MASK}", text))


def mask_data(value: Any, by_name: bool = False) -> Any:
    """Hides secrets written where plain text is expected: in URLs, and under telling names."""
    if isinstance(value, str):
        return mask_text(value)
    if isinstance(value, list | tuple):
        return [mask_data(member, by_name) for member in value]
    if not isinstance(value, dict):
        return value
    return {
        name: MASK
        if by_name and _SECRET_NAME.search(name) and not is_reference(member)
        else mask_data(member, by_name or name in _FREE_TABLES)
        for name, member in value.items()
    }
