"""`crawler.engine`, as a project's spider and components see it."""

import asyncio
from collections.abc import Callable
from typing import Any, NoReturn

import scrapy
from scrapy.http import Response
from twisted.internet.defer import Deferred, succeed

from crawld.engine.component import Crawler
from crawld.scrapy_bridge.downloads import as_scrapy_error
from crawld.scrapy_bridge.envelopes import Envelopes, Exchange
from crawld.scrapy_bridge.project import Project


class _Part:
    """A part of Scrapy's engine. Code that reaches for its internals is told why it has none."""

    def __init__(self, name: str, **attributes: Any) -> None:
        self._name = name
        vars(self).update(attributes)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{self._name}.{name} cannot be honoured: the engine is crawld's")


class Engine(_Part):
    """Has the documented methods of Scrapy's ExecutionEngine, and passes them to crawld's."""

    envelopes: Envelopes

    def __init__(self, crawler: Crawler, project: Project) -> None:
        super().__init__("engine")
        self._engine = engine = crawler.engine
        self._internals = crawler.internals
        self.crawler = project.crawler
        self.spider = project.spider
        self.settings, self.signals = project.crawler.settings, project.crawler.signals
        # Where Crawler.get_spider_middleware and its kin look.
        self.downloader = _Part(
            "engine.downloader", middleware=_manager(project.downloader_middlewares)
        )
        self.scraper = _Part(
            "engine.scraper",
            spidermw=_manager(project.spider_middlewares),
            itemproc=_manager(project.pipelines),
        )
        self.scheduler = _Scheduler(lambda: len(engine.scheduler))

    @property
    def running(self) -> bool:
        return self._engine.state in ("opening", "running", "paused")

    @property
    def paused(self) -> bool:
        return self._engine.paused

    def pause(self) -> None:
        self._engine.pause("the spider has paused it")

    def unpause(self) -> None:
        self._engine.unpause()

    def needs_backout(self) -> bool:
        return self._internals.in_flight >= self.settings.getint("CONCURRENT_REQUESTS") > 0

    def spider_is_idle(self) -> bool:
        return not (self._internals.in_flight or len(self.scheduler))

    def crawl(self, request: scrapy.Request, spider: object = None) -> None:
        if envelope := self.envelopes.schedule(request):
            self._engine.crawl(envelope)

    def download(self, request: scrapy.Request, spider: object = None) -> Deferred[Response]:
        return Deferred.fromCoroutine(self._download(request))

    async def download_async(self, request: scrapy.Request) -> Response:
        # Through a Future, since the caller may be in an asyncio task of the project's own making.
        return await self.download(request).asFuture(asyncio.get_running_loop())

    async def _download(self, request: scrapy.Request) -> Response:
        exchange = Exchange(request)
        try:
            await self._engine.download(self.envelopes.wrap_direct(exchange))
        except Exception as error:
            raise exchange.error or as_scrapy_error(error) from None
        assert exchange.response is not None
        return exchange.response

    def close_spider(self, spider: object = None, reason: str = "cancelled") -> Deferred[None]:
        """As under Scrapy, what is still queued is dropped, and the next run begins anew."""
        self._internals.close_and_drop_queue(str(reason))
        return succeed(None)

    async def close_spider_async(self, *, reason: str = "cancelled") -> None:
        self.close_spider(reason=reason)

    def stop(self) -> Deferred[None]:
        return self.close_spider(reason="closed")

    async def stop_async(self) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<Scrapy's view of {self._engine!r}>"


class _Scheduler(_Part):
    """Says how many requests are waiting."""

    def __init__(self, count: Callable[[], int]) -> None:
        super().__init__("engine.scheduler")
        self._count = count

    def __len__(self) -> int:
        return self._count()

    def has_pending_requests(self) -> bool:
        return self._count() > 0


def _manager(components: list[Any]) -> _Part:
    return _Part("a manager of components", middlewares=components)
