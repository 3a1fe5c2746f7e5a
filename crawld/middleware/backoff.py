"""Rests a whole host, in every job, when it answers 429 or 503."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawld.http.cookies import http_date
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.urls import host_of
from crawld.middleware.base import Middleware
from crawld.middleware.retry import wait_before_try
from crawld.middleware.streak import MAX_STEPS, HostFailures
from crawld.util.clock import wall_time

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

STATUSES = (429, 503)
MAX_RETRY_AFTER = 24 * 3600.0


def retry_after(response: Response, now: float) -> float:
    """The seconds that the response asks for. A date is measured by the server's own clock."""
    text = response.headers.text("Retry-After").strip()
    if text.isascii() and text.replace(".", "", 1).isdigit():
        return min(float(text), MAX_RETRY_AFTER)
    if (moment := http_date(text)) is None:
        return 0
    sent = http_date(response.headers.text("Date")) or now
    return min(max(moment - sent, 0), MAX_RETRY_AFTER)


class Backoff(Middleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._shelf = crawler.shelf("retry_after")

    async def process_request(self, request: Request) -> None:
        host = host_of(request.url)
        if streak := self.crawler.engine.host(host).notes.get("backoff"):
            streak.refuse_if_shut(self.now())
        elif asked := await self._shelf.get(host):
            self._recall(host, asked["until"] - wall_time(self.crawler.reactor), asked["cause"])

    def _recall(self, host: str, wait: float, cause: str) -> None:
        """Keeps to a long Retry-After that an earlier run was given."""
        if wait <= 0:
            self._shelf.put(host, None)
            return
        now = self.now()
        streak = HostFailures(now, shut_until=now + min(wait, MAX_RETRY_AFTER), cause=cause)
        self.crawler.engine.host(host).notes["backoff"] = streak
        streak.refuse_if_shut(now)

    def process_response(self, request: Request, response: Response) -> Response:
        host = host_of(request.url)
        notes = self.crawler.engine.host(host).notes
        if response.status in STATUSES:
            self._back_off(host, notes.setdefault("backoff", HostFailures(self.now())), response)
        elif "backoff" in notes and notes["backoff"].is_news(self.sent_at(request)):
            del notes["backoff"]
        return response

    def _back_off(self, host: str, streak: HostFailures, response: Response) -> None:
        now, today = self.now(), wall_time(self.crawler.reactor)
        if streak.step(self.sent_at(response.request), now):
            self.crawler.stats.inc_value("backoff/count")
        asked = retry_after(response, today)
        wait = max(asked, streak.stepped_at + wait_before_try(streak.steps) - now)
        cause = f"HTTP {response.status}" + (f" with Retry-After {asked:g} s" if asked else "")
        if not streak.is_hopeless(now, wait, MAX_STEPS):
            if wait > 0:
                self.crawler.engine.rest_host(host, wait, cause)
            return
        # No rest now: it would keep the host's requests in the queue, and the run open.
        streak.shut(now, wait, f"{host} answered {cause}", is_outage=response.status == 503)
        self.crawler.log.warning("Giving up on %s for now: it answered %s", host, cause)
        if asked:
            note = {"until": today + asked, "cause": streak.cause}
            self._shelf.put(host, note)
