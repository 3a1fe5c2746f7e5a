"""The last middlewares before the network: the choice of proxy, and the count of transfers."""

from collections import deque

from crawld import signals
from crawld.engine.component import Crawler
from crawld.exceptions import DownloadError, IgnoreRequest
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.middleware.base import Middleware

PROXY_SKIP_TIME = 60.0


class Proxy(Middleware):
    """Rotates through the job's proxies, and skips for a while one that has just failed."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._proxies = deque(proxy.reveal() for proxy in crawler.settings.http.proxy)
        self._back_at = dict.fromkeys(self._proxies, float("-inf"))

    def process_request(self, request: Request) -> None:
        if "proxy" in request.meta:
            request.attempt.proxy = request.meta["proxy"]
        elif self._proxies:
            request.attempt.proxy = self._next()

    def process_exception(self, request: Request, exception: Exception) -> None:
        proxy = request.attempt.proxy
        is_fault = isinstance(exception, DownloadError) and exception.code in ("proxy", "timeout")
        if is_fault and proxy in self._back_at:
            self._back_at[proxy] = self.now() + PROXY_SKIP_TIME

    def _next(self) -> str:
        now = self.now()
        for _ in range(len(self._proxies)):
            self._proxies.rotate(-1)
            if self._back_at[self._proxies[-1]] <= now:
                return self._proxies[-1]
        return min(self._back_at, key=self._back_at.__getitem__)


class DownloaderStats(Middleware):
    """Counts transfers, under Scrapy's keys."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        # A request may still be requeued after process_request, so counting there would be early.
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
