"""Keeps the dupefilter from eating pages that are all redirected to one captcha or sign-in page.

Only the first hop to such a page would be followed. The others would be dropped as repeats, and
their pages would count as done. So a target that a second page leads to is looked at first.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawld.exceptions import DownloadError, IgnoreRequest, NotConfigured
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.urls import is_web
from crawld.middleware.base import Middleware, NowOrLater
from crawld.middleware.locations import is_redirect, is_same_page, target_of
from crawld.spider.base import is_handled

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

# Requests that never meet the dupefilter, or whose redirects are not followed.
_EXEMPT = ("any_host", "browser", "dont_login", "dont_redirect", "looking_ahead", "redirect_again")


class Detours(Middleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        job = crawler.settings
        if not (job.login or job.http.blocked):
            raise NotConfigured
        self._login_page = job.login and job.login.url

    def process_response(
        self, request: Request, response: Response
    ) -> NowOrLater[Request | Response]:
        if request.method != "GET" or any(map(request.meta.get, _EXEMPT)):
            return response
        if is_redirect(response) and is_handled(response, self.crawler.spider):
            return response
        try:
            target = target_of(response)
        except ValueError:
            return response
        if not (target and is_web(target)):
            return response
        if self._login_page and is_same_page(target, self._login_page):
            return response
        return self._look_ahead(request, response, target)

    async def _look_ahead(
        self, request: Request, response: Response, target: str
    ) -> Request | Response:
        shelf, run = self.crawler.shelf("redirect_targets"), self.crawler.run.number
        known = await shelf.get(target)
        if known is None or known["run"] != run:
            shelf.put(target, {"run": run, "is_page": False})
        elif not (known["is_page"] or target in request.meta.get("redirect_urls", ())):
            if await self._was_a_detour(request, target):
                return request.replace()
            shelf.put(target, {"run": run, "is_page": True})
        return response

    async def _was_a_detour(self, request: Request, target: str) -> bool:
        """If it is one, `blocked` or `login` has dealt with it by the time that this returns."""
        meta = {"looking_ahead": True, "redirect_urls": [request.url]}
        try:
            shown = await self.crawler.engine.download(Request(target, meta=meta))
        except IgnoreRequest:
            return False
        except DownloadError as error:
            if error.code in ("blocked", "given_up", "logged_out"):
                raise
            return False
        return "redirect_again" in shown.meta and shown.url == request.url
