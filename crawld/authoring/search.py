"""The search from a known value to the rules that give it. `new` and `repair` both rest on it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any

from crawld.authoring import json_data, values
from crawld.authoring.extraction import Extraction, Reader, Rule
from crawld.authoring.json_data import JsonData
from crawld.authoring.spots import Context, JsonSpot, NodeSpot, Source, Spot, heading_row
from crawld.authoring.tree import Node, Tree, fold
from crawld.authoring.values import Known
from crawld.extract.rows import Element, Page, Row, Value
from crawld.extract.tables import CsvRow, TableRow
from crawld.http.response import Response
from crawld.http.sniffing import starts_as_json
from crawld.selector import Document, DocumentError

MOST_SPOTS = 24
_MOST_RULES_PER_SPOT = 14
_MOST_TRIES_PER_SPOT = 120
_MOST_SIBLINGS = 3
_MOST_FRAGMENTS = 20
_NOT_DATA = ("style", "width", "height", "colspan", "rowspan", "tabindex", "size", "srcset")
_HOLDS_URL = re.compile(r"href|src|url|link|original|content|poster|image")
_CSV_URL = re.compile(r"(?i)[^?]*\.[ct]sv(?:\?|$)")
_JSONP = re.compile(r"\s*(?:/\*\*/\s*)?(?:var\s+)?[\w$.]+\s*[(=]\s*[\[{]")


@dataclass
class Candidate:
    """A rule that has given a known value."""

    cost: float
    rule: Rule
    reader: Reader
    spot: Spot
    node: Node | None  # the first match of its selector, where that is what it reads


class Markup:
    """A document's tree, with its attributes indexed by what they hold."""

    def __init__(self, document: Document, response: Response) -> None:
        self.tree = Tree(document)
        self._response = response

    @cached_property
    def attributes(self) -> dict[str, list[tuple[Node, str]]]:
        index = defaultdict(list)
        for node in self.tree.nodes:
            for name, value in node.attrs.items():
                if value and name != "class" and name not in _NOT_DATA:
                    index[fold(value)].append((node, name))
        return index

    @cached_property
    def links(self) -> dict[str, list[tuple[Node, str]]]:
        """By absolute URL, and by that without its fragment, as a follow rule gives it."""
        index = defaultdict(list)
        for node in self.tree.nodes:
            for name, value in node.attrs.items():
                if value and _HOLDS_URL.search(name):
                    url = self._response.urljoin(value.strip())
                    for key in {url, url.partition("#")[0]}:
                        index[key].append((node, name))
        return index


class PageIndex:
    """A response, made ready for searching."""

    def __init__(self, response: Response, extraction: Extraction) -> None:
        self.response, self.extraction = response, extraction
        self.page = Page(response)
        self._markups: dict[Document, Markup] = {}
        self.scope = Scope(self, self.page)

    def markup_of(self, document: Document) -> Markup:
        if document not in self._markups:
            self._markups[document] = Markup(document, self.response)
        return self._markups[document]

    @cached_property
    def is_csv(self) -> bool:
        response = self.response
        return response.media_type.endswith("csv") or bool(_CSV_URL.match(response.url))

    @cached_property
    def json_body(self) -> Any:
        """None unless the body is JSON, which servers send under any type, or CSV."""
        response = self.response
        if self.is_csv and (rows := self.extraction.rows({"csv": True}, self.page)):
            return [row.data for row in rows]
        if not (starts_as_json(response.body) or _JSONP.match(response.text[:200])):
            return None
        try:
            return self.page.data
        except DocumentError:
            return None


