"""RFC 6265, without I/O. Text is Latin-1 throughout, so a cookie keeps its bytes."""

from __future__ import annotations

import calendar
import re
from collections.abc import Iterable, Sequence
from email.utils import parsedate_tz
from functools import cache, lru_cache
from itertools import starmap
from typing import TYPE_CHECKING, Any

from crawld.download.cookie import Cookie
from crawld.http.sites import domains_above
from crawld.http.urls import host_of
from crawld.middleware.cookie_dates import cookie_date
from crawld.middleware.cookie_eviction import keep_within

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

MAX_COOKIE_SIZE = 4096  # name and value
MAX_PATH_SIZE = 1024
MAX_DOMAIN_COOKIES = 180
MAX_DOMAIN_SIZE = 32_768
MAX_HEADER_SIZE = 7980  # with its name, under the 8 kB at which nginx and Apache refuse a line
MAX_AGE = 400 * 86_400

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_INTEGER = re.compile(r"-?[0-9]{1,100}")
_ADDRESS = re.compile(r"\[.*|[\d.]+")
_SPACE = " \t"
_SAME_SITE = ("Strict", "Lax", "None")

# One domain's cookies, oldest first, as JSON gives them back.
Jar = Sequence[Sequence[Any]]


@lru_cache(maxsize=4096)
def domains_for(host: str) -> tuple[str, ...]:
    """The domains whose cookies a host may get."""
    if _ADDRESS.fullmatch(host):
        return (host,)
    return tuple(domains_above(host)[:-1]) or (host,)


def parse_cookie(header: str, url: str, now: float) -> Cookie | None:
    """What a Set-Cookie header from this URL sets; None if a browser would refuse it."""
    pair, *rest = header.split(";")
    name, equals, value = pair.partition("=")
    name, value = (name, value) if equals else ("", name)
    name, value = name.strip(_SPACE), value.strip(_SPACE)
    if not 0 < len(name) + len(value) <= MAX_COOKIE_SIZE or _CONTROL.search(header):
        return None
    parts = (part.partition("=") for part in rest)
    listed = [(key.strip(_SPACE).lower(), text.strip(_SPACE)) for key, _, text in parts]
    attributes = dict(listed)

    host = host_of(url)
    domain = attributes.get("domain", "").lower().removeprefix(".")
    if domain not in ("", host) and (
        domain not in domains_for(host) or _suffixes().is_public(domain)
    ):
        return None
    path = attributes.get("path", "")
    if not path.startswith("/") or len(path) > MAX_PATH_SIZE:
        path = _path_of(url).rpartition("/")[0] or "/"
    same_site = attributes.get("samesite", "").capitalize()
    return Cookie(
        name,
        value,
        domain or host,
        path,
        expires=_expiry(listed, now),
        host_only=not domain,
        secure="secure" in attributes,
        http_only="httponly" in attributes,
        same_site=same_site if same_site in _SAME_SITE else "",
    )


def namesake(jar: Jar, cookie: Cookie) -> Cookie | None:
    """The cookie of its domain's jar that this one would replace."""
    return next((one for row in jar if _identity(one := Cookie(*row)) == _identity(cookie)), None)


def with_cookie(jar: Jar, cookie: Cookie, now: float) -> list[list[Any]]:
    """A new jar, in which the cookie has taken the place of its namesake."""
    cookies = {_identity(one): one for one in starmap(Cookie, jar)}
    if (old := cookies.get(_identity(cookie))) and old.is_pinned:
        cookie = cookie._replace(is_pinned=True)
    cookies[_identity(cookie)] = cookie
    alive = [one for one in cookies.values() if one.expires is None or one.expires > now]
    return [list(one) for one in keep_within(alive, MAX_DOMAIN_SIZE, MAX_DOMAIN_COOKIES)]


def host_cookies(host: str, jars: Iterable[Jar], now: float) -> list[Cookie]:
    """A host's cookies on all of its paths, from the jars of `domains_for` it."""
    return [
        one
        for jar in jars
        for one in starmap(Cookie, jar)
        if (one.expires is None or one.expires > now) and (one.domain == host or not one.host_only)
    ]


def cookies_for(
    url: str,
    jars: Iterable[Jar],
    now: float,
    room: int = MAX_HEADER_SIZE,
    embedded_in: str | None = None,
) -> list[tuple[str, str]]:
    """The names and values to send to a URL, in at most `room` bytes.

    `embedded_in` is the host of the rendered page that asks for the URL, if one does.
    """
    host, wanted = host_of(url), _path_of(url)
    is_secure = url.startswith("https:") or _is_this_machine(host)
    # Rows are read as they are, since making a Cookie of each would slow every request.
    found, size = [], 0
    for jar in jars:
        for row in jar:
            name, value, domain, path, expires, host_only, secure = row[:7]
            if (
                (expires is None or expires > now)
                and (domain == host or not host_only)
                and (is_secure or not secure)
                and (wanted == path or wanted.startswith(path if path[-1] == "/" else f"{path}/"))
            ):
                found.append(row)
                size += len(name) + len(value) + 3
    if embedded_in and not _is_same_site(host, embedded_in):
        found = [row for row in found if Cookie(*row).same_site not in ("Strict", "Lax")]
    if size > room:
        found = list(keep_within(list(starmap(Cookie, found)), room, len(found)))
    found.sort(key=lambda row: -len(row[3]))  # longest path first
    return [(row[0], row[1]) for row in found]


def http_date(text: str) -> float | None:
    try:
        parts = parsedate_tz(text)
        return calendar.timegm(parts[:6]) - (parts[9] or 0) if parts else None
    except (ValueError, OverflowError):
        return None


def _identity(cookie: Cookie) -> tuple[str, str, bool]:
    return cookie.name, cookie.path, cookie.host_only


def _expiry(attributes: list[tuple[str, str]], now: float) -> float | None:
    """Of each attribute, the last that can be read counts."""
    for name, text in reversed(attributes):
        if name == "max-age" and _INTEGER.fullmatch(text):
            return now + max(min(int(text), MAX_AGE), -1)
    for name, text in reversed(attributes):
        if name == "expires" and (moment := cookie_date(text)) is not None:
            return min(moment, now + MAX_AGE)
    return None


def _path_of(url: str) -> str:
    return "/" + url.partition("#")[0].partition("?")[0].split("/", 3)[3]


def _is_this_machine(host: str) -> bool:
    """Browsers send Secure cookies to it without TLS."""
    if _ADDRESS.fullmatch(host):
        return host.startswith("127.") or host == "[::1]"
    return host.rpartition(".")[2] == "localhost"


def _is_same_site(host: str, other: str) -> bool:
    if host == other or _ADDRESS.fullmatch(host):
        return host == other
    return (_suffixes().privatesuffix(host) or host) == (_suffixes().privatesuffix(other) or other)


@cache
def _suffixes() -> PublicSuffixList:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()
