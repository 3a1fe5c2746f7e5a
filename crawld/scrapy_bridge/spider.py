"""The crawld spider that stands for a project's spider, and opens and closes the project."""

import atexit
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self

from scrapy import exceptions as errors
from scrapy import signals as scrapy_signals
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from crawld import signals
from crawld.engine.component import Crawler
from crawld.exceptions import CrawldError, DontCloseSpider
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.scrapy_bridge.downloads import Downloads
from crawld.scrapy_bridge.engine import Engine
from crawld.scrapy_bridge.envelopes import Envelopes
from crawld.scrapy_bridge.feeds import Feeds
from crawld.scrapy_bridge.hooks import hook_of, receivers, send, send_and_wait
from crawld.scrapy_bridge.items import Pipelines
from crawld.scrapy_bridge.log import forward_logs
from crawld.scrapy_bridge.pages import Pages
from crawld.scrapy_bridge.pickles import Pickles
from crawld.scrapy_bridge.project import Project
from crawld.scrapy_bridge.replay import Replay
from crawld.scrapy_bridge.settings import refuse_unsent_signals
from crawld.scrapy_bridge.state import SpiderState
from crawld.scrapy_bridge.stats import SharedStats, share_stats
from crawld.scrapy_bridge.tasks import in_task
from crawld.spider.base import Spider
from crawld.util.clock import Alarm
from crawld.util.open_files import flush_all, flush_attributes
from crawld.util.user_code import settle

_EMPTY_QUEUE_SECONDS = 0.25


class ScrapySpider(Spider):
    """What the engine takes for the job's spider."""

    project: ClassVar[Project]  # given by a subclass, since a crawler is given a class

    @classmethod
    def from_crawler(cls, crawler: Any, *args: Any, **kwargs: Any) -> Self:
        """Without the job's arguments. They are the project's, and may have any name."""
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        project = self.project
        super().__init__(project.spider.name, crawler=crawler)
        statuses = project.crawler.settings.getlist("HTTPERROR_ALLOWED_CODES")
        self.handle_httpstatus_list = getattr(project.spider, "handle_httpstatus_list", statuses)
        self.handle_httpstatus_all = project.crawler.settings.getbool("HTTPERROR_ALLOW_ALL")
        # For [scope] allow and deny. Scrapy's own middleware sees to `allowed_domains`.
        self.allowed_domains = ["*"]
        share_stats(project.crawler, crawler.stats)
        engine = Engine(crawler, project)
        project.crawler.engine = engine  # type: ignore[assignment]
        pickles = Pickles(project, crawler.settings.secrets)
        envelopes = engine.envelopes = Envelopes(crawler, project, pickles)
        pipelines = Pipelines(crawler, project)
        feeds = Feeds(crawler, project)
        replay = Replay(crawler, project, pipelines, feeds, pickles)
        self._state = SpiderState(
            crawler, project, pickles, with_dupefilter=envelopes.has_own_filter
        )
        self.downloads = Downloads(crawler, project, envelopes)
        self.pages = Pages(crawler, project, envelopes, pipelines, replay)
        self.lifecycle = Lifecycle(
            crawler, project, self.pages, pipelines, feeds, replay, self._state, pickles
        )

    async def start(self) -> AsyncIterator[Any]:
        async for output in self.pages.start():
            yield output

    async def parse(self, response: Response, **cb_kwargs: Any) -> Iterator[Any]:
        return await self.pages.parse(response)

    async def errback(self, failure: Failure) -> Iterator[Any]:
        return await self.pages.errback(failure.request, failure.value)  # type: ignore[attr-defined, arg-type]

    @property
    def _own(self) -> object:
        return self.project.spider

    def _state_to_store(self) -> dict[str, Any]:
        flush_attributes([self.project.spider, *self.project.pipelines])
        return self._state.to_store()

    def _load_stored_state(self, stored: dict[str, Any]) -> None:
        self._state.load(stored)

    def __repr__(self) -> str:
        return repr(self._own)


