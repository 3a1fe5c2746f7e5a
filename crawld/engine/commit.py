"""Group commit: the transactions of many pages are stored in one transaction of the store."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import orjson

from crawld import signals
from crawld.engine.context import BaseCrawler
from crawld.engine.coordinator import RETRY_SECONDS, Coordinator
from crawld.engine.runtime import TimeSlicer
from crawld.engine.scheduler import Scheduler
from crawld.engine.shelf import Shelf, SpiderState
from crawld.engine.transaction import PageTransaction, Transaction
from crawld.exceptions import StoreError, StoreUnavailable
from crawld.masking import map_text
from crawld.stats import as_data
from crawld.store.records import Batch, Held, Notes, Receipt, Review, Run
from crawld.util.clock import Alarm, wall_time
from crawld.util.waiting import Condition

# How long a transaction waits for others to share its commit, while the crawl has other work.
LINGER_SECONDS = 0.25
_SOONEST_RELEASE = 0.1  # so that retries which fall due one after another share a commit
# A batch this large is committed at once, and no page starts until it is on its way.
MAX_TRANSACTIONS = 1000
MAX_BYTES = 16 * 2**20
MASKED_FIELDS = "secrets/masked_fields"


class Committer:
    """Keeps each page from its start until it is stored, and commits in batches."""

    def __init__(
        self,
        crawler: BaseCrawler,
        coordinator: Coordinator,
        scheduler: Scheduler,
        spider_state: SpiderState,
        time_slicer: TimeSlicer,
        wake: Callable[[], None],
    ) -> None:
        self._crawler = crawler
        self._coordinator = coordinator
        self._scheduler = scheduler
        self._spider_state = spider_state
        self._time_slicer = time_slicer
        self._wake = wake
        self.in_flight: set[PageTransaction] = set()
        self.next_due: float | None = None  # when the first request that waits for a retry may go
        self.uncommitted_items = 0
        self.uncommitted_requests = 0
        self.next_batch = _empty_batch()  # others may add to it, and then call `soon`
        self._waiting: list[Transaction] = []
        self._committing: list[Transaction] = []
        self._size = 0
        self._shelves: dict[str, Shelf] = {}
        self._alarm = Alarm(crawler.reactor, self._ring)
        self._is_serving = self._is_due = self._has_given_up = False
        self._progress = Condition()
        self._begun = self._ended = 0  # counts of commits
        self._reviewed = Receipt()  # of the last batch that had a review
        self._logged_trouble: str | None = None
        self._error: Exception | None = None
        coordinator.listeners.append(self._check_trouble)

    def shelf(self, name: str) -> Shelf:
        if name not in self._shelves:
            secrets = self._crawler.settings.secrets
            self._shelves[name] = Shelf(name, self._coordinator, secrets, self.soon)
        return self._shelves[name]

    def begin(self, page: PageTransaction) -> None:
        self.in_flight.add(page)

    def end(self, page: PageTransaction) -> None:
        """Call it when a page has been submitted, or is given up."""
        self.in_flight.discard(page)

    def submit(self, transaction: Transaction) -> None:
        self._waiting.append(transaction)
        self._size += (size := transaction.size)
        if isinstance(transaction, PageTransaction):
            transaction.share.await_commit(size)
        self.uncommitted_items += len(transaction.items)
        self.uncommitted_requests += len(transaction.offers)
        urgent = self.full
        for _, candidate in transaction.offers:
            urgent |= self._scheduler.expect(candidate.host, candidate.priority)
        self.soon(0 if urgent else LINGER_SECONDS)

    def add_line(self, file_name: str, line: bytes) -> None:
        # Nothing slows down whoever writes these, so they are dropped if the store stays held.
        if self._size < 2 * MAX_BYTES or not self._coordinator.trouble:
            # Copied, because orjson leaves each result in a buffer of several kilobytes.
            self.next_batch.lines.setdefault(file_name, []).append(bytes(memoryview(line)))
            self._size += len(line)
            self.soon()

    def soon(self, seconds: float = LINGER_SECONDS) -> None:
        """Asks for a commit within this time."""
        if self._is_serving:
            self._alarm.set(seconds)

    def hurry(self) -> None:
        """Commits the transactions that are waiting, since nothing else can go on until then."""
        if self._waiting:
            self.soon(0)

    async def flush(self, seconds: float = 0) -> None:
        """Waits until all that has been submitted is committed."""
        wanted = self._begun + 1
        self.soon(seconds)
        while self._ended < wanted or self._coordinator.trouble:
            if not self._is_serving:
                raise self._error or StoreError("the run is not open")
            await self._progress.wait()

    async def review(self, review: Review) -> Held | None:
        """Takes a step of the review and commits the items that pass. Returns what is held."""
        self.next_batch.review = review
        await self.flush()
        held = self._reviewed.held
        while self._reviewed.has_more:
            self.next_batch.review = Review("more")
            await self.flush()
        return held

    def give_up_on_trouble(self) -> None:
        """From now on, a store that cannot be written is an error and is not waited for."""
        self._has_given_up = True
        self._coordinator.give_up()

    @property
    def full(self) -> bool:
        return len(self._waiting) >= MAX_TRANSACTIONS or self._size >= MAX_BYTES

    @property
    def settled(self) -> bool:
        return not (self._waiting or self._committing or self._coordinator.trouble)

    @property
    def uncommitted_pages(self) -> int:
        return sum(one.result is not None for one in self._waiting + self._committing)

    async def serve(self) -> None:
        """Commits until it is stopped or the store fails."""
        self._is_serving = True
        try:
            while True:
                while self._is_serving and not self._is_due:
                    await self._progress.wait()
                if self._is_serving:
                    await self._spider_state.wait_for_callbacks(self.in_flight)
                if not self._is_serving:
                    return
                await self._commit()
        except Exception as error:
            self._error = error
            self.stop()
            raise

    def stop(self) -> None:
        self._is_serving = False
        self._alarm.cancel()
        self.give_up_on_trouble()
        self._progress.notify()

    def _ring(self) -> None:
        self._is_due = True
        self._progress.notify()

    async def _commit(self) -> None:
        crawler, scheduler = self._crawler, self._scheduler
        self._alarm.cancel()
        self._is_due = False
        self._begun += 1
        transactions, batch = self._take_batch()
        held_lanes = scheduler.take_held_lanes()
        self._wake()
        receipt = await self._coordinator.commit(batch)

        self._committing = []
        self.uncommitted_items -= sum(len(one.items) for one in transactions)
        self.uncommitted_requests -= len(batch.candidates)
        if batch.review:
            self._reviewed = receipt
        crawler.run.queued, self.next_due = receipt.queued, receipt.next_due
        for key, count in receipt.counts.items():
            if count:
                crawler.stats.inc_value(key, count)
        for shelf, key in receipt.changed_shelves:
            self.shelf(shelf).expire(key)
        now = crawler.reactor.seconds()
        finished = [one.row for one in transactions if isinstance(one, PageTransaction)]
        scheduler.hand_over(receipt.surplus_hosts, done=batch.released_hosts)
        scheduler.committed(finished, receipt.ready, held_lanes, now)
        for warning in receipt.warnings:
            crawler.log.warning("%s", warning)
        self._log_trouble()
        self._plan_next_commit(receipt, now)
        self._wake()
        await self._send_signals(transactions, receipt)
        for one in transactions:
            if isinstance(one, PageTransaction):
                one.share.release()
        self._ended += 1
        self._progress.notify()

    def _take_batch(self) -> tuple[list[Transaction], Batch]:
        crawler = self._crawler
        batch, self.next_batch = self.next_batch, _empty_batch()
        self._committing, self._waiting, self._size = self._waiting, [], 0
        for one in self._committing:
            batch.candidates += [candidate for _, candidate in one.offers]
            if isinstance(one, PageTransaction):
                batch.results.append(one.result)
                for name, line in one.lines:
                    batch.lines.setdefault(name, []).append(line)
            else:
                batch.items += [item for _, item in one.items]
        for shelf in self._shelves.values():
            batch.shelves |= shelf.take_changes()
        batch.shelves |= self._spider_state.take_changes()
        batch.time, batch.now = wall_time(crawler.reactor), crawler.reactor.seconds()
        batch.with_previous = crawler.settings.keeps_previous
        batch.idle_hosts = self._scheduler.release_idle(batch.now)
        batch.released_hosts = self._scheduler.ready_to_hand_over()
        stats = as_data(crawler.stats.without(page.ledger for page in self.in_flight))
        notes = cast(Notes, as_data(dict(crawler.run.notes)))
        batch.run = replace(crawler.run, stats=stats, notes=notes)
        if crawler.settings.secrets:
            _mask_secrets(batch, crawler)
        return self._committing, batch

    def _plan_next_commit(self, receipt: Receipt, now: float) -> None:
        if seconds := self._coordinator.poll_seconds:
            self.soon(seconds)
        if receipt.trouble:
            if self._has_given_up:
                raise StoreUnavailable(receipt.trouble)
            self.soon(RETRY_SECONDS)
        elif receipt.next_due is not None:
            # It takes a commit to make ready the requests whose time has come.
            self.soon(max(receipt.next_due - now, _SOONEST_RELEASE))

    def _check_trouble(self) -> None:
        if self._coordinator.trouble != self._logged_trouble:
            self._log_trouble()
            self._wake()
            self._progress.notify()

    def _log_trouble(self) -> None:
        before, self._logged_trouble = self._logged_trouble, self._coordinator.trouble
        if (trouble := self._logged_trouble) and not before:
            self._crawler.log.error("%s; holding the crawl until that is mended", trouble)
        elif before and not trouble:
            self._crawler.log.info("The job's state can be written again; going on")

    async def _send_signals(self, transactions: list[Transaction], receipt: Receipt) -> None:
        send, spider = self._crawler.signals.send, self._crawler.spider
        time_slicer = self._time_slicer
        verdicts, lines = iter(receipt.verdicts), iter(receipt.lines)
        for one in transactions:
            for request, _ in one.offers:
                queued = next(verdicts) == "queued"
                signal = signals.request_scheduled if queued else signals.request_dropped
                send(signal, request=request, spider=spider)
                if time_slicer.spent():
                    await time_slicer.next_slice()
        for one in sorted(transactions, key=lambda one: one.result is None):  # as `lines` are
            for item, stored in one.items:
                if line := next(lines):
                    if stored.digest and isinstance(item, dict):
                        told = orjson.loads(line)
                        item |= {key: told[key] for key in ("_change", "_previous") if key in told}
                    send(signals.item_scraped, item=item, response=one.response, spider=spider)
                    if time_slicer.spent():
                        await time_slicer.next_slice()
        for line in receipt.late:
            send(signals.item_scraped, item=orjson.loads(line), response=None, spider=spider)


def _empty_batch() -> Batch:
    return Batch(Run(0, 0), 0, 0)


def _mask_secrets(batch: Batch, crawler: BaseCrawler) -> None:
    """Fingerprints and digests stay those of the real values, so masking changes no verdict.

    Queued requests must be sent again as they were, so `pack` seals those instead.
    """
    secrets = crawler.settings.secrets
    for candidate in batch.candidates:
        candidate.url = secrets.mask_data(candidate.url)
    for result in batch.results:
        result.url, result.referrer = secrets.mask_data([result.url, result.referrer])
        result.cause = result.cause and secrets.mask_message(result.cause)
    for item in [*batch.items, *(item for result in batch.results for item in result.items)]:
        line, item.line = item.line, secrets.mask_json(item.line)
        if item.line != line:
            _count_masked_fields(orjson.loads(line), orjson.loads(item.line), batch, crawler)
    for name, lines in batch.lines.items():
        if name.endswith(".jsonl"):
            lines[:] = [secrets.mask_json(line, is_message=True) for line in lines]
    run = batch.run
    run.reason, run.error = map_text([run.reason, run.error], secrets.mask_message)
    run.stats = secrets.mask_data(run.stats)
    # A masked regex might not compile, and a run that is continued needs its real arguments.
    maskable = {k: v for k, v in run.notes.items() if k not in ("blocked", "overrides")}
    run.notes.update(secrets.mask_data(maskable))


def _count_masked_fields(
    item: dict[str, Any], masked: dict[str, Any], batch: Batch, crawler: BaseCrawler
) -> None:
    """Counts the scraped fields that masking has changed, and logs the first of the run."""
    changed = [name for name in masked if name != "_url" and masked[name] != item.get(name)]
    if not changed:
        return
    if not (before := crawler.stats.get_value(MASKED_FIELDS, 0)):
        crawler.log.warning(
            "The field %r of %s holds one of the job's secrets, which is written as ***; "
            "the stat %s counts such fields",
            changed[0],
            masked.get("_url") or "an item",
            MASKED_FIELDS,
        )
    batch.run.stats[MASKED_FIELDS] = before + len(changed)
    crawler.stats.set_value(MASKED_FIELDS, before + len(changed))
