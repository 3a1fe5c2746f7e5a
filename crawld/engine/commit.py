"""Group commit: many facts, one transaction."""

from collections.abc import Callable
from dataclasses import replace

import orjson

from crawld import signals
from crawld.engine.context import Context
from crawld.engine.masking import mask_batch
from crawld.engine.scheduler import Scheduler
from crawld.engine.shelf import Shelf
from crawld.engine.spider_state import StateKeeper
from crawld.engine.transaction import PageTransaction
from crawld.exceptions import StoreError, StoreUnavailable
from crawld.stats import as_data
from crawld.store.records import Batch, Held, Receipt, Review, Run
from crawld.util.clock import Alarm, wall_time
from crawld.util.waiting import Condition

# How long a fact waits for company, while the crawl has other work.
LINGER_SECONDS = 0.25
_SOONEST_RELEASE = 0.1  # so that retries which fall due one after another share a commit
RETRY_SECONDS = 2.0
# A batch this large is committed at once, and no page starts until it is on its way.
MAX_FACTS = 1000
MAX_BYTES = 16 * 2**20


class Committer:
    def __init__(self, context: Context, scheduler: Scheduler, changed: Callable[[], None]) -> None:
        self._context = context
        self._scheduler = scheduler
        self.changed = changed
        self.state = StateKeeper(context)
        self.in_flight: set[PageTransaction] = set()
        self.trouble: str | None = None  # why nothing can be committed just now
        self.next_due: float | None = None
        self.uncommitted_items = 0
        self.queue_growth = 0  # what uncommitted facts may add to the queue
        self.next = self._empty_batch()  # others may add to it, and then call `soon`
        self._facts: list[PageTransaction] = []
        self._committing: list[PageTransaction] = []
        self._size = 0
        self._shelves: dict[str, Shelf] = {}
        self._alarm = Alarm(context.reactor, self._ring)
        self._serving = False
        self._due = False
        self._giving_up = False
        self._progress = Condition()
        self._begun = self._ended = 0
        self._reviewed = Receipt()  # of the last batch that had a review
        self._error: Exception | None = None

    def shelf(self, name: str) -> Shelf:
        if name not in self._shelves:
            self._shelves[name] = Shelf(name, self._context, self.soon)
        return self._shelves[name]

    def submit(self, fact: PageTransaction) -> None:
        self.in_flight.discard(fact)
        self._facts.append(fact)
        self._size += fact.size
        self.uncommitted_items += len(fact.items)
        self.queue_growth += len(fact.offers)
        urgent = self.full
        for _, candidate in fact.offers:
            urgent |= self._scheduler.expect(candidate.host, candidate.priority)
        self.soon(0 if urgent else LINGER_SECONDS)

    def add_line(self, file_name: str, line: bytes) -> None:
        # Copied out of orjson's roomy buffer. Lines that belong to no page have no
        # back-pressure, so a held store sheds them.
        if self._size < 2 * MAX_BYTES or not self.trouble:
            self.next.lines.setdefault(file_name, []).append(bytes(memoryview(line)))
            self._size += len(line)
            self.soon()

    def soon(self, seconds: float = LINGER_SECONDS) -> None:
        if self._serving:
            self._alarm.set(seconds)

    def hurry(self) -> None:
        """Commits the facts that are waiting, since nothing else can go on until then."""
        if self._facts:
            self.soon(0)

    async def flush(self) -> None:
        """Waits until all that has been submitted is committed."""
        wanted = self._begun + 1
        self.soon(0)
        while self._ended < wanted or self.trouble:
            if not self._serving:
                raise self._error or StoreError("the run is not open")
            await self._progress.wait()

    async def review(self, review: Review) -> Held | None:
        """Takes a step of the review, gives every item that it lets through, and says what not."""
        self.next.review = review
        await self.flush()
        held = self._reviewed.held
        while self._reviewed.has_more:
            self.next.review = Review("more")
            await self.flush()
        return held

    def give_up_on_trouble(self) -> None:
        """From now on, a store that cannot be written is an error and is not waited for."""
        self._giving_up = True
        self._progress.notify()

    @property
    def full(self) -> bool:
        return len(self._facts) >= MAX_FACTS or self._size >= MAX_BYTES

    @property
    def settled(self) -> bool:
        return not (self._facts or self._committing or self.trouble)

    @property
    def uncommitted_pages(self) -> int:
        return sum(fact.row is not None for fact in self._facts + self._committing)

    async def serve(self) -> None:
        """Commits until it is stopped or the store fails."""
        self._serving = True
        try:
            while True:
                while self._serving and not self._due:
                    await self._progress.wait()
                if self._serving:
                    await self.state.wait_until_whole(self.in_flight)
                if not self._serving:
                    return
                await self._commit()
        except Exception as error:
            self._error = error
            self.stop()
            raise

    def stop(self) -> None:
        self._serving, self._giving_up = False, True
        self._alarm.cancel()
        self._progress.notify()

    def _ring(self) -> None:
        self._due = True
        self._progress.notify()

    async def _commit(self) -> None:
        context = self._context
        self._alarm.cancel()
        self._due = False
        self._begun += 1
        facts, batch = self._cut()
        held = self._scheduler.cut()
        self.changed()
        receipt = await self._write(batch)

        self._committing = []
        self.uncommitted_items -= sum(len(fact.items) for fact in facts)
        self.queue_growth -= len(batch.candidates)
        if batch.review:
            self._reviewed = receipt
        context.run.queued, self.next_due = receipt.queued, receipt.next_due
        for key, count in receipt.counts.items():
            if count:
                context.stats.inc_value(key, count)
        now = context.reactor.seconds()
        finished = [fact.row for fact in facts if fact.row]
        self._scheduler.committed(finished, receipt.ready, held, now)
        for warning in receipt.warnings:
            context.log.warning("%s", warning)
        self._set_trouble(receipt.trouble)
        if receipt.trouble:
            if self._giving_up:
                raise StoreUnavailable(receipt.trouble)
            self.soon(RETRY_SECONDS)
        elif receipt.next_due is not None:
            self.soon(
                max(receipt.next_due - now, _SOONEST_RELEASE)
            )  # a commit releases what is due
        self.changed()
        await self._announce(facts, receipt)
        self._ended += 1
        self._progress.notify()

    def _cut(self) -> tuple[list[PageTransaction], Batch]:
        batch, self.next = self.next, self._empty_batch()
        facts, self._facts, self._size = self._facts, [], 0
        self._committing = facts
        for fact in facts:
            batch.candidates += [candidate for _, candidate in fact.offers]
            if fact.result:
                batch.results.append(fact.result)
            else:
                batch.items += [item for _, item in fact.items]
            for name, line in fact.lines:
                batch.lines.setdefault(name, []).append(line)
        for shelf in self._shelves.values():
            batch.shelves |= shelf.cut()
        batch.shelves |= self.state.cut()
        batch.time, batch.now = wall_time(self._context.reactor), self._context.reactor.seconds()
        batch.with_previous = self._context.job.keeps_previous
        batch.idle_hosts = self._scheduler.release_idle(batch.now)
        run = self._context.run
        stats = self._context.stats.without(fact.ledger for fact in self.in_flight)
        batch.run = replace(run, stats=as_data(stats), notes=as_data(run.notes))
        if self._context.job.secrets:
            mask_batch(batch, self._context)
        return facts, batch

    async def _write(self, batch: Batch) -> Receipt:
        context = self._context
        while True:
            last_try = self._giving_up
            try:
                return await context.thread.call(context.store.commit, batch)
            except StoreUnavailable as error:
                self._set_trouble(str(error))
                if last_try:
                    raise
            await self._progress.until(lambda: self._giving_up, context.reactor, RETRY_SECONDS)

    def _set_trouble(self, trouble: str | None) -> None:
        if trouble and not self.trouble:
            self._context.log.error("%s; holding the crawl until that is mended", trouble)
        elif self.trouble and not trouble:
            self._context.log.info("The job's state can be written again; going on")
        self.trouble = trouble

    async def _announce(self, facts: list[PageTransaction], receipt: Receipt) -> None:
        send, spider = self._context.signals.send, self._context.spider
        time_slicer = self._context.runtime.time_slicer
        verdicts, lines = iter(receipt.verdicts), iter(receipt.lines)
        for fact in facts:
            for request, _ in fact.offers:
                queued = next(verdicts) == "queued"
                signal = signals.request_scheduled if queued else signals.request_dropped
                send(signal, request=request, spider=spider)
                if time_slicer.spent():
                    await time_slicer.turn()
        for fact in sorted(facts, key=lambda fact: fact.result is None):
            for item, stored in fact.items:
                if line := next(lines):
                    if stored.digest and isinstance(item, dict):
                        told = orjson.loads(line)
                        item |= {key: told[key] for key in ("_change", "_previous") if key in told}
                    send(signals.item_scraped, item=item, response=fact.response, spider=spider)
                    if time_slicer.spent():
                        await time_slicer.turn()
        for line in receipt.late:
            send(signals.item_scraped, item=orjson.loads(line), response=None, spider=spider)

    @staticmethod
    def _empty_batch() -> Batch:
        return Batch(Run(0, 0), 0, 0)
