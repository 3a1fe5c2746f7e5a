"""Items as an Excel workbook, in which no scraped text becomes a formula, a link or a number."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import orjson
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from crawld.outputs.cursor import Batch
from crawld.outputs.sinks.base import MAX_COLUMNS, OVERFLOW, Item, OutputError
from crawld.store.records import ADDED_FIELDS

SHEET_ROWS = 1_048_575  # besides the headings
SHEET_COLUMNS = 16_384
CELL_CHARACTERS = 32_767
_LONGEST_HEADING = 1000
_EXACT_NUMBERS = 10**15  # Excel keeps 15 digits


def write_workbook(path: Path, batches: Iterable[Batch], usual_fields: list[str]) -> None:
    """Rows are written as they come, so a first pass through a copy has to find the columns."""
    with (
        tempfile.TemporaryDirectory(prefix=".crawld-", dir=path.parent) as scratch,
        tempfile.TemporaryFile(dir=scratch) as copy,
    ):
        columns = _Columns()
        for batch in batches:
            copy.write(batch.content)
            for item in batch.items:
                columns.note(item)
        columns.note(dict.fromkeys(usual_fields))
        copy.seek(0)
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        book = xlsxwriter.Workbook(path, options)
        _fill(book, columns, map(orjson.loads, copy))
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None


class _Columns:
    """The fields that get columns. One with text that is too long for a cell gets several."""

    def __init__(self) -> None:
        self._widths: dict[str, int] = {}

    def note(self, item: Item) -> None:
        widths = self._widths
        if not item.keys() <= widths.keys():
            for name in item:
                has_room = len(widths) < MAX_COLUMNS or name in ADDED_FIELDS
                if has_room and len(name) <= _LONGEST_HEADING:
                    widths.setdefault(name, 1)
        for name, value in self.cells(item).items():
            is_long = isinstance(value, str) and len(value) > CELL_CHARACTERS // 2
            if is_long or name == OVERFLOW:
                widths[name] = max(widths.get(name, 1), len(_pieces(str(value))))

    def cells(self, item: Item) -> dict[str, Any]:
        """Text, numbers and booleans by field, with those that have no column in `_extra`."""
        cells = {name: _cell(value) for name, value in item.items() if value is not None}
        if OVERFLOW in cells or not cells.keys() <= self._widths.keys():
            rest = [name for name in cells if name == OVERFLOW or name not in self._widths]
            cells = {name: value for name, value in cells.items() if name not in rest}
            cells[OVERFLOW] = _cell({name: item[name] for name in rest})
        return cells

    def layout(self) -> tuple[list[str], dict[str, int]]:
        """The headings, and the first column of each field."""
        headings: list[str] = []
        places = {}
        for name in sorted(self._widths, key=lambda name: name in ADDED_FIELDS):
            places[name] = len(headings)
            headings += [name, *(f"{name} ({n})" for n in range(2, self._widths[name] + 1))]
        if len(headings) > SHEET_COLUMNS:
            longest = max(self._widths, key=self._widths.__getitem__)
            raise OutputError(f"the field {longest!r} is too long for a workbook; export to .csv")
        return headings, places


def _fill(book: Any, columns: _Columns, items: Iterator[Item]) -> None:
    headings, places = columns.layout()
    bold = book.add_format({"bold": True})

    def add_sheet() -> Any:
        number = len(book.worksheets()) + 1
        sheet = book.add_worksheet("items" if number == 1 else f"items {number}")
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(headings) - 1, 18)
        for place, heading in enumerate(headings):
            sheet.write_string(0, place, heading, bold)
        return sheet

    sheet, row = add_sheet(), 0
    for item in items:
        if row == SHEET_ROWS:
            sheet, row = add_sheet(), 0
        row += 1
        for name, value in columns.cells(item).items():
            if isinstance(value, str):
                for place, piece in enumerate(_pieces(value), places[name]):
                    sheet.write_string(row, place, piece)
            elif isinstance(value, bool):
                sheet.write_boolean(row, places[name], value)
            else:
                sheet.write_number(row, places[name], value)


def _cell(value: Any) -> Any:
    is_inexact = isinstance(value, int) and abs(value) >= _EXACT_NUMBERS
    return orjson.dumps(value).decode() if is_inexact or isinstance(value, list | dict) else value


def _pieces(text: str) -> list[str]:
    """As many as it takes for each to fit in a cell. Excel counts an emoji as two characters."""
    pieces = []
    while len(text) > CELL_CHARACTERS // 2:
        fitting = text[:CELL_CHARACTERS].encode("utf-16-le")[: 2 * CELL_CHARACTERS]
        pieces.append(fitting.decode("utf-16-le", errors="ignore"))
        text = text[len(pieces[-1]) :]
    return [*pieces, text] if text else pieces
