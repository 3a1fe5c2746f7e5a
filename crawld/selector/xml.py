"""An XML document. Its CSS is translated to XPath."""

import re
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

import cssselect
from cssselect.xpath import XPathExpr
from lxml import etree

from crawld.selector.document import DocumentError, Match
from crawld.selector.xpath import evaluate, prefixes

_BARE_AMPERSAND = re.compile(
    rb"(<!\[CDATA\[.*?(?:\]\]>|\Z))|&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[0-9a-fA-F]+);)", re.DOTALL
)


class XmlDocument:
    type = "xml"

    def __init__(self, utf8: bytes) -> None:
        # Every other "&" is made text. The parser would drop the "&b" of "?a=1&b=2", and declared
        # entities can name local files, or expand to gigabytes.
        utf8 = _BARE_AMPERSAND.sub(lambda match: match[1] or b"&amp;", utf8)
        parser = etree.XMLParser(encoding="utf-8", recover=True, resolve_entities=False)
        try:
            root = etree.fromstring(utf8.lstrip(), parser)
        except etree.XMLSyntaxError:
            root = None
        refuse_past_limits(parser.error_log)
        self.root: Match = etree.Element("empty") if root is None else root

    def css(self, node: Match, query: str) -> list[Match]:
        return self.xpath(node, _translate(query))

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
        if not isinstance(node.tag, str):
            return str(node.text or "").strip()
        return " ".join(" ".join(node.itertext()).split())

    def markup(self, node: Match) -> str:
        return etree.tostring(node, encoding="unicode", with_tail=False)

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


def refuse_past_limits(error_log: Any) -> None:
    """When it recovers, libxml2 meets one of its limits by dropping the rest without a word."""
    for error in error_log:
        if error.type_name == "ERR_RESOURCE_LIMIT" or "Excessive depth" in error.message:
            raise DocumentError("the XML is nested more than 256 deep, or has a text over 10 MB")


class _Translator(cssselect.GenericTranslator):
    def xpath_element(self, selector: Any) -> XPathExpr:
        if selector.namespace or not selector.element:
            return super().xpath_element(selector)
        # As in a browser, a bare name finds elements of the default namespace too.
        named = XPathExpr(element="*")
        return named.add_condition(f"name() = {self.xpath_literal(selector.element)}")


@lru_cache(maxsize=1024)
def _translate(query: str) -> str:
    anchored = f":scope {query}" if query.lstrip().startswith((">", "+", "~")) else query
    try:
        return " | ".join(_path(selector) for selector in cssselect.parse(anchored))
    except cssselect.SelectorError as error:
        raise ValueError(f"{query!r} is not a CSS selector for XML: {error}") from None


def _path(selector: Any) -> str:
    path = _Translator().selector_to_xpath(selector)
    pseudo = selector.pseudo_element
    if pseudo is None:
        return path
    if pseudo == "text":
        return f"{path.removesuffix('/*')}/text()" if path.endswith("::*/*") else f"{path}/text()"
    if getattr(pseudo, "name", "") == "attr":
        return f"{path}/@{''.join(token.value for token in pseudo.arguments)}"
    raise cssselect.ExpressionError("only ::text and ::attr() are known")
