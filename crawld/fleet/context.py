"""What the parts of a fleet job's engine work with, beyond the usual."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from crawld.engine.context import Context
from crawld.fleet.node import Node, NodeIdentity
from crawld.fleet.postgres.store import PostgresStore
from crawld.fleet.sharing import FleetUpdate, Gauge, NodeReport
from crawld.fleet.store_thread import RetryingStoreThread
from crawld.stats import Stats
from crawld.store.records import Run
from crawld.util.waiting import Condition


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


@dataclass
class FleetContext(Context):
    stats: FleetStats
    store: PostgresStore
    start_thread: Callable[[], RetryingStoreThread]
    identity: NodeIdentity = field(kw_only=True)

    report: NodeReport = field(default_factory=NodeReport, init=False)  # for the next commit
    news: FleetUpdate = field(
        default_factory=lambda: FleetUpdate(Run(0, 0)), init=False
    )  # from the last
    listeners: list[Callable[[], None]] = field(default_factory=list, init=False)  # to the news
    heard: Condition = field(default_factory=Condition, init=False)
    thread: RetryingStoreThread = field(init=False)
    node: Node = field(init=False)