class Scope:
    """A page or one of its rows, as the place in which values are looked for."""

    def __init__(self, index: PageIndex, row: Row) -> None:
        self.index, self.row = index, row
        self._spots: dict[Known, list[Spot]] = {}
        self._rows: dict[str, list[Scope]] = {}

    def rows(self, each: Rule | None, headings: Collection[str] | None = ()) -> list[Scope]:
        if not each:
            return [self]
        if (key := repr((each, headings))) not in self._rows:
            found = self.index.extraction.rows(each, self.row, headings)
            self._rows[key] = [Scope(self.index, row) for row in found]
        return self._rows[key]

    @cached_property
    def markup(self) -> Markup | None:
        row = self.row
        if isinstance(row, Page) and self.index.json_body is not None:
            return None
        if isinstance(row, Value) and not isinstance(row.data, str):
            return None
        try:
            return self.index.markup_of(row.place[0])
        except DocumentError:
            return None

    @cached_property
    def node(self) -> Node | None:
        return self.markup.tree.node_of(self.row.place[1]) if self.markup else None

    @cached_property
    def following(self) -> list[Node]:
        return following(self.node) if self.node and isinstance(self.row, Element) else []

    @cached_property
    def columns(self) -> dict[Node, str]:
        """In a table's row, its cells by heading. One with `rowspan` may be in an earlier row."""
        if not (isinstance(self.row, TableRow) and self.node):
            return {}
        cells = ((self.row.cell(n), name, n) for n, name in enumerate(self.row.columns.names))
        return {
            node: name
            for cell, name, place in reversed(list(cells))
            if cell and name != str(place + 1) and (node := self.node.tree.node_of(cell.node))
        }

    def shows(self, folded: str) -> bool:
        """Whether it has this text, or its table has it as a heading."""
        if not self.node:
            return False
        parts = filter(None, [self.node, *self.following, heading_row(self.node)])
        return any(one.tree.text.find(folded, one.start, one.end) >= 0 for one in parts)

    @cached_property
    def json(self) -> list[JsonData]:
        index, row = self.index, self.row
        if not (self.markup and self.node):
            data = row.data if isinstance(row, Value) else index.json_body
            return [JsonData(data)] if data is not None else []
        is_page = isinstance(row, Page)
        described = list(json_data.schema_objects(index.page, index.extraction)) if is_page else []
        scripts = json_data.scripts(index.page, self.markup.tree, self.node)
        others = (one for one in scripts if not (described and "ld+json" in str(one.source)))
        return [*described, *others, *json_data.attributes(self.markup.tree, self.node)]

    @cached_property
    def fragments(self) -> list[tuple[Rule, Scope]]:
        """The HTML that its JSON holds, each piece with the keys of a rule that select it."""
        found = (
            (data.source | {"json": json_data.expression(path)}, value)
            for data in self.json
            for path, value in data.leaves
            if isinstance(value, str) and "</" in value
        )
        return [
            (source, Scope(self.index, Value(self.index.page, html)))
            for source, html in islice(found, _MOST_FRAGMENTS)
        ]

    def spots(self, known: Known) -> list[Spot]:
        """Where the value stands. Those where it is the whole text come first."""
        if known not in self._spots:
            found: list[Spot] = []
            if self.markup and self.node:
                found += find(self.markup, known, [self.node, *self.following])
                for cell in (one for one in self.columns if one.parent is not self.node):
                    found += find(self.markup, known, [cell])
            for data in self.json:
                leaves = data.find(known, self.index.page)[:MOST_SPOTS]
                found += [JsonSpot(data, leaf) for leaf in leaves]
            for source, fragment in self.fragments if not found else ():
                inner = (one for one in fragment.spots(known) if isinstance(one, NodeSpot))
                found += [replace(one, within=source) for one in inner]
            self._spots[known] = sorted(found, key=lambda spot: not spot.is_whole)
        return self._spots[known]

    def candidates(
        self,
        spot: Spot,
        endings: Sequence[Rule],
        accepts: Callable[[Any], bool],
        hints: frozenset[str],
        known: Mapping[str, Any] | None = None,
    ) -> list[Candidate]:
        """The cheapest rules that read a value which is accepted from this spot.

        A rule is a source with one of `endings`: the steps that follow, such as a `type`.
        """
        many = any(one.get("many") or "join" in one for one in endings)
        top = self.node if isinstance(self.row, Element) else None
        context = Context(top, self.following, hints, many, self.columns)
        within = spot.within if isinstance(spot, NodeSpot) else None
        if within:
            context = Context(None, [], hints, many, {})
        sources = sorted(spot.sources(context), key=lambda source: source.cost)
        if isinstance(self.row, CsvRow) and isinstance(spot, JsonSpot):
            sources = [Source(0, {"column": spot.leaf.path[0]})]
        # The dearest goes by position alone, and works where nothing else does.
        tried = sources[:_MOST_TRIES_PER_SPOT] + sources[_MOST_TRIES_PER_SPOT:][-3:]
        found: dict[str, Candidate] = {}
        for cost, source, node in tried:
            if within:
                cost, node = cost + 2, None
            elif node and self.first_match(source) is not node:
                continue
            for place, ending in enumerate(endings):
                rule = within | {"then": source | ending} if within else source | ending
                if repr(rule) in found or source.keys() & ending.keys():
                    continue
                reader = self.index.extraction.field(rule)
                if reader and accepts(reader.read(self.row, known)):
                    found[repr(rule)] = Candidate(cost + 0.2 * place, rule, reader, spot, node)
                    break
            if len(found) >= _MOST_RULES_PER_SPOT:
                break
        return list(found.values())

    def first_match(self, rule: Rule) -> Node | None:
        """The element that a rule's CSS selector finds first."""
        query = rule.get("css")
        if not (self.node and isinstance(query, str)):
            return None
        try:
            return self.node.tree.first(self.node, query.partition("::")[0])
        except ValueError:
            return None


