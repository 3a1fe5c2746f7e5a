"""Selector and SelectorList, as Scrapy users know them."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeAlias, overload

from crawld.selector.document import PLAIN, Document, Match
from crawld.selector.html import HtmlDocument
from crawld.selector.json_text import parse_json

Pattern: TypeAlias = str | re.Pattern[str]

_ENTITY = re.compile(r"&(?!lt;|amp;)#?\w+;")


def parse_document(utf8: bytes, type: str = "html") -> Document:
    if type == "xml":
        from crawld.selector.xml import XmlDocument

        return XmlDocument(utf8)
    return HtmlDocument(utf8)


class Selector:
    """A document, or one match in it: an element, a piece of text or a JSON value."""

    __slots__ = ("_document", "_namespaces", "root")

    def __init__(self, text: str = "", type: str = "html") -> None:
        document = parse_document(text.encode(errors="replace"), type)
        self._document: Document | None = document
        self._namespaces: dict[str, str] = {}
        self.root: Match = document.root

    @classmethod
    def of(cls, root: Match, document: Document | None = None) -> Selector:
        """Wraps an element of a document; without a document, a plain value."""
        selector = cls.__new__(cls)
        selector._document = None if isinstance(root, PLAIN) else document
        selector._namespaces = {}
        selector.root = root
        return selector

    @property
    def document(self) -> Document | None:
        """The one that an element belongs to."""
        return self._document

    @property
    def type(self) -> str:
        return self._document.type if self._document else "text"

    def css(self, query: str) -> SelectorList:
        return self._wrap(self._document.css(self.root, query) if self._document else ())

    def xpath(
        self, query: str, namespaces: dict[str, str] | None = None, **variables: Any
    ) -> SelectorList:
        if not self._document:
            return SelectorList()
        known = self._namespaces | (namespaces or {})
        return self._wrap(self._document.xpath(self.root, query, known, variables))

    def jmespath(self, query: str) -> SelectorList:
        """Searches this JSON value, or the JSON that is this element's or string's text."""
        from crawld.selector.json_query import compile_query

        data = self._document.text(self.root) if self._document else self.root
        found = compile_query(query)(parse_json(data) if isinstance(data, str) else data)
        values = [] if found is None else found if isinstance(found, list) else [found]
        return SelectorList(_JsonSelector.of(value) for value in values)

    def get(self) -> Any:
        """An element's markup; anything else as text."""
        if self._document:
            return self._document.markup(self.root)
        return str(int(self.root) if isinstance(self.root, bool) else self.root)

    def extract(self) -> Any:
        return self.get()

    def getall(self) -> list[Any]:
        return [self.get()]

    def re(self, regex: Pattern, replace_entities: bool = True) -> list[str]:
        """Every group of every match; only the group named `extract`, if there is one."""
        pattern = re.compile(regex)
        found: list[str] = []
        for match in pattern.finditer(str(self.get())):
            if "extract" in pattern.groupindex:
                found.append(match["extract"] or "")
            else:
                found.extend(match.groups("") or [match[0]])
        if replace_entities:
            return [_ENTITY.sub(lambda entity: html.unescape(entity[0]), text) for text in found]
        return found

    def re_first(self, regex: Pattern, default: Any = None, replace_entities: bool = True) -> Any:
        return next(iter(self.re(regex, replace_entities)), default)

    @property
    def attrib(self) -> dict[str, str]:
        return self._document.attributes(self.root) if self._document else {}

    @property
    def text(self) -> str:
        """The text that a reader sees, as a field of a job file gives it."""
        return self._document.text(self.root) if self._document else str(self.get())

    def register_namespace(self, prefix: str, uri: str) -> None:
        self._namespaces = self._namespaces | {prefix: uri}

    def remove_namespaces(self) -> None:
        if self._document:
            self._document.remove_namespaces()

    def _wrap(self, matches: Iterable[Match]) -> SelectorList:
        selectors = SelectorList(Selector.of(match, self._document) for match in matches)
        for selector in selectors:
            selector._namespaces = self._namespaces
        return selectors

    def __bool__(self) -> bool:
        return bool(self._document or self.get())

    def __str__(self) -> str:
        return str(self.get())

    def __repr__(self) -> str:
        return f"<Selector {str(self)[:40]!r}>"


class _JsonSelector(Selector):
    """A value that a JMESPath query has found."""

    __slots__ = ()

    def get(self) -> Any:
        return self.root


class SelectorList(list[Selector]):
    """Matches. A query on it is made on each of them, and gives one flat list."""

    def css(self, query: str) -> SelectorList:
        return SelectorList(match for one in self for match in one.css(query))

    def xpath(self, query: str, namespaces: Any = None, **variables: Any) -> SelectorList:
        return SelectorList(m for one in self for m in one.xpath(query, namespaces, **variables))

    def jmespath(self, query: str) -> SelectorList:
        return SelectorList(match for one in self for match in one.jmespath(query))

    def get(self, default: Any = None) -> Any:
        return self[0].get() if self else default

    def getall(self) -> list[Any]:
        return [one.get() for one in self]

    extract_first = get
    extract = getall

    def re(self, regex: Pattern, replace_entities: bool = True) -> list[str]:
        return [text for one in self for text in one.re(regex, replace_entities)]

    def re_first(self, regex: Pattern, default: Any = None, replace_entities: bool = True) -> Any:
        return next((text for one in self for text in one.re(regex, replace_entities)), default)

    @property
    def attrib(self) -> dict[str, str]:
        return self[0].attrib if self else {}

    @overload
    def __getitem__(self, index: SupportsIndex) -> Selector: ...
    @overload
    def __getitem__(self, index: slice) -> SelectorList: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Selector | SelectorList:
        if isinstance(index, slice):
            return SelectorList(super().__getitem__(index))
        return super().__getitem__(index)
