"""Keeps stats.json current, and adds the same figures to stats.jsonl."""

from __future__ import annotations

from typing import TYPE_CHECKING

import orjson

from crawld.extensions.base import Extension
from crawld.stats import as_data
from crawld.util.clock import Alarm, iso_time, wall_time

if TYPE_CHECKING:
    from crawld.engine.component import Crawler


class PeriodicStats(Extension):
    def __init__(self, crawler: Crawler, interval: float = 5.0) -> None:
        super().__init__(crawler)
        if not interval > 0:
            raise ValueError("interval must be a number of seconds above 0")
        self._interval = interval
        self._alarm = Alarm(crawler.reactor, self._tick)
        self._last: dict[str, object] = {}

    def spider_opened(self) -> None:
        self._tick()

    def engine_stopped(self) -> None:
        self._alarm.cancel()
        self._record()

    def _tick(self) -> None:
        if self.crawler.engine.state != "closed":
            self._alarm.set(self._interval)
            self._record()

    def _record(self) -> None:
        engine = self.crawler.engine
        figures = as_data(self.stats.get_stats()) | {"queued": len(engine.scheduler)}
        # A run that waits for hours, or is paused, adds nothing.
        if (moving := figures | {"elapsed_time_seconds": None}) != self._last:
            self._last = moving
            line = {"time": iso_time(wall_time(self.crawler.reactor)), **figures}
            engine.append("stats.jsonl", orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
            engine.publish_stats()
