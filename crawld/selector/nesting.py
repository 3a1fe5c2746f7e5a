"""Refuses HTML that is nested absurdly deep, before it is parsed.

The standard's algorithm looks through all open elements for each new one, so 100,000 unclosed
<div> tags, half a megabyte, would hold the process for twenty seconds.
"""

import re
import zlib
from collections import Counter

from crawld.selector.document import DocumentError
from crawld.selector.tree_size import parse_html

MAX_DEPTH = 5000

_STRETCH = 32 * 1024
_ONE_IN = 32
_TAG = re.compile(rb"<(/?[a-zA-Z][a-zA-Z0-9-]*)")
# Elements that are empty, or that their next sibling closes.
_FLAT = frozenset(
    b"area base br col embed hr img input link meta option p param source td th tr wbr".split()
)
# Within these, such elements nest like any other.
_FOREIGN = re.compile(rb"<(/?)(?:svg|math)\b", re.IGNORECASE)


def refuse_deep_nesting(html: bytes) -> None:
    if len(html) < _STRETCH or html.count(b"<") <= MAX_DEPTH:
        return
    unclosed: Counter[bytes] = Counter()
    tolerance = MAX_DEPTH
    flat = searched = 0
    doubts = 0  # checks still owed to an <svg> or <math> that seems to be open
    # Counting every tag would cost half as much as parsing. Where the samples lie depends on the
    # whole page, so that no pattern in it can keep clear of them.
    offset = zlib.crc32(html) % _STRETCH
    for start in range(offset, len(html), _STRETCH):
        end = start + _STRETCH // _ONE_IN
        for tag, count in Counter(_TAG.findall(html, start, end)).items():
            name = tag.lstrip(b"/").lower()
            opened = _ONE_IN * (-count if tag.startswith(b"/") else count)
            if name in _FLAT:
                flat = max(flat + opened, 0)
            else:
                unclosed[name] += opened
        unclosed = +unclosed
        if flat > tolerance:
            if slashes := _FOREIGN.findall(html, searched, end):
                doubts = 0 if slashes[-1] else 3
            flat, searched = flat if doubts else 0, end
        if unclosed.total() > tolerance or flat > tolerance:
            # Counting overestimates: </td> also closes a forgotten <font>. The parser decides.
            if _depth_at_end(html[:end]) > MAX_DEPTH:
                raise DocumentError(f"the page's elements are nested more than {MAX_DEPTH:,} deep")
            unclosed.clear()
            flat, doubts = 0, max(doubts - 1, 0)
            tolerance = min(2 * tolerance, 4 * MAX_DEPTH)


def _depth_at_end(html: bytes) -> int:
    deepest = 0
    tree, _ = parse_html(html)
    # The contents of templates are trees of their own.
    pending = [(top, 1) for top in (tree.root, *tree.template_fragments())]
    while pending and deepest <= MAX_DEPTH:
        node, depth = pending.pop()
        if node is None:
            continue
        deepest = max(deepest, depth)
        pending.append((node.last_child, depth + 1))
        if node.tag == "table":  # what does not belong in an open table grows just before it
            before = node.prev
            pending.append((before.last_child if before is not None else None, depth + 1))
    return deepest
