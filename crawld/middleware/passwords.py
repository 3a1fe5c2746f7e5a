"""The user names and passwords in start URLs. They are taken out, and sent to the URL's site."""

from __future__ import annotations

import hashlib
import re
from base64 import b64encode
from typing import TYPE_CHECKING
from urllib.parse import unquote_to_bytes

from crawld.http.request import Request
from crawld.http.sites import listed_urls, site_of, site_patterns
from crawld.http.urls import normalize, without_userinfo
from crawld.middleware.base import NowOrLater
from crawld.middleware.credential_hosts import is_as_safe
from crawld.middleware.sources import SourceSites, read_listed
from crawld.util.waiting import Once

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

MAX_IN_MEMORY = 100_000

_USERINFO = re.compile(r"(https?://)([^/@]*)@")
_SHELF = "passwords"  # site -> [its scheme, an Authorization header]
_IN_USE = "/in use"  # spares a job that has none a look-up for each site
_ACCOUNT = "account"  # in `meta`: which of a site's several passwords a request is for


def basic(user: bytes, password: bytes) -> bytes:
    return b"Basic " + b64encode(b"%b:%b" % (user, password))


def _from_url(url: str) -> bytes | None:
    if not (match := _USERINFO.match(url)):
        return None
    user, _, password = match[2].partition(":")
    return basic(unquote_to_bytes(user), unquote_to_bytes(password))


class Passwords:
    """Those of the job file and a `start_file` are read from there again after a restart.

    A spider's `start_requests` cannot be asked again, so its passwords are stored with the queue.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        job = crawler.settings
        self._sites = SourceSites(crawler)
        self._written: dict[str, tuple[str, bytes]] = {}
        spiders = [url for url in crawler.spider.start_urls if _USERINFO.match(url)]
        for url in [*listed_urls(job), *map(normalize, spiders)]:
            if authorization := _from_url(url):
                self._written.setdefault(site_of(url), (url.partition(":")[0], authorization))
        patterns = site_patterns(job).items()
        self._patterns = {sites: found for sites, url in patterns if (found := _from_url(url))}
        self._listed: dict[str, tuple[str, bytes]] = {}  # by site, and by site and account
        self._has_read_list = not job.start_file
        self._reading = Once()
        is_python = not crawler.spider.page_kinds
        self._may_have_more = bool(job.start_file or is_python or self._patterns)

    def take_from(self, request: Request) -> Request:
        """A start request without its password."""
        if not (authorization := _from_url(request.url)):
            return request
        bare = request.replace(url=without_userinfo(request.url))
        site = site_of(bare.url)
        written = self._written.get(site)
        if authorization == (written[1] if written else self._by_pattern(site)):
            return bare
        shelf = self._crawler.shelf(_SHELF)
        is_from_file = request.revisit is not None and request.callback is None
        if is_from_file and self._crawler.settings.start_file and self._remember(request.url):
            bare.meta[_ACCOUNT] = _account(authorization)
            shelf.put(site, None)
        else:
            bare.headers.setdefault(b"Authorization", authorization)
            if not written:
                shelf.put(site, [bare.url.partition(":")[0], authorization.decode()])
        shelf.put(_IN_USE, True)
        self._may_have_more = True
        return bare

    def add_to(self, request: Request) -> NowOrLater[None]:
        url = request.url
        if "@" in url and (authorization := _from_url(url)):
            request.attempt.headers[b"Authorization"] = authorization
            return None
        written = self._written.get(site_of(url))
        if written and is_as_safe(url, written[0]):
            request.attempt.headers[b"Authorization"] = written[1]
            if _ACCOUNT not in request.meta:
                return None
        return self._add_unwritten(request) if self._may_have_more else None

    async def _add_unwritten(self, request: Request) -> None:
        shelf, site = self._crawler.shelf(_SHELF), site_of(request.url)
        authorization, scheme = self._by_pattern(site), None
        if await shelf.get(_IN_USE):
            account = f"{site} {request.meta.get(_ACCOUNT, '')}".strip()
            while not (account in self._listed or self._has_read_list):
                await self._reading.do("list", self._read_list)
            known = self._listed.get(account) or self._listed.get(site) or await shelf.get(site)
            scheme, authorization = known or (None, authorization)
        elif not (self._patterns or self._crawler.settings.fleet):
            # Only another daemon could come upon one without this knowing.
            self._may_have_more = bool(await shelf.get(_IN_USE))
        named = await self._sites.scheme(site) if authorization else None
        if named and is_as_safe(request.url, scheme or named):
            request.attempt.headers[b"Authorization"] = authorization

    def _by_pattern(self, site: str) -> bytes | None:
        return next((one for sites, one in self._patterns.items() if sites.fullmatch(site)), None)

    async def _read_list(self) -> None:
        def take(url: str) -> bool:
            self._remember(url)
            return True

        await read_listed(self._crawler, take)
        self._has_read_list = True

    def _remember(self, url: str) -> bool:
        if not (authorization := _from_url(url)):
            return False
        site = site_of(url)
        account = f"{site} {_account(authorization)}"
        if account not in self._listed and len(self._listed) >= 2 * MAX_IN_MEMORY:
            return False
        self._listed[site] = self._listed[account] = (url.partition(":")[0], authorization)
        return True


def _account(authorization: bytes) -> str:
    return hashlib.sha256(authorization).hexdigest()[:8]
