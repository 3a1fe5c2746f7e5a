"""The tables that say how and where a job may fetch."""

from crawld.config.syntax import Css, Regex
from crawld.config.table import REQUIRED, Many, Table, key
from crawld.config.values import (
    Count,
    Duration,
    Flag,
    Line,
    Period,
    Positive,
    Program,
    ReadableFile,
    SecretText,
    Size,
    Status,
)
from crawld.config.web_values import (
    Cookies,
    Credential,
    Encoding,
    HeaderName,
    Host,
    JobHeader,
    Param,
    Proxy,
    Url,
)
from crawld.http.urls import form_encoding


class Scope(Table):
    """Which URLs may be fetched."""

    hosts: Many[Host] = key([], 'Hosts, "*.example.org" or "*"; else those of the sources')
    allow: Many[Regex] = key([], "Regexes, one of which a URL must hold")
    deny: Many[Regex] = key([], "Regexes, none of which a URL may hold")
    max_depth: Count | None = key(None, "How many links away from a source the crawl may go")
    drop_params: Many[Line] = key([], 'Query parameters to remove, such as "utm_*"')
    private: Flag = key(False, "Reach private addresses through hosts that the job does not name")


class Auth(Table):
    """Basic or bearer credentials."""

    user: Credential | None = key(None, "The user name, for basic authentication")
    password: Credential | None = key(None, "The password, for basic authentication")
    bearer: Credential | None = key(None, "A bearer token, in place of user and password")


class Blocked(Table):
    """How to know a ban or captcha page."""

    status: Many[Status] = key([], "Statuses that such a page has")
    css: Css | None = key(None, "A CSS selector that matches only on such a page")
    wait: Period = key("10m", "How long the host then rests")


class Http(Table):
    """Speed, manners and the details of requests."""

    concurrency: Positive = key(32, "The most transfers at once")
    per_host: Positive = key(2, "The most transfers at once from one host")
    delay: Duration = key("1s", "The least time between the starts of requests to one host")
    autothrottle: Flag = key(False, "Wait longer when a host answers slowly")
    robots: Flag = key(True, "Obey robots.txt")
    timeout: Period = key("60s", "The longest that a whole transfer may take")
    retries: Count = key(3, "Further tries after a passing failure")
    max_size: Size = key("32MB", "The largest body, once decoded")
    user_agent: Line = key("crawld/0.1", "The User-Agent header")
    headers: dict[HeaderName, JobHeader] = key({}, "Headers to send; a value may be a secret")
    cookies: Cookies = key(True, "false keeps no cookies; a table gives cookies to begin with")
    auth: Auth | None = key(None, "{ user, password } or { bearer }")
    params: dict[Line, Param] = key({}, "Query parameters to send; a value may be a secret")
    credential_hosts: Many[Host] = key(
        [], "The hosts that get credentials; else the job file's sources, or the first site listed"
    )
    proxy: Many[Proxy] = key([], "An HTTP or SOCKS proxy's URL; several take turns")
    verify: Flag = key(True, "Check the certificates of HTTPS servers")
    ca_file: ReadableFile | None = key(None, "A PEM file of certificate authorities to trust")
    encoding: Encoding | None = key(None, "Read pages in this encoding, whatever they declare")
    blocked: Blocked | None = key(None, "A ban or captcha page: it is requeued, and its host rests")
    browser: Program | None = key(None, "The name or path of Chromium; else it is found on PATH")

    @property
    def typed_encoding(self) -> str:
        """Of queries and forms that come from no page. A site reads them in its pages' encoding."""
        from w3lib.encoding import resolve_encoding

        return form_encoding(resolve_encoding(self.encoding or "utf-8") or "utf-8")


class Login(Table):
    """A form to log in with, at the start and whenever the login has expired."""

    url: Url = key(REQUIRED, "The page that holds the form")
    submit: Css | None = key(None, "The form's selector; else the form with a password input")
    fields: dict[str, SecretText] = key(REQUIRED, "The values to fill in; each may be a secret")
    expect: Css | None = key(None, "A CSS selector that matches only when logged in")
