"""The places where a value stands on a page, and the sources that could read it there."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from crawld.authoring import css, names, values
from crawld.authoring.extraction import Rule
from crawld.authoring.json_data import HIGHLIGHT, JsonData, Leaf
from crawld.authoring.tree import HEADINGS, Node, Piece, fold
from crawld.authoring.values import Known

_NAMING = ("id", "class", "itemprop", "property", "name", "data-testid", "data-label", "rel")
_LAST_LABEL = re.compile(r"((?:[^\W\d]+ )?[^\W\d]+) ?[:：]\W{0,3}$")
_LONGEST_PART = 300
_SELECTORS_WITH_A_REGEX = 8


class Source(NamedTuple):
    """The keys of a rule that say where its value is. `node` must be the first match of `css`."""

    cost: float
    rule: Rule
    node: Node | None = None


@dataclass(frozen=True)
class Context:
    """What the sources of a spot are relative to, and what is wished of them."""

    top: Node | None  # the row's element; None for the page
    following: Sequence[Node]  # the siblings that belong to the row
    hints: frozenset[str]  # words of the field's name
    many: bool
    columns: Mapping[Node, str]  # in a table's row, its cells with their headings


@dataclass(frozen=True)
class JsonSpot:
    """A value in JSON."""

    data: JsonData
    leaf: Leaf
    is_whole = True
    is_shown = is_struck = False
    node = attribute = None
    caption = ""

    @property
    def is_schema(self) -> bool:
        return "data" in self.data.source

    @property
    def is_aside(self) -> bool:
        way = f"{self.data.source} {self.leaf.path}"
        return bool(re.search("(?i)breadcrumb|related|similar|recommend", way))

    @property
    def name(self) -> str:
        if label := self.data.label(self.leaf.path):
            return label[1]
        keys = [step for step in self.leaf.path if isinstance(step, str)]
        is_vague = bool(keys) and keys[-1] in ("name", "value", "amount", "text", "url", "@id")
        return " ".join(keys[-2:] if is_vague else keys[-1:])

    def sources(self, context: Context) -> Iterator[Source]:
        for cost, expression in self.data.expressions(self.leaf.path, many=context.many):
            source = self.data.source | {"json": expression}
            yield Source(cost, source)
            if HIGHLIGHT.search(str(self.leaf.value)):
                yield Source(cost + 1, source | {"then": {"css": "body"}})


@dataclass(frozen=True)
class NodeSpot:
    """A value in the text of an element, or in one of its attributes."""

    node: Node
    known: Known
    is_whole: bool
    attribute: str | None = None
    piece: Piece | None = None  # the text between two tags, where the value is just that
    within: Rule | None = None  # for HTML inside JSON, the keys that select it
    is_schema = False

    @property
    def is_shown(self) -> bool:
        in_text = self.attribute is None or self.known.form == "url"
        return in_text and not any(one.tag == "head" for one in self.node.lineage())

    @property
    def is_aside(self) -> bool:
        return self.node.is_aside

    @property
    def is_struck(self) -> bool:
        return any(
            one.tag in ("del", "s", "strike") or "line-through" in one.attrs.get("style", "")
            for one in islice(self.node.lineage(), 3)
        )

    @property
    def name(self) -> str:
        """All that the markup calls it: classes, ids, its label, and its column's heading."""
        found = [self.attribute or ""]
        if self.piece and self.piece.after and self.piece.after.is_label:
            found.append(self.piece.after.text)
        for node in self._holders(None):
            found += [node.attrs.get(name, "") for name in _NAMING]
            found += ["title"] * (node.tag in HEADINGS)
            if label := node.label or column_heading(node):
                found.append(label.text)
            elif node.start and (before := node.tree.piece_at(node.start - 1).text.strip()):
                found += [before[-20:]] * before.endswith((":", "："))
        if not self.attribute and (span := self._span(text := self._holders(None)[-1].text)):
            found += [text[: span[0]][-20:], text[span[1] :][:10]] * (len(text) < _LONGEST_PART)
        return " ".join(filter(None, found))

    @property
    def caption(self) -> str:
        """What a reader sees it called, folded: its column's heading, or the words before it."""
        if self.attribute:
            return ""
        holder = self._holders(None)[-1]
        if self.piece and self.piece.after and self.piece.after.is_label:
            return fold(self.piece.after.text).rstrip(":")
        if not self.is_whole and holder.size < _LONGEST_PART and (span := self._span(holder.text)):
            label = _LAST_LABEL.search(holder.text[: span[0]])
            return fold(label[1]) if label else ""
        return caption_of(holder)

    def _holders(self, top: Node | None) -> list[Node]:
        """The elements whose text reads as the value. A number's may hold its currency."""
        found = self.node.wrappers(top)
        if self.known.form in ("number", "date") and not self.attribute:
            for above in islice(found[-1].lineage(), 1, 3):
                extra = above.tree.text[above.start : above.end].replace(
                    above.tree.text[self.node.start : self.node.end], "", 1
                )
                is_unit = len(extra) <= 4 and not re.search(r"[1-9]|\d{3}|[^\W\d]{3}", extra)
                is_unit = is_unit and not found[-1].caption  # two Chinese letters may be a label
                if found[-1] is top or above is top or above.tag == "tr" or not is_unit:
                    break
                found.append(above)
        return found

    def _span(self, text: str) -> tuple[int, int] | None:
        if self.known.form == "number":
            return next(values.number_spans(text, self.known.value), None)
        return values.text_span(text, self.known.value) if self.known.form == "text" else None

    def sources(self, context: Context) -> Iterator[Source]:
        if self.known.form == "url":
            yield from self._of_link(context)
        elif self.attribute:
            yield from self._of_attribute(self.attribute, context)
        else:
            yield from self._of_text(context)

    def _of_link(self, context: Context) -> Iterator[Source]:
        # `type = "url"` finds the link or the image inside an element by itself.
        for level, node in enumerate(islice(self.node.lineage(), 3)):
            yield from _reading(
                node, context, 1.6 * level + 2 * (level > 0 and node is context.top)
            )
            if node is context.top or node in context.following:
                break
        yield from self._of_attribute(self.attribute or "href", context)

    def _of_attribute(self, name: str, context: Context) -> Iterator[Source]:
        extra = 0.3 if name in ("content", "datetime") else 1.5
        text = self.node.attrs[name]
        selectors = _selectors(self.node, context)
        for cost, query in selectors:
            yield Source(cost + extra, {"css": f"{query}::attr({name})"}, self.node)
        if self.node is not context.top and name.startswith("data-"):
            yield Source(1 + extra, {"css": f"[{name}]::attr({name})"}, self.node)
        if not self.is_whole:
            for cost, query in selectors[:_SELECTORS_WITH_A_REGEX]:
                rule = {"css": f"{query}::attr({name})"}
                yield from self._parts(text, Source(cost + extra, rule, self.node))

    def _of_text(self, context: Context) -> Iterator[Source]:
        holders = self._holders(context.top)
        for node in holders:
            yield from _reading(node, context, 0.1 * (node is context.top))
        if self.is_whole:
            return
        if self.piece:
            for cost, query in _selectors(self.node, context):
                yield Source(cost + 0.8, {"css": f"{query}::text"}, self.node)
            if (label := self.piece.after) and label.is_label:
                yield Source(2.8, {"xpath": _after(label, "text()", context)})
        if self.node.size < _LONGEST_PART:
            for node in dict.fromkeys([holders[0], holders[-1]]):
                for source in islice(_reading(node, context, 0), _SELECTORS_WITH_A_REGEX):
                    yield from self._parts(node.text, source)

    def _parts(self, text: str, whole: Source) -> Iterator[Source]:
        if span := self._span(text):
            is_number = self.known.form == "number"
            for more, pattern in values.patterns(text, *span, is_number=is_number):
                # A regex with a label finds its own element among the matches. Any other would
                # read the first that it fits, which may hold an equal value by chance.
                node = None if re.search(r"\w(?:\\s\*)?[:：]", pattern) else whole.node
                yield Source(whole.cost + 1.5 + more, whole.rule | {"re": pattern}, node)


