"""The engine, as spiders, components and the console see it."""

import re
from collections.abc import Callable, Coroutine, Iterable, Sequence
from itertools import islice
from typing import Any

from twisted.internet.defer import Deferred, succeed

from crawld.engine.chains import DownloaderChain, Pipelines, SpiderChain
from crawld.engine.context import Context
from crawld.engine.fetch import Downloader
from crawld.engine.loop import Dispatcher
from crawld.engine.packing import unpack
from crawld.engine.run import Lifecycle
from crawld.engine.shelf import Shelf
from crawld.engine.start_requests import Source
from crawld.engine.states import Ending, State
from crawld.engine.transaction import PageTransaction
from crawld.exceptions import CrawldError
from crawld.hosts.state import Host, Limits, slowed_by, unmet_limits
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.problems import Problem
from crawld.store.content import Content
from crawld.store.interface import LONGEST_WAIT
from crawld.store.records import Beginning, Run, Tally
from crawld.util.waiting import Condition

MAX_BLOCKS = 1000
CLOSING_DOWNLOAD_SECONDS = 30
_HOSTS_DESCRIBED = 50
_ENDINGS = {"shutdown": Ending.SHUTDOWN, "stopped": Ending.STOPPED, "cancelled": Ending.CANCELLED}


class Queue:
    """`engine.scheduler`: a look at the requests that are waiting."""

    def __init__(self, context: Context, dispatcher: Dispatcher) -> None:
        self._context = context
        self._dispatcher = dispatcher

    def __len__(self) -> int:
        """Requests that were given moments ago count, though some may prove to be repeats."""
        if not hasattr(self._context, "run"):
            return 0
        committer = self._dispatcher.committer
        taken = self._dispatcher.in_flight + committer.uncommitted_pages
        return max(0, self._context.run.queued + committer.queue_growth - taken)

    def has_pending_requests(self) -> bool:
        return len(self) > 0

    async def peek(self, limit: int = 20) -> list[Request]:
        """The oldest requests in the queue, those in flight included."""
        context = self._context
        await self._dispatcher.committer.flush()
        packed = await context.thread.call(context.store.peek, limit)
        return [unpack(one, context.spider) for one in packed]


