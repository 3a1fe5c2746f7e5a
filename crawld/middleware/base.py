"""What the built-in middlewares have in common."""

from __future__ import annotations

from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar

from crawld.http.request import Request

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

_Result = TypeVar("_Result")
# A hook answers at once when it can, and with a coroutine when it must wait.
NowOrLater: TypeAlias = _Result | Coroutine[Any, Any, _Result]


class Middleware:
    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def now(self) -> float:
        seconds: float = self.crawler.reactor.seconds()
        return seconds

    def count_for_run(self, key: str) -> None:
        """Unlike `inc_value`, it is not taken back if the page in hand is put back."""
        stats = self.crawler.stats
        stats.set_value(key, stats.get_value(key, 0) + 1)

    def sent_at(self, request: Request) -> float:
        """When a request that has just been answered went out."""
        latency: float = request.meta.get("download_latency", 0)
        return self.now() - latency


def is_source(request: Request) -> bool:
    """Whether the job itself gave this URL, rather than a page, a sitemap or a redirect."""
    meta = request.meta
    return request.is_start and "redirect_urls" not in meta and "referrer" not in meta


def from_the_start(request: Request, **meta: Any) -> Request:
    """Another try at the page that was asked for, before any redirects led away from it."""
    meta = request.meta | meta
    chain = meta.get("redirect_urls")
    # The body of a POST is gone once a redirect has made it a GET, so only the hop is left.
    if not chain or meta.get("redirected_method", "GET") != "GET":
        return request.replace(meta=meta)
    del meta["redirect_urls"]
    meta.pop("redirect_reasons", None)
    again = request.replace(url=chain[0], meta=meta, dont_filter=True)
    # The hops that it has made count as seen by now.
    again.meta["redirect_again"] = [*chain[1:], request.url]
    return again
