"""Pages that are so alike that they are one page, such as a captcha, shown in place of them all."""

from collections import defaultdict

import orjson

from crawld.store.content import SUSPECT, THIN
from crawld.store.interface import Tables
from crawld.store.pages import READ, TAKEN, UNSETTLED, gave

LEAST = 3
_SAMPLE = 2000
_SHARED_TARGETS = 10_000


def same_body(among: str) -> str:
    """The condition that a page is among these, and that others of them have its body."""
    return f"""({among} AND coalesce(body IN (
        SELECT body FROM pages WHERE {among} GROUP BY body HAVING count(*) >= {LEAST}), false))"""


def doubt_thin(db: Tables, first: int) -> None:
    """A captcha may fill a field, such as the title, but does so alike on every page.

    Two are enough, since doubt costs no more than another look.
    """
    db.write(
        f"""UPDATE pages SET outcome = 'doubtful'
            WHERE outcome = 'done' AND target IS NULL AND {TAKEN} AND {gave(THIN)}
            AND digest IN (
                SELECT digest FROM pages WHERE {gave(THIN)} GROUP BY digest HAVING count(*) > 1)""",
        first=first,
    )


def shared_targets(db: Tables, column: str) -> dict[object, int]:
    """How many pages redirect to one place, which is known by its `fingerprint` or its `body`."""
    targets = f"SELECT target AS name FROM pages WHERE {UNSETTLED} AND outcome = 'redirected'"
    shared = f"""(SELECT {column} AS place, count(*) AS sharers
        FROM ({targets}) AS targets JOIN pages ON fingerprint = name
        WHERE {column} IS NOT NULL GROUP BY 1 HAVING count(*) > 1
        ORDER BY 2 DESC LIMIT {_SHARED_TARGETS}) AS shared"""
    return {row[0]: row[1] for row in db.select("place, sharers", shared)}


def mark_replaced(db: Tables, replaced: str, run: int) -> None:
    """Of the pages whose every value has changed, marks those that have become alike as suspect.

    A captcha may differ in all but its title, so one field is enough, if it had told them apart.
    """
    kinds = f"(SELECT kind, count(*) AS size FROM pages WHERE {replaced} GROUP BY kind) AS kinds"
    for kind, size in db.select("kind, size", kinds):
        these = f"{replaced} AND kind = :kind"
        sample = f"(SELECT * FROM pages WHERE {these} LIMIT {_SAMPLE}) AS sample"
        # By field and present value: what each page had there before, and all that it has now.
        groups: dict[tuple[str, int], list[tuple[int, object]]] = defaultdict(list)
        rows = db.select("digest, believed, body", sample, kind=kind)
        for digest, believed, body in rows:
            before, now = orjson.loads(believed), orjson.loads(digest)
            for name in filter(now.get, now):
                groups[name, now[name]].append((before.get(name), digest if len(now) > 1 else body))
        has_one_field = len({name for name, _ in groups}) == 1
        read = f"SELECT count(*) FROM pages WHERE kind = :kind AND taken = :run AND {READ}"
        # With one field, such as a price, a few pages may well come to agree.
        may_be_chance = has_one_field and 2 * size <= db.value(read, kind=kind, run=run)
        for (_, value), members in groups.items():
            values, wholes = map(set, zip(*members, strict=True))
            is_most = 2 * len(members) > len(rows) and not may_be_chance
            if len(values) >= LEAST and (is_most or len(members) - len(wholes) >= LEAST - 1):
                has_it = "(digest LIKE :inside OR digest LIKE :last)"
                db.write(
                    f"UPDATE pages SET gave = gave | {SUSPECT} WHERE {these} AND {has_it}",
                    kind=kind,
                    inside=f"%:{value},%",
                    last=f"%:{value}}}",
                )
