"""Responses."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from frostwork.encoding import codec_name, detect_encoding
from w3lib.encoding import html_to_unicode, http_content_type_encoding

from crawld.headers import Headers, HeaderSource
from crawld.lazy import lazy
from crawld.request import Callback, Request
from crawld.selector import Document, Selector, SelectorList, parse_document, parse_json
from crawld.selector.html import HtmlDocument
from crawld.urls import is_web, resolve

_HTML_TYPES = ("text/html", "application/xhtml+xml")
_UNKNOWN_TYPES = ("", "unknown/unknown", "application/unknown", "*/*")
_HTML_START = re.compile(
    r"<(!doctype html|!--|(html|head|body|title|meta|script|style|div|table|h1|a|p|b|br)[\s>])",
    re.IGNORECASE,
)
_charset_in = lru_cache(maxsize=16)(http_content_type_encoding)


class Response:
    """What a server answered. The body is decoded and parsed once, when first needed."""

    def __init__(
        self,
        url: str,
        status: int = 200,
        headers: HeaderSource = None,
        body: bytes = b"",
        request: Request | None = None,
        encoding: str | None = None,
        ip_address: str | None = None,
        protocol: str | None = None,
    ) -> None:
        self.url = url
        self.status = status
        self.headers = headers if isinstance(headers, Headers) else Headers(headers)
        self.body = body
        self.request = request or Request(url)
        self.ip_address = ip_address
        self.protocol = protocol
        self._forced_encoding = encoding

    @property
    def meta(self) -> dict[str, Any]:
        return self.request.meta

    @property
    def cb_kwargs(self) -> dict[str, Any]:
        return self.request.cb_kwargs

    @lazy
    def encoding(self) -> str:
        forced = self._forced_encoding
        content_type = f"charset={forced}" if forced else self.headers.text("Content-Type")
        if content_type.endswith("json"):  # a <meta> tag in one of its strings must not count
            content_type = "charset=utf-8"
        name = detect_encoding(self.body, _charset_in(content_type), url=self.url)
        return codec_name(name) or name

    @lazy
    def text(self) -> str:
        return html_to_unicode(f"charset={self.encoding}", self.body)[1]

    def json(self) -> Any:
        """The body as JSON. Raises ValueError if it is not."""
        return parse_json(self.text)

    @lazy
    def media_type(self) -> str:
        """Content-Type, in lower case and without its parameters."""
        return self.headers.text("Content-Type").partition(";")[0].strip().lower()

    @lazy
    def is_html(self) -> bool:
        """By its Content-Type; without one, by how it starts."""
        if self.media_type in _UNKNOWN_TYPES:
            start = self.body[:512].decode("utf-8-sig", "replace").lstrip()
            return bool(_HTML_START.match(start))
        return self.media_type.startswith(_HTML_TYPES)

    @property
    def is_xml(self) -> bool:
        if self.is_html:
            return False
        return self.media_type.endswith("xml") or b"<?xml" in self.body[:16]

    @lazy
    def document(self) -> Document:
        """The parsed body. Raises ValueError if it is nested past the limit."""
        kind = "xml" if self.is_xml else "html"
        # The HTML parser reads UTF-8 itself, broken or not, so most pages never become text.
        if kind == "html" and self.encoding == "utf-8":
            return parse_document(self.body.removeprefix(BOM_UTF8))
        return parse_document(self.text.encode(), kind)

    @lazy
    def selector(self) -> Selector:
        return Selector.of(self.document.root, self.document)

    def css(self, query: str) -> SelectorList:
        return self.selector.css(query)

    def xpath(self, query: str, **arguments: Any) -> SelectorList:
        return self.selector.xpath(query, **arguments)

    def jmespath(self, query: str) -> SelectorList:
        return Selector.of(self.text).jmespath(query)

    @lazy
    def base_url(self) -> str:
        """What the page's links are relative to: its <base href>, else its own URL."""
        if self.is_html and isinstance(document := self.document, HtmlDocument):
            for base in document.elements("base"):
                if "href" in base.attrs:
                    url = resolve(self.url, base.attrs.sget("href"), self.encoding)
                    return url if url and is_web(url) else self.url
        return self.url

    def urljoin(self, url: str) -> str:
        """Where a link on this page leads. A broken link comes back as it is."""
        return self._resolve(url) or url

    def follow(
        self, url: str | Selector, callback: Callback = None, *args: Any, **arguments: Any
    ) -> Request | None:
        """A request for a link: a relative URL, or a selected element or attribute.

        None, which a callback may yield, if the link is broken or does not lead to the web.
        """
        if url is None or isinstance(url, SelectorList):
            given = "None" if url is None else "a SelectorList; use follow_all"
            raise ValueError(f"follow() takes one link, not {given}")
        link = url if isinstance(url, str) else _link_of(url)
        target = None if link is None else self._resolve(link)
        if target is None or not is_web(target):
            return None
        return Request(target, callback, *args, **arguments)

    def follow_all(
        self,
        urls: Iterable[str | Selector] | None = None,
        callback: Callback = None,
        *,
        css: str | None = None,
        xpath: str | None = None,
        **arguments: Any,
    ) -> Iterator[Request]:
        """Requests for many links, leaving out the broken ones."""
        if sum(source is not None for source in (urls, css, xpath)) != 1:
            raise ValueError("follow_all() takes exactly one of urls, css and xpath")
        if urls is None:
            urls = self.css(css) if css is not None else self.xpath(xpath or "")
        return filter(None, (self.follow(url, callback, **arguments) for url in urls))

    def _resolve(self, link: str) -> str | None:
        return resolve(self.base_url, link, self.encoding)

    def replace(self, **changes: Any) -> Response:
        """A copy, with these constructor arguments changed."""
        same: dict[str, Any] = {
            "url": self.url,
            "status": self.status,
            "headers": self.headers,
            "body": self.body,
            "request": self.request,
            "encoding": self._forced_encoding,
            "ip_address": self.ip_address,
            "protocol": self.protocol,
        }
        return type(self)(**same | changes)

    def __repr__(self) -> str:
        return f"<{self.status} {self.url}>"


def _link_of(selector: Selector) -> str | None:
    if selector.type == "text":
        return str(selector)
    return selector.attrib.get("href", selector.attrib.get("src"))
