"""Sends the job's credentials to the hosts that are meant to have them, and to no other."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from crawld.config.secret import is_harmless_header
from crawld.http.headers import Headers
from crawld.http.request import Request
from crawld.http.sites import site_of
from crawld.http.urls import origin_of
from crawld.middleware.base import Middleware, NowOrLater, is_source
from crawld.middleware.credential_hosts import CredentialHosts
from crawld.middleware.default_headers import PROXY_HEADER, is_credential
from crawld.middleware.passwords import Passwords, basic
from crawld.middleware.sources import SourceSites
from crawld.middleware.start_keys import StartKeys
from crawld.middleware.withhold import Withholding

if TYPE_CHECKING:
    from crawld.config.fetching import Http
    from crawld.engine.component import Crawler


def _from_job(http: Http) -> Headers:
    headers = Headers(
        {name: value.reveal() for name, value in http.headers.items() if is_credential(name, value)}
    )
    headers.pop(PROXY_HEADER)
    if auth := http.auth:
        user, password, token = (
            secret.reveal().encode() if secret else b""
            for secret in (auth.user, auth.password, auth.bearer)
        )
        headers["Authorization"] = b"Bearer " + token if token else basic(user, password)
    if isinstance(http.cookies, dict) and http.cookies:
        pairs = [f"{name}={value.reveal()}".encode() for name, value in http.cookies.items()]
        headers["Cookie"] = b"; ".join([*headers.getlist("Cookie"), *pairs])
    return headers


class Auth(Middleware):
    """Adds `auth`, `cookies` and headers, and holds back those of follow rules from other hosts."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        job = crawler.settings
        self._headers = _from_job(job.http)
        rules = [rule for page in job.pages.values() for rule in page.follow]
        names = {name.title() for rule in rules for name in rule.headers} - {PROXY_HEADER}
        self._of_rules = [name for name in names if not is_harmless_header(name)]
        self._sends_any = bool(self._headers or self._of_rules)
        self._secrets = job.secrets
        self._sites = SourceSites(crawler)
        self._hosts = CredentialHosts(crawler)
        self._passwords = Passwords(crawler)
        self._has_warned = False
        self._keys = StartKeys(crawler)
        self._withholding = Withholding(crawler)

    def process_start_requests(self, start_requests: Iterable[Any]) -> Iterator[Any]:
        for request in start_requests:
            if isinstance(request, Request):
                self._hosts.note_start(request)
                self._keys.note(request)
                yield self._passwords.take_from(request)
            else:
                yield request

    def process_request(self, request: Request) -> NowOrLater[None]:
        return self._guard(request) if self._secrets else self._add(request)

    async def _guard(self, request: Request) -> None:
        if (adding := self._add(request)) is not None:
            await adding
        await self._withholding.check(request)

    def _add(self, request: Request) -> NowOrLater[None]:
        if request.is_start:  # in a run that is continued, it was drawn by another process
            self._keys.note(request)
        password = self._passwords.add_to(request)
        if self._sends_any or ("browser" in request.meta and self._secrets):
            return self._add_credentials(request, password)
        return password

    async def _add_credentials(self, request: Request, password: NowOrLater[None]) -> None:
        if password is not None:
            await password
        if await self._hosts.allow(request):
            for name, values in self._headers.items():
                request.attempt.headers.setdefault(name, values)
        elif "browser" in request.meta:
            if not await self._sites.scheme(site_of(request.url)):
                self._mask_for_third_party(request)
        elif is_source(request):  # its own headers were written for this very URL
            if self._headers:
                self._warn(request)
        elif [name for name in self._of_rules if request.headers.pop(name)]:
            self._warn(request)

    def _mask_for_third_party(self, request: Request) -> None:
        """A page's scripts can read its URL, and pass that on to a counter or an advertiser."""
        secrets = self._secrets
        request.attempt.url = secrets.mask_data(request.url)
        request.attempt.body = secrets.mask_bytes(request.body)
        if referer := request.headers.get(b"Referer"):
            request.headers[b"Referer"] = secrets.mask_bytes(referer)

    def _warn(self, request: Request) -> None:
        if not (self._has_warned or self.crawler.settings.http.credential_hosts):
            self._has_warned = True
            self.crawler.log.warning(
                "%s gets none of the job's credentials; [http] credential_hosts says who does",
                origin_of(request.url),
            )
