"""CSS and XPath over HTML and XML documents."""

from crawld.selector.document import Document, DocumentError, Match
from crawld.selector.html import check_css
from crawld.selector.json_text import embedded_json, find_json, parse_json
from crawld.selector.selection import Selector, SelectorList, parse_document

__all__ = [
    "Document",
    "DocumentError",
    "Match",
    "Selector",
    "SelectorList",
    "check_css",
    "check_xpath",
    "embedded_json",
    "find_json",
    "parse_document",
    "parse_json",
]


def check_xpath(query: str) -> None:
    """Raises ValueError, with the cause, unless this is an XPath expression."""
    from crawld.selector.xpath import check

    check(query)
