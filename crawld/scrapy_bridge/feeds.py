"""Looks after a project's FEEDS: a replay repeats no line, and a lost feed fails the run."""

from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import orjson
from scrapy import Spider
from scrapy import signals as scrapy_signals
from scrapy.extensions.feedexport import FeedExporter, FileFeedStorage

from crawld import signals
from crawld.engine.component import Crawler
from crawld.exceptions import StoreError, describe
from crawld.problems import RUN_FAILED, Problem
from crawld.scrapy_bridge.hooks import Hook, handler_failed, report_failure
from crawld.scrapy_bridge.project import Project
from crawld.store import layout

FEEDS_FILE = "scrapy-feeds.json"  # of the job
_FEEDS_FORMAT = 1


class Feeds:
    """Scrapy only logs a feed that it cannot write, which no one reads on an unattended machine."""

    def __init__(self, crawler: Crawler, project: Project) -> None:
        self._crawler = crawler
        self._project = project
        extensions = project.crawler.extensions.middlewares
        self.exporters = [one for one in extensions if isinstance(one, FeedExporter)]
        self.sizes = FeedSizes(crawler.directory / FEEDS_FILE)
        self._trouble: str | None = None
        self._lost_before = 0
        for exporter in self.exporters:
            self.sizes.watch(exporter)
        project.crawler.signals.connect(self._handler_failed, handler_failed)
        crawler.signals.connect(self._report, signals.run_ending)

    def begin(self) -> None:
        """What an earlier process of the run could not store, the replay has given again."""
        self._lost_before = self._lost()

    def export(self, item: Any) -> None:
        for exporter in self.exporters:
            try:
                exporter.item_scraped(item, self._project.spider)
            except Exception as error:
                report_failure(self._project.crawler, exporter.item_scraped, error)

    async def close(self) -> None:
        """Ahead of spider_closed, which is sent only once the run has been judged."""
        crawler = self._project.crawler
        for exporter in self.exporters:
            if type(exporter) is FeedExporter:  # a subclass may ask for the reason of the close
                crawler.signals.disconnect(exporter.close_spider, scrapy_signals.spider_closed)
                await exporter.close_spider(self._project.spider)
        if self._lost() > self._lost_before:
            self._trouble = self._trouble or "its storage failed"

    def _lost(self) -> int:
        stats = self._project.crawler.stats.get_stats()
        return sum(stats[key] for key in stats if str(key).startswith("feedexport/failed_count/"))

    def _handler_failed(self, handler: Hook, error: Exception) -> None:
        if isinstance(getattr(handler, "__self__", None), FeedExporter):
            self._trouble = self._trouble or describe(error)

    def _report(self) -> None:
        if self._trouble:
            message = (
                f"a feed of FEEDS lacks items: {self._trouble}. "
                "crawl.log has the error, and items.jsonl has the items"
            )
            self._crawler.internals.report(Problem(RUN_FAILED, message, is_failing=True))


class FeedSizes:
    """How long each local file of FEEDS was before the run, so that a replay repeats no line."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._run = 0
        self._sizes: dict[str, int | None] = {}  # None: there was no such file

    def watch(self, exporter: FeedExporter) -> None:
        note = self._note

        class Watched(FileFeedStorage):
            """Has the size of its file noted before anything is written to it."""

            def open(self, spider: Spider) -> IO[bytes]:
                note(Path(self.path).absolute())
                return super().open(spider)

        Watched.__name__ = FileFeedStorage.__name__  # it is part of the name of a stat
        for scheme, storage in exporter.storages.items():
            if storage is FileFeedStorage:
                exporter.storages[scheme] = Watched

    def rewind(self, run: int) -> None:
        self._run = run
        with suppress(FileNotFoundError, ValueError):
            stored = orjson.loads(self._path.read_bytes())
            if stored["format"] > _FEEDS_FORMAT:
                raise StoreError(f"{self._path} was written by a newer crawld")
            if stored["run"] == run:
                self._sizes = stored["sizes"]
        for name, size in self._sizes.items():
            if not (path := Path(name)).is_file():
                continue
            if size is None:
                path.unlink()
            elif path.stat().st_size > size:
                with path.open("r+b") as file:
                    file.truncate(size)

    def _note(self, path: Path) -> None:
        """Written at once, and not with a commit, which the feed's first lines might precede."""
        if str(path) not in self._sizes:
            self._sizes[str(path)] = path.stat().st_size if path.exists() else None
            record = {"format": _FEEDS_FORMAT, "run": self._run, "sizes": self._sizes}
            layout.replace_file(self._path, orjson.dumps(record))
