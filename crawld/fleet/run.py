"""A node's part in a run. Any node may call for its end; the leader waits for all, and ends it."""

from collections.abc import Callable

from crawld.engine.loop import Dispatcher
from crawld.engine.run import Lifecycle
from crawld.engine.start_requests import Source
from crawld.engine.states import Ending
from crawld.fleet.context import FleetContext
from crawld.fleet.node import Node
from crawld.fleet.sharing import Closing
from crawld.store.records import Beginning, Run

NO_STATE = (
    "spider.state cannot be used with fleet = true, since each node has a spider of its own: "
    "count with stats, or pass values in cb_kwargs"
)


class _NothingToJoin(Exception):
    """The fleet's last run has ended, and no other is owed."""


class FleetLifecycle(Lifecycle):
    _context: FleetContext

    def __init__(self, context: FleetContext, dispatcher: Dispatcher) -> None:
        super().__init__(context, dispatcher)
        self._must_leave = False
        context.listeners.append(self._heed_news)

    def end(self, ending: Ending, reason: str) -> None:
        self._must_leave |= ending < Ending.ENDED
        super().end(ending, reason)
        if ending >= Ending.ENDED and not self._ending_is_final:
            self._call_for_end()

    async def run(self, sources: list[Source], how: Beginning, restore: Callable[[], None]) -> Run:
        context = self._context
        try:
            run = await super().run(sources, how, restore)
        except _NothingToJoin:
            return context.run
        return run if context.news.run.ended is None else context.news.run

    async def _begin(self, time: float, now: float, how: Beginning) -> Run:
        context = self._context
        node = Node(context.reactor, context.identity, context.job.name)
        await node.join()
        context.node = node
        context.store.node = context.node.lessee
        run = context.run = await context.thread.call(context.store.join, time, now, how)
        if run.ended is not None:
            raise _NothingToJoin
        context.thread.be_patient()
        return run

    def _call_for_end(self) -> None:
        closing = Closing(self._ending == Ending.CANCELLED, self._reason, self.verdict.error)
        self._context.report.closing = closing
        self._committer.soon(0)

    def _heed_news(self) -> None:
        if self._ending_is_final:
            return
        if self._context.spider.state and not self.verdict.error:
            self.verdict.error = NO_STATE
            self.end(Ending.ENDED, "failed")
        if closing := self._context.news.closing:
            super().end(_ending_of(closing), closing.reason)

    async def _conclude(self) -> Ending:
        context = self._context
        assert self._ending is not None
        if self._ending < Ending.ENDED:
            return self._ending
        context.report.drained = True
        self._call_for_end()
        await self._committer.flush()
        while (news := context.news).run.ended is None and not (news.leads and news.all_drained):
            if self._must_leave:  # whoever stays, or comes back first, ends the run
                self._reason, self.verdict.error = "shutdown", None
                return Ending.SHUTDOWN
            await self._next_news()
        assert news.closing is not None
        self._ending, self._reason = _ending_of(news.closing), news.closing.reason
        self.verdict.error = news.closing.error
        if news.run.ended is None:
            return await super()._conclude()
        self._reason, self.verdict.error = news.run.reason or self._reason, news.run.error
        return Ending.CANCELLED if news.run.status == "cancelled" else Ending.ENDED

    async def _next_news(self) -> None:
        dispatcher, last = self._dispatcher, self._context.news
        await dispatcher.changes.until(
            lambda: dispatcher.crash or self._context.news is not last, self._context.reactor
        )
        if dispatcher.crash:
            raise dispatcher.crash

    async def _close_store(self) -> None:
        context = self._context
        try:
            await context.thread.call_once(context.store.close)
        finally:
            if hasattr(context, "node"):
                await context.node.leave()


def _ending_of(closing: Closing) -> Ending:
    return Ending.CANCELLED if closing.cancelled else Ending.ENDED
