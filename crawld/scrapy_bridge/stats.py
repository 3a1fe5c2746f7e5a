"""Scrapy's stats collector, writing to the run's stats."""

from typing import Any

from scrapy.crawler import Crawler
from scrapy.statscollectors import MemoryStatsCollector

from crawld.scrapy_bridge import private
from crawld.stats import Stats

# Scrapy counts an item at once. crawld counts it when it is stored, and only if it is emitted.
_SCRAPYS_ITEM_COUNT, ITEM_COUNT = "item_scraped_count", "scrapy/item_count"


class SharedStats(MemoryStatsCollector):
    """Counts as crawld does, so that what a page adds is stored only when that page is."""

    run_stats: Stats | None = None

    # Scrapy's own wraps each method in a check for a deprecated argument, which is slow.
    __getattribute__ = object.__getattribute__

    def inc_value(self, key: str, count: int = 1, start: int = 0, spider: Any = None) -> None:
        if self.run_stats is None:
            super().inc_value(key, count, start)
        else:
            self.run_stats.inc_value(key, count, start)

    def get_value(self, key: str, default: Any = None, spider: Any = None) -> Any:
        return super().get_value(ITEM_COUNT if key == _SCRAPYS_ITEM_COUNT else key, default)

    def get_stats(self, spider: Any = None) -> dict[str, Any]:
        values = dict(super().get_stats())
        if ITEM_COUNT in values:
            values[_SCRAPYS_ITEM_COUNT] = values.pop(ITEM_COUNT)
        return values


def share_stats(crawler: Crawler, stats: Stats) -> None:
    private.share_stats(crawler.stats, stats.get_stats())
    if isinstance(crawler.stats, SharedStats):
        crawler.stats.run_stats = stats
