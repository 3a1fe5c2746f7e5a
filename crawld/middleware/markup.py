"""Cheap looks at a page's bytes, which spare nearly every page a parse."""

import re

from crawld.response import Response

_META_TAG = re.compile(rb"<[mM][eE][tT][aA]\s[^>]{0,2048}")


def may_have_meta(response: Response, word: bytes) -> bool:
    """Whether something like a <meta> tag holds this lower-case word."""
    return word in b"".join(_META_TAG.findall(response.body)).lower()


def has_match(response: Response, css: str) -> bool:
    """Whether an HTML page has this element. One that is too deep to parse has none."""
    try:
        return response.is_html and bool(response.css(css))
    except ValueError:
        return False
