"""When a job is due: by its schedule, or for another try of its failed pages.

Times are by the calendar, and are compared afresh at each look, so a clock that jumps or a machine
that sleeps cannot strand a timer.
"""

from collections.abc import Callable

from crawld.problems import report_of
from crawld.store.passes import retries_in_a_row
from crawld.store.records import Run

# A tick that is noticed within this time counts as punctual, so that intervals do not drift.
_PUNCTUAL = 5
# After a run with no schedule, and after each of its retries. The last comes once its failed pages
# are owed a try again.
PAUSES = (30.0, 600.0, 3 * 3600.0, 25 * 3600.0)


class Timetable:
    """The last tick of a schedule, and the next."""

    def __init__(self, next_after: Callable[[float], float], last_tick: float) -> None:
        self.next_after = next_after
        self._count_from(last_tick)
        self._last_look = float("inf")

    def is_due(self, now: float) -> bool:
        """True once, however many ticks have passed since the last."""
        went_back, self._last_look = now < self._last_look, now
        if now >= self.next_tick:
            punctual = now < min(self.next_tick + _PUNCTUAL, self.next_after(self.next_tick))
            self._count_from(self.next_tick if punctual else now)
            return True
        # A small step back must not repeat the last tick; a large one must not hold up the rest.
        if went_back and self.next_after(now) < self.last_tick:
            self._count_from(now)
        return False

    def _count_from(self, tick: float) -> None:
        self.last_tick = tick
        self.next_tick = self.next_after(tick)


def retry_time(run: Run | None) -> float | None:
    """By the calendar; None if another run would be of no use, or there have been enough."""
    if run is None or run.ended is None or run.status == "cancelled":
        return None
    stats, retries = run.stats, retries_in_a_row(run)
    # What a limit or the spider has left in the queue is for the operator to go on with.
    if retries >= len(PAUSES) or (run.queued and not stats.get("scheduler/put_off")):
        return None
    # An output that is behind casts no doubt on the pages, and crawling again would not mend it.
    codes = {problem["code"] for problem in report_of(stats, run.error)["problems"]}
    is_in_doubt = stats.get("pages/doubtful") and codes - {"output_behind"}
    if stats.get("pages/owed") or run.queued or is_in_doubt:
        return run.ended + PAUSES[retries]
    return None
