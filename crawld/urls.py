"""URLs, parsed and resolved as a browser does."""

import re

import ada_url

_AUTHORITY = re.compile(r"(https?)://(?:[^/@]*@)?(\[[^\]]*\]|[^/:]*)(:\d+)?")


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
    try:
        return ada_url.join_url(base, link)
    except ValueError:
        return None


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
