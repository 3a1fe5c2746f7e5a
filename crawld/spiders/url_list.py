"""Reads a `start_file`, a line at a time."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

from w3lib.encoding import read_bom

from crawld.exceptions import CrawldError
from crawld.spider import Flaw
from crawld.urls import is_web, normalize

MAX_LINE = 16 * 1024

_COMMENT = re.compile(r"(^|\s)#.*")
# Spreadsheets add quotes and empty cells; joining files leaves byte-order marks inside.
_PADDING = ' \t\r\n"\x1a\xa0\u3000\u200b\ufeff'
_SECOND_COLUMN = re.compile(r'\t|"[,;]|\shttps?://')
_NO_SCHEME = re.compile(r"[\w.-]+:\d+(/|$)")


def read_urls(path: Path) -> Iterator[str | Flaw]:
    """A bad line gives a Flaw that names it. Raises CrawldError if no line is good."""
    first_fault = None
    has_urls = False
    try:
        for number, line in enumerate(_lines(path), 1):
            try:
                if url := _url_in(line):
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
        encoding = read_bom(binary.peek(4)[:4])[0] or "utf-8"
        text = io.TextIOWrapper(binary, encoding, errors="replace")
        while line := text.readline(MAX_LINE + 1):
            yield line
            while line and not line.endswith("\n"):
                line = text.readline(MAX_LINE)


def _url_in(line: str) -> str:
    if len(line) > MAX_LINE:
        raise ValueError(f"the line is longer than {MAX_LINE:,} characters")
    text = _COMMENT.sub("", line.strip(_PADDING)).strip(_PADDING)
    if not text.strip(",;"):
        return ""
    if "\ufffd" in text or "\0" in text:
        raise ValueError("the line is not UTF-8; save the file as UTF-8")
    if _SECOND_COLUMN.search(text):
        raise ValueError(f"{text[:200]!r} is more than a URL; write one a line, and nothing else")
    if _NO_SCHEME.match(text):
        raise ValueError(f"{text!r} has no scheme; write 'https://{text}'")
    url = normalize(text)
    if not is_web(url):
        raise ValueError(f"{text[:200]!r} is not an http:// or https:// URL")
    return url
