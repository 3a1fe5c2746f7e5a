"""Fills in and sends a job's login form."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawld.exceptions import CrawldError
from crawld.http.request import FormRequest, Request
from crawld.http.response import Response
from crawld.http.urls import origin_of, without_userinfo
from crawld.middleware.markup import has_match

if TYPE_CHECKING:
    from crawld.config.fetching import Login
    from crawld.engine.component import Crawler

PASSWORD_INPUT = 'input[type="password" i]'

_META = {
    "logging_in": True,
    "dont_login": True,
    "dont_obey_robotstxt": True,  # sites forbid the form to keep it out of search results
    "handle_httpstatus_list": [],
}


async def log_in(crawler: Crawler, login: Login) -> bool:
    """Whether `expect` has shown that it worked. Raises if it plainly has not."""
    page = await crawler.engine.download(Request(without_userinfo(login.url), meta=_META))
    form = login.submit or PASSWORD_INPUT
    if not has_match(page, form):
        if _shows_success(page, login):
            return True
        if page.status >= 400:
            raise CrawldError(f"the page answered HTTP {page.status}")
        if "redirect_urls" in page.meta:  # as many sites do for one who is logged in already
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
        meta=_META | {"referrer": page.url, "dont_check_blocked": True},
    )
    answer = await crawler.engine.download(request)
    if _shows_success(answer, login):
        return True
    # A site may lead on to a page that does not exist, and has accepted the form all the same.
    if answer.status >= 400 and (answer.status != 404 or "redirect_urls" not in answer.meta):
        raise CrawldError(f"the form was answered with HTTP {answer.status}; check [login] fields")
    if asks_for_password(answer, login):
        raise CrawldError("the site showed the form again; check the password in [login] fields")
    return False


def _shows_success(response: Response, login: Login) -> bool:
    return login.expect is not None and has_match(response, login.expect)


def asks_for_password(response: Response, login: Login) -> bool:
    if not has_match(response, PASSWORD_INPUT):
        return False
    return set(login.fields) <= set(response.css("[name]::attr(name)").getall())
