"""What the jobs of one process share."""

from crawld.clock import Reactor
from crawld.engine.pacer import Pacer
from crawld.engine.politeness import Politeness


class Runtime:
    def __init__(self, reactor: Reactor) -> None:
        self.reactor = reactor
        self.politeness = Politeness(reactor)
        self.pacer = Pacer(reactor)
