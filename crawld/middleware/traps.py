"""Cuts off the endless URLs that broken relative links and growing queries make."""

import re
from collections import Counter
from typing import Any

from crawld.exceptions import DownloadError, IgnoreRequest
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.middleware.base import Middleware
from crawld.middleware.dropped import count_dropped

MAX_URL_LENGTH = 4096
MAX_REPEATS = 4  # of one segment, in a path that has grown from that of the page before
MAX_FILLER_REPEATS = 6  # of all segments together, before a filler may be added no more
MAX_REPEATS_EVER = 32

# Dates, page numbers and unset filters repeat by design: /2020/1/1/1/1/1, /list/0/0/all/-/-.
_FILLER = re.compile(r"[-_\d]*|all|any", re.IGNORECASE)
_CAUSES = {
    "url_length": f"the URL is longer than {MAX_URL_LENGTH:,} bytes",
    "repeated_segments": "the path grows by repeating one of its segments",
}


def trap_in(url: str, parent: str | None = None) -> str | None:
    """The name of the limit that a URL passes. With no `parent`, any path may have grown."""
    if len(url) > MAX_URL_LENGTH:
        return "url_length"
    if url.count("/") > MAX_REPEATS + 2:
        segments = _segments(url)
        if len(segments) - len(set(segments)) >= MAX_REPEATS:
            before = segments[:-1] if parent is None else _segments(parent)
            return "repeated_segments" if _is_growing(segments, before) else None
    return None


def _segments(url: str) -> list[str]:
    return url.partition("#")[0].partition("?")[0].removesuffix("/").split("/")[3:]


def _is_growing(segments: list[str], before: list[str]) -> bool:
    """A path that merely repeats itself is one page. A trap adds a repeat with every link."""
    counts, earlier = Counter(segments), Counter(before)
    if max(counts.values()) > MAX_REPEATS_EVER:
        return True
    is_long = len(before) - len(earlier) >= MAX_FILLER_REPEATS
    return len(segments) > len(before) and any(
        count > MAX_REPEATS
        and count > earlier[segment] > 1
        and (is_long or not _FILLER.fullmatch(segment))
        for segment, count in counts.items()
    )


class Traps(Middleware):
    """Drops such links and redirects, and counts them."""

    def process_spider_output(self, response: Response, result: list[Any]) -> list[Any]:
        page = response.url
        return [one for one in result if not (isinstance(one, Request) and self._caught(one, page))]

    def process_request(self, request: Request) -> None:
        if hops := request.meta.get("redirect_urls"):
            page = request.meta.get("referrer") or hops[0]
            if trap := self._caught(request, hops[-1]) or self._caught(request, page):
                if request.is_start:
                    raise DownloadError(f"after a redirect, {_CAUSES[trap]}", "trap")
                raise IgnoreRequest(_CAUSES[trap])

    def _caught(self, request: Request, parent: str) -> str | None:
        trap = trap_in(request.url, parent)
        # Files lead nowhere, and are often kept under such paths as /0/0/0/0/0/1.jpg.
        if trap is None or request.meta.get("any_host"):
            return None
        count_dropped(self.crawler, f"traps/{trap}", request.url, _CAUSES[trap])
        return trap
