"""Counts the links between a request and the job's sources, and enforces `max_depth`."""

from typing import Any

from crawld.http.request import Request
from crawld.http.response import Response
from crawld.middleware.base import Middleware


class Depth(Middleware):
    def process_spider_input(self, response: Response) -> None:
        self.crawler.stats.max_value("request_depth_max", response.meta.setdefault("depth", 0))

    def process_spider_output(self, response: Response, result: list[Any]) -> list[Any]:
        limit = self.crawler.settings.scope.max_depth
        here = response.meta.get("depth", 0)
        # What a sitemap lists is as much a source as the sitemap, and a page's files are its own.
        below = here if response.meta.get("any_host") else here + 1
        kept = []
        for output in result:
            if isinstance(output, Request):
                depth = here if output.meta.get("any_host") else below
                if limit is not None and depth > limit:
                    self.crawler.stats.inc_value("depth/filtered")
                    continue
                output.meta["depth"] = depth
            kept.append(output)
        return kept
