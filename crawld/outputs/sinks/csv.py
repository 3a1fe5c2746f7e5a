"""CSV that Excel opens as it is: UTF-8 with a byte-order mark, and no cell that would run."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, BinaryIO

import orjson

from crawld.outputs.cursor import Batch
from crawld.outputs.sinks.base import MAX_COLUMNS, OVERFLOW, Item, OutputError
from crawld.outputs.sinks.files import FileSink, OpenFile, line_break_after
from crawld.store.records import ADDED_FIELDS

_FORMULA = re.compile(r"[\t\r\n]|[\s\x00]*[-=+@－＝＋＠]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
# A spreadsheet that splits on another separator heeds no quotes in the middle of a row, so for it
# a cell begins after each of these, wherever it stands.
_INNER_FORMULA = re.compile(
    r"""( [;|\t\r\n] (?: [^\S\t\r\n] | ["\x00] )*+ )
        (?! (?: [-+][0-9][0-9.]*+ | [-+:]++ | ={3,}+ ) \ *+ (?: [;|\t\r\n] | $ )  # a number or rule
          | [-+]\ (?! [^;\t\r\n]*? (?: \w\( | [|=] | !\w ) )  # prose in a list
        )
        ( [-=+@－＝＋＠] )""",
    re.VERBOSE,
)
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')
_LONGEST_HEADING = 1000
# What LibreOffice and Excel put beside a file while they have it open.
_LOCK_FILES = (".~lock.{}#", "~${}")


def cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, int | float):
        return orjson.dumps(value).decode()
    if not isinstance(value, str):
        text = orjson.dumps(value).decode()
        return _INNER_FORMULA.sub(lambda found: f"{found[1]}\\u{ord(found[2]):04x}", text)
    is_formula = _FORMULA.match(value) and not _NEGATIVE_NUMBER.fullmatch(value)
    # Such text is rare, and a search is far quicker than `sub`.
    text = _INNER_FORMULA.sub(r"\1'\2", value) if _INNER_FORMULA.search(value) else value
    return "'" + text if is_formula else text


class Csv(FileSink):
    """The file's own header decides where values go, so its columns may be moved or added to."""

    _header: list[str]

    def prepare(self, file: OpenFile, batch: Batch) -> None:
        for pattern in _LOCK_FILES:
            name = pattern.format(file.path.name)
            if len(name.encode(errors="replace")) < 256 and (file.path.parent / name).exists():
                raise OutputError(f"{file.path} is open in a spreadsheet ({name} is beside it)")
        with file.reader() as old:
            records = _records(old)
            header = _read_header(next(records), file) if file.size else []
            added = _missing(header, self.fields_of(batch.items))
            self._header = header + added
            if added:
                padding = b"," * len(added) + b"\r\n"
                rows = (record.rstrip(b"\r\n") + padding for record in records if record.strip())
                file.rewrite(chain([BOM_UTF8, _as_csv([self._header])], rows))

    def render(self, batch: Batch, before: bytes) -> bytes:
        columns = {heading: place for place, heading in reversed(list(enumerate(self._header)))}
        items = batch.items
        fields = filter(_may_be_column, {name for item in items for name in item})
        places = {name: columns[cell(name)] for name in fields if cell(name) in columns}
        rows = (self._row(item, places, columns) for item in items)
        return line_break_after(before, b"\r\n") + _as_csv(rows)

    def _row(self, item: Item, places: dict[str, int], columns: dict[str, int]) -> list[str]:
        """`places` has the column of each field, and `columns` that of each heading."""
        row, overflow = [""] * len(self._header), {}
        for name, value in item.items():
            if name in places:
                row[places[name]] = cell(value)
            else:
                overflow[name] = value
        if overflow:
            row[columns[OVERFLOW]] = cell(overflow)
        return row


def _may_be_column(name: str) -> bool:
    # "'=a" could not be told from the heading that "=a" gets.
    return name != OVERFLOW and not name.startswith("'") and len(name) <= _LONGEST_HEADING


def _missing(header: list[str], fields: list[str]) -> list[str]:
    known = set(header)
    wanted = [name for name in fields if not _may_be_column(name) or cell(name) not in known]
    room = MAX_COLUMNS - len(header)
    fitting = enumerate(filter(_may_be_column, wanted))
    added = [cell(name) for place, name in fitting if place < room or name in ADDED_FIELDS]
    if len(added) < len(wanted) and OVERFLOW not in known:
        added.append(OVERFLOW)
    return added


def _read_header(record: bytes, file: OpenFile) -> list[str]:
    try:
        header = next(csv.reader([record.decode("utf-8-sig")]), [])
    except (UnicodeDecodeError, csv.Error):
        header = []
    if not record.startswith(BOM_UTF8) or "_url" not in header:
        raise OutputError(
            f'{file.path} is not "CSV UTF-8" with commas and a _url column; '
            "save it so, or move it away"
        )
    return header


def _records(file: BinaryIO) -> Iterator[bytes]:
    """Rows as they are spelled. A line break ends one unless a quote is open."""
    lines, quotes = [], 0
    for line in file:
        lines.append(line)
        quotes += line.count(b'"')
        if quotes % 2 == 0:
            yield b"".join(lines)
            lines = []
    if lines:
        yield b"".join(lines)


def _as_csv(rows: Iterable[list[str]]) -> bytes:
    """Not `csv.writer`, which leaves ; and tabs unquoted, though LibreOffice splits on them too."""
    return "".join(",".join(map(_quoted, row)) + "\r\n" for row in rows).encode()


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
