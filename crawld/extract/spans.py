"""The rows of an HTML table, with the cells that reach down into them by `rowspan`."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape

from selectolax.lexbor import LexborNode

from crawld.extract.rows import Element, Row
from crawld.selector import DocumentError, parse_document
from crawld.selector.grid import cells_of, extent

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
