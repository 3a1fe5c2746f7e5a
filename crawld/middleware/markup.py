"""Cheap looks at a page's tree, which the spider then finds already built."""

from crawld.response import Response
from crawld.selector.html import HtmlDocument


def has_meta(response: Response, attribute: str, word: str) -> bool:
    """Whether an HTML page has a <meta> tag whose attribute holds this lower-case word."""
    try:
        document = response.document if response.is_html else None
    except ValueError:
        return False
    if isinstance(document, HtmlDocument):
        for tag in document.meta_tags:
            if word in (tag.get(attribute) or "").lower():
                return True
    return False


def has_match(response: Response, css: str) -> bool:
    """Whether an HTML page has this element. One that is too deep to parse has none."""
    try:
        return response.is_html and bool(response.css(css))
    except ValueError:
        return False
