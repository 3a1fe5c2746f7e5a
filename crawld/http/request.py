"""Requests, and the fingerprint by which two count as the same."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias

from w3lib.url import canonicalize_url

from crawld.http.headers import Headers, HeaderSource
from crawld.http.urls import normalize

Callback: TypeAlias = Callable[..., Any] | str | None
Revisit: TypeAlias = Literal["auto", "always", "never"] | float

# The key in `meta` for a fingerprint that was worked out elsewhere, as by a Scrapy project.
OWN_FINGERPRINT = "_fingerprint"

# URLs that canonicalize_url, the slowest step of a fingerprint, would return unchanged.
_ALREADY_CANONICAL = re.compile(r"https?://[a-z0-9][a-z0-9.-]*(:\d+)?/[A-Za-z0-9_./~-]*")


@dataclass(slots=True)
class Attempt:
    """What middlewares decide for one transfer.

    It is never queued and `replace` does not copy it, so credentials kept here reach neither
    the disk nor the target of a redirect.
    """

    headers: Headers = field(default_factory=Headers)  # sent unless the request has its own
    url: str | None = None  # sent in place of the request's own, as `body` is
    body: bytes | None = None
    proxy: str | None = None
    allow_private: bool = False
    may_send: Callable[[], bool] | None = None  # asked just before the request goes out
    bridged: Any = None  # the Scrapy request that this one stands for
    is_direct: bool = False  # a direct download: from `engine.download`, not from the queue


class Request:
    """A page to fetch. It is queued as JSON: callbacks by name, `meta` and `cb_kwargs` as data."""

    _COPIED = (
        "url",
        "callback",
        "method",
        "headers",
        "body",
        "cookies",
        "meta",
        "encoding",
        "priority",
        "dont_filter",
        "errback",
        "cb_kwargs",
        "kind",
        "revisit",
        "changed_at",
    )
    __slots__ = (*_COPIED, "_attempt", "_fingerprint", "is_start", "not_before")

    def __init__(
        self,
        url: str,
        callback: Callback = None,
        method: str = "GET",
        headers: HeaderSource = None,
        body: bytes | str | None = None,
        cookies: Mapping[str, str] | None = None,
        meta: Mapping[str, Any] | None = None,
        encoding: str = "utf-8",
        priority: int = 0,
        dont_filter: bool = False,
        errback: Callback = None,
        cb_kwargs: Mapping[str, Any] | None = None,
        *,
        kind: str | None = None,
        revisit: Revisit | None = None,
        changed_at: float | None = None,
    ) -> None:
        self.url = normalize(url)
        self.callback = callback
        self.method = method.upper()
        self.headers = Headers(headers)
        self.body = body.encode(encoding) if isinstance(body, str) else body or b""
        self.cookies = dict(cookies) if cookies else {}
        self.meta = dict(meta) if meta else {}
        self.encoding = encoding
        self.priority = priority
        self.dont_filter = dont_filter
        self.errback = errback
        self.cb_kwargs = dict(cb_kwargs) if cb_kwargs else {}
        self.kind = kind  # None: the name of the callback
        self.revisit = revisit  # None: as its kind says, or "always" for a start request
        self.changed_at = changed_at  # a page fetched before this time is fetched again
        self.is_start = False
        self.not_before = 0.0  # in reactor.seconds(); it waits in the queue until then
        self._attempt: Attempt | None = None
        self._fingerprint: str | None = None

    @property
    def attempt(self) -> Attempt:
        if self._attempt is None:
            self._attempt = Attempt()
        return self._attempt

    @property
    def fingerprint(self) -> str:
        """40 hex digits, equal to Scrapy's fingerprint of the same request."""
        if self._fingerprint is None:
            if own := self.meta.get(OWN_FINGERPRINT):
                return str(own)
            if self.method == "GET" and not self.body and _ALREADY_CANONICAL.fullmatch(self.url):
                text = f'{{"body": "", "headers": {{}}, "method": "GET", "url": "{self.url}"}}'
            else:
                data = {"body": self.body.hex(), "headers": {}, "method": self.method}
                text = json.dumps(data | {"url": canonicalize_url(self.url)})
            self._fingerprint = hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()
        return self._fingerprint

    def replace(self, **changes: Any) -> Self:
        """A copy, with these constructor arguments changed."""
        copy = type(self)(**{name: getattr(self, name) for name in self._COPIED} | changes)
        copy.is_start = self.is_start
        return copy

    def copy(self) -> Self:
        return self.replace()

    def __repr__(self) -> str:
        return f"<{self.method} {self.url}>"
