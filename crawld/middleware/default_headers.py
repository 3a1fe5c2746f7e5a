"""The user agent, and the job's headers apart from those that hold credentials."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from crawld.headers import Headers
from crawld.middleware.base import Middleware
from crawld.request import Request

if TYPE_CHECKING:
    from crawld.config.secret import Secret
    from crawld.crawler import Crawler

ACCEPT = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"

_TELLING_NAME = re.compile("auth|cookie|key|pass|secret|session|token", re.IGNORECASE)


def is_credential(name: str, value: Secret) -> bool:
    return isinstance(value.shown, dict) or bool(_TELLING_NAME.search(name))


class DefaultHeaders(Middleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        http = crawler.settings.http
        headers = Headers({"User-Agent": http.user_agent, "Accept": ACCEPT})
        for name, value in http.headers.items():
            if not is_credential(name, value):
                headers[name] = value.reveal()
        self._headers = headers

    def process_request(self, request: Request) -> None:
        request.attempt.headers.update(self._headers)
