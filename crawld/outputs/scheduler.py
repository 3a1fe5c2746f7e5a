"""When one output is fed while its job runs: soon after new items, and again after trouble."""

from collections.abc import Callable
from math import inf

from twisted.internet.defer import Deferred

from crawld.outputs.feed import Feed
from crawld.outputs.runs import RunState
from crawld.outputs.sinks.base import Busy, OutputError, RunSink, explain
from crawld.problems import CATCHING_UP
from crawld.util.clock import Alarm, Reactor

GATHER_SECONDS = 1.0
FIRST_RETRY_SECONDS = 0.5
LONGEST_RETRY_SECONDS = 60.0
# How long a run that is ending waits for an output that is in trouble.
TROUBLE_SECONDS = 2.0
BEHIND = CATCHING_UP


class OutputScheduler:
    """Starts the rounds of one feed, one at a time, and knows why the last one failed."""

    def __init__(
        self, feed: Feed, run: RunState, reactor: Reactor, changed: Callable[[], None]
    ) -> None:
        sink = feed.sink
        self.feed = feed
        self.is_command = sink.output.format == "command"
        # Whether it takes items as they come, and not only once their run has ended.
        self.is_continuous = not (sink.output.waits_for_pass or isinstance(sink, RunSink))
        self._run = run
        self._closing_seconds = sink.closing_seconds
        self._reactor = reactor
        self._changed = changed
        self._alarm = Alarm(reactor, self._start_round)
        self._busy = self._wanted = self._final = self._closed = False
        self._retry_seconds = 0.0  # 0 unless the last round failed
        self._not_before = 0.0  # as the receiver has asked
        self.problem: str | None = None
        self.deadline = inf  # once finishing: when to stop waiting, unless a batch arrives

    @property
    def done(self) -> bool:
        return not (self._busy or self._wanted)

    def wake(self, seconds: float = GATHER_SECONDS) -> None:
        """There may be something new to deliver."""
        if self.done:
            self._alarm.set(seconds)
        self._wanted = True

    def finish(self, run: RunState) -> None:
        """The run is closing, in this state."""
        self._run, now = run, self._reactor.seconds()
        self._final = self._wanted = True
        self.deadline = now + (TROUBLE_SECONDS if self.problem else self._closing_seconds)
        if not self._busy:
            self._alarm.set(max(0, self._not_before - now))

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.problem = self.problem or (None if self.done else BEHIND)
            self._alarm.cancel()
            await self.feed.close()

    def _start_round(self) -> None:
        if not self._closed:
            self._busy, self._wanted = True, False
            Deferred.fromCoroutine(self._round())

    async def _round(self) -> None:
        trouble = None
        try:
            await self.feed.catch_up(self._run, self._progressed, live=True, final=self._final)
        except Exception as error:
            trouble = error
        if self._closed:
            return
        self._busy = False
        if trouble:
            self._retry(trouble)
        else:
            self.problem, self._retry_seconds = None, 0
            if self._wanted:
                self._alarm.set(0 if self._final else GATHER_SECONDS)
        self._changed()

    def _progressed(self) -> None:
        if not self._closed:
            self.problem, self._retry_seconds = None, 0
            if self._final:
                self.deadline = self._reactor.seconds() + self._closing_seconds
            self._changed()

    def _retry(self, error: Exception) -> None:
        now = self._reactor.seconds()
        self._wanted = True
        if isinstance(error, Busy):
            self._alarm.set(FIRST_RETRY_SECONDS)
            return
        self.problem = explain(error)
        asked = error.wait if isinstance(error, OutputError) else 0
        doubled = min(2 * self._retry_seconds, LONGEST_RETRY_SECONDS)
        self._retry_seconds = doubled or FIRST_RETRY_SECONDS
        self._not_before = now + asked
        wait = max(asked, self._retry_seconds)
        self._alarm.set(wait)
        if self._final:
            self.deadline = min(self.deadline, now + TROUBLE_SECONDS)
            if now + wait >= self.deadline:
                self.deadline = now
