"""A run from its opening to its last commit."""

from collections.abc import Callable, Sequence
from math import inf

from crawld import signals
from crawld.engine.collector import log_error
from crawld.engine.context import Context
from crawld.engine.crash_marker import Crash, note_crashes
from crawld.engine.loop import Dispatcher
from crawld.engine.start_requests import Source
from crawld.engine.states import TRANSITIONS, Ending, Event, State
from crawld.engine.transaction import PageTransaction
from crawld.engine.verdict import Verdict
from crawld.exceptions import CloseSpider, DontCloseSpider, describe
from crawld.store.records import Beginning, Edit, Run
from crawld.util.clock import wall_time
from crawld.util.user_code import USER_ERRORS, settle

# How long pages in flight have to end, once the run is closing.
GRACE_SECONDS = 5.0
# How often spider_idle is sent again, while a handler objects to closing.
IDLE_SECONDS = 5.0


class Lifecycle:
    def __init__(self, context: Context, dispatcher: Dispatcher) -> None:
        self._context = context
        self._dispatcher = dispatcher
        self._committer = dispatcher.committer
        self.state: State = "new"
        self.pause_reason: str | None = None  # None: no pause has been asked for
        self.verdict = Verdict(context, self._committer)
        self._ending: Ending | None = None
        self._reason = ""
        self._ending_is_final = False
        self._ended_early = False
        self.drops_queue = False  # if the run ends, the next one inherits nothing

    def pause(self, reason: str) -> None:
        if self.state in ("new", "opening", "running"):
            self.pause_reason = reason
        if self._move("pause"):
            self._dispatcher.pull(False)
            self._record_pause()
            self._context.signals.send(signals.engine_paused, reason=reason)

    def unpause(self) -> None:
        if self.state in ("new", "opening", "paused"):
            self.pause_reason = None
        if self._move("unpause"):
            self._record_pause()
            self._dispatcher.pull(True)
            self._context.signals.send(signals.engine_resumed)

    def end(self, ending: Ending, reason: str) -> None:
        if not self._ending_is_final and (self._ending is None or ending > self._ending):
            self._ending, self._reason = ending, reason
        if ending != Ending.ENDED:
            self._committer.give_up_on_trouble()
        if self._move("stop"):
            self._dispatcher.pull(False)

    def cut_short(self, ending: Ending, reason: str) -> None:
        """`end`, at the wish of a user's code, which may call any moment "finished"."""
        if self._ending is None and not self._dispatcher.idle:
            self._ended_early = True
        self.end(ending, reason)

    @property
    def is_whole(self) -> bool:
        return self._reason == "finished" and not (self._ended_early or self._context.run.queued)

    async def run(self, sources: list[Source], how: Beginning, restore: Callable[[], None]) -> Run:
        context, dispatcher = self._context, self._dispatcher
        self._move("open")
        context.thread = context.start_thread()
        try:
            await self._open(how)
            restore()
            await self._greet()
            if self.state != "closing":
                dispatcher.spawn(
                    dispatcher.feeder.feed(sources, dispatcher.visits.chain), PageTransaction()
                )
            await self._crawl()
            await self._close()
        except Exception:
            await self._release()
            raise
        await self._release()
        return context.run

    async def _open(self, how: Beginning) -> None:
        context = self._context
        time, now = wall_time(context.reactor), context.reactor.seconds()
        await context.thread.call(context.store.open, time)
        run = context.run = await self._begin(time, now, how)
        await self._committer.state.load()
        context.stats.get_stats().update(run.stats)
        run.status, run.reason, run.error = "running", None, None
        if self.pause_reason is not None:
            run.status = "paused"
        self._take_over()
        self._blame(await context.thread.call(context.marker.open, context.directory))
        self._dispatcher.spawn(self._committer.serve())

    async def _begin(self, time: float, now: float, how: Beginning) -> Run:
        return await self._context.thread.call(self._context.store.begin, time, now, how)

    def _take_over(self) -> None:
        """Orders what the first commit owes to earlier runs, and to an edit of the job."""
        context, run, job = self._context, self._context.run, self._context.job
        is_continued, has_backlog = bool(run.stats), run.oldest < run.number
        if has_backlog and not (is_continued or run.retry):
            self._committer.next.retry_failed = True  # now, since a long pass may never get idle
        hashes = job.part_hashes
        before, run.kept["hashes"] = run.kept.get("hashes", hashes), hashes
        if before == hashes:
            return
        rules = before["rules"] != hashes["rules"] and (is_continued or has_backlog)
        # The queue is dropped only if the new rules can find all of it again.
        is_own_queue = context.is_declarative and not (has_backlog or job.schedule or job.fleet)
        edit = Edit(before["sources"] != hashes["sources"], rules, rules and is_own_queue)
        self._committer.next.edit = edit
        if edit.drops_queue:
            run.notes.pop("start", None)

    def _blame(self, crashes: Sequence[Crash]) -> None:
        visits = self._dispatcher.visits
        visits.set_aside = note_crashes(self._context.run, crashes)
        visits.suspect = crashes[-1].fingerprint if crashes else ""

    async def _greet(self) -> None:
        context = self._context
        await context.signals.send_and_wait(signals.engine_started)
        try:
            await self._dispatcher.harvest.pipelines.open()
        except USER_ERRORS as error:
            log_error(context, error, "A pipeline could not be opened")
            self.verdict.error = f"a pipeline could not be opened: {describe(error)}"
            self.end(Ending.ENDED, "failed")
        await self._send_and_heed(signals.spider_opened)
        await self._committer.flush()
        self._move("opened")
        if self._ending:
            self._move("stop")
        elif self.pause_reason is not None:
            self.pause(self.pause_reason)
        else:
            self._record_pause()
            self._dispatcher.pull(True)

    async def _crawl(self) -> None:
        """Returns when the run is closing."""
        dispatcher = self._dispatcher
        retried = False
        while await self._until(lambda: self.state == "running" and dispatcher.idle):
            if not retried:
                # Last, so that a failed page which is still linked to comes by its link instead.
                retried = self._committer.next.retry_failed = True
                await self._committer.flush()
                continue
            objected = await self._send_idle()
            await self._committer.flush()
            if objected:
                await self._until(lambda: not dispatcher.idle, IDLE_SECONDS)
            elif self.state == "running" and dispatcher.idle:
                self.end(Ending.ENDED, self._why_idle())

    def _why_idle(self) -> str:
        if not self._context.run.queued:
            return "finished"
        given_up = self._context.stats.get_value("scheduler/put_off")
        return "host_given_up" if given_up else "closespider_host_pagecount"

    async def _send_idle(self) -> bool:
        """A handler may be fetching page after page, so a run that is closing leaves it behind."""
        dispatcher, objections = self._dispatcher, []

        async def send() -> None:
            objections.append(await self._send_and_heed(signals.spider_idle))
            dispatcher.wake()

        dispatcher.spawn(send(), PageTransaction())
        if not await self._until(lambda: bool(objections)):
            await dispatcher.changes.until(lambda: objections, self._context.reactor, GRACE_SECONDS)
        return any(objections)

    async def _until(self, test: Callable[[], bool], timeout: float = inf) -> bool:
        """False if the run is closing."""
        dispatcher = self._dispatcher
        await dispatcher.changes.until(
            lambda: dispatcher.crash or self.state == "closing" or test(),
            self._context.reactor,
            timeout,
        )
        if dispatcher.crash:
            raise dispatcher.crash
        return self.state != "closing"

    async def _send_and_heed(self, signal: str) -> bool:
        """Whether a handler asked to keep the run open."""
        raised = await self._context.signals.send_and_wait(
            signal, (DontCloseSpider, CloseSpider), spider=self._context.spider
        )
        for wish in raised:
            if isinstance(wish, CloseSpider):
                self.cut_short(Ending.ENDED, wish.reason)
        return any(isinstance(wish, DontCloseSpider) for wish in raised)

    async def _close(self) -> None:
        context, dispatcher, run = self._context, self._dispatcher, self._context.run
        await dispatcher.changes.until(
            lambda: not dispatcher.in_flight or dispatcher.crash, context.reactor, GRACE_SECONDS
        )
        dispatcher.abandon()
        dispatcher.transfers.hold(False)  # for the last handlers, which may log out or report
        await self._committer.flush()
        self._ending_is_final = True
        await self._close_pipelines()
        ending = await self._conclude()
        run.reason, run.error = self._reason, self.verdict.error
        await context.signals.send_and_wait(
            signals.spider_closed, spider=context.spider, reason=self._reason
        )
        await context.signals.send_and_wait(signals.engine_stopped)
        await context.signals.drain(context.reactor, GRACE_SECONDS)
        run.status = ending.status(
            paused=self.pause_reason is not None, failed=bool(self.verdict.error)
        )
        run.ended = wall_time(context.reactor) if ending >= Ending.ENDED else None
        if self.drops_queue and ending == Ending.ENDED:
            run.cut = False
            self._committer.next.edit = Edit(sources=False, rules=False, drops_queue=True)
        self._committer.next.publish_stats = True
        await self._committer.flush()
        run.stats = context.stats.get_stats()

    async def _close_pipelines(self) -> None:
        for close in self._dispatcher.harvest.pipelines.closers:
            try:
                await settle(close())
            except USER_ERRORS as error:
                log_error(self._context, error, "A pipeline could not be closed")
                self.verdict.error = (
                    self.verdict.error or f"a pipeline could not be closed: {describe(error)}"
                )

    async def _conclude(self) -> Ending:
        assert self._ending is not None
        if self._ending == Ending.ENDED:
            await self._judge()
        return self._ending

    async def _judge(self) -> None:
        starts = self._dispatcher.visits.starts
        starts.note_end()
        more = bool(self._context.run.queued) or not self._dispatcher.feeder.done
        await self.verdict.reach(self._reason, starts.error(), whole=self.is_whole, more=more)
        if self.verdict.error:
            self._reason = "failed"

    async def _release(self) -> None:
        context, dispatcher = self._context, self._dispatcher
        self._ending_is_final = True
        dispatcher.pull(False)
        dispatcher.abandon()
        self._committer.stop()
        try:
            await dispatcher.transfers.downloader.close()
            await self._close_store()
        finally:
            context.thread.stop()
            dispatcher.scheduler.close()
            context.marker.close()
            self._move("closed")

    async def _close_store(self) -> None:
        await self._context.thread.call(self._context.store.close)

    def _record_pause(self) -> None:
        run = self._context.run
        run.status = "running" if self.pause_reason is None else "paused"
        run.reason = self.pause_reason or None
        self._committer.soon(0)

    def _move(self, event: Event) -> bool:
        before = self.state
        self.state = TRANSITIONS[before].get(event, before)
        self._dispatcher.set_paused(self.state == "paused")
        return self.state != before
