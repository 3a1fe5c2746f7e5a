"""A page's life across runs. There is no I/O here, and both stores obey it.

`RULES` says what becomes of a page with each outcome. `judge` applies it to a page that a link has
led to, and `is_owed` to one that no link has. `note_try` and `note_redirect` give the outcomes.
"""

from dataclasses import dataclass
from math import inf
from typing import Literal, NamedTuple, TypeAlias

import orjson

from crawld.store import content
from crawld.store.content import ANYTHING, BLANK, EMPTIED, ITEMS, REPLACED, SUSPECT, THIN, Content
from crawld.store.records import Candidate, Result, Run


class Rule(NamedTuple):
    """What a page's outcome means for later runs."""

    is_done: bool  # a link to it is skipped, unless `revisit` or a sign of change calls for it
    owed_a_try: bool  # it is fetched even with no link to it, until it is retired
    is_listed: bool  # by `crawld failed`


RULES = {
    "done": Rule(is_done=True, owed_a_try=False, is_listed=False),
    # Read, but it gave nothing of what it is for, as a maintenance page would.
    "doubtful": Rule(is_done=True, owed_a_try=True, is_listed=False),
    "failed": Rule(is_done=False, owed_a_try=True, is_listed=True),
    # Read, but it lacked something, such as a required field or a file.
    "flawed": Rule(is_done=False, owed_a_try=True, is_listed=True),
    # It takes another outcome at the end of the run, by what its target gave.
    "redirected": Rule(is_done=False, owed_a_try=False, is_listed=False),
    # Left out on purpose, as by robots.txt.
    "ignored": Rule(is_done=False, owed_a_try=False, is_listed=False),
    # What was known of it no longer counts, as when its run was cancelled.
    "dropped": Rule(is_done=False, owed_a_try=False, is_listed=False),
    "queued": Rule(is_done=False, owed_a_try=False, is_listed=False),
}

_DAY = 86_400.0
# The least time before each try that a page is owed. After the last, it is retired.
WAITS = (0, 0, 0, _DAY, 2 * _DAY, 4 * _DAY)
MISSING = (404, 410)  # such a page is owed one try
# For this many runs, a page loses none of its tries by its host being given up on.
_RUNS_OF_GRACE = 30
# Pages that failed before go after all others of their host, so they cannot keep those waiting.
LAST = 2**20
TEMPORARY = (302, 303, 307)
# So many pages of one kind that redirect to one place are no longer a site's aliases for a page.
_SHARED, _WIDELY_SHARED = 3, 10
NOTHING = "{}"  # as `Page.believed`: none of the page's readings has been passed on

# "recheck" is a fetch that `revisit` did not ask for, so it gives only the items that changed.
Decision: TypeAlias = Literal["fetch", "recheck", "duplicate", "skipped"]


@dataclass(slots=True)
class Page:
    """What a store knows of one request. Its fields are the columns of the table `pages`."""

    fingerprint: str
    url: str = ""  # empty if only its fingerprint was given to us
    kind: str = ""
    seen: bool = False  # it is in requests.seen, which a dont_filter request does not enter
    outcome: str = "queued"  # a key of RULES
    reached: int = 0  # the last run in which something led to it
    taken: int = 0  # the last run that queued or fetched it
    fetched: float = 0  # when the run that last tried it began
    fields_hash: str | None = None
    leads: bool | None = None
    status: int | None = None
    attempts: int = 0  # in its last run; 0 if it was not tried
    cause: str | None = None
    referrer: str | None = None
    request: str | None = None  # kept while it may be owed a try
    validators: str | None = None
    items: int = 0
    filled: str | None = None  # JSON: by field, the items that have a value. None until it is read
    target: str | None = None  # the fingerprint that it redirects to
    is_hop: bool = False  # a redirect led to it
    recheck: bool = False  # its next fetch gives only the items that changed
    tries: int = 0  # bad outcomes in a row, not counting fetches that it would have had anyway
    since: int = 0  # the run from which its present reading or failure dates
    carried: int | None = None  # a checksum of what a list carried to it
    gave: int = 0  # the bits of `store.content`, for its last reading
    had: int = 0  # and for the last one that was believed
    digest: str | None = None
    believed: str | None = None  # the digest of the last reading that was believed
    body: int | None = None
    place: int | None = None  # of its rows in the table `latest`
    off_route: bool = False  # only runs with overrides lead to it, so no other run misses it

    def age(self, time: float) -> float:
        """A fetch that lies in the future was stamped by a wrong clock, and may be of any age."""
        return time - self.fetched if self.fetched < time + 60 else inf


