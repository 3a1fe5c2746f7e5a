"""Under `emit = "changes"`: which items look gone or emptied, and whether to believe it.

The `lost` of a sighting is 0, or else says how the run has shown that its page lacks the item.
"""

from collections.abc import Sequence
from typing import Any

from crawld.store import lookalikes
from crawld.store.content import (
    BLANK,
    EMPTIED,
    FILTERED,
    ITEMS,
    LINKS,
    MORE,
    REPLACED,
    ROWS,
    SUSPECT,
)
from crawld.store.interface import Tables
from crawld.store.pages import (
    ANSWERED,
    MAY_LEAD,
    MISSING,
    ON_SITE,
    REACHED,
    READ,
    SKIPPED,
    TAKEN,
    UNREAD,
    exists,
    gave,
)
from crawld.store.records import Batch, Held, Receipt, Review
from crawld.store.rules import NOTHING

# What is held is believed once this many passes, over about a day, have agreed on it.
AGREEING_RUNS = 3
_AGREEING_SECONDS = 23 * 3600
# With fewer items than this, even most of them may really go at once.
_LEAST_FOR_MOST = 20

_NOT_THERE, _PAGE_IS_MISSING = 1, 2

_SETTLED_READING = f"reading IS NOT NULL AND name IN (SELECT fingerprint FROM pages WHERE {READ})"
# A time in the future was stamped by a wrong clock.
_AGREED = f"""(runs >= {AGREEING_RUNS}
    AND (began <= :time - {_AGREEING_SECONDS} OR began > :time + 60))"""
_COUNT = """runs = held.runs + CASE WHEN held.last_run < :first THEN 1 ELSE 0 END, last_run = :run,
    began = CASE WHEN held.runs = 0 THEN :time ELSE held.began END"""
_WAITING = "fingerprint IN (SELECT name FROM held WHERE reading IS NOT NULL)"
_IS_NEW = f"coalesce(believed, '') = '{NOTHING}'"
_WAS_LIST = f"((had & {ROWS | LINKS}) > 0 OR (had & {ITEMS}) = 0)"
_LOOKS_GONE = "SELECT name FROM held WHERE is_item AND last_run = :run"


class _Query:
    """Runs statements with the parameters that they all share."""

    def __init__(self, db: Tables, batch: Batch) -> None:
        self.db = db
        self.values: dict[str, Any] = {
            "run": batch.run.number,
            "first": batch.run.oldest,
            "time": batch.time,
        }

    def write(self, sql: str) -> None:
        self.db.write(sql, **self.values)

    def value(self, sql: str) -> Any:
        return self.db.value(sql, **self.values)

    def rows(self, columns: str, query: str) -> Sequence[Sequence[Any]]:
        return self.db.select(columns, f"({query}) AS found", **self.values)


def accept(db: Tables) -> int:
    """Makes all that is held count as agreed on. Returns how many items and pages that is."""
    db.write(f"UPDATE held SET runs = {AGREEING_RUNS}, began = 1")
    count: int = db.value("SELECT count(*) FROM held WHERE is_item OR reading IS NOT NULL")
    return count


def weigh_readings(db: Tables, batch: Batch, review: Review, receipt: Receipt) -> None:
    """Frees the readings that are believed, and says in `receipt.held` what is not."""
    query = _Query(db, batch)
    _clear_ends_of_lists(query)
    if not query.value("SELECT EXISTS (SELECT 1 FROM held WHERE reading IS NOT NULL)"):
        return
    query.write(
        f"""UPDATE held SET {_COUNT} WHERE reading IS NOT NULL
            AND name IN (SELECT fingerprint FROM pages WHERE {READ} AND {TAKEN})"""
    )
    cause = _mark_suspect_readings(query)
    # What would pass on another day waits, too, while any page of the site is suspect.
    doubted = (
        f"{gave(SUSPECT)} OR {_IS_NEW} AND {lookalikes.same_body(f'{_WAITING} AND {gave(BLANK)}')}"
    )
    if exists(db, f"{TAKEN} AND had > 0 AND {gave(SUSPECT)}", batch.run.oldest):
        doubted += f" OR {_IS_NEW} OR {gave(EMPTIED)}"
    believed = f"NOT ({doubted})" if review.holds else "true"
    if review.trust != "all":
        believed = f"{_IS_NEW} AND {believed}"
    elif review.holds and not (review.whole and batch.run.oldest == batch.run.number):
        # Part of a pass may be too few pages to show a redesign, so those get a second look.
        is_first_look = f"fingerprint IN (SELECT name FROM held WHERE began >= {batch.run.started})"
        believed += f" AND NOT ({gave(EMPTIED)} AND {is_first_look})"
    query.write(
        f"""UPDATE held SET free = true WHERE {_SETTLED_READING} AND ({_agreed(review)}
            OR name IN (SELECT fingerprint FROM pages WHERE {_WAITING} AND {believed}))"""
    )
    kept = f"""{READ} AND {TAKEN}
        AND fingerprint IN (SELECT name FROM held WHERE reading IS NOT NULL AND NOT free)"""
    query.write(f"UPDATE pages SET outcome = 'doubtful' WHERE outcome = 'done' AND {kept}")
    is_told = f"{gave(SUSPECT)} AND {REACHED}" if review.trust == "all" else f"NOT {_IS_NEW}"
    if count := query.value(f"SELECT sum(items) FROM pages WHERE {kept} AND {is_told}"):
        if url := query.value(f"SELECT min(url) FROM pages WHERE {kept} AND {gave(SUSPECT)}"):
            cause = cause or f"pages such as {url} no longer give the values that they had"
        receipt.held = Held(count, cause)


