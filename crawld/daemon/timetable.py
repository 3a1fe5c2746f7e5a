"""When a scheduled job is due. Times are by the calendar, and are compared afresh at each look,
so a clock that jumps or a machine that sleeps cannot strand a timer."""

from collections.abc import Callable

# A tick that is noticed within this time counts as punctual, so that intervals do not drift.
_PUNCTUAL = 5


class Timetable:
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
