"""Reads a page's links and simplest fields without building its tree.

frostwork streams through the page. It finds the same tags as a browser if `survey` calls the page
plain, but it nests them by other rules. So it is asked only for attributes, by selectors in which
nesting plays no part. Titles and headings are read by `headings`.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import frostwork

from crawld.selector.fragments import with_table
from crawld.selector.nesting import refuse_deep_nesting
from crawld.selector.text import without_invisible

# A scan is wasted if the page needs its tree after all. Where more than one in three are, the
# scanner leaves this many pages alone before it tries again.
PAGES_SKIPPED = 200
_MOST_CREDIT, _COST_OF_WASTE = 30, 3

_HEADINGS = re.compile(r"((?:title|h[1-6])(?:, ?(?:title|h[1-6]))*)(?::not\(svg \*\))?")
_META = re.compile(
    r"""meta\[(?:name|property|itemprop)=(?:[a-z_]+|"[\w:.-]+"|'[\w:.-]+')\]::attr\(content\)"""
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

    def __init__(self, queries: Collection[str]) -> None:
        self._meta = [query for query in set(queries) if _META.fullmatch(query)]
        self._headings = {
            query: _start_tag(parts[1].replace(" ", "").split(","))
            for query in queries
            if (parts := _HEADINGS.fullmatch(query))
        }
        self._are_simple = {*self._meta, *self._headings} == set(queries)
        self._credit = _MOST_CREDIT
        self._to_skip = 0

    @cached_property
    def _plan(self) -> frostwork.Page:
        plan = frostwork.Page()
        for query in (*_LINKS, _BASE, *self._meta):
            plan.field_all(query, query)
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
        """For a page that is plain. None if it needs a tree. Raises DocumentError if too deep."""
        from crawld.selector.headings import first_text  # its patterns are slow to compile

        if with_table(utf8) is not utf8:
            return None
        refuse_deep_nesting(utf8)
        self._credit = min(self._credit + 1, _MOST_CREDIT)
        found = self._plan.extract(utf8, "utf-8").get_all
        hrefs, bases = [href for query in _LINKS for href in found(query)], found(_BASE)
        # Which of two comes first depends on nesting. lexbor reads bad bytes in another way.
        if len(bases) > 1 or "\ufffd" in "".join(hrefs + bases):
            self.note_wasted()
            return None
        texts = {}
        for query in self._meta:
            if len(values := found(query)) == 1 and "\ufffd" not in values[0]:
                texts[query] = without_invisible(values[0]).strip()
        for query, start_tag in self._headings.items():
            if (text := first_text(utf8, start_tag)) is not None:
                texts[query] = text
        return Scan(hrefs, bases[0] if bases else None, texts, self)


def _start_tag(names: list[str]) -> re.Pattern[bytes]:
    return re.compile(rf"<(?:{'|'.join(names)})[\s/>]".encode())
