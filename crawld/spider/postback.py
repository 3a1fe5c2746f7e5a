"""Walks an ASP.NET pager so that each of its pages is read once.

A link of such a pager sends the page's form, whose view state differs from page to page. So page 3
is another request from each page that links to it, and fingerprints cannot tell that it was seen.
Instead each page is asked for by one other alone: a page asks for the consecutive numbers that it
shows, and only the last of those goes on from there. What a page must know travels in `meta`.
"""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, unquote_plus

import orjson

from crawld.http.request import Request
from crawld.http.response import Response

if TYPE_CHECKING:
    from crawld.spider.follow import Lead


_META_KEY = "postback"
_UP, _DOWN = 1, -1
_REMEMBERED_PAGES = 20

Call = tuple[str, str]  # __EVENTTARGET and __EVENTARGUMENT

_CALL = re.compile(r"""(?:__doPostBack|PostBackOptions)\(\s*['"]([^'"]*)['"]\s*,\s*['"]([^'"]*)""")
_GENERATED_NAME = re.compile(r"[$:]_?ctl\d+")
_NUMBER_SENT = re.compile(r"(?i)(page[$:_=]?)?(\d{1,9})")
_NUMBER_SHOWN = re.compile(r"[\[(第 ]*(\d{1,9})[\])页頁 ]*")
_STEP_NAMED = re.compile(r"(?i)(next|prev|first|last)(?:ious)?(?:page)?(?:button|btn|link)?$")
_STEPS_SHOWN = {
    "next": r"next( page)?|[下后後]一?[页頁]|次へ|次のページ|다음|далее|следующая",
    "prev": r"prev(ious)?( page)?|[上前]一?[页頁]|前へ|前のページ|이전|назад|предыдущая",
    "first": r"first( page)?|首[页頁]|第一[页頁]|最初|처음|первая",
    "last": r"last( page)?|[尾末][页頁]|最[后後]一?[页頁]?|마지막|последняя",
}
_ARROWS = {">": "next", "›": "next", "<": "prev", "‹": "prev"}
_SIGNS = " .…<>‹›«»|[]"


@dataclass(frozen=True, slots=True)
class Link:
    """A postback that looks like one of a pager's."""

    kind: str
    requests: list[Request]  # one for each form that the rule sends
    number: int | None = None
    step: str = ""  # "next", "prev", "first" or "last"; "more" for a sign such as "..."
    is_sure: bool = False  # its argument shows that it is a pager link, as Page$2 does
    shows_number: bool = False


# A link to follow, and the state to put in its request's meta.
Move = tuple[Link, dict[str, Any]]


def group_links(
    response: Response, requests: Iterable[Request], kind: str, known: Collection[str]
) -> dict[str, list[Link]]:
    """The links of each control in the page's order, under a name that all its pages share."""
    sent: dict[tuple[Call, str], list[Request]] = {}
    for request in requests:
        if (call := _call_of(request))[0]:
            sent.setdefault((call, request.kind or kind), []).append(request)
    texts = _link_texts(response) if sent else {}
    places = {call: place for place, call in enumerate(texts)}
    links = [
        (call, link)
        for call, to in sorted(sent, key=lambda one: places.get(one[0], len(places)))
        if (link := _read(Link(to, sent[call, to]), call, texts.get(call, "")))
    ]
    # A pager may be above and below its list. An arrow that comes more often belongs to a row.
    steps = Counter((link.step, link.kind) for call, link in links if link.step and not call[1])
    links = [
        (call, link)
        for call, link in links
        if call[1] or steps[link.step, link.kind] <= (8 if link.step == "more" else 2)
    ]
    # Links that send no argument are controls of their own, one for each number and each step.
    numbered = {_name(call, link) for call, link in links if link.number is not None}
    numbered.update(known)
    groups: dict[str, list[Link]] = {}
    for call, link in links:
        name = _name(call, link)
        if link.step and not call[1] and name not in numbered:
            near = [one for one in numbered if one.endswith(f" {link.kind}")]
            name = near[0] if len(near) == 1 else f" {link.kind}"
        groups.setdefault(name, []).append(link)
    return groups


def _name(call: Call, link: Link) -> str:
    control = call[0] if call[1] else _GENERATED_NAME.sub("", call[0])
    return f"{control} {link.kind}"


def is_pager(links: list[Link], kind: str) -> bool:
    if all(link.number is None for link in links):
        steps = [link for link in links if link.step in ("next", "prev")]
        return any(link.is_sure or link.kind == kind for link in steps)
    # Numbers may also be years, or rows that lead to another kind of page.
    shown = {link.number for link in links if link.shows_number}
    is_likely = links[0].kind == kind and (2 in shown or {1, 3} <= shown)
    return is_likely or any(link.is_sure for link in links)


def _read(link: Link, call: Call, text: str) -> Link | None:
    target, argument = call
    is_named_pager = bool(re.search("(?i)pager|paging|pagina", target))
    shown = int(found[1]) if (found := _NUMBER_SHOWN.fullmatch(text)) else None
    if sent := _NUMBER_SENT.fullmatch(argument):
        number, is_sure = int(sent[2]), bool(sent[1]) or is_named_pager
        return replace(link, number=number, is_sure=is_sure, shows_number=shown == number)
    if named := _STEP_NAMED.search(argument or target):
        return replace(link, step=named[1].lower(), is_sure=bool(argument))
    if argument:  # such as Select$0 or Sort$Name
        return None
    if shown is not None:
        return replace(link, number=shown, is_sure=is_named_pager, shows_number=True)
    if not (words := text.strip(_SIGNS).lower()):
        return replace(link, step=_ARROWS.get(text, "more")) if text else None
    steps = (step for step, pattern in _STEPS_SHOWN.items() if re.fullmatch(pattern, words))
    return next((replace(link, step=step) for step in steps), None)


def _link_texts(response: Response) -> dict[Call, str]:
    texts: dict[Call, str] = {}
    for link in response.css("[href*=PostBack], [onclick*=PostBack]"):
        script = link.attrib.get("href", "") + link.attrib.get("onclick", "")
        if found := _CALL.search(unquote(script)):
            texts.setdefault((found[1], found[2]), link.text)
    return texts


def _call_of(request: Request) -> Call:
    form = request.body.decode("latin-1") or request.url
    return _sent("__EVENTTARGET", form), _sent("__EVENTARGUMENT", form)


def _sent(name: str, form: str) -> str:
    found = re.search(rf'{name}(?:=([^&\r]*)|"\r\n\r\n([^\r]*))', form)
    return (found[2] or unquote_plus(found[1] or "")) if found else ""


def follow_pagers(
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
    """The current page's number is not known, so the walk starts from the lowest one."""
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
