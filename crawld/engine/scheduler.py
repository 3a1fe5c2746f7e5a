"""The front of the on-disk queue: which request goes next, and when. There is no I/O here."""

from collections.abc import Callable, Iterator
from functools import partial
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import NamedTuple

from crawld.hosts.state import Claim, Host, Limits, Politeness
from crawld.store.interface import LONGEST_WAIT
from crawld.store.records import Queued

MAX_LANES = 10_000
BUFFERED_REQUESTS = 8192
MAX_LANE_DEPTH = 256
# An empty lane is kept this long, so that its job's limits hold between one page and the next.
IDLE_LANE_SECONDS = 30.0


def _rank(row: Queued) -> tuple[int, int]:
    return row.priority, -row.id


class Lane:
    """One host's share of the queue."""

    def __init__(self, host: Host, limits: Limits, wake: Callable[["Lane"], None]) -> None:
        self.host = host
        self.claim = Claim(limits, partial(wake, self))
        self.buffer: list[Queued] = []  # the best of its requests, the very best last
        self.lent: set[int] = set()  # buffered, in flight or awaiting their commit
        self.has_more = True  # on disk
        self.outranked = False  # something on disk goes before something in the buffer
        self.expecting = 0  # commits that are bringing such a request
        self.ticket = 0  # of its one valid entry in a heap
        self.in_ready = False


class Want(NamedTuple):
    """The arguments for `Store.take`."""

    hosts: list[str]
    limit: int
    skip: list[int]


