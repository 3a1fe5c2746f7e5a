"""The table `pages`: applies `store.rules` to a batch, and to the pages that are owed a try."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any
from urllib.parse import unquote

import orjson

from crawld.http.urls import host_of
from crawld.store import rules
from crawld.store.interface import Tables, one_of
from crawld.store.records import TRY_COUNTERS, Batch, Candidate, Edit, Receipt, Run, Verdict
from crawld.store.rules import RULES, Page

COLUMNS = tuple(column.name for column in fields(Page))
_as_row = attrgetter(*COLUMNS)
_AT_ONCE = 2000
_LOWEST_PRIORITY = -(2**31)

LISTED = "outcome IN " + one_of(*(name for name, rule in RULES.items() if rule.is_listed))
_MAY_BE_OWED = "outcome IN " + one_of(*(name for name, rule in RULES.items() if rule.owed_a_try))
# The condition of an index, which a query must repeat word for word to be served by it.
UNSETTLED = "outcome IN ('failed', 'flawed', 'doubtful', 'redirected')"

FAILURES = f"""SELECT url, kind, cause, status, attempts, referrer, taken FROM pages
    WHERE {UNSETTLED} AND {LISTED} ORDER BY taken DESC"""
CLAIM_QUEUED = """UPDATE pages SET reached = :run, taken = :run
    WHERE outcome = 'queued' AND fingerprint IN (SELECT fingerprint FROM queue)"""
DROP_QUEUED = "UPDATE pages SET outcome = 'dropped', cause = NULL WHERE outcome = 'queued'"


# Conditions on a row, in SQL. `:first` is the run with which the pass began.
REACHED = "reached >= :first"
TAKEN = "taken >= :first"
SKIPPED = f"{REACHED} AND taken < :first"
# A page that is queued still has the status of an earlier run, so these look at its outcome.
READ = "outcome IN ('done', 'doubtful', 'flawed') AND target IS NULL"
MISSING = """(coalesce(status, 0) IN (404, 410)
    AND outcome IN ('done', 'doubtful', 'failed', 'flawed'))"""
# The site has said what is there, if only by a redirect to some other page.
ANSWERED = f"""(outcome = 'done' AND coalesce(status, 0) < 400 OR {MISSING}
    OR (outcome = 'doubtful' OR outcome = 'failed' AND target IS NOT NULL)
    AND coalesce(status, 400) < 400)"""
# What was never read, such as a link that has always led off the site, hides nothing.
UNREAD = f"""({REACHED} AND {TAKEN} AND NOT {ANSWERED} AND outcome != 'dropped'
    AND NOT (is_hop AND outcome = 'redirected')
    AND (outcome NOT IN ('ignored', 'doubtful') OR had > 0))"""
MAY_LEAD = "coalesce(leads, true)"
ON_SITE = f"({REACHED} OR {TAKEN} AND outcome = 'done')"


def gave(bits: int) -> str:
    """That the page's last reading has one of these bits of `store.content`."""
    return f"(gave & {bits}) > 0"


def exists(db: Tables, condition: str, first: int) -> bool:
    return bool(db.value(f"SELECT EXISTS (SELECT 1 FROM pages WHERE {condition})", first=first))


def url_matches(pattern: re.Pattern[str], url: str) -> bool:
    """Whether the URL has a match as it is sent, or as a browser shows it."""
    return bool(url and (pattern.search(url) or pattern.search(unquote(url))))


@dataclass(slots=True)
class Plan:
    """The writes that a batch calls for."""

    pages: dict[str, Page] = field(default_factory=dict)
    admitted: list[Candidate] = field(default_factory=list)
    newly_seen: list[str] = field(default_factory=list)


def fingerprints_in(batch: Batch) -> list[str]:
    offered = {one.fingerprint for one in batch.candidates if not one.unfiltered}
    return sorted(offered.union(result.fingerprint for result in batch.results))


def load(db: Tables, fingerprints: list[str]) -> dict[str, Page]:
    rows = db.select(", ".join(COLUMNS), "pages WHERE fingerprint IN :names", names=fingerprints)
    return {row[0]: Page(*row) for row in rows}


def save(db: Tables, pages: Iterable[Page]) -> None:
    # Apart, because the rows of each sort have most of their values in common.
    tried: list[Any] = []
    waiting: list[Any] = []
    for page in pages:
        (waiting if page.outcome == "queued" else tried).append(_as_row(page))
    db.upsert("pages", COLUMNS, tried)
    db.upsert("pages", COLUMNS, waiting)


def in_chunks(db: Tables, condition: str, **parameters: Any) -> Iterator[list[Page]]:
    """The unsettled pages that meet a condition. The caller may change them as it goes."""
    source = f"""(SELECT * FROM pages WHERE {UNSETTLED} AND {condition} AND fingerprint > :after
                  ORDER BY fingerprint LIMIT {_AT_ONCE}) AS chunk"""
    after = ""
    while rows := db.select(", ".join(COLUMNS), source, after=after, **parameters):
        after = max(row[0] for row in rows)
        yield [Page(*row) for row in rows]


