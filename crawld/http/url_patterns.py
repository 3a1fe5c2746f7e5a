"""Users' regexes for URLs, which may be written as a browser's address bar shows them."""

import re
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote

from crawld.http.urls import CACHED_URLS, host_of

# A query is in its page's encoding, which the URL does not name.
_OLDER_ENCODINGS = ("gb18030", "big5hkscs", "cp932", "euc_jp", "cp949", "cp1251", "cp1252")


def found_in(pattern: re.Pattern[str], url: str) -> bool:
    """A URL is sent in ASCII, so a regex with other letters is tried on the decoded URL too."""
    if pattern.search(url):
        return True
    if pattern.pattern.isascii() and "\\u" not in pattern.pattern:
        return False
    return any(map(pattern.search, _decoded(url)))


@lru_cache(maxsize=CACHED_URLS)
def _decoded(url: str) -> list[str]:
    if "xn--" in (host := host_of(url)):
        with suppress(UnicodeError):
            url = url.replace(host, host.encode().decode("idna"), 1)
    try:
        return [unquote(url, errors="strict")]
    except UnicodeError:
        path, mark, query = url.partition("?")
        with suppress(UnicodeError):
            path = unquote(path, errors="strict")
        return [unquote(path + mark + query, encoding) for encoding in _OLDER_ENCODINGS]
