"""Commits that are also how a node hears from the others, so they go on while it is idle."""

from collections.abc import Callable
from dataclasses import replace

from crawld.engine.commit import Committer
from crawld.engine.spider_state import StateKeeper
from crawld.engine.transaction import PageTransaction
from crawld.fleet.context import FleetContext
from crawld.fleet.scheduler import FleetScheduler
from crawld.fleet.sharing import carry_over
from crawld.store.records import Batch, Receipt
from crawld.util.clock import Alarm

POLL_SECONDS = 0.25
PAUSED_POLL_SECONDS = 1.0


class _NoState(StateKeeper):
    """A run that uses `spider.state` fails, so none is stored."""

    async def wait_until_whole(self, in_flight: set[PageTransaction]) -> None:
        pass

    def cut(self) -> dict[tuple[str, str], str | None]:
        return {}


class FleetCommitter(Committer):
    _context: FleetContext
    _scheduler: FleetScheduler

    def __init__(
        self, context: FleetContext, scheduler: FleetScheduler, changed: Callable[[], None]
    ) -> None:
        super().__init__(context, scheduler, changed)
        self.state = _NoState(context)
        self._watch = Alarm(context.reactor, self._look_for_trouble)

    async def serve(self) -> None:
        self._look_for_trouble()
        await super().serve()

    def give_up_on_trouble(self) -> None:
        super().give_up_on_trouble()
        if hasattr(self._context, "thread"):
            self._context.thread.give_up()

    def stop(self) -> None:
        self.give_up_on_trouble()
        self._watch.cancel()
        super().stop()

    async def _write(self, batch: Batch) -> Receipt:
        context, scheduler, run = self._context, self._scheduler, self._context.run
        if self._giving_up:
            context.thread.give_up()
        gauges = context.stats.gauges
        report = replace(context.report, gauges=dict(gauges), released=scheduler.given_up())
        receipt, news = await context.thread.call(context.store.exchange, batch, report)
        for key in receipt.counts.keys() & gauges.keys():  # set since the batch was cut
            del receipt.counts[key]
        scheduler.handed_over(report.released)
        scheduler.give_up(news.surplus)
        for shelf, key in news.shelved:
            self.shelf(shelf).expire(key)
        carry_over(run.notes, batch.run.notes, news.run.notes)
        if run.crawl_hash == batch.run.crawl_hash:
            run.crawl_hash = news.run.crawl_hash
        self.soon(PAUSED_POLL_SECONDS if run.status == "paused" else POLL_SECONDS)
        context.news = news
        for listener in context.listeners:
            listener()
        context.reactor.callLater(0, context.heard.notify)
        return receipt

    def _look_for_trouble(self) -> None:
        self._watch.set(POLL_SECONDS)
        before = self.trouble
        self._set_trouble(None)
        if self.trouble != before:
            self.changed()
            self._progress.notify()

    def _set_trouble(self, trouble: str | None) -> None:
        context = self._context
        super()._set_trouble(trouble or context.thread.trouble or context.node.trouble)
