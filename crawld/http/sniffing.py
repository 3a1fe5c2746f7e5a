"""What a body is, by its media type and by how it starts: servers often name the wrong type."""

import re
from typing import Literal, TypeAlias

from crawld.http.encoding import as_utf8

Format: TypeAlias = Literal["html", "xhtml", "xml", "json", "other"]

FEED_ROOTS = frozenset({"feed", "RDF", "rss", "sitemapindex", "urlset"})
# The tags that may start a page, a fragment of one, or a server's warning.
HTML_TAGS = frozenset(
    """a article aside b base big blockquote body br button center dd div dl dt em font footer form
    frameset h1 h2 h3 h4 h5 h6 head header hr html i iframe img input label li link main meta nav
    noscript ol option p pre script section select small span strong style table tbody td thead
    title tr ul""".split()  # noqa: SIM905
)

_UNKNOWN_TYPES = ("", "unknown/unknown", "application/unknown", "*/*")
_HEAD = 4096
_USUAL_START = re.compile(rb"\s*(?:<\?xml [^>]*>\s*)?<(?:!DOCTYPE |!doctype )?html")
_FIRST_TAG = re.compile(
    rb"(?>(?:\s+|<\?[^>]*>|<!--.*?-->)*)<(?:!doctype\s+)?(?:[\w.-]+:)?([a-z_\x80-\xff][^\s/>\[]*)",
    re.IGNORECASE | re.DOTALL,
)
_FEED_AFTER_WARNING = re.compile(
    rb"<\?xml\s[^>]*>\s*(?:<\?[^>]*>\s*)*<(?:rss|feed|rdf:RDF|urlset|sitemapindex)[\s>]"
)
_WARNING = re.compile(rb"\s*(?:<br ?/?>\s*<b>|(?:PHP )?(?:Warning|Notice|Deprecated):)")
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*)*(?:\{\s*"|\[\s*")')


def format_of(media_type: str, body: bytes) -> Format:
    if media_type == "text/html" and _USUAL_START.match(body):
        return "html"
    if media_type.startswith("application/xhtml+xml"):
        return "xhtml"
    if media_type.endswith("xml"):
        return "xml"
    head = _head(body)
    tag, is_labelled_html = _first_tag(head), media_type.startswith("text/html")
    is_html = tag.lower() in HTML_TAGS
    if tag in FEED_ROOTS or (_WARNING.match(head) and _FEED_AFTER_WARNING.search(head)):
        return "xml"
    if head.startswith(b"<?xml"):
        is_page = is_labelled_html or media_type in _UNKNOWN_TYPES
        # PHP's DOM leaves `<?xml encoding="UTF-8">`, with no version, before fragments of HTML.
        is_declared = bool(tag) and head.startswith(b"<?xml version")
        return "html" if is_page and (is_html or not is_declared) else "xml"
    if is_labelled_html or (media_type in _UNKNOWN_TYPES and (is_html or head[:4] == b"<!--")):
        return "html"
    return "json" if media_type.endswith("json") else "other"


def starts_as_html(body: bytes) -> bool:
    return _first_tag(_head(body)).lower() in HTML_TAGS


def starts_as_json(body: bytes) -> bool:
    return _JSON_START.match(body, 0, _HEAD) is not None


def _head(body: bytes) -> bytes:
    return as_utf8(body[:_HEAD]).lstrip()


def _first_tag(head: bytes) -> str:
    """The name of the first tag or doctype, without its prefix. Empty if text comes first."""
    found = _FIRST_TAG.match(head)
    return found[1].decode("latin-1") if found else ""
