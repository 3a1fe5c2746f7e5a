"""What the jobs of one process share."""

from crawld.engine.time_slicer import TimeSlicer
from crawld.hosts.state import Politeness
from crawld.util.clock import Reactor


class Runtime:
    def __init__(self, reactor: Reactor) -> None:
        self.reactor = reactor
        self.politeness = Politeness(reactor)
        self.time_slicer = TimeSlicer(reactor)
