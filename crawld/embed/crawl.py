"""One job, on the host's event loop."""

import os
from collections.abc import AsyncIterator, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import orjson

from crawld import signals
from crawld.config import Job, job_from_dict, load_job, load_settings, paths
from crawld.config.settings import Defaults
from crawld.crawler import Crawler
from crawld.embed.loops import Pending, shared_runtime
from crawld.embed.service import Embedded
from crawld.exceptions import ConfigError
from crawld.extensions.hours import KeepHours
from crawld.signals import Handler
from crawld.spider.base import Spider
from crawld.store.layout import read_lines, run_directory
from crawld.util.clock import Reactor
from crawld.util.threads import BlockingThread
from crawld.util.waiting import Latch

JobLike: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | type[Spider]

_ITEMS_FILE = "items.jsonl"
_READ_BYTES = 256 * 2**10


@dataclass(frozen=True, kw_only=True)
class Result:
    """How a run closed."""

    status: str
    reason: str | None
    error: str | None
    stats: dict[str, Any] = field(repr=False)
    directory: Path

    def items(self) -> Iterator[dict[str, Any]]:
        """The run's items, read from disk."""
        offset = 0
        while lines := _read_items(self.directory, offset):
            offset += len(lines)
            yield from map(orjson.loads, lines.splitlines())


class Crawl(Embedded[Result]):
    """One run of a job: a Twisted service, an awaitable, and an async iterable of its items."""

    def __init__(
        self,
        job: JobLike,
        *,
        name: str | None = None,
        config: str | Path | None = None,
        state: str | Path | None = None,
        fresh: bool = False,
        reactor: Reactor | None = None,
    ) -> None:
        super().__init__()
        config_dir = paths.config_dir(config)
        definition, spider_class = _define(job, name, load_settings(config_dir).defaults)
        directory = paths.state_dir(state, config_dir) / "jobs" / definition.name
        self.crawler = Crawler(definition, shared_runtime(reactor), directory, fresh, spider_class)
        if definition.hours:
            KeepHours.from_crawler(self.crawler)
        self._run_directory: Path | None = None
        self._readers: set[Latch] = set()
        self.connect(self._opened, signals.engine_started)
        self.connect(self._wake_readers, signals.item_scraped)
        self._ended.wait().addCallback(lambda _: self._wake_readers())

    def connect(self, handler: Handler, signal: Hashable) -> None:
        self.crawler.signals.connect(handler, signal)

    async def __aiter__(self) -> AsyncIterator[dict[str, Any]]:
        # From the file, so that a slow reader costs no memory and a crash loses it nothing.
        worker = BlockingThread(self.crawler.reactor, f"items of {self.crawler.settings.name}")
        news, offset = Latch(), 0
        self._readers.add(news)
        try:
            while True:
                news.shut()
                ended = self._begun and not self.running
                lines = b""
                if self._run_directory:
                    lines = await Pending(worker.call(_read_items, self._run_directory, offset))
                offset += len(lines)
                for line in lines.splitlines():
                    yield orjson.loads(line)
                if not lines and ended:
                    break
                if not lines:
                    await self._start_and_await(news)
        finally:
            self._readers.discard(news)
            worker.stop()
        self._result()

    async def _live(self) -> Result:
        run = await self.crawler.crawl()
        return Result(
            # The store calls a run that is to go on by itself "running".
            status=run.status if run.ended else "stopped",
            reason=run.reason,
            error=run.error,
            stats=run.stats,
            directory=run_directory(self.crawler.directory, run.number),
        )

    def _ask_to_stop(self) -> None:
        self.crawler.engine.stop("shutdown")

    def _opened(self) -> None:
        self._run_directory = run_directory(self.crawler.directory, self.crawler.run.number)
        self._wake_readers()

    def _wake_readers(self) -> None:
        for news in list(self._readers):
            news.open()


def _define(
    job: JobLike, name: str | None, defaults: Defaults | None
) -> tuple[Job, type[Spider] | None]:
    if isinstance(job, str | os.PathLike):
        if name is not None:
            raise ConfigError(f"{job}: a job file is named by its stem, so leave name= out")
        return load_job(Path(job), defaults), None
    table = {"spider": job} if isinstance(job, type) else job
    if not isinstance(table, Mapping):
        raise ConfigError(f"a job is a path, a dict or a Spider class, not {job!r}")
    spider_class = table.get("spider")
    if isinstance(spider_class, type):
        table = {**table, "spider": f"{spider_class.__module__}:{spider_class.__name__}"}
        name = name or getattr(spider_class, "name", "") or spider_class.__name__
    else:
        spider_class = None
    if name is None:
        raise ConfigError("a job that is a dict needs name=, under which its state is kept")
    return job_from_dict(table, name, Path(), defaults), spider_class


def _read_items(directory: Path, offset: int) -> bytes:
    return read_lines(directory / _ITEMS_FILE, offset, _READ_BYTES)
