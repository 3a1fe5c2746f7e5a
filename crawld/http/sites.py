"""Sites: a host with its port. Its `www.` twin, and http and https, are the same site."""

from collections.abc import Iterable
from functools import lru_cache

from crawld.exceptions import ConfigError
from crawld.http.urls import CACHED_URLS, host_of, normalize, origin_of


@lru_cache(maxsize=CACHED_URLS)
def site_of(url: str) -> str:
    """Such as "example.org" or "127.0.0.1:8000"; empty for a URL that is not http or https."""
    return _site_of_origin(origin_of(url))


@lru_cache(maxsize=4096)
def _site_of_origin(origin: str) -> str:
    host = host_of(origin)
    port = origin.partition("://")[2].removeprefix(host)
    return host.rstrip(".").removeprefix("www.") + port


class HostPatterns:
    """Matches "example.org", "example.org:8080", "*.example.org" (itself too) and "*".

    A pattern without a port matches every port.
    """

    def __init__(self, patterns: Iterable[str], with_subdomains: bool = False) -> None:
        self._everything = False
        self._names: set[tuple[str, str]] = set()
        self._domains: set[tuple[str, str]] = set()
        for pattern in patterns:
            if pattern == "*":
                self._everything = True
                continue
            host, port = _parse(pattern)
            if not pattern.startswith("*."):
                self._names.add((host.removeprefix("www."), port))
            if pattern.startswith("*.") or with_subdomains:
                self._domains.add((host, port))
        # By origin, as the same few are asked about for every link.
        self.names = lru_cache(maxsize=4096)(self._names_literally)
        self.matches = lru_cache(maxsize=4096)(self._matches)

    def _names_literally(self, origin: str) -> bool:
        host, port = _split(origin)
        return _has(self._names, host.removeprefix("www."), port)

    def _matches(self, origin: str) -> bool:
        if self._everything or self._names_literally(origin):
            return True
        host, port = _split(origin)
        return any(_has(self._domains, domain, port) for domain in domains_above(host))


def domains_above(host: str) -> list[str]:
    """A host name, then each domain that it lies in."""
    labels = host.split(".")
    return [".".join(labels[first:]) for first in range(len(labels))]


def _has(known: set[tuple[str, str]], host: str, port: str) -> bool:
    return (host, "") in known or (host, port) in known


def _split(origin: str) -> tuple[str, str]:
    host = host_of(origin)
    port = origin.partition("://")[2].removeprefix(host).lstrip(":")
    return host.rstrip("."), port or ("443" if origin.startswith("https") else "80")


def _parse(pattern: str) -> tuple[str, str]:
    name = pattern.lstrip("*.")
    try:
        host = host_of(normalize(f"http://{name}/")).rstrip(".")
    except ValueError:
        host = ""
    if not host or "/" in name:
        raise ConfigError(f"{pattern!r} is not a host name; write it like 'example.org'")
    _, colon, port = name.rpartition(":")
    return host, port if colon and port.isdigit() else ""
