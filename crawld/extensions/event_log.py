"""Writes signals to events.jsonl."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import orjson

from crawld import signals
from crawld.exceptions import describe
from crawld.util.clock import iso_time, wall_time

if TYPE_CHECKING:
    from crawld.engine.component import Crawler


class EventLog:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        # A pause or a cancel is always on record, whatever else is left out.
        for name in {*crawler.settings.log.events, signals.control_action}:
            crawler.signals.connect(self._write, name)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> EventLog:
        return cls(crawler)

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
        event = {"time": iso_time(wall_time(self._crawler.reactor)), "signal": signal, **details}
        if response is not None:
            event["url"], event["status"] = response.url, response.status
        elif request is not None:
            event["url"] = request.url
        if error := exception or (failure and failure.value):
            event["error"] = describe(error).encode(errors="replace").decode()
        if signal == signals.spider_closed and self._crawler.run.error:
            event["error"] = self._crawler.run.error
        line = orjson.dumps(event, str, orjson.OPT_APPEND_NEWLINE)
        self._crawler.engine.append("events.jsonl", line)
