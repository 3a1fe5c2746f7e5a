"""`[checks]`: fails a run that ended without an error, but with too little to show for it."""

from collections.abc import Iterator
from math import floor

from crawld.config.results import Checks as Settings
from crawld.engine.baseline import Baseline
from crawld.engine.component import Crawler
from crawld.exceptions import NotConfigured
from crawld.extensions.base import Extension
from crawld.problems import Problem
from crawld.store.records import Tally


class Checks(Extension):
    """Reports each check that a run has missed as a problem that fails it."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._checks = crawler.settings.checks
        if not self._checks.model_dump(exclude_defaults=True):
            raise NotConfigured

    def run_ending(self) -> None:
        internals, checks = self.crawler.internals, self._checks
        tally = internals.tally
        self.stats.set_value("checks/items", tally.items)
        missed: list[tuple[str, str]] = []
        if internals.saw_whole_site:  # counts mean nothing for part of a site
            last = Baseline.of(self.crawler.run)
            last_good = last.counts[-1] - last.dropped if last.counts else None
            missed += _counts(checks, tally.items, last_good)
        missed += self._error_rate()
        if internals.saw_whole_site or tally.items:
            missed += _fill_rates(checks, tally)
        for code, message in missed:
            internals.report(Problem(code, message, is_failing=True))

    def _error_rate(self) -> Iterator[tuple[str, str]]:
        most = self._checks.max_error_rate
        failed = self.stats.get_value("request_failed_count", 0)
        tried = self.stats.get_value("page_count", 0) + self.stats.get_value("unanswered_count", 0)
        if most is not None and failed and failed / tried > most:
            share = f"{failed / tried:.0%}"
            yield (
                "max_error_rate",
                f"{failed:,} of {tried:,} pages failed ({share}), allows {_percent(most)}",
            )


def _counts(checks: Settings, items: int, last_good: int | None) -> Iterator[tuple[str, str]]:
    if checks.min_items is not None and items < checks.min_items:
        yield "min_items", f"{items:,} items, needs {checks.min_items:,}"
    if checks.max_drop is not None and last_good:
        drop = (last_good - items) / last_good
        if drop > checks.max_drop:
            yield (
                "max_drop",
                (
                    f"{items:,} items, down {drop:.0%} from {last_good:,} in the last good run, "
                    f"allows {_percent(checks.max_drop)}"
                ),
            )


def _fill_rates(checks: Settings, tally: Tally) -> Iterator[tuple[str, str]]:
    for field, least in checks.min_fill.items():
        kinds = [fill for fill in tally.kept.values() if field in fill.filled]
        items = sum(fill.items for fill in kinds) or tally.items
        filled = sum(fill.filled[field] for fill in kinds)
        rate = filled / items if items else 0
        if rate < least:
            shown = floor(round(rate * 100, 6))  # rounding up could show the required figure
            yield (
                "min_fill",
                f"{field} filled in {shown}% of {items:,} items, needs {_percent(least)}",
            )


def _percent(fraction: float) -> str:
    return f"{fraction * 100:g}%"
