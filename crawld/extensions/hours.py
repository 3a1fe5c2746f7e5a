"""Holds a run that no daemon manages to its job's `hours`. A daemon does that for its own."""

from crawld.config.hours import Hours
from crawld.engine.component import Crawler
from crawld.extensions.base import Extension
from crawld.util.clock import Alarm, wall_time

# It looks at the calendar this often, so a clock that jumps or a machine that sleeps is noticed.
_LOOK_SECONDS = 0.5


class KeepHours(Extension):
    """Pauses the run outside its hours. A pause that it has not asked for is left alone."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._hours = Hours(crawler.settings.hours, crawler.settings.timezone)
        self._alarm = Alarm(crawler.reactor, self._look)
        self._reason: str | None = None

    def engine_started(self) -> None:
        if self.crawler.settings.hours:
            self._look()

    def _look(self) -> None:
        crawler = self.crawler
        if crawler.engine.state in ("closing", "closed"):
            return
        self._alarm.set(_LOOK_SECONDS)
        opens = self._hours.closed_until(wall_time(crawler.reactor))
        paused_for = crawler.internals.pause_reason
        if opens and paused_for is None:
            self._reason = self._hours.explain(opens)
            crawler.log.warning("Waiting: the job is %s", self._reason)
            crawler.engine.pause(self._reason)
        elif not opens and paused_for is not None and paused_for == self._reason:
            crawler.engine.unpause()

    def engine_stopped(self) -> None:
        self._alarm.cancel()
