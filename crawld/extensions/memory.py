"""Memory figures in a run's stats. They are those of the process that the run is in."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from crawld import signals
from crawld.util.clock import Alarm

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

SAMPLE_SECONDS = 5


def resident_bytes() -> int:
    # Not getrusage: its figure is a peak, which never falls and is inherited from the parent.
    return int(Path("/proc/self/statm").read_bytes().split()[1]) * os.sysconf("SC_PAGE_SIZE")


class MemoryUsage:
    """Keeps memusage/startup, as the run first opened, and memusage/max."""

    def __init__(self, crawler: Crawler) -> None:
        self._stats = crawler.stats
        self._alarm = Alarm(crawler.reactor, self._sample)
        crawler.signals.connect(self._sample, signals.engine_started)
        crawler.signals.connect(self._sample, signals.spider_closed)
        crawler.signals.connect(self._alarm.cancel, signals.engine_stopped)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> MemoryUsage:
        return cls(crawler)

    def _sample(self) -> None:
        usage = resident_bytes()
        self._stats.get_stats().setdefault("memusage/startup", usage)
        self._stats.max_value("memusage/max", usage)
        self._alarm.set(SAMPLE_SECONDS)
