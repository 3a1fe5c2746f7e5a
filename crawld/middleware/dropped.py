"""Keeps count of the links that crawld drops of its own accord."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from crawld.config.secret import mask_text

if TYPE_CHECKING:
    from crawld.engine.component import Crawler


def count_dropped(crawler: Crawler, stat: str, url: str, cause: str) -> None:
    """A run's first link of each sort is logged, and kept in the stat `example/STAT`."""
    stats, shown = crawler.stats, mask_text(url)[:200]
    stats.inc_value(stat)
    if is_first := stats.get_value(f"example/{stat}") is None:
        stats.set_value(f"example/{stat}", shown)
    crawler.log.log(
        logging.INFO if is_first else logging.DEBUG, "Not following %s: %s", shown, cause
    )
