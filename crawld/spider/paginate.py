"""Counts a page number up, in the URL or the body, until a page brings nothing new."""

from __future__ import annotations

import re
import zlib
from collections.abc import Mapping, Sequence
from string import punctuation
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus, unquote, unquote_plus

import orjson

from crawld.config.pages import Paginate
from crawld.exceptions import CrawldError
from crawld.extract.links import link_encoding
from crawld.extract.templates import Unfilled, fill_url
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.urls import resolve

# How many servers say that the page before was the last.
END_STATUSES = [404, 410]

_META_KEY = "paginate"
_REMEMBERED_LINKS = 2000
_ESCAPED_LETTERS = re.compile(r"(?:%[89A-F][0-9A-F])+", re.IGNORECASE)
_ANY_NUMBER = "80706050403020109"  # holds the number's place while a template becomes a URL


class _Parameter(NamedTuple):
    """A query or body parameter that holds the page number."""

    name: str
    start: int
    step: int


class _NumberedUrl(NamedTuple):
    """A page's URL, cut at its number. It is stored with the request, as a list."""

    before: str
    number: str
    after: str

    def plus(self, step: int) -> _NumberedUrl:
        width = len(self.number) if self.number.startswith("0") else 1
        return self._replace(number=f"{int(self.number) + step:0{width}}")

    def is_like(self, url: str) -> bool:
        middle = url.removeprefix(self.before).removesuffix(self.after)
        return middle.isdecimal() and url == f"{self.before}{middle}{self.after}"


class SeriesPage:
    """One page of a series. What it must know of the pages before it travels in `meta`."""

    def __init__(
        self,
        rule: Paginate,
        response: Response,
        rows: Sequence[Any],
        links: list[str],
        names: Mapping[str, Any],
    ) -> None:
        self._rule = rule
        self._request = response.request
        self._before: dict[str, Any] = response.meta.get(_META_KEY, {})
        self._has_rows = bool(rows)
        self._numbered = None if rule.param else self._find_number(response, names)
        links = [link for link in links if not self._is_pager_link(link)]
        self._links = [zlib.crc32(link.encode()) for link in links[:_REMEMBERED_LINKS]]
        self._digest = zlib.crc32(orjson.dumps(rows or self._links, default=str))

    @property
    def is_repeat(self) -> bool:
        """Past the end, many servers give the last page again, or the first."""
        return self._digest in (self._before.get("first"), self._before.get("last"))

    def next_request(self, meta: dict[str, Any]) -> Request | None:
        """Raises CrawldError if the request has no place for a number."""
        # New against the page before, not against the run: categories share their products.
        has_new_links = not set(self._links) <= set(self._before.get("links", ()))
        if self.is_repeat or not (self._has_rows or has_new_links):
            return None
        state = {
            "first": self._before.get("first", self._digest),
            "last": self._digest,
            "links": self._links,
        }
        rule, request = self._rule, self._request
        if rule.param:
            if "url" in self._before and _query_value(request.url, rule.param) is None:
                request = request.replace(url=self._before["url"])  # a redirect took the parameter
            following = _counted_up(request, _Parameter(rule.param, rule.start, rule.step))
            state["url"] = following.url
        elif self._numbered:
            numbered = self._numbered.plus(rule.step)
            if int(numbered.number) < 0:
                return None
            following, state["numbered"] = request.replace(url="".join(numbered)), list(numbered)
        elif rule.re:
            raise CrawldError(
                "paginate: re finds no number in the URL; if the first page has none, use template"
            )
        else:
            raise CrawldError("paginate: the template gives no URL for this page")
        accepted = [*meta.get("handle_httpstatus_list", ()), *END_STATUSES]
        following.meta = meta | {_META_KEY: state, "handle_httpstatus_list": accepted}
        following.revisit = following.changed_at = None
        following.dont_filter = following.is_start = False
        return following

    def _is_pager_link(self, link: str) -> bool:
        """Those differ on every page, however empty it is."""
        if name := self._rule.param:
            return f"?{quote_plus(name)}=" in link or f"&{quote_plus(name)}=" in link
        return bool(self._numbered and self._numbered.is_like(link))

    def _find_number(self, response: Response, names: Mapping[str, Any]) -> _NumberedUrl | None:
        rule = self._rule
        if "numbered" in self._before:
            return _NumberedUrl(*self._before["numbered"])
        if rule.re:
            # Many sites redirect /page/1/ to a URL without a number.
            urls = [response.url, *reversed(response.meta.get("redirect_urls", ()))]
            return next(filter(None, (_cut(url, rule.re) for url in urls)), None)
        encoding = link_encoding(response)
        try:
            link = fill_url(rule.template or "", _ANY_NUMBER, names, encoding, whole=True)
        except Unfilled:
            return None
        # The series may begin at a later page. Digits alone may be a category's number, though.
        before, _, after = link.partition(_ANY_NUMBER)
        own = re.compile(rf"{re.escape(before)}(\d+){re.escape(after)}$")
        if re.search("[a-zA-Z]", before) and (numbered := _cut(response.url, own)):
            return numbered
        url = resolve(response.url, link, encoding) or ""
        before, found, after = url.partition(_ANY_NUMBER)
        return _NumberedUrl(before, str(rule.start), after) if found else None


