"""XHTML, which a browser reads as XML: <title/> closes itself, and nothing is moved or added."""

import re
from typing import Any

from selectolax.lexbor import LexborNode

from crawld.selector.document import DocumentError
from crawld.selector.html import HtmlDocument
from crawld.selector.xml_repair import parse_well_formed
from crawld.selector.xml_tokens import VOID_TAGS

_SELF_CLOSED = re.compile(rb"""<([a-zA-Z][\w:-]*+)(?:"[^"<]*"|'[^'<]*'|[^<>"'])*?/>""")
_XHTML = "{http://www.w3.org/1999/xhtml}"
_PREFIXES = {"http://www.w3.org/XML/1998/namespace": "xml"}


def parse_xhtml(utf8: bytes) -> HtmlDocument:
    """Raises DocumentError if it breaks off."""
    root = parse_well_formed(utf8)
    if root is not None and _name(root) == "html":
        return _copied(root)
    # A browser would show an error here. Most such pages are plain HTML under the wrong type.
    lower = utf8.lower()
    if b"<html" in lower and b"</html" not in lower:
        raise DocumentError("the XHTML breaks off before the end of <html>")
    return HtmlDocument(_SELF_CLOSED.sub(_with_end_tag, utf8))


def _with_end_tag(tag: re.Match[bytes]) -> bytes:
    is_void = tag[1].decode().lower() in VOID_TAGS
    return tag[0] if is_void else b"%b></%b>" % (tag[0][:-2], tag[1])


def _copied(root: Any) -> HtmlDocument:
    """Node by node: given the markup, the HTML parser would build a different tree."""
    document = HtmlDocument(b"<!doctype html>")
    for implied in list(document.root.iter()):
        implied.decompose()
    _fill(document.root, root, document)
    return document


def _fill(node: LexborNode, element: Any, document: HtmlDocument) -> None:
    for name, value in element.attrib.items():
        node.attrs[_attribute_name(name, element)] = value
    if _name(element) == "template":  # its contents are no part of the page
        return
    text = element.text or ""
    for child in element:
        if isinstance(child.tag, str):
            if text:
                node.insert_child(text)
            copy, text = document.create(_name(child)), ""
            node.insert_child(copy, move=True)
            _fill(copy, child, document)
        text += child.tail or ""
    if text:
        node.insert_child(text)


def _name(element: Any) -> str:
    name = str(element.tag).rpartition("}")[2]
    is_foreign = element.prefix and not element.tag.startswith(_XHTML)
    return f"{element.prefix}:{name}" if is_foreign else name


def _attribute_name(name: str, element: Any) -> str:
    if not name.startswith("{"):
        return name
    namespace, _, local = name[1:].partition("}")
    prefixes = {uri: prefix for prefix, uri in element.nsmap.items() if prefix} | _PREFIXES
    return f"{prefixes[namespace]}:{local}"
