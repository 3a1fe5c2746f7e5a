"""An XML document."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from lxml import etree

from crawld.http.urls import resolve
from crawld.selector.document import Match
from crawld.selector.tree_size import TextCounter
from crawld.selector.xml_css import translate
from crawld.selector.xml_repair import parse_xml
from crawld.selector.xml_text import text_of
from crawld.selector.xpath import evaluate, prefixes

_BASE = "{http://www.w3.org/XML/1998/namespace}base"
_LINK_ATTRIBUTES = ("href", "src", "url", "{http://www.w3.org/1999/xlink}href")
_LINK_ELEMENTS = ("comments", "icon", "link", "loc", "logo", "uri", "url")


class XmlDocument:
    """Raises DocumentError for XML that breaks off. Other faults are mended."""

    type = "xml"

    def __init__(self, utf8: bytes) -> None:
        self.root: Match = parse_xml(utf8) if utf8 else etree.Element("empty")
        self._taken = TextCounter()

    def resolve_inner_bases(self, url: str) -> None:
        """Makes links absolute under an xml:base below the root, since a value, once it has been
        taken from its element, is resolved against the root's."""
        bases = {self.root: _base_of(self.root, url)}
        for element in self.root.iterdescendants("*"):
            base = bases[element] = _base_of(element, bases[element.getparent()])
            if base == bases[self.root]:
                continue
            for name in _LINK_ATTRIBUTES:
                if name in element.attrib:
                    element.set(name, resolve(base, element.get(name)) or element.get(name))
            if self.tag(element) in _LINK_ELEMENTS and (element.text or "").strip():
                element.text = resolve(base, element.text) or element.text

    def css(self, node: Match, query: str) -> list[Match]:
        path = translate(query)
        return self.xpath(node, path, variables={"scope": node} if "$scope" in path else None)

    def css_first(self, node: Match, query: str) -> Match | None:
        return next(iter(self.css(node, query)), None)

    def xpath(
        self,
        node: Match,
        query: str,
        namespaces: Mapping[str, str] | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> list[Match]:
        if not isinstance(node.tag, str):
            return []
        # A prefix that this document does not declare matches nothing, like any absent name.
        known = {prefix: self._declared.get(prefix, "urn:absent") for prefix in prefixes(query)}
        return evaluate(node, query, known | dict(namespaces or {}), variables)

    def text(self, node: Match) -> str:
        return self._taken.count(text_of(node))

    def markup(self, node: Match) -> str:
        return self._taken.count(etree.tostring(node, encoding="unicode", with_tail=False))

    def tag(self, node: Match) -> str:
        return str(node.tag).rpartition("}")[2]

    def attributes(self, node: Match) -> dict[str, str]:
        return dict(node.attrib)

    def parent(self, node: Match) -> Match | None:
        return node.getparent()

    def remove_namespaces(self, *, keep_prefixed: bool = False) -> None:
        for element in self.root.iter("*"):
            if not (keep_prefixed and element.prefix):
                element.tag = self.tag(element)
            if not keep_prefixed:
                for name in [name for name in element.attrib if name.startswith("{")]:
                    element.set(name.rpartition("}")[2], element.attrib.pop(name))
        etree.cleanup_namespaces(self.root)

    @cached_property
    def _declared(self) -> dict[str, str]:
        walk: Any = etree.iterwalk(self.root, events=("start-ns",))
        return {prefix: uri for _, (prefix, uri) in walk if prefix}


def _base_of(element: Any, outer: str) -> str:
    written = element.get(_BASE)
    return (written and resolve(outer, written)) or outer
