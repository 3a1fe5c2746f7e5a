"""`crawler.internals`: what the built-in components and the daemon need of the engine.

None of this is public, so it may change in any release.
"""

from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypedDict

from crawld.engine.api import Queue
from crawld.engine.budget import MemoryBudget
from crawld.engine.commit import Committer
from crawld.engine.context import BaseCrawler
from crawld.engine.coordinator import Coordinator
from crawld.engine.dupefilter import Dupefilter
from crawld.engine.fetch import Fetcher
from crawld.engine.full_disk import FullDisk
from crawld.engine.loop import Loop
from crawld.engine.overrides import Overrides
from crawld.engine.run import Lifecycle, State
from crawld.engine.scheduler import Scheduler
from crawld.engine.shelf import Shelf
from crawld.engine.start_requests import StartFeeder
from crawld.engine.transaction import Tasks
from crawld.engine.verdict import Verdict
from crawld.hosts.state import Host, Limits, Politeness, slowed_by, unmet_limits
from crawld.problems import Problem
from crawld.store.content import Content
from crawld.store.interface import LONGEST_WAIT
from crawld.store.records import Tally

_HOSTS_DESCRIBED = 50


class EngineStatus(TypedDict):
    """What `est` shows of an open run."""

    state: State
    trouble: str | None
    queued: int
    in_flight: int
    transfers: int
    uncommitted: int
    start_requests_done: bool
    delay: float
    per_host: int
    concurrency: int
    hosts: dict[str, str]  # what each busy host is waiting for


