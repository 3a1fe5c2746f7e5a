"""Tells which row of a list is which after a redesign, and mends the list's `each`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from crawld.authoring import evidence
from crawld.authoring.evidence import Finding, Pair, Slot
from crawld.authoring.extraction import Rule
from crawld.authoring.rows import RowSet, find_rows
from crawld.authoring.search import Scope
from crawld.authoring.steps import as_compared
from crawld.authoring.toml_text import Edit, KeyPath, short
from crawld.authoring.tree import fold
from crawld.authoring.values import Known, is_empty

MOST_ROWS = 200  # of a page
_EXAMPLES = 4
_ENOUGH = 0.8  # of the known rows that the pages still have
# A new row may well have the number that an old one had, so a number alone names no row.
_WEIGHT_OF_A_NUMBER = 0.4


@dataclass(eq=False)
class Record:
    """A row as it was."""

    holder: Pair  # its page
    row: Scope
    values: dict[str, Any]
    forms: dict[str, list[Known]]
    keys: dict[str, float]  # texts by which it can be known again, with their weights


def read_values(slots: Sequence[Slot], rows: Sequence[Scope], given: Rule) -> list[dict[str, Any]]:
    """What the old rules gave. Later fields may use earlier ones, and what is `given`."""
    found = [dict(given) for _ in rows]
    for slot in slots if rows else ():
        is_simple = "fields" not in slot.then
        rule = evidence.without(slot.then, ["keep"]) if isinstance(slot.then, dict) else slot.then
        reader = rows[0].index.extraction.field(rule if is_simple else as_compared(rule))
        for row, values in zip(rows, found, strict=True):
            values[slot.name] = reader.read(row.row, values) if reader else None
    return found


def headings(slots: Sequence[Slot]) -> list[str]:
    rules = (rule for slot in slots for rule in (slot.then, slot.now) if rule)
    columns = (evidence.first_alternative(rule).get("column") for rule in rules)
    return [column for column in columns if isinstance(column, str)]


def records_of(holder: Pair, each: Rule, slots: Sequence[Slot]) -> list[Record]:
    rows, extraction = (
        holder.old.rows(each, headings(slots))[:MOST_ROWS],
        holder.old.index.extraction,
    )
    pairs = zip(rows, read_values(slots, rows, holder.values), strict=True)
    records = [Record(holder, row, values, {}, {}) for row, values in pairs]
    for slot in slots:
        first = evidence.first_alternative(slot.then)
        if first.keys() & {"from", "header", "value", "each", "fields"}:
            continue
        rules = (as_compared(slot.then), evidence.source_of(slot.then))
        final, raw = map(extraction.field, rules)
        type = evidence.first_alternative(rules[0]).get("type")
        for record in records if final else ():
            if is_empty(value := final and final.read(record.row.row, record.values)):
                continue
            forms = [Known.of(value, type)]
            is_link = type == "url" and not first.keys() & {"template", "re"}
            if raw and not is_link and not is_empty(text := raw.read(record.row.row)):
                forms.append(Known.of(text))
            record.forms[slot.name] = list(dict.fromkeys(forms))
            is_name = forms[0].form in ("text", "url") and forms[0].is_distinctive
            for known in forms:
                record.keys[_key(known.value)] = 1 if is_name else _WEIGHT_OF_A_NUMBER
    return records


def _key(value: Any) -> str:
    return fold(str(int(value) if isinstance(value, float) and value.is_integer() else value))


def _keys_in(row: Scope) -> Iterator[str]:
    join = row.index.response.urljoin
    for data in row.json:
        for leaf in data.leaves:
            yield _key(leaf.value)
            if isinstance(leaf.value, str) and "/" in leaf.value:
                yield _key(join(leaf.value))
    if row.node:
        tree, last = row.node.tree, [row.node, *row.following][-1]
        for node in tree.nodes[row.node.number : last.last + 1]:
            yield tree.text[node.start : node.end] if node.size < 2000 else ""
            for name, value in node.attrs.items():
                yield _key(join(value) if name in ("href", "src") else value)
        yield from (fold(piece.text) for piece in tree.pieces_in(row.node.start, last.end))


def _align(rows: Sequence[Scope], records: Sequence[Record]) -> dict[Record, Scope]:
    counts = Counter(key for record in records for key in record.keys)
    owners = {key: one for one in records for key in one.keys if counts[key] == 1}
    best: dict[Record, tuple[float, Scope]] = {}
    for row in rows:
        votes: dict[Record, float] = {}
        for key in owners.keys() & _keys_in(row):
            votes[owners[key]] = votes.get(owners[key], 0) + owners[key].keys[key]
        ranked = sorted(votes.items(), key=lambda vote: -vote[1])
        if not ranked or (len(ranked) > 1 and ranked[1][1] > 0.7 * ranked[0][1]):
            continue
        record, weight = ranked[0]
        has_name = any(w == 1 and key in owners for key, w in record.keys.items())
        if (weight >= 0.8 or not has_name) and weight > best.get(record, (0,))[0]:
            best[record] = weight, row
    return {record: row for record, (_, row) in best.items()}


class RowRepair:
    """The rows of a list, on the pages whose old rows are known."""

    def __init__(self, holders: Sequence[Pair], each: Rule, slots: Sequence[Slot]) -> None:
        self._headings = headings(slots)
        self._records = {holder: records_of(holder, each, slots) for holder in holders}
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
            found |= _align(rows, records)
            every += rows
        # New rows push old ones on to the next page.
        taken, known = set(found.values()), {key for one in found for key in _names(one)}
        left = [one for one in self._all if one not in found and not _names(one) <= known]
        return found | _align([row for row in every if row not in taken], left), len(every)

    def _is_still_there(self, record: Record) -> bool:
        names = [forms for forms in record.forms.values() if _key(forms[0].value) in _names(record)]
        longest = max(names, key=lambda forms: len(str(forms[0].value)), default=[])
        spots = (spot for known in longest for spot in record.holder.new.spots(known))
        return any(spot.is_whole and not spot.is_aside for spot in spots)

    def finding(self, label: str, path: KeyPath, each: Rule) -> Finding | None:
        """None if `each` still selects the rows."""
        total = len(self._all)
        now, count = self._aligned(each)
        if len(now) >= 0.95 * total:
            return None
        best, found = self._best() or (each, {})
        if count and 0.9 * len(found) <= len(now):
            return None
        missed = [one for one in self._all if one not in found]
        asked = evidence.spread(missed, 40)
        still_there = len(missed) * sum(map(self._is_still_there, asked)) / max(1, len(asked))
        checked = [one for one in found if one not in self._examples]
        if not checked or len(found) < _ENOUGH * (len(found) + still_there):
            nearest = f"The nearest, {short(best)}, finds {len(found)} of {total} known rows"
            gone = "None of its known rows is in a list there now"
            selects = "misses known rows" if count else "selects no rows"
            return Finding(label, f"{selects}. {nearest if found else gone}")
        message = f"matches {len(found)} of {total} known rows, and did not learn from "
        message += f"{len(checked)} of them. The old rule matches {len(now)}"
        return Finding(label, message, Edit(path, each, best))

    def _best(self) -> tuple[Rule, dict[Record, Scope]] | None:
        """Of those that find about as many known rows as any, the one whose rows have most."""
        tried = [(rows, *self._aligned(rows.each)) for rows in self._candidates()]
        most = max((len(found) for _, found, _ in tried), default=0)
        ranked = [
            ((-len(rows.fields), -rows.whole, -len(found), size, rows.cost), rows.each, found)
            for rows, found, size in tried
            if len(found) >= _ENOUGH * most
        ]
        return min(ranked, key=lambda one: one[0])[1:] if ranked else None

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


def _names(record: Record) -> set[str]:
    return {key for key, weight in record.keys.items() if weight == 1} or set(record.keys)
