"""Which hosts get a job's credentials, and the passwords and keys in its start URLs."""

import hashlib
import re
from base64 import b64encode
from urllib.parse import quote, unquote_to_bytes

from crawld import signals
from crawld.config.job_secrets import listed_credentials, note_keys
from crawld.engine.component import Crawler
from crawld.http.request import Request
from crawld.http.sites import HostPatterns, site_of
from crawld.http.urls import normalize, origin_of, without_userinfo
from crawld.masking import MASK, listed, map_text
from crawld.middleware.base import NowOrLater, is_source
from crawld.middleware.scope import (
    SourceSites,
    first_listed,
    listed_urls,
    read_listed,
    site_patterns,
)
from crawld.util.waiting import Once

_HOSTS_SHELF, _FIRST = "credentials", "first"  # the origin of the first start request

MAX_IN_MEMORY = 100_000

_USERINFO = re.compile(r"(https?://)([^/@]*)@")
_PASSWORD_SHELF = "passwords"  # site -> [its scheme, an Authorization header]
_HAS_PASSWORDS = "/in use"  # a key that saves a job with no passwords a look-up for each site
_ACCOUNT = "account"  # in `meta`: which of a site's several passwords a request is for

URLS_READ_AHEAD = 1000


class CredentialHosts:
    """Decides which hosts get the job's credentials.

    They are `[http] credential_hosts`, else the sites of the sources in the job file, else the
    site of the first start URL. The rest of a list of start URLs may be other people's sites.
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
        """Stores the first start URL's origin, which a run may not see again after a restart."""
        if self._awaits_first:
            self._awaits_first = False
            self._crawler.shelf(_HOSTS_SHELF).put(_FIRST, origin_of(request.url))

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
        """For a host that is not a source: http is allowed only if one of the sources uses it."""
        schemes = self._schemes or {(await self._first_origin(request)).partition(":")[0]}
        return "http" if "http" in schemes else "https"

    async def _first_origin(self, request: Request) -> str:
        shelf = self._crawler.shelf(_HOSTS_SHELF)
        if (origin := await shelf.get(_FIRST)) is None:  # as under `crawld try JOB URL`
            urls = await first_listed(self._crawler, 1) or [request.url] * is_source(request)
            if origin := urls and origin_of(urls[0]):
                shelf.put(_FIRST, origin)
        return origin or ""


def is_as_safe(url: str, named_scheme: str) -> bool:
    """A site that the job names with https gets no credentials over http."""
    return named_scheme == "http" or url.startswith("https:")


def basic(user: bytes, password: bytes) -> bytes:
    return b"Basic " + b64encode(b"%b:%b" % (user, password))


def _from_url(url: str) -> bytes | None:
    if not (match := _USERINFO.match(url)):
        return None
    user, _, password = match[2].partition(":")
    return basic(unquote_to_bytes(user), unquote_to_bytes(password))


