"""Fails a page whose status is not 2xx, unless the spider or the request handles that status."""

from crawld.exceptions import HttpError
from crawld.http.response import Response
from crawld.middleware.base import Middleware
from crawld.spider.base import is_handled


class HttpErrors(Middleware):
    def process_spider_input(self, response: Response) -> None:
        if 200 <= response.status < 300 or is_handled(response, self.crawler.spider):
            return
        stats = self.crawler.stats
        stats.inc_value("httperror/response_ignored_count")
        stats.inc_value(f"httperror/response_ignored_status_count/{response.status}")
        raise HttpError(response)
