"""`limits.pages_per_host`: a host that has had its share waits for the next run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from crawld.exceptions import NotConfigured
from crawld.extensions.base import Extension
from crawld.http.request import Request
from crawld.http.urls import host_of
from crawld.store.records import NEXT_RUN

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

_RECHECK_SECONDS = 0.25


@dataclass(slots=True)
class _Share:
    used: int
    in_flight: int = 0


class HostQuota(Extension):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if not (most := crawler.settings.limits.pages_per_host):
            raise NotConfigured
        self._most = most
        self._shelf = crawler.shelf("host_quota")
        self._busy: dict[str, _Share] = {}
        self._admitted: set[Request] = set()

    async def process_request(self, request: Request) -> Request | None:
        if request.attempt.is_errand:
            return None
        host = host_of(request.url)
        run, used = await self._shelf.get(host) or (0, 0)
        share = self._busy.get(host) or _Share(used if run == self.crawler.run.number else 0)
        if share.used + share.in_flight < self._most:
            self._busy[host] = share
            share.in_flight += 1
            self._admitted.add(request)
            return None
        # A request in flight may yet turn out not to be a page.
        later = request.replace()
        soon = self.crawler.reactor.seconds() + _RECHECK_SECONDS
        later.not_before = soon if share.in_flight else NEXT_RUN
        return later

    def page_finished(self, request: Request, response: object) -> None:
        if request not in self._admitted:
            return
        self._admitted.remove(request)
        host = host_of(request.url)
        share = self._busy[host]
        share.in_flight -= 1
        if response is not None:
            share.used += 1
            self._shelf.put(host, (self.crawler.run.number, share.used))
        if not share.in_flight:
            del self._busy[host]
