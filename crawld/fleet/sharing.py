"""What the nodes of a run tell each other, and how their changes are merged. There is no I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from crawld.exceptions import StoreUnavailable
from crawld.stats import Stats
from crawld.store.records import Run

# How a stat that is not a counter is combined.
Gauge: TypeAlias = Literal["set", "max", "min"]

_SILENT = "this node was silent for longer than its lease, and others took its work"


class LeaseLost(StoreUnavailable):
    """The node can commit nothing of what it has in hand, and has to join the run anew."""

    def __init__(self, cause: str = _SILENT) -> None:
        super().__init__(cause)


class Closing(NamedTuple):
    """That the run is to end, on every node."""

    cancelled: bool
    reason: str
    error: str | None


@dataclass(slots=True)
class NodeReport:
    """What a node says with each commit."""

    gauges: dict[str, Gauge] = field(default_factory=dict)
    closing: Closing | None = None
    drained: bool = False  # it will commit no more pages


@dataclass(slots=True)
class FleetUpdate:
    """What a node hears back from each commit."""

    run: Run  # the whole fleet's
    is_leader: bool = False  # it is the one to draw start requests and to end the run
    closing: Closing | None = None
    all_drained: bool = False
    has_work: bool = True  # some request is ready or in flight, on some node


class FleetStats(Stats):
    """Notes which stats are set rather than counted, since only counts can be added up."""

    def __init__(self) -> None:
        super().__init__()
        self.gauges: dict[str, Gauge] = {"elapsed_time_seconds": "max", "memusage/startup": "max"}

    def set_value(self, key: str, value: Any, spider: object = None) -> None:
        self.gauges.setdefault(key, "set")
        super().set_value(key, value)

    def max_value(self, key: str, value: Any, spider: object = None) -> None:
        self.gauges[key] = "max"
        super().max_value(key, value)

    def min_value(self, key: str, value: Any, spider: object = None) -> None:
        self.gauges[key] = "min"
        super().min_value(key, value)

    def inc_value(
        self, key: str, count: float = 1, start: float = 0, spider: object = None
    ) -> None:
        self.gauges.pop(key, None)
        super().inc_value(key, count, start)


def merge_closings(first: Closing | None, second: Closing | None) -> Closing | None:
    """The first stands, unless only the second cancels the run."""
    if not first or not second:
        return first or second
    chosen = second if second.cancelled > first.cancelled else first
    return chosen._replace(error=first.error or second.error)


def carry_over(target: Any, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    """Makes in the dict `target`, at any depth, the changes that lead from `before` to `after`."""
    for key in before.keys() - after.keys():
        target.pop(key, None)
    for key, value in after.items():
        if key in before and before[key] == value:
            continue
        if isinstance(value, dict) and isinstance(target.get(key), dict):
            earlier = before.get(key)
            carry_over(target[key], earlier if isinstance(earlier, dict) else {}, value)
        else:
            target[key] = value


def add_stats(
    totals: dict[str, Any],
    before: Mapping[str, Any],
    after: Mapping[str, Any],
    gauges: Mapping[str, Gauge],
) -> None:
    """Adds to the fleet's totals what a node has counted or set."""
    for key in before.keys() | after.keys():
        old, new, total = before.get(key, 0), after.get(key, 0), totals.get(key, 0)
        if key in before and old == new:
            continue
        numbers = is_number(old) and is_number(new) and is_number(total)
        if numbers and key not in gauges:
            totals[key] = total + new - old
        elif key not in after:
            totals.pop(key, None)
        elif numbers and key in totals and gauges[key] != "set":
            totals[key] = max(total, new) if gauges[key] == "max" else min(total, new)
        else:
            totals[key] = new


def counters(stats: Mapping[str, Any], gauges: Mapping[str, Gauge]) -> dict[str, Any]:
    return {key: value for key, value in stats.items() if is_number(value) and key not in gauges}


def is_number(value: object) -> bool:
    return type(value) in (int, float)
