"""The one place that wires a job into an engine."""

import hashlib
import inspect
import logging
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from crawld import extensions, middleware, scrapy_bridge, signals
from crawld.authoring.sampler import Sampler
from crawld.config import Job
from crawld.config.arguments import resolve
from crawld.config.job import Component
from crawld.config.placeholders import RunTimes
from crawld.download.downloader import Downloader
from crawld.engine import building
from crawld.engine.chains import Chains
from crawld.engine.coordinator import Coordinator, SoloRun
from crawld.engine.crash_marker import CrashMarker, FileMarker
from crawld.engine.runtime import Runtime
from crawld.engine.shelf import Shelf
from crawld.engine.start_requests import Source
from crawld.engine.wiring import build_engine
from crawld.exceptions import ConfigError, StoreError
from crawld.outputs.capture import Capture
from crawld.outputs.delivery import Delivery
from crawld.signals import SignalManager
from crawld.spider.arguments import InheritArguments, as_begun
from crawld.spider.base import PageKind, Spider
from crawld.spider.declarative import DeclarativeSpider
from crawld.spider.sources import Sources
from crawld.stats import Stats
from crawld.store import job_file
from crawld.store.interface import Store
from crawld.store.passes import last_finished
from crawld.store.records import Beginning, Run
from crawld.store.sqlite.store import SqliteStore
from crawld.util.clock import wall_time
from crawld.util.stopwatch import Stopwatch
from crawld.util.threads import BlockingThread

_MIDDLEWARES = middleware.BUILT_IN | {"warc": Capture, "arguments": InheritArguments}


class Crawler:
    """One job's spider, components and engine, for one `crawl`. Making it writes nothing.

    A fleet passes its own `coordinator` and `stats`, and classes for some built-in `extensions`.
    """

    _built_in_middlewares: Mapping[str, type] = _MIDDLEWARES
    _built_in_extensions = extensions.BUILT_IN | {"samples": Sampler, "outputs": Delivery}

    def __init__(
        self,
        job: Job,
        runtime: Runtime,
        directory: Path,
        fresh: bool = False,
        spider_class: type[Spider] | None = None,
        marker: CrashMarker | None = None,
        *,
        coordinator: Coordinator | None = None,
        stats: Stats | None = None,
        extensions: Mapping[str, type] = {},
    ) -> None:
        self.settings, self.directory, self.jobs_directory = job, directory, directory.parent
        # A spider's __init__ needs the arguments of the run that it will continue.
        store = coordinator.store if coordinator else self._make_store()
        last = _last_run(store) if job.args or job.scrapy else None
        started = wall_time(runtime.reactor)
        if last and last.ended is None and not fresh:
            job, started = as_begun(job, last), last.started
        self.times = RunTimes.of(started, self._last_finished(last), job.timezone)
        self.arguments = resolve(job.args, job.overrides, self.times)
        built_in = self._built_in_middlewares
        pipelines: dict[str, type] = {}
        if job.scrapy:
            bridge = scrapy_bridge.load(job, self.arguments)
            job, spider_class = bridge.job, bridge.spider_class
            built_in, pipelines = bridge.middlewares(built_in), bridge.pipelines
        spider_class = _checked_spider_class(job, spider_class)
        self.settings = job
        self.reactor = runtime.reactor
        self.log = _job_logger(job)
        self.stopwatch = Stopwatch(self.reactor.seconds)
        self.signals = SignalManager(self.log, self, self.stopwatch.timed)
        self.signals.connect(self._take_arguments, signals.engine_started)
        self.stats = stats or Stats()
        self.beginning: Beginning = "fresh" if fresh else "usual"  # of a run that is new
        self.is_declarative = spider_class is DeclarativeSpider
        self.default_kind = PageKind(
            follow_hash="" if self.is_declarative else source_hash(spider_class)
        )
        self.coordinator = coordinator or SoloRun(self.reactor, store, self._start_thread)
        self._marker = marker or FileMarker()

        # The engine comes first, since the constructors of the spider and components may use it.
        chains = Chains(runtime.time_slicer, self.stopwatch, copy_items=not self.is_declarative)
        self.engine, self.internals, self._lifecycle = build_engine(
            self, runtime, self.coordinator, chains, self._make_downloader(runtime), self._marker
        )
        self.extensions: dict[str, Any] = {}
        self.spider = self._make_spider(spider_class)
        classes = {**self._built_in_extensions, **extensions}
        self.extensions |= self._build("extensions", classes, job.extensions)
        middlewares = self._build("middlewares", built_in, job.middlewares, "referer")
        # An extension that has a middleware's hooks goes first, farthest from the network.
        components = (*self.extensions.values(), *middlewares.values())
        self.needs_whole_bodies = any(map(_needs_whole_bodies, components))
        for component in components:
            chains.downloader.add(component, self.spider)
            chains.spider.add(component, self.spider)
        for pipeline in self._build("pipelines", pipelines, job.pipelines).values():
            chains.pipelines.add(pipeline, self.spider)

    @property
    def run(self) -> Run:
        """The run's record. Its number is 0 until the run has been opened."""
        return self.coordinator.run

    def shelf(self, name: str) -> Shelf:
        return self.internals.shelf(name)

    async def crawl(self, paused: bool = False) -> Run:
        """Continues the job's unfinished run, or begins one, and returns when it has closed."""
        if self.settings.fleet and isinstance(self.coordinator, SoloRun):
            raise ConfigError(
                f"{self.settings.name} has fleet = true, so only daemons crawl it: use "
                f"`crawld start {self.settings.name}`, or remove that line to run it here alone"
            )
        if file := self.settings._file:
            thread = self._start_thread()
            try:
                await thread.call(job_file.claim, self.directory, file)
            finally:
                thread.stop()
        if paused:
            self.engine.pause(self._lifecycle.pause_reason or "")
        try:
            await self._lifecycle.run(self._sources(), self.beginning)
        finally:
            if outputs := self.extensions.get("outputs"):
                await outputs.after_close()
        return self.run

    def _last_finished(self, last: Run | None) -> float | None:
        return last_finished(last)

    def _take_arguments(self) -> None:
        """Keeps the overrides with a new run, and fixes its days for as long as it lasts."""
        job, run, before = self.settings, self.run, dict(self.arguments)
        if job.overrides and not run.stats:
            run.notes["overrides"] = job.overrides
        self.times = RunTimes.of(run.started, self._last_finished(run), job.timezone)
        self.arguments.update(resolve(job.args, run.overrides, self.times))
        if job.spider:
            vars(self.spider).update({k: v for k, v in self.arguments.items() if v != before[k]})

    def _make_store(self) -> Store:
        return SqliteStore(self.directory, track_changes=self.settings.emit == "changes")

    def _start_thread(self) -> BlockingThread:
        return BlockingThread(self.reactor, f"store of {self.settings.name}")

    def _make_downloader(self, runtime: Runtime) -> Downloader:
        return Downloader(self.reactor, self.settings, runtime.time_slicer.call, self.directory)

    def _make_spider(self, spider_class: type[Spider]) -> Spider:
        name = self.settings.name
        spider: Spider = building.create(spider_class, self, {}, f"{name}: spider")
        spider.crawler, spider.state = self, getattr(spider, "state", {})
        spider.name = spider.name or name
        if callable(closed := getattr(spider, "closed", None)):
            self.signals.connect(lambda reason: closed(reason), signals.spider_closed)
        return spider

    def _build(
        self,
        table: str,
        built_in: Mapping[str, type],
        listed: Sequence[Component],
        users_after: str | None = None,
    ) -> dict[str, Any]:
        return building.build(self, f"{self.settings.name}: {table}", built_in, listed, users_after)

    def _sources(self) -> list[Source]:
        spider = self.spider
        start = getattr(spider, "start", None)
        own = start if inspect.isasyncgenfunction(start) else spider.start_requests
        if isinstance(spider, DeclarativeSpider):
            return [own]
        if getattr(spider, "custom_settings", None):
            self.log.warning("custom_settings is not read: put settings in the job file")
        listed = Sources(self)
        listed.lend_to(spider)
        return [listed.requests, own]

    def __repr__(self) -> str:
        return f"<Crawler of {self.settings.name}>"


