"""A run from its opening to its last commit."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Literal, TypeAlias

from crawld import signals
from crawld.engine.chains import Pipelines
from crawld.engine.commit import Committer
from crawld.engine.context import BaseCrawler, log_error
from crawld.engine.coordinator import Coordinator, Ending, RunEnd
from crawld.engine.crash_marker import CrashedPages
from crawld.engine.fetch import Fetcher
from crawld.engine.loop import Loop
from crawld.engine.overrides import Overrides
from crawld.engine.scheduler import Scheduler
from crawld.engine.shelf import SpiderState
from crawld.engine.start_requests import Source, StartFeeder
from crawld.engine.verdict import Verdict
from crawld.exceptions import CloseSpider, CrawldError, DontCloseSpider, describe
from crawld.store.records import Beginning, Edit, RunStatus
from crawld.util.clock import wall_time
from crawld.util.user_code import USER_ERRORS, settle
from crawld.util.waiting import Condition

# How long pages in flight have to end, once the run is closing.
GRACE_SECONDS = 5.0
# How often spider_idle is sent again, while a handler objects to closing.
IDLE_SECONDS = 5.0

State: TypeAlias = Literal["new", "opening", "running", "paused", "closing", "closed"]
Event: TypeAlias = Literal["open", "opened", "pause", "unpause", "stop", "closed"]

# An event that is not listed for a state leaves it as it is. A pause or a stop that comes before
# the run is open is remembered, and raised again after "opened".
TRANSITIONS: dict[State, dict[Event, State]] = {
    "new": {"open": "opening"},
    "opening": {"opened": "running", "closed": "closed"},
    "running": {"pause": "paused", "stop": "closing", "closed": "closed"},
    "paused": {"unpause": "running", "stop": "closing", "closed": "closed"},
    "closing": {"closed": "closed"},
    "closed": {},
}


@dataclass(eq=False, repr=False)
class Lifecycle:
    """Opens a run, lets the loop crawl until something ends it, and closes it."""

    _crawler: BaseCrawler
    _coordinator: Coordinator
    _loop: Loop
    _scheduler: Scheduler
    _feeder: StartFeeder
    _fetcher: Fetcher
    _pipelines: Pipelines
    _committer: Committer
    _spider_state: SpiderState
    _overrides: Overrides
    _crashed: CrashedPages
    _verdict: Verdict

    def __post_init__(self) -> None:
        self.state: State = "new"
        self.pause_reason: str | None = None  # None: no pause has been asked for
        self.stopping = False  # someone is waiting for it to close
        self.closed = Condition()
        self._ending: Ending | None = None
        self._reason = ""
        self._ending_is_final = self._ended_early = self._drops_queue = False
        self._coordinator.listeners.append(self._follow_other_nodes)

    async def run(self, sources: list[Source], how: Beginning) -> None:
        if not self._move("open"):
            raise CrawldError("a crawler runs once: make another")
        try:
            await self._coordinator.open(how)
            if self._crawler.run.ended is None:
                await self._restore()
                await self._open_components()
                if self.state != "closing":
                    self._loop.spawn(self._feed(sources))
                await self._crawl()
                await self._close()
        except Exception:  # not `finally`, since a coroutine that is being closed cannot await
            await self._release()
            raise
        await self._release()

    # Commands

    def pause(self, reason: str) -> None:
        if self.state in ("new", "opening", "running"):
            self.pause_reason = reason
        if self._move("pause"):
            self._pull(False)
            self._record_pause()
            self._crawler.signals.send(signals.engine_paused, reason=reason)

    def unpause(self) -> None:
        if self.state in ("new", "opening", "paused"):
            self.pause_reason = None
        if self._move("unpause"):
            self._record_pause()
            self._pull(True)
            self._crawler.signals.send(signals.engine_resumed)

    def stop(self, ending: Ending, reason: str) -> None:
        self.stopping = True
        self._cut_short(ending, reason)

    def close(self, reason: str, *, drop_queue: bool = False) -> None:
        self._drops_queue |= drop_queue
        self._cut_short(Ending.ENDED, reason)

    def fail(self, error: str) -> None:
        self._verdict.error = self._verdict.error or error
        self._end(Ending.ENDED, "failed")

    @property
    def is_whole(self) -> bool:
        """Whether the run is ending because nothing was left to do."""
        return self._reason == "finished" and not (self._ended_early or self._crawler.run.queued)

    def _cut_short(self, ending: Ending, reason: str) -> None:
        # A user's code may give "finished" as the reason while there is still work.
        if self._ending is None and not self._loop.idle:
            self._ended_early = True
        self._end(ending, reason)

    def _end(self, ending: Ending, reason: str) -> None:
        self._begin_closing(ending, reason)
        if ending < Ending.ENDED:
            self._coordinator.propose_end(RunEnd(ending, reason))
        elif not self._ending_is_final:
            self._coordinator.propose_end(self._run_end)
            self._committer.soon(0)

    def _begin_closing(self, ending: Ending, reason: str) -> None:
        if not self._ending_is_final and (self._ending is None or ending > self._ending):
            self._ending, self._reason = ending, reason
        if ending != Ending.ENDED:
            self._committer.give_up_on_trouble()
        if self._move("stop"):
            self._pull(False)

    def _follow_other_nodes(self) -> None:
        if self._ending_is_final:
            return
        refusal = self._coordinator.refuses_spider_state
        if refusal and self._crawler.spider.state and not self._verdict.error:
            self.fail(refusal)
        if end := self._coordinator.shared_end:
            self._begin_closing(end.ending, end.reason)

    # Opening

    async def _restore(self) -> None:
        crawler, run = self._crawler, self._crawler.run
        await self._spider_state.load()
        crawler.stats.get_stats().update(run.stats)
        run.status = "running" if self.pause_reason is None else "paused"
        run.reason = run.error = None
        self._plan_first_commit()
        await self._crashed.open(self._coordinator, crawler.directory)
        self._loop.spawn_to_end(self._committer.serve())
        self._overrides.restore()

    def _plan_first_commit(self) -> None:
        """Adds to it what the run owes to earlier runs, and to an edit of the job."""
        run, job, batch = self._crawler.run, self._crawler.settings, self._committer.next_batch
        is_continued, has_backlog = bool(run.stats), run.oldest < run.number
        if has_backlog and not (is_continued or run.retry):
            batch.retry_failed = True  # now, since a long pass may never get idle
        if not job.fleet:
            self._plan_edit(is_under_way=is_continued or has_backlog)

    async def _feed(self, sources: list[Source]) -> None:
        # An edit takes the pages that are done out of the pass, and only the start requests bring
        # them back. So a node whose file differs leaves that until it is the one to draw those.
        await self._coordinator.wait_to_lead()
        is_late = self._crawler.settings.fleet and self.state != "closing"
        if is_late and self._plan_edit(is_under_way=True):
            await self._committer.flush()
        await self._feeder.feed(sources)

    def _plan_edit(self, *, is_under_way: bool) -> bool:
        """Tells the next commit of an edit of the job, if there has been one."""
        run, job, batch = self._crawler.run, self._crawler.settings, self._committer.next_batch
        hashes, has_backlog = job.part_hashes, run.oldest < run.number
        before, run.kept["hashes"] = run.kept.get("hashes", hashes), hashes
        if before == hashes:
            return False
        rules = before["rules"] != hashes["rules"] and is_under_way
        # The queue is dropped only if the new rules can find all of it again.
        can_refill = self._crawler.is_declarative and not (has_backlog or job.schedule or job.fleet)
        batch.edit = Edit(before["sources"] != hashes["sources"], rules, rules and can_refill)
        if batch.edit.drops_queue:
            run.notes.pop("start", None)
        return True

    async def _open_components(self) -> None:
        await self._crawler.signals.send_and_wait(signals.engine_started)
        try:
            await self._pipelines.open()
        except USER_ERRORS as error:
            log_error(self._crawler.log, error, "A pipeline could not be opened")
            self._verdict.error = f"a pipeline could not be opened: {describe(error)}"
            self._end(Ending.ENDED, "failed")
        await self._send_and_obey(signals.spider_opened)
        await self._committer.flush()
        self._move("opened")
        if self._ending:
            self._move("stop")
        elif self.pause_reason is not None:
            self.pause(self.pause_reason)
        else:
            self._record_pause()
            self._pull(True)

    # Crawling

    async def _crawl(self) -> None:
        """Returns when the run is closing."""
        loop, committer = self._loop, self._committer
        has_retried = False
        while await self._until(lambda: self.state == "running" and loop.idle):
            if not has_retried:
                # Last, so that a failed page which is still linked to comes by its link instead.
                has_retried = committer.next_batch.retry_failed = True
                await committer.flush()
                continue
            has_objection = await self._send_idle()
            await committer.flush()
            if has_objection:
                await self._until(lambda: not loop.idle, IDLE_SECONDS)
            elif self.state == "running" and loop.idle:
                self._end(Ending.ENDED, self._why_idle())

    def _why_idle(self) -> str:
        if not self._crawler.run.queued:
            return "finished"
        given_up = self._crawler.stats.get_value("scheduler/put_off")
        return "host_given_up" if given_up else "closespider_host_pagecount"

    async def _send_idle(self) -> bool:
        """Whether a handler objects to closing.

        A handler may be fetching page after page, so a run that is closing waits only a while.
        """
        loop, objections = self._loop, []

        async def send() -> None:
            objections.append(await self._send_and_obey(signals.spider_idle))
            loop.wake()

        loop.spawn(send())
        if not await self._until(lambda: bool(objections)):
            await loop.ticked.until(lambda: objections, self._crawler.reactor, GRACE_SECONDS)
        return any(objections)

    async def _until(self, test: Callable[[], bool], timeout: float = inf) -> bool:
        """Waits for the test to hold. False if the run is closing."""
        loop = self._loop
        await loop.ticked.until(
            lambda: loop.error or self.state == "closing" or test(), self._crawler.reactor, timeout
        )
        if loop.error:
            raise loop.error
        return self.state != "closing"

    async def _send_and_obey(self, signal: str) -> bool:
        """Obeys a handler's CloseSpider. Returns whether one raised DontCloseSpider."""
        raised = await self._crawler.signals.send_and_wait(
            signal, (DontCloseSpider, CloseSpider), spider=self._crawler.spider
        )
        for error in raised:
            if isinstance(error, CloseSpider):
                self.close(error.reason)
        return any(isinstance(error, DontCloseSpider) for error in raised)

    # Closing

    async def _close(self) -> None:
        crawler, loop, committer, run = (
            self._crawler,
            self._loop,
            self._committer,
            self._crawler.run,
        )
        await loop.ticked.until(
            lambda: not loop.in_flight or loop.error, crawler.reactor, GRACE_SECONDS
        )
        loop.abandon()
        self._fetcher.hold(False)  # for the last handlers, which may log out or report
        await committer.flush()
        self._ending_is_final = True
        await self._close_pipelines()
        end = await self._coordinator.agree_on_end(self._run_end, committer.flush)
        self._ending, self._reason, self._verdict.error = end
        if end.ending == Ending.ENDED and self._coordinator.is_leader:
            await self._judge()
        run.reason, run.error = self._reason, self._verdict.error
        await crawler.signals.send_and_wait(
            signals.spider_closed, spider=crawler.spider, reason=self._reason
        )
        await crawler.signals.send_and_wait(signals.engine_stopped)
        await crawler.signals.drain(crawler.reactor, GRACE_SECONDS)
        run.status = self._final_status(end.ending)
        run.ended = wall_time(crawler.reactor) if end.ending >= Ending.ENDED else None
        if self._drops_queue and end.ending == Ending.ENDED:
            run.cut = False
            committer.next_batch.edit = Edit(sources=False, rules=False, drops_queue=True)
        committer.next_batch.publish_stats = True
        await committer.flush()
        run.stats = crawler.stats.get_stats()

    @property
    def _run_end(self) -> RunEnd:
        assert self._ending is not None
        return RunEnd(self._ending, self._reason, self._verdict.error)

    async def _close_pipelines(self) -> None:
        for close in self._pipelines.closers:
            try:
                await settle(close())
            except USER_ERRORS as error:
                log_error(self._crawler.log, error, "A pipeline could not be closed")
                cause = f"a pipeline could not be closed: {describe(error)}"
                self._verdict.error = self._verdict.error or cause

    async def _judge(self) -> None:
        has_more = bool(self._crawler.run.queued) or not self._feeder.done
        start_error = self._feeder.conclude()
        await self._verdict.reach(self._reason, start_error, whole=self.is_whole, more=has_more)
        if self._verdict.error:
            self._reason = "failed"

    def _final_status(self, ending: Ending) -> RunStatus:
        statuses: dict[Ending, RunStatus] = {
            Ending.SHUTDOWN: "running" if self.pause_reason is None else "paused",
            Ending.STOPPED: "stopped",
            Ending.ENDED: "failed" if self._verdict.error else "finished",
            Ending.CANCELLED: "cancelled",
        }
        return statuses[ending]

    async def _release(self) -> None:
        self._ending_is_final = True
        self._pull(False)
        self._loop.abandon()
        self._committer.stop()
        try:
            try:
                await self._fetcher.close()
            finally:
                await self._coordinator.close()
        finally:
            self._scheduler.close()
            self._crashed.close()
            self._move("closed")
            self._crawler.reactor.callLater(0, self.closed.notify)

    def _pull(self, is_pulling: bool) -> None:
        self._loop.pull(is_pulling)
        self._fetcher.hold(not is_pulling)

    def _record_pause(self) -> None:
        run = self._crawler.run
        run.status = "running" if self.pause_reason is None else "paused"
        run.reason = self.pause_reason or None
        self._committer.soon(0)

    def _move(self, event: Event) -> bool:
        """Whether the event has changed the state."""
        before = self.state
        self.state = TRANSITIONS[before].get(event, before)
        self._scheduler.set_paused(self.state == "paused")
        return self.state != before
