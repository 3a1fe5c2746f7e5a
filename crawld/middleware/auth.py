"""Sends a job's credentials to the hosts that are meant to have them, and to no other."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote_plus, unquote_to_bytes

from crawld.config.document import listed
from crawld.config.fetching import Http
from crawld.config.job_secrets import members
from crawld.config.secret import PLACEHOLDER, Placeholder, is_harmless_header
from crawld.engine.component import Crawler
from crawld.exceptions import DownloadError, NotConfigured
from crawld.http.headers import Headers
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.sites import site_of
from crawld.http.urls import escape, origin_of, resolve
from crawld.middleware.base import Middleware, NowOrLater, is_source
from crawld.middleware.credentials import CredentialHosts, Passwords, StartKeys, basic
from crawld.middleware.headers import PROXY_HEADER, is_credential
from crawld.middleware.scope import SourceSites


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
    """Adds `[http] auth`, `cookies` and secret headers, for the hosts that get credentials.

    For any other host, it also removes the secret headers that follow rules have set.
    """

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        job = crawler.settings
        self._headers = _from_job(job.http)
        rules = [rule for page in job.pages.values() for rule in page.follow]
        names = {name.title() for rule in rules for name in rule.headers} - {PROXY_HEADER}
        self._rule_headers = [name for name in names if not is_harmless_header(name)]
        self._sends_any = bool(self._headers or self._rule_headers)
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
        return self._add_and_check(request) if self._secrets else self._add(request)

    async def _add_and_check(self, request: Request) -> None:
        if (adding := self._add(request)) is not None:
            await adding
        await self._withholding.check(request)

    def _add(self, request: Request) -> NowOrLater[None]:
        if request.is_start:  # after a restart, process_start_requests may not have seen it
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
        elif is_source(request):  # the job wrote its headers for this URL, so they stay
            if self._headers:
                self._warn(request)
        elif [name for name in self._rule_headers if request.headers.pop(name)]:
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


class Withholding:
    """Keeps a key from reaching another host in a link, a redirect or a form."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        job = crawler.settings
        self._secrets = job.secrets
        tables = ("params", "post_form", "post_json")
        self._names = {name for name, table, _ in members(job) if table in tables}
        self._hosts = CredentialHosts(crawler)
        self._has_warned = False

    async def check(self, request: Request) -> None:
        # A source's keys are meant for its host, and a login form may be on another site.
        if is_source(request) or request.meta.get("logging_in"):
            return
        site, scheme = site_of(request.url), request.url.partition(":")[0]

        def is_owner(host: str) -> bool:
            # A key in a template with no fixed host belongs to whichever host the template gives.
            return not host or "{" in host or site_of(f"{scheme}://{host}/") == site

        url = self._secrets.withhold(request.url, self._names, is_owner)
        # What a page's scripts send is masked, not refused.
        body = "" if "browser" in request.meta else request.body.decode("latin-1")
        is_in_body = bool(body) and self._secrets.withhold(body, self._names, is_owner) != body
        if (url == request.url and not is_in_body) or await self._hosts.allow(request):
            return
        if is_in_body:
            raise refusal(request)
        request.attempt.url = request.attempt.url or url
        if not (self._has_warned or "browser" in request.meta):
            self._has_warned = True
            self._crawler.log.warning(
                "A link to %s holds one of the job's keys, and is fetched with *** in its place; "
                "name the host in [http] credential_hosts if it should get the key",
                origin_of(url),
            )


def refusal(request: Request) -> DownloadError:
    return DownloadError(
        f"the request holds a secret, and {origin_of(request.url)} does not get "
        "credentials; name it in [http] credential_hosts if it should",
        "bad_request",
    )


