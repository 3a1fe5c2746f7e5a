"""The keys in a list of start URLs, which may be too many to hold or to search for one by one."""

import hashlib
import re
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote, unquote

from crawld.masking.credential import BEFORE_PARAMETER, EQUALS, MASK, host_in

MAX_NAMES = 256
MAX_HELD = 20_000
# A placeholder for a key that is no longer in memory, until the list has been read again.
ABSENT = re.compile(r"crawld-key-([0-9a-f]{16})(-nested)?")

# Punctuation at the end belongs to the sentence round the URL.
_VALUE = r"""(?!\*\*\*|crawld-key-)[^&#\s'"<>\\]*[^&#\s'"<>\\.,:;)]"""
_NESTED_VALUE = r"(?:(?!%(?:25)?2[236])[\w.~%+/=-])*[\w=]"
_SHORTEST_UNGUESSABLE = 16


class ListedKeys:
    """Finds such keys by their parameter's name, and holds the values last used."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        # While the job runs: puts the keys that are ABSENT back into a request.
        self.restore: Callable[[Any], Awaitable[None]] | None = None
        self._pattern: re.Pattern[str] | None = None
        self._held: dict[str, tuple[str, str]] = {}  # by digest and by mask: a key and its host

    def add_name(self, name: str) -> None:
        if name not in self.names and len(self.names) < MAX_NAMES:
            self.names.add(name)
            names = "|".join(re.escape(form) for one in self.names for form in {one, quote(one)})
            self._pattern = re.compile(
                rf"(?P<prefix>{BEFORE_PARAMETER}(?P<name>{names})(?:(?P<nested>(?=%))|){EQUALS})"
                rf"(?P<value>(?(nested){_NESTED_VALUE}|{_VALUE}))",
                re.IGNORECASE,
            )

    def keys_in(self, text: str) -> list[str]:
        return list(map(key_of, self._pattern.finditer(text))) if self._pattern else []

    def hold(self, key: str, url: str) -> None:
        self._keep((key, host_in(url)))

    def recall(self, digest: str) -> str | None:
        """The key with this digest, if it is held. It then counts as just used."""
        if held := self._held.get(digest):
            self._keep(held)
        return held[0] if held else None

    def host_of(self, key: str) -> str | None:
        """None unless the key is held."""
        held = self._held.get(digest_of(key))
        return held[1] if held else None

    def replace(self, text: str, by: Callable[[re.Match[str]], str | None]) -> str:
        """`by` gets a match with the groups "name" and "value". None leaves the value alone."""
        if self._pattern is None:
            return text
        return self._pattern.sub(
            lambda found: found["prefix"] + (by(found) or found["value"]), text
        )

    def unmask(self, text: str) -> str:
        def key(found: re.Match[str]) -> str:
            return self._held.get(found[0], (found[0],))[0]

        return re.sub(r"\*\*\*-[0-9a-f]+", key, text)

    def _keep(self, held: tuple[str, str]) -> None:
        for name in (digest_of(held[0]), mask_of(held[0])):
            self._held.pop(name, None)
            self._held[name] = held
        if len(self._held) > 2 * MAX_HELD:
            self._held = dict(list(self._held.items())[MAX_HELD // 2 :])


def key_of(found: re.Match[str]) -> str:
    """The key as its own URL spells it, even if that URL is escaped inside another."""
    return found["value"] if found["nested"] is None else unquote(found["value"])


def digest_of(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()[:16]


def mask_of(key: str) -> str:
    """*** and a checksum, so that URLs stay distinct. A short key gets one too short to crack."""
    return f"{MASK}-{digest_of(key)[: 12 if len(key) >= _SHORTEST_UNGUESSABLE else 4]}"


def is_unmistakable(key: str) -> bool:
    """Whether a page cannot hold it by chance."""
    return len(key) >= _SHORTEST_UNGUESSABLE
