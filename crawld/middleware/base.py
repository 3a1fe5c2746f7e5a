"""What the built-in middlewares have in common."""

import logging
from collections.abc import Coroutine
from typing import Any, Self, TypeAlias, TypeVar

from crawld.config.secret import mask_text
from crawld.engine.component import Crawler
from crawld.http.request import Request
from crawld.http.response import Response

# An internal signal, with the arguments host, seconds and cause.
HOST_RESTS = "crawld.host_rests"

_Result = TypeVar("_Result")
# A hook returns a coroutine only when it must wait, because a plain result is faster.
NowOrLater: TypeAlias = _Result | Coroutine[Any, Any, _Result]


class Middleware:
    """The base of the built-in middlewares. A subclass defines only the hooks that it needs."""

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def now(self) -> float:
        seconds: float = self.crawler.reactor.seconds()
        return seconds

    def count_for_run(self, key: str) -> None:
        """Adds one to a stat. Unlike `inc_value`, this stays if the current page is requeued."""
        stats = self.crawler.stats
        stats.set_value(key, stats.get_value(key, 0) + 1)

    def rest_host(self, host: str, seconds: float, cause: str) -> None:
        """Makes a host wait, in every job, and has that logged."""
        self.crawler.internals.rest_host(host, seconds, cause)
        self.crawler.signals.send(HOST_RESTS, host=host, seconds=seconds, cause=cause)

    def sent_at(self, request: Request) -> float:
        """When a request that has just been answered went out."""
        latency: float = request.meta.get("download_latency", 0)
        return self.now() - latency


def is_source(request: Request) -> bool:
    """Whether the job itself gave this URL, rather than a page, a sitemap or a redirect."""
    meta = request.meta
    return request.is_start and "redirect_urls" not in meta and "referrer" not in meta


def from_the_start(request: Request, **meta: Any) -> Request:
    """A request that tries a page again from its first URL, before any redirects."""
    meta = request.meta | meta
    chain = meta.get("redirect_urls")
    # A POST that a redirect turned into a GET has lost its body, so retry only the last hop.
    if not chain or meta.get("redirected_method", "GET") != "GET":
        return request.replace(meta=meta)
    del meta["redirect_urls"]
    meta.pop("redirect_reasons", None)
    again = request.replace(url=chain[0], meta=meta, dont_filter=True)
    # The dupefilter has seen these hops by now, so `redirect` must let them through again.
    again.meta["redirect_again"] = [*chain[1:], request.url]
    return again


def meta_words(response: Response) -> str:
    """See `Response.meta_words`. A page that is too deep to parse has none."""
    try:
        return response.meta_words
    except ValueError:
        return ""


def has_match(response: Response, css: str) -> bool:
    """Whether an HTML page has this element. One that is too deep to parse has none."""
    try:
        return response.is_html and bool(response.css(css))
    except ValueError:
        return False


def count_dropped(crawler: Crawler, stat: str, url: str, cause: str) -> None:
    """Counts a dropped link. The first for each stat is logged, and kept as `example/STAT`."""
    stats, shown = crawler.stats, mask_text(url)[:200]
    stats.inc_value(stat)
    if is_first := stats.get_value(f"example/{stat}") is None:
        stats.set_value(f"example/{stat}", shown)
    crawler.log.log(
        logging.INFO if is_first else logging.DEBUG, "Not following %s: %s", shown, cause
    )
