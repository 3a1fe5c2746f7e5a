"""One libcurl handle, which carries one request after another."""

import os
import socket
import time
from collections.abc import Callable, Mapping
from typing import Any, cast

import pycurl

from crawld.download import outgoing
from crawld.download.addresses import is_public
from crawld.download.errors import curl_error, private_address
from crawld.download.resolver import Addresses
from crawld.download.response_builder import ResponseBuilder
from crawld.download.spool import SpooledResponse, Spooler
from crawld.exceptions import DownloadError, IgnoreRequest, Postpone
from crawld.http.request import Request
from crawld.http.response import Response

CONNECT_TIMEOUT = 15.0

_PROXY_HEADER = b"Proxy-Authorization:"
_ABORT = -1  # returned from a header or write callback, it ends the transfer


class _LentSocket(socket.socket):
    """A socket that closes itself quietly: pycurl duplicates it, and never closes the original."""

    def __del__(self) -> None:
        self.close()


class Transfer:
    """Sets up a libcurl handle for each request, and collects the reply.

    Options stay on the handle between requests, so only those that differ are set.
    """

    def __init__(
        self,
        options: Mapping[int, Any],
        sending: Callable[["Transfer"], None],
        spooler: Spooler | None,
    ) -> None:
        self.curl = pycurl.Curl()
        callbacks = {
            pycurl.OPENSOCKETFUNCTION: self._open_socket,
            pycurl.PREREQFUNCTION: self._before_sending,
            pycurl.HEADERFUNCTION: self._on_line,
            pycurl.WRITEFUNCTION: self._on_chunk,
        }
        for option, value in {**options, **callbacks}.items():
            self.curl.setopt(option, value)
        self._sending = sending
        self._spooler = spooler
        self._timeout: float | None = None
        self._proxy: str | None = None
        self._names_target = self._has_proxy_header = False
        self._headers: list[bytes] = []
        self._is_plain_get = True
        self._reply: ResponseBuilder | None = None  # None until the request goes out
        self._refusal: Exception | None = None

    def prepare(self, request: Request, max_size: int) -> None:
        outgoing.check(request)
        setopt, attempt = self.curl.setopt, request.attempt
        setopt(pycurl.URL, url := attempt.url or request.url)
        if self._names_target or outgoing.would_be_rewritten(url):
            setopt(pycurl.REQUEST_TARGET, outgoing.request_target(url, attempt.proxy))
            self._names_target = True  # from now on, since pycurl cannot unset it
        if (headers := outgoing.header_lines(request)) != self._headers:
            self._set_headers(headers)
        if attempt.proxy != self._proxy:
            setopt(pycurl.PROXY, outgoing.proxy_url(attempt.proxy).encode())
            self._proxy = attempt.proxy
        is_plain_get = request.method == "GET" and not request.body
        if not (is_plain_get and self._is_plain_get):
            self._set_method(request.method, attempt.body or request.body)
            self._is_plain_get = is_plain_get
        self.request = request
        self._max_size = max_size
        # With a proxy, the peer is the proxy, which the operator chose.
        self._allows_private = attempt.allow_private or bool(attempt.proxy)
        self._started = time.monotonic()

    def set_target(self, addresses: Addresses, timeout: float) -> None:
        """Gives libcurl the host's addresses, and the time that is left after looking them up."""
        setopt = self.curl.setopt
        if addresses:
            setopt(pycurl.RESOLVE, [outgoing.name_entry(self.request.url, addresses)])
        if timeout != self._timeout:
            setopt(pycurl.TIMEOUT_MS, max(1, round(timeout * 1000)))
            setopt(pycurl.CONNECTTIMEOUT_MS, max(1, round(min(timeout, CONNECT_TIMEOUT) * 1000)))
            self._timeout = timeout

    @property
    def was_sent(self) -> bool:
        return self._reply is not None

    @property
    def may_be_http2(self) -> bool:
        """Whether the request went out under TLS, and no reply has shown that it was HTTP/1."""
        if self._reply is None or not self.request.url.startswith("https:"):
            return False
        return not self._reply.protocol.startswith("HTTP/1")

    def outcome(self, error_number: int, detail: str) -> Response | Exception:
        request, reply = self.request, self._reply
        in_body = reply is not None and reply.has_headers
        hung_up = error_number == pycurl.E_RECV_ERROR and "eof" in detail.lower()
        if hung_up and reply and reply.ends_by_closing:
            error_number = 0  # many servers skip TLS's close_notify, and browsers accept it
        if error_number == pycurl.E_COULDNT_CONNECT and (
            errno := self.curl.getinfo(pycurl.OS_ERRNO)
        ):
            detail = os.strerror(errno).lower()
        if reply is None or not in_body or (error_number and reply.needs_body):
            return self._refusal or curl_error(
                error_number or pycurl.E_PARTIAL_FILE,
                detail or ("" if error_number else "the headers did not end"),
                in_body=in_body,
                at_proxy=bool(self._proxy) and reply is None,
            )
        if self._proxy and reply.status == 407:
            message = "the proxy wants a user name and password that it knows (HTTP 407)"
            return DownloadError(message, "proxy", retryable=True)
        request.meta["download_latency"] = self._latency
        if spool := None if error_number else reply.spool:
            reply.spill()
        response = (SpooledResponse if spool else Response)(
            request.url,
            reply.status,
            reply.headers,
            b"" if error_number else b"".join(reply.chunks),
            request,
            ip_address=self._peer,
            protocol=reply.protocol,
        )
        if spool:
            cast(SpooledResponse, response).spool = spool
        return response

    def clear(self) -> None:
        """Lets go of the body, and makes ready for the next request."""
        self._reply = self._refusal = None

    def _set_headers(self, lines: list[bytes]) -> None:
        self._headers = for_site = lines
        for_proxy = []
        if _PROXY_HEADER in b"\n".join(lines):
            for_proxy = [line for line in lines if line.startswith(_PROXY_HEADER)]
            for_site = [line for line in lines if line not in for_proxy]
        if for_proxy or self._has_proxy_header:
            self.curl.setopt(pycurl.PROXYHEADER, for_proxy or None)
            self._has_proxy_header = bool(for_proxy)
        self.curl.setopt(pycurl.HTTPHEADER, for_site or None)

    def _set_method(self, method: str, body: bytes) -> None:
        setopt = self.curl.setopt
        setopt(pycurl.HTTPGET, True)
        if method == "HEAD":
            setopt(pycurl.NOBODY, True)
        elif body or method in ("POST", "PUT", "PATCH"):
            setopt(pycurl.POSTFIELDS, body)
        setopt(pycurl.CUSTOMREQUEST, method)

    # libcurl's callbacks. pycurl would print and swallow an exception, so it is kept instead.

    def _open_socket(self, _purpose: int, peer: Any) -> socket.socket | int:
        address = peer.addr[0]
        if not (self._allows_private or is_public(address)):
            self._refusal = private_address(address)
            return pycurl.SOCKET_BAD
        try:
            return _LentSocket(peer.family, peer.socktype, peer.protocol)
        except OSError as error:
            message = f"could not open a socket ({error.strerror})"
            self._refusal = DownloadError(message, "connect", retryable=True)
            return pycurl.SOCKET_BAD

    def _before_sending(self, address: str, *_: object) -> int:
        # A pooled connection skips _open_socket, and may be one to a private address.
        if not (self._allows_private or is_public(address)):
            self._refusal = private_address(address)
            return pycurl.PREREQFUNC_ABORT
        if self._reply is None:  # libcurl sends again if a pooled connection proves dead
            if (may_send := self.request.attempt.may_send) and not may_send():
                self._refusal = Postpone()
                return pycurl.PREREQFUNC_ABORT
            self._sending(self)
        self._refusal = None  # forget that another of the host's addresses was refused
        self._peer = address
        self._reply = ResponseBuilder(self.request, self._max_size, self._spooler)
        return pycurl.PREREQFUNC_OK

    def _on_line(self, line: bytes) -> int | None:
        reply = self._reply
        if reply is None:
            return None  # a proxy's answer to CONNECT
        if reply.room > 0 and b":" in line:  # nearly every line
            reply.room -= len(line)
            reply.lines.append(line)
            return None
        if not reply.status:
            self._latency = time.monotonic() - self._started
        try:
            reply.add_line(line)
        except (DownloadError, IgnoreRequest) as refusal:
            self._refusal = refusal.with_traceback(None)
            return _ABORT
        return None

    def _on_chunk(self, chunk: bytes) -> int | None:
        assert self._reply is not None
        try:
            self._reply.add_chunk(chunk)
        except DownloadError as refusal:
            self._refusal = refusal.with_traceback(None)
            return _ABORT
        return None
