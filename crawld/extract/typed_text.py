"""The text of an element for a field that is a number or a date, with what its markup adds.

As plain text, `$24<sup>95</sup>` is "$2495", and `<p>$25</p><p>120 sold</p>` is "$25 120 sold".
"""

import re
from typing import Any

from crawld.config.pages import ValueRule
from crawld.extract.dates import to_date
from crawld.extract.rows import Element

TYPES = ("int", "float", "date")

_LONGEST = 1000
_MOST_ELEMENTS = 300
# Characters for private use, which mark where elements begin and end.
_OUTSIDE, _INSIDE, _RAISED, _CENTS, _STRUCK, _STRUCK_END = map(chr, range(0xF0000, 0xF0006))
_MARKS = f"{_OUTSIDE}-{_STRUCK_END}"
_MARK = re.compile(f"[{_MARKS}]")
_BETWEEN_DIGITS = re.compile(rf"(?<=\d)[ {_MARKS}]*[{_MARKS}][ {_MARKS}]*(?=\d)")
# Text has a space at the edge of a block, so there one comes between the two marks.
_BLOCK_EDGE = re.compile(f"{_OUTSIDE} {_INSIDE}|{_INSIDE} {_OUTSIDE}")
_CENTS_CLASS = re.compile(r"(?i)cents?\b|centavos|centimes|decimal|fraction|penn(?:y|ies)|kop|sup")
_SUPERSCRIPTS = str.maketrans("0123456789-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻")


class Unclear(str):
    """Text whose digits are spread over elements in a way that could be one number or two."""

    __slots__ = ()

    def strip(self, chars: str | None = None, /) -> "Unclear":
        """Values are trimmed on their way to `convert`, which must still know this one."""
        return Unclear(super().strip(chars))


def typed_text(element: Element, rule: ValueRule) -> str:
    text = element.text
    if element.document.type != "html" or len(text) > _LONGEST:
        return text
    if rule.type != "date":
        return _for_number(element, text)
    return text if rule.format else _for_date(element, text, rule.locale)


def _for_date(element: Element, text: str, locale: str | None) -> str:
    document, node = element.place
    stamped = document.css(node, "[datetime]:not(ins, del)")
    if len(stamped) == 1 and (stamp := _date_or_none(stamped[0].attributes["datetime"], locale)):
        shown = document.text(stamped[0])
        # A rough "3 days ago" gives way to the attribute, and the attribute to a fuller text.
        if "T" in stamp or not (_date_or_none(shown, locale) or "").startswith(f"{stamp}T"):
            return text.replace(shown, f" {stamp} ", 1) if shown else f"{text} {stamp}"
    marked = _marked(element, text)
    return _MARK.sub("", _BETWEEN_DIGITS.sub(" ", marked)) if marked else text


def _date_or_none(text: str | None, locale: str | None) -> str | None:
    try:
        return to_date(text or "", locale=locale)
    except ValueError:
        return None


def _for_number(element: Element, text: str) -> str:
    marked = _marked(element, text)
    if not marked:
        return text
    current = re.sub(f"{_STRUCK}.*?{_STRUCK_END}", " ", marked)
    if re.search(r"\d(?![\d.,]* ?%)", _MARK.sub("", current)):  # else the old price is the only one
        marked = current
    marked = re.sub(
        rf"(\d[.,]?[ €{_MARKS}]*){_RAISED}[ {_MARKS}]*([-−]?\d+)(?= ?€? ?[{_MARKS}])",
        lambda found: found[1] + found[2].translate(_SUPERSCRIPTS),
        marked,
    )
    marked = re.sub(  # a footnote's mark before the number
        rf"^[ {_MARKS}]*{_RAISED}\d[ {_MARKS}]+(?=.*\d)", "", marked
    )
    try:
        return _MARK.sub("", _BETWEEN_DIGITS.sub(_joint, marked))
    except ValueError:
        return Unclear(text)


def _joint(edge: re.Match[str]) -> str:
    """What goes between digits that the edge of an element parts."""
    before = _MARK.sub("", edge.string[: edge.start()])
    after = edge.string[edge.end() :]
    has_cents = re.search(r"\d[.,]\d\d$", before)
    if _CENTS in edge[0] and re.match(r"\d\d(?!\d)", after) and not has_cents:
        return "," if re.search(r"\.\d{3}$", before) else "."
    if has_cents or _BLOCK_EDGE.search(edge[0]):
        return " | "
    if " " in edge[0]:
        # Thousands may be set apart by an element, but not together with a word: "120 sold".
        return " | " if re.match(r"\d+ ?[^\W\d]{4}", after) else " "
    if re.match(rf"\d[{_MARKS}]", after) and re.search(
        rf"[{_MARKS}]\d$", edge.string[: edge.start()]
    ):
        return ""  # a counter with an element for each digit
    raise ValueError("the digits may or may not belong together")


def _marked(element: Element, text: str) -> str | None:
    """The text with marks at the edges of its elements; None if they cannot matter."""
    document, node = element.place
    if next(node.iter(), None) is None or len(re.findall(r"\d", text)) < 2:
        return None
    # The marks go into a copy, so that the one rule of what a reader sees gives the text.
    copy = node.clone()
    inner = [one for one in copy.traverse() if one.is_element_node][1:]
    if len(inner) > _MOST_ELEMENTS:
        return None
    for one in inner:
        opening, closing = _meaning(one)
        one.insert_before(_OUTSIDE + (f" {_INSIDE}" if one.tag == "br" else ""))
        one.insert_after(_OUTSIDE)
        if one.first_child is not None:
            one.first_child.insert_before(_INSIDE + opening)
            one.last_child.insert_after(closing + _INSIDE)
    return document.text(copy)


def _meaning(node: Any) -> tuple[str, str]:
    """The marks for the start and the end of an element."""
    attributes = node.attributes
    if node.tag in ("del", "s", "strike") or "line-through" in (attributes.get("style") or ""):
        return _STRUCK, _STRUCK_END
    if node.tag == "sup":
        return _RAISED, ""
    is_cents = node.tag == "small" or _CENTS_CLASS.search(attributes.get("class") or "")
    return _CENTS if is_cents else "", ""
