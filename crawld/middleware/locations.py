"""Where a response sends the client: by its Location header, or by a refresh."""

import re
from urllib.parse import quote_from_bytes

from crawld.http.response import Response
from crawld.http.sites import site_of
from crawld.http.urls import resolve
from crawld.middleware.markup import meta_words

STATUSES = frozenset({301, 302, 303, 307, 308})
LONGEST_REFRESH = 10.0  # a page that waits longer is there to be read

_ASCII = bytes(range(128))
_REFRESH = re.compile(
    r"""\s*(\d+|(?=\.))[\d.]*(?:\s*[;,]|\s)\s*(?:url\s*=\s*)?(?:'([^']*)|"([^"]*)|(.*))""",
    re.IGNORECASE | re.DOTALL,
)


def is_redirect(response: Response) -> bool:
    return response.status in STATUSES and bool(response.headers.get(b"Location"))


def target_of(response: Response) -> str | None:
    """The absolute URL. Raises ValueError if a Location header does not hold one."""
    if is_redirect(response):
        location = _escaped(response.headers[b"Location"])
        if (url := resolve(response.url, location)) is None:
            raise ValueError(f"redirected to {location[:200]!r}, which is not a valid URL")
        return url
    return _refresh_target(response) if response.status == 200 else None


def is_same_page(url: str, other: str) -> bool:
    """Whether `url` is `other`, perhaps with more parameters, such as the page to come back to."""
    (path, query), (other_path, other_query) = _path_and_query(url), _path_and_query(other)
    return site_of(url) == site_of(other) and path == other_path and query >= other_query


def _path_and_query(url: str) -> tuple[str, set[str]]:
    address, _, query = url.partition("#")[0].partition("?")
    path = address.partition("://")[2].partition("/")[2].partition(";")[0]
    return path.rstrip("/"), set(filter(None, query.split("&")))


def _escaped(header: bytes) -> str:
    """Bytes past ASCII are percent-encoded as they are, whatever text they stand for."""
    return quote_from_bytes(header, safe=_ASCII)


def _refresh_target(response: Response) -> str | None:
    if header := response.headers.get(b"Refresh"):
        link = _link_in(_escaped(header))
        url = resolve(response.url, link) if link else None
    elif "refresh" in meta_words(response):
        tags = response.css('meta[http-equiv="refresh" i]:not(noscript *)::attr(content)')
        link = _link_in(tags.get(""))
        url = resolve(response.base_url, link, response.encoding) if link else None
    else:
        return None
    # A page that only reloads itself has arrived.
    return url if url and url.partition("#")[0] != response.url.partition("#")[0] else None


def _link_in(refresh: str) -> str | None:
    match = _REFRESH.match(refresh)
    if not match or float(match[1] or 0) > LONGEST_REFRESH:
        return None
    return match[2] or match[3] or match[4]
