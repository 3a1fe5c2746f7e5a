"""What the jobs of one process share."""

from crawld.engine.time_slicer import TimeSlicer
from crawld.hosts.leases import HostLeases
from crawld.hosts.state import Politeness
from crawld.util.clock import Reactor


class Runtime:
    """A process's reactor, its time slices, and what it knows of hosts.

    With `is_shared`, it runs one job, and `leases` can be connected to a daemon's host broker.
    """

    def __init__(self, reactor: Reactor, *, is_shared: bool = False) -> None:
        self.reactor = reactor
        self.politeness = Politeness(reactor)
        self.time_slicer = TimeSlicer(reactor)
        self.leases = HostLeases(reactor, self.politeness) if is_shared else None
