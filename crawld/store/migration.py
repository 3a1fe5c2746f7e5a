"""From format 1 to format 2, for both stores. Each adds its own tables and indexes first."""

from collections.abc import Iterable
from itertools import islice

import orjson

from crawld.store import content
from crawld.store.interface import Tables
from crawld.store.items import KEYED, PAGELESS, content_hash
from crawld.store.records import Run

_COLUMNS = (
    "pages ADD is_hop boolean NOT NULL DEFAULT false",
    "pages ADD recheck boolean NOT NULL DEFAULT false",
    "pages ADD tries integer NOT NULL DEFAULT 0",
    "pages ADD since integer NOT NULL DEFAULT 0",
    "pages ADD carried bigint",
    "pages ADD gave integer NOT NULL DEFAULT 0",
    "pages ADD had integer NOT NULL DEFAULT 0",
    "pages ADD digest text",
    "pages ADD believed text",
    "pages ADD body bigint",
    "pages ADD place bigint",
    "pages ADD off_route boolean NOT NULL DEFAULT false",
    "sightings ADD lost integer NOT NULL DEFAULT 0",
)
_GAVE = f"""CASE WHEN items > 1 THEN {content.ITEMS | content.ROWS}
    WHEN items = 1 AND filled != '{{}}' AND filled NOT LIKE '%":1%' THEN {content.BLANK}
    WHEN items = 1 THEN {content.ITEMS}
    WHEN leads AND coalesce(status, 0) < 400 THEN {content.LINKS} ELSE 0 END"""
_AT_ONCE = 1000
LAST_GOOD_ITEMS = ("checks", "last_good_items")  # the shelf and key that `max_drop` had


def upgrade(db: Tables, lines: Iterable[bytes]) -> None:
    """`lines` are the items of the kept runs, oldest first."""
    for column in _COLUMNS:
        db.write(f"ALTER TABLE {column}")
    db.write(
        f"""UPDATE pages SET since = taken, gave = {_GAVE}, had = ({_GAVE}) & {content.ANYTHING}
            WHERE filled IS NOT NULL AND target IS NULL"""
    )
    db.write(
        """UPDATE pages SET since = taken,
               tries = CASE WHEN status IN (404, 410) AND reached < taken THEN 2 ELSE 1 END
           WHERE outcome IN ('failed', 'flawed')"""
    )
    # Format 1 took these for done, so a maintenance page may have cost them their items.
    db.write(
        "UPDATE pages SET outcome = 'redirected' WHERE outcome = 'done' AND target IS NOT NULL"
    )
    db.write(
        f"""UPDATE pages SET outcome = 'doubtful', tries = 1
            WHERE outcome = 'done' AND gave = {content.BLANK}"""
    )
    # A crash may have come between finding that items are gone and saying so.
    db.write(
        """INSERT INTO held (name, is_item, free) SELECT identity, true, true FROM items
           WHERE NOT EXISTS (SELECT 1 FROM sightings WHERE item = identity)"""
    )
    _keep_latest(db, lines)


def _keep_latest(db: Tables, lines: Iterable[bytes]) -> None:
    db.write(
        "CREATE TEMP TABLE given (position bigint, url text, run integer, line text, hash text)"
    )
    rows = filter(None, map(_as_row, enumerate(lines)))
    while chunk := list(islice(rows, _AT_ONCE)):
        db.insert("given", ("position", "url", "run", "line", "hash"), chunk)
        db.value("SELECT 1")  # so that PostgreSQL is sent them now
    newest = "SELECT url, max(run) AS run FROM given GROUP BY url"
    db.write(
        f"""INSERT INTO latest (name, run, lines)
           SELECT coalesce(owners.fingerprint, given.url), given.run, line FROM given
           JOIN ({newest}) AS newest ON newest.url = given.url AND newest.run = given.run
           LEFT JOIN (SELECT url, min(fingerprint) AS fingerprint FROM pages WHERE items > 0
                      GROUP BY url) AS owners ON owners.url = given.url
           ORDER BY position"""
    )
    # Which kinds have a key is not known here, so each item that has left its page, or may slide
    # off it, is kept as if it had one.
    db.write(
        f"""INSERT INTO latest (name, run, lines)
            SELECT '{KEYED}' || hash, run, line FROM given
            WHERE position IN (SELECT max(position) FROM given GROUP BY hash)
            AND (url NOT IN (SELECT url FROM pages WHERE items = 1 AND NOT leads)
                 OR hash NOT IN (SELECT hash FROM given JOIN ({newest}) AS n USING (url, run)))
            ORDER BY position"""
    )
    db.write("DROP TABLE given")


def _as_row(numbered: tuple[int, bytes]) -> tuple[int, str, int, str, str] | None:
    position, line = numbered
    digest = content_hash(line)
    try:
        item = orjson.loads(line)
        row = position, str(item["_url"] or PAGELESS + digest), int(item["_run"]), line.decode()
    except (ValueError, KeyError, TypeError):
        return None  # the file was edited
    return None if "_change" in item else (*row, digest)


def upgrade_run(run: Run, last_good_items: str | None) -> None:
    """For the job's latest run."""
    run.cut = bool(run.ended and run.queued and (run.reason or "").startswith("closespider_"))
    drawn = run.notes.get("start", {}).get("drawn", 0)
    run.kept["starts"] = {"count": drawn, "drawn": drawn, "budget": run.stats.get("page_count", 0)}
    if last_good_items is not None:
        run.kept["baseline"] = {"counts": [int(last_good_items)]}
