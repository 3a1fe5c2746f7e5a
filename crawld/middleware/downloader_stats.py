"""Counts transfers, under Scrapy's keys."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawld import signals
from crawld.exceptions import DownloadError, IgnoreRequest
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.middleware.base import Middleware

if TYPE_CHECKING:
    from crawld.engine.component import Crawler


class DownloaderStats(Middleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        # Not in process_request, after which a request may still be put back.
        crawler.signals.connect(self._count_request, signals.request_reached_downloader)

    def _count_request(self, request: Request) -> None:
        headers = request.headers.wire_size() + request.attempt.headers.wire_size()
        count = self.crawler.stats.inc_value
        count("downloader/request_count")
        count(f"downloader/request_method_count/{request.method}")
        count("downloader/request_bytes", len(request.url) + headers + len(request.body))

    def process_response(self, request: Request, response: Response) -> Response:
        count = self.crawler.stats.inc_value
        count("downloader/response_count")
        count(f"downloader/response_status_count/{response.status}")
        count("downloader/response_bytes", response.headers.wire_size() + len(response.body))
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        if isinstance(exception, IgnoreRequest):
            return
        kind = exception.code if isinstance(exception, DownloadError) else type(exception).__name__
        self.crawler.stats.inc_value("downloader/exception_count")
        self.crawler.stats.inc_value(f"downloader/exception_type_count/{kind}")
