"""What fields are read from: a whole page, or one match of `each` in it."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any

from crawld.http.response import Response
from crawld.http.sniffing import format_of, starts_as_html
from crawld.selector import (
    Document,
    DocumentError,
    Match,
    embedded_json,
    find_json,
    parse_document,
    parse_json,
)
from crawld.selector.document import PLAIN
from crawld.selector.json_text import is_json_lines, parse_json_lines
from crawld.selector.text import CONTROLS

_MORE_HTML_TAGS = frozenset(
    b"""address audio caption cite code del details fieldset figure ins mark picture q s sub sup svg
    tfoot th time u video""".split()
)
_JSON_LINES_TYPES = ("ndjson", "jsonl", "jsonlines", "json-lines")
_JSON_LINES_URL = re.compile(r"[^?]*\.(?:ndjson|jsonl)(?:\?|$)")


class Page:
    """A response, as the outermost row."""

    def __init__(self, response: Response) -> None:
        self.response = response
        self.answers: dict[object, Any] = {}  # a cache of what is read once for all rows

    @property
    def page(self) -> Page:
        return self

    @property
    def parent(self) -> Row:
        return self

    @cached_property
    def place(self) -> tuple[Document, Match]:
        document = self.response.document
        document.remove_namespaces(keep_prefixed=True)  # so //entry works on an Atom feed
        return document, document.root

    @property
    def whole(self) -> Any:
        """What a field with no source starts from."""
        return self.response.text

    @cached_property
    def data(self) -> Any:
        response = self.response
        try:
            is_labelled = response.media_type.endswith(_JSON_LINES_TYPES)
            if is_labelled or _JSON_LINES_URL.match(response.url) or is_json_lines(response.text):
                return parse_json_lines(response.text)
            # Looking for JSON inside an error page would find something, and hide the error.
            read = parse_json if response.text.lstrip().startswith("<") else find_json
            return read(response.text)
        except DocumentError as error:
            if response.status >= 300:
                return None
            raise DocumentError(f"the body is {error}") from None


class Element:
    """An element of a document: a row, or a field's match before it becomes text."""

    __slots__ = ("document", "node", "page")

    def __init__(self, page: Page, document: Document, node: Match) -> None:
        self.page = page
        self.document = document
        self.node = node

    @property
    def parent(self) -> Row:
        above = self.document.parent(self.node)
        return self.page if above is None else Element(self.page, self.document, above)

    @property
    def place(self) -> tuple[Document, Match]:
        return self.document, self.node

    @property
    def whole(self) -> Any:
        return self

    @property
    def data(self) -> Any:
        return embedded_json(self.text, self.document.attributes(self.node).get("type", ""))

    @property
    def text(self) -> str:
        return self.document.text(self.node)

    @property
    def tag(self) -> str:
        return self.document.tag(self.node)

    @property
    def is_control(self) -> bool:
        return self.document.type == "html" and self.tag in CONTROLS

    @property
    def markup(self) -> str:
        return self.document.markup(self.node)

    @property
    def quoted(self) -> str | None:
        """The markup that it holds as text, as a feed's <description> or a <textarea> does."""
        if self.document.type == "xml":
            has_children = len(self.node) > 0
        elif self.tag == "template":
            return re.sub(r"""^<(?:"[^"]*"|[^">])*>|</template>$""", "", self.markup)
        else:
            has_children = next(self.node.iter(), None) is not None
        return text if not has_children and has_markup(text := self.raw_text) else None

    @property
    def raw_text(self) -> str:
        """With its white space as it is written."""
        if self.document.type == "xml":
            return "".join(self.node.itertext()) if len(self.node) else self.node.text or ""
        return self.text if self.node.is_comment_node else str(self.node.text())

    @property
    def link(self) -> str | None:
        """Where the element leads, or else the first link or image inside it."""
        if (href := self.document.attributes(self.node).get("href")) is not None:
            return href
        from crawld.extract.element_url import url_of

        return url_of(self.document, self.node)


class Value:
    """A JSON value, or a piece of text, as a row."""

    def __init__(self, page: Page, data: Any, tree: JsonTree | None = None) -> None:
        self.page = page
        self.data = self.whole = data
        self._tree = tree

    @property
    def parent(self) -> Row:
        holder = self._tree.holder_of(self.data) if self._tree else None
        return self.page if holder is None else Value(self.page, holder, self._tree)

    @cached_property
    def place(self) -> tuple[Document, Match]:
        """A string is read as HTML, for APIs that send fragments."""
        document = parse_document(self.data.encode() if isinstance(self.data, str) else b"")
        return document, document.root


class Embedded(Value):
    """A text that is read as a document of its own: HTML, XML or JSON."""

    def __init__(self, page: Page, text: str) -> None:
        self.page = page
        self.whole = text
        self._tree = None

    @property
    def parent(self) -> Row:
        return self.page

    @cached_property
    def data(self) -> Any:
        text = self.whole
        return parse_json_lines(text) if is_json_lines(text) else embedded_json(text)

    @cached_property
    def place(self) -> tuple[Document, Match]:
        utf8 = self.whole.encode(errors="replace")
        document = parse_document(utf8, "xml" if _is_xml(utf8) else "html")
        document.remove_namespaces(keep_prefixed=True)
        return document, document.root


class JsonTree:
    """The JSON that rows were taken from, in which they find their parents."""

    def __init__(self, root: Any) -> None:
        self._root = root

    def holder_of(self, value: Any) -> Any:
        """The nearest object that an object or array is inside."""
        return self._holders.get(id(value))

    @cached_property
    def _holders(self) -> dict[int, Any]:
        holders = {}
        pending: list[tuple[Any, Any]] = [(self._root, None)]
        while pending:
            value, holder = pending.pop()
            if isinstance(value, dict):
                pending += [(child, value) for child in value.values()]
            elif isinstance(value, list):
                pending += [(child, holder) for child in value]
            else:
                continue
            holders[id(value)] = holder
        return holders


Row = Page | Element | Value


def _is_xml(utf8: bytes) -> bool:
    """By its declaration, or by a root element that HTML does not have."""
    root = re.match(rb"\s*<([A-Za-z][\w:]*)[\s>]", utf8)
    if not root or starts_as_html(utf8) or root[1].lower() in _MORE_HTML_TAGS:
        return format_of("", utf8) == "xml"
    return utf8.rstrip().endswith(b"</%b>" % root[1])


def has_markup(text: str) -> bool:
    return (
        re.search(r"</[a-zA-Z][\w:-]*>|<(?:br|hr|img|p|li)\b|<[a-zA-Z][^<>]*/>", text) is not None
    )


def as_document(value: Any, page: Page) -> Row:
    """What `then` reads from. An element serves as it is, unless it quotes markup."""
    if isinstance(value, Element):
        value = value.quoted or value
    if isinstance(value, str):
        return Embedded(page, value)
    return value if isinstance(value, Page | Element | Value) else Value(page, value)


def select(row: Row, language: str, query: str) -> list[Any]:
    """The Elements and plain values that a "css" or "xpath" query finds in a row."""
    document, node = row.place
    found = document.css(node, query) if language == "css" else document.xpath(node, query)
    return [one if isinstance(one, PLAIN) else Element(row.page, document, one) for one in found]
