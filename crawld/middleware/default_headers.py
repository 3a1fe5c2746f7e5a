"""The user agent, and the job's headers apart from those that hold credentials."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawld.config.secret import is_harmless_header
from crawld.http.headers import Headers
from crawld.http.request import Request
from crawld.middleware.base import Middleware

if TYPE_CHECKING:
    from crawld.config.secret import Secret
    from crawld.engine.component import Crawler

ACCEPT = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
PROXY_HEADER = "Proxy-Authorization"


def is_credential(name: str, value: Secret) -> bool:
    return isinstance(value.shown, dict) or not is_harmless_header(name)


class DefaultHeaders(Middleware):
    """Adds the headers that any host may see."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        http = crawler.settings.http
        headers = Headers({"User-Agent": http.user_agent, "Accept": ACCEPT})
        for name, value in http.headers.items():
            # The downloader shows this one to a proxy alone, whichever host is behind it.
            if name.title() == PROXY_HEADER or not is_credential(name, value):
                headers[name] = value.reveal()
        self._headers = headers

    def process_request(self, request: Request) -> None:
        request.attempt.headers.update(self._headers)
