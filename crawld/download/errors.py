"""Why a transfer failed, in words for the operator."""

import pycurl

from crawld.exceptions import DownloadError, Postpone

MAX_URL_LENGTH = 16_384
MAX_HEADER_SIZE = 100_000

# Error numbers for which pycurl has no name.
_WEIRD_REPLY = 8
_HTTP2_STREAM = 92
_PROXY_HANDSHAKE = 97
_LINE_TOO_LONG = 100

HTTP2_ERRORS = (pycurl.E_HTTP2, _HTTP2_STREAM)

# libcurl's error number: our code, whether another try may help, and what happened.
_CAUSES = {
    pycurl.E_URL_MALFORMAT: ("bad_request", False, "the URL cannot be sent"),
    pycurl.E_COULDNT_RESOLVE_HOST: ("dns", True, "the host name was not found"),
    pycurl.E_COULDNT_CONNECT: ("connect", True, "could not connect"),
    pycurl.E_COULDNT_RESOLVE_PROXY: ("proxy", True, "the proxy's name was not found"),
    _PROXY_HANDSHAKE: ("proxy", True, "the proxy refused"),
    pycurl.E_OPERATION_TIMEDOUT: ("timeout", True, "timed out"),
    pycurl.E_SSL_CONNECT_ERROR: ("tls", True, "the TLS handshake failed"),
    pycurl.E_SSL_CACERT_BADFILE: ("certificate", False, "the certificates to trust are unreadable"),
    pycurl.E_GOT_NOTHING: ("connection_lost", True, "the server closed without answering"),
    pycurl.E_SEND_ERROR: ("connection_lost", True, "the connection was lost"),
    pycurl.E_RECV_ERROR: ("connection_lost", True, "the connection was lost"),
    pycurl.E_HTTP2: ("connection_lost", True, "the HTTP/2 connection broke"),
    _HTTP2_STREAM: ("connection_lost", True, "the HTTP/2 stream broke"),
    pycurl.E_PARTIAL_FILE: ("cut_short", True, "the body was cut short"),
    _WEIRD_REPLY: ("bad_response", False, "the reply is not valid HTTP"),
}


class CuredError(DownloadError, Postpone):
    """A failure that the next try will avoid. The engine makes that try at no cost in retries."""


def curl_error(number: int, detail: str, *, in_body: bool, at_proxy: bool) -> DownloadError:
    """`in_body`: the headers had come. `at_proxy`: a proxy had not yet taken the request."""
    if number == _LINE_TOO_LONG:
        return headers_too_large()
    if number == pycurl.E_UNSUPPORTED_PROTOCOL:
        return no_status_line()
    if number == pycurl.E_PEER_FAILED_VERIFICATION:
        return DownloadError(
            f"the certificate was refused ({detail}); to trust it, name its authority in "
            "[http] ca_file, or set verify = false",
            "certificate",
        )
    code, retryable, cause = _CAUSES.get(number, ("error", True, "the transfer failed"))
    if in_body and code == "connection_lost":
        code, retryable, cause = _CAUSES[pycurl.E_PARTIAL_FILE]
    elif at_proxy and code in ("connect", "connection_lost"):
        code, cause = "proxy", "could not connect through the proxy"
    return DownloadError(f"{cause} ({detail or number})", code, retryable=retryable)


def body_too_large(max_size: int) -> DownloadError:
    return DownloadError(f"the body is larger than max_size ({max_size:,} bytes)", "too_large")


def headers_too_large() -> DownloadError:
    return DownloadError(f"the headers are larger than {MAX_HEADER_SIZE:,} bytes", "too_large")


def no_status_line() -> DownloadError:
    return DownloadError("the reply does not begin with an HTTP/1 status line", "bad_response")


def private_address(address: str) -> DownloadError:
    return DownloadError(
        f"{address} is a private address; to allow it, name the host in [scope] hosts, "
        "or set [scope] private = true",
        "private_address",
    )
