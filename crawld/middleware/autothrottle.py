"""Slows down with the server: the delay on a host follows the time that it takes to answer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawld.exceptions import DownloadError, NotConfigured
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.urls import host_of
from crawld.middleware.base import Middleware

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

MAX_DELAY = 60.0


class AutoThrottle(Middleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if not crawler.settings.http.autothrottle:
            raise NotConfigured
        self._job = crawler.settings.name
        self._source = f"{self._job} (autothrottle)"

    def process_request(self, request: Request) -> None:
        host = self.crawler.engine.host(host_of(request.url))
        host.set_floor(self._job, self._source, host.notes.get("autothrottle", 0))

    def process_response(self, request: Request, response: Response) -> Response:
        if (latency := request.meta.get("download_latency")) is not None:
            self._adjust(request, latency, may_speed_up=response.status < 400)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        if isinstance(exception, DownloadError) and exception.code == "timeout":
            timeout = request.meta.get("download_timeout") or self.crawler.settings.http.timeout
            self._adjust(request, timeout, may_speed_up=False)

    def _adjust(self, request: Request, latency: float, may_speed_up: bool) -> None:
        """Errors come quickly from a server in trouble, so they never shorten the delay."""
        host = self.crawler.engine.host(host_of(request.url))
        before = host.notes.get("autothrottle", 0.0)
        eased = (before + latency) / 2 if may_speed_up else before
        host.notes["autothrottle"] = delay = min(max(latency, eased), MAX_DELAY)
        host.set_floor(self._job, self._source, delay)