def apply(
    db: Tables, batch: Batch, known: dict[str, Page], receipt: Receipt, *, tracking: bool
) -> Plan:
    """Records a batch's results and offers, noting verdicts and counts in `receipt`."""
    plan = Plan()
    for result in batch.results:
        if result.outcome != "again":
            page = known.get(result.fingerprint) or Page(result.fingerprint)
            known[page.fingerprint] = plan.pages[page.fingerprint] = page
            rules.note_try(page, result, batch.run, tracking=tracking)
    for candidate in batch.candidates:
        verdict = "queued" if candidate.unfiltered else _offer(candidate, known, batch, plan)
        receipt.verdicts.append(verdict)
        if verdict == "queued":
            if candidate.unfiltered:
                plan.admitted.append(candidate)
            receipt.counts["scheduler/enqueued"] += 1
        elif verdict == "skipped":
            receipt.counts["revisit/skipped"] += 1
        elif not candidate.quiet:
            receipt.counts["dupefilter/filtered"] += 1
    save(db, plan.pages.values())
    links = [(result.fingerprint, result.links) for result in batch.results if result.links]
    db.upsert("links", ("fingerprint", "requests"), links)
    return plan


def _offer(candidate: Candidate, known: dict[str, Page], batch: Batch, plan: Plan) -> Verdict:
    number = batch.run.number
    page = known.get(candidate.fingerprint)
    if page is None:
        page = known[candidate.fingerprint] = Page(candidate.fingerprint)
    decision = rules.judge(candidate, page, batch.run, batch.time)
    if decision == "duplicate" and page.reached == number and page.url:
        return "duplicate"
    plan.pages[page.fingerprint] = page
    rules.note_reached(page, batch.run)
    if page.leads is None:
        page.leads = candidate.leads
    if decision == "duplicate" or decision == "skipped":
        if not page.url:
            page.url, page.kind = candidate.url, candidate.kind
        if decision == "skipped":
            page.recheck = False
            page.carried = candidate.carried if page.carried is None else page.carried
        return decision
    page.url, page.kind, page.carried = candidate.url, candidate.kind, candidate.carried
    page.taken = number
    if (change := rules.note_queued(page, decision)) and not candidate.is_start:
        # A copy, because the batch is applied again if its commit fails.
        candidate = candidate.with_priority(max(candidate.priority + change, _LOWEST_PRIORITY))
    plan.admitted.append(candidate)
    if not page.seen:
        page.seen = True
        plan.newly_seen.append(page.fingerprint)
    return "queued"


def queue_owed(
    db: Tables, run: Run, time: float, enqueue: Callable[[list[Candidate]], None]
) -> int:
    """Queues the pages that this run owes a try, and returns how many."""
    condition = f"{_MAY_BE_OWED} AND taken < :run AND tries <= {len(rules.WAITS)}"
    return _queue(db, condition, lambda page: rules.is_owed(page, time), enqueue, run=run.number)


def queue_failed(db: Tables, enqueue: Callable[[list[Candidate]], None]) -> int:
    """Queues every page that is listed as failed, retired or not, and returns how many."""
    return _queue(db, LISTED, lambda page: True, enqueue)


def _queue(
    db: Tables,
    condition: str,
    is_wanted: Callable[[Page], bool],
    enqueue: Callable[[list[Candidate]], None],
    **parameters: Any,
) -> int:
    count = 0
    for chunk in in_chunks(db, f"{condition} AND request IS NOT NULL", **parameters):
        wanted = [page for page in chunk if is_wanted(page)]
        enqueue([_another_try(page) for page in wanted])
        db.write(
            "UPDATE pages SET outcome = 'queued', recheck = true WHERE fingerprint IN :names",
            names=[page.fingerprint for page in wanted],
        )
        count += len(wanted)
    return count


def _another_try(page: Page) -> Candidate:
    data = orjson.loads(page.request or "")
    meta = {key: value for key, value in data.get("meta", {}).items() if key not in TRY_COUNTERS}
    if "revisit" in data:  # it came from a list of URLs, which may no longer name its site
        data.pop("is_start", None)
    if data.get("is_start"):
        meta["owed"] = True  # so that the run does not stand or fall by it
    request = orjson.dumps(data | {"meta": meta}).decode()
    # A due time that has passed, so that the commit tells the scheduler of its host.
    return Candidate(page.fingerprint, page.url, host_of(data["url"]), page.kind, request, due=1)


def note_edit(db: Tables, edit: Edit, run: Run) -> None:
    """Sets aside what was decided under the job's earlier definition."""
    if edit.sources:
        db.write(
            f"""UPDATE pages SET outcome = 'dropped', cause = NULL, request = NULL
                WHERE {UNSETTLED} AND request LIKE :start""",
            start='%"is_start":true%',
        )
    if edit.rules:
        # Its pages count as those of an earlier pass, so links to them are judged afresh.
        db.write(
            """UPDATE pages SET reached = :before, recheck = recheck OR taken > :before,
                   taken = CASE WHEN taken > :before THEN :before ELSE taken END
               WHERE outcome != 'queued' AND (reached > :before OR taken > :before)""",
            before=run.oldest - 1,
        )
        db.write("UPDATE items SET run = run - 1 WHERE run = :run", run=run.number)
