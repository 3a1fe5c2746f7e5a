"""Every use of a name that Scrapy keeps private. Check these when the range of versions grows."""

from collections.abc import Callable
from typing import Any, cast

import scrapy.http.request
from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.http import Response, TextResponse
from scrapy.linkextractors import lxmlhtml
from scrapy.spiders import CrawlSpider
from scrapy.statscollectors import StatsCollector

from crawld.scrapy_bridge import links

# Minor versions that the tests pass on. pyproject.toml names the same.
OLDEST, NEWEST = (2, 16), (2, 19)

# Attributes that Scrapy's own spider classes build from the code each time.
DERIVED_ATTRIBUTES = frozenset({"_rules", "_follow_links", "_cbs", "_follow"})


def apply_settings(crawler: Crawler) -> None:
    """Loads add-ons, builds the stats, fingerprinter and extensions, and freezes the settings."""
    crawler._apply_settings()


def default_callback(spider: Spider) -> Callable[..., Any]:
    return spider._parse


def rule_callback(spider: Spider, request: Request) -> object:
    """For a link that a CrawlSpider's rule gave, the rule's callback; else the request's own."""
    if isinstance(spider, CrawlSpider) and request.callback == spider._callback:
        number = request.meta.get("rule")
        if isinstance(number, int) and number < len(spider._rules):
            return spider._rules[number].callback or "follow"
    return request.callback


def forget_selector(response: Response) -> None:
    """A response and its selector refer to each other, which would keep the tree until a GC."""
    if isinstance(response, TextResponse):
        response._cached_selector = None


def quicken_links() -> None:
    """Link extraction is most of what a crawl costs, once the engine is crawld's."""
    vars(scrapy.http.request)["safe_url_string"] = links.safe_url_string
    vars(lxmlhtml).update(
        safe_url_string=links.safe_url_string,
        urljoin=links.urljoin,
        url_has_any_extension=links.url_has_any_extension,
    )


def share_stats(collector: StatsCollector, values: dict[str, Any]) -> None:
    values.update(collector._stats)
    collector._stats = values


def other_schemes(crawler: Crawler) -> Callable[[Request], Any]:
    """Scrapy's own downloader of data:, file:, ftp: and s3: URLs."""
    from scrapy.core.downloader.handlers import DownloadHandlers

    return cast(Callable[[Request], Any], DownloadHandlers(crawler).download_request_async)
