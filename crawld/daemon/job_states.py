"""A job's state machine, and what each state asks of its run. There is no I/O here.

`invalid` and `disabled` describe the job's file, and are shown over these states.
"""

from typing import Literal, TypeAlias

State: TypeAlias = Literal["idle", "waiting", "running", "paused", "stopped", "failed"]
Event: TypeAlias = Literal[
    # From the operator:
    "start",
    "pause",
    "resume",
    "stop",
    "cancel",
    # From the daemon:
    "due",  # it has a run to begin or to continue
    "admit",  # it is within its `hours`, and `max_running` has room for it
    "evict",  # it cannot run just now, and gives up its place
    "finish",
    "fail",
    "accept",  # its failed run has been accepted, or another process has made one that passed
]

# These hold until the operator says otherwise, through ticks of the schedule and restarts.
HELD: tuple[State, ...] = ("paused", "stopped")

_AT_REST: dict[Event, State] = {"pause": "paused", "stop": "stopped", "cancel": "idle"}

# An event that is not listed leaves the state as it is. A job that becomes idle while it has
# work is due at once, so `resume` leads on to `waiting` only if there is something to continue.
_NEXT: dict[State, dict[Event, State]] = {
    "idle": {**_AT_REST, "start": "waiting", "due": "waiting"},
    "waiting": {**_AT_REST, "admit": "running", "finish": "idle", "fail": "failed"},
    "running": {**_AT_REST, "evict": "waiting", "finish": "idle", "fail": "failed"},
    "paused": {"start": "waiting", "resume": "idle", "stop": "stopped", "cancel": "idle"},
    "stopped": {"start": "waiting", "resume": "idle", "cancel": "idle"},
    "failed": {**_AT_REST, "start": "waiting", "due": "waiting", "accept": "idle"},
}

# Where the job's run is.
Phase: TypeAlias = Literal[
    "closed",
    "opening",
    "open",
    "closing",
    "delayed",  # closed until a timer ends: after a crash, a full disk, or during a long rest
    "broken",  # closed, since it could not be opened
]
# What the job wants of its run.
Wish: TypeAlias = Literal[
    "crawl",
    "hold",  # start no transfers; if the run is closed, it may stay so
    "inspect",  # hold, but be open, for someone at the console
    "end",  # stop or cancel it, which only an open run can record
    "leave",  # be closed, and continue later
]
Step: TypeAlias = Literal["open", "steer", "close"]

_WHILE_OPEN: dict[Wish, Step] = {
    "crawl": "steer",
    "hold": "steer",
    "inspect": "steer",
    "end": "close",
    "leave": "close",
}
_STEPS: dict[Phase, dict[Wish, Step]] = {
    "closed": {"crawl": "open", "inspect": "open", "end": "open"},
    "opening": _WHILE_OPEN,
    "open": _WHILE_OPEN,
    "closing": {},
    "delayed": {},
    "broken": {"crawl": "open"},
}


def after(state: State, event: Event) -> State:
    return _NEXT[state].get(event, state)


def step(phase: Phase, wish: Wish) -> Step | None:
    """What to do to the run now, if anything."""
    return _STEPS[phase].get(wish)
