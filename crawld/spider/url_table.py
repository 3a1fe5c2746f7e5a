"""Tells a table from a list of URLs, which may hold commas and semicolons of their own."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from typing import Any

from crawld.config.fetching import mask_bad_url

HEADINGS = frozenset(
    ("url", "urls", "uri", "link", "links", "address", "href", "page", "website", "loc")
) | {
    "adresse",
    "lien",
    "enlace",
    "网址",
    "網址",
    "链接",
    "連結",
    "地址",
    "リンク",
    "주소",
    "ссылка",
}

_DELIMITERS = "\t,;|，；"
_URL = re.compile(r"\s*https?://", re.IGNORECASE)
_URL_SYNTAX = re.compile(r"[/=&?%_+]")
_FILE_ENDING = re.compile(r"\.[a-z][a-z0-9]{1,4}$", re.IGNORECASE)
_BEFORE_A_WORD = re.compile(r"[/=@(:]")
_NUMBER = re.compile(r"-?[\d.]+[a-z]?\)?")
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}")
_COORDINATES = re.compile(r"\d\.\d+,-?\d+\.\d+(,[\d.]+[a-z]?)?\)?[,\s]*$")
_REMARK = re.compile(r"\s#\s.*")
_WIDE_GAP = re.compile(r"\s\s|\u3000")


class _Shape(Enum):
    """What a line with a URL looks like, given a delimiter."""

    URL = "url"
    ALIKE = "alike"  # values of one sort, as URLs list them: /tags/a,b
    UNCLEAR = "unclear"  # /oak,3
    NAMED = "named"  # /oak,Oak
    CELLS = "cells"  # plainly a row of cells, and no single URL


@dataclass(frozen=True)
class Table:
    """Where the URLs of a table are."""

    delimiter: str
    first_row: int  # the number of lines above it
    column: int
    width: int
    name: str  # of that column, if the table has a header

    def rows(self, lines: Iterable[str]) -> Any:
        """A csv reader, for which a comment is an empty row."""
        kept = ("\n" if _is_comment(line) else line.lstrip("\ufeff") for line in lines)
        return csv.reader(kept, delimiter=self.delimiter, skipinitialspace=True, strict=True)

    def cell_of(self, row: list[str]) -> str:
        """Raises ValueError if the URL may have been split, or be in another cell."""
        if any(cell.strip() for cell in row[self.width :]):
            raise ValueError(
                f"the row has {len(row)} cells, and the others {self.width}; "
                f"put a cell that holds {self.delimiter!r} in double quotes"
            )
        if len(row) <= self.column and any(map(_URL.match, row)):
            raise ValueError(f"the URL is not in column {self.column + 1}, as in the other rows")
        return row[self.column] if self.column < len(row) else ""


def find_table(lines: list[str], *, is_csv: bool) -> Table | None:
    """By a file's first lines. Raises ValueError("LINE: cause") where it would have to guess."""
    readings = [_Reading(lines, delimiter) for delimiter in _DELIMITERS]
    readings = [one for one in readings if one.width > 1 or one.has_header]
    for is_table in (
        lambda one: one.has_header,
        lambda one: one.is_plainly_table,
        lambda one: is_csv and one.is_even and set(one.shapes) != {_Shape.URL},
    ):
        if tables := list(filter(is_table, readings)):
            # In "URL;Tea, green", the comma is part of a cell.
            return min(tables, key=lambda one: one.url_length).table()
    for one in readings:
        shapes = set(one.shapes)
        is_unclear = _Shape.UNCLEAR in shapes and _Shape.URL not in shapes
        if one.is_even and (is_unclear or _Shape.NAMED in shapes):
            shown = mask_bad_url(lines[min(one.data)].strip())[:200]
            raise ValueError(
                f"{min(one.data) + 1}: {shown!r} may be one URL, or the row of a table. "
                "Begin the file with the line url if each line is a URL; for a table, write "
                'start_file = { path = "...", column = 1 }'
            )
    return None


class _Reading:
    """The first lines of a file, as they look if one character divides their cells."""

    def __init__(self, lines: list[str], delimiter: str) -> None:
        self.delimiter = delimiter
        rows = dict(_rows(lines, delimiter))
        # The rows that hold a URL, by the number of lines above them.
        self.data = data = {n: row for n, row in rows.items() if any(map(_URL.match, row))}
        above = [n for n, row in rows.items() if n < min(data, default=0) and any(row)]
        self._header = next((n for n in reversed(above) if not _has_address(rows[n])), None)
        self._names = names = [] if self._header is None else rows[self._header]
        widths = Counter(map(len, data.values()))
        self.width = max(widths, key=lambda width: (widths[width], width), default=0)
        is_named = any(name.casefold() in HEADINGS for name in names)
        self.has_header = len(names) > 1 and (len(names) == self.width or is_named)
        self.shapes = [_shape(lines[n], row, delimiter) for n, row in data.items()]
        plain_rows = self.shapes.count(_Shape.CELLS) + self.shapes.count(_Shape.NAMED)
        # Under a single heading, all of a line is the URL.
        self.is_plainly_table = 2 * plain_rows > len(data) and not is_named
        self.is_even = len(widths) == 1 and not is_named
        self.url_length = sum(
            len(cell) for row in data.values() for cell in filter(_URL.match, row)
        )

    def table(self) -> Table:
        names = self._names if self.has_header else []
        first_row = 0 if self._header is None else self._header + 1
        width = len(names) or self.width
        column = _column(self.data, names)
        return Table(self.delimiter, first_row, column, width, "".join(names[column : column + 1]))