@dataclass(eq=False, repr=False)
class Internals:
    """The engine's services to crawld's own code."""

    _crawler: BaseCrawler
    _coordinator: Coordinator
    _politeness: Politeness
    _limits: Limits
    _lifecycle: Lifecycle
    _loop: Loop
    _scheduler: Scheduler
    _queue: Queue
    _feeder: StartFeeder
    _fetcher: Fetcher
    _dupefilter: Dupefilter
    _committer: Committer
    _overrides: Overrides
    _verdict: Verdict
    _tasks: Tasks
    budget: MemoryBudget
    full_disk: FullDisk

    # The page whose code is running

    def unseen(self, urls: Iterable[str]) -> list[str]:
        """Drops and counts known repeats, which is cheaper than making requests of them."""
        page = self._tasks.page
        return list(urls) if page and page.keeps_links else self._dupefilter.unseen(urls)

    def dismiss(self, url: str) -> None:
        """Says that no link to this URL or origin is wanted, so that `unseen` may drop them."""
        if self._feeder.done:  # until then, the sources may yet widen the scope
            self._dupefilter.dismiss(url)

    def note_content(self, content: Content) -> None:
        """Says what the page holds, which its output alone would not show."""
        if page := self._tasks.page:
            page.result.content = content

    def free_document(self, outputs: int) -> None:
        """Says that the page has been read and gave this many outputs, though it will now wait."""
        if page := self._tasks.page:
            page.free_document(outputs)

    def within_page(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The function, made to count as this page's code whenever it is called."""
        tasks, task = self._tasks, self._tasks.current

        def call(*arguments: Any) -> Any:
            outer = tasks.current
            tasks.enter(task)
            try:
                return function(*arguments)
            finally:
                tasks.enter(outer)

        return call

    # Hosts

    def host(self, name: str) -> Host:
        return self._politeness.host(name)

    def rest_host(self, name: str, seconds: float, reason: str) -> None:
        """Makes a host wait, in all jobs and across a restart."""
        host = self.host(name)
        host.rest(self._crawler.reactor.seconds() + min(seconds, LONGEST_WAIT), reason)
        self._committer.next_batch.rests[name] = host.rest_until
        self._committer.soon()

    def resting_hosts(self, past: float) -> list[Host]:
        """Those that the run has requests for, and whose rest lasts beyond this time."""
        return [host for host in self._scheduler.busy_hosts() if host.rest_until > past]

    @property
    def rests_for(self) -> float:
        """For how many seconds the run is sure to do nothing, since all its hosts are resting."""
        now = self._crawler.reactor.seconds()
        if self.in_flight or not self._feeder.done or self._crawler.settings.fleet:
            return 0
        end = min((host.rest_until for host in self._scheduler.busy_hosts()), default=now)
        return float(max(0, min(end, self._committer.next_due or end) - now))

    def slowed_by(self) -> list[str]:
        """The jobs and other causes of stricter limits, on the hosts that this job is crawling."""
        return slowed_by(self._scheduler.busy_hosts(), self._limits)

    def unmet_limits(self, names: Iterable[str]) -> list[str]:
        return unmet_limits(self._scheduler.busy_hosts(), self._limits, names)

    # Storage

    def shelf(self, name: str) -> Shelf:
        return self._committer.shelf(name)

    def append(self, file_name: str, line: bytes, *, with_page: bool = False) -> None:
        """Adds a line to a file of the run, in the next commit or in that of the current page."""
        if with_page and (page := self._tasks.page):
            page.lines.append((file_name, line))
            page.text_size += len(line)
        else:
            self._committer.add_line(file_name, line)

    def publish(self, file_name: str, content: bytes) -> None:
        """Replaces a file of the run, after the next commit."""
        self._committer.next_batch.files[file_name] = content
        self._committer.soon()

    def publish_stats(self) -> None:
        self._committer.next_batch.publish_stats = True
        self._committer.soon()

    async def commit(self) -> None:
        """Waits until all that has happened so far is stored."""
        await self._committer.flush()

    async def read(self, run: int, file_name: str, offset: int, size: int) -> bytes:
        """About `size` bytes of whole, committed lines from a file of any run."""
        coordinator = self._coordinator
        return await coordinator.call(coordinator.store.read, run, file_name, offset, size)

    # Steering

    def add_brake(self, brake: Callable[[], bool]) -> None:
        """While it is true, no page starts."""
        self._loop.brakes.append(brake)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs work beside the crawl, until the run closes. An error in it ends the crawl."""
        self._loop.spawn(work)

    def tune(
        self,
        delay: float | None = None,
        per_host: int | None = None,
        concurrency: int | None = None,
    ) -> None:
        """Changes limits until the run ends."""
        given = {"delay": delay, "per_host": per_host, "concurrency": concurrency}
        self._overrides.tune({name: value for name, value in given.items() if value is not None})

    def block(self, pattern: str) -> None:
        """Drops the requests whose URL this regex is found in, until the run ends."""
        self._overrides.block(pattern)

    def unblock(self, pattern: str) -> None:
        """Takes back a `block` of the very same regex."""
        self._overrides.unblock(pattern)

    def close_and_drop_queue(self, reason: str) -> None:
        """Ends the run, and has the next one begin anew."""
        self._lifecycle.close(reason, drop_queue=True)

    # For handlers of `run_ending`

    @property
    def saw_whole_site(self) -> bool:
        return self._lifecycle.is_whole

    @property
    def tally(self) -> Tally:
        return self._verdict.tally

    @property
    def problems(self) -> list[Problem]:
        return self._verdict.problems

    def report(self, problem: Problem) -> None:
        """A problem that is failing fails the run."""
        self._verdict.report(problem)

    # Status

    @property
    def stopping(self) -> bool:
        """Whether someone is waiting for the run to close."""
        return self._lifecycle.stopping

    @property
    def pause_reason(self) -> str | None:
        return self._lifecycle.pause_reason

    @property
    def trouble(self) -> str | None:
        """Why the crawl is held, while its state cannot be written."""
        return self._coordinator.trouble or self.full_disk.trouble

    @property
    def in_flight(self) -> int:
        return self._loop.in_flight

    @property
    def transfers(self) -> int:
        return self._fetcher.transfers

    @property
    def limits(self) -> Limits:
        return self._limits

    def busy_hosts(self) -> Iterable[Host]:
        """Those that the run has requests for, queued or in flight."""
        return self._scheduler.busy_hosts()

    @property
    def is_committing(self) -> bool:
        return not self._committer.settled

    @property
    def waits_for_retry(self) -> bool:
        return self._committer.next_due is not None

    @property
    def uncommitted_items(self) -> int:
        return self._committer.uncommitted_items

    @property
    def start_requests_done(self) -> bool:
        return self._feeder.done

    @property
    def is_waiting(self) -> bool:
        """Whether something known keeps it from its next page: a host, a retry or the disk."""
        now = self._crawler.reactor.seconds()
        hosts = self._scheduler.busy_hosts()
        if self.trouble or any(host.opens_at > now or host.transfers for host in hosts):
            return True
        # In a fleet, the queue may be other nodes' work.
        return not self.in_flight and (
            self._committer.next_due is not None or self._crawler.settings.fleet
        )

    def describe(self) -> EngineStatus:
        now = self._crawler.reactor.seconds()
        hosts = islice(self._scheduler.busy_hosts(), _HOSTS_DESCRIBED)
        return EngineStatus(
            state=self._lifecycle.state,
            trouble=self.trouble,
            queued=len(self._queue),
            in_flight=self.in_flight,
            transfers=self._fetcher.transfers,
            uncommitted=self._committer.uncommitted_pages,
            start_requests_done=self.start_requests_done,
            delay=self._limits.delay,
            per_host=self._limits.per_host,
            concurrency=self._limits.concurrency,
            hosts={host.name: host.explain(now) for host in hosts},
        )
