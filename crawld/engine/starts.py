"""Start requests: drawn as the queue runs low, and watched, since a run stands or falls by them."""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from typing import Any

from crawld.calls import USER_ERRORS, is_pending, settle
from crawld.clock import Alarm
from crawld.engine.chains import SpiderChain
from crawld.engine.committer import Committer
from crawld.engine.context import Context
from crawld.engine.fact import Fact
from crawld.engine.harvest import Harvest, log_error
from crawld.engine.waiting import Condition
from crawld.exceptions import CloseSpider, StoreError, describe
from crawld.request import Request
from crawld.store.facts import Result

DRAW = 500
LOW_QUEUE = 1000
# When every queued request is waiting for its host, the next ones may be for other hosts.
LOOKAHEAD_QUEUE = 100_000
LOOKAHEAD_SECONDS = 1.0

Source = Callable[[], Any]


def _progress(context: Context) -> dict[str, Any]:
    progress: dict[str, Any] = context.run.notes.setdefault("start", {})
    return progress


class StartFeeder:
    def __init__(
        self,
        context: Context,
        harvest: Harvest,
        committer: Committer,
        submit: Callable[[Fact], None],
    ) -> None:
        self._context = context
        self._harvest = harvest
        self._committer = committer
        self._submit = submit
        self._wanted = Condition()
        self._alarm = Alarm(context.reactor, self._wanted.notify)
        self._waiting = False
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
                await self._draw(_outputs(sources, chain), progress)
            progress["done"] = True
        except (CloseSpider, StoreError):
            raise
        except USER_ERRORS as error:
            log_error(context, error, "The start requests were cut short")
            progress["error"] = f"the start requests were cut short: {describe(error)}"
        finally:
            self._alarm.cancel()
        self.done = True

    async def _draw(self, outputs: AsyncIterator[Any], progress: dict[str, Any]) -> None:
        pacer = self._context.runtime.pacer
        position, fact = 0, Fact()
        await self._wait()
        progress.pop("error", None)
        async for output in outputs:
            position += 1
            # Skipping by position alone would lose requests if the source has changed since, so
            # all that the dupefilter can judge are offered to it again.
            repeated = position <= progress.get("drawn", 0)
            if isinstance(output, Request):
                output.is_start = True
            if not repeated or (isinstance(output, Request) and not output.dont_filter):
                await self._harvest.add(output, fact)
            for _, candidate in fact.offers:
                candidate.quiet = repeated
            if fact.flaw:
                self._context.log.warning("%s", fact.flaw)
                self._context.stats.inc_value("sources/unusable")
                progress.setdefault("first_loss", fact.flaw)
            progress["drawn"] = max(position, progress.get("drawn", 0))
            self._submit(fact)
            fact = Fact()
            if position % DRAW == 0:
                await self._committer.flush()
                await self._wait()
            elif pacer.spent():
                await pacer.turn()

    async def _wait(self) -> None:
        self._waiting = True
        self._committer.changed()
        await self._wanted.wait()
        self._waiting = False
        await self._context.runtime.pacer.turn()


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
        progress = _progress(self._context)
        lost = result.outcome in ("failed", "ignored") and not request.errback
        if not lost:
            if answered or request.errback:
                progress["some_worked"] = True
            return
        message = f"cannot fetch {request.url}: {result.cause}"
        progress.setdefault("first_loss", message)
        # A list of URLs, which comes with its own `revisit`, is expected to have some dead ones.
        if result.outcome == "failed" and not answered and request.revisit is None:
            progress.setdefault("unreachable", message)

    def error(self) -> str | None:
        progress = _progress(self._context)
        some_worked = progress.get("some_worked") or self._context.stats.get_value(
            "revisit/skipped"
        )
        return (
            progress.get("error")
            or progress.get("unreachable")
            or (None if some_worked else progress.get("first_loss"))
        )
