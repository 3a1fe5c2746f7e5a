"""`[login]`: sends the form, notices when the session has expired, and logs in again."""

import hashlib

from crawld.config.fetching import Login as LoginSettings
from crawld.engine.component import Crawler
from crawld.exceptions import (
    CrawldError,
    DownloadError,
    IgnoreRequest,
    NotConfigured,
    Postpone,
    describe,
)
from crawld.http.form import FormRequest
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.sites import HostPatterns, site_of
from crawld.http.urls import origin_of, without_userinfo
from crawld.middleware.base import Middleware, NowOrLater, from_the_start, has_match
from crawld.middleware.redirect import is_same_page, target_of
from crawld.middleware.scope import SourceSites
from crawld.spider.base import is_handled
from crawld.util.waiting import Once

MAX_LOGINS_FOR_A_PAGE = 2
MAX_LOGINS_IN_A_ROW = 10  # with no logged-in page between them
MAX_UNCURED_403S = 3  # after this many 403s that a new login did not cure, 403 just means forbidden

PASSWORD_INPUT = 'input[type="password" i]'

_LOGIN_META = {
    "logging_in": True,
    "dont_login": True,
    "dont_obey_robotstxt": True,  # sites forbid the form to keep it out of search results
    "handle_httpstatus_list": [],
}


