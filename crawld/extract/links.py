"""The links of a page. This is the hot path: most links are the site's navigation, once again."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from crawld.response import Response
from crawld.selector.html import HtmlDocument
from crawld.urls import is_web, resolve

_LINKING = {"a": "href", "area": "href", "frame": "src", "iframe": "src"}
_FROM_ROOT = ("/", "http://", "https://")
_BASE = re.compile(r"((\w+://[^/]*/)(?:[^?#]*/)?)")
# Stands for the page's own name, to find the links that depend on it, such as "?page=2".
_ANY_PAGE = "crawld-any-page"

_CACHE_SIZE = 20_000
_LONGEST_CACHED = 400
# By (directory or root, encoding, href). Emptied when full: that costs less than keeping an order.
_resolved: dict[tuple[str, str, str], str] = {}


def every_link(response: Response) -> list[str]:
    """Where the anchors, image maps and frames of an HTML page lead."""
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
    directory, root = parts.groups() if parts else (base, base)
    urls: dict[str, None] = {}
    # The "#" itself stays, because a space before it is not a trailing one.
    for href in dict.fromkeys([href[: href.find("#") + 1] or href for href in hrefs]):
        key = (root if href.startswith(_FROM_ROOT) else directory, encoding, href)
        url = _resolved.get(key)
        if url is None:
            url = _resolve_once(key)
        if url == _ANY_PAGE:
            url = _web_url(base, href, encoding)
        urls[url] = None
    urls.pop("", None)
    return list(urls)


def link_encoding(response: Response) -> str:
    return response.encoding if response.is_html else "utf-8"


def _resolve_once(key: tuple[str, str, str]) -> str:
    directory, encoding, href = key
    url = _web_url(directory + _ANY_PAGE, href, encoding)
    if _ANY_PAGE in url:
        url = _ANY_PAGE
    if len(directory) + len(href) <= _LONGEST_CACHED:
        if len(_resolved) >= _CACHE_SIZE:
            _resolved.clear()
        _resolved[key] = url
    return url


def _web_url(base: str, href: str, encoding: str) -> str:
    url = resolve(base, href, encoding)
    return url.partition("#")[0] if url and is_web(url) else ""