def _clear_ends_of_lists(query: _Query) -> None:
    """The last page of a list has really emptied if it now looks as the page after it did."""
    is_past_end = f"""(url, body) IN (SELECT referrer, body FROM pages WHERE had = 0 AND items = 0
        AND {gave(BLANK)} AND referrer IS NOT NULL AND body IS NOT NULL AND NOT {ON_SITE})"""
    query.write(
        f"""UPDATE pages SET gave = gave & ~{SUSPECT}, had = 0 WHERE {REACHED} AND {TAKEN}
            AND {gave(SUSPECT)} AND outcome = 'doubtful' AND {gave(BLANK)} AND {is_past_end}"""
    )


def _mark_suspect_readings(query: _Query) -> str:
    """Marks readings that are suspect for being alike, or many. Returns why, if the latter."""
    lookalikes.mark_replaced(query.db, f"{_WAITING} AND {gave(REPLACED)}", query.values["run"])
    emptied = f"{_WAITING} AND {gave(EMPTIED | SUSPECT)}"
    by_kind = f"""SELECT sum(CASE WHEN {emptied} THEN items ELSE 0 END) AS hit, sum(items) AS known
        FROM pages WHERE taken = :run AND {READ} GROUP BY kind"""
    if not (most := _most(query.rows("hit, known", by_kind), new=0)):
        return ""
    query.write(f"UPDATE pages SET gave = gave | {SUSPECT} WHERE {emptied}")
    return f"{most} items have lost a value at once"


def _most(by_kind: Sequence[Sequence[int]], new: int) -> str:
    """As in "30 of 40", if over half of the items are hit, of one kind or of all."""
    total = (sum(hit for hit, _ in by_kind), sum(known for _, known in by_kind))
    for hit, known in (total, *by_kind):
        # Items that others have replaced, as in a feed, are no sign of trouble.
        if known - new >= _LEAST_FOR_MOST and 2 * (hit - new) > known - new:
            return f"{hit:,} of {known - new:,}"
    return ""


def _agreed(review: Review) -> str:
    return _AGREED if review.trust != "none" else "false"


