"""An HTML table as a grid, in which a cell stands at every place that it covers."""

import re
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from crawld.selector.document import DocumentError

MAX_PLACES = 2_000_000

_MOST = {"rowspan": 65_534, "colspan": 1000}


class GridRow(NamedTuple):
    """A <tr>, with a cell for each column. A place that no cell covers has None."""

    node: LexborNode
    section: str  # "thead", "tbody" or "tfoot"
    cells: list[LexborNode | None]

    @property
    def is_heading(self) -> bool:
        """Whether it has only <th> cells, apart from blank ones such as a corner."""
        others = [cell for cell in self.cells if cell is not None and cell.tag != "th"]
        is_blank = not any(cell.text(strip=True) for cell in others)
        has_heading = any(cell is not None and cell.tag == "th" for cell in self.cells)
        # One <th> before blank cells is the label of a row that has no values.
        is_label = bool(others) and self.cells[0] is not None and self.cells[0].tag == "th"
        return self.section == "thead" or (has_heading and is_blank and not is_label)

    @property
    def is_one_cell(self) -> bool:
        return len({cell.mem_id for cell in self.cells if cell is not None}) == 1


def grid_of(table: LexborNode) -> list[GridRow]:
    """The table's own rows, with the footer last. Raises DocumentError past MAX_PLACES."""
    rows: list[GridRow] = []
    places = 0
    # XHTML may have rows directly in the table.
    sections = [table, *(one for one in table.iter() if one.tag in ("thead", "tbody", "tfoot"))]
    for section in sorted(sections, key=lambda one: (one.tag != "thead", one.tag == "tfoot")):
        above: dict[int, tuple[LexborNode, int]] = {}  # by column: the cell, and its last row
        for number, row in enumerate(child for child in section.iter() if child.tag == "tr"):
            above = {column: span for column, span in above.items() if span[1] >= number}
            placed = {column: cell for column, (cell, _) in above.items()}
            column = 0
            for cell in cells_of(row):
                while column in placed:
                    column += 1
                height = extent(cell, "rowspan")
                for _ in range(extent(cell, "colspan")):
                    placed[column] = cell
                    if height > 1:
                        above[column] = (cell, number + height - 1)
                    column += 1
                if places + column > MAX_PLACES:
                    break
            width = max(placed, default=-1) + 1
            if (places := places + width) > MAX_PLACES:
                raise DocumentError(f"a table has more cells than the limit of {MAX_PLACES:,}")
            rows.append(GridRow(row, section.tag or "", list(map(placed.get, range(width)))))
    return [row for row in rows if row.cells]


def header_size(rows: list[GridRow]) -> int:
    """How many rows at the top are marked as headings, with any title before them."""
    size = 0
    for index, row in enumerate(rows):
        if row.is_heading:
            if size and row.is_one_cell and row.section != "thead" and not rows[0].is_one_cell:
                break  # the heading of the first group of rows
            size = index + 1
        elif size or not row.is_one_cell or index:
            break
    is_only_a_title = size < len(rows) and not rows[size].is_one_cell
    return 0 if is_only_a_title and all(row.is_one_cell for row in rows[:size]) else size


def cells_of(row: LexborNode) -> list[LexborNode]:
    return [child for child in row.iter() if child.tag in ("td", "th")]


def extent(cell: LexborNode, name: str) -> int:
    """Its `rowspan` or `colspan`. A rowspan of 0 goes on to the end of the section."""
    written = cell.attributes.get(name)
    digits = re.match(r"\s*\+?([0-9]{1,9})", written) if written else None
    if not digits:
        return 1
    return min(int(digits[1]), _MOST[name]) or (_MOST[name] if name == "rowspan" else 1)
