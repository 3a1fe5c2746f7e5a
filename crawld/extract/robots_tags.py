"""Whether a page asks robots not to follow its links."""

import re

from crawld.http.response import Response
from crawld.selector.html import HtmlDocument

_NOFOLLOW = re.compile(r"(?:^|[,;\s])(?:nofollow|none)(?![^,;\s])")
_WITH_VALUE = re.compile(r"(?:max-[\w-]+|unavailable_after)\s*:\s*[^,]*")
_ADDRESSEE = re.compile(r"(?:^|,)\s*([a-z][\w-]*)\s*:")


def says_nofollow(response: Response, agent: str) -> bool:
    """By X-Robots-Tag or a meta tag, addressed to all robots or to this lower-case name."""
    for header in response.headers.getlist(b"X-Robots-Tag"):
        for_all, *addressed = _ADDRESSEE.split(_directives(header.decode("latin-1")))
        named = zip(addressed[::2], addressed[1::2], strict=True)
        if any(map(_NOFOLLOW.search, [for_all, *(text for to, text in named if to == agent)])):
            return True
    if response.is_html and isinstance(document := response.document, HtmlDocument):
        for meta in document.elements("meta"):
            is_for_us = meta.attrs.sget("name").strip().lower() in ("robots", agent)
            if is_for_us and _NOFOLLOW.search(_directives(meta.attrs.sget("content"))):
                return True
    return False


def _directives(text: str) -> str:
    """Without those that take a value: "max-image-preview: none" does not mean "none"."""
    return _WITH_VALUE.sub("", text.lower())
