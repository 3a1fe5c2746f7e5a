"""Refuses HTML that is nested absurdly deep, before it is parsed.

The standard's algorithm looks through all open elements for each new one, so 100,000 unclosed
<div> tags, half a megabyte, would hold the process for twenty seconds.
"""

import re
from collections import Counter

from selectolax.lexbor import LexborHTMLParser

from crawld.selector.document import DocumentError

MAX_DEPTH = 5000

_STRETCH = 16 * 1024
_TAG = re.compile(rb"<(/?[a-zA-Z][a-zA-Z0-9-]*)")
# Elements that are empty, or that their next sibling closes.
_FLAT = frozenset(
    b"""area base br col dd dt embed hr img input li link meta option p param source tbody td th
    tr track wbr""".split()
)


def refuse_deep_nesting(html: bytes) -> None:
    if len(html) < 2 * _STRETCH or html.count(b"<") <= MAX_DEPTH:
        return
    unclosed: Counter[bytes] = Counter()
    tolerance = MAX_DEPTH
    start = 0
    while start < len(html):
        end = html.find(b"<", start + _STRETCH)
        end = len(html) if end < 0 else end
        for tag, count in Counter(_TAG.findall(html, start, end)).items():
            name = tag.lstrip(b"/").lower()
            if name not in _FLAT:
                unclosed[name] += -count if tag.startswith(b"/") else count
        unclosed = +unclosed
        if unclosed.total() > tolerance:
            # Counting overestimates: </td> also closes a forgotten <font>. The parser decides.
            if _depth_at_end(html[:end]) > MAX_DEPTH:
                raise DocumentError(f"the page's elements are nested more than {MAX_DEPTH:,} deep")
            unclosed.clear()
            tolerance = min(2 * tolerance, 4 * MAX_DEPTH)
        start = end


def _depth_at_end(html: bytes) -> int:
    depth = 0
    node = LexborHTMLParser(html).root
    while node is not None:
        depth += 1
        node = node.last_child
    return depth
