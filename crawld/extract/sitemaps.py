"""Reads the URLs out of a sitemap, an index, a feed or a robots.txt, a piece at a time.

What a body is, is judged by its content: servers label these files with any type at all.
"""

from __future__ import annotations

import codecs
import gzip
import html
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import chain
from typing import Any

from lxml import etree
from w3lib.encoding import html_body_declared_encoding, read_bom

from crawld.selector import DocumentError
from crawld.selector.xml import refuse_past_limits

MAX_URLS = 50_000
MAX_SIZE = 50 * 1024 * 1024

_PIECE = 32 * 1024
_DAY = 24 * 3600
_ROOTS = ("urlset", "sitemapindex", "rss", "feed", "RDF")
_RECORDS = ("url", "sitemap", "item", "entry")
_TIMES = ("lastmod", "updated", "pubDate", "date", "published")
_ENTITY = re.compile(r"&(amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9a-fA-F]{1,6});")
_LINE = re.compile(r"\s*(?:(sitemap)\s*:\s*([^\s#]+)|(https?://.*\S))", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Entry:
    link: str
    is_sitemap: bool = False
    changed_at: float | None = None


def read_sitemap(body: bytes) -> Iterator[Entry]:
    """Raises DocumentError at a fault or a limit, after giving the entries before it."""
    pieces = _as_utf8(_pieces(body))
    starts = (piece.removeprefix(codecs.BOM_UTF8).lstrip() for piece in pieces)
    first = next(filter(None, starts), b"")
    read = _read_xml if first.startswith(b"<") else _read_lines
    count = 0
    for count, entry in enumerate(read(chain([first], pieces)), 1):
        if count > MAX_URLS:
            raise DocumentError(f"the sitemap lists more than {MAX_URLS:,} URLs")
        yield entry
    if not count and read is _read_lines:
        raise DocumentError("it is not a sitemap or a feed, and has no Sitemap: line")


def _pieces(body: bytes) -> Iterator[bytes]:
    stream = io.BytesIO(body)
    reader = gzip.GzipFile(fileobj=stream) if body.startswith(b"\x1f\x8b") else stream
    try:
        while piece := reader.read1(_PIECE):
            if reader.tell() > MAX_SIZE:
                raise DocumentError(f"the sitemap is larger than {MAX_SIZE >> 20} MB")
            yield piece
    except (OSError, EOFError, zlib.error) as error:
        raise DocumentError(f"the sitemap's gzip data is damaged: {error}") from None


def _as_utf8(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """The XML parser would stop at the first GBK character in a feed that says "gb2312"."""
    first = next(pieces, b"")
    declared = html_body_declared_encoding(first.lstrip()) or "utf-8"
    # A declaration that can be read as ASCII is not in UTF-16, whatever it says.
    encoding = read_bom(first)[0] or ("utf-8" if declared.startswith("utf") else declared)
    for text in codecs.iterdecode(chain([first], pieces), encoding, "replace"):
        yield text.encode()


def _read_lines(pieces: Iterable[bytes]) -> Iterator[Entry]:
    unfinished = b""
    for piece in chain(pieces, [b"\n"]):
        *lines, unfinished = re.split(rb"[\r\n]+", unfinished + piece)
        if len(unfinished) > _PIECE:
            raise DocumentError(f"it is not a sitemap: a line is longer than {_PIECE >> 10} kB")
        for line in lines:
            if match := _LINE.match(line.decode(errors="replace")):
                yield Entry(match[2] or match[3], is_sitemap=bool(match[1]))


def _read_xml(pieces: Iterable[bytes]) -> Iterator[Entry]:
    parser: Any = etree.XMLPullParser(
        ("start", "end"), recover=True, resolve_entities=False, encoding="utf-8"
    )
    depth = 0
    record_depth = None
    for piece in pieces:
        # Sitemaps are full of bare ampersands, and the parser would drop what follows each.
        # So it is shown no entity at all, and _unescape reads them.
        parser.feed(piece.replace(b"&", b"&amp;"))
        for event, element in parser.read_events():
            if event == "start":
                depth += 1
                if record_depth is None:
                    record_depth = _record_depth(element)
                continue
            if depth == record_depth:
                if _name(element) in _RECORDS and (entry := _entry(element)):
                    yield entry
                element.clear()
                while element.getprevious() is not None:
                    del element.getparent()[0]
            depth -= 1
            if not depth:
                return
        refuse_past_limits(parser.feed_error_log)
    if record_depth is None:
        raise DocumentError("it is not a sitemap or a feed: it is not XML")
    raise DocumentError("the sitemap's XML breaks off before its end")


def _record_depth(root: Any) -> int:
    if _name(root) not in _ROOTS:
        raise DocumentError(f"it is not a sitemap or a feed: it starts with <{_name(root)}>")
    return 3 if _name(root) == "rss" else 2


def _entry(record: Any) -> Entry | None:
    values: dict[str, str] = {}
    for child in record.iterchildren("*"):
        name, text = _name(child), child.text or ""
        if name in ("loc", "link") and _prefix(child) != _prefix(record):
            continue  # an image or a translation
        if name == "link" and "href" in child.attrib:
            text = child.get("href") if child.get("rel", "alternate") == "alternate" else ""
        elif name == "guid" and (child.get("isPermaLink") == "false" or "://" not in text):
            continue
        if text := text.strip():
            values.setdefault(name, text)
    link = values.get("loc") or values.get("link") or values.get("guid")
    if not link:
        return None
    changed = next((values[name] for name in _TIMES if name in values), "")
    return Entry(_unescape(link), _name(record) == "sitemap", _timestamp(changed))


def _name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2].rpartition(":")[2]


def _prefix(element: Any) -> str:
    """Even one that the file forgot to declare."""
    return str(element.prefix or element.tag.rpartition("}")[2].rpartition(":")[0])


def _unescape(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def _timestamp(text: str) -> float | None:
    if not text:
        return None
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        try:
            moment = parse(text)
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except (ValueError, OverflowError):
            continue
        # A page fetched on the morning of a bare date may have changed that afternoon.
        return seconds if ":" in text else seconds + _DAY
    return None
