"""Counts a query or body parameter up, until a page brings nothing new."""

from __future__ import annotations

import re
import zlib
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote_plus, unquote_plus

import orjson

from crawld.config.pages import Paginate
from crawld.exceptions import CrawldError
from crawld.http.request import Request
from crawld.http.response import Response

# How many servers say that the page before was the last.
END_STATUSES = [404, 410]

_META_KEY = "paginate"
_REMEMBERED_LINKS = 2000


class Turn:
    """One page of a series. What it must know of the pages before it travels in `meta`."""

    def __init__(self, rule: Paginate, response: Response, rows: Sequence[Any], links: list[str]):
        self._rule = rule
        self._request = response.request
        self._before: dict[str, Any] = response.meta.get(_META_KEY, {})
        self._has_rows = bool(rows)
        # The pager's own links differ on every page, however empty.
        marker = f"{quote_plus(rule.param)}="
        links = [link for link in links if f"?{marker}" not in link and f"&{marker}" not in link]
        self._links = [zlib.crc32(link.encode()) for link in links[:_REMEMBERED_LINKS]]
        self._digest = zlib.crc32(orjson.dumps(rows or self._links, default=str))

    @property
    def is_repeat(self) -> bool:
        """Past the end, many servers give the last page again, or the first."""
        return self._digest in (self._before.get("first"), self._before.get("last"))

    def next_request(self, meta: dict[str, Any]) -> Request | None:
        # New against the page before, not against the run: categories share their products.
        has_new_links = not set(self._links) <= set(self._before.get("links", ()))
        if self.is_repeat or not (self._has_rows or has_new_links):
            return None
        request = self._request
        if "url" in self._before and _query_value(request.url, self._rule.param) is None:
            request = request.replace(url=self._before["url"])  # a redirect took the parameter
        following = _counted_up(request, self._rule)
        state = {
            "url": following.url,
            "first": self._before.get("first", self._digest),
            "last": self._digest,
            "links": self._links,
        }
        accepted = [*meta.get("handle_httpstatus_list", ()), *END_STATUSES]
        following.meta = meta | {_META_KEY: state, "handle_httpstatus_list": accepted}
        following.revisit = following.changed_at = None
        following.dont_filter = following.is_start = False
        return following


def is_past_the_end(response: Response) -> bool:
    return _META_KEY in response.meta and (response.status in END_STATUSES or not response.body)


def _counted_up(request: Request, rule: Paginate) -> Request:
    """The parameter stays where the request has it; if nowhere, it joins the body, if any."""
    in_query = _query_value(request.url, rule.param) is not None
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


def _count_in_json(body: bytes, rule: Paginate) -> bytes:
    data = holder = orjson.loads(body)
    try:
        *outer, name = [rule.param] if rule.param in data else rule.param.split(".")
        for key in outer:
            holder = holder[int(key)] if isinstance(holder, list) else holder.setdefault(key, {})
        current = holder.get(name)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise CrawldError(f"paginate: the JSON body has no place for {rule.param!r}") from None
    number = _after(current, rule)
    holder[name] = str(number) if isinstance(current, str) else number
    return orjson.dumps(data)


def _count_in_parts(request: Request, rule: Paginate) -> bytes:
    body, name = request.body, rule.param.encode(request.encoding, "xmlcharrefreplace")
    head = b'\r\nContent-Disposition: form-data; name="%b"\r\n\r\n' % name
    if found := re.search(re.escape(head) + rb"([^\r]*)", body):
        return b"%b%d%b" % (body[: found.start(1)], _after(found[1], rule), body[found.end() :])
    delimiter = body.partition(b"\r\n")[0].removesuffix(b"--")
    return b"%b%b%d\r\n%b" % (delimiter, head, _after(None, rule), body)


def _count_in_form(form: str, rule: Paginate) -> str:
    """The other parameters stay as they were written."""
    pairs = form.split("&") if form else []
    for index, pair in enumerate(pairs):
        name, _, value = pair.partition("=")
        if unquote_plus(name) == rule.param:
            pairs[index] = f"{name}={_after(value, rule)}"
            return "&".join(pairs)
    return "&".join([*pairs, f"{quote_plus(rule.param)}={_after(None, rule)}"])


def _query_value(url: str, param: str) -> str | None:
    pairs = (pair.partition("=") for pair in url.partition("?")[2].split("&"))
    return next((value for name, _, value in pairs if unquote_plus(name) == param), None)


def _after(current: Any, rule: Paginate) -> int:
    try:
        return int(current) + rule.step
    except (TypeError, ValueError):
        return rule.start + rule.step
