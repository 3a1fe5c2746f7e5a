"""Fails a page whose status is not 2xx, unless the spider or the request handles that status."""

from crawld.exceptions import HttpError
from crawld.middleware.base import Middleware
from crawld.response import Response
from crawld.spider import Spider


def is_handled(response: Response, spider: Spider) -> bool:
    meta = response.meta
    if meta.get("handle_httpstatus_all"):
        return True
    if "handle_httpstatus_list" in meta:
        return response.status in meta["handle_httpstatus_list"]
    handles_all = getattr(spider, "handle_httpstatus_all", False)
    return handles_all or response.status in spider.handle_httpstatus_list


class HttpErrors(Middleware):
    def process_spider_input(self, response: Response) -> None:
        if 200 <= response.status < 300 or is_handled(response, self.crawler.spider):
            return
        stats = self.crawler.stats
        stats.inc_value("httperror/response_ignored_count")
        stats.inc_value(f"httperror/response_ignored_status_count/{response.status}")
        raise HttpError(response)
