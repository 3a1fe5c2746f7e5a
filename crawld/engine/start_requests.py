"""Start requests: drawn as the queue runs low, and watched, since a run stands or falls by them."""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from typing import Any

from crawld.engine.baseline import Baseline
from crawld.engine.chains import SpiderChain
from crawld.engine.collector import OutputCollector, log_error
from crawld.engine.commit import Committer
from crawld.engine.context import Context
from crawld.engine.transaction import PageTransaction
from crawld.exceptions import CloseSpider, StoreError, describe
from crawld.http.request import Request
from crawld.store.records import Result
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


def _progress(context: Context) -> dict[str, Any]:
    progress: dict[str, Any] = context.run.notes.setdefault("start", {})
    return progress


def _kept(context: Context) -> dict[str, Any]:
    """Of the last run: how many start URLs it had, which to repeat next, and its pages."""
    kept: dict[str, Any] = context.run.kept.setdefault("starts", {})
    return kept


def _plan(context: Context, progress: dict[str, Any]) -> None:
    """Chooses the start URLs that go before an inherited queue, so that their news is not lost.

    Were there more of them than a run has room for, the queue would never move. They then take
    turns, a tenth of the room at a time.
    """
    run, kept = context.run, _kept(context)
    progress["repeat"] = [0, 0]
    if run.retry:
        progress.setdefault("drawn", kept.get("drawn", 0))
    elif run.queued and not progress.get("drawn"):
        room = context.job.limits.pages or kept.get("budget", 0)
        first, count = kept.get("next", 0), kept.get("count", 0)
        if 2 * count <= room:
            progress["repeat"] = [0, room // 2]
        elif room >= 10:
            first = first if first < count else 0
            progress["repeat"], kept["next"] = [first, first + room // 10], first + room // 10


class StartFeeder:
    """Offers the start requests to the queue."""

    def __init__(
        self,
        context: Context,
        harvest: OutputCollector,
        committer: Committer,
        submit: Callable[[PageTransaction], None],
    ) -> None:
        self._context = context
        self._harvest = harvest
        self._committer = committer
        self._submit = submit
        self._wanted = Condition()
        self._alarm = Alarm(context.reactor, self._wanted.notify)
        self._waiting = False
        self._head_start = Alarm(context.reactor, self._let_queue_go)
        self.goes_first = False  # no page is to start until the start URLs are in the queue
        self.done = False

    def consider(self, queued: int, *, has_room: bool) -> None:
        if self._waiting and queued < LOW_QUEUE:
            self._alarm.set()
        elif self._waiting and has_room and queued < LOOKAHEAD_QUEUE:
            self._alarm.set(LOOKAHEAD_SECONDS)

    async def feed(self, sources: list[Source], chain: SpiderChain) -> None:
        context, progress = self._context, _progress(self._context)
        if context.run.crawl_hash != context.job.crawl_hash:
            context.run.crawl_hash = context.job.crawl_hash
            progress = context.run.notes["start"] = {"drawn": progress.get("drawn", 0)}
        try:
            if not progress.get("done"):
                if "repeat" not in progress:
                    _plan(context, progress)
                if progress["repeat"][1]:
                    self.goes_first = True
                    self._head_start.set(FIRST_SECONDS)
                await self._draw(_outputs(sources, chain), progress)
                if self.goes_first:
                    await self._committer.flush()
            progress["done"] = True
        except (CloseSpider, StoreError):
            raise
        except USER_ERRORS as error:
            log_error(context, error, "The start requests were cut short")
            progress["error"] = f"the start requests were cut short: {describe(error)}"
        finally:
            self._alarm.cancel()
            self._let_queue_go()
        self.done = True

    def _let_queue_go(self) -> None:
        self._head_start.cancel()
        self.goes_first = False
        self._committer.changed()

    async def _draw(self, outputs: AsyncIterator[Any], progress: dict[str, Any]) -> None:
        time_slicer = self._context.runtime.time_slicer
        position, starts, fact = 0, 0, PageTransaction()
        kept, (first, stop) = _kept(self._context), progress["repeat"]
        to_find = min(stop, kept.get("count", 0))
        if not self.goes_first:
            await self._wait()
        progress.pop("error", None)
        async for output in outputs:
            position += 1
            # Skipping by position alone would lose requests if the source has changed since, so
            # all that the dupefilter can judge are offered to it again.
            repeated = position <= progress.get("drawn", 0)
            if isinstance(output, Request):
                output.is_start = True
                if output.revisit is None:
                    if first <= starts < stop:
                        output.meta["repeats"] = True
                    starts += 1
                    kept["count"] = max(starts, kept.get("count", 0))
            if not repeated or (isinstance(output, Request) and not output.dont_filter):
                await self._harvest.add(output, fact)
            for _, candidate in fact.offers:
                candidate.quiet = repeated
            if fact.flaw:
                self._context.log.warning("%s", fact.flaw)
                self._context.stats.inc_value("sources/unusable")
                progress.setdefault("first_loss", fact.flaw)
            kept["drawn"] = progress["drawn"] = max(position, progress.get("drawn", 0))
            self._submit(fact)
            fact = PageTransaction()
            if position % DRAW == 0:
                await self._committer.flush()
                if starts >= to_find or not starts:
                    self._let_queue_go()
                    await self._wait()
            elif time_slicer.spent():
                await time_slicer.turn()
        kept["count"] = starts

    async def _wait(self) -> None:
        self._waiting = True
        self._committer.changed()
        await self._wanted.wait()
        self._waiting = False
        await self._context.runtime.time_slicer.turn()


async def _outputs(sources: list[Source], chain: SpiderChain) -> AsyncIterator[Any]:
    for source in sources:
        outputs: Iterable[Any] | AsyncIterable[Any] = await settle(source()) or ()
        if isinstance(outputs, AsyncIterable):
            async for output in outputs:
                for kept in chain.filter_start(iter([output])):
                    yield kept
        else:
            for kept in chain.filter_start(iter(outputs)):
                if is_pending(kept):  # the source is waiting for a disk
                    await kept
                else:
                    yield kept


class StartLog:
    """Decides whether what became of the start requests makes the run a failure."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def note(self, request: Request, result: Result, *, answered: bool) -> None:
        if request.meta.get("owed"):  # an earlier run's, such as that of another day
            return
        progress = _progress(self._context)
        lost = result.outcome in ("failed", "ignored") and not request.errback
        if not lost:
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

    def note_end(self) -> None:
        if pages := self._context.stats.get_value("page_count"):
            _kept(self._context)["budget"] = pages

    def error(self) -> str | None:
        progress = _progress(self._context)
        some_worked = progress.get("some_worked") or self._context.stats.get_value(
            "revisit/skipped"
        )
        # Watched pages that have been removed are news, which health and the review then weigh.
        baseline = Baseline.of(self._context.run)
        is_news = self._context.job.emit == "changes" and baseline.had_items_at > 0
        is_news &= not progress.get("not_just_missing")
        return (
            progress.get("error")
            or progress.get("unreachable")
            or (None if some_worked or is_news else progress.get("first_loss"))
        )
