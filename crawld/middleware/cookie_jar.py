"""RFC 6265, without I/O. Text is Latin-1 throughout, so a cookie keeps its bytes."""

from __future__ import annotations

import calendar
import re
from collections.abc import Callable, Iterable, Sequence
from email.utils import parsedate_tz
from functools import cache, lru_cache
from typing import Any, NamedTuple

from crawld.middleware.sites import domains_above
from crawld.urls import host_of

MAX_COOKIE_SIZE = 4096  # name and value
MAX_PATH_SIZE = 1024
MAX_DOMAIN_COOKIES = 180
MAX_DOMAIN_SIZE = 32_768
MAX_AGE = 400 * 86_400

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_INTEGER = re.compile(r"-?[0-9]{1,100}")
_ADDRESS = re.compile(r"\[.*|[\d.]+")
_SPACE = " \t"


class Cookie(NamedTuple):
    name: str
    value: str
    domain: str
    path: str = "/"
    expires: float | None = None
    host_only: bool = True
    secure: bool = False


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
    attributes = {key.strip(_SPACE).lower(): text.strip(_SPACE) for key, _, text in parts}

    host = host_of(url)
    domain = attributes.get("domain", "").lower().removeprefix(".")
    if domain not in ("", host) and (domain not in domains_for(host) or _is_public_suffix(domain)):
        return None
    path = attributes.get("path", "")
    if not path.startswith("/") or len(path) > MAX_PATH_SIZE:
        path = _path_of(url).rpartition("/")[0] or "/"
    expires = _expiry(attributes, now)
    return Cookie(name, value, domain or host, path, expires, not domain, "secure" in attributes)


def with_cookie(jar: Jar, cookie: Cookie, now: float) -> list[list[Any]]:
    """A new jar. The cookie takes the place of its namesake, and the oldest make room."""
    cookies = {(one.name, one.path, one.host_only): one for one in map(Cookie._make, jar)}
    cookies[cookie.name, cookie.path, cookie.host_only] = cookie
    alive = [one for one in cookies.values() if one.expires is None or one.expires > now]
    size = sum(len(one.name) + len(one.value) for one in alive)
    while len(alive) > MAX_DOMAIN_COOKIES or size > MAX_DOMAIN_SIZE:
        oldest = alive.pop(1 if alive[0] is cookie else 0)
        size -= len(oldest.name) + len(oldest.value)
    return [list(one) for one in alive]


def cookies_for(url: str, jars: Iterable[Jar], now: float) -> list[tuple[str, str]]:
    """The names and values to send to a URL, from the jars of `domains_for` its host."""
    host, wanted = host_of(url), _path_of(url)
    is_secure = url.startswith("https:") or _is_this_machine(host)
    found = [
        (-len(path), name, value)
        for jar in jars
        for name, value, domain, path, expires, host_only, secure in jar
        if (expires is None or expires > now)
        and (domain == host or not host_only)
        and (is_secure or not secure)
        and (wanted == path or wanted.startswith(path if path.endswith("/") else f"{path}/"))
    ]
    found.sort(key=lambda one: one[0])
    return [(name, value) for _, name, value in found]


def http_date(text: str) -> float | None:
    try:
        parts = parsedate_tz(text)
        return calendar.timegm(parts[:6]) - (parts[9] or 0) if parts else None
    except (ValueError, OverflowError):
        return None


def _expiry(attributes: dict[str, str], now: float) -> float | None:
    if _INTEGER.fullmatch(age := attributes.get("max-age", "")):
        return now + max(min(int(age), MAX_AGE), -1)
    moment = http_date(attributes["expires"]) if "expires" in attributes else None
    return None if moment is None else min(moment, now + MAX_AGE)


def _path_of(url: str) -> str:
    return "/" + url.partition("#")[0].partition("?")[0].split("/", 3)[3]


def _is_this_machine(host: str) -> bool:
    """Browsers send Secure cookies to it without TLS."""
    if _ADDRESS.fullmatch(host):
        return host.startswith("127.") or host == "[::1]"
    return host.rpartition(".")[2] == "localhost"


def _is_public_suffix(domain: str) -> bool:
    return _public_suffix_test()(domain)


@cache
def _public_suffix_test() -> Callable[[str], bool]:
    from publicsuffixlist import PublicSuffixList

    test: Callable[[str], bool] = PublicSuffixList().is_public
    return test
