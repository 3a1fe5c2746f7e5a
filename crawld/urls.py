"""URLs, parsed and resolved as a browser does."""

import re
from urllib.parse import quote

import ada_url

_AUTHORITY = re.compile(r"(https?)://(?:[^/@]*@)?(\[[^\]]*\]|[^/:]*)(:\d+)?")
_QUERY = re.compile(r"([^?#]*\?)([^#]*)(.*)", re.DOTALL)
_NON_ASCII = re.compile(r"[^\x00-\x7f]+")


def normalize(url: str) -> str:
    """An absolute URL as it goes on the wire. Raises ValueError, showing the fix if it can."""
    try:
        return ada_url.normalize_url(url)
    except ValueError:
        if "://" in url:
            raise ValueError(f"{url!r} is not a valid URL") from None
        raise ValueError(f"{url!r} has no scheme; write 'https://{url.lstrip('/')}'") from None


def resolve(base: str, link: str, encoding: str = "utf-8") -> str | None:
    """Where a link on a page in this encoding leads; None if it is broken."""
    # The path goes out in UTF-8, but the query in the page's own encoding.
    if not link.isascii() and not encoding.startswith("utf") and (parts := _QUERY.match(link)):
        query = _NON_ASCII.sub(lambda text: escape(text[0], encoding), parts[2])
        link = f"{parts[1]}{query}{parts[3]}"
    try:
        return ada_url.join_url(base, link)
    except ValueError:
        return None


def escape(text: str, encoding: str = "utf-8") -> str:
    """Text as one percent-encoded part of a URL. What the encoding lacks is sent as &#NNN;."""
    return quote(text, safe="", encoding=form_encoding(encoding), errors="xmlcharrefreplace")


def form_encoding(page_encoding: str) -> str:
    """The encoding of the queries and forms that a page sends."""
    return "utf-8" if page_encoding.startswith("utf") else page_encoding


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def host_of(url: str) -> str:
    """The host name of a normalized web URL, without its port; empty for other URLs."""
    match = _AUTHORITY.match(url)
    return match[2] if match else ""


def origin_of(url: str) -> str:
    """Scheme, host and port of a normalized web URL; empty for other URLs."""
    match = _AUTHORITY.match(url)
    return f"{match[1]}://{match[2]}{match[3] or ''}" if match else ""
