"""Where a new `each` gives other rows than the old one, and the site's changes are not why."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from crawld.authoring import evidence
from crawld.authoring.known_rows import Record, key_of, keys_in, text_of
from crawld.authoring.search import Scope
from crawld.authoring.spots import Spot
from crawld.authoring.tree import Node
from crawld.authoring.values import Known

_MOST_LOOKED_FOR = 100  # on a page, of the known rows that were not selected
_NEARLY_ALL = 0.9


@dataclass
class Faults:
    """Known rows that are on the page but not selected, and selected things that are no rows."""

    missed: list[Record] = field(default_factory=list)
    strays: list[Node] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.missed or self.strays)

    def __str__(self) -> str:
        parts = []
        if self.missed:
            name = str(self.missed[0].longest_name[0].value)[:60]
            parts.append(f"misses known rows that are still on the page, such as {name!r}")
        if self.strays:
            text = " ".join(self.strays[0].text.split())[:60] or f"<{self.strays[0].tag}>"
            parts.append(f"takes in things that are no items, such as {text!r}")
        return ", and ".join(parts)


def missed(
    records: Sequence[Record], old: Sequence[Scope], new: Sequence[Scope]
) -> Iterator[Record]:
    """The rows of one page whose values stand outside its `new` rows."""
    records = [one for one in records if one.longest_name]
    had = Counter(key_of(one.longest_name[0].value) for one in records)
    has = Counter(key for row in new for key in set(keys_in(row)))

    def is_selected(record: Record) -> bool:
        keys = [key_of(known.value) for known in record.longest_name]
        return max(has[key] for key in keys) >= had[keys[0]]

    were_rows, are_rows = _elements(old), _elements(new)
    for record in evidence.spread([r for r in records if not is_selected(r)], _MOST_LOOKED_FOR):
        page, name = record.holder, record.longest_name
        places = [one for one in _outside(page.new, name, are_rows) if one.is_whole]
        if any(has[key_of(known.value)] for known in name):  # JSON may be that of the selected row
            places = [one for one in places if one.node]
        # A banner may have named the row before too, and a list of sold things gives names alone.
        before = [one for one in _outside(page.old, name, were_rows) if one.is_whole and one.node]
        left = sum(bool(_outside(page.new, forms, are_rows)) for forms in record.forms.values())
        if len(places) > len(before) and 2 * left > len(record.forms):
            yield record


def strays(
    page: Scope, old: Sequence[Scope], new: Sequence[Scope], known: Collection[Scope]
) -> Iterator[Node]:
    """Those of a page's `new` rows that are neither `known` nor have joined the list.

    `page` is the page as it was. A stray stood outside the list then, or is built unlike its rows.
    """
    counts = Counter(part for row in known for part in _parts(row))
    usual = {part for part, count in counts.items() if count >= _NEARLY_ALL * len(known)}
    lists = {row.node.parent for row in known if row.node}
    old_texts = {text_of(row) for row in old}
    were_rows = _elements(old)
    around = _texts_around(page, were_rows)
    old_lists = {node.parent for node in were_rows if node.parent}
    between = (node for one in old_lists for node in one.children if node not in were_rows)
    passed_over = {node.tree.text[node.start : node.end] for node in between if node.size}
    for row in new:
        if row.node and row not in known and (text := text_of(row)) not in old_texts:
            # A short text, such as a number, may be there by chance.
            was_there = Known(text).is_distinctive and text in around
            parts = _parts(row)
            is_unlike = 2 * len(usual & parts) < len(usual)
            # The old page may have announced a row that has joined, but that is like the others.
            is_among_them = row.node.parent in lists and usual <= parts
            if is_unlike or text in passed_over or (was_there and not is_among_them):
                yield row.node


def _elements(rows: Iterable[Scope]) -> set[Node]:
    return {node for row in rows if row.node for node in (row.node, *row.following)}


def _outside(page: Scope, forms: Sequence[Known], rows: set[Node]) -> list[Spot]:
    spots = {spot.node or id(spot): spot for known in forms for spot in page.spots(known)}
    return [
        spot
        for spot in spots.values()
        if not spot.is_aside and (not spot.node or rows.isdisjoint(spot.node.lineage()))
    ]


def _texts_around(page: Scope, rows: set[Node]) -> set[str]:
    """Those of the elements that are outside the rows."""
    if not page.node:
        return set()
    tree, texts, number = page.node.tree, set(), page.node.number
    while number <= page.node.last:
        node = tree.nodes[number]
        if node in rows:
            number = node.last
        elif node.size < 2000:
            texts.add(tree.text[node.start : node.end])
        number += 1
    return texts


def _parts(row: Scope) -> set[str]:
    """The tags and classes of what it holds."""
    if not row.node:
        return set()
    inside = row.node.tree.nodes[row.node.number + 1 : [row.node, *row.following][-1].last + 1]
    held = [node for node in inside if node.size or node.tag == "img"]
    return {f"{node.tag}.{kind}" for node in held for kind in node.kinds or [""]}
