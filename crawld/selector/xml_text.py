"""The text of an XML element. No style sheet says which children are parts of a sentence."""

from collections.abc import Iterator
from typing import Any

from crawld.selector.text import as_read

# Of HTML, JATS, DocBook and TEI.
_INLINE = frozenset(
    """a abbr b bold cite code del em emphasis font hi i inf ins italic kbd mark q s sc small span
    strong sub subscript sup superscript tt u underline var wbr""".split()  # noqa: SIM905
)
_BLOCKS = frozenset(
    """address article blockquote br break dd div dl dt figcaption figure h1 h2 h3 h4 h5 h6 hr item
    l lb li list ol p para pre sec section table td th title tr ul""".split()  # noqa: SIM905
)
_PROSE = _INLINE | {"p", "para", "title"}


def text_of(element: Any) -> str:
    if not isinstance(element.tag, str):  # a comment
        return str(element.text or "").strip()
    return as_read("".join(_pieces(element)) if len(element) else element.text or "")


def _pieces(element: Any) -> Iterator[str]:
    """A space sets each child apart, unless it marks up a part of its parent's text."""
    before = element.text or ""
    # Otherwise it is a record: <row><a>1</a><b>2</b></row> holds two values.
    own = before + "".join(child.tail or "" for child in element)
    is_prose = bool(own.strip()) or _name(element) in _PROSE
    yield before
    for child in element:
        after = child.tail or ""
        if isinstance(child.tag, str):
            name = _name(child)
            if name in _INLINE:
                is_inline = is_prose
            else:
                is_inline = name not in _BLOCKS and bool(before.strip() and after.strip())
            gap = "" if is_inline else " "
            yield gap
            yield from _pieces(child)
            yield gap
            before = after
        else:
            before += after
        yield after


def _name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2].lower()