class Lifecycle:
    """Opens and closes the project in Scrapy's order. To the engine it is an item pipeline."""

    def __init__(
        self,
        crawler: Crawler,
        project: Project,
        pages: Pages,
        pipelines: Pipelines,
        feeds: Feeds,
        replay: Replay,
        state: SpiderState,
        pickles: Pickles,
    ) -> None:
        self._crawler = crawler
        self._project = project
        self._pages = pages
        self._pipelines = pipelines
        self._feeds = feeds
        self._replay = replay
        self._state = state
        self._pickles = pickles
        self._directory_before = Path.cwd()
        self._is_open = False
        self._alarm = Alarm(crawler.reactor, self._look_at_queue)

    def open_spider(self) -> Deferred[None]:
        crawler, project = self._crawler, self._project
        os.chdir(project.folder)  # projects name their files relative to it
        forward_logs(crawler.log)
        for note in project.notes:
            crawler.log.warning("%s", note)
        crawler.reactor.suggestThreadPoolSize(
            project.crawler.settings.getint("REACTOR_THREADPOOL_MAXSIZE")
        )
        # Connected late, so that crawld's own handlers have set the last stats by then.
        crawler.signals.connect(self._idle, signals.spider_idle)
        crawler.signals.connect(self._closed, signals.spider_closed)
        if receivers(project.crawler, scrapy_signals.request_dropped):
            crawler.signals.connect(self._dropped, signals.request_dropped)
        return in_task(crawler.internals, self._open())

    async def _open(self) -> None:
        project, state = self._project, self._state
        project.crawler.crawling = True
        await self._replay.open()
        project.build_pipelines()
        self._pickles.share(project.pipelines)
        state.restore()  # a pipeline may name its file after an attribute
        await settle(project.dupefilter.open())
        try:
            await self._pipelines.open()
        except errors.CloseSpider as close:
            self._close_as_asked([close])
        if hook := hook_of(project.crawler.stats, "open_spider", (), project.spider):
            hook()
        self._is_open = True
        self._close_as_asked(await self._send(scrapy_signals.spider_opened, spider=project.spider))
        await self._send(scrapy_signals.engine_started)
        refuse_unsent_signals(project.crawler)
        if state.lacks_attributes:
            # start() is not called again once it has ended, and may be what opens a connection.
            with suppress(Exception):
                await anext(self._pages.chain.start())
        # Handlers may have reset attributes, and the pipelines change them during a replay.
        state.restore()
        await self._replay.run()
        state.restore()
        state.begin()
        self._feeds.begin()
        self._pages.open()
        self._look_at_queue()

    def _look_at_queue(self) -> None:
        """For a start() that waits until the queue is empty."""
        self._alarm.set(_EMPTY_QUEUE_SECONDS)
        if not len(self._crawler.engine.scheduler):
            send(self._project.crawler, scrapy_signals.scheduler_empty)

    async def _idle(self) -> None:
        work = self._send(scrapy_signals.spider_idle, spider=self._project.spider)
        wishes = await in_task(self._crawler.internals, work)
        if any(isinstance(wish, errors.DontCloseSpider) for wish in wishes):
            raise DontCloseSpider
        self._close_as_asked(wishes)

    def _dropped(self, request: Request) -> None:
        project = self._project
        with suppress(CrawldError):
            theirs = project.crawler.engine.envelopes.unwrap(request).request  # type: ignore[attr-defined]
            send(project.crawler, scrapy_signals.request_dropped, request=theirs)

    def close_spider(self) -> Deferred[None] | None:
        self._alarm.cancel()
        self._state.end()
        return in_task(self._crawler.internals, self._close_outputs()) if self._is_open else None

    async def _close_outputs(self) -> None:
        try:
            await self._pipelines.close()
        finally:
            await self._feeds.close()

    async def _closed(self, reason: str) -> None:
        try:
            if self._is_open:
                await in_task(self._crawler.internals, self._close(reason))
        finally:
            flush_all()
            atexit.register(os.chdir, self._project.folder)  # before the project's own handlers
            with suppress(OSError):
                os.chdir(self._directory_before)

    async def _close(self, reason: str) -> None:
        project = self._project
        project.crawler.crawling = False
        await settle(project.dupefilter.close(reason))
        await self._send(scrapy_signals.spider_closed, spider=project.spider, reason=reason)
        stats: Any = project.crawler.stats
        if not isinstance(stats, SharedStats):  # the run's stats.json has them already
            stats.close_spider(project.spider, reason)
        await self._send(scrapy_signals.engine_stopped)

    async def _send(self, signal: object, **arguments: Any) -> list[Exception]:
        wishes = (errors.CloseSpider, errors.DontCloseSpider)
        return await send_and_wait(self._project.crawler, signal, wishes, **arguments)

    def _close_as_asked(self, wishes: list[Exception]) -> None:
        for wish in wishes:
            if isinstance(wish, errors.CloseSpider):
                self._crawler.internals.close_and_drop_queue(str(wish.reason or "cancelled"))