Spot = JsonSpot | NodeSpot


def _selectors(node: Node, context: Context) -> list[css.Priced]:
    if any(sibling.holds(node) for sibling in context.following):
        return css.beside(node, context.following, context.hints)
    return css.selectors(node, context.top, context.hints)


def _reading(node: Node, context: Context, extra: float) -> Iterator[Source]:
    """The sources whose match is this element."""
    if heading := context.columns.get(node):
        yield Source(0.7 + extra, {"column": heading})
    for cost, query in _selectors(node, context):
        yield Source(cost + extra, {"css": query}, node)
    # For a label that is part of another, which :contains() would find.
    if label := node.label or css.unmarked_label(node):
        cost = 3.2 if node.label else 5.2
        yield Source(cost + extra, {"xpath": _after(label, "*", context)})
        if not context.top and (start := _named_part(label)):
            yield Source(cost + extra + 1, {"xpath": start + _after(label, "*", context)})


def _named_part(node: Node) -> str:
    """XPath for the nearest element around it that has a lasting class."""
    classes = (name for one in islice(node.lineage(), 2, 8) for name in one.classes)
    lasting = (one for one in classes if names.class_cost(one) == names.MEANINGFUL)
    return next((f"//*[has-class('{one}')]" for one in lasting if "'" not in one), "")


def _after(label: Node, what: str, context: Context) -> str:
    # XPath's normalize-space() leaves a no-break or an ideographic space alone.
    raw = label.raw.text() if label.tree.document.type == "html" else label.text
    text = re.sub(r"[ \t\r\n]+", " ", raw).strip(" ")
    quoted = f'"{text}"' if "'" in text else f"'{text}'"
    start = ".//" if context.top else "//"
    return f"{start}{label.tag}[normalize-space()={quoted}]/following-sibling::{what}[1]"


def caption_of(node: Node) -> str:
    heading = column_heading(node.wrappers()[-1])
    return fold(heading.text) if heading else node.caption


def table_of(row: Node) -> Node | None:
    return next((one for one in islice(row.lineage(), 3) if one.tag == "table"), None)


def heading_row(row: Node) -> Node | None:
    """The row that names the columns of this row's table."""
    if row.tag != "tr" or not (table := table_of(row)):
        return None
    for part in table.children[:4]:
        if part.tag == "thead" and part.children:
            return part.children[-1]
        if part.tag == "tbody" and part.children and (first := part.children[0]) is not row:
            is_heading = len(first.children) > 1 and all(c.tag == "th" for c in first.children)
            return first if is_heading else None
    return None


def column_heading(cell: Node) -> Node | None:
    if not cell.parent or not (headings := heading_row(cell.parent)) or headings is cell.parent:
        return None
    column = sum(map(_width, cell.siblings[: cell.index]))
    for heading in headings.children:
        if (column := column - _width(heading)) < 0:
            return heading
    return None


def _width(cell: Node) -> int:
    span = fold(cell.attrs.get("colspan", ""))
    return int(span) if span.isdecimal() and len(span) < 4 else 1
