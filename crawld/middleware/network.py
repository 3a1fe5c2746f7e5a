"""The last middlewares before the network: they choose a proxy, and log and count transfers."""

import logging
from collections import Counter, deque
from dataclasses import dataclass
from math import inf

from cachetools import LRUCache

from crawld import signals
from crawld.engine.component import Crawler
from crawld.exceptions import DownloadError, IgnoreRequest
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.urls import host_of
from crawld.middleware.base import HOST_RESTS, Middleware
from crawld.util.clock import Alarm

PROXY_SKIP_TIME = 60.0

# In each period, HostLog writes at most this many lines about one host, and about all of them.
LOG_PERIOD, LINES_PER_HOST, LINES_IN_ALL = 600.0, 12, 100
TIMEOUTS_PER_LINE = 3
_HOSTS_TRACKED = 4096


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


@dataclass(slots=True)
class _Logged:
    """What the log has said about one host."""

    rest_until: float = -inf
    timeouts: int = 0  # since the last line about them
    timeouts_quiet_until: float = -inf


class HostLog(Middleware):
    """Logs each rest of a host, and repeated timeouts, within a budget of lines."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._hosts: LRUCache[str, _Logged] = LRUCache(_HOSTS_TRACKED)
        self._lines: Counter[str] = Counter()  # by host, in this period
        self._left_out = 0
        self._last_left_out = ""
        self._period = Alarm(crawler.reactor, self._end_period)
        crawler.signals.connect(self._log_rest, HOST_RESTS)
        crawler.signals.connect(self._end_period, signals.spider_closed)

    def process_exception(self, request: Request, exception: Exception) -> None:
        if not (isinstance(exception, DownloadError) and exception.code == "timeout"):
            return
        host, now = host_of(request.url), self.now()
        logged = self._hosts.setdefault(host, _Logged())
        logged.timeouts += 1
        if logged.timeouts >= TIMEOUTS_PER_LINE and now >= logged.timeouts_quiet_until:
            last = f"the last was {request.url[:200]}: {exception}"
            self._log(logging.WARNING, host, f"has had {logged.timeouts:,} timeouts; {last}")
            logged.timeouts, logged.timeouts_quiet_until = 0, now + LOG_PERIOD

    def _log_rest(self, host: str, seconds: float, cause: str) -> None:
        logged, now = self._hosts.setdefault(host, _Logged()), self.now()
        # Each request that was in flight asks for the same rest again, a moment later.
        if now + seconds / 2 > logged.rest_until:
            logged.rest_until = now + seconds
            self._log(logging.INFO, host, f"rests for {max(1, round(seconds)):,} s: {cause}")

    def _log(self, level: int, host: str, news: str) -> None:
        self._period.set(LOG_PERIOD)
        if self._lines[host] < LINES_PER_HOST and self._lines.total() < LINES_IN_ALL:
            self._lines[host] += 1
            self.crawler.log.log(level, "%s %s", host, news)
        else:
            self._left_out += 1
            self._last_left_out = f"{host} {news}"

    def _end_period(self) -> None:
        if self._left_out:
            message = "Left out %d more lines on rests and timeouts, ending with: %s"
            self.crawler.log.info(message, self._left_out, self._last_left_out)
        self._period.cancel()
        self._lines.clear()
        self._left_out = 0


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