def _checked_spider_class(job: Job, given: type[Spider] | None) -> type[Spider]:
    found = given or (job.load(job.spider) if job.spider else DeclarativeSpider)
    if not (isinstance(found, type) and issubclass(found, Spider)):
        raise ConfigError(f"{job.name}: spider: {job.spider} is not a subclass of crawld.Spider")
    for name in job.args if job.spider else ():
        if name in ("start", "closed") or callable(getattr(found, name, None)):
            raise ConfigError(f"{job.name}: args.{name}: is reserved for a spider's method")
    return found


def _needs_whole_bodies(component: object) -> bool:
    """The usual middlewares look at the start of a file at most. An archive or a user's may not."""
    is_usual = type(component) in middleware.BUILT_IN.values()
    return hasattr(component, "process_response") and not is_usual


def _last_run(store: Store) -> Run | None:
    # A store that cannot be read is reported when the run is opened.
    with suppress(StoreError), closing(store):
        return store.last_run()
    return None


def _job_logger(job: Job) -> logging.Logger:
    # Not from getLogger, which would keep one for ever for each job that has come and gone.
    log = logging.Logger(f"crawld.job.{job.name}", job.log.level.upper())
    log.parent = logging.getLogger("crawld.job")
    name = job.name

    def name_the_job(record: logging.LogRecord) -> bool:
        record.job = name
        return True

    log.addFilter(name_the_job)
    log.addFilter(job.secrets.mask_record)
    return log


def source_hash(spider_class: type) -> str:
    """So that a 304 never stands in for a page that edited code would read differently."""
    with suppress(AttributeError, OSError, TypeError):
        source = Path(inspect.getfile(spider_class)).read_bytes()
        return hashlib.blake2b(source, digest_size=8).hexdigest()
    return ""
