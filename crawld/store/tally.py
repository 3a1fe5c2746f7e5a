"""The site as a run leaves it: its pages and items, those that were skipped included."""

from collections.abc import Iterator

import orjson

from crawld.store import rules
from crawld.store.changes import AGREEING_RUNS
from crawld.store.content import (
    BLANK,
    EMPTY_LIST,
    LINKS,
    MORE,
    SUSPECT,
    THIN,
    UNFILTERED_KEY,
    Unfiltered,
)
from crawld.store.interface import Tables
from crawld.store.items import KEYED, PAGELESS
from crawld.store.pages import (
    LISTED,
    MAY_LEAD,
    MISSING,
    REACHED,
    READ,
    SKIPPED,
    TAKEN,
    UNREAD,
    UNSETTLED,
    exists,
    gave,
)
from crawld.store.records import CLOSED_HERE, Failures, Fill, Run, Tally

# A flawed page that gave something, such as all its rows but one, is no great loss.
_FAILED = f"(outcome = 'failed' OR outcome = 'flawed' AND items = 0 AND NOT {gave(LINKS | MORE)})"
_NOT_BY_CHOICE = f"cause NOT LIKE '{CLOSED_HERE}%'"
# A skipped redirect does not lead the run to its target, which is on the site all the same.
_BEHIND_REDIRECTS = f"""fingerprint IN (
    WITH RECURSIVE targets (hop) AS (
        SELECT target FROM pages WHERE target IS NOT NULL AND {SKIPPED}
        UNION SELECT target FROM targets JOIN pages ON fingerprint = hop WHERE target IS NOT NULL
    ) SELECT hop FROM targets)"""
_IN_PASS = f"({REACHED} OR {TAKEN} OR {_BEHIND_REDIRECTS})"
_SKIPPED_LEADER = f"{MAY_LEAD} AND target IS NULL AND {SKIPPED}"
# A list page that had these links, and has given nothing for a few runs at most.
_BLANK_LIST = f"""{UNSETTLED} AND outcome = 'doubtful' AND {REACHED} AND {TAKEN} AND {gave(SUSPECT)}
    AND tries <= {AGREEING_RUNS} AND (had & :links) > 0"""


def count_site(db: Tables, run: Run, recent_after: int) -> Tally:
    """`recent_after` is a run: pages that were read since then are also counted apart."""
    # What lies behind a skipped page was skipped with it, though nothing marked it as reached.
    on_site = "true" if exists(db, _SKIPPED_LEADER, run.oldest) else _IN_PASS
    # Most pages are alike in all this, so the groups are few.
    groups = f"""(SELECT kind, outcome, items, filled, {READ} AS was_read,
            {gave(EMPTY_LIST)} AS is_empty, since > :recent AS is_recent,
            taken = :run AND since = :run AS is_new, count(*) AS size
        FROM pages WHERE {on_site} AND outcome IN ('done', 'doubtful', 'failed', 'flawed')
            AND (target IS NULL OR outcome != 'done') AND (NOT {MISSING} OR {REACHED})
        GROUP BY 1, 2, 3, 4, 5, 6, 7, 8) AS found"""
    columns = "kind, outcome, items, filled, was_read, is_empty, is_recent, is_new, size"
    result = Tally()
    values = {"first": run.oldest, "run": run.number}
    for row in db.select(columns, groups, recent=recent_after, **values):
        kind, outcome, items, filled, was_read, is_empty, is_recent, is_new, size = row
        result.pages += size
        result.new_pages += size * is_new
        result.doubtful += size * (outcome == "doubtful")
        if was_read and filled is None:
            result.unknown += size
        elif was_read:
            result.empty_lists += size * is_empty
            counts = orjson.loads(filled)
            read = Unfiltered(*counts.pop(UNFILTERED_KEY, (items, counts, 0)))
            result.dropped += size * (max(read.items - items, 0) + read.links)
            if items:
                result.kept.setdefault(kind, Fill()).add(items, counts, size)
            for fills in (result.site, result.recent) if is_recent else (result.site,):
                if read.items:
                    fills.setdefault(kind, Fill()).add(read.items, read.filled, size)
    result.failures = _failures(db, run)
    listed = f"SELECT count(*) FROM pages WHERE {UNSETTLED} AND {LISTED}"
    if count := db.value(listed):
        owed = f"request IS NOT NULL AND NOT {MISSING} AND tries <= {len(rules.WAITS)}"
        result.listed, result.owed = count, db.value(f"{listed} AND {owed} AND {_NOT_BY_CHOICE}")
    if result.doubtful:
        lookalikes = f"""(SELECT min(kind) AS kind, min(url) AS url, count(*) AS size FROM pages
            WHERE {UNSETTLED} AND outcome = 'doubtful' AND target IS NULL AND items > 0
            AND {gave(THIN | BLANK)} AND {TAKEN} GROUP BY body ORDER BY 3 DESC LIMIT 1) AS found"""
        for kind, url, size in db.select("kind, url, size", lookalikes, **values):
            result.lookalikes = (kind, url, size)
        # One that had no next page may be a category that has really emptied.
        blank_list = f"SELECT min(url) FROM pages WHERE {_BLANK_LIST}"
        result.blank_list = db.value(blank_list, first=run.oldest, links=MORE)
    return result


