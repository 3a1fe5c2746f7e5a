"""Cheap looks at a page's tree, which the spider then finds already built."""

from crawld.http.response import Response
from crawld.selector.html import HtmlDocument


def meta_words(response: Response) -> str:
    """All that the <meta> tags of an HTML page hold, in lower case."""
    try:
        document = response.document if response.is_html else None
    except ValueError:
        return ""
    return document.meta_words if isinstance(document, HtmlDocument) else ""


def has_match(response: Response, css: str) -> bool:
    """Whether an HTML page has this element. One that is too deep to parse has none."""
    try:
        return response.is_html and bool(response.css(css))
    except ValueError:
        return False
