"""What an operator changes in a run while it is open."""

import re
from collections.abc import Callable, Mapping

from crawld.engine.coordinator import Coordinator
from crawld.exceptions import CrawldError
from crawld.hosts.state import Limits

MAX_BLOCKS = 1000


class Overrides:
    """Tuned limits and blocked URLs. They are kept in the run's notes, so they end with the run."""

    def __init__(
        self, coordinator: Coordinator, limits: Limits, changed: Callable[[], None]
    ) -> None:
        self._coordinator = coordinator
        self._limits = limits
        self._changed = changed
        self._tuned: dict[str, float] = {}
        self.blocked: list[re.Pattern[str]] = []
        coordinator.listeners.append(self._follow_other_nodes)

    def tune(self, changes: Mapping[str, float]) -> None:
        for name, value in changes.items():
            kinds, least = ((int, float), 0) if name == "delay" else ((int,), 1)
            if not isinstance(value, kinds) or not least <= value <= 100_000:
                raise CrawldError(f"{name} must be a number from {least} to 100,000, not {value!r}")
        self._apply({**self._tuned, **changes}, self._patterns)

    def block(self, pattern: str) -> None:
        if len(self.blocked) >= MAX_BLOCKS:
            raise CrawldError(f"a run can block at most {MAX_BLOCKS:,} patterns")
        try:
            self.blocked.append(re.compile(pattern))
        except re.error as error:
            raise CrawldError(f"{pattern!r} is not a regex: {error}") from None
        self._apply(self._tuned, self._patterns)

    def unblock(self, pattern: str) -> None:
        if pattern not in self._patterns:
            blocked = ", ".join(self._patterns[:10]) or "nothing"
            raise CrawldError(f"{pattern} is not blocked; the run blocks {blocked}")
        self._apply(self._tuned, [other for other in self._patterns if other != pattern])

    def restore(self) -> None:
        """Adds those of the run that has just been opened to any that were given before."""
        tuned, patterns = self._noted
        self._apply(tuned | self._tuned, self._patterns + patterns)

    def _follow_other_nodes(self) -> None:
        if self._noted != (self._tuned, self._patterns):
            self._apply(*self._noted)

    @property
    def _patterns(self) -> list[str]:
        return [regex.pattern for regex in self.blocked]

    @property
    def _noted(self) -> tuple[dict[str, float], list[str]]:
        notes = self._coordinator.run.notes
        return notes.get("tuned", {}), notes.get("blocked", [])

    def _apply(self, tuned: dict[str, float], patterns: list[str]) -> None:
        self._tuned = dict(tuned)
        if patterns != self._patterns:
            self.blocked = list(map(re.compile, patterns))
        for name, value in tuned.items():
            setattr(self._limits, name, value)
        self._coordinator.run.notes.update({"tuned": dict(tuned), "blocked": patterns})
        self._changed()
