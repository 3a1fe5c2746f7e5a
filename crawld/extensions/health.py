"""Keeps a run's `health` and `problems` in its stats: live while it runs, then its verdict."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from crawld.engine.baseline import Baseline
from crawld.extensions.base import Extension
from crawld.extensions.diagnosis import Diagnosis
from crawld.extensions.growth import growing_pattern
from crawld.problems import Problem, as_report, crashed, outputs_behind
from crawld.util.clock import Alarm, iso_time, wall_time

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

_LOOK_SECONDS = 2.0
_SHORTEST_REST = 1.5  # one of a second is over before anyone could read of it
STALLED_SECONDS = 300.0
_ENDLESS_TICKS = 3
_ENDLESS_TIMES, _LEAST_USUAL_PAGES = 10, 20
_URLS_SAMPLED = 200


class Health(Extension):
    """See docs/health.md."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._job = crawler.settings
        self._alarm = Alarm(crawler.reactor, self._look)
        self._progress: object = None
        self._progress_at = 0.0
        self._endless: Problem | None = None
        self._pattern: str | None = None
        self._is_judged = self._has_fill_in_doubt = False

    @property
    def is_endless(self) -> bool:
        return self._endless is not None

    def spider_opened(self) -> None:
        self._look()

    def live_problems(self) -> list[Problem]:
        """Those of the moment, apart from outputs."""
        found = [
            *self._resting(),
            *self._stalled(),
            *filter(None, [self._endless]),
            *self._crashed(),
        ]
        return [problem for problem in found if problem.code not in self._job.health.ignore]

    def _look(self) -> None:
        engine = self.crawler.engine
        if engine.state in ("closing", "closed"):
            return
        self._alarm.set(_LOOK_SECONDS)
        count = self.stats.get_value
        progress = (count("downloader/response_count"), count("request_failed_count"))
        if progress != self._progress or engine.paused or self.crawler.internals.is_waiting:
            self._progress, self._progress_at = progress, self.crawler.reactor.seconds()
        self._look_for_endless()
        self._publish(self.live_problems())

    def _publish(self, problems: list[Problem]) -> None:
        if "output_behind" not in self._job.health.ignore:
            problems = [*problems, *outputs_behind(self.stats.get_value("outputs/problems", {}))]
        for key, value in as_report(problems).items():
            self.stats.set_value(key, value)

    def _resting(self) -> Iterator[Problem]:
        reactor = self.crawler.reactor
        now = reactor.seconds()
        if hosts := self.crawler.internals.resting_hosts(now + _SHORTEST_REST):
            host = max(hosts, key=lambda host: host.rest_until)
            until = iso_time(wall_time(reactor) + host.rest_until - now)[:19].replace("T", " ")
            others = f", and for {len(hosts) - 1:,} more" * (len(hosts) > 1)
            yield Problem(
                "host_resting",
                f"waiting for {host.name} until {until} UTC ({host.rest_reason}){others}. Its "
                "queue is kept, and the job goes on by itself",
            )

    def _crashed(self) -> Iterator[Problem]:
        if note := self.crawler.run.notes.get("crashed"):
            yield crashed(self._job.name, *note)

    def _stalled(self) -> Iterator[Problem]:
        engine, still = self.crawler.engine, self.crawler.reactor.seconds() - self._progress_at
        if engine.state == "running" and still > STALLED_SECONDS + self._job.http.timeout:
            since = iso_time(wall_time(self.crawler.reactor) - still)[:16].replace("T", " ")
            in_flight = self.crawler.internals.in_flight
            yield Problem(
                "stalled",
                f"no page has ended since {since} UTC, with {in_flight:,} in flight and "
                f"{len(engine.scheduler):,} queued. A callback, a plug-in or the start requests "
                f'may be waiting for ever: look at est("{self._job.name}") in the console, or stop '
                "and start the job",
            )

    def _look_for_endless(self) -> None:
        if "endless" in self._job.health.ignore or not (why := self._why_endless()):
            return
        engine = self.crawler.engine
        if engine.state == "running" and len(engine.scheduler) + self.crawler.internals.in_flight:
            self.crawler.internals.spawn(self._find_pattern())
        advice = "Give it [limits] or [scope] deny, or a slower schedule"
        if self._pattern:
            block = f"block(\"{self._job.name}\", r'{self._pattern}')"
            advice = f"Its queue is mostly of one pattern: {block} in the console drops that"
        self._endless = Problem("endless", f"{why}. {advice}")

    async def _find_pattern(self) -> None:
        requests = await self.crawler.engine.scheduler.peek(_URLS_SAMPLED)
        self._pattern = (
            growing_pattern(self._job.secrets.mask_data([one.url for one in requests]))
            or self._pattern
        )

    def _why_endless(self) -> str | None:
        job, run, baseline = self._job, self.crawler.run, Baseline.of(self.crawler.run)
        pages = self.stats.get_value("page_count", 0)
        if baseline.pages and pages > _ENDLESS_TIMES * max(baseline.pages, _LEAST_USUAL_PAGES):
            return f"the run has fetched {pages:,} pages, and the site had {baseline.pages:,}"
        seconds = self.stats.get_value("elapsed_time_seconds", 0)
        if job.schedule is None or seconds < 2 * baseline.seconds:
            return None
        tick = run.started
        for _ in range(_ENDLESS_TICKS):
            if (tick := job.schedule.next_after(tick, job.timezone)) > run.started + seconds:
                return None
        return f"the run has outlasted {_ENDLESS_TICKS} ticks of its schedule, with {pages:,} pages"

    def run_ending(self) -> None:
        crawler, internals, run = self.crawler, self.crawler.internals, self.crawler.run
        tally, baseline = internals.tally, Baseline.of(run)
        whole = internals.saw_whole_site
        diagnosis = Diagnosis(self._job, run, self.stats.get_stats(), tally, baseline, whole)
        self._is_judged = True
        for name in ("listed", "owed", "doubtful"):
            if count := getattr(tally, name):
                self.stats.set_value(f"pages/{name}", count)
        for problem in self._crashed():
            internals.report(problem)
        if run.error:
            return
        # A spider that keeps its own record of what it has seen gives only what is new.
        skipped = ("no_items", "fewer_items") if crawler.spider.state else ()
        for problem in diagnosis.problems():
            if problem.code not in skipped:
                internals.report(problem)
        seconds = self.stats.get_value("elapsed_time_seconds", 0)
        run.notes["figures"] = baseline.after(run, tally, seconds, whole=whole)
        self._has_fill_in_doubt = any(not is_sure for *_, is_sure in diagnosis.falling_fields())

    def engine_stopped(self) -> None:
        self._alarm.cancel()
        run = self.crawler.run
        if not self._is_judged:
            self._publish([])
            return
        problems = self.crawler.internals.problems
        self._publish(problems)
        run.kept["problems"] = [list(problem) for problem in problems]
        for problem in problems:
            if not problem.is_failing:  # the cause of a failure is logged with the run's end
                self.crawler.log.info("Health: %s: %s", problem.code, problem.message)
        if not (run.error or run.overrides) and (figures := run.notes.get("figures")):
            # A few items a day add up to a sample only if the baseline waits for them.
            earlier = run.kept.get("baseline", {}) if self._has_fill_in_doubt else {}
            waits = {
                key: earlier[key] for key in ("fills", "fills_run", "steady") if key in earlier
            }
            run.kept["baseline"] = figures | waits
