"""Scrapy's stats collector, writing to the run's stats."""

from typing import Any

from scrapy.crawler import Crawler
from scrapy.statscollectors import MemoryStatsCollector

from crawld.scrapy_bridge import private
from crawld.stats import Stats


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


def share_stats(crawler: Crawler, stats: Stats) -> None:
    private.share_stats(crawler.stats, stats.get_stats())
    if isinstance(crawler.stats, SharedStats):
        crawler.stats.run_stats = stats
