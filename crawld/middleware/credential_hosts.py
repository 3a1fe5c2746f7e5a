"""Which hosts get a job's credentials."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawld.http.request import Request
from crawld.http.sites import HostPatterns, site_of, site_patterns
from crawld.http.urls import origin_of
from crawld.middleware.base import is_source
from crawld.middleware.sources import SourceSites, first_listed

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

_SHELF, _FIRST = "credentials", "first"  # the origin of the first start request


class CredentialHosts:
    """`[http] credential_hosts`; else the job file's sources; else the first site that is listed.

    A list of start URLs may name any number of other people's sites, so those get nothing.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        job = crawler.settings
        self._sites = SourceSites(crawler)
        self._chosen = (
            HostPatterns(job.http.credential_hosts) if job.http.credential_hosts else None
        )
        self._patterns = site_patterns(job)
        self._schemes = {url.partition(":")[0] for url in self._patterns.values()}
        self._schemes.update(self._sites.listed.values())
        self._awaits_first = not self._schemes

    def note_start(self, request: Request) -> None:
        """The first is stored, since a run that is continued may not draw it again."""
        if self._awaits_first:
            self._awaits_first = False
            self._crawler.shelf(_SHELF).put(_FIRST, origin_of(request.url))

    async def allow(self, request: Request) -> bool:
        url = request.url
        site = site_of(url)
        if self._chosen is None:
            scheme = await self._named_scheme(site, request)
        elif self._chosen.matches(origin_of(url)):
            scheme = await self._sites.scheme(site) or await self._usual_scheme(request)
        else:
            scheme = None
        return scheme is not None and is_as_safe(url, scheme)

    async def _named_scheme(self, site: str, request: Request) -> str | None:
        if site in self._sites.listed:
            return self._sites.listed[site]
        if any(pattern.fullmatch(site) for pattern in self._patterns):
            return await self._sites.scheme(site)
        first = "" if self._schemes else await self._first_origin(request)
        return first.partition(":")[0] if first and site_of(first) == site else None

    async def _usual_scheme(self, request: Request) -> str:
        """A host that is no source gets credentials over http only if the sources use http."""
        schemes = self._schemes or {(await self._first_origin(request)).partition(":")[0]}
        return "http" if "http" in schemes else "https"

    async def _first_origin(self, request: Request) -> str:
        shelf = self._crawler.shelf(_SHELF)
        if (origin := await shelf.get(_FIRST)) is None:  # as under `crawld try JOB URL`
            urls = await first_listed(self._crawler, 1) or [request.url] * is_source(request)
            if origin := urls and origin_of(urls[0]):
                shelf.put(_FIRST, origin)
        return origin or ""


def is_as_safe(url: str, named_scheme: str) -> bool:
    """A site that the job names with https gets no credentials over http."""
    return named_scheme == "http" or url.startswith("https:")
