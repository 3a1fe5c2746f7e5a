"""Reads the URLs out of a sitemap, an index, a feed or a robots.txt, an entry at a time.

What a body is, is judged by its content: servers label these files with any type at all.
"""

from __future__ import annotations

import calendar
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from crawld.http.encoding import as_utf8, declared_in_xml
from crawld.http.sniffing import FEED_ROOTS, format_of
from crawld.http.urls import resolve
from crawld.selector import DocumentError
from crawld.selector.tree_size import charge
from crawld.selector.xml_tokens import tokens

MAX_URLS = 50_000
MAX_SIZE = 50 * 1024 * 1024

_MAX_LINE = 32 * 1024
# The reactor gets control back only between entries.
_MAX_ELEMENTS_BETWEEN = 100_000
_DAY = 24 * 3600
_RECORDS = ("url", "sitemap", "item", "entry")
_TIMES = ("lastmod", "updated", "pubDate", "date", "published")
_ANY_LINE = re.compile(rb"[^\r\n]+")
_LINE = re.compile(r"\s*(?:(sitemap)\s*:\s*([^\s#]+)|(https?://.*\S))", re.IGNORECASE)
_PERIOD = re.compile(
    r"""(?P<year>\d{4}) (?: [-/.](?P<month>\d\d?) (?:[-/.](?P<day>\d\d?))? )?
    \s*(?P<zone>Z|[+-]\d\d:?\d\d)?""",
    re.VERBOSE | re.ASCII,
)
_DATE_AND_TIME = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)[T ]\s*(\d\d?)(:.*)", re.ASCII)


@dataclass(frozen=True, slots=True)
class Entry:
    """A page, or another sitemap, and when it last changed."""

    link: str
    is_sitemap: bool = False
    changed_at: float | None = None


@dataclass(slots=True)
class _Element:
    """An element that is being read, with its own text and the values of its children."""

    prefix: str
    name: str
    attributes: dict[str, str]
    base: str  # its xml:base, if any is in force
    is_record: bool
    in_record: bool  # it is a record, or is inside one
    text: list[str] = field(default_factory=list)
    values: dict[str, str] = field(default_factory=dict)


def read_sitemap(body: bytes, url: str = "") -> Iterator[Entry]:
    """Raises DocumentError at a fault or a limit, after giving the entries before it."""
    content, fault = _inflated(body)
    content = as_utf8(content, declared_in_xml(content) or "utf-8").lstrip()
    charge(len(content), "sitemap")  # it may be a thousand times the body
    is_xml = content.startswith(b"<") or format_of("", content) == "xml"
    count = 0
    try:
        for count, entry in enumerate(_read_xml(content, url) if is_xml else _lines(content), 1):
            if count > MAX_URLS:
                raise DocumentError(f"the sitemap lists more than {MAX_URLS:,} URLs")
            yield entry
    except DocumentError:
        if not fault or count > MAX_URLS:
            raise
    if fault:
        raise DocumentError(fault)
    if not count and not is_xml:
        raise DocumentError("it is not a sitemap or a feed, and has no Sitemap: line")


def _inflated(body: bytes) -> tuple[bytes, str]:
    """As much as can be read, and what is wrong if that is not all."""
    stream = io.BytesIO(body)
    reader = gzip.GzipFile(fileobj=stream) if body.startswith(b"\x1f\x8b") else stream
    content, fault = io.BytesIO(), ""
    try:
        while not fault and (piece := reader.read1(2**16)):
            content.write(piece)
            if content.tell() > MAX_SIZE:
                fault = f"the sitemap is larger than {MAX_SIZE >> 20} MB"
    except (OSError, EOFError, zlib.error) as error:
        fault = f"the sitemap's gzip data is damaged: {error}"
    whole = content.getvalue()
    # Drop a cut-off last line, which would be a different URL.
    return whole[: max(map(whole.rfind, (b"\n", b"\r", b">"))) + 1] if fault else whole, fault


