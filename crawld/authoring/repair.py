"""Holds each rule of a kind of page against its samples, as they were and as they are now."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from crawld.authoring import evidence, json_data
from crawld.authoring.evidence import Finding, Pair, Slot, without
from crawld.authoring.extraction import Extraction, Rule
from crawld.authoring.known_field import KnownField
from crawld.authoring.known_rows import headings, read_values
from crawld.authoring.mend_field import FieldRepair
from crawld.authoring.mend_links import LinkRepair
from crawld.authoring.mend_rows import RowRepair
from crawld.authoring.search import PageIndex, Scope
from crawld.authoring.steps import as_compared
from crawld.authoring.toml_text import KeyPath, short
from crawld.authoring.values import Known, is_empty
from crawld.config import Job
from crawld.http.response import Response

_MOST_PAIRS = 80
_OF_A_LINK = (*evidence.SOURCE_KEYS, "from", "re", "replace", "template", "call", "expr")
_OF_THE_ROWS = ("each", "name", "where", *evidence.OF_THE_WHOLE_FIELD)


def examine(
    job: Job,
    kind: str,
    then: Rule,
    responses: Sequence[tuple[Response, Response]],
    moved: Mapping[str, str],
) -> list[Finding]:
    """`then` has the rules by which the old responses were read. `moved` has URLs that redirect."""
    extraction, now = Extraction(job), job.pages[kind].dump()
    pages = []
    for old, new in responses:
        scopes = (PageIndex(one, extraction).scope for one in (old, new))
        pages.append(Pair(next(scopes), next(scopes), extraction.given(old)))
    path = ("pages", kind)
    slots = _slots(kind, (*path, "fields"), then.get("fields", {}), now.get("fields", {}))
    found: list[Finding] = []
    if "each" not in then:
        pages = _with_values(pages, slots)
        found += _fields(slots, _still_items(pages, slots), "page")
    elif "each" in now:
        unnamed = _unnamed_slots(kind, then, now, pages)
        found += _in_rows(f"{kind}.each", path, then, now, [*unnamed, *slots], pages)
        for one in found:
            if one.edit and not one.edit.path:
                one.message = (
                    f"all_fields has lost it. Under fields, {short(one.edit.new)} gives it"
                )
                one.edit = None
    for number, before, rule in _follow_rules(then.get("follow", []), now.get("follow", [])):
        label = f"{kind}.follow[{number + 1}]"
        slot = Slot("link", label, (*path, "follow", number), before, rule)
        if "each" in before and "each" in rule:
            found += _in_rows(f"{label}.each", slot.path, before, rule, _link_slots(slot), pages)
        else:
            found += filter(None, [LinkRepair(slot, pages, extraction, moved).finding()])
            carried = _carry_slots(slot)
            found += _fields(carried, _with_values(pages, carried), "page")
    return found


def _slots(label: str, path: KeyPath, then: Rule, now: Rule) -> list[Slot]:
    """A field that has been removed since is still read, as later ones may use its value."""
    return [
        Slot(name, f"{label}.{name}", (*path, name), rule, now.get(name))
        for name, rule in then.items()
    ]


def _unnamed_slots(kind: str, then: Rule, now: Rule, pages: Sequence[Pair]) -> list[Slot]:
    """For the keys or columns that `all_fields` gave. The file has no place for their rules."""
    if not (then.get("all_fields") and now.get("all_fields")):
        return []
    extraction = pages[0].old.index.extraction
    rows = (row for one in pages for row in extraction.rows(then["each"], one.old.row, None)[:1])
    names = {name: None for row in rows if isinstance(row.data, dict) for name in row.data}
    slots = []
    for name in (one for one in names if one not in then.get("fields", {}) | now.get("fields", {})):
        is_column = then["each"].keys() & {"table", "csv"}
        rule = {"column": name} if is_column else {"json": json_data.expression((name,))}
        slots.append(Slot(name, f"{kind}.{name}", (), rule, rule))
    return slots


def _follow_rules(then: list[Rule], now: list[Rule]) -> Iterator[tuple[int, Rule, Rule]]:
    """Each rule of the file with its old self: an equal one, or else the next to the same kind."""
    left = [rule for rule in then if rule not in now]
    for number, rule in enumerate(now):
        before = rule if rule in then else None
        if before is None and (
            alike := [one for one in left if one.get("kind") == rule.get("kind")]
        ):
            left.remove(before := alike[0])
        if before is not None:
            yield number, before, rule


def _carry_slots(follow: Slot) -> list[Slot]:
    then, now = (rule.get("carry", {}) for rule in (follow.then, follow.now))
    return _slots(f"{follow.label}.carry", (*follow.path, "carry"), then, now)


def _link_slots(follow: Slot) -> list[Slot]:
    """In rows, the link is one more value of each."""
    sends = follow.now.keys() & {"post_form", "post_json", "headers"}
    type = {} if sends else {"type": "url"}

    def as_field(rule: Rule) -> Rule:
        return ({key: rule[key] for key in _OF_A_LINK if key in rule} or {"css": ["a"]}) | type

    def written(rule: Rule) -> Rule:
        if rule == as_field(follow.now):
            return dict(follow.now)
        return without(rule, ["type"]) | without(follow.now, _OF_A_LINK)

    link = replace(follow, then=as_field(follow.then), now=as_field(follow.now), written=written)
    return [*_carry_slots(follow), link]


def _with_values(pairs: Sequence[Pair], slots: Sequence[Slot]) -> list[Pair]:
    return [replace(one, values=read_values(slots, [one.old], one.values)[0]) for one in pairs]


def _still_items(pages: list[Pair], slots: Sequence[Slot]) -> list[Pair]:
    """Without the few pages that have none of their old values, such as of things withdrawn."""

    def has_any(page: Pair) -> bool:
        values = (page.values[slot.name] for slot in slots if _reads_the_page(slot.then))
        known = [one for value in values if not is_empty(value) and (one := Known.of(value))]
        telling = [one for one in known if one.is_distinctive]
        return len(telling) < 2 or any(map(page.new.spots, telling))

    kept = list(filter(has_any, pages))
    return kept if 2 * len(kept) > len(pages) else pages


def _reads_the_page(rule: Any) -> bool:
    first = evidence.first_alternative(rule)
    if first.keys() & {"header", "value"} or first.get("from") == "url":
        return False
    return bool(first.keys() & {*evidence.SOURCE_KEYS, "re", "each", "fields"})


def _in_rows(
    label: str, path: KeyPath, then: Rule, now: Rule, slots: list[Slot], holders: Sequence[Pair]
) -> Iterator[Finding]:
    rows, each = RowRepair(holders, then["each"], slots), now["each"]
    was_edited = each != then["each"] and any(holder.new.rows(each) for holder in holders)
    if not was_edited and (finding := rows.finding(label, (*path, "each"), each)):
        yield finding
        if not finding.edit:
            return
        each = finding.edit.new
    if pairs := rows.pairs(each):
        yield from _fields(slots, evidence.spread(pairs, _MOST_PAIRS), "row")
    else:
        yield from _unfilled(slots, holders, then["each"], each)


def _unfilled(
    slots: list[Slot], holders: Sequence[Pair], then: Rule, now: Rule
) -> Iterator[Finding]:
    """For a list whose rows are all new since the samples were kept."""
    for slot in (one for one in slots if one.now and _reads_the_page(one.now)):
        filled = []
        for rule, each, side in ((slot.then, then, "old"), (slot.now, now, "new")):
            reader = holders[0].old.index.extraction.field(as_compared(rule))
            rows = [
                (r, one)
                for one in holders
                for r in getattr(one, side).rows(each, headings(slots))[:20]
            ]
            values = [reader and reader.read(row.row, one.values) for row, one in rows]
            filled.append(sum(not is_empty(value) for value in values) / max(1, len(values)))
        if filled[0] > 0.5 and not filled[1]:
            message = "has no value, and none of the known rows is left to learn from"
            yield Finding(slot.label, message)


def _fields(slots: Sequence[Slot], pairs: Sequence[Pair], noun: str) -> Iterator[Finding]:
    for slot in slots if pairs else ():
        if slot.now is None or not (_reads_the_page(slot.now) or slot.name == "link"):
            continue
        first = evidence.first_alternative(slot.now)
        is_table = isinstance(slot.now, dict) and isinstance(slot.then, dict)
        if is_table and slot.now.get("from") in ("page", "parent"):
            yield from _around(slot, pairs, noun)
        elif is_table and "each" in slot.now and "each" in slot.then:
            label = f"{slot.label}.each"
            yield from _in_rows(label, slot.path, slot.then, slot.now, _line_slots(slot), pairs)
        elif is_table and "fields" in slot.then and not evidence.source_of(first):
            inner = _line_slots(slot)
            yield from _fields(inner, _with_values(pairs, inner), noun)
        elif finding := FieldRepair(KnownField(slot, pairs), noun).finding():
            yield finding


def _around(slot: Slot, pairs: Sequence[Pair], noun: str) -> Iterator[Finding]:
    """For a field that looks at the row's page or parent."""
    where = slot.now["from"]

    def outer(scope: Scope) -> Scope:
        return scope.index.scope if where == "page" else Scope(scope.index, scope.row.parent)

    moved = [Pair(outer(one.old), outer(one.new), one.values) for one in pairs]
    if where == "page":
        moved, noun = list({one.old: one for one in moved}.values()), "page"
    inner = replace(
        slot,
        then=without(slot.then, ["from"]),
        now=without(slot.now, ["from"]),
        written=lambda rule: slot.written(rule | {"from": where}),
    )
    yield from _fields([inner], moved, noun)


def _line_slots(slot: Slot) -> list[Slot]:
    """The rules that a field applies to each of its own rows, or to give an object."""
    then, now = slot.then, slot.now
    if "fields" in then:
        return _slots(slot.label, (*slot.path, "fields"), then["fields"], now.get("fields", {}))

    def own(rule: Rule) -> Rule:
        return without(rule, _OF_THE_ROWS) or {"css": [":scope"]}

    def written(rule: Rule) -> Rule:
        rest = {key: now[key] for key in _OF_THE_ROWS if key in now}
        return slot.written(now if rule == own(now) else rest | rule)  # type: ignore[no-any-return]

    value = replace(slot, then=own(then), now=own(now), written=written)
    if "name" not in then:
        return [value]
    path = (*slot.path, "name")
    return [Slot("_label", f"{slot.label}.name", path, then["name"], now.get("name")), value]
