"""Keeps a key that a page or a redirect has passed on from reaching another host."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawld.config.job_secrets import members
from crawld.exceptions import DownloadError
from crawld.http.request import Request
from crawld.http.sites import site_of
from crawld.http.urls import origin_of
from crawld.middleware.base import is_source
from crawld.middleware.credential_hosts import CredentialHosts

if TYPE_CHECKING:
    from crawld.engine.component import Crawler


class Withholding:
    """Covers `params`, the fields of bodies, and the keys in the job's URLs, however written."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        job = crawler.settings
        self._secrets = job.secrets
        tables = ("params", "post_form", "post_json")
        self._names = {name for name, table, _ in members(job) if table in tables}
        self._hosts = CredentialHosts(crawler)
        self._has_warned = False

    async def check(self, request: Request) -> None:
        # The job wrote a source for its very host, and a login form may be another site's.
        if is_source(request) or request.meta.get("logging_in"):
            return
        site, scheme = site_of(request.url), request.url.partition(":")[0]

        def is_owner(host: str) -> bool:
            # A template that is relative, or fills in its host, is meant for any host it gives.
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
