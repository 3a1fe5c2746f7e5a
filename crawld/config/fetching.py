"""The tables that say how and where a job may fetch, and the URLs and headers in them."""

import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, TypeAlias
from urllib.parse import urlsplit

from crawld.config.secret import Secret, is_reference, mask_urls, read_placeholder, read_secret
from crawld.config.table import REQUIRED, Many, Parsed, Table, key
from crawld.config.values import (
    SCALAR,
    SECRET,
    TEXT,
    Count,
    Css,
    Duration,
    Flag,
    Line,
    Period,
    Positive,
    Program,
    ReadableFile,
    Regex,
    SecretText,
    Size,
    Status,
    shown,
)
from crawld.http import urls
from crawld.http.urls import form_encoding
from crawld.masking import MASK

_PROXY_SCHEMES = ("http", "https", "socks4", "socks4a", "socks5", "socks5h")
_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+-]*):(?![0-9]+(?:[/?#]|$))")


def mask_bad_url(text: str) -> str:
    """A URL that does not parse may hold its password anywhere before the "@"."""
    return mask_urls(re.sub(r"^(\w+:/+)?[^:]*:.*@", rf"\1{MASK}@", text, flags=re.DOTALL))


def check_url(url: str, written: str) -> None:
    written = mask_bad_url(written)
    scheme = _SCHEME.match(url)
    if not scheme:
        raise ValueError(f"{written!r} has no scheme; write 'https://{written.lstrip('/')}'")
    if scheme[1].lower() not in ("http", "https"):
        raise ValueError(f"{written!r} is not an http:// or https:// URL")
    if re.search(r"[\x00-\x1f]|\shttps?://", url):
        raise ValueError('must be one URL on one line; write several as a list, ["...", "..."]')
    try:
        urls.normalize(url)
    except ValueError:
        raise ValueError(f"{written!r} is not a valid URL") from None


def _url(text: str) -> str:
    check_url(text.strip(), text.strip())
    return urls.normalize(text.strip())


def _url_pattern(text: str) -> str:
    text = text.strip()
    if "{" not in text:  # else it is checked with the arguments that it may name
        check_url(text, text)
    return text


def _host(text: str) -> str:
    """As hosts appear in normalized URLs: lower case, and international names in ASCII."""
    text = text.strip()
    if text == "*":
        return text
    match = re.fullmatch(r"(\*\.)?(\[[^\]]+\]|[^\s*/:@?#\\]+)(:[0-9]+)?", text)
    try:
        url = urls.normalize(f"http://{match[2]}{match[3] or ''}/" if match else "")
    except ValueError:
        match = None
    if not match:
        raise ValueError(
            f'{mask_bad_url(text)!r} is not a host; write "example.org", "example.org:8080", '
            '"*.example.org" or "*", with no scheme or path'
        )
    return f"{match[1] or ''}{urls.host_of(url)}{match[3] or ''}"


def _token(text: str) -> str:
    if not _TOKEN.fullmatch(text):
        raise ValueError("a name here holds only ASCII letters, digits and marks such as - and _")
    return text


def _method(text: str) -> str:
    if not re.fullmatch("[A-Za-z]+", text):
        raise ValueError(f'{text!r} is not an HTTP method such as "GET" or "POST"')
    return text.upper()


def _scalar(value: object) -> str:
    if is_reference(value):
        raise ValueError("cannot be a secret here; put the header in [http] headers")
    if not isinstance(value, str | int | float | date):
        raise ValueError("must be text or a number")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _form_value(value: object, base_dir: Path) -> str | list[str]:
    def read(one: Any) -> str:
        return read_placeholder(one, base_dir) if is_reference(one) else _scalar(one)

    return list(map(read, value)) if isinstance(value, list) else read(value)


def _param(value: object, base_dir: Path) -> Secret | list[Secret]:
    """A plain value is shown in dumps, unless its name or form suggests a secret."""

    def read(one: object) -> Secret:
        if isinstance(one, dict | Secret):
            return read_secret(one, base_dir)
        return Secret(_scalar(one), _scalar(one))

    return list(map(read, value)) if isinstance(value, list) else read(value)


def _header_value(value: object) -> str:
    text = _scalar(value)
    if control := _CONTROL.search(text):
        raise ValueError(f"a header cannot hold the control character {control[0]!r}")
    return text


def _credential(value: object, base_dir: Path) -> Secret:
    secret = read_secret(value, base_dir)
    _header_value(secret.reveal())
    return secret


def _job_header(value: object, base_dir: Path) -> Secret:
    """A plain value is shown in dumps only if the header is a harmless one."""
    if isinstance(value, dict | Secret):
        return _credential(value, base_dir)
    return Secret(_header_value(value), _header_value(value))


def _cookies(value: Any, base_dir: Path) -> bool | dict[str, Secret]:
    if isinstance(value, bool):
        return value
    if not isinstance(value, dict) or is_reference(value):
        raise ValueError('must be true, false or a table, such as { session = { env = "NAME" } }')
    cookies = {}
    for name, written in value.items():
        try:
            cookies[_token(name)] = _credential(written, base_dir)
            if ";" in cookies[name].reveal():
                raise ValueError("a value cannot hold ';'; give each cookie a key of its own")
        except ValueError as error:
            raise ValueError(f"cookie {name!r}: {error}") from None
    return cookies


def _proxy(value: object, base_dir: Path) -> Secret:
    secret = read_secret(value, base_dir)
    url = secret.reveal()
    try:
        parts = urlsplit(url)
        valid = parts.scheme in _PROXY_SCHEMES and parts.hostname and parts.port != 0
        valid = valid and parts.path in ("", "/") and not re.search(r"[\x00-\x20?#]", url)
    except ValueError:
        valid = False
    if not valid:
        raise ValueError(
            'must be a URL such as "http://user:password@host:3128" (with marks in the password '
            f"percent-encoded), whose scheme is one of {', '.join(_PROXY_SCHEMES)}"
        )
    return Secret(url, mask_urls(url)) if isinstance(value, str) else secret


def read_webhook(value: object, base_dir: Path) -> Secret:
    """Only the origin shows, because many services put the token in the path."""
    secret = read_secret(value, base_dir)
    try:
        url = _url(secret.reveal())
    except ValueError:
        raise ValueError("must be a URL that begins with http:// or https://") from None
    return Secret(url, f"{urls.origin_of(url)}/{MASK}" if isinstance(value, str) else secret.shown)


def _encoding(label: str) -> str:
    from w3lib.encoding import resolve_encoding

    try:
        b"a".decode(resolve_encoding(label) or "?", "replace")
    except (LookupError, ValueError):
        raise ValueError(f'unknown encoding {label!r}; write one such as "gbk"') from None
    return label


Url: TypeAlias = Annotated[str, Parsed(_url, TEXT)]
UrlPattern: TypeAlias = Annotated[str, Parsed(_url_pattern, TEXT)]
Host: TypeAlias = Annotated[str, Parsed(_host, TEXT)]
Method: TypeAlias = Annotated[str, Parsed(_method, TEXT)]
Encoding: TypeAlias = Annotated[str, Parsed(_encoding, TEXT)]
_ONE_OR_MANY = {"anyOf": [SCALAR, SECRET, {"type": "array", "items": {"anyOf": [SCALAR, SECRET]}}]}
FormValue: TypeAlias = Annotated[
    str | list[str], Parsed(_form_value, _ONE_OR_MANY, shown, with_base_dir=True)
]
Param: TypeAlias = Annotated[
    Secret | list[Secret], Parsed(_param, _ONE_OR_MANY, shown, with_base_dir=True)
]
HeaderName: TypeAlias = Annotated[str, Parsed(_token, TEXT)]
HeaderValue: TypeAlias = Annotated[str, Parsed(_header_value, SCALAR)]
Credential: TypeAlias = Annotated[Secret, Parsed(_credential, SECRET, shown, with_base_dir=True)]
JobHeader: TypeAlias = Annotated[
    Secret, Parsed(_job_header, {"anyOf": [SCALAR, SECRET]}, shown, with_base_dir=True)
]
Cookies: TypeAlias = Annotated[
    bool | dict[str, Secret],
    Parsed(
        _cookies,
        {"type": ["boolean", "object"], "additionalProperties": SECRET},
        shown,
        with_base_dir=True,
    ),
]
Proxy: TypeAlias = Annotated[Secret, Parsed(_proxy, SECRET, shown, with_base_dir=True)]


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
    """How to recognize a ban or captcha page."""

    status: Many[Status] = key([], "Statuses that such a page has")
    css: Css | None = key(None, "A CSS selector that matches only on such a page")
    re: Regex | None = key(None, "A regex for text that only such a page has in its body")
    wait: Period = key("10m", "How long the host then rests")


class Http(Table):
    """Speed, politeness and the details of requests."""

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
        """The encoding of queries and forms that the user writes, as in `start`."""
        from w3lib.encoding import resolve_encoding

        return form_encoding(resolve_encoding(self.encoding or "utf-8") or "utf-8")


class Login(Table):
    """A form to log in with, at the start and whenever the login has expired."""

    url: Url = key(REQUIRED, "The page that holds the form")
    submit: Css | None = key(None, "The form's selector; else the form with a password input")
    fields: dict[str, SecretText] = key(REQUIRED, "The values to fill in; each may be a secret")
    expect: Css | None = key(None, "A CSS selector that matches only when logged in")
