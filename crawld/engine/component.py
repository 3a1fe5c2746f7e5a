"""What a middleware, pipeline or extension may use of its crawler."""

import logging
from pathlib import Path
from typing import Any, Protocol

from crawld.config import Job
from crawld.config.placeholders import RunTimes
from crawld.engine.api import Engine
from crawld.engine.shelf import Shelf
from crawld.signals import SignalManager
from crawld.spider.base import Spider
from crawld.stats import Stats
from crawld.store.records import Run
from crawld.util.clock import Reactor
from crawld.util.threads import BlockingThread


class Crawler(Protocol):
    """Components import this, and not `crawld.crawler`, which imports them."""

    settings: Job
    reactor: Reactor
    directory: Path
    jobs_directory: Path  # holds the directory of each job
    arguments: dict[str, Any]  # `[args]` with this run's overrides; a range is a list
    times: RunTimes
    log: logging.Logger
    signals: SignalManager
    stats: Stats
    spider: Spider
    extensions: dict[str, Any]

    @property
    def engine(self) -> Engine: ...

    @property
    def run(self) -> Run:
        """Only while the run is open."""

    def shelf(self, name: str) -> Shelf: ...

    def _start_thread(self) -> BlockingThread:
        """A new thread for blocking calls. The caller stops it."""