def weigh_gone(db: Tables, batch: Batch, review: Review, receipt: Receipt) -> None:
    """Frees the items that are believed gone, and says in `receipt.held` how many are not."""
    query = _Query(db, batch)
    saw_all = _mark_lost(query, receipt, whole=review.whole)
    lacking = "SELECT item FROM sightings WHERE item IN (SELECT item FROM sightings WHERE lost > 0)"
    _count(query, f"{lacking} GROUP BY item HAVING min(lost) > 0", is_item=True)
    if review.whole:
        query.write("DELETE FROM held WHERE is_item AND last_run < :run")
    query.write(f"DELETE FROM sightings WHERE lost > 0 AND item NOT IN ({_LOOKS_GONE})")

    hiding = _weigh_lists(query, review, saw_all=saw_all)
    most = _most_are_gone(query, batch, whole=review.whole)
    own_page_is_missing = f"name IN ({lacking} GROUP BY item HAVING min(lost) = {_PAGE_IS_MISSING})"
    on_suspect_page = f"""name IN (SELECT item FROM sightings JOIN pages ON fingerprint = page
        WHERE lost > 0 AND {gave(SUSPECT)} AND ({REACHED} OR {not saw_all}))"""
    doubted = f"{bool(most)} OR NOT {own_page_is_missing} AND ({bool(hiding)} OR {on_suspect_page})"
    if review.trust != "all" or not review.holds:
        doubted = str(review.trust != "all")
    # Between the runs of one pass, a row may slide from a page yet to be read to one that was.
    passes = 1 if batch.run.oldest == batch.run.number else 2
    query.write(
        f"""UPDATE held SET free = true WHERE is_item AND last_run = :run AND ({_agreed(review)}
            OR NOT ({doubted}) AND (runs >= {passes} OR {own_page_is_missing}))"""
    )
    still = f"is_item AND last_run = :run AND NOT free AND ({doubted})"
    if count := query.value(f"SELECT count(*) FROM held WHERE {still}"):
        url = hiding or query.value(f"SELECT min(url) FROM pages WHERE {TAKEN} AND {gave(SUSPECT)}")
        cause = f"{url} is missing, repeats another page or has lost what it had" if url else ""
        receipt.held = Held(count, f"{most} items look gone at once" if most else cause)


def _count(query: _Query, names: str, *, is_item: bool) -> None:
    """Notes that this run, too, has found these items gone or these pages suspect."""
    query.write(
        f"""WITH found (name) AS ({names})
            INSERT INTO held (name, is_item, runs, last_run, began)
            SELECT name, {is_item}, 1, :run, :time FROM found WHERE true
            ON CONFLICT (name) DO UPDATE SET {_COUNT}"""
    )


def _mark_lost(query: _Query, receipt: Receipt, *, whole: bool) -> bool:
    """Weighs the evidence of each page. True if every page that leads to others was read."""

    def page_is(condition: str) -> str:
        return f"EXISTS (SELECT 1 FROM pages WHERE fingerprint = page AND {condition})"

    def kind_has(condition: str) -> str:
        return f"kind IN (SELECT kind FROM pages WHERE {condition})"

    def mark(condition: str, lost: int = _NOT_THERE) -> None:
        query.write(f"UPDATE sightings SET lost = {lost} WHERE lost = 0 AND {condition}")

    query.write("UPDATE sightings SET lost = 0 WHERE lost > 0")
    unread_leader = query.value(f"SELECT min(url) FROM pages WHERE {MAY_LEAD} AND {UNREAD}")
    complete = whole and unread_leader is None
    skipped_leader = f"({MAY_LEAD} OR target IS NOT NULL) AND {SKIPPED}"
    saw_all = complete and not exists(query.db, skipped_leader, int(query.values["first"]))
    # The rows of a list slide from page to page, so any page of it that was not read may have them,
    # and so may one whose reading is held.
    slid = f"movable AND {kind_has(f'(items > 1 OR (had & {ROWS}) > 0)')}"
    if saw_all:
        slid += " AND " + kind_has(f"({UNREAD} OR {SKIPPED} OR {gave(ROWS)} AND {_WAITING})")

    # A page of a kind that accepts 404 may give an item for it; that one is not gone.
    given = "target IS NULL AND outcome IN ('done', 'doubtful') AND items > 0 AND present"
    given += " AND (SELECT run FROM items WHERE identity = item) >= taken"
    missing = f"{TAKEN} AND {MISSING} AND NOT ({given}) AND NOT ({slid})"
    mark(page_is(f"{missing} AND (had & {ROWS}) = 0"), _PAGE_IS_MISSING)
    mark(page_is(missing))
    if not whole:
        return False
    stayed = f"NOT movable OR {complete} AND NOT {kind_has(UNREAD)} AND NOT ({slid})"
    mark(f"NOT present AND {page_is(f'{TAKEN} AND {ANSWERED} AND NOT {MISSING} AND ({stayed})')}")
    if saw_all:
        unreached = f"page != '' AND NOT {page_is(f'({ON_SITE} OR off_route OR {slid})')}"
        # Were such a page linked again, neither a skip nor a 304 would bring its items back.
        query.write(
            f"""UPDATE pages SET outcome = 'dropped', validators = NULL, request = NULL
                WHERE outcome IN ('done', 'doubtful')
                AND fingerprint IN (SELECT page FROM sightings WHERE {unreached})"""
        )
        mark(unreached)
    # What a run with overrides once saw does not keep an item that the usual pages have lost.
    lost_elsewhere = "item IN (SELECT item FROM sightings WHERE lost > 0)"
    mark(f"{lost_elsewhere} AND {page_is('off_route')}", _PAGE_IS_MISSING)
    if unread_leader:
        receipt.warnings.append(
            f"{unread_leader} was not read, so some items may be gone unnoticed"
        )
    return saw_all