class Login(Middleware):
    """Logs in before the first page, and again whenever a page shows that it is logged out."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        job = crawler.settings
        if job.login is None:
            raise NotConfigured
        self._login = job.login
        self._sources = SourceSites(crawler)
        self._hosts = HostPatterns(host for host in job.scope.hosts if host != "*")
        self._once = Once()
        # Counts logins, so that a late response from an earlier session cannot end this one.
        self._session = 0
        self._is_logged_in = False
        self._has_worked = False
        self._logins_in_a_row = 0
        self._uncured_403s = 0
        self._has_failed = False

    def process_request(self, request: Request) -> NowOrLater[None]:
        if request.meta.get("dont_login"):
            return None
        if not self._is_logged_in or "wait_for" in request.meta:
            return self._wait_for_login(request)
        request.meta["login_session"] = self._session
        return None

    async def _wait_for_login(self, request: Request) -> None:
        if "wait_for" in request.meta:
            request.meta["needs_login"] = await self._covers(request.url)  # for `render`
        while not self._is_logged_in:
            if self._has_failed:
                raise Postpone  # the run is closing, and the page stays in its queue
            await self._once.do("login", self._start_session)
        request.meta["login_session"] = self._session

    async def _start_session(self) -> None:
        shelf = self.crawler.shelf("login")
        # Cookies from before a restart are trusted only if a page would show that they are stale.
        may_resume = self._session == 0 and self._login.expect
        if not (may_resume and await shelf.get("account") == self._account()):
            try:
                self._has_worked |= await log_in(self.crawler, self._login)
            except (CrawldError, DownloadError, IgnoreRequest, ValueError) as error:
                return self._fail(str(error) if isinstance(error, ValueError) else describe(error))
            self._logins_in_a_row += 1
            self.count_for_run("login/count")
            shelf.put("account", self._account())
            self.crawler.log.info("Logged in at %s", origin_of(self._login.url))
        self._session += 1
        self._is_logged_in = True
        return None

    def _account(self) -> str:
        """A hash long enough to notice an edit of the fields, too short to reveal a password."""
        fields = sorted((name, value.reveal()) for name, value in self._login.fields.items())
        return hashlib.blake2b(repr((self._login.url, fields)).encode(), digest_size=2).hexdigest()

    def _fail(self, cause: str) -> None:
        if not self._has_failed:
            self._has_failed, self._is_logged_in = True, False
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
            meta["logged_out"] = sign  # LoginWatch acts on it if the rendered page then stalls
        elif sign:
            return self._log_in_again(request, session, sign)
        elif is_covered and response.status < 300:
            self._has_worked, self._logins_in_a_row = True, 0
        elif is_covered and response.status == 403 and self._may_have_expired(response, session):
            return self._log_in_again(request, session, "answers HTTP 403")
        return response

    def _may_have_expired(self, forbidden: Response, session: int) -> bool:
        """Some sites answer 403 when logged out, and others for what the account may not see."""
        if self._uncured_403s >= MAX_UNCURED_403S or is_handled(forbidden, self.crawler.spider):
            return False
        if not self._is_logged_in or session != self._session:
            return True
        if forbidden.meta.get("login_times"):
            self._uncured_403s += 1
            return False
        return not self._logins_in_a_row

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        if isinstance(exception, LoggedOut):
            return self._log_in_again(request, request.meta.pop("login_session"), exception.sign)
        return None

    def _log_in_again(self, request: Request, session: int, sign: str) -> Request:
        if not request.is_start and self._is_a_link_to_the_form(request.url):
            raise IgnoreRequest("the login page")
        times = request.meta.get("login_times", 0)
        if self._is_logged_in and session == self._session:
            times += 1
            self._end_session(request, sign, times)
        # Ahead of the others, so that it is fetched while the new login is fresh.
        again = from_the_start(request, login_times=times)
        again.priority += 1
        return again

    def _end_session(self, request: Request, sign: str, times: int) -> None:
        if self._logins_in_a_row >= (MAX_LOGINS_IN_A_ROW if self._has_worked else 1):
            self._fail(f"afterwards, {request.url} still {sign}; check [login] fields and expect")
        elif times > MAX_LOGINS_FOR_A_PAGE:
            raise DownloadError(f"the page {sign}, even just after logging in", "logged_out")
        else:
            self._is_logged_in = False
            self.crawler.stats.inc_value("login/expired")

    async def _covers(self, url: str) -> bool:
        """Whether the login is meant for this page, rather than for some site that it links to."""
        return self._hosts.matches(origin_of(url)) or bool(await self._sources.scheme(site_of(url)))

    def _is_a_link_to_the_form(self, url: str) -> bool:
        is_home_page = self._login.url == f"{origin_of(self._login.url)}/"
        return not is_home_page and is_same_page(url, self._login.url)


async def log_in(crawler: Crawler, login: LoginSettings) -> bool:
    """Sends the form. True if `expect` confirms the login, False if unsure; raises if refused."""
    page = await crawler.engine.download(Request(without_userinfo(login.url), meta=_LOGIN_META))
    form = login.submit or PASSWORD_INPUT
    if not has_match(page, form):
        if _shows_success(page, login):
            return True
        if page.status >= 400:
            raise CrawldError(f"the page answered HTTP {page.status}")
        if "redirect_urls" in page.meta:  # many sites redirect a user who is already logged in
            return False
        raise CrawldError(f"nothing on the page matches {form!r}; name the form in [login] submit")
    fields = {name: value.reveal() for name, value in login.fields.items()}
    # Always a POST, as the password would otherwise be part of a URL, and so of logs.
    request = FormRequest.from_response(
        page,
        formcss=form,
        formdata=fields,
        method="POST",
        headers={"Origin": origin_of(page.url)},
        meta=_LOGIN_META | {"referrer": page.url, "dont_check_blocked": True},
    )
    answer = await crawler.engine.download(request)
    if _shows_success(answer, login):
        return True
    # Some sites accept the form and then redirect to a page that does not exist.
    if answer.status >= 400 and (answer.status != 404 or "redirect_urls" not in answer.meta):
        raise CrawldError(f"the form was answered with HTTP {answer.status}; check [login] fields")
    if asks_for_password(answer, login):
        raise CrawldError("the site showed the form again; check the password in [login] fields")
    return False


def _shows_success(response: Response, login: LoginSettings) -> bool:
    return login.expect is not None and has_match(response, login.expect)


def asks_for_password(response: Response, login: LoginSettings) -> bool:
    if not has_match(response, PASSWORD_INPUT):
        return False
    return set(login.fields) <= set(response.css("[name]::attr(name)").getall())


class LoggedOut(DownloadError):
    """Ends the rendering of a page that will not show what is awaited until the job logs in."""

    def __init__(self, sign: str) -> None:
        super().__init__(f"the page {sign}", "logged_out")
        self.sign = sign


def sign_of_logout(response: Response, login: LoginSettings, is_covered: bool) -> str | None:
    """How a response shows that the login has expired, as words to follow "the page".

    `is_covered` says that the login is meant for this page, and not for a site that it links to.
    """
    try:
        target = target_of(response)
    except ValueError:
        target = None
    if response.url != response.request.url:  # a script has navigated to another page
        target = target or response.url
    if target and is_same_page(target, login.url):
        return "leads to the login page"
    if not is_covered:
        return None
    if response.status == 401:
        return "answers HTTP 401"
    if not (response.status == 200 and response.is_html):
        return None
    if response.meta.get("browser"):  # a frame or a fragment
        return None
    if not login.expect:
        # A form to register with, or to change the password, asks for it twice.
        is_form = asks_for_password(response, login) and len(response.css(PASSWORD_INPUT)) == 1
        return "shows the login form" if is_form else None
    # A file or a sitemap may be served as HTML, but would never match `expect`.
    is_page = not response.meta.get("any_host") or has_match(response, PASSWORD_INPUT)
    return f"lacks {login.expect!r}" if is_page and not has_match(response, login.expect) else None


class LoginWatch:
    """Notices that a page being rendered is logged out, so that it does not wait in vain."""

    def __init__(self, login: LoginSettings) -> None:
        self._login = login
        self._refusal: str | None = None

    def note(self, answer: Response) -> None:
        """Called with each response that the browser gets, after `Login` has marked it."""
        if sign := answer.meta.get("logged_out"):
            self._refusal = f"asks for {answer.url[:200]}, which {sign}"

    async def check(self, shown: Response, is_final: bool) -> None:
        """Called while a page is stalled, and when its time is up. Raises LoggedOut if it is."""
        sign = sign_of_logout(shown, self._login, is_covered=True)
        # Until its time is up, a page that lacks `expect` may just be slow.
        is_certain = is_final or shown.url != shown.request.url or has_match(shown, PASSWORD_INPUT)
        if cause := self._refusal or (sign if is_certain else None):
            raise LoggedOut(cause)
