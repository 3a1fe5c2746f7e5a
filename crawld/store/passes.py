"""What a new run takes over from the last. There is no I/O here.

A pass is one walk over a site. It is one run, unless a limit or a host cuts it short: the runs
that follow then go on with it, and do not fetch again what it has done.
"""

from collections.abc import Sequence
from copy import deepcopy

from crawld.store.records import Beginning, Run

# With more hosts than this left unfinished, the whole pass is continued, not each host's own.
MOST_HOSTS_BEHIND = 200
# A query for `next_run`'s hosts.
HOSTS_LEFT = f"SELECT DISTINCT host FROM queue WHERE due < 0 LIMIT {MOST_HOSTS_BEHIND + 1}"


def retries_in_a_row(run: Run) -> int:
    """The daemon's extra runs so far, since the last that got further on a host."""
    got_further = run.stats.get("page_count", 0) > run.stats.get("request_failed_count", 0)
    return 0 if got_further and run.stats.get("scheduler/put_off") else run.retry


def last_finished(last: Run | None) -> float | None:
    """What `last_run` means in the run that follows this one, or continues it."""
    if last is None:
        return None
    # A run that has not asked for all the usual start URLs leaves its days to the next.
    if last.status == "finished" and last.notes.get("start", {}).get("done") and not last.overrides:
        return last.started
    return last.notes.get("last_run")


def next_run(
    last: Run | None, number: int, time: float, how: Beginning, hosts_left: Sequence[str]
) -> Run:
    """`hosts_left` have requests that the last run put off, as when it gave up on them."""
    run = Run(number, time, fresh=how == "fresh")
    if last is None:
        return run
    if last.notes.get("kept"):
        run.notes["kept"] = deepcopy(last.kept)
    if began := last_finished(last):
        run.notes["last_run"] = began
    if how == "retry" and last.overrides:
        run.notes["overrides"] = last.overrides
    if how == "fresh" or last.status == "cancelled":
        return run
    if how == "retry":
        run.retry = retries_in_a_row(last) + 1
    if last.cut or how == "retry" or len(hosts_left) > MOST_HOSTS_BEHIND:
        run.pass_start, run.behind = last.pass_start, dict(last.behind)
    else:
        run.behind = {host: last.pass_start_of(host) for host in hosts_left}
    return run
