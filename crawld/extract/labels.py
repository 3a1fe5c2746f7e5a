"""A field with `each` and `name`: which of a line's values belong to which of its labels."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from html import escape
from itertools import groupby
from typing import Any

from selectolax.lexbor import LexborNode

from crawld.extract.rows import Element, Row, select
from crawld.extract.templates import as_text
from crawld.extract.values import ValueReader
from crawld.selector import DocumentError, parse_document
from crawld.selector.grid import cells_of, extent

# The end of a query that takes text or an attribute from the elements that the rest finds.
_PARTS = {
    "css": re.compile(r"([^,]*[^\s,>+~])(\s*::(?:text|attr\([^()]*\)))\s*"),
    "xpath": re.compile(r"([^|]*[^|/])(//?(?:text\(\)|@[\w:-]+))\s*"),
}
_ITSELF = {"css": ":scope", "xpath": "."}

MAX_COPIED = 10_000_000


@dataclass(frozen=True, slots=True)
class WholeRow:
    """A copy of a row with all its cells, so that `td:nth-child(2)` finds what a reader sees."""

    row: Element
    from_above: frozenset[int]  # the `mem_id` of each element in a cell of an earlier row

    def is_from_above(self, element: Element | None) -> bool:
        return element is not None and element.node.mem_id in self.from_above


@dataclass(frozen=True, slots=True)
class _Span:
    """A cell that covers more than its own row."""

    column: int
    width: int
    last_row: int
    markup: str


class Spans:
    """Works out each table section once. Raises DocumentError past MAX_COPIED characters."""

    def __init__(self) -> None:
        self._sections: set[int] = set()
        self._cells: dict[int, list[LexborNode | _Span]] = {}
        self._copied = 0

    def whole(self, line: Row) -> WholeRow | None:
        """None, unless this is a row that a cell reaches into."""
        if not isinstance(line, Element) or line.document.type != "html" or line.tag != "tr":
            return None
        node: LexborNode = line.node
        if (section := node.parent) is not None and section.mem_id not in self._sections:
            self._sections.add(section.mem_id)
            if section.css_first("[rowspan]") is not None:
                self._lay_out(section)
        if not (cells := self._cells.get(node.mem_id)):
            return None
        attributes = "".join(f' {n}="{escape(v or "")}"' for n, v in node.attributes.items())
        markup = "".join(one.markup if isinstance(one, _Span) else one.html or "" for one in cells)
        document = parse_document(f"<table><tr{attributes}>{markup}</table>".encode())
        copy = document.css_first(document.root, "tr")
        assert copy is not None
        pairs = zip(cells, cells_of(copy), strict=False)
        above = (n.mem_id for one, cell in pairs if isinstance(one, _Span) for n in cell.traverse())
        return WholeRow(Element(line.page, document, copy), frozenset(above))

    def _lay_out(self, section: LexborNode) -> None:
        spans: list[_Span] = []
        for number, row in enumerate(child for child in section.iter() if child.tag == "tr"):
            spans = sorted((s for s in spans if s.last_row >= number), key=lambda s: -s.column)
            self._copied += sum(len(span.markup) for span in spans)
            if self._copied > MAX_COPIED:
                raise DocumentError(f"rowspan repeats over {MAX_COPIED:,} characters of a table")
            waiting = spans.copy()
            cells: list[LexborNode | _Span] = []
            if spans:
                self._cells[row.mem_id] = cells
            column = 0
            for cell in cells_of(row):
                while waiting and waiting[-1].column <= column:
                    cells.append(span := waiting.pop())
                    column = max(column, span.column + span.width)
                cells.append(cell)
                width = extent(cell, "colspan")
                if (height := extent(cell, "rowspan")) > 1:
                    spans.append(_Span(column, width, number + height - 1, cell.html or ""))
                column += width
            cells += reversed(waiting)


@dataclass(frozen=True, slots=True)
class _Cell:
    """A label or a value: what the selector matched, and the element that it is in, if known."""

    matches: list[Any]
    element: Element | None
    is_label: bool


Pair = tuple[_Cell, list[_Cell]]


class LabelledValues:
    """Reads the lines of one table."""

    def __init__(self, names: ValueReader, values: ValueReader, fields: Mapping[str, Any]) -> None:
        self._names = names
        self._values = values
        self._fields = fields
        self._spans = Spans()
        self._found: list[tuple[str, list[Any]]] = []
        self._latest: dict[str, list[Any]] = {}

    def read(self, lines: Iterable[Row]) -> list[tuple[str, list[Any]]]:
        """Labels with their values. A label may come more than once."""
        for line in lines:
            if self._has_cells() and (whole := self._spans.whole(line)):
                self._read_whole(whole, line)
            else:
                self._read_line(line)
        return self._found

    def _has_cells(self) -> bool:
        return all(one.queries and not one.looks_elsewhere for one in (self._names, self._values))

    def _read_line(self, line: Row) -> None:
        labels = _cells(self._names, line, is_label=True) if self._has_cells() else []
        if len(labels) > 1:
            last: list[_Cell] = []
            values: list[Any] = []
            for label, cells in self._pairs(line, labels):
                if cells is not last:  # many terms may share many descriptions
                    last, values = cells, self._read(cells, line)
                self._add(self._label(label, line), values)
        elif names := self._names.read(line, self._fields):
            self._add(_as_label(names), self._values.read(line, self._fields))

    def _read_whole(self, whole: WholeRow, line: Row) -> None:
        row = whole.row
        for label, cells in self._pairs(row, _cells(self._names, row, is_label=True)):
            name = self._label(label, row)
            if whole.is_from_above(label.element) and name in self._latest:
                own = [cell for cell in cells if not whole.is_from_above(cell.element)]
                self._latest[name] += self._read(own, row)
            else:
                self._add(name, self._read(cells, row))
        # A heading that spans a group of rows may have taken the place of this row's own label.
        for label, cells in self._pairs(line, _cells(self._names, line, is_label=True)):
            name = self._label(label, line)
            others = [cell for cell in cells if _key(cell.element) != _key(label.element)]
            if not self._latest.get(name) and (values := self._read(others, line)):
                self._add(name, values)

    def _pairs(self, line: Row, labels: list[_Cell]) -> list[Pair]:
        values = _cells(self._values, line, is_label=False)
        if not labels:
            return []
        cells = _in_order(line, labels + values)
        if len(labels) == len(values):
            apart = zip(labels, values, strict=True)
            return _by_place(cells) if cells else [(label, [value]) for label, value in apart]
        if cells and (len(labels) == 1 or _are_all_labels(labels, values, cells)):
            return _by_place(cells)
        return [(next((one for one in labels if self._label(one, line)), labels[0]), values)]

    def _label(self, cell: _Cell, line: Row) -> str:
        read = self._names.read_match
        return _as_label([name for one in cell.matches for name in read(one, line, self._fields)])

    def _read(self, cells: list[_Cell], line: Row) -> list[Any]:
        matches = (match for cell in cells for match in cell.matches)
        return [v for match in matches for v in self._values.read_match(match, line, self._fields)]

    def _add(self, label: str, values: list[Any]) -> None:
        if label:
            self._latest[label] = values
            self._found.append((label, values))


def _as_label(names: list[Any]) -> str:
    return as_text(names[0]).rstrip(":： ") if names else ""


def _cells(reader: ValueReader, line: Row, *, is_label: bool) -> list[_Cell]:
    """The matches of the first of the reader's queries that has any."""
    for language, query in reader.queries:
        if not (matches := select(line, language, query)):
            continue
        if parts := _PARTS[language].fullmatch(query):
            holders = [one for one in select(line, language, parts[1]) if isinstance(one, Element)]
            part = _ITSELF[language] + parts[2]
            return [_Cell(select(one, language, part), one, is_label) for one in holders]
        return [_Cell([m], m if isinstance(m, Element) else None, is_label) for m in matches]
    return []


