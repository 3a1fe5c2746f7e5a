"""What `crawld run` shows while it works: warnings, and on a terminal a live line below them."""

import logging
import shutil
import sys
from collections import Counter, deque
from typing import Self

from crawld import signals
from crawld.cli.text import printable
from crawld.crawler import Crawler
from crawld.util.clock import Alarm
from crawld.util.text import columns_of
from crawld.worker.speed import SpeedMeter

_REFRESH_SECONDS = 0.25
_RATE_SAMPLES = 20
_CLEAR_LINE = "\r\x1b[K"
# The rest are in crawl.log, and the summary counts them.
_MOST_OF_A_LEVEL = 20


class Progress(logging.Handler):
    """Prints warnings, and keeps a line of live figures below them."""

    _crawler: Crawler
    _alarm: Alarm
    _meter: SpeedMeter

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._clear = _CLEAR_LINE if sys.stderr.isatty() else ""
        self._samples: deque[tuple[float, int]] = deque(maxlen=_RATE_SAMPLES)
        self._counts: Counter[int] = Counter()

    def __enter__(self) -> Self:
        logging.getLogger().addHandler(self)
        return self

    def __exit__(self, *exception: object) -> None:
        logging.getLogger().removeHandler(self)
        self._write("")

    def follow(self, crawler: Crawler) -> None:
        if self._clear:
            self._crawler = crawler
            self._meter = SpeedMeter(crawler)
            self._alarm = Alarm(crawler.reactor, self._refresh)
            crawler.signals.connect(self._refresh, signals.spider_opened)
            crawler.signals.connect(self._alarm.cancel, signals.engine_stopped)

    def emit(self, record: logging.LogRecord) -> None:
        self._counts[record.levelno] += 1
        count = self._counts[record.levelno]
        if count <= _MOST_OF_A_LEVEL:
            lines = self.format(record).splitlines()
            self._write("".join(f"{printable(line)}\n" for line in lines))
        elif count == _MOST_OF_A_LEVEL + 1:
            self._write(f"Further {record.levelname.lower()}s go to crawl.log only.\n")

    def _refresh(self) -> None:
        self._alarm.set(_REFRESH_SECONDS)
        engine, count = self._crawler.engine, self._crawler.stats.get_value
        now, pages = self._crawler.reactor.seconds(), count("page_count", 0)
        self._samples.append((now, pages))
        then, pages_then = self._samples[0]
        rate = (pages - pages_then) / (now - then) if now > then else 0
        line = (
            f"{pages:,} pages, {count('item_scraped_count', 0):,} items, "
            f"{len(engine.scheduler):,} queued, {count('request_failed_count', 0):,} failed, "
            f"{rate:,.1f} pages/s"
        )
        if note := self._crawler.internals.trouble or (engine.state != "running" and engine.state):
            line = f"{line} ({printable(note)})"
        elif limiter := self._meter.speed.limiter:
            line = f"{line}; limited by {printable(limiter.message)}"
        width = shutil.get_terminal_size().columns - 1
        line = line[:width]
        while columns_of(line) > width:  # a line that wrapped could not be cleared
            line = line[:-1]
        self._write(line)

    def _write(self, text: str) -> None:
        sys.stderr.write(self._clear + text)
        sys.stderr.flush()