def judge(candidate: Candidate, page: Page, run: Run, time: float) -> Decision:
    """What becomes of a request that is offered to the queue."""
    if not page.seen:
        return "fetch"
    if page.outcome == "queued" or page.taken == run.number:
        return "duplicate"
    pass_start = run.pass_start_of(candidate.host)
    if page.taken >= pass_start and page.outcome != "dropped":
        is_wanted = candidate.repeats or (candidate.is_start and page.outcome == "failed")
        return "recheck" if is_wanted else "duplicate"
    skipped_already = page.reached >= pass_start
    if skipped_already and not candidate.insists and page.outcome != "dropped":
        return "duplicate"
    leads = page.leads if candidate.leads is None else candidate.leads
    if run.fresh or _is_stale(candidate, page, time) or (candidate.revisit_leaders and leads):
        return "recheck" if page.recheck else "fetch"
    if not RULES[page.outcome].is_done or is_owed(page, time) or (page.recheck and leads):
        return "recheck"
    if page.fields_hash not in (None, candidate.fields_hash):
        return "recheck" if page.recheck else "fetch"
    if _may_have_changed(candidate, page, time):
        return "recheck"
    return "duplicate" if skipped_already else "skipped"


def _is_stale(candidate: Candidate, page: Page, time: float) -> bool:
    return bool(candidate.stale_before) and time - page.age(time) < candidate.stale_before


def _may_have_changed(candidate: Candidate, page: Page, time: float) -> bool:
    if candidate.changed_at and time - page.age(time) < candidate.changed_at:
        return True
    return bool(candidate.carried) and page.carried not in (None, candidate.carried)


def is_owed(page: Page, time: float) -> bool:
    """Whether the page is to be tried now, though nothing else calls for it."""
    return not is_retired(page) and page.age(time) >= WAITS[max(page.tries, 1) - 1]


def is_retired(page: Page) -> bool:
    most = 1 if page.status in MISSING else len(WAITS)
    return not RULES[page.outcome].owed_a_try or page.tries > most


def note_reached(page: Page, run: Run) -> None:
    is_unknown = not page.reached or page.outcome == "dropped"
    page.off_route = bool(run.overrides) and bool(page.off_route or is_unknown)
    page.reached = run.number


def note_queued(page: Page, decision: Decision) -> int:
    """For a page that a link has put in the queue. Returns what to add to its priority."""
    has_failed = page.outcome == "failed" and page.attempts > 0
    # A suspect page goes on counting, so that it is believed in the end.
    if (decision == "fetch" and not page.gave & SUSPECT) or RULES[page.outcome].is_listed:
        page.tries = 0
    page.outcome, page.recheck = "queued", decision == "recheck"
    return -LAST if has_failed else 0