def _cut(url: str, pattern: re.Pattern[str]) -> _NumberedUrl | None:
    # A regex may be written as a browser shows the URL, as in '第(\d+)页'.
    found = pattern.search(url) or pattern.search(_ESCAPED_LETTERS.sub(_as_letters, url))
    if not found or not re.fullmatch("[0-9]{1,18}", found[1] or ""):
        return None
    before, after = found.string[: found.start(1)], found.string[found.end(1) :]
    return _NumberedUrl(quote(before, punctuation), found[1], quote(after, punctuation))


def _as_letters(escaped: re.Match[str]) -> str:
    try:
        return unquote(escaped[0], errors="strict")
    except UnicodeError:
        return escaped[0]


def is_past_the_end(response: Response) -> bool:
    return _META_KEY in response.meta and (response.status in END_STATUSES or not response.body)


def _counted_up(request: Request, rule: _Parameter) -> Request:
    """The parameter stays where the request has it; if nowhere, it joins the body, if any."""
    in_query = _query_value(request.url, rule.name) is not None
    if in_query or not request.body:
        path, _, query = request.url.partition("#")[0].partition("?")
        return request.replace(url=f"{path}?{_count_in_form(query, rule)}")
    content_type = request.headers.text("Content-Type")
    if "json" in content_type:
        return request.replace(body=_count_in_json(request.body, rule))
    if content_type.startswith("multipart/"):
        return request.replace(body=_count_in_parts(request, rule))
    body = _count_in_form(request.body.decode("latin-1"), rule)
    return request.replace(body=body.encode("latin-1"))


def _count_in_json(body: bytes, rule: _Parameter) -> bytes:
    data = holder = orjson.loads(body)
    try:
        *outer, name = [rule.name] if rule.name in data else rule.name.split(".")
        for key in outer:
            holder = holder[int(key)] if isinstance(holder, list) else holder.setdefault(key, {})
        current = holder.get(name)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise CrawldError(f"paginate: the JSON body has no place for {rule.name!r}") from None
    number = _after(current, rule)
    holder[name] = str(number) if isinstance(current, str) else number
    return orjson.dumps(data)


def _count_in_parts(request: Request, rule: _Parameter) -> bytes:
    body, name = request.body, rule.name.encode(request.encoding, "xmlcharrefreplace")
    head = b'\r\nContent-Disposition: form-data; name="%b"\r\n\r\n' % name
    if found := re.search(re.escape(head) + rb"([^\r]*)", body):
        return b"%b%d%b" % (body[: found.start(1)], _after(found[1], rule), body[found.end() :])
    delimiter = body.partition(b"\r\n")[0].removesuffix(b"--")
    return b"%b%b%d\r\n%b" % (delimiter, head, _after(None, rule), body)


def _count_in_form(form: str, rule: _Parameter) -> str:
    """The other parameters stay as they were written."""
    pairs = form.split("&") if form else []
    for index, pair in enumerate(pairs):
        name, _, value = pair.partition("=")
        if unquote_plus(name) == rule.name:
            pairs[index] = f"{name}={_after(value, rule)}"
            return "&".join(pairs)
    return "&".join([*pairs, f"{quote_plus(rule.name)}={_after(None, rule)}"])


def _query_value(url: str, param: str) -> str | None:
    pairs = (pair.partition("=") for pair in url.partition("?")[2].split("&"))
    return next((value for name, _, value in pairs if unquote_plus(name) == param), None)


def _after(current: Any, rule: _Parameter) -> int:
    try:
        return int(current) + rule.step
    except (TypeError, ValueError):
        return rule.start + rule.step
