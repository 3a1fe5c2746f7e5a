"""A job's one budget of memory, for bodies, their trees, and what they give until it is stored.

A page takes a share of it before its body is read, and returns that when it has been committed.
While the budget is used up, responses wait: small ones as they are, large ones on disk.

It has two pools, so that large pages never hold up small ones. A page that proves to be large,
once it is decoded or as its output grows, moves from the one to the other.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from twisted.internet.defer import Deferred

from crawld.config.fetching import Http
from crawld.engine.runtime import Runtime
from crawld.selector import tree_size
from crawld.selector.tree_size import MB
from crawld.stats import Stats
from crawld.util.clock import Alarm

LARGE_POOL = 192 * MB
SMALL_POOL = 64 * MB  # or, if that is more, this much for each transfer that the job may make:
SMALL_POOL_PER_TRANSFER = 2 * MB
# A page with a larger body than this, or that comes to hold more than that, is a large page.
SMALL_BODY, SMALL_SHARE = 256 * 1024, 8 * MB
# What is set aside to read a large body. The cap lets one in beside pages that hold only a little.
READING_PER_BYTE, MOST_FOR_READING = 30, 144 * MB
# What a request or an item takes on its way to the store, besides its text.
OUTPUT_BYTES = 2000
# Users' code may make one page wait for another, as a pipeline that fills a batch does. So when
# no page has been let in for this long, one is let in regardless.
STUCK_SECONDS = 30.0


@dataclass(slots=True, eq=False)
class _Waiter:
    """A page that waits until its share may grow to this size."""

    share: "Share"
    size: int
    granted: Deferred[None]


@dataclass(eq=False)
class _Pool:
    """A part of the budget."""

    capacity: int
    used: int = 0
    holders: dict["Share", None] = field(default_factory=dict)  # the oldest first
    waiters: list[_Waiter] = field(default_factory=list)

    def allows(self, share: "Share", size: int, *, is_next: bool) -> bool:
        """One page may always go on, however large: so the pool cannot deadlock."""
        if share.has_ended:
            return True
        added = size - share.size if share.pool is self else size
        if self.used + added <= self.capacity and (is_next or share.is_in_callback):
            return True
        if share.is_in_callback:
            # It must not wait for pages that wait for a commit, which may be waiting for it.
            return next((one for one in self.holders if one.is_in_callback), share) is share
        return next(iter(self.holders)) is share if self.holders else is_next


class MemoryBudget:
    """Decides when a page may take more memory."""

    def __init__(
        self, runtime: Runtime, http: Http, stats: Stats, hurry_commit: Callable[[], None]
    ) -> None:
        self.small = _Pool(max(SMALL_POOL, SMALL_POOL_PER_TRANSFER * http.concurrency))
        self.large = _Pool(LARGE_POOL)
        self.tree_limit = max(tree_size.TREE_LIMIT, tree_size.TREE_LIMIT_PER_BYTE * http.max_size)
        self._time_slicer = runtime.time_slicer
        self._stats = stats
        self._hurry_commit = hurry_commit
        self._stuck = {
            pool: Alarm(runtime.reactor, partial(self._let_one_in, pool))
            for pool in (self.small, self.large)
        }
        self._is_woken = False

    @property
    def used(self) -> int:
        return self.small.used + self.large.used

    @property
    def waiting(self) -> int:
        return len(self.small.waiters) + len(self.large.waiters)

    def take(self, share: "Share", pool: _Pool, size: int) -> Deferred[None] | None:
        """Makes the share at least this large, in this pool: at once, or when the result fires."""
        if pool.allows(share, size, is_next=not pool.waiters):
            self._grow(share, pool, size)
            return None
        waiter = _Waiter(share, size, Deferred(lambda _: self._stop_waiting(pool, waiter)))
        pool.waiters.append(waiter)
        self._stats.inc_value("memory/waits")
        self._stuck[pool].set(STUCK_SECONDS)
        self.wake()
        return waiter.granted

    def place(self, share: "Share", pool: _Pool | None, size: int) -> None:
        """Records what the share is now, whether or not that fits."""
        if before := share.pool:
            before.used -= share.size
            if before is not pool:
                del before.holders[share]
            if before.waiters:
                self.wake()
        share.pool, share.size = pool, size
        if pool:
            pool.used += size
            pool.holders[share] = None

    def wake(self) -> None:
        if not self._is_woken:
            self._is_woken = True
            self._time_slicer.call(self._serve)

    def _serve(self) -> None:
        """Lets in one page of each pool at a time, since what it takes is known once it has run."""
        self._is_woken = False
        for pool in (self.large, self.small):
            for place, waiter in enumerate(pool.waiters):
                if pool.allows(waiter.share, waiter.size, is_next=place == 0):
                    self._grant(pool, waiter)
                    break
        if self.waiting:
            self._hurry_commit()

    def _let_one_in(self, pool: _Pool) -> None:
        self._grant(pool, pool.waiters[0])

    def _grant(self, pool: _Pool, waiter: _Waiter) -> None:
        self._stuck[pool].cancel()
        self._stop_waiting(pool, waiter)
        self._grow(waiter.share, pool, waiter.size)
        waiter.granted.callback(None)

    def _grow(self, share: "Share", pool: _Pool, size: int) -> None:
        if not share.has_ended:
            self.place(share, pool, max(size, share.size))

    def _stop_waiting(self, pool: _Pool, waiter: _Waiter) -> None:
        pool.waiters.remove(waiter)
        if pool.waiters:
            self._stuck[pool].set(STUCK_SECONDS)
            self.wake()
        else:
            self._stuck[pool].cancel()


class Share:
    """What one page holds of the budget. A method that returns a Deferred asks it to wait."""

    def __init__(self, budget: MemoryBudget) -> None:
        self._budget = budget
        self._body = self._trees = self.size = 0
        self.pool: _Pool | None = None
        self.is_in_callback = False  # from its callback until it is handed to a commit
        # A download that the callback has not waited for may outlive the page. It takes nothing.
        self.has_ended = False
        self.tree_limit = budget.tree_limit

    def for_body(self, size: int, *, is_urgent: bool = False) -> Deferred[None] | None:
        """Call it before a body is read. `is_urgent` spares a small one from waiting."""
        budget = self._budget
        if size > SMALL_BODY and size > self._body:
            self._body = size
            return budget.take(self, budget.large, min(size * READING_PER_BYTE, MOST_FOR_READING))
        self._body = max(size, self._body)
        if self.pool:
            return None
        if is_urgent and not self.has_ended:
            budget.place(self, budget.small, size)
            return None
        return budget.take(self, budget.small, size)

    def for_download(self, size: int) -> Deferred[None] | None:
        """The same for a body that the callback has asked for, which often is not parsed at all."""
        if size <= max(SMALL_BODY, self._body):
            return None
        self._body = size
        return self._budget.take(self, self._budget.large, 2 * size + self._trees)

    def for_outputs(self, count: int, text_size: int = 0) -> Deferred[None] | None:
        """Call it between time slices, with the number of outputs so far."""
        size = self._body + self._trees + count * OUTPUT_BYTES + text_size
        if self.pool and size > SMALL_SHARE:
            return self._budget.take(self, self._budget.large, max(size, self.size))
        return None

    def add_tree(self, size: int) -> None:
        """The tree exists already, so it is the next page that waits."""
        self._trees += size
        if self.pool and (more := self._body + self._trees - self.size) > 0:
            self.size += more
            self.pool.used += more

    @property
    def has_large_tree(self) -> bool:
        return self._trees > 0 or self.pool is self._budget.large

    def shrink(self, body: int, outputs: int) -> None:
        """The page's trees have been freed, and it has a body of this size and so many outputs."""
        self._body, self._trees = body, 0
        self._budget.place(self, self.pool, self._body + outputs * OUTPUT_BYTES)

    def await_commit(self, size: int) -> None:
        self.is_in_callback, self.has_ended = False, True
        self._budget.place(self, self.pool or self._budget.small, size)

    def release(self) -> None:
        self.is_in_callback, self.has_ended = False, True
        self._budget.place(self, None, 0)


async def room_for_outputs(count: int) -> None:
    """Waits until the page whose code is running, if any, may go on giving output."""
    share = tree_size.account.get()
    if isinstance(share, Share) and (granted := share.for_outputs(count)):
        await granted
