"""How a response shows that the login has expired. A sign reads on from "the page"."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawld.exceptions import DownloadError
from crawld.http.response import Response
from crawld.middleware.locations import is_same_page, target_of
from crawld.middleware.login_form import PASSWORD_INPUT, asks_for_password
from crawld.middleware.markup import has_match

if TYPE_CHECKING:
    from crawld.config.fetching import Login


class LoggedOut(DownloadError):
    """Ends the rendering of a page that will not show what is awaited until the job logs in."""

    def __init__(self, sign: str) -> None:
        super().__init__(f"the page {sign}", "logged_out")
        self.sign = sign


def sign_of_logout(response: Response, login: Login, is_covered: bool) -> str | None:
    """`is_covered`: the login is meant for this page, rather than for some site it links to."""
    try:
        target = target_of(response)
    except ValueError:
        target = None
    if response.url != response.request.url:  # a script has moved on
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
    # A file or a sitemap may be served as HTML, and is no page of the site's.
    is_page = not response.meta.get("any_host") or has_match(response, PASSWORD_INPUT)
    return f"lacks {login.expect!r}" if is_page and not has_match(response, login.expect) else None


class LoginWatch:
    """Keeps a rendered page from waiting in vain, and then failing, when it is logged out."""

    def __init__(self, login: Login) -> None:
        self._login = login
        self._refusal: str | None = None

    def note(self, answer: Response) -> None:
        """Takes each response to the browser, which the `login` middleware has judged."""
        if sign := answer.meta.get("logged_out"):
            self._refusal = f"asks for {answer.url[:200]}, which {sign}"

    async def check(self, shown: Response, is_final: bool) -> None:
        """Takes what a page shows while it is stalled, and when its time is up."""
        sign = sign_of_logout(shown, self._login, is_covered=True)
        # Until then, a page that lacks `expect` may only be slow.
        is_plain = is_final or shown.url != shown.request.url or has_match(shown, PASSWORD_INPUT)
        if cause := self._refusal or (sign if is_plain else None):
            raise LoggedOut(cause)
