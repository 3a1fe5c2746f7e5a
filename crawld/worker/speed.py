"""How fast a run goes, how long it has left, and the one thing that limits it."""

import random
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

from crawld import signals
from crawld.engine.component import Crawler
from crawld.http.request import Request
from crawld.util.clock import Alarm
from crawld.worker.limiter import limiter_now
from crawld.worker.protocol import Limiter, Speed

SAMPLE_SECONDS = 0.25  # on average; the gaps vary, so as not to keep step with a delay
LIMITER_SECONDS = 10.0
RATE_SECONDS = 60.0
SHORTEST_SECONDS = 2.0  # nothing is said of less
# A step costs under two microseconds to time, so this takes at most 0.2% of a run.
TIMED_STEPS_A_SECOND = 1000
# Those could miss a rare, long call, such as the flush of a batch. So after a sample has come
# this late, many more steps are timed for a while.
HELD_UP_SECONDS, CLOSE_WATCH_SECONDS, CLOSE_WATCH_STEPS = 0.5, 30.0, 50_000
LATENCIES_KEPT = 50

# A job that keeps to a pace has time to spare, so only code that takes nearly all of it is a cause.
_PACES = ("delay", "robots", "autothrottle", "job", "rest")
_NEARLY_ALL, _MOST_CPU, _HALF = 0.9, 0.7, 0.5
_FEWEST_PAGES = 3  # for a time left
# The queue counts as draining while this share of the pages done comes off its length.
_DRAINING = 0.8
_MAX_COUNTS = 4000


class _Count(NamedTuple):
    """A run's progress at one moment."""

    time: float
    pages: float
    items: float
    queued: int


class _Sample(NamedTuple):
    """What the run was waiting for, and totals in seconds of where its time had gone."""

    time: float
    limiter: Limiter | None
    cpu: float
    cpu_wait: float  # ready to run, while other processes had every core
    late: float  # by which samples came after their time
    observed: float  # by the stopwatch
    running: dict[str, float]  # by plug-in, within `observed`


def thread_seconds() -> tuple[float, float]:
    """For how long this thread has run, and for how long it has waited for a core."""
    with suppress(OSError, IndexError, ValueError):
        return time.thread_time(), int(
            Path("/proc/thread-self/schedstat").read_bytes().split()[1]
        ) / 1e9
    return time.thread_time(), 0


