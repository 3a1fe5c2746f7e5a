"""Which certificates are trusted, and the one OpenSSL setting that libcurl has no option for."""

import os
import ssl
from functools import cache
from pathlib import Path
from typing import Any

import pycurl

from crawld.config.fetching import Http

# From OpenSSL's headers.
_CRYPTO_EX_INDEX_SSL_CTX = 1
_SSL_OP_LEGACY_SERVER_CONNECT = 4


def trust_options(http: Http) -> dict[int, Any]:
    """libcurl's options for checking the certificates of servers and proxies."""
    options: dict[int, Any] = {
        pycurl.SSL_VERIFYPEER: http.verify,
        pycurl.SSL_VERIFYHOST: 2 * http.verify,
        pycurl.PROXY_SSL_VERIFYPEER: http.verify,
        pycurl.PROXY_SSL_VERIFYHOST: 2 * http.verify,
    }
    file, directories = (str(http.ca_file), None) if http.ca_file else _system_authorities()
    # Without a file, pycurl keeps the bundle that it has found by its own search.
    if file:
        options[pycurl.CAINFO] = options[pycurl.PROXY_CAINFO] = os.fsencode(file)
    if file or directories:
        path = os.fsencode(directories) if directories else None
        options[pycurl.CAPATH] = options[pycurl.PROXY_CAPATH] = path
    return options


def _system_authorities() -> tuple[str | None, str | None]:
    """The bundle and the directories that OpenSSL would use, the latter joined by colons."""
    system = ssl.get_default_verify_paths()
    named = os.environ.get("SSL_CERT_DIR")
    if not system.cafile:
        return None, named or system.capath
    # If it is also given a directory, libcurl parses the bundle again for each connection. So leave
    # out the system's directory when using the system's bundle, which has the same certificates.
    adds_nothing = not named or (
        _is_same(named, system.openssl_capath) and _is_same(system.cafile, system.openssl_cafile)
    )
    return system.cafile, None if adds_nothing else named


def _is_same(path: str, other: str) -> bool:
    return Path(path).resolve() == Path(other).resolve()


@cache  # which also keeps the callback alive, as OpenSSL holds only its address
def allow_servers_without_rfc5746() -> object | None:
    """From now on, accepts servers that lack secure renegotiation. None if that cannot be done.

    Browsers accept them, as OpenSSL did before version 3. pycurl gives no access to the SSL_CTX
    that holds the setting, so OpenSSL is asked to call back whenever it creates one.
    """
    import ctypes
    from ctypes import c_int, c_long, c_uint64, c_void_p

    try:
        # Looking through pycurl's own module finds the copy of OpenSSL that it is linked with.
        library = ctypes.CDLL(pycurl._pycurl.__file__)
        set_options, register = library.SSL_CTX_set_options, library.CRYPTO_get_ex_new_index
    except (AttributeError, OSError):
        return None
    set_options.argtypes = (c_void_p, c_uint64)
    register.argtypes = (c_int, c_long, c_void_p, c_void_p, c_void_p, c_void_p)

    def on_new_context(context: int, *_: object) -> None:
        set_options(context, _SSL_OP_LEGACY_SERVER_CONNECT)

    signature = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_void_p, c_int, c_long, c_void_p)
    callback: object = signature(on_new_context)
    index = register(_CRYPTO_EX_INDEX_SSL_CTX, 0, None, callback, None, None)
    return callback if index >= 0 else None
