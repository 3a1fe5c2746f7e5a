"""What the parts of the engine read of their crawler."""

import logging
from pathlib import Path
from typing import Protocol

from twisted.python.failure import Failure

from crawld.config import Job
from crawld.exceptions import CrawldError, describe
from crawld.http.request import Request
from crawld.signals import SignalManager
from crawld.spider.base import PageKind, Spider
from crawld.stats import Stats
from crawld.store.records import Run
from crawld.util.clock import Reactor


class BaseCrawler(Protocol):
    """A crawler without its engine. It owns all of these, and the engine replaces none of them.

    The engine is built before the spider, whose constructor may use it. So no part of the engine
    reads `spider` in its own constructor.
    """

    settings: Job
    reactor: Reactor
    directory: Path
    log: logging.Logger
    signals: SignalManager
    stats: Stats
    spider: Spider
    is_declarative: bool  # the spider is made from [pages], so all that it does is known
    default_kind: PageKind  # for a page whose kind is not in `spider.page_kinds`

    @property
    def run(self) -> Run:
        """The run's record. Its number is 0 until the run has been opened."""


def kind_of(request: Request, crawler: BaseCrawler) -> tuple[str, PageKind]:
    """The kind of a request's page, after its name. In a Python spider, that is the callback's."""
    callback = request.callback or "parse"
    name = request.kind or (
        callback if isinstance(callback, str) else getattr(callback, "__name__", "")
    )
    return name, crawler.spider.page_kinds.get(name, crawler.default_kind)


def as_failure(error: BaseException, request: Request | None = None) -> Failure:
    """What errbacks and handlers get, as in Scrapy: `.value`, `.check()` and `.request`."""
    failure = Failure(error, type(error), error.__traceback__)  # type: ignore[no-untyped-call]
    failure.request = request  # type: ignore[attr-defined]
    return failure


def log_error(log: logging.Logger, error: BaseException, what: str) -> None:
    """Logs a traceback too, unless the error is one of crawld's own, whose message says it all."""
    trace = None if isinstance(error, CrawldError) else error
    log.error("%s: %s", what, describe(error), exc_info=trace)