class Passwords:
    """Takes user names and passwords out of start URLs, and sends them to each URL's site.

    Those in the job file or a `start_file` are not stored, but read again after a restart. A
    spider's `start_requests` cannot be read again, so its passwords are kept on a shelf.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        job = crawler.settings
        self._sites = SourceSites(crawler)
        self._in_job_file: dict[str, tuple[str, bytes]] = {}
        spiders = [url for url in crawler.spider.start_urls if _USERINFO.match(url)]
        for url in [*listed_urls(job), *map(normalize, spiders)]:
            if authorization := _from_url(url):
                self._in_job_file.setdefault(site_of(url), (url.partition(":")[0], authorization))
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
        written = self._in_job_file.get(site)
        if authorization == (written[1] if written else self._by_pattern(site)):
            return bare
        shelf = self._crawler.shelf(_PASSWORD_SHELF)
        is_from_file = request.revisit is not None and request.callback is None
        if is_from_file and self._crawler.settings.start_file and self._remember(request.url):
            bare.meta[_ACCOUNT] = _account(authorization)
            shelf.put(site, None)
        else:
            bare.headers.setdefault(b"Authorization", authorization)
            if not written:
                shelf.put(site, [bare.url.partition(":")[0], authorization.decode()])
        shelf.put(_HAS_PASSWORDS, True)
        self._may_have_more = True
        return bare

    def add_to(self, request: Request) -> NowOrLater[None]:
        url = request.url
        if "@" in url and (authorization := _from_url(url)):
            request.attempt.headers[b"Authorization"] = authorization
            return None
        written = self._in_job_file.get(site_of(url))
        if written and is_as_safe(url, written[0]):
            request.attempt.headers[b"Authorization"] = written[1]
            if _ACCOUNT not in request.meta:
                return None
        return self._add_from_elsewhere(request) if self._may_have_more else None

    async def _add_from_elsewhere(self, request: Request) -> None:
        shelf, site = self._crawler.shelf(_PASSWORD_SHELF), site_of(request.url)
        authorization, scheme = self._by_pattern(site), None
        if await shelf.get(_HAS_PASSWORDS):
            account = f"{site} {request.meta.get(_ACCOUNT, '')}".strip()
            while not (account in self._listed or self._has_read_list):
                await self._reading.do("list", self._read_list)
            known = self._listed.get(account) or self._listed.get(site) or await shelf.get(site)
            scheme, authorization = known or (None, authorization)
        elif not (self._patterns or self._crawler.settings.fleet):
            # Outside a fleet, every new password passes `take_from`, so stop looking until then.
            self._may_have_more = bool(await shelf.get(_HAS_PASSWORDS))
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


class StartKeys:
    """Finds the API keys in a list of start URLs, and puts them back into queued requests.

    The queue stores only a digest of each key. If the key for a digest is no longer in memory,
    the list is read again.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._secrets = crawler.settings.secrets
        self._reading = Once()
        self._holds_all = False
        self._of_spider: set[str] = set()
        self._secrets.listed.restore = self._restore
        crawler.signals.connect(self._close, signals.spider_closed)
        if crawler.settings.start_file or crawler.spider.start_urls:
            crawler.signals.connect(self._read_ahead, signals.spider_opened)

    async def _read_ahead(self) -> None:
        urls = await first_listed(self._crawler, URLS_READ_AHEAD)
        self._secrets.set_listed(listed_credentials(urls))
        for url in urls:
            note_keys(self._secrets, url, is_listed=True)
        if isinstance(start_urls := self._crawler.spider.start_urls, list | tuple):
            self._of_spider = {url for url in start_urls if "?" in url}

    def note(self, request: Request) -> None:
        note_keys(self._secrets, request.url, is_listed=request.url in self._of_spider)

    def _close(self) -> None:
        self._secrets.listed.restore = None

    async def _restore(self, request: Request) -> None:
        """Replaces each digest in a request by its key, or by *** if the list has lost the key."""
        keys: dict[str, str | None] = {}
        texts = repr((request.url, request.body, request.meta, request.cb_kwargs))
        for digest, _ in listed.ABSENT.findall(texts):
            keys[digest] = await self._find(digest)
        if not keys:
            return

        def key(found: re.Match[str]) -> str:
            text = keys[found[1]] or MASK
            return quote(text, safe="*") if found[2] else text

        def restored(text: str) -> str:
            return listed.ABSENT.sub(key, text)

        request.url, request._fingerprint = restored(request.url), None
        request.body = restored(request.body.decode("latin-1")).encode("latin-1")
        for values in (request.meta, request.cb_kwargs):
            for name, value in values.items():
                if listed.ABSENT.search(repr(value)):
                    values[name] = map_text(value, restored, keys=False)

    async def _find(self, digest: str) -> str | None:
        held, has_read = self._secrets.listed, False

        async def read() -> None:
            nonlocal has_read
            has_read = True
            await self._read_up_to(digest)

        while (key := held.recall(digest)) is None and not (has_read or self._holds_all):
            await self._reading.do("list", read)
        return key

    async def _read_up_to(self, digest: str) -> None:
        """Reads the list up to a key and some way beyond, since the next requests need those."""
        secrets, read, past = self._secrets, 0, 0
        most = listed.MAX_HELD // 4  # more would evict the keys of the requests in flight

        def take(url: str) -> bool:
            nonlocal read, past
            note_keys(secrets, url, is_listed=False)
            for key in secrets.listed.keys_in(url):
                read += 1
                past += bool(past or listed.digest_of(key) == digest)
                if past or read < most:
                    secrets.listed.hold(key, url)
            return past < most

        await read_listed(self._crawler, take)
        self._holds_all = read < most
