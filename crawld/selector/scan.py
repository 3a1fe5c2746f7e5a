"""Reads a page's links and simplest fields without building its whole tree.

frostwork streams through the page. It finds the same tags as a browser if `survey` calls the page
plain, but it nests them by other rules. So it is trusted for links, where nesting does not matter.
For a field it only says how far into the page the element is: lexbor then parses that much, and the
field is read from that short tree, provided that nothing further on could change it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import frostwork
from selectolax.lexbor import LexborNode

from crawld.selector.fragments import with_table
from crawld.selector.html import HtmlDocument
from crawld.selector.nesting import refuse_deep_nesting
from crawld.selector.text import visible_text, without_invisible

# frostwork's time grows with the square of the size on some broken pages.
MAX_SIZE = 256 * 1024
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
_LINKS = ("a::attr(href)", "area::attr(href)", "iframe::attr(src)")
_BASE = "base::attr(href)"


class Scan(NamedTuple):
    """What the page's tree would give."""

    # In the order of the source. A tree moves a link that is in a table but in no cell forward.
    hrefs: list[str]
    base: str | None
    texts: dict[str, str]  # of each query's first match; a query is left out if it needs the tree
    scanner: Scanner


class Scanner:
    """Scans pages of one kind for their links, and the first match of each of some queries."""

    def __init__(self, queries: Iterable[str]) -> None:
        parsed = {query: _SIMPLE.fullmatch(query) for query in queries}
        self._queries = {query: parts for query, parts in parsed.items() if parts}
        self._are_simple = len(self._queries) == len(parsed)
        self._credit = _MOST_CREDIT
        self._to_skip = 0

    @cached_property
    def _plan(self) -> frostwork.Page:
        # Not strict: a selector that frostwork lacks finds nothing, which leaves it to the tree.
        plan = frostwork.Page(strict=False)
        for query in (*_LINKS, _BASE):
            plan.field_all(query, query)
        for query, parts in self._queries.items():
            plan.field(f"first {query}", parts["elements"] or parts["element"], syntax="css")
        return plan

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
        if len(utf8) > MAX_SIZE or with_table(utf8) is not utf8:
            return None
        refuse_deep_nesting(utf8)
        self._credit = min(self._credit + 1, _MOST_CREDIT)
        found = self._plan.extract(utf8, "utf-8").to_dict()
        hrefs = [href for query in _LINKS for href in found[query]]
        bases = found[_BASE]
        # Which of two bases comes first depends on nesting. Bad bytes are replaced in other ways.
        if len(set(bases)) > 1 or "\ufffd" in "".join(hrefs + bases):
            self.note_wasted()
            return None
        sources = [found[f"first {query}"] for query in self._queries]
        return Scan(hrefs, bases[0] if bases else None, self._texts(utf8, sources), self)

    def _texts(self, utf8: bytes, sources: list[str | None]) -> dict[str, str]:
        ends = [_end_of(source, utf8) if source else 0 for source in sources]
        if not (ends and all(ends)):
            return {}
        # The comment gives the last element a sibling, if that element has ended.
        opening = HtmlDocument(utf8[: max(ends)] + b"<!---->")
        texts = {}
        for query, parts in self._queries.items():
            element = opening.css_first(opening.root, parts["element"] or query)
            if element is None or not _is_final(element):
                continue
            if name := parts["attribute"]:
                text = without_invisible(element.attributes.get(name) or "")
            else:
                text = visible_text(element)
            if text := text.strip():
                texts[query] = text
        return texts


def _end_of(source: str, utf8: bytes) -> int:
    """Where an element's source ends in the page; 0 if it is not found."""
    written = source.encode()
    if (start := utf8.find(written)) < 0:
        written = written.replace(b"\n", b"\r\n")  # frostwork has normalized line ends
        start = utf8.find(written)
    return 0 if start < 0 else start + len(written)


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
