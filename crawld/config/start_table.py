"""Reads a `start_file` that is a table, as spreadsheets save one."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Literal, Protocol

from crawld.config.document import suggest
from crawld.http.encoding import by_mark

MAX_LINE = 16 * 1024
MAX_ROW = 64 * 1024
SAMPLE_LINES = 200
# Spreadsheets and web pages leave these round a cell; joining files leaves byte-order marks inside.
SPACES = " \t\r\n\x1a\xa0\u3000\u200b\ufeff"
NOT_UTF8 = "is not UTF-8; save the file as UTF-8"

_DELIMITERS = ",;\t|"
_KEPT_AS_TEXT = re.compile(r'="(.*)"')  # how exports stop Excel from reading 007 as 7
_URL = re.compile(r"https?://", re.IGNORECASE)
_TOTAL = re.compile(r"(?i)(?:(?:grand )?totals?|sum|summe|итого|합계|[合总總] ?[计計]) ?[:：]?")


class File(Protocol):
    """A Path, or what stands in for one. Its `str` names it in messages."""

    def open(self, mode: Literal["rb"], /) -> Any: ...


def read_lines(path: File, limit: int = MAX_LINE) -> Iterator[str]:
    """A line that is too long is cut just past the limit."""
    with path.open("rb") as binary:
        start = binary.peek(4)[:4]
        if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            raise OSError(0, 'it is a workbook; save its sheet as "CSV UTF-8"')
        text = io.TextIOWrapper(binary, by_mark(start) or "utf-8", errors="replace")
        while line := text.readline(limit + 1):
            yield line
            while line and not line.endswith("\n"):
                line = text.readline(limit)


@dataclass(frozen=True)
class Header:
    """How a table is laid out."""

    delimiter: str
    lines: int  # down to the first row of data
    names: list[str]  # as the job spells them, where it names them

    def rows(self, lines: Iterator[str]) -> Iterator[tuple[int, dict[str, str] | ValueError]]:
        """Each row with the number of its line. `lines` are all those of the file."""
        held = None  # until it is known whether it is the last
        for following in self._rows(lines):
            if held:
                yield held
            held = following
        if held and isinstance(row := held[1], dict) and _is_total(list(row.values())):
            yield held[0], ValueError("the last row looks like a total; if it is not, move it up")
        elif held:
            yield held

    def _rows(self, lines: Iterator[str]) -> Iterator[tuple[int, dict[str, str] | ValueError]]:
        reader = csv.reader(
            islice(lines, self.lines, None),
            delimiter=self.delimiter,
            skipinitialspace=self.delimiter != "\t",
            strict=True,
        )
        heading = list(map(_folded, self.names))
        while True:
            number = self.lines + reader.line_num + 1
            try:
                if (written := next(reader, None)) is None:
                    return
                cells = self._cells(written)
            except csv.Error:
                last = self.lines + reader.line_num
                yield number, ValueError(f"a stray quote spoils the rows up to line {last}")
            except ValueError as error:
                yield number, error
            else:
                is_remark = cells[0].startswith(("# ", "```")) and not any(cells[1:])
                is_heading = _folded(cells[0]) == heading[0] and [*map(_folded, cells)] == heading
                if any(cells) and not (is_remark or is_heading):
                    yield number, dict(zip(self.names, cells, strict=True))

    def _cells(self, written: list[str]) -> list[str]:
        width = len(self.names)
        if sum(map(len, written)) + len(written) > MAX_ROW:
            raise ValueError(f"the row is longer than {MAX_ROW:,} characters")
        if any(cell.strip(SPACES) for cell in written[width:]):
            if width > 1:
                raise ValueError(
                    f"the row has {len(written)} cells, and the header {width}; "
                    f"put a cell that holds {self.delimiter!r} in double quotes"
                )
            written = [self.delimiter.join(written)]
        return [*map(_cell, written[:width]), *[""] * (width - len(written))]


def read_table(
    path: File, needed: Sequence[str | int], wanted: Collection[str] = ()
) -> tuple[Header | None, Iterator[str]]:
    """The header, which is None for an empty file, and the file's lines.

    The header is the first row with the `needed` columns; a number is a column's place. `wanted`
    are other names that the job uses. Raises ValueError if a column is missing, and OSError.
    """
    rest = read_lines(path, MAX_ROW)
    sample = list(islice(rest, SAMPLE_LINES))
    if not any(line.strip(SPACES) for line in sample):
        return None, rest
    return _find_header(sample, needed, wanted), chain(sample, rest)


def _find_header(lines: list[str], needed: Sequence[str | int], wanted: Collection[str]) -> Header:
    names = [one for one in needed if isinstance(one, str)]
    place = max((one for one in needed if isinstance(one, int)), default=0)
    readings = [_first_rows(lines, delimiter) for delimiter in _DELIMITERS]
    found = [
        header
        for rows in readings
        if (header := _header_by_names(rows, names) if names else _header_by_place(rows, place))
    ]
    if not found:
        raise ValueError(_missing([row for rows in readings for row in rows], needed))
    header = min(found, key=lambda one: (one.lines, -len(one.names)))
    spelled = {_folded(name): name for name in (*wanted, *names)}
    own = [one if one in names else spelled.get(_folded(one), one) for one in header.names]
    if twice := [name for name in (*names, *wanted) if own.count(name) > 1]:
        raise ValueError(f"has two columns named {twice[0]!r}; rename one")
    numbered = [name or str(number) for number, name in enumerate(own, 1)]
    return Header(header.delimiter, header.lines, numbered)


def _first_rows(lines: list[str], delimiter: str) -> list[Header]:
    """Each row, as it would be if it were the header."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t")
    rows = []
    with suppress(csv.Error):
        for row in reader:
            rows.append(Header(delimiter, reader.line_num, list(map(_cell, row))))
    return rows


