"""Reads a page's links and simplest fields without building its whole tree.

frostwork streams through the page. It finds the same tags as a browser if `survey` calls the page
plain, but it nests them by other rules. So it is trusted for links, where nesting does not matter.
For the fields, lexbor parses the page only as far as their elements seem to reach. A field is read
from that short tree, provided that nothing further on could change it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import frostwork
from selectolax.lexbor import LexborNode

from crawld.selector.fragments import with_table
from crawld.selector.html import HtmlDocument
from crawld.selector.nesting import refuse_deep_nesting
from crawld.selector.text import visible_text, without_invisible

# A scan is wasted if the page needs its tree after all. Where more than one in three are, the
# scanner leaves this many pages alone before it tries again.
PAGES_SKIPPED = 200
_MOST_CREDIT, _COST_OF_WASTE = 30, 3

# One element by its name and attributes. Ancestors and siblings will not do, as a misnested tag
# further on can change them; nor will a class alone, which a second <body> tag can give the body.
_ELEMENT = r"""(?!(?:html|head|body)\b) [a-z][a-z0-9]*
    (?: [.\#][\w-]+ | \[[\w-]+ (?:=(?:[\w-]+|"[\w :./-]*"|'[\w :./-]*'))? \] )*"""
_SIMPLE = re.compile(
    rf"""(?P<elements>{_ELEMENT} (?:,\s*{_ELEMENT})*) (?::not\(svg\ \*\))?
    | (?P<element>{_ELEMENT}) ::attr\((?P<attribute>[a-z-]+)\)""",
    re.VERBOSE,
)
_VOID = (b"base", b"img", b"input", b"link", b"meta")
_LINKS = ("a::attr(href)", "area::attr(href)", "iframe::attr(src)")
_BASE = "base::attr(href)"


class Scan(NamedTuple):
    """What the page's tree would give."""

    # In the order of the source. A tree moves a link that is in a table but in no cell forward.
    hrefs: list[str]
    base: str | None
    texts: dict[str, str]  # of each query's first match; a query is left out if it needs the tree
    scanner: Scanner


class _Field(NamedTuple):
    """A simple query, taken apart."""

    query: str
    elements: str  # the query without its ::attr()
    attribute: str | None
    start: re.Pattern[bytes]  # finds what looks like the start tag of a match


class Scanner:
    """Scans pages of one kind for their links, and the first match of each of some queries."""

    def __init__(self, queries: Iterable[str]) -> None:
        parsed = {query: _SIMPLE.fullmatch(query) for query in queries}
        self._fields = [_field(parts) for parts in parsed.values() if parts]
        self._are_simple = len(self._fields) == len(parsed)
        self._credit = _MOST_CREDIT
        self._to_skip = 0

    def takes_next_page(self) -> bool:
        if self._to_skip:
            self._to_skip -= 1
            return False
        return self._are_simple

    def note_wasted(self) -> None:
        self._credit -= _COST_OF_WASTE
        if self._credit < 0:
            self._credit, self._to_skip = 0, PAGES_SKIPPED

    def scan(self, utf8: bytes) -> Scan | None:
        """For a page that is plain. None if it needs a tree; raises what building one would."""
        if with_table(utf8) is not utf8:
            return None
        refuse_deep_nesting(utf8)
        self._credit = min(self._credit + 1, _MOST_CREDIT)
        found = _link_finder().extract(utf8, "utf-8")
        hrefs = [href for query in _LINKS for href in found.get_all(query)]
        bases = found.get_all(_BASE)
        # Which of two bases comes first depends on nesting. Bad bytes are replaced in other ways.
        if len(set(bases)) > 1 or "\ufffd" in "".join(hrefs + bases):
            self.note_wasted()
            return None
        return Scan(hrefs, bases[0] if bases else None, self._texts(utf8), self)

    def _texts(self, utf8: bytes) -> dict[str, str]:
        ends = [_likely_end(field, utf8) for field in self._fields]
        if not (ends and all(ends)):
            return {}
        # The comment gives the last element a sibling, if that element has ended.
        opening = HtmlDocument(utf8[: max(ends)] + b"<!---->")
        texts = {}
        for field in self._fields:
            element = opening.css_first(opening.root, field.elements)
            if element is None or not _is_final(element):
                continue
            if field.attribute:
                text = without_invisible(element.attributes.get(field.attribute) or "")
            else:
                text = visible_text(element)
            if text := text.strip():
                texts[field.query] = text
        return texts


@cache
def _link_finder() -> frostwork.Page:
    finder = frostwork.Page()
    for query in (*_LINKS, _BASE):
        finder.field_all(query, query)
    return finder


def _field(parts: re.Match[str]) -> _Field:
    starts = []
    for element in (parts["elements"] or parts["element"]).split(","):
        tag, *words = re.findall(r"[\w-]+", element)
        starts.append(rf"{tag}(?=[\s/>])[^<>]*?{words[-1]}" if words else rf"{tag}[\s/>]")
    start = re.compile(f"<(?i:{'|'.join(starts)})".encode())
    return _Field(parts[0], parts["element"] or parts[0], parts["attribute"], start)


def _likely_end(field: _Field, utf8: bytes) -> int:
    """A guess at where a field's element ends, or 0. A wrong one leaves the field to the tree."""
    if not (start := field.start.search(utf8)):
        return 0
    tag = start[0][1:].split()[0].rstrip(b"/>")
    last_tag = start.start() if tag.lower() in _VOID else utf8.find(b"</" + tag, start.end())
    return 0 if last_tag < 0 else utf8.find(b">", last_tag) + 1


def _is_final(element: LexborNode) -> bool:
    """Whether the rest of the page can neither add to an element nor put another before it.

    Only tables break the rule that a tree grows at its end: what is in one but in no cell is put
    before it.
    """
    if (following := element.next) is None or following.tag == "table":
        return False
    node: LexborNode | None = element
    while node is not None and node.tag != "table":
        node = node.parent
    return node is None
