"""What the engine and a store say to each other."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict

from crawld.store.content import Content

RunStatus: TypeAlias = Literal["running", "paused", "stopped", "finished", "failed", "cancelled"]

# How a try of a page ended. Only "done" and "unchanged" leave the page done.
#   flawed: read, but it lacked something    ignored: dropped on purpose    again: queued again
Outcome: TypeAlias = Literal["done", "unchanged", "failed", "flawed", "ignored", "again"]
Verdict: TypeAlias = Literal["queued", "duplicate", "skipped"]

# How a run is begun, if none is unfinished. "retry" goes on with the last pass, for its failures.
Beginning: TypeAlias = Literal["usual", "fresh", "retry"]

# What crawld adds to the fields of an item.
ADDED_FIELDS = ("_url", "_kind", "_job", "_run", "_fetched", "_change", "_previous")

# Keys of `meta` by which a page's tries in one run are counted.
TRY_COUNTERS = frozenset(
    {"retry_times", "blocked_times", "login_times", "redirect_again", "put_off_times", "repeats"}
)

# How the cause begins for a page at which the spider ended the run. That is no fault of the site.
CLOSED_HERE = "the run was closed at this page"

# A due time that never comes in this run: the request is left for the next.
NEXT_RUN = -1.0


class StartProgress(TypedDict, total=False):
    """How far a run has got with its start requests, and what became of them."""

    drawn: int  # how many its sources have given
    done: bool
    repeat: list[int]  # the range of those that go before an inherited queue
    error: str  # what cut the sources short
    some_worked: bool
    first_loss: str  # why the first that was of no use was so
    not_just_missing: bool  # some were lost to something other than a 404 or 410
    unreachable: str  # why the first that got no answer at all got none


class StartHistory(TypedDict, total=False):
    """What earlier runs have learnt of the job's start URLs."""

    count: int
    drawn: int
    next: int  # the first to repeat in the next run, if there is no room for all
    budget: int  # the pages that the last run fetched


class KeptNotes(TypedDict, total=False):
    """The notes that each run hands to the next."""

    hashes: dict[str, str]  # `Job.part_hashes`, to notice an edit
    starts: StartHistory
    scrapy_first_run: int  # the first run whose items a Scrapy project is given again
    baseline: dict[str, Any]  # the fields of an `engine.baseline.Baseline`
    problems: list[list[Any]]  # those of each `Problem` of the last run that was judged


class Notes(TypedDict, total=False):
    """What a run must remember across a restart. It is stored as JSON."""

    kept: KeptNotes
    start: StartProgress
    overrides: dict[str, Any]  # the arguments that `-a` gave it
    last_run: float  # when the last run that finished began
    scrapy_start_items: int  # how many items a Scrapy spider's `start` has given
    tuned: dict[str, float]  # limits that the operator has changed
    blocked: list[str]  # regexes of URLs that the operator has blocked
    put_off: dict[str, str]  # by host: why its requests are left for the next run
    crashes: dict[str, int]  # by fingerprint: how often the process died on the page
    crash_causes: dict[str, str]  # by fingerprint
    crashed: list[Any]  # the number of the last crash, and what it was
    figures: dict[str, Any]  # the baseline as it will be, if this run passes


@dataclass(slots=True)
class Run:
    """A run's record, which is stored with each commit."""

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
    notes: Notes = field(default_factory=Notes)
    # See `store.passes`.
    pass_start: int = 0  # the run with which its pass began; by default, this one
    behind: dict[str, int] = field(default_factory=dict)  # the same, for hosts in an older pass
    cut: bool = False  # a limit ended it with work left
    retry: int = 0  # which it is of the daemon's extra runs for failed pages

    def __post_init__(self) -> None:
        self.pass_start = self.pass_start or self.number

    def pass_start_of(self, host: str) -> int:
        return self.behind.get(host, self.pass_start)

    @property
    def oldest(self) -> int:
        """The first run whose work this one goes on with, on any host."""
        return min([self.pass_start, *self.behind.values()])

    @property
    def overrides(self) -> dict[str, Any]:
        """The arguments that `-a` gave it. Such a run sees another site than the usual one."""
        return self.notes.get("overrides", {})

    @property
    def kept(self) -> KeptNotes:
        return self.notes.setdefault("kept", {})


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
    changed_at: float | None = None  # as a sitemap says
    carried: int | None = None  # a checksum of what a list carries to it; 0 for nothing
    is_start: bool = False  # it is one of the start URLs that every pass fetches
    repeats: bool = False  # it is fetched even if an earlier run of the pass has done so

    def with_priority(self, priority: int) -> "Candidate":
        return replace(self, priority=priority)


@dataclass(slots=True)
class Item:
    """An item on its way to the store."""

    line: bytes  # a JSON object
    identity: str = ""  # set if it has a key, or only changes are wanted
    digest: str = ""  # set if only changes are wanted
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
    attempts: int = 1  # 0 if it failed without being tried
    cause: str | None = None
    referrer: str | None = None
    request: str | None = None  # what to queue, should the page be owed a try
    fields_hash: str = ""
    leads: bool | None = None
    validators: str | None = None
    links: str | None = None
    target: str | None = None  # the fingerprint of the request that it was redirected to
    is_hop: bool = False  # a redirect led to it
    by_temporary_redirect: bool = False
    content: Content | None = None
    items: list[Item] = field(default_factory=list)
    filled: dict[str, int] = field(default_factory=dict)  # by field, the items that have a value
    # The store sets these.
    is_rereading: bool = False  # the page was read before in this run
    only_changes: bool = False  # an item that the page gave last time gets no line
    place: int | None = None  # see `store.items`
    waits: bool = False  # its items wait for the review at the end of the run
    supersedes: bool = False  # it takes the place of a reading that may be waiting


