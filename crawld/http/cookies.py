"""RFC 6265, without I/O. Text is Latin-1 throughout, so a cookie keeps its bytes."""

from __future__ import annotations

import calendar
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_tz
from functools import cache, lru_cache
from itertools import accumulate, starmap
from typing import TYPE_CHECKING, Any, NamedTuple

from crawld.http.sites import domains_above
from crawld.http.urls import host_of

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

_MOST_PINNED_ALIKE = 4  # enough for a session split into chunks; more come from earlier logins
_SESSION_NAME = re.compile(r"sess|sid|auth|log(?:in|ged)|token|jwt|[cx]srf|user|remember", re.I)

_DATE_TOKEN = re.compile(r"[^\t -/;-@\[-`{-~]+")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# A token gives the first of these that it matches and that is still missing.
_DATE_PARTS = {
    "time": re.compile(r"[0-9]{1,2}:[0-9]{1,2}:[0-9]{1,2}(?![0-9])"),
    "day": re.compile(r"[0-9]{1,2}(?![0-9])"),
    "month": re.compile("|".join(_MONTHS)),
    "year": re.compile(r"[0-9]{2,4}(?![0-9])"),
}

# One domain's cookies, oldest first, as JSON gives them back.
Jar = Sequence[Sequence[Any]]


class Cookie(NamedTuple):
    """One cookie. A jar stores it as a list of these fields; older lists end at `secure`."""

    name: str
    value: str
    domain: str
    path: str = "/"
    expires: float | None = None
    host_only: bool = True
    secure: bool = False
    http_only: bool | None = None  # None: it was stored without this flag
    same_site: str = ""  # "Strict", "Lax" or "None", if the site named one
    is_pinned: bool = False  # the login or the spider set it, so it is evicted last

    @property
    def size(self) -> int:
        """The bytes that it takes in a Cookie header."""
        return len(self.name) + len(self.value) + len("=; ")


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


def replaced_by(jar: Jar, cookie: Cookie) -> Cookie | None:
    """The cookie of its domain's jar that this one would replace."""
    return next((one for row in jar if _identity(one := Cookie(*row)) == _identity(cookie)), None)


def with_cookie(jar: Jar, cookie: Cookie, now: float) -> list[list[Any]]:
    """A new jar with this cookie, in place of any that has the same name and path."""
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


def keep_within(cookies: Sequence[Cookie], max_size: int, max_count: int) -> list[Cookie]:
    """The most valuable of the cookies that fit. They are given, and returned, oldest first.

    Jars overflow because a site keeps setting cookies under new names. Dropping the oldest would
    drop the login first, so the cookies that look like many others go instead.
    """
    if len(cookies) <= max_count and sum(cookie.size for cookie in cookies) <= max_size:
        return list(cookies)
    kept: list[int] = []
    for index in _by_value(cookies):
        if cookies[index].size <= max_size and len(kept) < max_count:
            max_size -= cookies[index].size
            kept.append(index)
    return [cookies[index] for index in sorted(kept)]


def _by_value(cookies: Sequence[Cookie]) -> list[int]:
    """Indexes, best first: one cookie from each group of look-alikes, then another, and so on."""
    signs = [bool(one.http_only) + bool(_SESSION_NAME.search(one.name)) for one in cookies]
    groups: dict[object, list[int]] = defaultdict(list)
    for index, one in enumerate(cookies):
        shape = len(one.name), len(one.value).bit_length(), one.expires is None
        groups[shape, one.domain, one.path, one.is_pinned, signs[index]].append(index)
    offsets = [0, *accumulate(one.size for one in cookies)]
    ranks = []
    for *older, newest in groups.values():
        # The oldest comes second, in case it is a session that resembles the rest by chance.
        for place, index in enumerate([newest, *older[:1], *reversed(older[1:])]):
            is_ordinary = not (cookies[index].is_pinned and place < _MOST_PINNED_ALIKE)
            # If none look alike, keep the oldest and the newest: a session is among the first
            # to be set, and the site may still need the latest.
            from_an_end = min(offsets[index], offsets[-1] - offsets[index + 1])
            ranks.append((is_ordinary, place, -signs[index], from_an_end, index))
    return [rank[-1] for rank in sorted(ranks)]


def cookie_date(text: str) -> float | None:
    """An Expires attribute as a timestamp. Its parts come in any order, and it is always UTC."""
    found: dict[str, str] = {}
    for token in _DATE_TOKEN.findall(text.lower()):
        for name, pattern in _DATE_PARTS.items():
            if name not in found and (match := pattern.match(token)):
                found[name] = match[0]
                break
    if len(found) < len(_DATE_PARTS):
        return None
    year, month, day = int(found["year"]), _MONTHS.index(found["month"]) + 1, int(found["day"])
    if year < 100:
        year += 1900 if year >= 70 else 2000
    hour, minute, second = map(int, found["time"].split(":"))
    try:
        moment = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    except ValueError:
        return None
    return moment.timestamp() if year >= 1601 else None


def http_date(text: str) -> float | None:
    try:
        parts = parsedate_tz(text)
        return calendar.timegm(parts[:6]) - (parts[9] or 0) if parts else None
    except (ValueError, OverflowError):
        return None


def _identity(cookie: Cookie) -> tuple[str, str, bool]:
    return cookie.name, cookie.path, cookie.host_only


def _expiry(attributes: list[tuple[str, str]], now: float) -> float | None:
    """Max-Age wins over Expires. If one is repeated, its last valid value counts."""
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
    """Browsers send Secure cookies to localhost even without TLS."""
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