def note_try(page: Page, result: Result, run: Run, *, tracking: bool) -> None:
    """Gives a page the outcome of a try. `tracking`: only changes are wanted."""
    if not page.seen and not (page.outcome == "queued" and page.taken):
        note_reached(page, run)  # it was queued past the dupefilter, which would have noted it
    result.is_rereading = page.taken == run.number and RULES[page.outcome].is_done
    result.only_changes = page.recheck and (result.status or 400) < 400
    is_answer = result.outcome != "failed" or result.status in MISSING
    may_be_waiting = page.believed is not None or page.request is not None
    result.supersedes = is_answer and may_be_waiting and not result.is_rereading
    page.url, page.kind = result.url, result.kind
    page.taken, page.fetched, page.recheck = run.number, run.started, False
    page.status, page.attempts, page.target = result.status, result.attempts, result.target
    page.is_hop, page.request = result.is_hop, result.request
    if result.items and not tracking:
        result.place = page.place = page.place or result.queue_id
    if result.target:
        page.outcome, page.validators, page.fields_hash = "redirected", None, result.fields_hash
    elif result.outcome == "ignored":
        page.outcome, page.cause = "ignored", result.cause
        page.validators = page.request = None
    elif result.outcome == "failed":
        _note_failure(page, result.cause, run)
    else:
        _note_reading(page, result, run, tracking)
    if result.leads is not None and not page.gave & SUSPECT:
        page.leads = result.leads
    # Who linked to it matters for a failure, and for telling what an unread list page hides.
    page.referrer = result.referrer if tracking or page.request else None


def _note_failure(page: Page, cause: str | None, run: Run) -> None:
    if page.cause is None:
        page.since = run.number
    if page.attempts or run.number - page.since >= _RUNS_OF_GRACE:
        page.tries += 1
    page.outcome, page.cause, page.validators = "failed", cause, None
    if page.status in MISSING:
        is_list = page.had and (page.had & content.LINKS or not content.is_one_item(page.had))
        page.gave = SUSPECT if is_list else 0


def _note_reading(page: Page, result: Result, run: Run, tracking: bool) -> None:
    # Pages that are rechecked are no fair sample of the site, so health must not see them as new.
    if not result.only_changes or page.filled is None or page.fields_hash != result.fields_hash:
        page.since = run.number
    if result.outcome != "unchanged":
        _note_content(page, result, run, tracking)
        page.fields_hash, page.items = result.fields_hash, len(result.items)
        unfiltered = result.content and result.content.unfiltered
        more = {content.UNFILTERED_KEY: list(unfiltered)} if unfiltered else None
        page.filled = orjson.dumps({**result.filled, **more} if more else result.filled).decode()
        page.validators = None if result.waits or page.gave & SUSPECT else result.validators
    is_doubtful = page.gave & (BLANK | SUSPECT) or _lacks_steady_field(page, page.gave, result, run)
    page.outcome = "flawed" if result.outcome == "flawed" else "doubtful" if is_doubtful else "done"
    page.cause = result.cause
    # A thin page may yet prove to be one of many alike, and is then doubtful too.
    if page.outcome != "done" or page.gave & THIN or result.waits:
        page.tries += 1
    else:
        page.tries, page.request = 0, None


def _lacks_steady_field(page: Page, gave: int, result: Result, run: Run) -> bool:
    """Whether its item has no value in a field that all but a few of its kind have filled."""
    if 0 not in result.filled.values() or not content.is_one_item(gave):
        return False
    steady = run.kept.get("baseline", {}).get("steady", {}).get(page.kind, ())
    return any(result.filled.get(name) == 0 for name in steady)


def _note_content(page: Page, result: Result, run: Run, tracking: bool) -> None:
    """Sets `result.waits` if the page's items are to wait for the review at the end of the run."""
    found = result.content or Content(ITEMS if result.items else 0)
    gave = found.gave
    if result.is_rereading:
        page.gave |= gave & ANYTHING
        return
    if page.had and content.has_lost_its_point(page.had, gave):
        gave |= SUSPECT
    is_new = page.believed == NOTHING or page.filled is None
    has_history = tracking and run.kept.get("baseline")
    # A list's rows may have slid onto a new page of it, which shows none.
    if has_history and gave & BLANK and not result.items:
        gave |= SUSPECT if is_new else page.gave & SUSPECT
    if is_new:
        odd = gave & (THIN | BLANK)
        if tracking:
            waits = result.by_temporary_redirect or gave & BLANK or (odd and has_history)
        else:
            waits = result.by_temporary_redirect and odd
    elif tracking and page.filled:
        page.believed = page.believed or content.digest_from_counts(page.filled, found)
        if page.fields_hash == result.fields_hash and gave & ITEMS:
            gave |= content.compare(page.believed, found)
        waits = gave & (EMPTIED | REPLACED | SUSPECT)
    else:
        # Nobody has asked for this reading, so a bad one need not replace the item that there is.
        is_bad = gave & SUSPECT or (gave & THIN and _lacks_steady_field(page, gave, result, run))
        waits = result.only_changes and page.had & ITEMS and is_bad
    result.waits = bool(waits and result.items)
    page.gave, page.digest, page.body = gave, found.digest, found.body
    if result.waits and is_new:
        page.believed = NOTHING
    elif not (result.waits or gave & SUSPECT):
        page.had = gave & ANYTHING
        # A list's digest is believed at the end of the run, if it has not repeated another's.
        if is_new or not tracking or content.is_one_item(gave):
            page.believed = found.digest if tracking else None


