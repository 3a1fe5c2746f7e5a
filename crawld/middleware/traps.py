"""Cuts off the endless URLs that broken relative links and growing queries make."""

from collections import Counter
from typing import Any

from crawld.exceptions import DownloadError, IgnoreRequest
from crawld.middleware.base import Middleware
from crawld.request import Request
from crawld.response import Response

MAX_URL_LENGTH = 4096
MAX_REPEATS = 4  # of one segment in a path

_CAUSES = {
    "url_length": f"the URL is longer than {MAX_URL_LENGTH:,} bytes",
    "repeated_segments": f"a segment of the path occurs more than {MAX_REPEATS} times",
}


def trap_in(url: str) -> str | None:
    """The name of the limit that a URL passes."""
    if len(url) > MAX_URL_LENGTH:
        return "url_length"
    if url.count("/") > MAX_REPEATS + 2:
        segments = url.partition("#")[0].partition("?")[0].split("/")[3:]
        if len(segments) - len(set(segments)) >= MAX_REPEATS:
            return "repeated_segments" if max(Counter(segments).values()) > MAX_REPEATS else None
    return None


class Traps(Middleware):
    def process_spider_output(self, response: Response, result: list[Any]) -> list[Any]:
        return [one for one in result if not (isinstance(one, Request) and self._caught(one))]

    def process_request(self, request: Request) -> None:
        if "redirect_urls" in request.meta and (trap := self._caught(request)):
            if request.is_start:
                raise DownloadError(f"after a redirect, {_CAUSES[trap]}", "trap")
            raise IgnoreRequest(_CAUSES[trap])

    def _caught(self, request: Request) -> str | None:
        trap = trap_in(request.url)
        # Files lead nowhere, and are often kept under such paths as /0/0/0/0/0/1.jpg.
        if trap is None or request.meta.get("any_host"):
            return None
        self.crawler.stats.inc_value(f"traps/{trap}")
        self.crawler.log.debug("Not following %.200s: %s", request.url, _CAUSES[trap])
        return trap