def following(row: Node) -> list[Node]:
    """The siblings that come before the next row, as a <dd> does before the next <dt>."""
    if row.tag == "tr" and _goes_on_below(row):
        return [row.siblings[row.index + 1]]
    found: list[Node] = []
    for sibling in row.siblings[row.index + 1 : row.index + 2 + _MOST_SIBLINGS]:
        if _is_another_row(sibling, row):
            return found
        found.append(sibling)
    before = row.siblings[max(0, row.index - 1 - _MOST_SIBLINGS) : row.index]
    period = next((n for n, one in enumerate(reversed(before)) if _is_another_row(one, row)), None)
    return found[: period if period is not None else row.tag == "dt"]


def _is_another_row(one: Node, row: Node) -> bool:
    """Odd and even rows may have generated classes, so the same parts count too."""
    if one.resembles(row):
        return True
    own, its = ([child.tag for child in node.children] for node in (row, one))
    return one.tag == row.tag and own == its and (len(own) > 1 or one.tag == "li")


def _goes_on_below(row: Node) -> bool:
    """Whether rows of several cells take turns with rows of one, such as a description."""
    start = row.index if row.index + 3 < len(row.siblings) else max(0, row.index - 2)
    widths = [len(one.children) for one in row.siblings[start : start + 4]]
    width = len(row.children)
    return width > 1 and widths == [width, 1, width, 1] and row is not row.siblings[-1]


