"""Reads a `start_file`, a line at a time."""

import io
import re
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice
from pathlib import Path

from twisted.internet.defer import Deferred

from crawld.clock import Reactor
from crawld.config.web_values import mask_bad_url
from crawld.encoding import by_mark
from crawld.exceptions import CrawldError
from crawld.spider import Flaw
from crawld.urls import encode_query, is_web, normalize
from crawld.worker import Worker

MAX_LINE = 16 * 1024

_BATCH = 500
_COMMENT = re.compile(r"(^|\s)#.*")
# Spreadsheets add quotes and empty cells; joining files leaves byte-order marks inside.
_PADDING = ' \t\r\n"\x1a\xa0\u3000\u200b\ufeff'
_SECOND_COLUMN = re.compile(r'\t|"[,;]|\shttps?://')
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
_HOST_FIRST = re.compile(r"/*[^\s/]*[.:][^\s/]+(/|$)|localhost")
_NO_SCHEME = re.compile(r"[\w.-]+:\d+(/|$)")


def read_urls_aside(
    reactor: Reactor, path: Path, encoding: str
) -> Iterator[str | Flaw | Deferred[None]]:
    """As `read_urls`, on a thread. Whoever waits for each Deferred is never blocked by the disk."""
    urls, worker = read_urls(path, encoding), Worker(reactor, "start_file")

    def read(batch: Future[list[str | Flaw]]) -> None:
        try:
            batch.set_result(list(islice(urls, _BATCH)))
        except Exception as error:
            batch.set_exception(error)

    try:
        while True:
            batch: Future[list[str | Flaw]] = Future()
            yield worker.call(read, batch)
            if not batch.result():
                return
            yield from batch.result()
    finally:
        worker.stop()


def read_urls(path: Path, query_encoding: str = "utf-8") -> Iterator[str | Flaw]:
    """A bad line gives a Flaw that names it. Raises CrawldError if no line is good."""
    first_fault = None
    has_urls = False
    try:
        for number, line in enumerate(_lines(path), 1):
            try:
                if url := _url_in(line, query_encoding):
                    has_urls = True
                    yield url
            except ValueError as error:
                fault = f"{path}:{number}: {error}"
                first_fault = first_fault or fault
                yield Flaw(fault)
    except OSError as error:
        raise CrawldError(f"cannot read {path}: {error.strerror}") from None
    if first_fault and not has_urls:
        raise CrawldError(f"no line of start_file is a URL; {first_fault}")
    if not has_urls:
        yield Flaw(f"{path} lists no URL")


def _lines(path: Path) -> Iterator[str]:
    with path.open("rb") as binary:
        encoding = by_mark(binary.peek(4)[:4]) or "utf-8"
        text = io.TextIOWrapper(binary, encoding, errors="replace")
        while line := text.readline(MAX_LINE + 1):
            yield line
            while line and not line.endswith("\n"):
                line = text.readline(MAX_LINE)


def _url_in(line: str, query_encoding: str) -> str:
    if len(line) > MAX_LINE:
        raise ValueError(f"the line is longer than {MAX_LINE:,} characters")
    text = _COMMENT.sub("", line.strip(_PADDING)).strip(_PADDING)
    if not text.strip(",;"):
        return ""
    if "\ufffd" in text or "\0" in text:
        raise ValueError("the line is not UTF-8; save the file as UTF-8")
    if not (_SECOND_COLUMN.search(text) or _NO_SCHEME.match(text)):
        with suppress(ValueError):
            if is_web(url := normalize(encode_query(text, query_encoding))):
                return url
    raise ValueError(_fault_in(text))


def _fault_in(text: str) -> str:
    shown = mask_bad_url(text)[:200]
    if _SECOND_COLUMN.search(text):
        return f"{shown!r} is more than a URL; write one a line, and nothing else"
    if is_web(text.lower()):
        return f"{shown!r} is not a valid URL"
    if _SCHEME.match(text) and not _NO_SCHEME.match(text):
        return f"{shown!r} is not an http:// or https:// URL"
    if not _HOST_FIRST.match(text):
        return f"{shown!r} is not a URL; put # before a comment"
    return f"{shown!r} has no scheme; write 'https://{shown.lstrip('/')}'"
