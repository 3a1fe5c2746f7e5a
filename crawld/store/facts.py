"""What the engine and a store say to each other."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

RunStatus: TypeAlias = Literal["running", "paused", "stopped", "finished", "failed", "cancelled"]

# How a try of a page ended. Only "done" and "unchanged" leave the page done.
#   flawed: read, but it lacked something    ignored: dropped on purpose    again: queued again
Outcome: TypeAlias = Literal["done", "unchanged", "failed", "flawed", "ignored", "again"]
Verdict: TypeAlias = Literal["queued", "duplicate", "skipped"]

# Which evidence may show that an item is gone: only a 404 or 410, or every kind. "weighed": none
# beyond what an earlier batch has found.
Evidence: TypeAlias = Literal["missing", "all", "weighed"]

# A due time that never comes in this run: the request is left for the next.
NEXT_RUN = -1.0


@dataclass(slots=True)
class Run:
    number: int
    started: float
    status: RunStatus = "running"
    ended: float | None = None  # None while it can be continued
    reason: str | None = None
    error: str | None = None
    fresh: bool = False
    crawl_hash: str = ""
    queued: int = 0
    stats: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Candidate:
    """A request offered to the queue."""

    fingerprint: str
    url: str
    host: str
    kind: str
    request: str  # as JSON
    priority: int = 0
    due: float = 0
    fields_hash: str = ""
    leads: bool | None = None  # whether its kind follows links, if that is known
    stale_before: float = 0  # a page done before this time is fetched again
    revisit_leaders: bool = False  # so is a page that leads to others
    insists: bool = False  # it is weighed even if the page was skipped earlier in the run
    unfiltered: bool = False
    quiet: bool = False  # offered before, so a duplicate is not counted


@dataclass(slots=True)
class Item:
    line: bytes  # a JSON object
    identity: str = ""  # with `digest`, set when only changes are wanted
    digest: str = ""
    movable: bool = False  # known by a key, so it may turn up on another page


@dataclass(slots=True)
class Result:
    """What became of a request that was taken from the queue."""

    queue_id: int
    fingerprint: str
    url: str
    kind: str
    outcome: Outcome
    status: int | None = None
    attempts: int = 1
    cause: str | None = None
    referrer: str | None = None
    request: str | None = None  # what to queue, should a later run not reach this failed page
    fields_hash: str = ""
    leads: bool | None = None
    validators: str | None = None
    links: str | None = None
    target: str | None = None  # the fingerprint of the request that it was redirected to
    is_rereading: bool = False  # set by the store: the page was read before in this run
    items: list[Item] = field(default_factory=list)
    filled: dict[str, int] = field(default_factory=dict)  # by field, the items that have a value


@dataclass(slots=True)
class Batch:
    """Everything that one transaction makes true."""

    run: Run
    time: float  # by the calendar
    now: float  # on the scale of due times
    results: list[Result] = field(default_factory=list)
    candidates: list[Candidate] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)  # those that come from no page
    rests: dict[str, float] = field(default_factory=dict)  # host -> until
    idle_hosts: list[str] = field(default_factory=list)  # that the scheduler has let go of
    shelves: dict[tuple[str, str], str | None] = field(default_factory=dict)
    lines: dict[str, list[bytes]] = field(default_factory=dict)  # for files of the run, by name
    files: dict[str, bytes] = field(default_factory=dict)  # replaced whole, after the transaction
    retry_failed: bool = False  # queue the failures of earlier runs that this one has not reached
    sweep: Evidence | None = None  # give some of the items that are gone
    publish_stats: bool = False


@dataclass(slots=True)
class Receipt:
    queued: int = 0
    next_due: float | None = None  # when the first waiting request may be tried
    verdicts: list[Verdict] = field(default_factory=list)  # one for each candidate
    ready: dict[str, int] = field(default_factory=dict)  # host -> best priority newly queued
    # One for each item, those of results first: its line in items.jsonl, or None if it got none.
    lines: list[bytes | None] = field(default_factory=list)
    gone: list[bytes] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)  # what the store added to the stats
    warnings: list[str] = field(default_factory=list)
    trouble: str | None = None  # committed, but the files are behind until a later commit works


class Queued(NamedTuple):
    id: int
    host: str
    priority: int
    fingerprint: str
    request: str
    validators: str | None


class FailedPage(NamedTuple):
    url: str
    kind: str
    cause: str
    status: int | None
    attempts: int
    referrer: str | None
    run: int


@dataclass(slots=True)
class Tally:
    """The items of the site as a run leaves it, those of skipped and unchanged pages included."""

    items: dict[str, int] = field(default_factory=dict)  # by kind
    filled: dict[str, dict[str, int]] = field(default_factory=dict)  # by kind, then field
