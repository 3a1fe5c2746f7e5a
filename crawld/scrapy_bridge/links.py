"""Quicker forms of three functions that Scrapy calls for every link. Their results are the same."""

import re
from collections.abc import Iterable
from functools import lru_cache
from urllib import parse

from w3lib import url as w3lib_url

_LONGEST_CACHED = 500
# What urljoin gives back as it is, whatever the base.
_ABSOLUTE = re.compile(
    r"https?://[a-z0-9.:-]+/[\w./~%+,=-]*(\?[\w./~%+,=&-]+)?(#[\w.-]+)?", re.ASCII
)
_safe_url_string = lru_cache(maxsize=2048)(w3lib_url.safe_url_string)


def safe_url_string(url: str, encoding: str = "utf8") -> str:
    """Scrapy asks again for the request of each link, and most links are on many pages."""
    is_cached = type(url) is str and len(url) <= _LONGEST_CACHED
    return (_safe_url_string if is_cached else w3lib_url.safe_url_string)(url, encoding)


def urljoin(base: str, url: str) -> str:
    return url if _ABSOLUTE.fullmatch(url) else parse.urljoin(base, url)


def url_has_any_extension(url: str | parse.ParseResult, extensions: Iterable[str]) -> bool:
    parsed = url if isinstance(url, parse.ParseResult) else parse.urlparse(url)
    return parsed.path.lower().endswith(tuple(extensions))
