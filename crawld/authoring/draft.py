"""Drafts a kind of page from the values of one item: its rows, fields and next page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import Any

from crawld.authoring import css, examples, names
from crawld.authoring.extraction import Rule
from crawld.authoring.next_page import find_next
from crawld.authoring.rows import RowSet, find_rows
from crawld.authoring.search import Candidate, PageIndex, Scope
from crawld.authoring.spots import Spot, column_heading, heading_row, table_of
from crawld.authoring.toml_text import short
from crawld.authoring.tree import HEADINGS, Node, fold
from crawld.authoring.values import Known, is_empty, same
from crawld.exceptions import CrawldError

_ROWS_TRIED = 60
_LISTS_TRIED = 3
_SPOTS_TRIED = 10
_TYPE_OF = {"number": "float", "date": "date", "url": "url"}
_NOT_ONE_ROW = "The examples are on the page, but not in one row. Take them all from one."


class NoDraft(CrawldError):
    """The examples do not settle a job. The message says why, for each field."""


@dataclass
class _Trial:
    """A candidate, and what it gives in the rows."""

    candidate: Candidate
    values: list[Any]
    fit: float  # the share of rows in which it reads an element like the example's
    is_named: bool  # the markup calls it what the user does
    score: float  # the lowest wins


def draft(index: PageIndex, given: Mapping[str, Sequence[str]]) -> Rule:
    """The first value of each field is the example's. Others are of its row, or of other rows."""
    scope = index.scope
    example = {
        name: examples.forms(name, texts[0], index.response) for name, texts in given.items()
    }
    missing = [
        examples.not_found(index, name, text)
        for name, texts in given.items()
        for text in texts
        if not any(map(scope.spots, examples.forms(name, text, index.response)))
    ]
    if missing and examples.is_script_shell(index):
        missing.append(
            "The page has little but scripts, so they probably load its content. Add --render, "
            "which writes a job with render = true, or give the URL of the JSON that they fetch."
        )
    if missing and (frames := examples.frame_urls(index)):
        missing.append(f"The page shows another in a frame. If it is there, give {frames[0]}")
    if missing:
        raise NoDraft("\n".join(missing))
    lists, refusals = find_rows(scope, example), []
    for rows in [one for one in lists if _is_meant(scope, one, example)][:_LISTS_TRIED]:
        try:
            if rule := _of_list(scope, rows, given):
                return rule
        except NoDraft as refusal:
            refusals.append(refusal)
    if refusals:
        raise refusals[0]
    if any(_is_from_several_rows(scope, rows, example) for rows in lists[:_LISTS_TRIED]):
        raise NoDraft(_NOT_ONE_ROW)
    return {"fields": {name: _field(name, texts, scope, []) for name, texts in given.items()}}


def _is_meant(scope: Scope, rows: RowSet, example: Mapping[str, list[Known]]) -> bool:
    """A page about one thing has lists too: of its facts, its crumbs and related things."""
    inside = len(rows.fields)
    if inside < len(example) and (inside < 2 or 2 * inside <= len(example)):
        return False
    spots = [[one for known in example[name] for one in scope.spots(known)] for name in rows.fields]
    if rows.row and rows.row.is_aside and all(any(not s.is_aside for s in one) for one in spots):
        return False
    titles = scope.markup.tree.by_tag.get("h1", []) if scope.markup else []
    if len(titles) != 1 or (rows.row and rows.row.holds(titles[0])):
        return True
    nodes = (spot.node for found in spots for spot in found if spot.is_whole and spot.node)
    return not any(titles[0] in node.wrappers() for node in nodes if node.size)


def _is_from_several_rows(scope: Scope, found: RowSet, example: Mapping[str, list[Known]]) -> bool:
    """Whether each value is one part of a row, and no row has them all."""
    rows = {row.node for row in scope.rows(found.each)}
    parts: dict[object, Node] = {}
    holding: list[Node] = []
    for name, forms in example.items():
        nodes = [spot.node for known in forms for spot in scope.spots(known) if spot.node]
        holders = [next((one for one in node.lineage() if one in rows), None) for node in nodes]
        if not nodes or not all(holders) or any(one.label for one in nodes[0].wrappers()):
            return False
        node, before = nodes[0], nodes[0].wrappers()[-1].previous
        part = node.tag, node.kinds, node.index * (node is not holders[0])
        # A table of facts has several fields in one column, or names a field beside its value.
        is_named = before and before.size <= 16 and fold(name) in fold(before.text)
        if is_named or parts.setdefault(part, node) is not node:
            return False
        holding += filter(None, holders[:1])
    return len(parts) > 1 and all(one.resembles(other) for one, other in pairwise(holding))