class Params(Middleware):
    """Adds `[http] params`, and fills in the secrets of a body, for one transfer only.

    The request itself gets neither, so they reach no queue, fingerprint, item or log.
    """

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        job = crawler.settings
        self._in_bodies = {
            value.encode(): value.secret.reveal()
            for _, _, value in members(job)
            if isinstance(value, Placeholder)
        }
        if not (job.http.params or self._in_bodies):
            raise NotConfigured
        encoding = job.http.typed_encoding
        self._pairs = [
            f"{escape(name, encoding)}={escape(value.reveal(), encoding)}"
            for name, values in job.http.params.items()
            for value in listed(values)
        ]
        self._own = set(map(_decoded, self._pairs))
        keys = job.secrets.named(job.http.params)
        self._secret = {_decoded(one) for one in self._pairs if keys.mask_data(one) != one}
        forms = [rule for page in job.pages.values() for rule in page.follow if rule.submit]
        self._form_fields = {
            f"{quote_plus(name)}={value}"
            for name, _, value in members([rule.post_form for rule in forms])
            if isinstance(value, Placeholder)
        }
        self._hosts = CredentialHosts(crawler)

    async def process_request(self, request: Request) -> None:
        address, pairs, fragment = _split(request.url)
        # Never fill in a request from a page's scripts, or a site could ask for a secret that way.
        has_secret = "browser" not in request.meta and (
            PLACEHOLDER.search(request.body) or not self._form_fields.isdisjoint(pairs)
        )
        if not await self._hosts.allow(request):
            if has_secret:
                raise refusal(request)
            return
        if has_secret:
            request.attempt.body = self._filled(request.body, request.encoding)
            pairs = [
                self._filled(one.encode(), request.encoding).decode()
                if one in self._form_fields
                else one
                for one in pairs
            ]
        if address != f"{origin_of(address)}/robots.txt":
            names = {_decoded(one)[0] for one in pairs}
            pairs += [one for one in self._pairs if _decoded(one)[0] not in names]
        request.attempt.url = _join(address, pairs, fragment)

    def _filled(self, body: bytes, encoding: str) -> bytes:
        def value(found: re.Match[bytes]) -> bytes:
            if (secret := self._in_bodies.get(found[0])) is None:
                raise DownloadError("the job no longer has this request's secret", "bad_request")
            before = body[found.start() - 1 : found.start()]
            if before == b'"':
                return json.dumps(secret)[1:-1].encode()
            if before == b"\n":  # a part of a multipart form
                return secret.encode(encoding, "xmlcharrefreplace")
            return quote_plus(secret, encoding=encoding, errors="xmlcharrefreplace").encode()

        return PLACEHOLDER.sub(value, body)

    def process_response(self, request: Request, response: Response) -> Response:
        if location := response.headers.get(b"Location"):
            link = location.decode("latin-1")
            response.headers[b"Location"] = self._without_own(link, response).encode("latin-1")
        return response

    def process_spider_output(self, response: Response, result: list[Any]) -> list[Any]:
        def cleaned(link: Request) -> Request:
            url = self._without_own(link.url, response)
            return link if url == link.url else link.replace(url=url)

        return [cleaned(one) if isinstance(one, Request) else one for one in result]

    def _without_own(self, link: str, page: Response) -> str:
        """Removes the job's `params` from a link or redirect in which a server repeated them."""
        address, pairs, fragment = _split(link)
        if not pairs:
            return link
        is_same_site = site_of(resolve(page.url, link) or "") == site_of(page.url)
        unwanted = self._own if is_same_site and page.request.attempt.url else self._secret
        kept = [one for one in pairs if _decoded(one) not in unwanted]
        if kept == pairs:
            return link
        # A link that was only a query would now be empty, and would inherit the page's query.
        return _join(address or page.url.partition("?")[0], kept, fragment)


def _split(url: str) -> tuple[str, list[str], str]:
    rest, hash_sign, fragment = url.partition("#")
    address, _, query = rest.partition("?")
    return address, query.split("&") if query else [], hash_sign + fragment


def _join(address: str, pairs: list[str], fragment: str) -> str:
    return f"{address}{'?' if pairs else ''}{'&'.join(pairs)}{fragment}"


def _decoded(pair: str) -> tuple[bytes, bytes]:
    """Servers differ in how they write a space, and some do not escape a plus sign at all."""
    name, _, value = (unquote_to_bytes(part).replace(b"+", b" ") for part in pair.partition("="))
    return name, value
