"""The text of an element for a field that is a number or a date, with what its markup adds.

As plain text, `$24<sup>95</sup>` is "$2495", and `<p>$25</p><p>120 sold</p>` is "$25 120 sold".
"""

import re
from dataclasses import dataclass
from typing import Any

from crawld.config.pages import ValueRule
from crawld.extract.numbers import to_float
from crawld.extract.rows import Element

TYPES = ("int", "float", "date")

_LONGEST = 1000
_MOST_ELEMENTS = 300
# Characters for private use, which mark where elements begin and end, and what some of them are.
_OUTSIDE, _INSIDE, _RAISED, _CENTS, _STRUCK, _STRUCK_END = map(chr, range(0xF0000, 0xF0006))
_MARK = f"[{_OUTSIDE}-{_STRUCK_END}]"
_EDGE = f" ?{_MARK}(?: |{_MARK})*+"
# Text has a space at the edge of a block, so there one comes between the two marks.
_BLOCK_EDGE = f"{_OUTSIDE} {_INSIDE}|{_INSIDE} {_OUTSIDE}"
_CENTS_CLASS = r"(?:(?<![a-z])cent|Cent)(?:s?\b|avos|imes)|(?i:decimal|fraction|\bsup\b)"
_SUPERSCRIPTS = str.maketrans("0123456789-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻")
_APART = " | "


@dataclass(frozen=True, slots=True)
class Unclear:
    """Text that is spread over elements in such a way that it could be read as two numbers."""

    text: str

    def __repr__(self) -> str:
        return repr(self.text)


def typed_text(element: Element, rule: ValueRule) -> str | Unclear:
    text = element.text
    if element.document.type != "html" or len(text) > _LONGEST:
        return text
    if rule.type == "date":
        return text if rule.format else _for_date(element, text, rule.locale)
    try:
        return _for_number(element, text, rule.locale)
    except ValueError:
        return Unclear(text)


def _for_date(element: Element, text: str, locale: str | None) -> str:
    document, node = element.place
    if next(node.iter(), None) is None and "datetime" not in node.attributes:
        return text
    stamped = text
    for holder in document.css(node, "[datetime]:not(ins, del)")[:2]:  # two are "several dates"
        if stamp := _date_or_none(holder.attributes["datetime"], locale):
            shown = document.text(holder)
            # Prefer the attribute to a rough "3 days ago", but a fuller text to the attribute.
            if "T" in stamp or not (_date_or_none(shown, locale) or "").startswith(f"{stamp}T"):
                stamped = stamped.replace(shown, f" {stamp} ", 1)
    if stamped == text and (marked := _marked(element, text)):
        return _unmarked(re.sub(rf"(?<=\w){_EDGE}(?=\w)", " ", marked))
    return stamped


def _date_or_none(text: str | None, locale: str | None) -> str | None:
    from crawld.extract.dates import to_date

    try:
        return to_date(text or "", locale=locale)
    except ValueError:
        return None


def _for_number(element: Element, text: str, locale: str | None) -> str:
    """Raises ValueError if the markup leaves the number in doubt."""
    marked = _marked(element, text)
    if not marked:
        return text
    current = re.sub(f"{_STRUCK}.*?{_STRUCK_END}", " ", marked)
    if re.search(r"\d(?![\d.,]* ?%)", _unmarked(current)):  # else the old price is the only one
        marked = current
    marked = re.sub(
        rf"(\d[.,]?(?:[ €]|{_MARK})*){_RAISED}{_MARK}* ?([-−]?\d+)(?= ?€? ?{_MARK})",
        lambda found: found[1] + found[2].translate(_SUPERSCRIPTS),
        marked,
    )
    marked = re.sub(rf"^{_MARK}*{_RAISED}\d{_EDGE}(?![/⁄])(?=.*\d)", "", marked)  # a footnote
    marked = re.sub(rf"(\d ?€){_EDGE}(?=\d+ \w)", rf"\1{_APART}", marked)
    marked = re.sub(rf"(?<=\d){_EDGE}(?=\d)", _between_digits, marked)
    # A word in the next block may be the number's scale, or something else: "$25", then "M".
    parted = re.sub(rf"(?<=\d){_EDGE}(?=[^\W\d])", _before_word, marked)
    together, apart = _unmarked(marked), _unmarked(parted)
    if apart != together and _number_or_none(together, locale) != _number_or_none(apart, locale):
        raise ValueError("the word may or may not belong to the number")
    return together


def _between_digits(edge: re.Match[str]) -> str:
    marked_before, after = edge.string[: edge.start()], edge.string[edge.end() :]
    before = _unmarked(marked_before)
    has_decimals = re.search(r"\d[.,]\d\d?$", before)
    if _INSIDE not in edge[0]:  # the element is hidden
        return _unmarked(edge[0])
    if _CENTS in edge[0] and re.match(rf"\d\d ?[^\w\s%]?{_MARK}", after) and not has_decimals:
        return "," if re.search(r"\.\d{3}$", before) else "."
    if re.search(_BLOCK_EDGE, edge[0]) or re.search(r"\d[.,]\d\d$", before):
        return _APART
    if re.match(r"\d+ [^\W\d]{4}", after):  # a count with its word: "120 sold"
        return _APART
    if " " in edge[0]:
        return " "
    if re.match(rf"\d{_MARK}", after) and re.search(rf"{_MARK}\d$", marked_before):
        return ""  # a counter with an element for each digit
    raise ValueError("the digits may or may not belong together")


def _before_word(edge: re.Match[str]) -> str:
    from crawld.extract.numbers.currencies import currency_after

    is_currency = currency_after(_unmarked(edge.string[edge.end() :]))[0]
    return _APART if re.search(_BLOCK_EDGE, edge[0]) and not is_currency else edge[0]


def _number_or_none(text: str, locale: str | None) -> float | None:
    try:
        return to_float(text, locale)
    except ValueError:
        return None


def _marked(element: Element, text: str) -> str | None:
    """The text with marks at the edges of its elements; None if they cannot matter."""
    document, node = element.place
    if next(node.iter(), None) is None or not re.search(r"\d", text):
        return None
    # Mark a copy of the element, so that the usual rules for visible text still apply.
    copy = node.clone()
    inner = [one for one in copy.traverse() if one.is_element_node][1:]
    if len(inner) > _MOST_ELEMENTS:
        return None
    for one in inner:
        one.insert_before(_OUTSIDE)
        one.insert_after(_OUTSIDE)
        if one.first_child is not None:
            opening, closing = _meaning(one, text)
            one.first_child.insert_before(_INSIDE + opening)
            one.last_child.insert_after(closing + _INSIDE)
        elif one.tag != "wbr":
            one.insert_before(f" {_INSIDE}" if one.tag in ("br", "hr") else _INSIDE)
    return document.text(copy)


def _unmarked(text: str) -> str:
    return re.sub(_MARK, "", text)


def _meaning(node: Any, text: str) -> tuple[str, str]:
    """The marks for the start and the end of an element."""
    attributes = node.attributes
    if node.tag in ("del", "s", "strike") or "line-through" in (attributes.get("style") or ""):
        return _STRUCK, _STRUCK_END
    if node.tag == "sup":
        return _RAISED, ""
    is_small_print = node.tag == "small" and re.search("[$£¥\u20a0-\u20cf]", text)
    is_cents = is_small_print or re.search(_CENTS_CLASS, attributes.get("class") or "")
    return _CENTS if is_cents else "", ""
