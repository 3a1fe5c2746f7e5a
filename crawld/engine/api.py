"""`crawler.engine`, as the manual shows it. What only crawld itself uses is in `internals`."""

from collections.abc import Callable
from dataclasses import dataclass

from twisted.internet.defer import Deferred, succeed

from crawld.download.spool import FILE_TARGET
from crawld.engine.collector import OutputCollector
from crawld.engine.commit import Committer
from crawld.engine.context import BaseCrawler
from crawld.engine.coordinator import Coordinator, Ending
from crawld.engine.dupefilter import Dupefilter
from crawld.engine.fetch import Fetcher
from crawld.engine.packing import unpack
from crawld.engine.run import Lifecycle, State
from crawld.engine.transaction import PageTransaction, Tasks, Transaction
from crawld.http.request import Request
from crawld.http.response import Response

CLOSING_DOWNLOAD_SECONDS = 30
_ENDINGS = {"shutdown": Ending.SHUTDOWN, "stopped": Ending.STOPPED, "cancelled": Ending.CANCELLED}


class Queue:
    """`engine.scheduler`: a look at the requests that are waiting."""

    def __init__(
        self, crawler: BaseCrawler, coordinator: Coordinator, committer: Committer
    ) -> None:
        self._crawler = crawler
        self._coordinator = coordinator
        self._committer = committer

    def __len__(self) -> int:
        """Requests that were given moments ago count, though some may prove to be repeats."""
        committer, run = self._committer, self._crawler.run
        taken = len(committer.in_flight) + committer.uncommitted_pages
        return max(0, run.queued + committer.uncommitted_requests - taken) if run.number else 0

    async def peek(self, limit: int = 20) -> list[Request]:
        """The oldest requests in the queue, those in flight included."""
        await self._committer.flush()
        packed = await self._coordinator.call(self._coordinator.store.peek, limit)
        return [unpack(one, self._crawler.spider) for one in packed]


@dataclass(eq=False, repr=False)
class Engine:
    """Lets a spider, a component or the console steer a run and add requests to it."""

    scheduler: Queue
    _crawler: BaseCrawler
    _lifecycle: Lifecycle
    _dupefilter: Dupefilter
    _collector: OutputCollector
    _fetcher: Fetcher
    _tasks: Tasks
    _wake: Callable[[], None]

    @property
    def state(self) -> State:
        return self._lifecycle.state

    @property
    def paused(self) -> bool:
        return self.state == "paused"

    @property
    def running(self) -> bool:
        return self.state in ("running", "paused")

    def pause(self, reason: str = "") -> None:
        """Lets transfers in flight end, and starts none."""
        self._lifecycle.pause(reason)

    def unpause(self) -> None:
        self._lifecycle.unpause()

    def stop(self, reason: str = "stopped") -> Deferred[None]:
        """The reasons "stopped" and "shutdown" keep the run for later; "cancelled" drops it."""
        self._lifecycle.stop(_ENDINGS.get(reason, Ending.ENDED), reason)
        # The run cannot close before its own callbacks and handlers have returned.
        is_inside = self._tasks.current or self._crawler.signals.awaits_caller
        at_once = is_inside or self.state in ("new", "closed")
        return succeed(None) if at_once else self._lifecycle.closed.wait()

    def close_spider(self, spider: object = None, reason: str = "cancelled") -> None:
        """Ends the run, as raising CloseSpider does. The next run inherits the queue."""
        self._lifecycle.close(spider if isinstance(spider, str) else reason)

    def fail(self, error: str) -> None:
        """Ends the run as failed."""
        self._lifecycle.fail(error)

    def crawl(self, request: Request, spider: object = None) -> None:
        """Adds a request to the queue."""
        if page := self._note_use_by_callback():
            page.result.leads = True
        transaction = Transaction()
        self._dupefilter.forget_dismissed()
        self._collector.add_request(request, transaction)
        self._collector.submit(transaction)
        self._wake()

    def download(self, request: Request) -> Deferred[Response]:
        """Fetches a request now: past the queue and dupefilter, but politely."""
        self._note_use_by_callback()
        # A middleware's download, as of robots.txt, takes no share: other pages may wait for it.
        page, stays_on_disk = self._tasks.page, FILE_TARGET in request.meta
        share = page.share if page and page.share.is_in_callback and not stays_on_disk else None
        download = self._tasks.run(self._fetcher.fetch_direct(request, share))
        if self.state == "closing":
            download.addTimeout(CLOSING_DOWNLOAD_SECONDS, self._crawler.reactor)
        return download

    def _note_use_by_callback(self) -> PageTransaction | None:
        """Returns the page whose callback is the caller, if that is one that a user wrote."""
        page = self._tasks.page
        if page is None or not page.has_called_spider or self._crawler.is_declarative:
            return None
        page.has_used_engine = True
        return page

    def __repr__(self) -> str:
        return f"<Engine of {self._crawler.settings.name}: {self.state}>"