class Edit(NamedTuple):
    """What has changed in the job's definition."""

    sources: bool
    rules: bool  # what it takes from pages, in the middle of a pass
    drops_queue: bool


class Review(NamedTuple):
    """A step of the review at the end of a run; see `store.review`."""

    step: Literal["pages", "readings", "gone", "more"]
    item_kinds: frozenset[str] = frozenset()  # the kinds that are for nothing but an item
    whole: bool = False  # the pass is complete
    # Which changes are believed: in a run that is failing, only those that earlier runs agree on.
    trust: Literal["all", "agreed", "none"] = "all"
    holds: bool = True  # False: even suspect changes are believed


class Held(NamedTuple):
    """Changes that a review has not believed. With no cause, that is because the run has failed."""

    items: int
    cause: str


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
    released_hosts: list[str] = field(default_factory=list)  # that other nodes may now take
    shelves: dict[tuple[str, str], str | None] = field(default_factory=dict)
    lines: dict[str, list[bytes]] = field(default_factory=dict)  # for files of the run, by name
    files: dict[str, bytes] = field(default_factory=dict)  # replaced whole, after the transaction
    edit: Edit | None = None
    retry_failed: bool = False  # queue the pages that are owed a try
    review: Review | None = None
    publish_stats: bool = False
    with_previous: bool = False  # a changed item gets `_previous`


@dataclass(slots=True)
class Receipt:
    """What came of a batch."""

    queued: int = 0
    next_due: float | None = None  # when the first waiting request may be tried
    verdicts: list[Verdict] = field(default_factory=list)  # one for each candidate
    ready: dict[str, int] = field(default_factory=dict)  # host -> best priority newly queued
    # One for each item, those of results first: its line in items.jsonl, or None if it got none.
    lines: list[bytes | None] = field(default_factory=list)
    late: list[bytes] = field(default_factory=list)  # lines that a review has let through
    has_more: bool = False  # of those, for another commit
    held: Held | None = None
    counts: Counter[str] = field(default_factory=Counter)  # what the store added to the stats
    warnings: list[str] = field(default_factory=list)
    surplus_hosts: list[str] = field(default_factory=list)  # to hand over to other nodes
    changed_shelves: list[tuple[str, str]] = field(default_factory=list)  # by other nodes
    trouble: str | None = None  # committed, but the files are behind until a later commit works


class Queued(NamedTuple):
    """A request as it waits in the queue."""

    id: int
    host: str
    priority: int
    fingerprint: str
    request: str
    validators: str | None


class FailedPage(NamedTuple):
    """A row of `crawld failed`."""

    url: str
    kind: str
    cause: str
    status: int | None
    attempts: int
    referrer: str | None
    run: int


@dataclass(slots=True)
class Fill:
    """How many items a kind has, and how many of them have a value in each field."""

    items: int = 0
    filled: Counter[str] = field(default_factory=Counter)

    def add(self, items: int, filled: dict[str, int], times: int) -> None:
        self.items += items * times
        self.filled.update({name: count * times for name, count in filled.items()})


class Failures(NamedTuple):
    """Pages of one kind that have failed alike."""

    kind: str
    status: int | None
    cause: str
    url: str  # of one of them
    pages: int
    new: int  # those that did not fail before this run
    recent: int  # those that once worked, or have failed for only a few runs

    @property
    def are_missing(self) -> bool:
        return self.status in (404, 410)


@dataclass(slots=True)
class Tally:
    """The site as a run leaves it, with the pages that were skipped or unchanged."""

    site: dict[str, Fill] = field(default_factory=dict)  # by kind, with what `where` dropped
    recent: dict[str, Fill] = field(default_factory=dict)  # the same, of pages read lately
    kept: dict[str, Fill] = field(default_factory=dict)  # by kind, the items alone
    dropped: int = 0  # the rows and links that `where` dropped
    pages: int = 0
    new_pages: int = 0  # those that this run read, or that began to fail in it
    failures: list[Failures] = field(default_factory=list)
    listed: int = 0  # all that `crawld failed` lists, of any pass
    owed: int = 0  # those of them that are worth another try
    doubtful: int = 0
    unknown: int = 0  # pages that are done, but whose items are not known, as after import-seen
    empty_lists: int = 0
    # The most doubtful pages that have one and the same body: their kind, a URL and their number.
    lookalikes: tuple[str, str, int] = ("", "", 0)
    blank_list: str | None = None  # a page in the middle of a list that now gives nothing

    @property
    def items(self) -> int:
        return sum(fill.items for fill in self.kept.values())

    @property
    def found(self) -> int:
        """The items, and what would be items but for `where`."""
        return self.items + self.dropped
