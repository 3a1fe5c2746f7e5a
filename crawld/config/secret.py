"""Values that are used but never shown."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any

from crawld.config.credentials import mask_urls
from crawld.config.document import read_text
from crawld.config.paths import absolute
from crawld.masking import MASK, map_text, mask_known

MAX_SECRET_BYTES = 1 << 16
PLACEHOLDER = re.compile(rb"crawld-secret-[0-9a-f]{16}")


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


class Placeholder(str):
    """Text that stands for a secret in a request's body, until the request is sent."""

    secret: Secret

    def __eq__(self, other: object) -> bool:
        # A job whose secret has changed must not equal its old self, or a reload would keep that.
        return (
            super().__eq__(other) is True and getattr(other, "secret", self.secret) == self.secret
        )

    __hash__ = str.__hash__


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


def read_placeholder(reference: dict[str, str], base_dir: Path) -> Placeholder:
    """Its text follows from where the secret is, so a request outlives a change of the value."""
    digest = hashlib.sha256(ascii(reference).encode()).hexdigest()[:16]
    placeholder = Placeholder(f"crawld-secret-{digest}")
    placeholder.secret = Secret(read_secret(reference, base_dir).reveal(), dict(reference))
    return placeholder


def mask_text(text: str) -> str:
    """For errors and alerts: masks the jobs' secrets, and the credentials in any URL."""
    masked: str = mask_known(text)
    return mask_urls(masked)


def mask_data(value: Any) -> Any:
    """As `mask_text`, for each text in JSON data."""
    return map_text(mask_known(value), mask_urls, keys=False)
