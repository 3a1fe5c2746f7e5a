"""A scheduler that can hand a host's queue over to another node."""

from collections.abc import Callable

from crawld.engine.scheduler import Scheduler, Want
from crawld.hosts.state import Limits, Politeness
from crawld.store.records import Queued


class FleetScheduler(Scheduler):
    def __init__(self, politeness: Politeness, limits: Limits, wake: Callable[[], None]) -> None:
        super().__init__(politeness, limits, wake)
        self._leaving: set[str] = set()

    def give_up(self, names: list[str]) -> None:
        """Starts no more of these hosts' requests."""
        for name in set(names) - self._leaving:
            self._leaving.add(name)
            if lane := self._lanes.get(name):
                lane.lent.difference_update(row.id for row in lane.buffer)
                self._fill(lane, [])
                # The load that this asks for will bring nothing, and leave the lane idle.
                lane.has_more = True
                self._idle_since.pop(lane, None)
                self._hungry[lane] = None

    def given_up(self) -> list[str]:
        """Those of them whose last page is committed."""
        lanes = self._lanes
        return [name for name in self._leaving if name not in lanes or not lanes[name].lent]

    def handed_over(self, names: list[str]) -> None:
        self._leaving.difference_update(names)

    def put_back(self, row: Queued) -> None:
        if row.host in self._leaving:
            lane = self._lanes[row.host]
            lane.lent.discard(row.id)
            self._note_if_idle(lane, lane.host.last_start)
        else:
            super().put_back(row)

    def add_requests(self, want: Want, rows: list[Queued], now: float) -> None:
        kept = [row for row in rows if row.host not in self._leaving]
        super().add_requests(want, kept, now)