class SpeedMeter:
    """Samples a run while it crawls. `speed` is worked out from the latest samples."""

    def __init__(
        self, crawler: Crawler, cpu: Callable[[], tuple[float, float]] = thread_seconds
    ) -> None:
        self._crawler = crawler
        self._cpu = cpu
        self._alarm = Alarm(crawler.reactor, self._sample)
        self._random = random.Random(0)
        self._samples: deque[_Sample] = deque()
        self._counts: deque[_Count] = deque(maxlen=_MAX_COUNTS)
        self._latencies: deque[float] = deque(maxlen=LATENCIES_KEPT)
        self._awaited: dict[str, float] = {}  # by plug-in, at the last sample
        self._due = self._late = self._watches_until = 0.0
        for signal in (signals.spider_opened, signals.engine_resumed):
            crawler.signals.connect(self._begin, signal)
        for signal in (signals.engine_paused, signals.spider_closed):
            crawler.signals.connect(self._end, signal)
        crawler.signals.connect(self._note_latency, signals.request_left_downloader)

    @property
    def speed(self) -> Speed:
        if not self._samples or self._samples[-1].time - self._counts[0].time < SHORTEST_SECONDS:
            return Speed(limiter=self._rest())
        first, last = self._counts[0], self._count()
        rate = max(0, last.pages - first.pages) / (last.time - first.time)
        limiter = self._rest() or self._limiter()
        seconds = None if limiter and limiter.code == "rest" else self._seconds_left(last)
        return Speed(
            round(rate * 60, 2),
            round(median(self._latencies), 4) if self._latencies else None,
            None if seconds is None else round(seconds),
            limiter,
        )

    def _begin(self) -> None:
        self._end()
        self._due = self._crawler.reactor.seconds()
        self._sample()

    def _end(self) -> None:
        self._alarm.cancel()
        self._samples.clear()
        self._counts.clear()

    def _note_latency(self, request: Request) -> None:
        if (latency := request.meta.get("download_latency")) is not None:
            self._latencies.append(latency)

    def _sample(self) -> None:
        crawler, samples, stopwatch = self._crawler, self._samples, self._crawler.stopwatch
        if crawler.engine.state not in ("opening", "running"):
            self._end()
            return
        now, wait = crawler.reactor.seconds(), self._random.uniform(0.5, 1.5) * SAMPLE_SECONDS
        self._late += max(0, now - self._due)
        if now - self._due >= HELD_UP_SECONDS:
            self._watches_until = now + CLOSE_WATCH_SECONDS
        self._due = now + wait
        self._alarm.set(wait)
        latency = median(self._latencies) if self._latencies else 0
        limiter = limiter_now(crawler, latency, self._awaiting())
        running = {name: account.running for name, account in stopwatch.accounts.items()}
        samples.append(_Sample(now, limiter, *self._cpu(), self._late, stopwatch.observed, running))
        while len(samples) > 1 and samples[1].time <= now - LIMITER_SECONDS:
            samples.popleft()
        if not self._counts or now >= self._counts[-1].time + 1:
            is_watching = now < self._watches_until
            stopwatch.allow(CLOSE_WATCH_STEPS if is_watching else TIMED_STEPS_A_SECOND)
            self._keep(self._count())

    def _count(self) -> _Count:
        crawler = self._crawler
        pages, items = (crawler.stats.get_value(k, 0) for k in ("page_count", "item_scraped_count"))
        return _Count(crawler.reactor.seconds(), pages, items, crawler.run.queued)

    def _keep(self, count: _Count) -> None:
        """Under a long delay the rate is taken over longer, or it would mostly be 0."""
        host = next(iter(self._crawler.internals.busy_hosts()), None)
        oldest = count.time - max(RATE_SECONDS, 10 * host.delay if host else 0)
        self._counts.append(count)
        while len(self._counts) > 1 and self._counts[1].time <= oldest:
            self._counts.popleft()

    def _awaiting(self) -> str | None:
        """The plug-in that has kept the most pages waiting, since the last sample or now."""
        stopwatch, before = self._crawler.stopwatch, self._awaited
        self._awaited = {name: account.awaited for name, account in stopwatch.accounts.items()}
        if not self._samples or (observed := stopwatch.observed - self._samples[-1].observed) <= 0:
            last = self._samples[-1].limiter if self._samples else None
            return last.name if last and last.code == "plugin" else None
        pages = {
            name: max(account.waiting, (account.awaited - before.get(name, 0)) / observed)
            for name, account in stopwatch.accounts.items()
        }
        name = max(pages, key=pages.__getitem__, default=None)
        return name if name and pages[name] >= _HALF else None

    def _rest(self) -> Limiter | None:
        """A rest that stops the whole run is named at once, whatever came before it."""
        crawler, internals = self._crawler, self._crawler.internals
        soon = crawler.reactor.seconds() + SHORTEST_SECONDS
        first_end = min((host.rest_until for host in internals.busy_hosts()), default=0)
        if self._samples and not internals.in_flight and first_end > soon:
            return limiter_now(crawler, 0, None)
        return None

    def _limiter(self) -> Limiter | None:
        seen = [sample.limiter for sample in self._samples if sample.limiter]
        if seen and seen[-1].code != "rest":  # one that is over, as after `wake`, is no limit
            now, host = self._crawler.reactor.seconds(), self._crawler.internals.host
            over = {one for one in seen if one.code == "rest"}
            over = {one for one in over if one.name and host(one.name).rest_until <= now}
            seen = [one for one in seen if one not in over]
        usual = None
        if seen:
            code = Counter(one.code for one in seen).most_common(1)[0][0]
            usual = next(one for one in reversed(seen) if one.code == code)
        return self._busy(is_paced=bool(usual and usual.code in _PACES)) or usual

    def _busy(self, *, is_paced: bool) -> Limiter | None:
        """What keeps the process from waiting for anything, if something does."""
        first, last = self._samples[0], self._samples[-1]
        seconds, observed = last.time - first.time, last.observed - first.observed
        if seconds <= 0 or observed <= 0:
            return None
        cpu, cpu_wait = (last.cpu - first.cpu) / seconds, (last.cpu_wait - first.cpu_wait) / seconds
        shares = {k: (n - first.running.get(k, 0)) / observed for k, n in last.running.items()}
        in_plugins = sum(shares.values())
        is_cpu_bound = cpu + cpu_wait >= (_NEARLY_ALL if is_paced else _MOST_CPU)
        if in_plugins >= (_NEARLY_ALL if is_paced and not is_cpu_bound else _HALF):
            name = max(shares, key=shares.__getitem__)
            message = f"{name}: it runs or blocks for {min(1, shares[name]):.0%} of the time"
            return Limiter("plugin", name, message)
        if is_cpu_bound:
            message = f"the CPU: crawld uses {min(1, cpu):.0%} of a core, and a run can use one"
            if cpu_wait > cpu / 2:
                message = f"the CPU: the machine is busy, and gives it {cpu:.0%} of a core"
            return Limiter("cpu", None, message)
        if (last.late - first.late) / seconds >= _MOST_CPU:
            message = "code that blocks, such as its start requests or a plug-in's timer"
            return Limiter("plugin", None, message)
        return None

    def _seconds_left(self, now: _Count) -> float | None:
        """Until the queue is empty or a limit is reached, whichever can be known and is first."""
        crawler, first, middle = (
            self._crawler,
            self._counts[0],
            self._counts[len(self._counts) // 2],
        )
        limits, estimates = crawler.settings.limits, []
        # By the later half alone, since a run's first pages fill its queue.
        pages, drained = now.pages - middle.pages, middle.queued - now.queued
        is_draining = pages >= _FEWEST_PAGES and drained >= _DRAINING * pages
        if is_draining and crawler.internals.start_requests_done:
            estimates.append(now.queued / drained * (now.time - middle.time))
        for limit, before, done in (
            (limits.pages, first.pages, now.pages),
            (limits.items, first.items, now.items),
        ):
            if limit and done - before >= _FEWEST_PAGES:
                estimates.append((limit - done) / (done - before) * (now.time - first.time))
        if limits.time:
            estimates.append(limits.time - crawler.stats.get_value("elapsed_time_seconds", 0))
        return max(0, min(estimates)) if estimates else None
