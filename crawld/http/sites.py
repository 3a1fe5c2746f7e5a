"""Sites: a host with its port. Its `www.` twin, and http and https, are the same site."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

from crawld.exceptions import ConfigError
from crawld.http.urls import URLS_IN_HAND, host_of, normalize, origin_of
from crawld.masking import host_in

if TYPE_CHECKING:
    from crawld.config import Job

_PATTERN_IN_HOST = re.compile(r"[^/]*/*[^/?#]*\{")


@lru_cache(maxsize=URLS_IN_HAND)
def site_of(url: str) -> str:
    """Such as "example.org" or "127.0.0.1:8000"; empty for a URL that is not http or https."""
    return _site_of_origin(origin_of(url))


@lru_cache(maxsize=4096)
def _site_of_origin(origin: str) -> str:
    host = host_of(origin)
    port = origin.partition("://")[2].removeprefix(host)
    return host.rstrip(".").removeprefix("www.") + port


def listed_urls(job: Job) -> list[str]:
    """The source URLs that stand in the job file, less any with a range or date in its host."""
    urls = [*(start.url for start in job.start), *job.sitemaps]
    if job.login:
        urls.append(job.login.url)
    return [normalize(url) for url in urls if not _PATTERN_IN_HOST.match(url)]


def site_patterns(job: Job) -> dict[re.Pattern[str], str]:
    """The source URLs that `listed_urls` leaves out, each under a regex for its sites."""
    patterns = {}
    for url in filter(_PATTERN_IN_HOST.match, [*(start.url for start in job.start), *job.sitemaps]):
        pieces = re.split(r"\{[^{}]*\}", host_in(url).removeprefix("www."))
        patterns[re.compile(r"[\w-]+".join(map(re.escape, pieces)))] = url
    return patterns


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