def _weigh_lists(query: _Query, review: Review, *, saw_all: bool) -> str | None:
    """Finds suspect pages that may hide what looks gone, and returns the URL of one."""
    is_list = f"{REACHED} AND {READ} AND {gave(ITEMS | LINKS | MORE)} AND {_WAS_LIST}"
    # Pages that have always been alike, such as / and /?page=1, are not suspect for it.
    query.write(
        f"""UPDATE pages SET gave = gave | {SUSPECT} WHERE {is_list} AND believed != digest
            AND digest IN (SELECT digest FROM pages WHERE {is_list}
                           GROUP BY digest HAVING count(DISTINCT believed) > 1)"""
    )
    query.write(
        f"""UPDATE pages SET believed = digest WHERE {TAKEN} AND {READ} AND believed != digest
            AND NOT {gave(SUSPECT)} AND NOT {_WAITING}"""
    )
    suspect = f"{REACHED} AND {TAKEN} AND {gave(SUSPECT)}"
    _count(query, f"SELECT fingerprint FROM pages WHERE {suspect}", is_item=False)

    behind = f"SELECT referrer FROM pages WHERE had > 0 AND NOT {ON_SITE}"
    has_lost_items = f"fingerprint IN (SELECT page FROM sightings WHERE item IN ({_LOOKS_GONE}))"
    # Where a list page led is not known if it redirected, or if its links were not being noted.
    lost_its_trail = f"target IS NOT NULL OR EXISTS ({behind} AND referrer IS NULL AND leads)"
    lacks_something = f"{behind} UNION SELECT url FROM pages WHERE {has_lost_items}"
    hides = f"""(url IN ({behind} AND referrer IS NOT NULL)
        OR had = 0 AND coalesce(referrer IN ({lacks_something}), false)
        OR {_WAS_LIST} AND ({has_lost_items} OR {_WAITING} OR {lost_its_trail}))"""
    harmless = f"""{saw_all} AND name IN (
        SELECT fingerprint FROM pages WHERE {suspect} AND NOT {hides} AND NOT {has_lost_items})"""
    query.write(
        f"""UPDATE held SET free = true WHERE NOT is_item AND reading IS NULL AND last_run = :run
            AND ({_agreed(review)} OR {not review.holds} OR {harmless})"""
    )
    query.write(
        f"""UPDATE pages SET gave = gave & ~{SUSPECT}
            WHERE fingerprint IN (SELECT name FROM held WHERE free AND NOT is_item)"""
    )
    hiding: str | None = query.value(f"SELECT min(url) FROM pages WHERE {suspect} AND {hides}")
    if saw_all:
        query.write(
            f"""DELETE FROM held WHERE NOT is_item AND (reading IS NULL AND last_run < :run
                OR name NOT IN (SELECT fingerprint FROM pages WHERE {ON_SITE}))"""
        )
    if saw_all and not hiding:
        query.write(f"UPDATE pages SET had = 0 WHERE had > 0 AND NOT {ON_SITE}")
    return hiding


def _most_are_gone(query: _Query, batch: Batch, *, whole: bool) -> str:
    if not query.value(f"SELECT EXISTS ({_LOOKS_GONE})"):
        return ""
    # What has stopped passing a `where` is no sign of trouble, however much it is.
    filtering = f"SELECT url FROM pages WHERE {TAKEN} AND {gave(FILTERED)}"
    unexplained = (
        f"url NOT IN ({filtering}) AND ({ON_SITE} OR coalesce(referrer, '') NOT IN ({filtering}))"
    )
    by_kind = f"""SELECT count(DISTINCT CASE WHEN lost > 0 AND {unexplained} THEN item END) AS hit,
        count(DISTINCT item) AS known FROM sightings JOIN pages ON fingerprint = page
        WHERE NOT off_route AND ({whole} OR taken = :run) GROUP BY kind"""
    return _most(query.rows("hit, known", by_kind), batch.run.stats.get("changes/new", 0))
