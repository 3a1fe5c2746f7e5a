"""[checks]: fails a run that has ended without an error, but not with what it is there for."""

from __future__ import annotations

from collections.abc import Iterator
from math import floor
from typing import TYPE_CHECKING

from crawld.config.results import Checks as Settings
from crawld.exceptions import NotConfigured
from crawld.extensions.base import Extension
from crawld.store.facts import Tally

if TYPE_CHECKING:
    from crawld.crawler import Crawler


class Checks(Extension):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._checks = crawler.settings.checks
        if not self._checks.model_dump(exclude_defaults=True):
            raise NotConfigured
        self._shelf = crawler.shelf("checks")

    async def run_ending(self) -> None:
        engine, checks = self.crawler.engine, self._checks
        tally = await engine.tally()
        items = sum(tally.items.values())
        self.stats.set_value("checks/items", items)
        # A run that a limit ended has seen only part of the site.
        whole = engine.saw_whole_site
        problems = [*self._error_rate(), *(_fill_rates(checks, tally) if whole or items else ())]
        if whole:
            last_good = await self._shelf.get("last_good_items")
            problems[:0] = _counts(checks, items, last_good)
        if problems:
            engine.fail("; ".join(problems))
        elif whole and not self.crawler.run.error:
            self._shelf.put("last_good_items", items)

    def _error_rate(self) -> Iterator[str]:
        most = self._checks.max_error_rate
        failed = self.stats.get_value("request_failed_count", 0)
        tried = self.stats.get_value("page_count", 0) + self.stats.get_value("unanswered_count", 0)
        if most is not None and failed and failed / tried > most:
            share = f"{failed / tried:.0%}"
            yield f"{failed:,} of {tried:,} pages failed ({share}), allows {_percent(most)}"


def _counts(checks: Settings, items: int, last_good: int | None) -> Iterator[str]:
    if checks.min_items is not None and items < checks.min_items:
        yield f"{items:,} items, needs {checks.min_items:,}"
    if checks.max_drop is not None and last_good:
        drop = (last_good - items) / last_good
        if drop > checks.max_drop:
            yield (
                f"{items:,} items, down {drop:.0%} from {last_good:,} in the last good run, "
                f"allows {_percent(checks.max_drop)}"
            )


def _fill_rates(checks: Settings, tally: Tally) -> Iterator[str]:
    for field, least in checks.min_fill.items():
        kinds = [kind for kind, filled in tally.filled.items() if field in filled]
        items = sum(tally.items[kind] for kind in kinds or tally.items)
        filled = sum(tally.filled[kind][field] for kind in kinds)
        rate = filled / items if items else 0
        if rate < least:
            shown = floor(round(rate * 100, 6))  # never up, to the very figure that it has missed
            yield f"{field} filled in {shown}% of {items:,} items, needs {_percent(least)}"


def _percent(fraction: float) -> str:
    return f"{fraction * 100:g}%"