def _of_list(scope: Scope, found: RowSet, given: Mapping[str, Sequence[str]]) -> Rule | None:
    """None if the rows are only parts of a page about one thing, such as its paragraphs."""
    rows, response = scope.rows(found.each), scope.index.response
    forms = [examples.forms(name, given[name][0], response) for name in found.fields]

    def is_the_example(row: Scope) -> bool:
        return row.node is found.row if found.row else all(any(map(row.spots, f)) for f in forms)

    likely = (row for row in rows if found.member is not None and row.row.data == found.member)
    if (own := next(filter(is_the_example, chain(likely, rows)), None)) is None:
        raise NoDraft(_NOT_ONE_ROW)

    def fields(own: Scope, rows: list[Scope]) -> Rule:
        return {
            name: _field(name, one, own, rows) if name in found.fields else _shared(name, one, own)
            for name, one in given.items()
        }

    each, rules = found.each, fields(own, rows)
    if len(found.fields) < len(given) and _is_alone(own, rows, [rules[n] for n in found.fields]):
        return None
    if table := _with_unmarked_headings(scope, found, rows):
        lines = scope.rows(table, None)
        by_heading = fields(lines[rows.index(own)], lines)
        if any("column" in rule for rule in by_heading.values()):
            each, rules = table, by_heading
    return {"each": each, **find_next(scope.index), "fields": rules}


def _is_alone(own: Scope, rows: list[Scope], rules: list[Rule]) -> bool:
    """Whether no other row has a value for more than half of the fields."""
    readers = [reader for rule in rules if (reader := own.index.extraction.field(rule))]
    return not any(
        2 * sum(not is_empty(reader.read(row.row)) for reader in readers) > len(readers)
        for row in rows[: 2 * _ROWS_TRIED]
        if row is not own
    )


def _with_unmarked_headings(scope: Scope, found: RowSet, rows: list[Scope]) -> Rule | None:
    """An `each` for the same rows as a table, if it has its headings in a first row of <td>."""
    row = found.row
    table = table_of(row) if row and row.tag == "tr" and not heading_row(row) else None
    for _, query in css.selectors(table, None)[:4] if table else ():
        lines = scope.rows({"table": query}, None)
        if lines and lines[0].columns and [x.node for x in lines] == [x.node for x in rows]:
            return {"table": query}
    return None


def _shared(name: str, texts: Sequence[str], row: Scope) -> Rule:
    """For a value that stands outside the row: the heading of its section, or of the page."""
    page = row.index.scope
    for spot in page.spots(Known(texts[0])) if row.node else ():
        around = spot.node.wrappers() if spot.node and spot.is_whole else []
        for heading in (one for one in around if one.tag in HEADINGS):
            rule = {"xpath": f"preceding::{heading.tag}[1]"}
            if len(heading.tree.by_tag[heading.tag]) > 1 and _gives(rule, row, texts[0]):
                return rule
    for spot in page.spots(Known(texts[0])) if not row.node else ():
        if spot.node is None and _gives(
            rule := {"json": spot.name, "from": "parent"}, row, texts[0]
        ):
            return rule
    rule = _field(name, texts, page, [])
    query = rule.get("css", "").partition("::")[0]
    is_repeated = query and page.node and len(page.node.tree.select(page.node, query)) > 1
    if is_repeated or "[" in rule.get("json", "") or "nth-" in query:
        raise NoDraft(
            f"{name}: {texts[0]!r} is on the page, but not in the row that has the other "
            "examples. Take them all from one row."
        )
    return rule | {"from": "page"}


def _gives(rule: Rule, row: Scope, text: str) -> bool:
    reader = row.index.extraction.field(rule)
    return bool(reader and _is_example(Known(text), reader.read(row.row)))


