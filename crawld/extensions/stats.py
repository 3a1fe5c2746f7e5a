"""The stats that every run has, and the files that they are written to."""

from datetime import UTC, datetime

import orjson

from crawld.engine.component import Crawler
from crawld.extensions.base import Extension
from crawld.stats import as_data
from crawld.util.clock import Alarm, iso_time, wall_time

_TICK_SECONDS = 1.0


class CoreStats(Extension):
    """Keeps a run's times, and its counts of responses and of dropped items."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._alarm = Alarm(crawler.reactor, self._tick)
        self._since: float | None = None

    def engine_started(self) -> None:
        self.stats.set_value("start_time", datetime.fromtimestamp(self.crawler.run.started, UTC))
        for key in ("finish_time", "finish_reason"):
            self.stats.get_stats().pop(key, None)
        self._tick()

    def engine_resumed(self) -> None:
        self._tick()

    def engine_paused(self) -> None:
        self._tick()
        self._alarm.cancel()
        self._since = None

    def spider_closed(self, reason: str) -> None:
        self.engine_paused()
        now = datetime.fromtimestamp(wall_time(self.crawler.reactor), UTC)
        self.stats.set_value("finish_time", now)
        self.stats.set_value("finish_reason", reason)

    def response_received(self) -> None:
        self.stats.inc_value("response_received_count")

    def item_dropped(self, exception: Exception) -> None:
        self.stats.inc_value("item_dropped_count")
        self.stats.inc_value(f"item_dropped_reasons_count/{type(exception).__name__}")

    def item_error(self) -> None:
        self.stats.inc_value("item_error_count")

    def _tick(self) -> None:
        """Elapsed time leaves out pauses, and the time between processes."""
        now = self.crawler.reactor.seconds()
        since, self._since = self._since, now
        elapsed = self.stats.get_value("elapsed_time_seconds", 0)
        if since is not None:
            elapsed += now - since
        self.stats.set_value("elapsed_time_seconds", round(elapsed, 3))
        if self.crawler.engine.state != "closed":
            self._alarm.set(_TICK_SECONDS)


class PeriodicStats(Extension):
    """Keeps stats.json current, and appends the same figures to stats.jsonl."""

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
        # Write nothing if only the elapsed time has changed, as in a long wait or a pause.
        if (moving := figures | {"elapsed_time_seconds": None}) != self._last:
            self._last = moving
            line = {"time": iso_time(wall_time(self.crawler.reactor)), **figures}
            self.crawler.internals.append(
                "stats.jsonl", orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)
            )
            self.crawler.internals.publish_stats()