class Engine:
    # A fleet has its own kinds of these.
    dispatcher_class: type[Dispatcher] = Dispatcher
    lifecycle_class: type[Lifecycle] = Lifecycle

    def __init__(self, context: Context) -> None:
        http = context.job.http
        self._context = context
        self._limits = Limits(context.job.name, http.delay, http.per_host, http.concurrency)
        self._dispatcher = self.dispatcher_class(
            context, self._limits, lambda why: self.close_spider(why)
        )
        self._committer = self._dispatcher.committer
        self._life = self.lifecycle_class(context, self._dispatcher)
        self._closed = Condition()
        self.stopping = False  # someone is waiting for it to close
        self.file_trouble: str | None = None  # why a downloaded file cannot be stored just now
        self._tuned: dict[str, float] = {}
        self.scheduler = Queue(context, self._dispatcher)

    def _assemble(
        self, middlewares: Sequence[object], pipelines: Sequence[object], downloader: Downloader
    ) -> None:
        context, dispatcher = self._context, self._dispatcher
        dispatcher.transfers.downloader = downloader
        dispatcher.transfers.chain = DownloaderChain(middlewares, context.spider)
        dispatcher.visits.chain = SpiderChain(
            middlewares,
            context.spider,
            context.runtime.time_slicer,
            copy_items=not context.is_declarative,
        )
        dispatcher.harvest.pipelines = Pipelines(pipelines, context.spider)

    async def _run(self, sources: list[Source], how: Beginning) -> Run:
        if self.state != "new":
            raise CrawldError("a crawler runs once: make another")
        try:
            return await self._life.run(sources, how, self._restore)
        finally:
            self._context.reactor.callLater(0, self._closed.notify)

    # Steering

    @property
    def state(self) -> State:
        return self._life.state

    @property
    def paused(self) -> bool:
        return self.state == "paused"

    @property
    def running(self) -> bool:
        return self.state in ("running", "paused")

    @property
    def pause_reason(self) -> str | None:
        return self._life.pause_reason

    @property
    def saw_whole_site(self) -> bool:
        """Whether the run is ending because nothing was left to do."""
        return self._life.is_whole

    def pause(self, reason: str = "") -> None:
        """Lets transfers in flight end, and starts none."""
        self._life.pause(reason)

    def unpause(self) -> None:
        self._life.unpause()

    def stop(self, reason: str = "stopped") -> Deferred[None]:
        """ "stopped" and "shutdown" keep the run for later; "cancelled" drops its queue."""
        self.stopping = True
        self._life.cut_short(_ENDINGS.get(reason, Ending.ENDED), reason)
        # The run cannot close before its own callbacks and handlers have returned.
        is_inside = self._dispatcher.steps.current or self._context.signals.awaits_caller
        at_once = is_inside or self.state in ("new", "closed")
        return succeed(None) if at_once else self._closed.wait()

    def close_spider(self, spider: object = None, reason: str = "cancelled") -> None:
        """Ends the run, as raising CloseSpider does. The next run inherits the queue."""
        self._life.cut_short(Ending.ENDED, spider if isinstance(spider, str) else reason)

    def close_and_drop_queue(self, reason: str) -> None:
        """Ends the run, and has the next one begin anew."""
        self._life.drops_queue = True
        self.close_spider(reason=reason)

    def fail(self, error: str) -> None:
        """Ends the run as failed."""
        self._life.verdict.error = self._life.verdict.error or error
        self._life.end(Ending.ENDED, "failed")

    def report(self, problem: Problem) -> None:
        """For `run_ending`. A problem that is failing fails the run."""
        self._life.verdict.report(problem)

    @property
    def problems(self) -> list[Problem]:
        return self._life.verdict.problems

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs work beside the crawl, until the run closes. An error in it ends the crawl."""
        self._dispatcher.spawn(work, PageTransaction())

    def tune(
        self,
        delay: float | None = None,
        per_host: int | None = None,
        concurrency: int | None = None,
    ) -> None:
        """Changes limits until the run ends."""
        given = {"delay": delay, "per_host": per_host, "concurrency": concurrency}
        changes = {name: value for name, value in given.items() if value is not None}
        for name, value in changes.items():
            kinds, least = ((int, float), 0) if name == "delay" else ((int,), 1)
            if not isinstance(value, kinds) or not least <= value <= 100_000:
                raise CrawldError(f"{name} must be a number from {least} to 100,000, not {value!r}")
        self._tuned |= changes
        for name, value in self._tuned.items():
            setattr(self._limits, name, value)
        self._dispatcher.scheduler.limits_changed()
        self._remember()

    def block(self, pattern: str) -> None:
        """Drops the requests whose URL this regex is found in, until the run ends."""
        blocked = self._dispatcher.visits.blocked
        if len(blocked) >= MAX_BLOCKS:
            raise CrawldError(f"a run can block at most {MAX_BLOCKS:,} patterns")
        try:
            blocked.append(re.compile(pattern))
        except re.error as error:
            raise CrawldError(f"{pattern!r} is not a regex: {error}") from None
        self._remember()

    def _restore(self) -> None:
        notes = self._context.run.notes
        self._dispatcher.visits.blocked += map(re.compile, notes.get("blocked", ()))
        self._tuned = notes.get("tuned", {}) | self._tuned
        self.tune()

    def _remember(self) -> None:
        if hasattr(self._context, "run"):
            patterns = [pattern.pattern for pattern in self._dispatcher.visits.blocked]
            self._context.run.notes.update(tuned=self._tuned, blocked=patterns)
            self._committer.soon()
            self._dispatcher.wake()

    # Requests

    def crawl(self, request: Request, spider: object = None) -> None:
        """Adds a request to the queue."""
        if (page := self._note_aside()) and page.result:
            page.result.leads = True
        fact = PageTransaction()
        self._dispatcher.dupefilter.reconsider()
        self._dispatcher.harvest.add_request(request, fact)
        self._dispatcher.submit(fact)
        self._dispatcher.wake()

    def download(self, request: Request) -> Deferred[Response]:
        """Fetches a request now: past the queue and dupefilter, but politely."""
        self._note_aside()
        errand = self._dispatcher.run_task(
            self._dispatcher.transfers.run_errand(request), PageTransaction()
        )
        if self.state == "closing":
            errand.addTimeout(CLOSING_DOWNLOAD_SECONDS, self._context.reactor)
        return errand

    def _note_aside(self) -> PageTransaction | None:
        """The page whose callback is calling, if it is one that a user wrote."""
        page = self._dispatcher.steps.current
        if page is None or not page.scraping or self._context.is_declarative:
            return None
        page.acts_aside = True
        return page

    def within_page(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The function, made to count as the code of the page now in hand whenever it is called."""
        steps = self._dispatcher.steps
        page = steps.current

        def call(*arguments: Any) -> Any:
            outer = steps.current
            steps.enter(page)
            try:
                return function(*arguments)
            finally:
                steps.enter(outer)

        return call

    def unseen(self, urls: Iterable[str]) -> list[str]:
        """Drops and counts known repeats, which is cheaper than making requests of them."""
        page = self._dispatcher.steps.current
        return list(urls) if page and page.keeps_links else self._dispatcher.dupefilter.unseen(urls)

    def note_content(self, content: Content) -> None:
        """Says what the page in hand holds, which its output alone would not show."""
        if (page := self._dispatcher.steps.current) and page.result:
            page.result.content = content

    def dismiss(self, url: str) -> None:
        """Says that no link to this URL or origin is wanted, so that `unseen` may drop them."""
        if self._dispatcher.feeder.done:  # until then, the sources may yet widen the scope
            self._dispatcher.dupefilter.dismiss(url)

    def host(self, name: str) -> Host:
        return self._context.runtime.politeness.host(name)

    def rest_host(self, name: str, seconds: float, reason: str) -> None:
        """Makes a host wait, in all jobs and across a restart."""
        host = self.host(name)
        host.rest(self._context.reactor.seconds() + min(seconds, LONGEST_WAIT), reason)
        self._committer.next.rests[name] = host.rest_until
        self._committer.soon()

    def add_brake(self, brake: Callable[[], bool]) -> None:
        """While it is true, no page starts."""
        self._dispatcher.brakes.append(brake)

    # Storage

    def shelf(self, name: str) -> Shelf:
        return self._committer.shelf(name)

    def append(self, file_name: str, line: bytes, *, with_page: bool = False) -> None:
        """Adds a line to a file of the run, in the next commit or in that of the current page."""
        page = self._dispatcher.steps.current
        if with_page and page and page.row:
            page.lines.append((file_name, line))
            page.size += len(line)
        else:
            self._committer.add_line(file_name, line)

    def publish(self, file_name: str, content: bytes) -> None:
        """Replaces a file of the run, after the next commit."""
        self._committer.next.files[file_name] = content
        self._committer.soon()

    def publish_stats(self) -> None:
        self._committer.next.publish_stats = True
        self._committer.soon()

    async def commit(self) -> None:
        """Waits until all that has happened so far is stored."""
        await self._committer.flush()

    @property
    def tally(self) -> Tally:
        """For `run_ending`."""
        return self._life.verdict.tally

    async def read(self, run: int, file_name: str, offset: int, size: int) -> bytes:
        """About `size` bytes of whole, committed lines from a file of any run."""
        context = self._context
        return await context.thread.call(context.store.read, run, file_name, offset, size)

    # Status

    @property
    def trouble(self) -> str | None:
        """Why the crawl is held, while its state cannot be written."""
        return self._committer.trouble or self.file_trouble

    @property
    def in_flight(self) -> int:
        return self._dispatcher.in_flight

    @property
    def uncommitted_items(self) -> int:
        return self._committer.uncommitted_items

    @property
    def is_waiting(self) -> bool:
        """Whether something known keeps it from its next page: a host, a retry or the disk."""
        now = self._context.reactor.seconds()
        hosts = self._dispatcher.scheduler.busy_hosts()
        if self.trouble or any(host.opens_at > now or host.transfers for host in hosts):
            return True
        # In a fleet, the queue may be other nodes' work.
        return not self.in_flight and (
            self._committer.next_due is not None or self._context.job.fleet
        )

    def resting_hosts(self, past: float) -> list[Host]:
        """Those that it has requests for, and whose rest lasts beyond this time."""
        return [host for host in self._dispatcher.scheduler.busy_hosts() if host.rest_until > past]

    def spider_is_idle(self) -> bool:
        return self._dispatcher.idle

    def slowed_by(self) -> list[str]:
        """The jobs and other causes of stricter limits, on the hosts that this job is crawling."""
        return slowed_by(self._dispatcher.scheduler.busy_hosts(), self._limits)

    def unmet_limits(self, names: Iterable[str]) -> list[str]:
        return unmet_limits(self._dispatcher.scheduler.busy_hosts(), self._limits, names)

    def describe(self) -> dict[str, Any]:
        now = self._context.reactor.seconds()
        hosts = islice(self._dispatcher.scheduler.busy_hosts(), _HOSTS_DESCRIBED)
        return {
            "state": self.state,
            "trouble": self.trouble,
            "queued": len(self.scheduler),
            "in_flight": self.in_flight,
            "transfers": self._dispatcher.transfers.active,
            "uncommitted": self._committer.uncommitted_pages,
            "start_requests_done": self._dispatcher.feeder.done,
            "delay": self._limits.delay,
            "per_host": self._limits.per_host,
            "concurrency": self._limits.concurrency,
            "hosts": {host.name: host.explain(now) for host in hosts},
        }

    def __repr__(self) -> str:
        return f"<Engine of {self._context.job.name}: {self.state}>"
