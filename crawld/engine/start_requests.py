"""Start requests: drawn as the queue runs low, and watched, since a run stands or falls by them."""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from dataclasses import dataclass
from typing import Any

from crawld.engine.baseline import Baseline
from crawld.engine.chains import SpiderChain
from crawld.engine.collector import OutputCollector
from crawld.engine.commit import Committer
from crawld.engine.context import BaseCrawler, log_error
from crawld.engine.runtime import TimeSlicer
from crawld.engine.transaction import Transaction
from crawld.exceptions import CloseSpider, StoreError, describe
from crawld.http.request import Request
from crawld.store.records import Result, Run, StartProgress
from crawld.store.rules import MISSING
from crawld.util.clock import Alarm
from crawld.util.user_code import USER_ERRORS, is_pending, settle
from crawld.util.waiting import Condition

DRAW = 500
LOW_QUEUE = 1000
# When every queued request is waiting for its host, the next ones may be for other hosts.
LOOKAHEAD_QUEUE = 100_000
LOOKAHEAD_SECONDS = 1.0
# How long an inherited queue waits for the start URLs, which a spider may be slow to give.
FIRST_SECONDS = 2.0

Source = Callable[[], Any]


@dataclass(eq=False, repr=False)
class StartFeeder:
    """Offers the start requests to the queue, a few hundred at a time."""

    _crawler: BaseCrawler
    _chain: SpiderChain
    _collector: OutputCollector
    _committer: Committer
    _time_slicer: TimeSlicer
    _wake: Callable[[], None]

    def __post_init__(self) -> None:
        self._wanted = Condition()
        self._alarm = Alarm(self._crawler.reactor, self._wanted.notify)
        self._head_start = Alarm(self._crawler.reactor, self._let_queue_go)
        self._is_waiting = False
        self.goes_first = False  # no page is to start until the start URLs are in the queue
        self.done = False

    def consider(self, queued: int, *, has_room: bool) -> None:
        """Draws more, if the queue is low or the crawl has room that it cannot fill."""
        if self._is_waiting and queued < LOW_QUEUE:
            self._alarm.set()
        elif self._is_waiting and has_room and queued < LOOKAHEAD_QUEUE:
            self._alarm.set(LOOKAHEAD_SECONDS)

    async def feed(self, sources: list[Source]) -> None:
        run, job = self._crawler.run, self._crawler.settings
        progress = run.notes.setdefault("start", {})
        if run.crawl_hash != job.crawl_hash:
            run.crawl_hash = job.crawl_hash
            progress = run.notes["start"] = {"drawn": progress.get("drawn", 0)}
        try:
            if not progress.get("done"):
                if "repeat" not in progress:
                    _plan_repeats(run, progress, job.limits.pages)
                if progress["repeat"][1]:
                    self.goes_first = True
                    self._head_start.set(FIRST_SECONDS)
                await self._draw(self._outputs(sources), progress)
                if self.goes_first:
                    await self._committer.flush()
            progress["done"] = True
        except (CloseSpider, StoreError):
            raise
        except USER_ERRORS as error:
            log_error(self._crawler.log, error, "The start requests were cut short")
            progress["error"] = f"the start requests were cut short: {describe(error)}"
        finally:
            self._alarm.cancel()
            self._let_queue_go()
        self.done = True

    def conclude(self) -> str | None:
        """For the end of a run. Returns why the fate of the start requests fails it, if it does."""
        run, count = self._crawler.run, self._crawler.stats.get_value
        if pages := count("page_count"):
            run.kept.setdefault("starts", {})["budget"] = pages
        progress = run.notes.setdefault("start", {})
        some_worked = progress.get("some_worked") or count("revisit/skipped")
        # If watched pages have been removed, that is a change, which health and the review weigh.
        is_change = self._crawler.settings.emit == "changes" and Baseline.of(run).had_items_at > 0
        is_change &= not progress.get("not_just_missing")
        return (
            progress.get("error")
            or progress.get("unreachable")
            or (None if some_worked or is_change else progress.get("first_loss"))
        )

    async def _outputs(self, sources: list[Source]) -> AsyncIterator[Any]:
        for source in sources:
            outputs: Iterable[Any] | AsyncIterable[Any] = await settle(source()) or ()
            if isinstance(outputs, AsyncIterable):
                async for output in outputs:
                    for kept in self._chain.process_start(iter([output])):
                        yield kept
            else:
                for kept in self._chain.process_start(iter(outputs)):
                    if is_pending(kept):  # the source is waiting for a disk
                        await kept
                    else:
                        yield kept

    async def _draw(self, outputs: AsyncIterator[Any], progress: StartProgress) -> None:
        history, (first, stop) = self._crawler.run.kept.setdefault("starts", {}), progress["repeat"]
        position, starts, to_find = 0, 0, min(stop, history.get("count", 0))
        if not self.goes_first:
            await self._wait()
        progress.pop("error", None)
        async for output in outputs:
            position += 1
            if isinstance(output, Request):
                output.is_start = True
                if output.revisit is None:
                    if first <= starts < stop:
                        output.meta["repeats"] = True
                    starts += 1
                    history["count"] = max(starts, history.get("count", 0))
            transaction = await self._collect(output, position <= progress.get("drawn", 0))
            if transaction.error:
                self._crawler.log.warning("%s", transaction.error)
                self._crawler.stats.inc_value("sources/unusable")
                progress.setdefault("first_loss", transaction.error)
            history["drawn"] = progress["drawn"] = max(position, progress.get("drawn", 0))
            self._collector.submit(transaction)
            if position % DRAW == 0:
                await self._committer.flush()
                if starts >= to_find or not starts:
                    self._let_queue_go()
                    await self._wait()
            elif self._time_slicer.spent():
                await self._time_slicer.next_slice()
        history["count"] = starts

    async def _collect(self, output: Any, was_drawn_before: bool) -> Transaction:
        # Skipping by position alone would lose requests if the source has changed since, so all
        # that the dupefilter can judge are offered to it again.
        transaction = Transaction()
        if not was_drawn_before or (isinstance(output, Request) and not output.dont_filter):
            await self._collector.add(output, transaction)
        for _, candidate in transaction.offers:
            candidate.quiet = was_drawn_before
        return transaction

    async def _wait(self) -> None:
        self._is_waiting = True
        self._wake()
        await self._wanted.wait()
        self._is_waiting = False
        await self._time_slicer.next_slice()

    def _let_queue_go(self) -> None:
        self._head_start.cancel()
        self.goes_first = False
        self._wake()