def find(markup: Markup, known: Known, tops: Sequence[Node]) -> list[NodeSpot]:
    """The spots of a value within a run of siblings."""
    first, last = tops[0], tops[-1]

    def inside(pairs: Sequence[tuple[Node, str]]) -> Iterator[NodeSpot]:
        held = (pair for pair in pairs if first.number <= pair[0].number <= last.last)
        return (NodeSpot(node, known, True, name) for node, name in held)

    if known.form == "url":
        found = list(islice(inside(markup.links.get(known.value, [])), MOST_SPOTS))
        return found or find(markup, Known(known.value), tops)
    if known.form == "date":
        return list(islice(_dates(markup.tree, known, first, last), MOST_SPOTS))
    if known.form == "number":
        shown = _numbers(markup.tree, known, first, last)
        written = [f"{known.value:.{places}f}" for places in (0, 1, 2, 3)]
        keys = [one for one in written if float(one) == known.value] or [str(known.value)]
    else:
        shown, keys = _texts(markup.tree, known, first, last), [fold(known.value)]
    # A text is often a part of others before it is whole. A number seldom is, and is slow to find.
    most = MOST_SPOTS * (2 if known.form == "number" or keys[0].isdecimal() else 20)
    distinct = {(spot.node, spot.piece): spot for spot in islice(shown, most)}
    found = sorted(distinct.values(), key=lambda spot: not spot.is_whole)[:MOST_SPOTS]
    hidden = chain.from_iterable(inside(markup.attributes.get(key, [])) for key in keys)
    found += islice(hidden, MOST_SPOTS // 2)
    return found or list(islice(_in_attributes(markup.tree, known, first, last), MOST_SPOTS))


def _covering(tree: Tree, start: int, end: int) -> Node:
    return next(node for node in tree.piece_at(start).owner.lineage() if node.end >= end)


def _texts(tree: Tree, known: Known, first: Node, last: Node) -> Iterator[NodeSpot]:
    wanted = fold(known.value)
    start = tree.text.find(wanted, first.start, last.end) if wanted else -1
    while start >= 0:
        end = start + len(wanted)
        node, piece = _covering(tree, start, end), tree.piece_at(start)
        if node.number < first.number:
            pass  # it runs from a row into the siblings after it
        elif node.size == len(wanted):
            yield NodeSpot(node, known, True)
        elif fold(piece.text) == wanted:
            yield NodeSpot(node, known, False, piece=piece)
        elif node.size < 2000 and values.text_span(
            piece.text if piece.owner is node and wanted in fold(piece.text) else node.text,
            known.value,
        ):
            yield NodeSpot(node, known, False)
        start = tree.text.find(wanted, start + 1, last.end)


def _numbers(tree: Tree, known: Known, first: Node, last: Node) -> Iterator[NodeSpot]:
    pattern, position = values.number_pattern(known.value), first.start
    while found := pattern.search(tree.text, position, last.end):
        position = found.start() + 1
        if _has_more_digits(tree, *found.span()):
            continue
        piece = tree.piece_at(found.start())
        text, offset = fold(piece.text), found.start() - piece.start
        node = _covering(tree, *found.span())
        if node.number < first.number:
            continue
        if offset + len(found[0]) > len(text):  # its cents have an element of their own
            is_cell = node.tag == "tr" or text[:offset][-1:].isdigit()
            if node.size - len(found[0]) <= 6 and not is_cell:
                yield NodeSpot(node, known, True)
            continue
        start, end = values.whole_number(text, offset, offset + len(found[0]))
        if values.is_number(
            text[start:end], tree.text[piece.start + end : piece.start + end + 1], known.value
        ):
            is_whole = node.size - (end - start) <= 3
            alone = piece if not is_whole and len(text) - (end - start) <= 3 else None
            yield NodeSpot(node, known, is_whole, piece=alone)


def _has_more_digits(tree: Tree, start: int, end: int) -> bool:
    """A quick way to pass over most of the places where a short number is part of a longer."""
    text = tree.text
    if start and text[start - 1] in "123456789" and tree.piece_at(start).start < start:
        return True
    return end < len(text) and text[end] in "123456789" and tree.piece_at(end).start < end


def _dates(tree: Tree, known: Known, first: Node, last: Node) -> Iterator[NodeSpot]:
    for node in tree.nodes[first.number : last.last + 1]:
        for name, value in node.attrs.items():
            if value.startswith(known.value[:10]):
                yield NodeSpot(node, known, True, None if name == "datetime" else name)
    for piece in tree.pieces_in(first.start, last.end):
        if "datetime" not in piece.owner.attrs and values.is_date(piece.text.strip(), known.value):
            is_whole = piece.owner.size == len(fold(piece.text))
            yield NodeSpot(piece.owner, known, is_whole, piece=None if is_whole else piece)


def _in_attributes(tree: Tree, known: Known, first: Node, last: Node) -> Iterator[NodeSpot]:
    """Such as an id in a link, or a rating in a class."""
    wanted = str(known.value)
    for node in tree.nodes[first.number : last.last + 1]:
        for name, value in node.attrs.items():
            if wanted in value and name not in _NOT_DATA and values.text_span(value, wanted):
                yield NodeSpot(node, known, False, name)
