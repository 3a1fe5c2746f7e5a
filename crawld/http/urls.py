"""URLs, parsed and resolved as a browser does."""

import re
from functools import lru_cache
from urllib.parse import quote

import ada_url

from crawld.http.encoding import encode, encoded_parts

# Each middleware asks again about the pages in flight, so the answers are cached.
CACHED_URLS = 512

_PAST_SCHEME = len("https://")
_AUTHORITY = re.compile(r"(https?)://(?:[^/@]*@)?(\[[^\]]*\]|[^/:]*)(:\d+)?")
# Matches most URLs that are already normal, several times faster than the parser would.
_NORMAL = re.compile(
    r"""https?://
    (?: (?:(?!xn--)[a-z0-9-]+\.)* (?!xn--)[a-z][a-z0-9-]* | (?:(?:1\d\d|[1-9]?\d)\.){3}[1-9]\d? )
    (?: :(?!80/|443/)(?:[1-5]\d{4}|[1-9]\d{0,3}) )?
    (?: /(?!\.|%2[eE])[A-Za-z0-9_.~%,=+-]* )+
    (?: \?[A-Za-z0-9_.~%,=+&/-]* )?""",
    re.ASCII | re.VERBOSE,
)
_FILE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*#?")
_USERINFO = re.compile(r"^(https?://)[^/@]*@")
_QUERY = re.compile(r"([^?#]*\?)([^#]*)(.*)", re.DOTALL)
_PATH = re.compile(r"^[^?#]*")
_BREAKS = re.compile(r"[\t\r\n]")
_SPACES = "".join(map(chr, range(0x21)))
_LEFT_IN_QUERY = "!$%&()*+,/:;=?@[\\]^`{|}"


def normalize(url: str) -> str:
    """An absolute URL as it goes on the wire. Raises ValueError, showing the fix if it can."""
    if _NORMAL.fullmatch(url):
        return url
    try:
        return ada_url.normalize_url(url)
    except ValueError:
        if "://" in url:
            raise ValueError(f"{url!r} is not a valid URL") from None
        raise ValueError(f"{url!r} has no scheme; write 'https://{url.lstrip('/')}'") from None


def resolve(base: str, link: str, encoding: str = "utf-8") -> str | None:
    """Where a link on a page in this encoding leads; None if it is broken."""
    if _FILE_NAME.fullmatch(link) and (directory := _plain_directory(base)):
        return directory + link
    try:
        url = ada_url.join_url(base, link if link.isascii() else encode_query(link, encoding))
    except ValueError:
        return None
    return _with_bars_escaped(url) if "|" in url and is_web(url) else url


def _with_bars_escaped(url: str) -> str:
    """Escapes "|" in the path as Chromium does, because Java's servers refuse it."""
    return _PATH.sub(lambda path: path[0].replace("|", "%7C"), url)


@lru_cache(maxsize=2)  # it is asked for each link of a page
def _plain_directory(url: str) -> str:
    return url[: url.rindex("/") + 1] if "?" not in url and _NORMAL.fullmatch(url) else ""


def encode_query(link: str, encoding: str) -> str:
    """The path goes out in UTF-8, but the query in the site's own encoding."""
    if link.isascii() or form_encoding(encoding) == "utf-8":
        return link
    if not (parts := _QUERY.match(_BREAKS.sub("", link.strip(_SPACES)))):
        return link
    query = "".join(
        quote(part, _LEFT_IN_QUERY) if isinstance(part, bytes) else f"%26%23{part}%3B"
        for part in encoded_parts(parts[2], encoding)
    )
    return f"{parts[1]}{query}{parts[3]}"


def escape(text: str, encoding: str = "utf-8") -> str:
    """Text as one percent-encoded part of a URL. What the encoding lacks is sent as &#NNN;."""
    return quote(encode(text, form_encoding(encoding)), safe="")


def form_encoding(page_encoding: str) -> str:
    """The encoding of the queries and forms that a page sends."""
    return "utf-8" if page_encoding.startswith(("utf", "replacement")) else page_encoding


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def without_userinfo(url: str) -> str:
    """A normalized URL, less any user name and password."""
    return _USERINFO.sub(r"\1", url) if "@" in url else url


@lru_cache(maxsize=CACHED_URLS)
def host_of(url: str) -> str:
    """The host name of a normalized web URL, without its port; empty for other URLs."""
    return _origin_and_host(_root(url))[1]


@lru_cache(maxsize=CACHED_URLS)
def origin_of(url: str) -> str:
    """Scheme, host and port of a normalized web URL; empty for other URLs."""
    return _origin_and_host(_root(url))[0]


def _root(url: str) -> str:
    return url[: url.find("/", _PAST_SCHEME) + 1] or url


@lru_cache(maxsize=CACHED_URLS)
def _origin_and_host(root: str) -> tuple[str, str]:
    match = _AUTHORITY.match(root)
    return (f"{match[1]}://{match[2]}{match[3] or ''}", match[2]) if match else ("", "")
