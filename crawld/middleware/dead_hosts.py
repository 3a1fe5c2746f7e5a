"""Gives up on a server that has stopped answering, so that it cannot keep a run open for hours."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawld.exceptions import DownloadError
from crawld.lru import LRU
from crawld.middleware.base import Middleware
from crawld.middleware.streak import Streak
from crawld.request import Request
from crawld.response import Response
from crawld.urls import origin_of

if TYPE_CHECKING:
    from crawld.crawler import Crawler

FAILURES = 10  # in a row,
SILENCE = 30.0  # and over this many seconds, since a restart makes many requests fail at once
GATEWAY_STATUSES = frozenset({502, 504, 521, 522, 523, 524})  # a proxy, speaking for a dead server


class DeadHosts(Middleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._streaks: LRU[str, Streak] = LRU(50_000)

    def process_request(self, request: Request) -> None:
        if self._streaks and (streak := self._streaks.get(origin_of(request.url))):
            streak.refuse_if_shut(self.now())

    def process_response(self, request: Request, response: Response) -> Response:
        if response.status in GATEWAY_STATUSES:
            self._count(request, f"HTTP {response.status}")
        elif self._streaks:
            self._streaks.pop(origin_of(request.url))
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        is_fault = isinstance(exception, DownloadError) and exception.retryable
        if is_fault and getattr(exception, "code", "") != "decoding":
            self._count(request, str(exception))

    def _count(self, request: Request, cause: str) -> None:
        origin, now = origin_of(request.url), self.now()
        self._streaks[origin] = streak = self._streaks.get(origin) or Streak(now)
        streak.steps += 1
        if streak.steps >= FAILURES and now - streak.began >= SILENCE and now >= streak.shut_until:
            streak.shut(now, 0, f"{origin} has stopped answering: {cause}")
            self.crawler.stats.inc_value("dead_hosts/count")
            self.crawler.log.warning("Giving up for now: %s", streak.cause)