def _key(element: Row | None) -> int | None:
    return hash(element.node) if isinstance(element, Element) else None


def _in_order(line: Row, cells: list[_Cell]) -> list[_Cell]:
    """The cells in document order; none if one's position is unknown."""
    document, node = line.place
    elements = document.css(node, "*")
    places: dict[int | None, int] = {hash(element): n for n, element in enumerate(elements)}
    if any(_key(cell.element) not in places for cell in cells):
        return []
    return sorted(cells, key=lambda cell: places[_key(cell.element)])


def _are_all_labels(labels: list[_Cell], values: list[_Cell], cells: list[_Cell]) -> bool:
    """False for a selector like `name = "td"`, where only the first match is the label."""
    if all(label.element and label.element.tag in ("th", "dt") for label in labels):
        return True
    whole = [one for label in labels for one in label.matches if isinstance(one, Element)]
    inside = {hash(node) for one in whole for node in one.document.css(one.node, "*")}
    if any(_key(value.element) in inside for value in values):
        return False
    return sum(not is_label for is_label, _ in groupby(cell.is_label for cell in cells)) > 1


def _by_place(cells: list[_Cell]) -> list[Pair]:
    """A label has the values that follow it, up to the next label."""
    runs = [list(run) for _, run in groupby(cells, lambda cell: cell.is_label)]
    if runs[0][0].is_label:
        groups = zip(runs[::2], [*runs[1::2], []], strict=False)
    elif runs[-1][0].is_label:  # the values stand first, as in "3 rooms, 2 baths"
        groups = zip(runs[1::2], runs[::2], strict=True)
    else:
        groups = zip(runs[1::2], runs[2::2], strict=True)
    return [pair for labels, values in groups for pair in _share(labels, values)]


def _share(labels: list[_Cell], values: list[_Cell]) -> Iterator[Pair]:
    """For labels that follow one another with no value between them."""
    parents = [_key(cell.element and cell.element.parent) for cell in (*labels, *values[:1])]
    are_terms = labels[0].element is not None and labels[0].element.tag == "dt"
    are_headings = len(set(parents[: len(labels)])) == 1 and parents[0] != parents[-1]
    in_columns = are_headings or (len(labels) == len(values) and not are_terms)
    for number, label in enumerate(labels):
        if in_columns and len(values) % len(labels) == 0:
            yield label, values[number :: len(labels)]
        else:
            # Terms side by side have one description. A label in a part of its own has none.
            yield label, values if parents[number] == parents[len(labels) - 1] else []