def believe(page: Page, *, tracking: bool) -> None:
    """Takes a page's last reading as the truth."""
    page.gave &= ~(EMPTIED | REPLACED | SUSPECT)
    page.had, page.believed = page.gave & ANYTHING, page.digest if tracking else None
    if page.outcome == "doubtful" and page.gave & ITEMS and not page.gave & THIN:
        page.outcome, page.tries, page.request = "done", 0, None


def note_redirect(page: Page, end: Page, sharers: int, run: Run, *, wants_item: bool) -> None:
    """Gives a redirecting page its outcome, by the page at the end of its redirects.

    `sharers` is how many pages lead there. `wants_item`: its kind is for nothing but an item.
    """
    is_temporary = page.status in TEMPORARY
    is_shared = is_temporary and sharers >= _SHARED
    has_failed = end.outcome == "failed" or (
        end.outcome == "flawed" and not end.items and not end.gave & (content.LINKS | content.MORE)
    )
    if has_failed or (end.outcome == "dropped" and end.cause):
        page.status, page.attempts = end.status, end.attempts
        page.gave = 0 if (end.status or 400) >= 400 else SUSPECT * bool(page.had)
        _note_failure(page, f"it redirects to {end.url}: {end.cause}", run)
        return
    # It had content of its own, and now only repeats a page that the site has anyway.
    repeats = page.had and page.digest and not end.is_hop
    useless = (
        (repeats and (is_temporary or not content.is_one_item(page.had)))
        or end.outcome in ("ignored", "dropped")
        or (end.outcome == "doubtful" and end.gave & (BLANK | THIN | SUSPECT))
        or end.kind not in ("", page.kind)
        or (is_shared and (end.gave & THIN or (wants_item and sharers >= _WIDELY_SHARED)))
    )
    if useless and wants_item:
        why = end.cause or "it is not the page that was asked for"
        # Many shops send a product that they no longer have to their home page, for good.
        is_removed = not is_temporary and end.outcome == "done" and not end.is_hop
        page.status, page.gave = end.status, SUSPECT * bool(page.had and not is_removed)
        _note_failure(page, f"it redirects to {end.url}: {why}", run)
    elif (
        (useless and (is_temporary or page.had)) or is_shared or (is_temporary and end.gave & THIN)
    ):
        page.outcome, page.cause, page.tries = "doubtful", None, page.tries + 1
        page.status, page.gave = end.status, SUSPECT * bool(page.had)
    else:
        page.outcome, page.cause, page.request, page.tries, page.items = "done", None, None, 0, 0
        page.gave, page.had = 0, 0 if useless else end.gave & ANYTHING
        page.filled, page.digest = page.filled or "{}", None


def is_stand_in(end: Page, redirecting: Page) -> bool:
    """Whether a redirect's target is only a sign of the other page's trouble."""
    if not end.is_hop or end.outcome == "ignored":
        return False
    is_held = bool(redirecting.gave & SUSPECT) and end.believed == NOTHING
    return redirecting.outcome == "failed" or is_held