def _is_example(known: Known, value: Any) -> bool:
    if known.form == "text":
        return not is_empty(value) and fold(str(value)) == fold(known.value)
    return same(value, known.value, known.form)


def _field(name: str, texts: Sequence[str], own: Scope, rows: list[Scope]) -> Rule:
    response, hints = own.index.response, names.words(name)
    tried = rows if len(texts) > 1 else rows[:: len(rows) // _ROWS_TRIED + 1]
    forms = examples.forms(name, texts[0], response)
    for known in forms:
        spots = own.spots(known)
        if known.form == "text" and forms[-1].form == "url":  # a link is of use only if absolute
            spots = [one for one in spots if one.attribute not in ("href", "src")]
        wanted = [
            next((one for one in found if one.form == known.form), found[0])
            for found in (examples.forms(name, text, response) for text in texts)
        ]
        ending = {"type": _TYPE_OF[known.form]} if known.form != "text" else {}
        trials = _trials(own, tried, spots, ending, wanted, hints)
        if not trials:
            continue
        best = trials[0]
        rule = best.candidate.rule
        if known.form in ("number", "date") and not rule.keys() & {"many", "then"}:
            if not (typed := _with_type(name, texts[0], rule, own, rows)):
                continue
            rule = typed
        elif known.form == "text" and not rule.keys() & {"many", "then"}:
            rule |= _later_type(name, texts[0], rule, own, rows or [own])
        if rival := next((one for one in trials[1:] if _is_rival(one, best, known)), None):
            raise NoDraft(
                f"{name}: {texts[0]!r} stands in two places that fit equally well, "
                f"{short(best.candidate.rule)} and {short(rival.candidate.rule)}. Give an "
                f"example in which they differ{f', or a second --example {name}=...' * bool(rows)}."
            )
        return rule
    shown = " and ".join(map(repr, texts))
    within = next((spot.node.text for spot in own.spots(Known(texts[0])) if spot.node), "")
    advice = f" It is part of {within[:200]!r}: give all of that." * (fold(within) > fold(texts[0]))
    raise NoDraft(f"{name}: no selector gives just {shown}.{advice}")


def _trials(
    own: Scope,
    rows: list[Scope],
    spots: list[Spot],
    ending: Rule,
    wanted: list[Known],
    hints: frozenset[str],
) -> list[_Trial]:
    """The best rule for each spot, best first."""

    def has_all(values: Any) -> bool:
        members = values if isinstance(values, list) else []
        return all(any(_is_example(known, one) for one in members) for known in wanted)

    spots = sorted(spots, key=lambda spot: _doubt(spot) - _is_named(spot, hints))[:_SPOTS_TRIED]
    ways: list[tuple[Rule, Any]] = [(ending, partial(_is_example, wanted[0]))]
    if len(wanted) > 1:
        ways.insert(0, (ending | {"many": True}, has_all))
    for steps, accepts in ways:
        best = []
        for spot in spots:
            found = own.candidates(spot, [steps], accepts, hints)
            trials = [_trial(one, own, rows, hints) for one in found]
            if len(wanted) > 1 and "many" not in steps:
                trials = [one for one in trials if has_all(one.values)]
            best += sorted(trials, key=lambda one: one.score)[:1]
        if best:
            return sorted(best, key=lambda one: one.score)
    return []


def _is_named(spot: Spot, hints: frozenset[str]) -> bool:
    return bool(hints & names.words(spot.name))


def _doubt(spot: Spot) -> float:
    """How unlikely it is that the user has copied the example from there."""
    node = spot.node
    is_hidden = node is not None and not spot.is_shown
    is_other = spot.is_struck or bool(names.qualifiers(spot.name))
    return 3 * spot.is_aside + 2 * is_other + is_hidden + 1.5 * (not spot.is_whole)


def _trial(candidate: Candidate, own: Scope, rows: list[Scope], hints: frozenset[str]) -> _Trial:
    rule, node, spot = candidate.rule, candidate.node, candidate.spot
    values = [candidate.reader.read(row.row) for row in rows]
    pairs = zip(rows, values, strict=True)
    filled = [(row, value) for row, value in pairs if not is_empty(value)]
    fit = sum(_likeness(row.first_match(rule), node) if node else 1 for row, _ in filled)
    fit = fit / len(rows) if rows else 1
    is_named = _is_named(spot, hints)
    score = candidate.cost - 20 * fit + _doubt(spot) - 1.2 * is_named
    score += 4 * any(str(value).endswith(("...", "…")) for _, value in filled)
    score += 2 * (len(filled) > 2 and all(value == filled[0][1] for _, value in filled))
    if node and own.node:
        count = len(node.tree.select(own.node, rule["css"].partition("::")[0]))
        if rule.get("many"):
            score += 0.3 * count
        elif count > 1:  # it rests on the order of the matches
            score += 0.7 if rows and node.tag != "td" else 2
    return _Trial(candidate, values, fit, is_named, score)


def _likeness(found: Node | None, example: Node) -> float:
    """A selector that is too wide reads some other element in the rows that lack the field."""
    if found is None or found.tag != example.tag:
        return -0.5
    cells = [next((n for n in one.lineage() if n.tag == "td"), None) for one in (found, example)]
    one, two = (cell and column_heading(cell) for cell in cells)
    if one and two and one.parent is not two.parent:  # in another table, the heading decides
        return 1 if fold(one.text) == fold(two.text) else -0.5
    if found.kinds & example.kinds:
        return 1
    if cells[0] and cells[1] and cells[0].index != cells[1].index:
        return 0 if len(cells[0].siblings) < len(cells[1].siblings) else -0.5
    if found.label and example.label and found.label.tag != "dt":
        return 1 if found.label.text == example.label.text or found.tag == "td" else -0.5
    has_same_parent = found.parent and example.parent and found.parent.resembles(example.parent)
    if found.kinds == example.kinds:
        return 1 if has_same_parent else 0.6
    is_other_field = any(one.kinds and one.kinds == found.kinds for one in example.siblings)
    return 0.8 if found.index == example.index and not is_other_field else -0.5


def _is_rival(other: _Trial, best: _Trial, known: Known) -> bool:
    one, two = best.candidate.spot, other.candidate.spot
    if (one.node is None) != (two.node is None) or _doubt(one) != _doubt(two):
        return False
    if (
        best.is_named > other.is_named
        or other.fit < best.fit - 0.1
        or other.score > best.score + 3.5
    ):
        return False
    if one.node and two.node and (one.node.holds(two.node) or two.node.holds(one.node)):
        return False
    if not best.values:  # with no other row to tell them apart, two numbers may be two facts
        return known.form == "number" and not best.is_named and one.name != two.name
    pairs = zip(best.values, other.values, strict=True)
    differing = [(a, b) for a, b in pairs if not (is_empty(a) or is_empty(b) or a == b)]
    return len({str(b) for b in other.values}) > 1 and bool(differing)


def _later_type(name: str, text: str, rule: Rule, own: Scope, rows: list[Scope]) -> Rule:
    """The one type that reads every row. With two, such as day or month first, it stays text."""

    def count(steps: Rule) -> int:
        reader = own.index.extraction.field(rule | steps)
        return sum(reader.read(row.row) is not None for row in rows[:500]) if reader else 0

    fitting = [one for one in examples.later_types(name, text) if count(one) == count({})]
    return fitting[0] if len(fitting) == 1 else {}


def _with_type(name: str, text: str, rule: Rule, own: Scope, rows: list[Scope]) -> Rule | None:
    """The rule with the type that suits every row. None if they are better left as text."""
    bare = {key: value for key, value in rule.items() if key != "type"}
    rows = rows[:: len(rows) // 500 + 1] or [own]
    plain, typed = own.index.extraction.field(bare), own.index.extraction.field(rule)
    assert plain and typed
    written, converted = ([reader.read(row.row) for row in rows] for reader in (plain, typed))
    if not examples.suit_type(written, converted, plain.read(own.row)):
        return None
    if rule["type"] == "date":
        return rule
    if all(value is None or isinstance(value, int | float) for value in written):
        return bare
    are_whole = all(value is None or value.is_integer() for value in converted)
    return rule | {"type": "int"} if are_whole and examples.is_whole_number(name, text) else rule
