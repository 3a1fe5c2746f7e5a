"""The engine of one node. The leader, which has been in the run longest, draws its start requests
and decides that it is finished."""

from collections.abc import Callable
from typing import Any

from crawld.engine.api import Engine
from crawld.engine.chains import SpiderChain
from crawld.engine.loop import Dispatcher
from crawld.engine.start_requests import Source, StartFeeder
from crawld.fleet.commit import FleetCommitter
from crawld.fleet.context import FleetContext
from crawld.fleet.run import FleetLifecycle
from crawld.fleet.scheduler import FleetScheduler
from crawld.hosts.state import Limits


class FleetFeeder(StartFeeder):
    _context: FleetContext

    async def feed(self, sources: list[Source], chain: SpiderChain) -> None:
        context = self._context
        await context.heard.until(lambda: context.news.leads, context.reactor)
        await super().feed(sources, chain)
        self._committer.changed()


class FleetDispatcher(Dispatcher):
    scheduler_class = FleetScheduler
    committer_class = FleetCommitter
    feeder_class = FleetFeeder

    _context: FleetContext
    scheduler: FleetScheduler

    def __init__(
        self, context: FleetContext, limits: Limits, close: Callable[[str], object]
    ) -> None:
        super().__init__(context, limits, close)
        self.brakes.append(lambda: not context.node.is_current)

    @property
    def idle(self) -> bool:
        news = self._context.news
        return news.leads and not news.has_work and super().idle


class FleetEngine(Engine):
    dispatcher_class = FleetDispatcher
    lifecycle_class = FleetLifecycle

    _context: FleetContext

    def __init__(self, context: FleetContext) -> None:
        super().__init__(context)
        self._applied: tuple[object, ...] = ()
        context.listeners.append(self._adopt_tuning)

    @property
    def leads(self) -> bool:
        news = self._context.news
        return news.leads and news.run.ended is None

    @property
    def totals(self) -> dict[str, Any]:
        """The fleet's stats, as of the last commit."""
        return self._context.news.run.stats

    @property
    def run_number(self) -> int:
        return self._context.news.run.number

    @property
    def node_id(self) -> str:
        return self._context.node.lessee.id if hasattr(self._context, "node") else ""

    def _adopt_tuning(self) -> None:
        """`tune` and `block` on any node act on all."""
        notes = self._context.run.notes
        wanted = (dict(notes.get("tuned", {})), list(notes.get("blocked", ())))
        if wanted != self._applied:
            self._applied, self._tuned = wanted, {}
            self._dispatcher.visits.blocked.clear()
            self._restore()
