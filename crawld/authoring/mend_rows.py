"""Mends the `each` of a list after a redesign."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from crawld.authoring import evidence, row_faults
from crawld.authoring.evidence import Finding, Pair, Slot
from crawld.authoring.extraction import Rule
from crawld.authoring.known_rows import Record, align, align_by_text, headings, records_of
from crawld.authoring.row_faults import Faults
from crawld.authoring.rows import RowSet, find_rows
from crawld.authoring.search import Scope
from crawld.authoring.toml_text import Edit, KeyPath, short
from crawld.authoring.tree import Node

MOST_ROWS = 200  # of a page, to learn from
_EXAMPLES = 4
_MOST_VARIANTS_TRIED, _MOST_VARIANTS_CHECKED = 400, 8
_ENOUGH = 0.8  # of the known rows that the best selector finds


class RowRepair:
    """The rows of a list, on the pages whose old rows are known."""

    def __init__(self, holders: Sequence[Pair], each: Rule, slots: Sequence[Slot]) -> None:
        self._headings = headings(slots)
        self._old_rows = {holder: holder.old.rows(each, self._headings) for holder in holders}
        self._every = {holder: records_of(holder, each, slots) for holder in holders}
        self._records = {holder: every[:MOST_ROWS] for holder, every in self._every.items()}
        self._all = [record for records in self._records.values() for record in records]

    def pairs(self, each: Rule) -> list[Pair]:
        found, _ = self._aligned(each)
        return [Pair(one.row, found[one], one.values) for one in self._all if one in found]

    def _aligned(self, each: Rule) -> tuple[dict[Record, Scope], int]:
        """The row that each record has become, and how many rows there are."""
        found: dict[Record, Scope] = {}
        every: list[Scope] = []
        for holder, records in self._records.items():
            rows = holder.new.rows(each, self._headings)[: 2 * MOST_ROWS]
            found |= align(rows, records)
            taken, left = set(found.values()), [one for one in records if one not in found]
            found |= align_by_text([row for row in rows if row not in taken], left)
            every += rows
        # New rows push old ones on to the next page.
        taken, known = set(found.values()), {key for one in found for key in one.names}
        left = [one for one in self._all if one not in found and not one.names <= known]
        return found | align([row for row in every if row not in taken], left), len(every)

    def _is_still_there(self, record: Record) -> bool:
        spots = (spot for known in record.longest_name for spot in record.holder.new.spots(known))
        return any(spot.is_whole and not spot.is_aside for spot in spots)

    def finding(self, label: str, path: KeyPath, each: Rule) -> Finding | None:
        """None if `each` still selects the rows."""
        total = len(self._all)
        now, count = self._aligned(each)
        if len(now) >= 0.95 * total:
            return None
        ranked = self._ranked()
        nearest, found = (ranked[0][0].each, ranked[0][1]) if ranked else (each, {})
        if count and 0.9 * len(found) <= len(now):
            return None
        selects = "misses known rows" if count else "selects no rows"
        if not found:
            return Finding(label, f"{selects}. None of its known rows is in a list there now")
        if not (best := self._faultless([rows for rows, _ in ranked])):
            faults = self._faults(nearest)
            return Finding(label, f"{selects}. The nearest, {short(nearest)}, {faults}")
        found, _ = self._aligned(best)
        if not (checked := [one for one in found if one not in self._examples]):
            few = f"finds just {len(found)} of {total} known rows, too few to check it on"
            return Finding(label, f"{selects}. The nearest, {short(best)}, {few}")
        message = f"matches {len(found)} of {total} known rows, and did not learn from "
        message += f"{len(checked)} of them. The old rule matches {len(now)}"
        return Finding(label, message, Edit(path, each, best))

    def _ranked(self) -> list[tuple[RowSet, dict[Record, Scope]]]:
        """Those that find about as many known rows as any. First, the one whose rows have most."""
        tried = [(rows, *self._aligned(rows.each)) for rows in self._candidates()]
        most = max((len(found) for _, found, _ in tried), default=0)

        def rank(rows: RowSet, found: dict[Record, Scope], size: int) -> tuple[float, ...]:
            return -len(rows.fields), -rows.whole, -len(found), size, rows.cost

        tried.sort(key=lambda one: rank(*one))
        return [(rows, found) for rows, found, _ in tried if len(found) >= _ENOUGH * most]

    def _faultless(self, ranked: list[RowSet]) -> Rule | None:
        """The first that has no faults, or its variant. Rows that lack a field will not do."""
        for rows in (one for one in ranked if len(one.fields) == len(ranked[0].fields)):
            if not (faults := self._faults(rows.each)):
                return rows.each
            for each in islice(self._variants(rows, faults), _MOST_VARIANTS_CHECKED):
                if not self._faults(each):
                    return each
        return None

    def _faults(self, each: Rule) -> Faults:
        faults, known = Faults(), set(self._aligned(each)[0].values())
        for holder, records in self._every.items():
            old, new = self._old_rows[holder], holder.new.rows(each, self._headings)
            if len(records) > MOST_ROWS:
                known.update(align(new, records).values())
            faults.missed += row_faults.missed(records, old, new)
            faults.strays += row_faults.strays(holder.old, old, new, known)
        return faults

    def _variants(self, rows: RowSet, faults: Faults) -> Iterator[Rule]:
        """Other selectors for the same rows, with those that were missed and without the strays."""
        strays = set(faults.strays)
        kept = {page: self._elements(page.new, rows.each) - strays for page in self._records}
        for each in rows.variants[:_MOST_VARIANTS_TRIED]:
            has_more = False
            for page, wanted in kept.items():
                found = self._elements(page.new, each)
                if not (found >= wanted and found.isdisjoint(strays)):
                    break
                has_more |= found > wanted
            else:
                if has_more or not faults.missed:
                    yield each

    def _elements(self, page: Scope, each: Rule) -> set[Node]:
        """Not by `page.rows`, which would keep the rows of every variant."""
        rows = page.index.extraction.rows(each, page.row, self._headings)
        return {node for row in rows if (node := Scope(page.index, row).node)}

    @cached_property
    def _examples(self) -> list[Record]:
        """Early rows have the best chance to be on their page still, and full ones say most."""
        holders = [records for records in self._records.values() if records][::2]
        fullest = max((len(one.forms) for one in self._all), default=0)
        rows = [one for records in holders for one in records[::2] if len(one.forms) >= fullest - 1]
        present = [one for one in evidence.spread(rows, 24) if self._is_still_there(one)]
        # A row whose price has changed would make its title's element seem to be all of it.
        whole = [
            one
            for one in present
            if all(any(map(one.holder.new.spots, forms)) for forms in one.forms.values())
        ]
        return evidence.spread(whole or present or rows, _EXAMPLES)

    def _candidates(self) -> list[RowSet]:
        found: dict[str, RowSet] = {}
        for record in self._examples:
            for rows in find_rows(record.holder.new, record.forms)[:5]:
                known = found.setdefault(repr(rows.each), rows)
                known.fields |= rows.fields
                known.whole = max(known.whole, rows.whole)
        return list(found.values())
