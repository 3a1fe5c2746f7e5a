"""The links of a page. This is the hot path: most links are the site's navigation, once again."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from crawld.http.response import Response
from crawld.http.urls import is_web, resolve
from crawld.selector.html import HtmlDocument

_LINKING = {"a": "href", "area": "href", "frame": "src", "iframe": "src"}
_FROM_ROOT = ("/", "http://", "https://")
_BASE = re.compile(r"((\w+://[^/]*)/(?:[^?#]*/)?)")
# Stands for the page's own name, to find the links that depend on it, such as "?page=2".
_ANY_PAGE = "crawld-any-page"
_NOWHERE = "nowhere"

_CACHE_SIZE = 20_000
_LONGEST_CACHED = 400
_NOTHING: dict[str, str] = {}


class _Cache:
    """Where hrefs lead. It is emptied when full: that costs less than keeping an order."""

    def __init__(self) -> None:
        # By encoding and directory; for hrefs that ignore the directory, by encoding and origin.
        self.tables: dict[tuple[str, str], dict[str, str]] = {}
        self._size = 0

    def learn(self, encoding: str, directory: str, origin: str, href: str) -> str:
        url = _web_url(directory + _ANY_PAGE, href, encoding)
        if _ANY_PAGE in url:
            url = _ANY_PAGE
        place = origin if href.startswith(_FROM_ROOT) else directory
        if len(place) + len(href) <= _LONGEST_CACHED:
            if self._size >= _CACHE_SIZE:
                self.tables, self._size = {}, 0
            self.tables.setdefault((encoding, place), {})[href] = url
            self._size += 1
        return url


_cache = _Cache()


def every_link(response: Response, *, in_tree_order: bool = False) -> list[str]:
    """Where the anchors, image maps and frames of an HTML page lead."""
    if response.scan and not in_tree_order:
        return web_links(response, response.scan.hrefs)
    if not response.is_html or not isinstance(document := response.document, HtmlDocument):
        return []
    hrefs: dict[Any, None] = {
        element.attrs.sget(name, None): None
        for tag, name in _LINKING.items()
        for element in document.elements(tag)
    }
    hrefs.pop(None, None)
    return web_links(response, hrefs)


def web_links(response: Response, hrefs: Iterable[str]) -> list[str]:
    """The distinct http(s) URLs, without fragments, that these hrefs lead to, in order."""
    base = response.base_url
    encoding = link_encoding(response)
    parts = _BASE.match(base)
    directory, origin = parts.groups() if parts else (f"{base}/", base)
    near = _cache.tables.get((encoding, directory), _NOTHING)
    far = _cache.tables.get((encoding, origin), _NOTHING)
    urls: dict[str, None] = {}
    # The "#" itself stays, because a space before it is not a trailing one.
    for href in {href[: href.find("#") + 1] or href: None for href in hrefs}:
        url = near.get(href) or far.get(href) or _cache.learn(encoding, directory, origin, href)
        urls[_web_url(base, href, encoding) if url is _ANY_PAGE else url] = None
    urls.pop(_NOWHERE, None)
    return list(urls)


def link_encoding(response: Response) -> str:
    return response.encoding if response.is_html else "utf-8"


def _web_url(base: str, href: str, encoding: str) -> str:
    url = resolve(base, href, encoding)
    return url.partition("#")[0] if url and is_web(url) else _NOWHERE
