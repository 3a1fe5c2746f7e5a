"""Responses."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from w3lib.encoding import html_to_unicode

from crawld.headers import Headers, HeaderSource
from crawld.request import Request


class Response:
    def __init__(
        self,
        url: str,
        status: int = 200,
        headers: HeaderSource = None,
        body: bytes = b"",
        request: Request | None = None,
        encoding: str | None = None,
        ip_address: str | None = None,
        protocol: str | None = None,
    ) -> None:
        self.url = url
        self.status = status
        self.headers = headers if isinstance(headers, Headers) else Headers(headers)
        self.body = body
        self.request = request or Request(url)
        self.ip_address = ip_address
        self.protocol = protocol
        self._forced_encoding = encoding

    @property
    def meta(self) -> dict[str, Any]:
        return self.request.meta

    @cached_property
    def _decoded(self) -> tuple[str, str]:
        forced = self._forced_encoding
        content_type = f"charset={forced}" if forced else self.headers.text("Content-Type")
        return html_to_unicode(content_type, self.body)

    @property
    def encoding(self) -> str:
        return self._decoded[0]

    @property
    def text(self) -> str:
        return self._decoded[1]

    def replace(self, **changes: Any) -> Response:
        """A copy, with these constructor arguments changed."""
        names = ("url", "status", "headers", "body", "request", "ip_address", "protocol")
        same = {name: getattr(self, name) for name in names}
        return type(self)(**same | {"encoding": self._forced_encoding} | changes)

    def __repr__(self) -> str:
        return f"<{self.status} {self.url}>"
