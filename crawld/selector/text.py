"""The text of an HTML element, as a reader sees it."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice

from selectolax.lexbor import LexborNode

from crawld.selector.style import NO_STYLE, Style, read_style


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


CONTROLS = _names("input select textarea")
_SOURCE_CODE = _names("script style")
_NOT_PROSE = CONTROLS | _SOURCE_CODE | {"-comment"}
_UNSEEN = _SOURCE_CODE | _names(
    """head title template datalist noscript noembed noframes -comment
    rp rt rtc annotation annotation-xml mphantom"""
)
# These take up room in the page, but show something other than the text inside them.
_REPLACED = _names("audio canvas iframe meter progress textarea video")
_SVG_TEXT = _names("text foreignObject")
BLOCKS = _names(
    """address article aside blockquote br caption center dd details dialog dir div dl dt fieldset
    figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li listing main menu nav
    ol optgroup option p plaintext pre search section summary table tbody td tfoot th thead tr ul
    xmp"""
)
_PARTLY_SHOWN = _REPLACED | _names("details object svg")
_SVG_GROUPS = _names("svg g a switch")

# Hints for breaking lines. The joiners U+200C and U+200D stay, as they are part of the spelling.
_BREAK_HINTS = "[\u00ad\u200b\u2060\ufeff]"
_DIRECTION_MARKS = "[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]"
_RIGHT_TO_LEFT = "[\u0590-\u061b\u061d-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"


def visible_text(element: LexborNode) -> str:
    """The element itself is read even if it is hidden, since it was asked for."""
    if element.tag in _NOT_PROSE:
        return _data(element)
    child = element.first_child
    if child is not None and child.is_text_node and child.next is None:
        text = " ".join((child.text_content or "").split())
    else:
        text = " ".join("".join(_pieces(element)).split())
    return text if text.isprintable() else as_read(text)


def as_read(text: str) -> str:
    """With its white space collapsed, and without the characters that nobody sees."""
    return " ".join(without_invisible(text).split())


def without_invisible(text: str) -> str:
    if text.isascii() or text.isprintable():
        return text
    text = re.sub(_BREAK_HINTS, "", text)
    if re.search(_RIGHT_TO_LEFT, text):  # here the marks decide the order of the words
        return text.strip().strip("\u061c\u200e\u200f")
    return re.sub(_DIRECTION_MARKS, "", text)


def is_shown(element: LexborNode) -> bool:
    """Whether a reader can see the element, once any `details` around it have been opened."""
    tag, attributes = element.tag, element.attributes
    if tag in _UNSEEN or (tag == "dialog" and "open" not in attributes):
        return False
    if tag in _REPLACED or (tag == "object" and attributes.get("data")):
        return False
    style = read_style(attributes["style"] or "") if "style" in attributes else NO_STYLE
    return not _is_hidden(attributes, style) and style.is_visible is not False


def holders(top: LexborNode, needle: str) -> Iterator[LexborNode]:
    """The elements that `:contains(needle)` matches. Any white space is as good as any other."""
    wanted = _loosely(needle)
    pending = [top]
    while pending:
        node = pending.pop()
        if not node.is_element_node:
            continue
        text = node.text()
        # With the separator, a space also matches where a <br> or a new block parts two words.
        if (
            needle in text
            or (wanted and wanted in _loosely(text))
            or (" " in wanted.strip() and wanted in _loosely(node.text(separator=" ")))
        ):
            yield node
            pending.extend(node.iter())


def _loosely(text: str) -> str:
    """As it is read, but a space at either end stays."""
    return as_read(f"|{text}|")[1:-1]


def _data(element: LexborNode) -> str:
    """What holds data, not prose, keeps its spaces and line breaks."""
    if element.is_comment_node:
        return element.comment_content or ""
    if element.tag in _SOURCE_CODE:
        return element.text().strip()
    from crawld.selector.controls import current_values

    return next(iter(current_values(element)), "").strip()


def _pieces(element: LexborNode) -> list[str]:
    pieces = []
    children = element.iter(include_text=True)
    # Of the element that is being read: what follows it, and what its children inherit.
    ending, is_visible, has_block_children = "", True, False
    if style := element.attributes.get("style"):
        has_block_children = read_style(style).has_block_children
    # A stack, because documents nest deeper than Python recurses.
    outer: list[tuple[Iterator[LexborNode], str, bool, bool]] = []
    while True:
        for node in children:
            tag = node.tag
            if tag == "-text":
                if is_visible:
                    pieces.append(node.text_content or "")
                continue
            if tag in _UNSEEN:
                continue
            attributes = node.attributes
            is_block = has_block_children or tag in BLOCKS
            inherited = is_visible, tag == "svg"
            if "style" in attributes or "hidden" in attributes or "popover" in attributes:
                own = read_style(attributes.get("style") or "")
                if _is_hidden(attributes, own):
                    continue
                if own.is_block is not None and tag not in ("br", "p"):
                    is_block = own.is_block or has_block_children
                shows = is_visible if own.is_visible is None else own.is_visible
                inherited = shows, own.has_block_children or tag == "svg"
            if tag == "dialog" and "open" not in attributes:
                continue
            outer.append((children, ending, is_visible, has_block_children))
            children = _shown(node) if tag in _PARTLY_SHOWN else node.iter(include_text=True)
            is_visible, has_block_children = inherited
            pieces.append(ending := " " if is_block else "")
            break
        else:
            if not outer:
                return pieces
            pieces.append(ending)
            children, ending, is_visible, has_block_children = outer.pop()


def _is_hidden(attributes: Mapping[str, str | None], style: Style) -> bool:
    if style.is_displayed is None:
        return "hidden" in attributes or "popover" in attributes
    return not style.is_displayed


def _shown(element: LexborNode) -> Iterator[LexborNode]:
    tag, attributes = element.tag, element.attributes
    if tag == "svg":
        return _drawn_text(element)
    if tag == "details" and "open" not in attributes:
        return islice((child for child in element.iter() if child.tag == "summary"), 1)
    if tag in _REPLACED or (tag == "object" and attributes.get("data")):
        return iter(())
    return element.iter(include_text=True)


def _drawn_text(svg: LexborNode) -> Iterator[LexborNode]:
    """The elements of a picture that put words in it, unlike its title and its definitions."""
    pending = [svg]
    while pending:
        node = pending.pop()
        if node.tag in _SVG_TEXT:
            yield node
        elif node.tag in _SVG_GROUPS:
            style = read_style(node.attributes.get("style") or "")
            if node is svg or style.is_displayed is not False:
                pending += reversed(list(node.iter()))
