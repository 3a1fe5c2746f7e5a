"""Recognises a ban or captcha page: the request goes back in the queue, and its host rests."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawld.exceptions import DownloadError, NotConfigured
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.urls import host_of
from crawld.middleware.base import Middleware, from_the_start
from crawld.middleware.markup import has_match
from crawld.middleware.streak import HostFailures

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

MAX_RESTS = 5  # in a row for a host, and in all for a page


class Blocked(Middleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if (signs := crawler.settings.http.blocked) is None:
            raise NotConfigured
        self._signs = signs
        # By job, since another may reach the host with other credentials or through a proxy.
        self._note = f"blocked {crawler.settings.name}"

    def process_request(self, request: Request) -> None:
        if streak := self.crawler.engine.host(host_of(request.url)).notes.get(self._note):
            streak.refuse_if_shut(self.now())

    def process_response(self, request: Request, response: Response) -> Request | Response:
        if request.meta.get("dont_check_blocked"):
            return response
        host = host_of(request.url)
        notes = self.crawler.engine.host(host).notes
        if sign := self._sign_in(response):
            return self._wait(
                request, host, notes.setdefault(self._note, HostFailures(self.now())), sign
            )
        streak = notes.get(self._note)
        # A redirect may be the way to the captcha page.
        if streak and response.status // 100 != 3 and streak.is_news(self.sent_at(request)):
            del notes[self._note]
        return response

    def _sign_in(self, response: Response) -> str | None:
        if response.status in self._signs.status:
            return f"HTTP {response.status}"
        css = self._signs.css
        return f"a page with {css!r}" if css and has_match(response, css) else None

    def _wait(self, request: Request, host: str, streak: HostFailures, sign: str) -> Request:
        crawler, now, wait = self.crawler, self.now(), self._signs.wait
        crawler.stats.inc_value("blocked/count")
        is_news = streak.step(self.sent_at(request), now)
        if streak.steps > 1 and streak.is_hopeless(now, wait, MAX_RESTS):
            streak.shut(now, wait, f"{host} keeps blocking the crawl ({sign})")
            if is_news:
                crawler.log.warning("Giving up for now: %s", streak.cause)
            raise DownloadError(streak.cause, "blocked")
        times = request.meta.get("blocked_times", 0) + 1
        if times > MAX_RESTS:
            raise DownloadError(f"blocked {times} times ({sign})", "blocked")
        if is_news:
            crawler.log.warning("%s has blocked the crawl (%s); waiting %g s", host, sign, wait)
        crawler.engine.rest_host(host, wait, f"blocked: {sign}")
        return from_the_start(request, blocked_times=times)
