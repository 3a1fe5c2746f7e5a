"""Responses."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any

from w3lib.encoding import http_content_type_encoding

from crawld.http.encoding import as_utf8, declared_in_xml, decode, detect, guess
from crawld.http.headers import Headers, HeaderSource
from crawld.http.request import Callback, Request
from crawld.http.sniffing import Format, format_of, starts_as_html, starts_as_json
from crawld.http.urls import is_web, resolve
from crawld.selector import Document, DocumentError, Selector, SelectorList, parse_json
from crawld.selector.html import HtmlDocument
from crawld.selector.scan import Scan, Scanner
from crawld.selector.survey import MAX_SIZE, Survey, survey
from crawld.selector.tree_size import charge_for_links

_ARGUMENTS = ("url", "status", "headers", "body", "request", "encoding", "ip_address", "protocol")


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
        self._known_format: Format | None = None
        self._known_survey: Survey | None = None
        self.scan: Scan | None = None  # see `scan_with`

    @property
    def meta(self) -> dict[str, Any]:
        return self.request.meta

    @property
    def cb_kwargs(self) -> dict[str, Any]:
        return self.request.cb_kwargs

    @cached_property
    def encoding(self) -> str:
        charset = _type_and_charset(self.headers.get(b"Content-Type", b""))[1]
        label = self._forced_encoding or charset
        return detect(self.body, label or self._encoding_unless_html(), self.url)

    def _encoding_unless_html(self) -> str | None:
        """None for HTML, where a <meta> tag decides. In a feed or JSON, such a tag is a quote."""
        body, format = self.body, self._format
        if format == "html" and not starts_as_json(body):
            return None
        if format == "json":
            return "utf-8"
        if format == "xml":
            return declared_in_xml(body) or guess(body, self.url)
        if format == "xhtml":
            return declared_in_xml(body)
        return None if starts_as_html(body) else guess(body, self.url)

    @cached_property
    def text(self) -> str:
        return decode(self.body, self.encoding)

    def json(self) -> Any:
        """The body as JSON. Raises ValueError if it is not."""
        return parse_json(self.text)

    @property
    def media_type(self) -> str:
        """Content-Type, in lower case and without its parameters."""
        return _type_and_charset(self.headers.get(b"Content-Type", b""))[0]

    @property
    def _format(self) -> Format:
        # Every page needs this, and cached_property takes a lock in Python 3.11.
        if self._known_format is None:
            self._known_format = format_of(self.media_type, self.body)
        return self._known_format

    @property
    def is_html(self) -> bool:
        """By its Content-Type, unless it is plainly XML; without one, by how it starts."""
        return (self._known_format or self._format) in ("html", "xhtml")

    @property
    def is_xml(self) -> bool:
        return self._format == "xml"

    @cached_property
    def document(self) -> Document:
        """The parsed body. Raises ValueError for XML that breaks off, and past a limit."""
        if self.scan:
            self.scan.scanner.note_wasted()
        utf8 = self._utf8
        del self._utf8  # the tree has its own copy
        if self._format == "xml":
            return self._xml_document(utf8)
        if self._format == "xhtml":
            from crawld.selector.xhtml import parse_xhtml

            return parse_xhtml(utf8)
        return HtmlDocument(utf8)

    @cached_property
    def _utf8(self) -> bytes:
        return as_utf8(self.body, self.encoding)

    @property
    def _survey(self) -> Survey:
        if self._known_survey is None:
            is_small_html = self._format == "html" and len(self.body) <= MAX_SIZE
            self._known_survey = survey(self._utf8) if is_small_html else Survey()
        return self._known_survey

    @property
    def meta_words(self) -> str:
        """In lower case, all that the <meta> tags of an HTML page hold, and perhaps more."""
        if not self.is_html:
            return ""
        if (words := self._survey.meta_words) is not None:
            return words
        return document.meta_words if isinstance(document := self.document, HtmlDocument) else ""

    def scan_with(self, scanner: Scanner) -> None:
        """Sets `scan`, if that can give the tree's answers and there is no tree yet."""
        if self._survey.is_plain and "document" not in vars(self) and scanner.takes_next_page():
            self.scan = scanner.scan(self._utf8)

    def _xml_document(self, utf8: bytes) -> Document:
        from crawld.selector.xml import XmlDocument

        try:
            if not utf8:
                raise DocumentError("the body is not XML: it is empty")
            document = XmlDocument(utf8)
        except DocumentError:
            if self.status < 300:
                raise
            return XmlDocument(b"")  # an error that the job accepts need not be in XML
        if b"xml:base" in utf8:
            document.resolve_inner_bases(self.url)
        return document

    @cached_property
    def selector(self) -> Selector:
        return Selector.of(self.document.root, self.document)

    def css(self, query: str) -> SelectorList:
        return self.selector.css(query)

    def xpath(self, query: str, **arguments: Any) -> SelectorList:
        return self.selector.xpath(query, **arguments)

    def jmespath(self, query: str) -> SelectorList:
        return Selector.of(self.text).jmespath(query)

    @cached_property
    def base_url(self) -> str:
        """What the page's links are relative to: its <base href> or xml:base, else its URL."""
        charge_for_links(url := self._declared_base(), self.body)
        return url

    def _declared_base(self) -> str:
        if self.is_html and (href := self._base_href()) is not None:
            url = resolve(self.url, href)
            return url if url and not url.startswith(("data:", "javascript:")) else self.url
        if self.is_xml and "xml:base" in self.text:
            url = resolve(self.url, self.xpath("/*/@xml:base").get(""))
            return url if url and is_web(url) else self.url
        return self.url

    def _base_href(self) -> str | None:
        if self.scan:
            return self.scan.base
        if isinstance(document := self.document, HtmlDocument):
            for base in document.elements("base"):
                if "href" in base.attrs:
                    return base.attrs.sget("href")
        return None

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
        same: tuple[Any, ...] = (self.url, self.status, self.headers, self.body, self.request)
        same += (self._forced_encoding, self.ip_address, self.protocol)
        if not changes:  # the engine makes such a copy of every page
            return type(self)(*same)
        return type(self)(**dict(zip(_ARGUMENTS, same, strict=True)) | changes)

    def forget_document(self) -> None:
        """Frees the text and the tree, which are made again if they are needed."""
        for name in ("text", "document", "selector", "_utf8"):
            self.__dict__.pop(name, None)
        self.scan = None

    def __repr__(self) -> str:
        return f"<{self.status} {self.url}>"


@lru_cache(maxsize=16)
def _type_and_charset(content_type: bytes) -> tuple[str, str | None]:
    text = content_type.decode(errors="replace")
    return text.partition(";")[0].strip().lower(), http_content_type_encoding(text)


def _link_of(selector: Selector) -> str | None:
    if selector.type == "text":
        return str(selector)
    return selector.attrib.get("href", selector.attrib.get("src"))
