"""[limits]: ends a run early, under Scrapy's reasons. The next run inherits the queue."""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING

from crawld.exceptions import NotConfigured
from crawld.extensions.base import Extension
from crawld.util.clock import Alarm

if TYPE_CHECKING:
    from crawld.engine.component import Crawler


class Limits(Extension):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        limits = self._limits = crawler.settings.limits
        counted = {
            "closespider_pagecount": ("page_count", limits.pages),
            "closespider_itemcount": ("item_scraped_count", limits.items),
            "closespider_errorcount": ("request_failed_count", limits.errors),
        }
        self._counted = [(reason, key, most) for reason, (key, most) in counted.items() if most]
        if not self._counted and not limits.time:
            raise NotConfigured
        self._alarm = Alarm(crawler.reactor, lambda: self._end("closespider_timeout"))
        crawler.engine.add_brake(self._may_be_enough)

    def spider_opened(self) -> None:
        self.engine_resumed()
        self._check()

    def engine_resumed(self) -> None:
        if self._limits.time:
            elapsed = self.stats.get_value("elapsed_time_seconds", 0)
            self._alarm.set(max(0, self._limits.time - elapsed))

    def engine_paused(self) -> None:
        self._alarm.cancel()

    def spider_closed(self) -> None:
        self._alarm.cancel()

    def page_finished(self) -> None:
        self._check()

    def item_scraped(self) -> None:
        self._check()

    def _may_be_enough(self) -> bool:
        """Counting on each page in flight for a page and an item, so that a limit is not passed."""
        engine, limits, count = self.crawler.engine, self._limits, self.stats.get_value
        pages = count("page_count", 0) + engine.in_flight
        items = count("item_scraped_count", 0) + engine.uncommitted_items + engine.in_flight
        if not engine.in_flight:
            self._check()  # in a fleet, it may be other nodes' pages that reach a limit
        return bool(pages >= (limits.pages or inf) or items >= (limits.items or inf))

    def _check(self) -> None:
        for reason, key, most in self._counted:
            if self.stats.get_value(key, 0) >= most:
                self._end(reason)

    def _end(self, reason: str) -> None:
        self.crawler.engine.close_spider(reason=reason)
