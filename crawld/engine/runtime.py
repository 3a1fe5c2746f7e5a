"""What the jobs of one process share."""

from crawld.engine.time_slicer import Pacer
from crawld.hosts.state import Politeness
from crawld.util.clock import Reactor


class Runtime:
    def __init__(self, reactor: Reactor) -> None:
        self.reactor = reactor
        self.politeness = Politeness(reactor)
        self.pacer = Pacer(reactor)