class Scheduler:
    """Within a host: priority, then first in, first out. Hosts of equal priority take turns.

    A request that has waited for its time may find later ones of its priority already buffered.
    """

    def __init__(self, politeness: Politeness, limits: Limits, wake: Callable[[], None]) -> None:
        self._politeness = politeness
        self._limits = limits
        self._wake = wake
        self._lanes: dict[str, Lane] = {}
        self._ready: list[tuple[int, int, Lane]] = []
        self._timed: list[tuple[float, int, Lane]] = []
        self._tickets = count(1)
        self._hungry: dict[Lane, None] = {}  # lanes to refill; ordered, so runs are repeatable
        self._idle_since: dict[Lane, float] = {}
        self._expecting: set[Lane] = set()
        self._leaving: set[str] = set()  # hosts that are being handed over to another node
        self._more_hosts = True
        self.buffered = 0

    def next(self, now: float) -> tuple[Queued, Host] | None:
        """A request that may go now, with a transfer slot reserved at its host."""
        while self._timed and self._timed[0][0] <= now:
            _, ticket, lane = heappop(self._timed)
            if ticket == lane.ticket:
                self._offer(lane)
        while self._ready:
            _, ticket, lane = heappop(self._ready)
            if ticket != lane.ticket:
                continue
            lane.in_ready = False
            if not lane.buffer or lane.outranked or lane.expecting:
                continue
            if wait := lane.host.wait_to_reserve(lane.claim, now):
                if wait < inf:
                    lane.ticket = next(self._tickets)
                    heappush(self._timed, (now + wait, lane.ticket, lane))
                continue
            lane.host.reserve(lane.claim, now)
            row = lane.buffer.pop()
            self.buffered -= 1
            if lane.has_more and len(lane.buffer) <= self._depth // 2:
                self._hungry[lane] = None
            self._offer(lane)
            return row, lane.host
        return None

    @property
    def next_time(self) -> float | None:
        """When `next` may have something that it has not now, unless it is woken first."""
        return self._timed[0][0] if self._timed else None

    def put_back(self, row: Queued) -> None:
        lane = self._lanes[row.host]
        if row.host in self._leaving:
            lane.lent.discard(row.id)
            self._note_if_idle(lane, lane.host.last_start)
        else:
            self._fill(lane, sorted([*lane.buffer, row], key=_rank))

    def expect(self, host: str, priority: int) -> bool:
        """Holds a lane, if this uncommitted request should go before its next one."""
        lane = self._lanes.get(host)
        if not lane or not lane.buffer or priority <= lane.buffer[-1].priority:
            return False
        if lane not in self._expecting:
            self._expecting.add(lane)
            lane.expecting += 1
        return True

    def take_held_lanes(self) -> set[Lane]:
        """The lanes that wait for the commit that is now beginning."""
        lanes, self._expecting = self._expecting, set()
        return lanes

    def committed(
        self, finished: list[Queued], ready: dict[str, int], held: set[Lane], now: float
    ) -> None:
        for row in finished:
            lane = self._lanes[row.host]
            lane.lent.discard(row.id)
            self._note_if_idle(lane, now)
        for name, priority in ready.items():
            if name not in self._lanes:
                self._more_hosts = True
                continue
            lane = self._lanes[name]
            self._idle_since.pop(lane, None)
            lane.has_more = True
            lane.outranked |= bool(lane.buffer) and priority > lane.buffer[0].priority
            if lane.outranked or len(lane.buffer) <= self._depth // 2:
                self._hungry[lane] = None
        for lane in held:
            lane.expecting -= 1
            self._offer(lane)

    def release_idle(self, now: float) -> list[str]:
        """Closes the lanes that have long been empty, or that stand in another host's way."""
        crowded = self._more_hosts and len(self._lanes) >= MAX_LANES
        released = []
        for lane, since in self._idle_since.items():
            if not crowded and now - since < IDLE_LANE_SECONDS:
                break
            released.append(lane)
        for lane in released:
            del self._idle_since[lane], self._lanes[lane.host.name]
            lane.host.leave(lane.claim)
        return [lane.host.name for lane in released]

    def hand_over(self, hosts: list[str], *, done: list[str]) -> None:
        """Starts no more requests of `hosts`, which go to other nodes, as `done` have gone."""
        self._leaving.difference_update(done)
        for name in set(hosts) - self._leaving:
            self._leaving.add(name)
            if lane := self._lanes.get(name):
                lane.lent.difference_update(row.id for row in lane.buffer)
                self._fill(lane, [])
                # The load that this asks for will bring nothing, and leave the lane idle.
                lane.has_more = True
                self._idle_since.pop(lane, None)
                self._hungry[lane] = None

    def ready_to_hand_over(self) -> list[str]:
        """Those of them whose last page is committed."""
        lanes = self._lanes
        return [name for name in self._leaving if name not in lanes or not lanes[name].lent]

    @property
    def wants_loading(self) -> bool:
        return bool(self._hungry) or (self._more_hosts and len(self._lanes) < MAX_LANES)

    def wanted_hosts(self) -> tuple[int, list[str]] | None:
        """How many more hosts it has room for, and which it has."""
        room = MAX_LANES - len(self._lanes)
        return (room, list(self._lanes)) if self._more_hosts and room > 0 else None

    def add_hosts(self, rests: dict[str, float], asked_for: int, now: float) -> None:
        self._more_hosts = len(rests) == asked_for
        for name, until in rests.items():
            host = self._politeness.host(name)
            host.rest(min(until, now + LONGEST_WAIT), "asked for before a restart")
            lane = self._lanes[name] = Lane(host, self._limits, self._woken)
            host.join(lane.claim)
            self._hungry[lane] = None

    def wanted_requests(self) -> Want | None:
        if not self._hungry:
            return None
        names = [lane.host.name for lane in self._hungry]
        return Want(names, self._depth, [id for lane in self._hungry for id in lane.lent])

    def add_requests(self, want: Want, rows: list[Queued], now: float) -> None:
        loaded: dict[str, list[Queued]] = {name: [] for name in want.hosts}
        for row in rows:
            if row.host not in self._leaving:
                loaded[row.host].append(row)
        for name, new in loaded.items():
            lane = self._lanes[name]
            self._hungry.pop(lane, None)
            lane.has_more, lane.outranked = len(new) == want.limit, False
            lane.lent.update(row.id for row in new)
            merged = sorted(lane.buffer + new, key=_rank)
            # What ranks below the last row of a full load may be outranked by rows still on disk.
            surplus = merged.index(min(new, key=_rank)) if lane.has_more else 0
            if surplus := max(surplus, len(merged) - 2 * want.limit):
                lane.lent.difference_update(row.id for row in merged[:surplus])
                lane.has_more = True
            self._fill(lane, merged[surplus:])
            self._note_if_idle(lane, now)

    @property
    def exhausted(self) -> bool:
        """Nothing is ready, here or on disk."""
        return not (self.buffered or self._hungry or self._more_hosts)

    @property
    def needs_room(self) -> bool:
        """Hosts wait on disk while empty lanes could make way for them."""
        return self._more_hosts and len(self._lanes) >= MAX_LANES and bool(self._idle_since)

    def busy_hosts(self) -> Iterator[Host]:
        return (lane.host for lane in self._lanes.values() if lane.lent)

    def set_paused(self, paused: bool) -> None:
        self._politeness.set_paused(self._limits, paused)

    def limits_changed(self) -> None:
        for lane in self._lanes.values():
            lane.host.reconsider()

    def close(self) -> None:
        lanes, self._lanes = self._lanes, {}
        self._idle_since.clear()
        for lane in lanes.values():
            lane.host.leave(lane.claim)

    @property
    def _depth(self) -> int:
        return min(max(2, BUFFERED_REQUESTS // len(self._lanes)), MAX_LANE_DEPTH)

    def _fill(self, lane: Lane, rows: list[Queued]) -> None:
        self.buffered += len(rows) - len(lane.buffer)
        if lane.buffer and rows and lane.buffer[-1].priority != rows[-1].priority:
            lane.in_ready = False  # its place in the heap is out of date
        lane.buffer = rows
        self._offer(lane)

    def _offer(self, lane: Lane) -> None:
        if lane.buffer and not lane.in_ready:
            lane.in_ready, lane.ticket = True, next(self._tickets)
            heappush(self._ready, (-lane.buffer[-1].priority, lane.ticket, lane))

    def _woken(self, lane: Lane) -> None:
        self._offer(lane)
        self._wake()

    def _note_if_idle(self, lane: Lane, now: float) -> None:
        if not lane.lent and not lane.has_more:
            self._idle_since.setdefault(lane, now)
