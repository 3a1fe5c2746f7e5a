"""A request, checked and put in the form that libcurl takes."""

import re
from collections.abc import Iterable
from functools import lru_cache

from crawld.download.addresses import is_plainly_private
from crawld.download.errors import MAX_HEADER_SIZE, MAX_URL_LENGTH, private_address
from crawld.exceptions import DownloadError
from crawld.http.request import Request
from crawld.http.urls import host_of, is_web, origin_of

_TOKEN = re.compile(rb"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_LOWER_CASE_ESCAPE = re.compile(r"%[0-9A-F]?[a-f]")
_BREAKS_TO_SPACES = bytes.maketrans(b"\r\n\0", b"   ")
# Unless told otherwise, libcurl would wait for "100 Continue" and call every body a form.
_NOT_IMPLIED_BY_A_BODY: dict[bytes, list[bytes]] = {b"Expect": [], b"Content-Type": []}


def check(request: Request) -> None:
    """Raises DownloadError for a request that must not be sent."""
    url, attempt = request.url, request.attempt
    if not is_web(url):
        scheme = url.partition(":")[0]
        raise DownloadError(f"only http and https are fetched, not {scheme}", "bad_request")
    if len(url) > MAX_URL_LENGTH:
        raise DownloadError(f"the URL is longer than {MAX_URL_LENGTH:,} bytes", "bad_request")
    if not _is_token(request.method.encode()):
        raise DownloadError(f"{request.method!r} is not an HTTP method", "bad_request")
    if attempt.proxy and not attempt.allow_private and is_plainly_private(host_of(url)):
        raise private_address(host_of(url))


def header_lines(request: Request) -> list[bytes]:
    headers = {} if request.method == "GET" and not request.body else dict(_NOT_IMPLIED_BY_A_BODY)
    headers.update(request.attempt.headers.items())
    headers.update(request.headers.items())
    headers.pop(b"Content-Length", None)  # libcurl counts; a wrong one would spoil the connection
    lines = []
    for name, values in headers.items():
        for value in values or (None,):
            lines.append(_header_line(name, value))
    if sum(map(len, lines)) > MAX_HEADER_SIZE:
        message = f"the request's headers are larger than {MAX_HEADER_SIZE:,} bytes"
        raise DownloadError(message, "bad_request")
    return lines


@lru_cache(maxsize=16)  # most of a job's headers are the same in every request
def _header_line(name: bytes, value: bytes | None) -> bytes:
    if not _is_token(name):
        shown = name.decode(errors="replace")
        raise DownloadError(f"{shown!r} is not a header name", "bad_request")
    if value is None:
        return name + b":"  # libcurl's spelling of "leave it out"
    text = value.translate(_BREAKS_TO_SPACES).strip()
    return b"%b: %b" % (name, text) if text else name + b";"


def would_be_rewritten(url: str) -> bool:
    """Left to itself, libcurl sends %2f as %2F, which breaks signed URLs."""
    return "%" in url and _LOWER_CASE_ESCAPE.search(url) is not None


def request_target(url: str, proxy: str | None) -> str:
    """What follows the method on the request line."""
    target = url[url.index("/", len("https://")) :].partition("#")[0]
    is_relayed = proxy and url.startswith("http:") and not proxy.lower().startswith("socks")
    return origin_of(url) + target if is_relayed else target


def name_entry(url: str, addresses: Iterable[str]) -> str:
    """A line for libcurl's cache of names. The plus sign lets it expire."""
    scheme, _, authority = origin_of(url).partition("://")
    host, _, port = authority.partition(":")
    listed = ",".join(f"[{address}]" if ":" in address else address for address in addresses)
    return f"+{host}:{port or (443 if scheme == 'https' else 80)}:{listed}"


def proxy_url(proxy: str | None) -> str:
    """Empty for none, which also keeps libcurl from taking one from the environment."""
    # A SOCKS5 proxy resolves names itself, as it does for a browser: local DNS may not know them.
    return re.sub(r"(?i)^socks5://", "socks5h://", proxy) if proxy else ""


@lru_cache(maxsize=256)
def _is_token(word: bytes) -> bool:
    return _TOKEN.fullmatch(word) is not None