def has_more_cells(text: str) -> bool:
    """Whether a line that begins with a URL plainly goes on with something else."""
    if "," in text or ";" in text:
        for delimiter in ",;":
            head, _, rest = text.partition(delimiter)
            if rest.startswith(" ") and "?" not in head and not _FILE_ENDING.search(rest):
                return True
    if text.isascii() and " " not in text:
        return False
    head, _, rest = text.partition(" ")
    # A path may hold spaces, as /wiki/New York and /files/price list.pdf do.
    is_name = _sort_of(rest) == "name" != _sort_of(_last_word(head)) and "?" not in head
    is_apart = is_name or _WIDE_GAP.search(text) or (rest and _ends_in_file(head))
    return bool(is_apart) and not (_FILE_ENDING.search(text) or _URL_SYNTAX.search(rest))


def _is_comment(line: str) -> bool:
    return re.match(r"\ufeff?\s*#(?![\t,;])", line) is not None


def _rows(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of lines above it."""
    kept = ("\n" if _is_comment(line) else _REMARK.sub("", line.lstrip("\ufeff")) for line in lines)
    reader, above = csv.reader(kept, delimiter=delimiter, skipinitialspace=True), 0
    with suppress(csv.Error):
        for row in reader:
            yield above, [cell.strip() for cell in row]
            above = reader.line_num


def _has_address(row: list[str]) -> bool:
    """A row whose URL lacks its scheme is no header, and is to be reported."""
    return any(re.match(r"[\w-]+(\.[\w-]+)+(:\d+)?/|www\.", cell) for cell in row)


def _shape(line: str, row: list[str], delimiter: str) -> _Shape:
    """Tries sure signs first, such as quotes and tabs, then the words round the delimiter."""
    url, *others = row
    if not others:
        return _Shape.URL
    if not _URL.match(url) or line.lstrip("\ufeff ").startswith('"') or f'{delimiter}"' in line:
        return _Shape.CELLS
    filled = list(filter(None, others))
    if delimiter == "\t" or not filled:
        return _Shape.CELLS
    if "?" not in url and any(_URL.match(cell) or _DATE.fullmatch(cell) for cell in filled):
        return _Shape.CELLS
    if delimiter == "," and _COORDINATES.search(line[-100:]) and _NUMBER.fullmatch(_last_word(url)):
        return _Shape.URL
    is_spaced = f"{delimiter} " in line
    has_words = any(" " in cell for cell in filled)
    if _FILE_ENDING.search(filled[-1]) and not (_ends_in_file(url) or is_spaced):
        return _Shape.URL
    sorts = {_sort_of(cell) for cell in filled if " " in cell or not _URL_SYNTAX.search(cell)}
    if sorts and "?" not in url and (delimiter in ";|" or _ends_in_file(url)):
        return _Shape.NAMED
    if sorts == {_sort_of(_last_word(url))} and ("?" in url or not has_words):
        return _Shape.UNCLEAR if is_spaced else _Shape.ALIKE
    if "name" in sorts or is_spaced or has_words:
        return _Shape.NAMED
    return _Shape.URL if any(map(_URL_SYNTAX.search, filled)) else _Shape.UNCLEAR


def _ends_in_file(url: str) -> bool:
    """Whether it ends in a file name or a host, so that what follows is not part of it."""
    return _FILE_ENDING.search(url) is not None


def _last_word(url: str) -> str:
    return _BEFORE_A_WORD.split(url)[-1]


def _sort_of(value: str) -> str:
    if _NUMBER.fullmatch(value):
        return "number"
    first = value[:1]
    return "name" if first.isalpha() and (first.isupper() or not first.isascii()) else "word"


def _column(data: dict[int, list[str]], names: list[str]) -> int:
    found = Counter(n for row in data.values() for n, cell in enumerate(row) if _URL.match(cell))
    common = [column for column, count in found.items() if 2 * count >= max(found.values())]
    headed = {n: names[n].casefold() for n in found if n < len(names)}
    for columns in (
        [n for n, name in headed.items() if name == "url"],
        [n for n, name in headed.items() if name in HEADINGS],
        common,
    ):
        if len(columns) == 1:
            return columns[0]
    numbers = " and ".join(str(column + 1) for column in sorted(found))
    raise ValueError(
        f"{min(data) + 1}: there are URLs in the columns {numbers}; say which to fetch, "
        f'as in start_file = {{ path = "...", column = {min(found) + 1} }}'
    )
