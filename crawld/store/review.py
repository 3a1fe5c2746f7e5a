"""The review at the end of a run, which settles what no page could show by itself.

Whatever waits for it is a row of `held`: a page's reading, a suspect list page, or an item that
looks gone. A step marks rows as `free`, and commits then pass those on, a few thousand at a time.
"""

import orjson

from crawld.store import changes, items, lookalikes, pages, rules
from crawld.store.interface import Tables
from crawld.store.pages import READ
from crawld.store.records import Batch, Receipt, Result, Review
from crawld.store.rules import Page
from crawld.util.clock import iso_time

FREED_PER_COMMIT = 2000
_MOST_HOPS = 25


def apply(db: Tables, batch: Batch, review: Review, receipt: Receipt, *, tracking: bool) -> None:
    if review.step == "pages":
        lookalikes.doubt_thin(db, batch.run.oldest)
        _settle_redirects(db, batch, review, receipt)
        if not tracking:
            _free_readings(db)
            items.keep_tracked(db)
    elif review.step == "readings":
        changes.weigh_readings(db, batch, review, receipt)
    elif review.step == "gone":
        changes.weigh_gone(db, batch, review, receipt)
    _pass_on_freed(db, batch, receipt, tracking)


def _free_readings(db: Tables) -> None:
    """Under `emit = "all"`. A reading that would replace a good item must be seen three times."""
    db.write(
        f"""UPDATE held SET free = true WHERE name IN (SELECT fingerprint FROM pages WHERE {READ}
                AND fingerprint IN (SELECT name FROM held)
                AND (believed IS NOT NULL OR tries >= {changes.AGREEING_RUNS}))"""
    )


def _settle_redirects(db: Tables, batch: Batch, review: Review, receipt: Receipt) -> None:
    sharers = lookalikes.shared_targets(db, "fingerprint")
    # A maintenance page may have an address for each page that it stands in for.
    by_body = lookalikes.shared_targets(db, "body")
    for chunk in pages.in_chunks(db, "outcome = 'redirected' AND NOT is_hop"):
        chains = _follow(db, chunk)
        settled = []
        stand_ins: set[str] = set()
        passed: set[str] = set()
        for page in chunk:
            *hops, end = chain = chains[page.fingerprint] or [page]
            if end.target or end.outcome == "queued":
                continue  # it has yet to arrive, and is fetched again if a link leads to it
            most = max(
                by_body.get(end.body, 1), *(sharers.get(one.fingerprint, 1) for one in chain)
            )
            rules.note_redirect(
                page, end, most, batch.run, wants_item=page.kind in review.item_kinds
            )
            settled.append(page)
            on_the_way = [hop.fingerprint for hop in hops if hop.is_hop]
            (passed if page.outcome == "done" else stand_ins).update(on_the_way)
            # A target that failed has been counted, and its failure is now this page's.
            was_counted = end.is_hop and rules.RULES[end.outcome].is_listed
            if page.outcome == "failed" and (not was_counted or end.fingerprint in stand_ins):
                receipt.counts["request_failed_count"] += 1
            if rules.is_stand_in(end, page):
                stand_ins.add(end.fingerprint)
        pages.save(db, settled)
        _close_hops(db, list(passed - stand_ins), list(stand_ins))


def _follow(db: Tables, redirecting: list[Page]) -> dict[str, list[Page]]:
    """For each page, the pages that its redirects lead through."""
    chains: dict[str, list[Page]] = {page.fingerprint: [] for page in redirecting}
    heads = {page.fingerprint: page.target for page in redirecting if page.target}
    for _ in range(_MOST_HOPS):
        if not heads:
            break
        found = pages.load(db, sorted(set(heads.values())))
        arrived = {start: found[target] for start, target in heads.items() if target in found}
        for start, page in arrived.items():
            chains[start].append(page)
        heads = {start: page.target for start, page in arrived.items() if page.target}
    return chains


def _close_hops(db: Tables, passed: list[str], stand_ins: list[str]) -> None:
    db.write(
        """UPDATE pages SET outcome = 'done', request = NULL, items = 0, filled = '{}'
           WHERE outcome = 'redirected' AND fingerprint IN :names""",
        names=passed,
    )
    db.write(
        "UPDATE pages SET outcome = 'dropped', request = NULL WHERE fingerprint IN :names",
        names=stand_ins,
    )
    db.write("DELETE FROM held WHERE name IN :names", names=stand_ins)
    # A page that gave items under that address keeps them, should it only have failed this time.
    junk = "pages WHERE fingerprint IN :names AND cause IS NULL"
    items.discard(db, [name for (name,) in db.select("fingerprint", junk, names=stand_ins)])


def _pass_on_freed(db: Tables, batch: Batch, receipt: Receipt, tracking: bool) -> None:
    source = f"(SELECT * FROM held WHERE free LIMIT {FREED_PER_COMMIT}) AS freed"
    if not (rows := db.select("name, is_item, reading", source)):
        return
    receipt.has_more = len(rows) == FREED_PER_COMMIT
    db.write("DELETE FROM held WHERE name IN :names", names=[name for name, _, _ in rows])
    run = batch.run.number

    believed = pages.load(db, [name for name, is_item, _ in rows if not is_item])
    for page in believed.values():
        rules.believe(page, tracking=tracking)
    pages.save(db, believed.values())
    readings = [
        Result(0, name, "", "", "done", only_changes=True, items=items.unpack(reading, run))
        for name, _, reading in rows
        if reading
    ]
    for result in readings:
        page = believed.get(result.fingerprint) or Page(result.fingerprint)
        result.outcome = "flawed" if page.outcome == "flawed" else "done"
        result.place = page.place
    lines = items.pass_on(db, readings, [], batch, receipt, tracking=tracking)
    receipt.late += filter(None, lines)

    gone = [name for name, is_item, _ in rows if is_item]
    stamp = {"_run": run, "_fetched": iso_time(batch.time), "_change": "gone"}
    for (line,) in db.select("line", "items WHERE identity IN :names", names=gone):
        receipt.late.append(orjson.dumps(orjson.loads(line) | stamp))
        receipt.counts["changes/gone"] += 1
    db.write("DELETE FROM items WHERE identity IN :names", names=gone)
    db.write("DELETE FROM sightings WHERE item IN :names", names=gone)