def _plan_repeats(run: Run, progress: StartProgress, page_limit: int | None) -> None:
    """Chooses the start URLs that are fetched before an inherited queue, for their new links.

    Were there more of them than a run has room for, the queue would never move. Each run then
    takes the next few, up to a tenth of its room.
    """
    history = run.kept.setdefault("starts", {})
    progress["repeat"] = [0, 0]
    if run.retry:
        progress.setdefault("drawn", history.get("drawn", 0))
    elif run.queued and not progress.get("drawn"):
        room = page_limit or history.get("budget", 0)
        first, count = history.get("next", 0), history.get("count", 0)
        if 2 * count <= room:
            progress["repeat"] = [0, room // 2]
        elif room >= 10:
            first = first if first < count else 0
            progress["repeat"], history["next"] = [first, first + room // 10], first + room // 10


def note_start_result(run: Run, request: Request, result: Result, *, answered: bool) -> None:
    """Records what became of a start request, for `StartFeeder.conclude`."""
    if request.meta.get("owed"):  # it is an earlier run's, such as the URL for another day
        return
    progress = run.notes.setdefault("start", {})
    is_lost = result.outcome in ("failed", "ignored") and not request.errback
    if not is_lost:
        if answered or request.errback:
            progress["some_worked"] = True
        return
    message = f"cannot fetch {request.url}: {result.cause}"
    progress.setdefault("first_loss", message)
    if result.status not in MISSING:
        progress["not_just_missing"] = True
    # A list of URLs, which comes with its own `revisit`, is expected to have some dead ones.
    if result.outcome == "failed" and not answered and request.revisit is None:
        progress.setdefault("unreachable", message)
