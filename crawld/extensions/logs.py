"""A run's crawl.log and events.jsonl."""

import logging
import threading
from typing import Any

import orjson

from crawld import signals
from crawld.engine.component import Crawler
from crawld.exceptions import describe
from crawld.extensions.base import Extension
from crawld.util.clock import iso_time, wall_time
from crawld.util.text import printable

MAX_RECORD_LENGTH = 20_000


class _ToFile(logging.Handler):
    """A logging handler that appends to crawl.log, from any thread."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__()
        self._crawler = crawler
        self.reactor_thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            # Indented, so that scraped text cannot pass for a record of its own.
            lines = self.format(record)[:MAX_RECORD_LENGTH].splitlines()
            text = "\n    ".join(printable(line, keep="\t") for line in lines)
        except Exception:
            self.handleError(record)
            return
        line = f"{iso_time(record.created)} {record.levelname} {text}\n"
        arguments = ("crawl.log", line.encode(errors="backslashreplace"))
        if threading.get_ident() == self.reactor_thread:
            self._crawler.internals.append(*arguments)
        else:
            self._crawler.reactor.callFromThread(self._crawler.internals.append, *arguments)


class CrawlLog(Extension):
    """Writes a run's crawl.log, and the copy of its job.toml."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._handler = _ToFile(crawler)
        crawler.log.addHandler(self._handler)

    def engine_started(self) -> None:
        self._handler.reactor_thread = threading.get_ident()
        run = self.crawler.run
        self.crawler.internals.publish("job.toml", self.crawler.settings.to_toml().encode())
        began = "continues" if run.stats else "begins"
        self.crawler.log.info("Run %d %s, with %d requests queued", run.number, began, run.queued)

    def engine_paused(self, reason: str) -> None:
        self.crawler.log.info("Paused%s", f": {reason}" if reason else "")

    def engine_resumed(self) -> None:
        self.crawler.log.info("Resumed")

    def spider_closed(self, reason: str) -> None:
        run, log = self.crawler.run, self.crawler.log
        counts = [self.stats.get_value(key, 0) for key in ("page_count", "item_scraped_count")]
        if run.error:
            log.error("Run %d failed: %s", run.number, run.error)
        log.info("Run %d closed (%s): %d pages, %d items", run.number, reason, *counts)


class EventLog(Extension):
    """Writes signals to events.jsonl."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        # An operator's actions are recorded even if `[log] events` leaves them out.
        for name in {*crawler.settings.log.events, signals.control_action}:
            crawler.signals.connect(self._write, name)

    def _write(
        self,
        signal: str,
        sender: object,
        spider: object = None,
        item: object = None,
        request: Any = None,
        response: Any = None,
        failure: Any = None,
        exception: Exception | None = None,
        **details: Any,
    ) -> None:
        event = {"time": iso_time(wall_time(self.crawler.reactor)), "signal": signal, **details}
        if response is not None:
            event["url"], event["status"] = response.url, response.status
        elif request is not None:
            event["url"] = request.url
        if error := exception or (failure and failure.value):
            event["error"] = describe(error).encode(errors="replace").decode()
        if signal == signals.spider_closed and self.crawler.run.error:
            event["error"] = self.crawler.run.error
        line = orjson.dumps(event, str, orjson.OPT_APPEND_NEWLINE)
        self.crawler.internals.append("events.jsonl", line)
