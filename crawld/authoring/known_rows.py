"""The rows that a list had, and which of its rows each of them is now."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from crawld.authoring import evidence
from crawld.authoring.evidence import Pair, Slot
from crawld.authoring.extraction import Rule
from crawld.authoring.search import Scope
from crawld.authoring.steps import as_compared
from crawld.authoring.tree import fold
from crawld.authoring.values import Known, is_empty

_MOST_RECORDS = 5000  # of a page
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

    @property
    def names(self) -> set[str]:
        """The keys that another row is unlikely to have by chance, or else all of them."""
        return {key for key, weight in self.keys.items() if weight == 1} or set(self.keys)

    @property
    def longest_name(self) -> list[Known]:
        """Its forms. None if the row gave no value."""
        names = [forms for forms in self.forms.values() if key_of(forms[0].value) in self.names]
        return max(names, key=lambda forms: len(str(forms[0].value)), default=[])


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
        holder.old.rows(each, headings(slots))[:_MOST_RECORDS],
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
                record.keys[key_of(known.value)] = 1 if is_name else _WEIGHT_OF_A_NUMBER
    return records


def key_of(value: Any) -> str:
    return fold(str(int(value) if isinstance(value, float) and value.is_integer() else value))


def keys_in(row: Scope) -> Iterator[str]:
    join = row.index.response.urljoin
    for data in row.json:
        for leaf in data.leaves:
            yield key_of(leaf.value)
            if isinstance(leaf.value, str) and "/" in leaf.value:
                yield key_of(join(leaf.value))
    if row.node:
        tree, last = row.node.tree, [row.node, *row.following][-1]
        for node in tree.nodes[row.node.number : last.last + 1]:
            yield tree.text[node.start : node.end] if node.size < 2000 else ""
            for name, value in node.attrs.items():
                yield key_of(join(value) if name in ("href", "src") else value)
        yield from (fold(piece.text) for piece in tree.pieces_in(row.node.start, last.end))


def align(rows: Sequence[Scope], records: Sequence[Record]) -> dict[Record, Scope]:
    counts = Counter(key for record in records for key in record.keys)
    owners = {key: one for one in records for key in one.keys if counts[key] == 1}
    best: dict[Record, tuple[float, Scope]] = {}
    for row in rows:
        votes: dict[Record, float] = {}
        for key in owners.keys() & keys_in(row):
            votes[owners[key]] = votes.get(owners[key], 0) + owners[key].keys[key]
        ranked = sorted(votes.items(), key=lambda vote: -vote[1])
        if not ranked or (len(ranked) > 1 and ranked[1][1] > 0.7 * ranked[0][1]):
            continue
        record, weight = ranked[0]
        has_name = any(w == 1 and key in owners for key, w in record.keys.items())
        if (weight >= 0.8 or not has_name) and weight > best.get(record, (0,))[0]:
            best[record] = weight, row
    return {record: row for record, (_, row) in best.items()}


def align_by_text(rows: Sequence[Scope], records: Sequence[Record]) -> dict[Record, Scope]:
    """For rows with no value of their own: each takes the next that reads just as it did."""
    waiting = defaultdict(list)
    for record in (one for one in reversed(records) if text_of(one.row)):
        waiting[text_of(record.row)].append(record)
    found = {}
    for row in rows:
        if (alike := waiting.get(text_of(row))) and alike[-1].names <= set(keys_in(row)):
            found[alike.pop()] = row
    return found


def text_of(row: Scope) -> str:
    """Folded. A row of JSON has none."""
    return row.node.tree.text[row.node.start : row.node.end] if row.node else ""
