"""What fields are read from: a whole page, or one match of `each` in it."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from crawld.http.response import Response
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
from crawld.selector.text import CONTROLS


class Page:
    """A response, as the outermost row."""

    def __init__(self, response: Response) -> None:
        self.response = response
        self.answers: dict[object, list[Any]] = {}  # to what every row asks of the page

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


def select(row: Row, language: str, query: str) -> list[Any]:
    """The Elements and plain values that a "css" or "xpath" query finds in a row."""
    document, node = row.place
    found = document.css(node, query) if language == "css" else document.xpath(node, query)
    return [one if isinstance(one, PLAIN) else Element(row.page, document, one) for one in found]
