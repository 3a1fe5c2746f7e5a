"""What a robots.txt file says to one crawler (RFC 9309)."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from protego import Protego

MAX_SIZE = 500 * 1024  # what follows is not read
MAX_CRAWL_DELAY = 60.0

_BROWSER_LIKE = re.compile(r"compatible;\s*([A-Za-z][\w-]*)")
_PRODUCT = re.compile(r"[A-Za-z][\w-]*")


def product_token(user_agent: str) -> str:
    """The crawler's name in a user agent, in lower case. One that gives none is "crawld"."""
    if named := _BROWSER_LIKE.search(user_agent):
        return named[1].lower()
    first = _PRODUCT.match(user_agent)
    return first[0].lower() if first and first[0] != "Mozilla" else "crawld"


def robots_text(body: bytes) -> str:
    if len(body) > MAX_SIZE:  # half a rule would mean something else than the whole
        body = body[: max(body.rfind(b"\n", 0, MAX_SIZE), body.rfind(b"\r", 0, MAX_SIZE), 0)]
    return body.decode("utf-8-sig", errors="replace")


class Rules:
    def __init__(self, text: str, token: str, expires: float) -> None:
        self.expires = expires
        self.crawl_delay = 0.0
        self._token = token
        self._parsed: Protego | None = None
        if text:
            from protego import Protego

            self._parsed = Protego.parse(text)
            asked = self._parsed.crawl_delay(token) or 0
            self.crawl_delay = min(asked, MAX_CRAWL_DELAY) if asked > 0 else 0

    def allows(self, url: str) -> bool:
        return self._parsed is None or self._parsed.can_fetch(url, self._token)
