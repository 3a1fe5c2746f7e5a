"""Sends the job's credentials to the sites that its sources name, and to no other."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote_to_bytes

from crawld.headers import Headers
from crawld.middleware.base import Middleware, NowOrLater
from crawld.middleware.default_headers import is_credential
from crawld.middleware.sites import listed_urls, site_of
from crawld.middleware.sources import SourceSites
from crawld.request import Request
from crawld.urls import normalize, without_userinfo

if TYPE_CHECKING:
    from crawld.config.fetching import Http
    from crawld.crawler import Crawler

_USERINFO = re.compile(r"(https?://)([^/@]*)@")
_SHELF = "passwords"  # site -> [its scheme, an Authorization header]
_IN_USE = "/in use"  # spares a job that has none a look-up for each site


def _basic(user: bytes, password: bytes) -> bytes:
    return b"Basic " + b64encode(b"%b:%b" % (user, password))


def _from_url(url: str) -> bytes | None:
    if not (match := _USERINFO.match(url)):
        return None
    user, _, password = match[2].partition(":")
    return _basic(unquote_to_bytes(user), unquote_to_bytes(password))


def _from_job(http: Http) -> Headers:
    headers = Headers(
        {name: value.reveal() for name, value in http.headers.items() if is_credential(name, value)}
    )
    if auth := http.auth:
        user, password, token = (
            secret.reveal().encode() if secret else b""
            for secret in (auth.user, auth.password, auth.bearer)
        )
        headers["Authorization"] = b"Bearer " + token if token else _basic(user, password)
    if isinstance(http.cookies, dict) and http.cookies:
        pairs = [f"{name}={value.reveal()}".encode() for name, value in http.cookies.items()]
        headers["Cookie"] = b"; ".join([*headers.getlist("Cookie"), *pairs])
    return headers


class Auth(Middleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._headers = _from_job(crawler.settings.http)
        self._sites = SourceSites(crawler)
        # Passwords in the job's own URLs are kept here, and so stay out of the queue and items.
        self._by_site: dict[str, tuple[str, bytes]] = {}
        job = crawler.settings
        spiders = [url for url in crawler.spider.start_urls if _USERINFO.match(url)]
        for url in [*listed_urls(job), *map(normalize, spiders)]:
            if authorization := _from_url(url):
                self._by_site.setdefault(site_of(url), (url.partition(":")[0], authorization))
        written = [*(start.url for start in job.start), *job.sitemaps]
        is_python = not crawler.spider.page_kinds
        self._may_shelve = bool(job.start_file or is_python or any(map(_USERINFO.match, written)))
        self._has_shelved = False

    def process_start_requests(self, start_requests: Iterable[Any]) -> Iterator[Any]:
        for request in start_requests:
            if isinstance(request, Request) and (authorization := _from_url(request.url)):
                yield self._without_password(request, authorization)
            else:
                yield request

    def _without_password(self, request: Request, authorization: bytes) -> Request:
        bare = request.replace(url=without_userinfo(request.url))
        site = site_of(bare.url)
        known = self._by_site.get(site)
        if not known or known[1] != authorization:
            # The source may not be read again after a restart, so these wait with the queue.
            bare.headers.setdefault(b"Authorization", authorization)
            shelf = self.crawler.shelf(_SHELF)
            shelf.put(site, [bare.url.partition(":")[0], authorization.decode()])
            shelf.put(_IN_USE, True)
            self._has_shelved = True
        return bare

    def process_request(self, request: Request) -> NowOrLater[None]:
        url = request.url
        if "@" in url and (authorization := _from_url(url)):
            request.attempt.headers[b"Authorization"] = authorization
        elif (known := self._by_site.get(site_of(url))) and _is_as_safe(url, known[0]):
            request.attempt.headers[b"Authorization"] = known[1]
        elif self._may_shelve or self._has_shelved:
            return self._add_shelved_password(request)
        return self._add_credentials(request) if self._headers else None

    async def _add_shelved_password(self, request: Request) -> None:
        shelf, site = self.crawler.shelf(_SHELF), site_of(request.url)
        is_in_use = await shelf.get(_IN_USE)
        # Only another daemon could shelve one without this knowing.
        self._may_shelve = bool(is_in_use) or self.crawler.settings.fleet
        known = is_in_use and await shelf.get(site)
        if known and _is_as_safe(request.url, known[0]) and await self._sites.scheme(site):
            request.attempt.headers[b"Authorization"] = known[1]
        if self._headers:
            await self._add_credentials(request)

    async def _add_credentials(self, request: Request) -> None:
        scheme = await self._sites.scheme(site_of(request.url))
        if scheme and _is_as_safe(request.url, scheme):
            for name, values in self._headers.items():
                request.attempt.headers.setdefault(name, values)


def _is_as_safe(url: str, named_scheme: str) -> bool:
    """A site that the job names with https gets no credentials over http."""
    return named_scheme == "http" or url.startswith("https:")
