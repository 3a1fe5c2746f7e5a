"""Follows no link from a page whose robots meta tag or X-Robots-Tag header says `nofollow`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from crawld.exceptions import NotConfigured
from crawld.extract.robots_tags import says_nofollow
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.middleware.base import Middleware
from crawld.middleware.markup import meta_words
from crawld.middleware.robots_rules import product_token

if TYPE_CHECKING:
    from crawld.engine.component import Crawler


class NoFollow(Middleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if not crawler.settings.http.robots:
            raise NotConfigured
        self._token = product_token(crawler.settings.http.user_agent)

    def process_spider_input(self, response: Response) -> None:
        meta = response.meta
        meta.pop("nofollow", None)  # a spider may have copied it from another page
        if meta.get("any_host") or meta.get("dont_obey_robotstxt"):
            return
        words = meta_words(response)
        may_say = "nofollow" in words or "none" in words or b"X-Robots-Tag" in response.headers
        if may_say and says_nofollow(response, self._token):
            meta["nofollow"] = True
            # A later 304 would bring the page's links back, without the tag that forbids them.
            response.headers.pop(b"ETag")
            response.headers.pop(b"Last-Modified")

    def process_spider_output(self, response: Response, result: list[Any]) -> list[Any]:
        if not (response.meta.get("nofollow") and any(map(_is_link, result))):
            return result
        self.crawler.stats.inc_value("robotstxt/nofollow")
        if self.crawler.stats.get_value("robotstxt/nofollow") == 1:
            self.crawler.log.warning("%s says nofollow, so its links are left", response.url)
        kept = [output for output in result if not _is_link(output)]
        self.crawler.stats.inc_value("nofollow/filtered", len(result) - len(kept))
        return kept


def _is_link(output: Any) -> bool:
    """Forms that are posted, and a page's files, are not links."""
    return (
        isinstance(output, Request) and output.method == "GET" and not output.meta.get("any_host")
    )
