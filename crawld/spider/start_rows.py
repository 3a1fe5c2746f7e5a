"""Start URLs from rows: those of a CSV file, and the items of another job."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from crawld.config import Job
from crawld.config.arguments import combinations
from crawld.config.document import listed
from crawld.config.placeholders import Pattern, RunTimes
from crawld.config.sources import row_names
from crawld.config.start_table import NOT_UTF8, File, read_table
from crawld.exceptions import CrawldError
from crawld.http.urls import resolve
from crawld.spider.arguments import names_used
from crawld.spider.base import PageError
from crawld.spider.url_list import as_url

_VALUE = "_value"  # the name under which {} is filled in
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d\d")  # as a spreadsheet writes a long number


class RowUrl(NamedTuple):
    """A start URL, with the arguments that its row gives it."""

    url: str
    arguments: dict[str, Any]


class RowUrls:
    """Makes URLs of rows, by one of their values or by a template."""

    def __init__(
        self, template: str | None, arguments: Mapping[str, Any], times: RunTimes, encoding: str
    ) -> None:
        self._template = template and template.replace("{}", f"{{{_VALUE}}}")
        self._arguments = arguments
        self._times = times
        self._encoding = encoding
        self._pattern: Pattern | None = None

    def of(self, row: dict[str, Any], chosen: str | None, base: str = "") -> Iterator[RowUrl]:
        """`base` is what a relative URL is relative to. Raises ValueError for a bad row."""
        if not self._template:
            for value in listed(row[chosen or ""]):
                url = resolve(base, value) if base and isinstance(value, str) else None
                yield RowUrl(as_url(url or str(value), self._encoding), row | {chosen or "": value})
            return
        values = {**self._arguments, **row, _VALUE: row.get(chosen or "")}
        if self._pattern is None:
            self._pattern = Pattern(self._template, set(values))
        for members in combinations(self._pattern.names, values):
            for url in self._pattern.urls(values | members, self._times, self._encoding):
                named = {(chosen or "") if n == _VALUE else n: one for n, one in members.items()}
                yield RowUrl(as_url(url, self._encoding), row | named)


def read_rows(file: File, job: Job, urls: RowUrls) -> Iterator[RowUrl | PageError]:
    """Those of the job's `start_file`. A bad row gives a PageError that names its line."""
    table = job.start_table
    assert table
    needed, used = row_names(table.column, table.template, job.args), names_used(job)
    try:
        header, lines = read_table(file, needed, [*job.args, *used, *job._columns_read])
    except ValueError as error:
        raise CrawldError(f"{file} {error}") from None
    if header is None:
        return
    if lost := [name for name in job._columns_read if name not in header.names]:
        raise CrawldError(f"{file} no longer has the column {lost[0]!r}, which the job reads")
    names = [header.names[one - 1] if isinstance(one, int) else one for one in needed]
    chosen = names[0] if table.column else None
    read = [name for name in header.names if name in names or name in used]
    for number, row in header.rows(lines):
        try:
            if isinstance(row, ValueError):
                raise row
            _check_cells(row, names, read)
            yield from urls.of({name: cell or None for name, cell in row.items()}, chosen)
        except ValueError as error:
            yield PageError(f"{file}:{number}: {error}")


def _check_cells(row: dict[str, str], needed: list[str], read: list[str]) -> None:
    for name in read:
        if "\0" in row[name]:
            raise ValueError(f"the row has a NUL byte in the column {name!r}")
        if "\ufffd" in row[name]:
            raise ValueError(f"the row {NOT_UTF8}")
    for name in needed:
        if not row[name]:
            raise ValueError(f"the row has nothing in the column {name!r}")
        if _ROUNDED.fullmatch(row[name]):
            raise ValueError(
                f"{row[name]!r} is a long number that a spreadsheet has rounded; "
                f"format the column {name!r} as text, and enter it again"
            )