def _lines(content: bytes) -> Iterator[Entry]:
    for line in _ANY_LINE.finditer(content):
        if line.end() - line.start() > _MAX_LINE:
            raise DocumentError(f"it is not a sitemap: a line is longer than {_MAX_LINE >> 10} kB")
        if match := _LINE.match(line[0].decode(errors="replace")):
            yield Entry(match[2] or match[3], is_sitemap=bool(match[1]))


def _read_xml(content: bytes, url: str) -> Iterator[Entry]:
    path: list[_Element] = []
    idle = -1  # elements since the last entry
    for kind, value, attributes in tokens(content):
        if kind == "text":
            if len(path) > 1 and path[-2].is_record:
                path[-1].text.append(value)
        elif kind == "start":
            path.append(_opened(value, attributes, path[-1] if path else None, url))
            if (idle := idle + 1) > _MAX_ELEMENTS_BETWEEN:
                raise DocumentError(f"it is not a sitemap: {idle - 1:,} elements name no URL")
        elif (element := path.pop()).is_record:
            if entry := _entry(element):
                idle = 0
                yield entry
        elif path and path[-1].is_record:
            _note(element, path[-1])
    if idle < 0:
        raise DocumentError("it is not a sitemap or a feed: it is not XML")


def _opened(tag: str, attributes: dict[str, str], parent: _Element | None, url: str) -> _Element:
    prefix, _, name = tag.rpartition(":")
    if parent is None:
        if name not in FEED_ROOTS:
            raise DocumentError(f"it is not a sitemap or a feed: it starts with <{name}>")
        base, is_record, in_record = "", False, False
    else:
        # A record whose end tag is missing holds the next.
        is_record = name in _RECORDS and (not parent.in_record or parent.name == name)
        base, in_record = parent.base, is_record or (parent.in_record and name not in FEED_ROOTS)
    if "xml:base" in attributes:
        base = resolve(base or url, attributes["xml:base"]) or base
    return _Element(prefix, name, attributes, base, is_record, in_record)


def _note(child: _Element, record: _Element) -> None:
    name, text, attributes = child.name, "".join(child.text).strip(), child.attributes
    if name in ("loc", "link") and child.prefix != record.prefix:
        return  # an image or a translation
    if name == "link" and "href" in attributes:
        is_page = attributes.get("rel", "alternate") == "alternate"
        text = attributes["href"].strip() if is_page else ""
    elif name == "guid" and (attributes.get("isPermaLink") == "false" or "://" not in text):
        return
    if text and child.base and name in ("loc", "link"):
        text = resolve(child.base, text) or text
    if text:
        record.values.setdefault(name, text)


def _entry(record: _Element) -> Entry | None:
    values = record.values
    link = values.get("loc") or values.get("link") or values.get("guid")
    if not link:
        return None
    changed = next((values[name] for name in _TIMES if name in values), "")
    # Generators escape a URL and then put it in CDATA as well.
    return Entry(link.replace("&amp;", "&"), record.name == "sitemap", _timestamp(changed))


def _timestamp(text: str) -> float | None:
    """A page fetched on the morning of a bare date may have changed that afternoon, so a day, a
    month or a year stands for its end."""
    if not text:
        return None
    try:
        if period := _PERIOD.fullmatch(text):
            year, month = int(period["year"]), int(period["month"] or 12)
            day = int(period["day"] or calendar.monthrange(year, month)[1])
            text = f"{year:04}-{month:02}-{day:02}T00:00{period['zone'] or 'Z'}"
            return datetime.fromisoformat(text).timestamp() + _DAY
        if loose := _DATE_AND_TIME.fullmatch(text.upper()):
            text = "{}-{:0>2}-{:0>2}T{:0>2}{}".format(*loose.groups())
    except ValueError:
        return None
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        try:
            moment = parse(text if ":" in text or text[:4].isdigit() else f"{text} 00:00")
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except (ValueError, OverflowError):
            continue
        return seconds if ":" in text else seconds + _DAY
    return None
