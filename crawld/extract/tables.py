"""The rows of HTML tables and of CSV, with their cells under their headings."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

from selectolax.lexbor import LexborNode

from crawld.extract.rows import Element, Page, Row, Value
from crawld.selector import DocumentError
from crawld.selector.grid import GridRow, grid_of, header_size
from crawld.selector.text import as_read, visible_text

_DELIMITERS = ",;\t|"
_ROWS_SEARCHED = 10  # for headings that are not marked as such


def _plain(heading: str) -> str:
    """Chinese headings are often spaced out or full-width, and any may end with a colon."""
    return "".join(unicodedata.normalize("NFKC", as_read(heading)).split()).rstrip(":").casefold()


class Columns:
    """The headings of a table. Under a header of several rows, a column has one from each."""

    def __init__(self, headings: Sequence[Sequence[str]]) -> None:
        self.names: list[str] = []
        exact: dict[str, int] = {}
        for index, parts in enumerate(headings):
            name = " ".join(parts) or str(index + 1)
            self.names.append(name if name not in exact else f"{name} {index + 1}")
            exact[self.names[-1]] = index
        self._indexes: dict[str, int | None] = dict(exact)
        self._loose: dict[str, int] = {}
        for index, name in enumerate(self.names):
            self._loose.setdefault(_plain(name), index)
        for index, parts in enumerate(headings):
            for part in parts:
                self._loose.setdefault(_plain(part), index)

    def index(self, column: str | int) -> int | None:
        if isinstance(column, int):
            return column - 1
        if column not in self._indexes:
            self._indexes[column] = self._loose.get(_plain(column))
        return self._indexes[column]

    def label(self, values: Sequence[str]) -> dict[str, str | None]:
        """A cell beyond the last heading is named by its number."""
        row: dict[str, str | None] = dict.fromkeys(self.names)
        for index, value in enumerate(values):
            if value:
                row[self.names[index] if index < len(self.names) else str(index + 1)] = value
        return row


class TableRow(Element):
    """A body row of an HTML table."""

    __slots__ = ("_cells", "columns")

    def __init__(self, table: Element, row: GridRow, columns: Columns) -> None:
        super().__init__(table.page, table.document, row.node)
        self.columns = columns
        self._cells = row.cells

    def cell(self, index: int) -> Any:
        node = self._cells[index] if index < len(self._cells) else None
        return None if node is None else Element(self.page, self.document, node)

    @property
    def data(self) -> Any:
        return self.columns.label([_text(cell) for cell in self._cells])


class CsvRow(Value):
    """A record of CSV. To `json` it is an object, with the headings as keys."""

    def __init__(self, page: Page, cells: list[str], columns: Columns) -> None:
        super().__init__(page, columns.label(cells))
        self.columns = columns
        self._cells = cells

    def cell(self, index: int) -> Any:
        return self._cells[index] if index < len(self._cells) else None


def _text(cell: LexborNode | None) -> str:
    return "" if cell is None else visible_text(cell)


def table_rows(match: Element, wanted: Collection[str] | None) -> Iterator[Row]:
    """The body rows of a table, or of the first one inside an element.

    `wanted` are the headings that the job names, or None if it takes them all.
    """
    if match.document.type != "html":
        return
    table = match.node if match.tag == "table" else match.node.css_first("table")
    rows = [row for row in grid_of(table) if row.section != "tfoot"] if table is not None else []
    size = header_size(rows) or _unmarked_header_size(rows, wanted)
    # A title that spans the whole table is no part of each heading.
    header = [row for row in rows[:size] if not row.is_one_cell] or rows[:size]
    texts = [[_text(cell) for cell in row.cells] for row in header]
    width = max(map(len, texts), default=0)
    above = ([line[index] for line in texts if index < len(line)] for index in range(width))
    columns = Columns([list(dict.fromkeys(filter(None, parts))) for parts in above])
    for row in rows[size:]:
        # A long table may repeat its header, or have headings between its groups of rows.
        if row.is_heading or not row.cells:
            continue
        first = _text(row.cells[0])
        if not any(first == line[0] and line == list(map(_text, row.cells)) for line in texts):
            yield TableRow(match, row, columns)


def _unmarked_header_size(rows: list[GridRow], wanted: Collection[str] | None) -> int:
    """Many sites write headings in <td>. They are known by name, or else by having no number."""
    names = {_plain(name) for name in wanted or ()}
    for index, row in enumerate(rows[:_ROWS_SEARCHED]):
        texts = [_text(cell) for cell in row.cells]
        if wanted is None and not row.is_one_cell:
            is_header = not any(re.fullmatch(r"\W{0,2}\d[\d\W]*", text) for text in texts)
            return _end_of_header(rows, index) if is_header else 0
        if not names.isdisjoint(map(_plain, texts)):
            return _end_of_header(rows, index)
    return 0


def _end_of_header(rows: list[GridRow], index: int) -> int:
    """A heading with `rowspan` shows that the rows which it covers are headings too."""
    own = {cell.mem_id for cell in rows[index].cells if cell is not None}
    covered = [any(c is not None and c.mem_id in own for c in row.cells) for row in rows[index:]]
    return index + [*covered, False].index(False)


def csv_rows(page: Page, text: str, wanted: Collection[str] | None) -> list[Row]:
    """Raises DocumentError for text that is not CSV, or that breaks off in a quoted cell."""
    text = text.lstrip("\ufeff\r\n")
    if not text.strip() or re.match(r"\s*<(?:[!?]|[a-zA-Z]\w*[\s>/])|\s*[\[{]\s*[\"{]", text):
        cause = "it is empty" if not text.strip() else "it is markup or JSON"
        raise DocumentError(f"the body is not CSV: {cause}")
    if hint := re.match(r'"?sep=(.)"?[,;]*(?:\r\n?|\n)', text):  # as written for Excel
        delimiter, text = hint[1], _without_title(text[hint.end() :], wanted)
    else:
        text = _without_title(text, wanted)
        first_line = re.split("[\r\n]", re.sub('"[^"]*"', "", text[:100_000]), maxsplit=1)[0]
        delimiter = max(_DELIMITERS, key=first_line.count)
    try:
        records = _records(text, delimiter, csv.QUOTE_MINIMAL)
    except DocumentError:
        if delimiter != "\t":
            raise
        records = _records(text, delimiter, csv.QUOTE_NONE)  # most TSV knows no quoting
    headings = records[0] if records else []
    while headings and not headings[-1]:
        headings.pop()
    columns = Columns([[as_read(heading)] for heading in headings])
    return [CsvRow(page, cells, columns) for cells in records[1:]]


def _without_title(text: str, wanted: Collection[str] | None) -> str:
    """A report may have a title above its headings.

    The headings are the first line with a `wanted` name. Failing that, lines that hold one cell
    each are a title if an empty line and a line of several cells come next.
    """
    lines = list(islice(io.StringIO(text[:100_000], newline=""), _ROWS_SEARCHED))
    cells = [[*filter(None, map(_plain, re.split(f'[{_DELIMITERS}"]', line)))] for line in lines]
    names = set(map(_plain, wanted or ()))
    first = next((n for n, row in enumerate(cells) if names.intersection(row)), None)
    if first is None:
        first = next((n for n, row in enumerate(cells) if len(row) > 1), 0)
        first = first if first and not cells[first - 1] else 0
    return text[sum(map(len, lines[:first])) :]


def _records(text: str, delimiter: str, quoting: Any) -> list[list[str]]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(
        lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True
    )
    try:
        stripped = ([cell.strip() for cell in record] for record in reader)
        return [cells for cells in stripped if any(cells)]
    except csv.Error as error:
        raise DocumentError(f"the body is not CSV: line {reader.line_num}: {error}") from None
