"""What every part of one job's engine works with."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from crawld.config import Job
from crawld.engine.crash_marker import CrashMarker, FileMarker
from crawld.engine.runtime import Runtime
from crawld.http.request import Request
from crawld.signals import SignalManager
from crawld.spider.base import PageKind, Spider
from crawld.stats import Stats
from crawld.store.interface import Store
from crawld.store.records import Run
from crawld.util.clock import Reactor
from crawld.util.threads import BlockingThread


@dataclass
class Context:
    job: Job
    directory: Path
    runtime: Runtime
    reactor: Reactor
    stats: Stats
    signals: SignalManager
    log: logging.Logger
    store: Store
    start_thread: Callable[[], BlockingThread]
    marker: CrashMarker = field(default_factory=FileMarker)
    unnamed_kind: PageKind = field(default_factory=PageKind)  # of a Python spider's pages
    is_declarative: bool = True  # the spider is made from [pages], so what it does is known

    spider: Spider = field(init=False)
    thread: BlockingThread = field(init=False)  # the store's thread, while the run is open
    run: Run = field(init=False)

    @property
    def item_kinds(self) -> frozenset[str]:
        """The kinds of page that are there for an item of their own, and not to lead to more."""
        return frozenset(
            name
            for name, rule in self.job.pages.items()
            if rule.has_items and not (rule.each or rule.paginate)
            if all(follow.kind not in (None, name) for follow in rule.follow)
        )

    def kind_of(self, request: Request) -> tuple[str, PageKind]:
        callback = request.callback or "parse"
        name = request.kind or (
            callback if isinstance(callback, str) else getattr(callback, "__name__", "")
        )
        return name, self.spider.page_kinds.get(name, self.unnamed_kind)