def _failures(db: Tables, run: Run) -> list[Failures]:
    """The failed pages of this pass, in groups with a cause and a kind in common."""
    # One value holds both, so that the cause is that of the page which is named.
    groups = f"""(SELECT kind, status, min(url || ' ' || cause) AS example, count(*) AS size,
            count(CASE WHEN taken = :run AND since = :run THEN 1 END) AS fresh,
            count(CASE WHEN had > 0 OR since > :run - 3 THEN 1 END) AS recent
        FROM pages WHERE {UNSETTLED} AND {_FAILED} AND {_NOT_BY_CHOICE}
            AND {TAKEN} AND (NOT {MISSING} OR {REACHED})
        GROUP BY kind, status) AS found"""
    columns = "kind, status, example, size, fresh, recent"
    found = []
    for kind, status, example, *counts in db.select(
        columns, groups, first=run.oldest, run=run.number
    ):
        url, _, cause = example.partition(" ")
        found.append(Failures(kind, status, cause, url, *counts))
    return found


def site_items(db: Tables, run: Run) -> Iterator[bytes]:
    """Under `emit = "all"`: the last items of each page that is on the site after this run."""
    is_partial = run.reason != "finished" or exists(
        db, f"({_SKIPPED_LEADER} OR {MAY_LEAD} AND had > 0 AND {UNREAD})", run.oldest
    )
    on_site = "true" if is_partial else _IN_PASS
    blank_for = f"SELECT max(tries) FROM pages WHERE {_BLANK_LIST}"
    if runs := db.value(blank_for, first=run.oldest, links=LINKS | MORE):
        # What was on the site before that page went blank may lie behind it.
        on_site += f" OR reached >= :first - {runs} OR {run.oldest != run.number}"
    # A page that failed this time still has the items that it gave before, unless it is missing.
    has_items = f"""(items > 0 AND NOT {MISSING} OR taken = {run.number} AND run = {run.number}
        OR {_BLANK_LIST.replace(":links", str(MORE))})"""
    sql = f"""SELECT lines FROM latest WHERE name LIKE '{PAGELESS}%' AND run >= :first
        OR EXISTS (SELECT 1 FROM pages WHERE fingerprint = name AND {has_items}
                   AND ({on_site})) ORDER BY id"""
    return _lines(db, sql.replace(":first", str(run.oldest)))


def latest_items(db: Tables) -> Iterator[tuple[bytes, bool]]:
    """See `Maintenance.latest_items`."""
    for which, is_copy in (("NOT LIKE", False), ("LIKE", True)):
        sql = f"SELECT lines FROM latest WHERE name {which} '{KEYED}%' ORDER BY id"
        yield from ((line, is_copy) for line in _lines(db, sql))


def _lines(db: Tables, sql: str) -> Iterator[bytes]:
    for (lines,) in db.stream(sql):
        yield from lines.encode().split(b"\n")
