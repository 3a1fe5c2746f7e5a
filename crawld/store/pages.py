"""Page records, and the dupefilter's rule. There is no I/O here, so every store shares it."""

from dataclasses import dataclass, field, fields
from operator import attrgetter

import orjson

from crawld.store.facts import Batch, Candidate, Receipt, Result, Run, Verdict


@dataclass(slots=True)
class Page:
    fingerprint: str
    url: str = ""  # empty if only its fingerprint was given to us
    kind: str = ""
    seen: bool = False  # it is in requests.seen, which a dont_filter request does not enter
    outcome: str = "queued"  # or done, failed, flawed, ignored, dropped
    reached: int = 0  # the last run in which something led to it
    taken: int = 0  # the last run that queued or fetched it
    fetched: float = 0
    fields_hash: str | None = None
    leads: bool | None = None
    status: int | None = None
    attempts: int = 0
    cause: str | None = None
    referrer: str | None = None
    request: str | None = None
    validators: str | None = None
    items: int = 0
    filled: str | None = None  # None until it has been read, here or where it redirects to
    target: str | None = None  # the fingerprint that it redirects to


COLUMNS = tuple(column.name for column in fields(Page))
as_row = attrgetter(*COLUMNS)


@dataclass(slots=True)
class Plan:
    """The writes that a batch calls for."""

    pages: dict[str, Page] = field(default_factory=dict)
    admitted: list[Candidate] = field(default_factory=list)
    newly_seen: list[str] = field(default_factory=list)


def fingerprints_in(batch: Batch) -> list[str]:
    offered = {one.fingerprint for one in batch.candidates if not one.unfiltered}
    return sorted(offered.union(result.fingerprint for result in batch.results))


def plan(batch: Batch, known: dict[str, Page], receipt: Receipt) -> Plan:
    """Applies a batch to the records that it touches, noting verdicts and counts in `receipt`."""
    writes = Plan()
    for result in batch.results:
        if result.outcome != "again":
            page = known.get(result.fingerprint) or Page(result.fingerprint)
            known[page.fingerprint] = writes.pages[page.fingerprint] = page
            _record(page, result, batch)
    for candidate in batch.candidates:
        verdict = "queued" if candidate.unfiltered else _offer(candidate, known, batch.run, writes)
        receipt.verdicts.append(verdict)
        if verdict == "queued":
            writes.admitted.append(candidate)
            receipt.counts["scheduler/enqueued"] += 1
        elif verdict == "skipped":
            receipt.counts["revisit/skipped"] += 1
        elif not candidate.quiet:
            receipt.counts["dupefilter/filtered"] += 1
    return writes


def _record(page: Page, result: Result, batch: Batch) -> None:
    carried_over = page.outcome == "queued" and page.taken > 0
    if not page.seen and not carried_over:
        page.reached = batch.run.number
    result.is_rereading = page.outcome == "done" and page.taken == batch.run.number
    page.url, page.kind, page.taken = result.url, result.kind, batch.run.number
    page.status, page.attempts, page.target = result.status, result.attempts, result.target
    page.cause, page.referrer, page.request = result.cause, result.referrer, result.request
    page.outcome = "done" if result.outcome == "unchanged" else result.outcome
    if result.leads is not None:
        page.leads = result.leads
    if result.outcome in ("failed", "ignored"):
        page.validators = None
        return
    page.fetched = batch.time
    if result.outcome != "unchanged":
        page.fields_hash, page.validators = result.fields_hash, result.validators
        page.items = len(result.items)
        if not result.target:
            page.filled = orjson.dumps(result.filled).decode()


def _offer(candidate: Candidate, known: dict[str, Page], run: Run, writes: Plan) -> Verdict:
    page = known.get(candidate.fingerprint)
    if page is None:
        page = known[candidate.fingerprint] = Page(candidate.fingerprint)
    verdict = _judge(candidate, page, run)
    if verdict != "duplicate" or page.reached != run.number:
        writes.pages[page.fingerprint] = page
    page.reached = run.number
    if verdict == "queued" or not page.url:
        page.url, page.kind = candidate.url, candidate.kind
    if page.leads is None:
        page.leads = candidate.leads
    if verdict == "queued":
        page.outcome, page.taken = "queued", run.number
    if not page.seen:
        page.seen = True
        writes.newly_seen.append(page.fingerprint)
    return verdict


def _judge(candidate: Candidate, page: Page, run: Run) -> Verdict:
    if not page.seen:
        return "queued"
    if page.outcome == "queued" or page.taken == run.number:
        return "duplicate"
    skipped_already = page.reached == run.number
    if skipped_already and not candidate.insists:
        return "duplicate"
    if run.fresh or _is_due(candidate, page):
        return "queued"
    return "duplicate" if skipped_already else "skipped"


def _is_due(candidate: Candidate, page: Page) -> bool:
    leads = page.leads if candidate.leads is None else candidate.leads
    return (
        page.outcome != "done"
        or page.fields_hash not in (None, candidate.fields_hash)
        or page.fetched < candidate.stale_before
        or (candidate.revisit_leaders and bool(leads))
    )
