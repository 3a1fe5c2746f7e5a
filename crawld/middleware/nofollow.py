"""Follows no link from a page whose robots meta tag or X-Robots-Tag header says `nofollow`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from crawld.exceptions import NotConfigured
from crawld.extract.robots_tags import says_nofollow
from crawld.middleware.base import Middleware
from crawld.middleware.markup import may_have_meta
from crawld.middleware.robots_rules import product_token
from crawld.request import Request
from crawld.response import Response

if TYPE_CHECKING:
    from crawld.crawler import Crawler


class NoFollow(Middleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if not crawler.settings.http.robots:
            raise NotConfigured
        self._token = product_token(crawler.settings.http.user_agent)

    def process_spider_output(self, response: Response, result: list[Any]) -> list[Any]:
        if not any(map(_is_link, result)) or response.meta.get("dont_obey_robotstxt"):
            return result
        may_say = b"X-Robots-Tag" in response.headers or may_have_meta(response, b"no")
        if not (may_say and says_nofollow(response, self._token)):
            return result
        self.crawler.stats.inc_value("robotstxt/nofollow")
        return [output for output in result if not _is_link(output)]


def _is_link(output: Any) -> bool:
    """Forms that are posted, and a page's files, are not links."""
    return (
        isinstance(output, Request) and output.method == "GET" and not output.meta.get("any_host")
    )
