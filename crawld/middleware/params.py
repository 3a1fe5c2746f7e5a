"""Adds `[http] params`, and fills in the secrets of a body, for one transfer only."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any
from urllib.parse import quote_plus, unquote_to_bytes

from crawld.config.document import listed
from crawld.config.job_secrets import members
from crawld.config.secret import PLACEHOLDER, Placeholder
from crawld.exceptions import DownloadError, NotConfigured
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.sites import site_of
from crawld.http.urls import escape, origin_of, resolve
from crawld.middleware.base import Middleware
from crawld.middleware.credential_hosts import CredentialHosts
from crawld.middleware.withhold import refusal

if TYPE_CHECKING:
    from crawld.engine.component import Crawler


class Params(Middleware):
    """The request itself keeps neither, so they are in no queue, fingerprint, item or log."""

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
        # What a page's scripts send is the site's own text, in which nothing is filled in.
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
        """Servers repeat a query in their links and redirects, which may lead to other hosts."""
        address, pairs, fragment = _split(link)
        if not pairs:
            return link
        is_same_site = site_of(resolve(page.url, link) or "") == site_of(page.url)
        unwanted = self._own if is_same_site and page.request.attempt.url else self._secret
        kept = [one for one in pairs if _decoded(one) not in unwanted]
        if kept == pairs:
            return link
        # A link that is nothing but a query must not become one to the page itself.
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
