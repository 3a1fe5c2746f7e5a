"""Walks an ASP.NET pager so that each of its pages is read once.

A link of such a pager sends the page's form, whose view state differs from page to page. So page 3
is another request from each page that links to it, and fingerprints cannot tell that it was seen.
Instead each page is asked for by one other alone: a page asks for the consecutive numbers that it
shows, and only the last of those goes on from there. What a page must know travels in `meta`.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import orjson

from crawld.http.response import Response
from crawld.spider.postback_links import Link, group_links, is_pager

if TYPE_CHECKING:
    from crawld.spider.follow import Lead

# A link to follow, and what the page behind it is told.
Move = tuple[Link, dict[str, Any]]

_META_KEY = "postback"
_UP, _DOWN = 1, -1
_REMEMBERED_PAGES = 20


def turn_pagers(
    response: Response, kind: str, leads: list[Lead], rows: Sequence[Any], items: Sequence[Any]
) -> bool:
    """Takes the requests for pages that others ask for out of the leads.

    Returns False if this page repeats an earlier one of its pager.
    """
    state: dict[str, Any] = response.meta.get(_META_KEY, {})
    known = state.get("pagers", [])
    requests = [request for lead in leads for request in lead.requests]
    groups = group_links(response, requests, kind, known)
    grouped = {id(one) for links in groups.values() for link in links for one in link.requests}
    others = [request for request in requests if id(request) not in grouped]
    urls = [url for lead in leads for url in lead.urls]
    contents = rows or [*items, *urls, *(request.fingerprint for request in others)]
    digest = zlib.crc32(orjson.dumps(contents, default=str)) if contents else None
    # A pager may link to the page that it was met on, and "Next" to the last page once more.
    is_repeat = digest is not None and digest in state.get("seen", ())

    pagers = sorted({*known, *(name for name, links in groups.items() if is_pager(links, kind))})
    wanted = set() if is_repeat else set(map(id, others))
    for name, links in groups.items():
        moves: Iterable[Move] = ()
        seen = _remembered(state, digest if links[0].kind == kind else None)
        if name == state.get("pager"):
            if not (is_repeat and state["is_step"]):
                moves = (m for way in state["ways"] for m in _onward(links, state["page"], way))
        elif name not in known and not is_repeat:
            moves = _begin(links, kind) if name in pagers else [(link, {}) for link in links]
        for link, told in moves:
            for request in link.requests:
                walked = {"pager": name, "pagers": pagers} if told else {}
                request.meta[_META_KEY] = told | walked | {"seen": seen}
                wanted.add(id(request))
    for lead in leads:
        lead.requests = [request for request in lead.requests if id(request) in wanted]
    return not is_repeat


def _remembered(state: dict[str, Any], digest: int | None) -> list[int | None]:
    """The page that the walk began on, and the latest ones."""
    seen = [*state.get("seen", ()), digest]
    return seen[:1] + seen[1:][-_REMEMBERED_PAGES:]


def _begin(links: list[Link], kind: str) -> Iterator[Move]:
    """Which page this is cannot be known for sure, so the walk starts from the lowest number."""
    lowest = min((link.number for link in links if link.number is not None), default=None)
    if lowest is None:
        for way in (_UP, _DOWN):
            yield from _onward(links, 0, way)
        return
    # If the lowest is 2, this is page 1, whose rows are still needed if it is of another kind.
    has_lower = lowest > (2 if links[0].kind == kind else 1)
    for link, told in _onward(links, lowest - 1, _UP):
        if link.number == lowest and has_lower:
            told["ways"].append(_DOWN)
        yield link, told


def _onward(links: list[Link], page: int, way: int) -> Iterator[Move]:
    def told(number: int, *, goes_on: bool, is_step: bool = False) -> dict[str, Any]:
        return {"page": number, "ways": [way] if goes_on else [], "is_step": is_step}

    numbered = {link.number: link for link in reversed(links) if link.number is not None}
    number = page + way
    if number not in numbered:
        if numbered and number < 1:
            return
        if step := _step(links, page, way):
            yield step, told(number, goes_on=True, is_step=True)
            return
        # Some pagers count in tens, or by the offset of a page's first row.
        further = (one for one in numbered if (one - page) * way > 0)
        number = min(further, key=lambda one: one * way, default=number)
    while number in numbered:
        yield numbered[number], told(number, goes_on=number + way not in numbered)
        number += way


def _step(links: list[Link], page: int, way: int) -> Link | None:
    """The link to the next page, or else the "..." beyond the numbers up to this one."""
    if named := [link for link in links if link.step == ("next" if way == _UP else "prev")]:
        return named[0]
    numbers = [link.number for link in links if link.number is not None]
    if len(set(numbers)) * 2 == len(numbers):  # the pager is both above and below its list
        links = links[: len(links) // 2]
    beyond = None
    for link in reversed(links[::way]):
        if link.number is not None and (page - link.number) * way >= 0:
            return beyond
        if link.step == "more":
            beyond = link
    return None
