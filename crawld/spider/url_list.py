"""Reads a plain `start_file`, a line at a time."""

import csv
import json
import re
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from itertools import chain, islice
from typing import TypeVar

from twisted.internet.defer import Deferred

from crawld.config.fetching import mask_bad_url
from crawld.config.start_table import MAX_LINE, NOT_UTF8, SAMPLE_LINES, SPACES, File, read_lines
from crawld.exceptions import CrawldError
from crawld.http.urls import encode_query, is_web, normalize
from crawld.spider.base import PageError
from crawld.spider.url_table import HEADINGS, Table, find_table, has_more_cells
from crawld.util.clock import Reactor
from crawld.util.threads import BlockingThread

_Entry = TypeVar("_Entry")
_BATCH = 500
_COMMENT = re.compile(r"(^|\s)#.*")
_PADDING = SPACES + '"'
_EMPTY_CELLS = SPACES + ",;"
_SECOND_COLUMN = re.compile(r'\t|"[,;]|\shttps?://')
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
_HOST_FIRST = re.compile(r"/*[^\s/]*[.:][^\s/]+(/|$)|localhost")
_NO_SCHEME = re.compile(r"[\w.-]+:\d+(/|$)")


def read_on_thread(
    reactor: Reactor, entries: Iterator[_Entry]
) -> Iterator[_Entry | Deferred[None]]:
    """Reads the entries in batches on a thread, and yields a Deferred to wait for before each."""
    worker = BlockingThread(reactor, "start_file")

    def read(batch: Future[list[_Entry]]) -> None:
        try:
            batch.set_result(list(islice(entries, _BATCH)))
        except Exception as error:
            batch.set_exception(error)

    try:
        while True:
            batch: Future[list[_Entry]] = Future()
            yield worker.call(read, batch)
            if not batch.result():
                return
            yield from batch.result()
    finally:
        worker.stop()


def read_urls(path: File, query_encoding: str = "utf-8") -> Iterator[str | PageError]:
    """A bad line gives a PageError that names it. Raises CrawldError if no line is good."""
    entries = (
        PageError(f"{path}:{number}: {entry}") if isinstance(entry, ValueError) else entry
        for number, entry in _entries(path, query_encoding)
        if entry
    )
    return at_least_one(entries, str(path), "line of start_file is")


def at_least_one(
    entries: Iterator[_Entry | PageError], source: str, member: str
) -> Iterator[_Entry | PageError]:
    """Raises CrawldError if the source cannot be read, or has only bad entries."""
    first_fault = None
    has_urls = False
    try:
        for entry in entries:
            if isinstance(entry, PageError):
                first_fault = first_fault or entry.cause
            else:
                has_urls = True
            yield entry
    except OSError as error:
        raise CrawldError(f"cannot read {source}: {error.strerror}") from None
    if first_fault and not has_urls:
        raise CrawldError(f"no {member} a URL; {first_fault}")
    if not has_urls:
        yield PageError(f"{source} lists no URL")


def table_advice(path: File) -> str | None:
    """For a plain `start_file` that is a table."""
    with suppress(OSError, ValueError):
        if table := _table_in(path, list(islice(read_lines(path), SAMPLE_LINES))):
            column = json.dumps(table.name or table.column + 1, ensure_ascii=False)
            return (
                f"{path} is a table, and its URLs are taken from column {table.column + 1}. Say so "
                f'with start_file = {{ path = "...", column = {column} }}, which also makes its '
                "other columns arguments"
            )
    return None


def _table_in(path: File, sample: list[str]) -> Table | None:
    return find_table(sample, is_csv=str(path).lower().endswith((".csv", ".tsv")))


def _entries(path: File, query_encoding: str) -> Iterator[tuple[int, str | ValueError]]:
    """The number of each line with its URL, which may be empty, or with what is wrong with it."""
    rest = read_lines(path)
    sample = list(islice(rest, SAMPLE_LINES))
    lines = chain(sample, rest)
    try:
        table = _table_in(path, sample)
    except ValueError as error:
        raise CrawldError(f"{path}:{error}") from None
    if table:
        yield from _rows(lines, table, query_encoding)
        return
    for number, line in enumerate(lines, 1):
        try:
            yield number, _url_in(line, query_encoding)
        except ValueError as error:
            yield number, error


def _rows(
    lines: Iterator[str], table: Table, query_encoding: str
) -> Iterator[tuple[int, str | ValueError]]:
    rows = table.rows(islice(lines, table.first_row, None))
    while True:
        number = table.first_row + rows.line_num + 1
        try:
            if (row := next(rows, None)) is None:
                return
            _check_length(table.delimiter.join(row))
            yield number, as_url(table.cell_of(row).strip(_PADDING), query_encoding)
        except ValueError as error:
            yield number, error
        except csv.Error:
            last = table.first_row + rows.line_num
            yield number, ValueError(f"a stray quote spoils the rows up to line {last}")


def _check_length(line: str) -> None:
    if len(line) > MAX_LINE:
        raise ValueError(f"the line is longer than {MAX_LINE:,} characters")


def _url_in(line: str, query_encoding: str) -> str:
    _check_length(line)
    written = _COMMENT.sub("", line.strip(SPACES)).strip(_EMPTY_CELLS)
    text = written.strip(_PADDING)
    if text.casefold() in HEADINGS:
        return ""
    # Quotes say that all between them is the URL.
    if not written.endswith('"') and is_web(text.lower()) and has_more_cells(text):
        raise ValueError(_more_than_a_url(text))
    return as_url(text, query_encoding)


def as_url(text: str, query_encoding: str) -> str:
    if not text:
        return ""
    if "\ufffd" in text or "\0" in text:
        raise ValueError(f"the line {NOT_UTF8}")
    if not (_SECOND_COLUMN.search(text) or _NO_SCHEME.match(text)):
        with suppress(ValueError):
            if is_web(url := normalize(encode_query(text, query_encoding))):
                return url
    raise ValueError(_fault_in(text))


def _more_than_a_url(text: str) -> str:
    return (
        f"{mask_bad_url(text)[:200]!r} is more than a URL; write one a line, and nothing else "
        "(if it is all one URL, put it in double quotes)"
    )


def _fault_in(text: str) -> str:
    shown = mask_bad_url(text)[:200]
    if _SECOND_COLUMN.search(text):
        return _more_than_a_url(text)
    if is_web(text.lower()):
        return f"{shown!r} is not a valid URL"
    if _SCHEME.match(text) and not _NO_SCHEME.match(text):
        return f"{shown!r} is not an http:// or https:// URL"
    if not _HOST_FIRST.match(text):
        return f"{shown!r} is not a URL; put # before a comment"
    return f"{shown!r} has no scheme; write 'https://{shown.lstrip('/')}'"
