"""When a job with no schedule runs again by itself, for the pages that it could not get."""

from crawld.store.passes import retries_in_a_row
from crawld.store.records import Run

# After the run and after each of its retries. The last comes when its pages are owed a try again.
PAUSES = (30.0, 600.0, 3 * 3600.0, 25 * 3600.0)


def retry_time(run: Run | None) -> float | None:
    """By the calendar; None if another run would be of no use, or there have been enough."""
    if run is None or run.ended is None or run.status == "cancelled":
        return None
    stats, retries = run.stats, retries_in_a_row(run)
    # What a limit or the spider has left in the queue is for the operator to go on with.
    if retries >= len(PAUSES) or (run.queued and not stats.get("scheduler/put_off")):
        return None
    is_in_doubt = stats.get("pages/doubtful") and stats.get("health") != "ok"
    if stats.get("pages/owed") or run.queued or is_in_doubt:
        return run.ended + PAUSES[retries]
    return None
