"""The life of a run."""

from enum import IntEnum
from typing import Literal, TypeAlias

from crawld.store.records import RunStatus

State: TypeAlias = Literal["new", "opening", "running", "paused", "closing", "closed"]
Event: TypeAlias = Literal["open", "opened", "pause", "unpause", "stop", "closed"]

# An event that is not listed for a state leaves it as it is. A pause or a stop that comes before
# the run is open is remembered by the engine, and raised again after "opened".
TRANSITIONS: dict[State, dict[Event, State]] = {
    "new": {"open": "opening"},
    "opening": {"opened": "running", "closed": "closed"},
    "running": {"pause": "paused", "stop": "closing", "closed": "closed"},
    "paused": {"unpause": "running", "stop": "closing", "closed": "closed"},
    "closing": {"closed": "closed"},
    "closed": {},
}


class Ending(IntEnum):
    """What is left of a run when its engine closes. Of two that are asked for, the higher wins."""

    SHUTDOWN = 1  # it goes on at the next start
    STOPPED = 2  # it goes on when it is started
    ENDED = 3  # the next run inherits its queue
    CANCELLED = 4  # its queue is dropped

    def status(self, *, paused: bool, failed: bool) -> RunStatus:
        statuses: dict[Ending, RunStatus] = {
            Ending.SHUTDOWN: "paused" if paused else "running",
            Ending.STOPPED: "stopped",
            Ending.ENDED: "failed" if failed else "finished",
            Ending.CANCELLED: "cancelled",
        }
        return statuses[self]
