"""What an example that was typed may stand for: text, a number, a date or a link."""

import difflib
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from crawld.authoring import names
from crawld.authoring.search import PageIndex
from crawld.authoring.tree import fold
from crawld.authoring.values import Known
from crawld.extract.dates import to_date
from crawld.extract.numbers import to_float
from crawld.http.response import Response

_CURRENCY = r"(?:[A-Z]{0,2}[$£€¥￥₹₽₩₫฿]|元|円|원|руб\.?|zł|kr|USD|EUR|GBP|CNY|RMB|JPY|CHF)"
_NUMBER = re.compile(
    rf"{_CURRENCY}?\s?[-−+]?\d+(?:[.,'\s]\d{{3}})*(?:[.,]\d+)?\s?[万萬亿億]?\s?{_CURRENCY}?"
)
_DATE = re.compile(
    r"""(?x) (?: \d{4} \s? [-/.年년] \s? \d\d? \s? [-/.月월] \s? \d\d? [日일]?
        | \d\d? [-/.] \d\d? [-/.] \d{4}
        | (?:\w{3,9},\ )? \d\d?\.? [\ -] [^\W\d]{3,10} \.?,? [\ -] \d{4}
        | (?:\w{3,9},\ )? [^\W\d]{3,10} \.? \  \d\d? (?:st|nd|rd|th)? ,? \  \d{4}
    ) (?: [T,\ ]+ \d\d?:\d\d .{0,16} )?"""
)
# Digits under these names are labels, which a number would spoil: 1.10, or 007.
_NOT_QUANTITIES = names.words(
    "version release section chapter code sku isbn ean upc zip postcode phone tel 版本 电话 邮编"
)
_LEAST_TEXT_OF_A_PAGE = 200


def forms(name: str, example: str, response: Response) -> list[Known]:
    """Likeliest first."""
    text = Known(example)
    link = Known(response.urljoin(example), "url")
    if re.match(r"https?://|\.{0,2}/|\?", example):
        return [link, text]
    with suppress(ValueError):
        if _DATE.fullmatch(example):
            return [Known(to_date(example), "date"), text]
        is_label = names.words(name) & _NOT_QUANTITIES or re.fullmatch(r"0\d+|\d{11,}", example)
        if _NUMBER.fullmatch(example) and not is_label:
            return [Known(to_float(example), "number"), text]
    return [text, link] if re.fullmatch(r"\S*[/.?#]\S+", example) else [text]


def is_whole_number(name: str, example: str) -> bool:
    """Whether its field is a count, as far as the example shows. Other prices have cents."""
    is_price = "price" in names.words(name) or re.search(_CURRENCY, example)
    return not (is_price or re.search(r"[.,]\d\d?(?![\d万萬亿億])", example))


def later_types(name: str, example: str) -> list[dict[str, str]]:
    """Types to try on a field that was found as text, such as "[05.01.2026]" or "9円（税込）"."""
    bare = example.strip("[]()【】（） ")
    if found := re.fullmatch(r"\d\d?([./-])\d\d?\1\d{4}", example):
        orders = ["%d.%m.%Y"] if found[1] == "." else ["%d.%m.%Y", "%m.%d.%Y"]
        return [{"type": "date", "format": one.replace(".", found[1])} for one in orders]
    if bare != example and _DATE.fullmatch(bare):
        return [{"type": "date"}]
    is_price = "price" in names.words(name) and re.search(_CURRENCY, example)
    has_one_number = len(re.findall(r"\d[\d.,]*", example)) == 1
    return [{"type": "float"}] if is_price and has_one_number else []


def suit_type(written: Sequence[Any], converted: Sequence[Any], own: Any) -> bool:
    """Whether a type loses nothing in the other rows. `own` is the example's row, as written."""
    pairs = [
        (text, value)
        for text, value in zip(written, converted, strict=True)
        if isinstance(text, str) and re.search(r"\d", text)
    ]
    if sum(value is None for _, value in pairs) > 0.1 * len(pairs):
        return False
    if not (isinstance(own, str) and re.fullmatch(r"[\d.,]+", own)):
        return True
    # Among plain numbers, "007", "2.1.3" and "12b" are names.
    is_name = re.compile(r"0\d+|\d+(?:\.\d\d?){2,}|.*\d[-a-jln-z].*|.*[a-z]\d.*", re.IGNORECASE)
    return not any(is_name.fullmatch(text) for text, _ in pairs)


def not_found(index: PageIndex, name: str, example: str) -> str:
    """Says that an example is not on the page, and what is."""
    message = f"{name}: {example!r} is not on the page."
    if nearest := _nearest(index, example):
        message += f" The nearest text is {nearest!r}."
    return message


def _nearest(index: PageIndex, example: str) -> str | None:
    scope, wanted = index.scope, fold(example)[:200]
    texts = [str(leaf.value) for data in scope.json for leaf in data.leaves]
    if scope.markup:
        texts = [piece.text for piece in scope.markup.tree.pieces] + texts
    folded = {fold(text): text for text in reversed(texts) if len(text) < 2000}
    if holders := [one for one in folded if wanted in one]:
        return " ".join(folded[min(holders, key=len)].split())[:200]
    # difflib is slow, so it gets only the texts that share most pairs of characters.
    pairs = {wanted[place : place + 2] for place in range(max(1, len(wanted) - 1))}

    def overlap(text: str) -> float:
        return sum(pair in text for pair in pairs) / (len(text) + len(wanted))

    likely = sorted(folded, key=overlap, reverse=True)[:50]
    close = difflib.get_close_matches(wanted, likely, 1, cutoff=0.45)
    return " ".join(folded[close[0]].split())[:200] if close else None


def is_script_shell(index: PageIndex) -> bool:
    """Whether the page leaves it to its scripts to put the content in."""
    if not (markup := index.scope.markup) or not markup.tree.by_tag.get("script"):
        return False
    tree = markup.tree
    mounts = tree.select(tree.root, "#root, #app, #__next, #__nuxt, app-root, [ng-view]")
    frame = tree.select(tree.root, "body > header, nav, aside, footer, #header, #footer")[:50]
    around = sum(one.size for one in frame if not any(o is not one and o.holds(one) for o in frame))
    return len(tree.text) - around < _LEAST_TEXT_OF_A_PAGE or any(one.size < 20 for one in mounts)


def frame_urls(index: PageIndex) -> list[str]:
    """What looks like a part of the page may be another page, shown in a frame."""
    tree = index.scope.markup.tree if index.scope.markup else None
    frames = tree.select(tree.root, "frame[src], iframe[src]") if tree else []
    urls = (index.response.urljoin(one.attrs["src"]) for one in frames)
    return [url for url in urls if urlsplit(url).netloc == urlsplit(index.response.url).netloc]
