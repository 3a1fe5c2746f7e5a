"""Builds the tree of an XML body, which is first mended if it is not well-formed."""

import re
from collections.abc import Iterator
from html import escape
from typing import Any

from lxml import etree

from crawld.selector.document import DocumentError
from crawld.selector.entities import AFTER_AMPERSAND, unescape
from crawld.selector.tree_size import charge_for_xml
from crawld.selector.xml_tokens import tokens

# References that the parser reads rightly. A feed in Chinese may have one for each character.
_SOUND = rb"amp|lt|gt|quot|apos|#(?:[2-9]\d\d|[1-9]\d{3}|[1-4]\d{4}|x[1-9a-cA-C][0-9a-fA-F]{3})"
_AMPERSAND = re.compile(
    rb"(<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z))|&(?!(?:%b);)(?:%b)?"
    % (_SOUND, AFTER_AMPERSAND.encode()),
    re.DOTALL,
)
_CONTROLS_AS_SPACES = bytes(32 if n < 32 and n not in b"\t\n\r" else n for n in range(256))
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_LETTER = "A-Za-z_\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u3001-\ud7ff"
_PART = f"[{_LETTER}][{_LETTER}0-9.-]*"
_NAME = re.compile(f"(?:({_PART}):)?{_PART}")
# The parser refuses a namespace that is no URI.
_URI = re.compile(
    r"[A-Za-z][A-Za-z0-9+.-]*:(//[\w.-]+(:\d{1,5})?(?![^/?#])|(?!//))[\w.:/?=+~-]*(#[\w./-]*)?",
    re.ASCII,
)


def parse_xml(utf8: bytes) -> Any:
    """The root element. Raises DocumentError if there is none, or the XML breaks off."""
    if (root := parse_well_formed(utf8)) is not None:
        return root
    mended = _mended(utf8)
    try:
        return _parse(mended.encode())
    except etree.XMLSyntaxError as error:
        raise DocumentError(f"the XML cannot be read: {error.msg}") from None


def parse_well_formed(utf8: bytes) -> Any:
    """The root element, or None if the XML has a worse fault than a bad "&" or character."""
    charge_for_xml(utf8)
    # The parser sees no entity but XML's five: a declared one can name a local file, or expand
    # to gigabytes.
    utf8 = _AMPERSAND.sub(lambda found: found[1] or _as_text(found[0]), utf8)
    try:
        return _parse(utf8.translate(_CONTROLS_AS_SPACES).strip())
    except etree.XMLSyntaxError:
        return None


def _parse(utf8: bytes) -> Any:
    parser = etree.XMLParser(encoding="utf-8", resolve_entities=False, collect_ids=False)
    return etree.fromstring(utf8, parser)


def _as_text(reference: bytes) -> bytes:
    if reference == b"&":
        return b"&amp;"
    return b"".join(b"&#%d;" % ord(character) for character in unescape(reference.decode()))


def _mended(utf8: bytes) -> str:
    parts: list[str] = []
    prefixes: set[str] = set()
    depth = roots = 0
    for kind, value, attributes in tokens(utf8):
        if kind == "text":
            parts.append(escape(value))
        elif kind == "end":
            depth -= 1
            parts.append(f"</{_name(value, prefixes)}>")
        else:
            roots += not depth
            depth += 1
            parts.append(f"<{_name(value, prefixes)}{''.join(_written(attributes, prefixes))}>")
    if not roots:
        raise DocumentError("the body is not XML: it has no element")
    if roots > 1:
        parts = ["<documents>", *parts, "</documents>"]
    # The root declares every prefix, as many feeds forget to. A declaration further in wins.
    missing = [one for one in sorted(prefixes - {"xml"}) if f' xmlns:{one}="' not in parts[0]]
    declarations = [f' xmlns:{one}="urn:undeclared:{n}"' for n, one in enumerate(missing)]
    parts[0] = f"{parts[0][:-1]}{''.join(declarations)}>"
    return _NOT_IN_XML.sub(" ", "".join(parts))


def _name(written: str, prefixes: set[str]) -> str:
    found = _NAME.fullmatch(written)
    if not found or found[1] == "xmlns":
        return "_"
    if found[1]:
        prefixes.add(found[1])
    return written


def _written(attributes: dict[str, str], prefixes: set[str]) -> Iterator[str]:
    for name, value in attributes.items():
        if name.partition(":")[0] == "xmlns":
            is_sound = name != "xmlns:xml" and all((_NAME.fullmatch(name), _URI.fullmatch(value)))
        else:
            is_sound = _name(name, prefixes) == name
        if is_sound:
            yield f' {name}="{escape(value)}"'
