"""A job's state machine. `invalid` and `disabled` describe its file, and are shown over these."""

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
    "admit",  # `max_running` has room for it
    "evict",  # it cannot run just now, and gives up its place
    "finish",
    "fail",
    "accept",  # its failed run has been accepted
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


def after(state: State, event: Event) -> State:
    return _NEXT[state].get(event, state)
