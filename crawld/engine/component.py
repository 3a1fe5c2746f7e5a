"""What a middleware, pipeline or extension may use of its crawler."""

from pathlib import Path
from typing import Any, Protocol

from crawld.config.placeholders import RunTimes
from crawld.engine.api import Engine
from crawld.engine.context import BaseCrawler
from crawld.engine.coordinator import Coordinator
from crawld.engine.internals import Internals
from crawld.engine.shelf import Shelf
from crawld.util.stopwatch import Stopwatch
from crawld.util.threads import BlockingThread


class Crawler(BaseCrawler, Protocol):
    """Components import this, and not `crawld.crawler`, which imports them."""

    jobs_directory: Path  # holds the directory of each job
    arguments: dict[str, Any]  # `[args]` with this run's overrides; a range is a list
    times: RunTimes
    coordinator: Coordinator
    engine: Engine
    internals: Internals
    extensions: dict[str, Any]
    needs_whole_bodies: bool  # a middleware may read any body, so none can be left on disk
    stopwatch: Stopwatch  # times users' code, so that `status` can name a slow plug-in

    def shelf(self, name: str) -> Shelf: ...

    def _start_thread(self) -> BlockingThread:
        """A new thread for blocking calls. The caller stops it."""
