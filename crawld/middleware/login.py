"""Logs in before the first page, and again whenever a page shows that the login has expired."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

from crawld.exceptions import (
    CrawldError,
    DownloadError,
    IgnoreRequest,
    NotConfigured,
    Postpone,
    describe,
)
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.sites import HostPatterns, site_of
from crawld.http.urls import origin_of, without_userinfo
from crawld.middleware.base import Middleware, NowOrLater, from_the_start
from crawld.middleware.locations import is_same_page
from crawld.middleware.login_form import log_in
from crawld.middleware.logout_signs import LoggedOut, sign_of_logout
from crawld.middleware.sources import SourceSites
from crawld.spider.base import is_handled
from crawld.util.waiting import Once

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

MAX_LOGINS_FOR_A_PAGE = 2
MAX_FRUITLESS_LOGINS = 10  # in a row, with no page seen logged in between them
MAX_VAIN_403S = 3  # after so many that a login has not cured, the site means 403 as it should


class Login(Middleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        job = crawler.settings
        if job.login is None:
            raise NotConfigured
        self._login = job.login
        self._sources = SourceSites(crawler)
        self._hosts = HostPatterns(host for host in job.scope.hosts if host != "*")
        self._once = Once()
        self._session = 0  # counts logins, so that a page of an earlier one cannot end this one
        self._is_open = False
        self._has_worked = False
        self._fruitless = 0
        self._vain_403s = 0
        self._has_failed = False

    def process_request(self, request: Request) -> NowOrLater[None]:
        if request.meta.get("dont_login"):
            return None
        if not self._is_open or "wait_for" in request.meta:
            return self._wait_for_login(request)
        request.meta["login_session"] = self._session
        return None

    async def _wait_for_login(self, request: Request) -> None:
        if "wait_for" in request.meta:
            request.meta["needs_login"] = await self._covers(request.url)  # for `render`
        while not self._is_open:
            if self._has_failed:
                raise Postpone  # the run is closing, and the page stays in its queue
            await self._once.do("login", self._open)
        request.meta["login_session"] = self._session

    async def _open(self) -> None:
        shelf = self.crawler.shelf("login")
        # Cookies from before a restart are trusted only if a page would show that they are stale.
        may_resume = self._session == 0 and self._login.expect
        if not (may_resume and await shelf.get("account") == self._account()):
            try:
                self._has_worked |= await log_in(self.crawler, self._login)
            except (CrawldError, DownloadError, IgnoreRequest, ValueError) as error:
                return self._fail(str(error) if isinstance(error, ValueError) else describe(error))
            self._fruitless += 1
            self.count_for_run("login/count")
            shelf.put("account", self._account())
            self.crawler.log.info("Logged in at %s", origin_of(self._login.url))
        self._session += 1
        self._is_open = True
        return None

    def _account(self) -> str:
        """Enough bits to notice an edit of the fields, and too few to give the password away."""
        fields = sorted((name, value.reveal()) for name, value in self._login.fields.items())
        return hashlib.blake2b(repr((self._login.url, fields)).encode(), digest_size=2).hexdigest()

    def _fail(self, cause: str) -> None:
        if not self._has_failed:
            self._has_failed, self._is_open = True, False
            self.crawler.shelf("login").put("account", None)
            url = without_userinfo(self._login.url)
            self.crawler.engine.fail(f"cannot log in at {url}: {cause}")

    async def process_response(self, request: Request, response: Response) -> Request | Response:
        meta = request.meta
        session = meta.pop("login_session", None)
        if session is None:
            return response
        is_covered = await self._covers(request.url)
        sign = sign_of_logout(response, self._login, is_covered)
        if meta.get("browser"):
            meta["logged_out"] = sign  # it counts only if its page then stalls
        elif sign:
            return self._log_in_again(request, session, sign)
        elif is_covered and response.status < 300:
            self._has_worked, self._fruitless = True, 0
        elif is_covered and response.status == 403 and self._may_have_expired(response, session):
            return self._log_in_again(request, session, "answers HTTP 403")
        return response

    def _may_have_expired(self, forbidden: Response, session: int) -> bool:
        """Some sites answer 403 when logged out, and others for what the account may not see."""
        if self._vain_403s >= MAX_VAIN_403S or is_handled(forbidden, self.crawler.spider):
            return False
        if not self._is_open or session != self._session:
            return True
        if forbidden.meta.get("login_times"):
            self._vain_403s += 1
            return False
        return not self._fruitless

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        if isinstance(exception, LoggedOut):
            return self._log_in_again(request, request.meta.pop("login_session"), exception.sign)
        return None

    def _log_in_again(self, request: Request, session: int, sign: str) -> Request:
        if not request.is_start and self._is_a_link_to_the_form(request.url):
            raise IgnoreRequest("the login page")
        times = request.meta.get("login_times", 0)
        if self._is_open and session == self._session:
            times += 1
            self._close_session(request, sign, times)
        # Ahead of the others, so that it is fetched while the new login is fresh.
        again = from_the_start(request, login_times=times)
        again.priority += 1
        return again

    def _close_session(self, request: Request, sign: str, times: int) -> None:
        if self._fruitless >= (MAX_FRUITLESS_LOGINS if self._has_worked else 1):
            self._fail(f"afterwards, {request.url} still {sign}; check [login] fields and expect")
        elif times > MAX_LOGINS_FOR_A_PAGE:
            raise DownloadError(f"the page {sign}, even just after logging in", "logged_out")
        else:
            self._is_open = False
            self.crawler.stats.inc_value("login/expired")

    async def _covers(self, url: str) -> bool:
        """Whether the login is meant for this page, rather than for some site that it links to."""
        return self._hosts.matches(origin_of(url)) or bool(await self._sources.scheme(site_of(url)))

    def _is_a_link_to_the_form(self, url: str) -> bool:
        is_home_page = self._login.url == f"{origin_of(self._login.url)}/"
        return not is_home_page and is_same_page(url, self._login.url)
