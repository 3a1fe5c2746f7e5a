"""How one daemon's changes to a job's orders are merged with those of the others."""

from dataclasses import replace

from crawld.fleet.postgres.orders import SharedJobState


def amended(
    shared: SharedJobState, before: SharedJobState, after: SharedJobState
) -> SharedJobState:
    """`shared`, with the changes that led a daemon from `before` to `after`."""
    if (after.held, after.reason) != (before.held, before.reason):
        shared = replace(shared, held=after.held, reason=after.reason)
    shared = replace(shared, cancelled=max(shared.cancelled, after.cancelled))
    if (after.schedule, after.last_tick) != (before.schedule, before.last_tick):
        is_first = shared.last_tick == before.last_tick or shared.schedule != after.schedule
        if not is_first:
            return shared  # the tick, and the run that it called for, are another daemon's
        shared = replace(shared, schedule=after.schedule, last_tick=after.last_tick)
    if after.owed_after is None and before.owed_after is not None:
        return replace(shared, owed_after=None)
    if after.owed_after is not None and after.owed_after != before.owed_after:
        return replace(shared, owed_after=max(after.owed_after, shared.owed_after or 0))
    return shared