def _header_by_names(rows: list[Header], names: list[str]) -> Header | None:
    folded = set(map(_folded, names))
    return next((row for row in rows if folded <= set(map(_folded, row.names))), None)


def _header_by_place(rows: list[Header], place: int) -> Header | None:
    """The row above the first that has a URL in that place. There need not be one."""
    for above, row in zip([Header("", 0, []), *rows], rows, strict=False):
        if len(row.names) >= place and _URL.match(row.names[place - 1]):
            is_header = len(above.names) == len(row.names)
            names = above.names if is_header else [""] * len(row.names)
            return Header(row.delimiter, above.lines, names)
    return None


def _missing(rows: list[Header], needed: Sequence[str | int]) -> str:
    folded = {_folded(str(name)) for name in needed}
    if isinstance(needed[0], int):
        return f"has no URLs in column {needed[0]}"
    widths = [sum(map(bool, row.names)) for row in rows] or [0]
    likely = [row for row, width in zip(rows, widths, strict=False) if 2 * width > max(widths)]
    best = max(likely, key=lambda row: len(folded & set(map(_folded, row.names))), default=None)
    names = [name for name in best.names if name] if best else []
    name = next(one for one in needed if _folded(str(one)) not in map(_folded, names))
    if any("\ufffd" in one or "\0" in one for one in names):
        return f"has no column {name!r}, and {NOT_UTF8}"
    if any(map(_URL.match, names)):
        return f"has no column {name!r}; begin it with the columns' names, or give a number"
    return f"has no column {name!r}{suggest(name, names)}"


def _is_total(cells: list[str]) -> bool:
    """Alone in its row, the word may be a search term."""
    label, *others = filter(None, cells)
    return bool(_TOTAL.fullmatch(label)) and any(re.search(r"\d", cell) for cell in others)


def _cell(text: str) -> str:
    text = text.strip(SPACES)
    return match[1] if (match := _KEPT_AS_TEXT.fullmatch(text)) else text


def _folded(name: str) -> str:
    """Folds case and spacing, so that the column "Shop ID" matches shop_id."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).casefold())
