"""Sends requests through the job's proxies in turn, passing over one that has just failed."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

from crawld.exceptions import DownloadError
from crawld.http.request import Request
from crawld.middleware.base import Middleware

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

TIME_OUT_OF_TURN = 60.0


class Proxy(Middleware):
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
            self._back_at[proxy] = self.now() + TIME_OUT_OF_TURN

    def _next(self) -> str:
        now = self.now()
        for _ in range(len(self._proxies)):
            self._proxies.rotate(-1)
            if self._back_at[self._proxies[-1]] <= now:
                return self._proxies[-1]
        return min(self._back_at, key=self._back_at.__getitem__)
