"""Learns from failed transfers how to connect to a server that the usual settings do not suit."""

from typing import Any, TypeAlias

import pycurl
from cachetools import LRUCache

from crawld.download.errors import HTTP2_ERRORS
from crawld.download.tls import allow_servers_without_rfc5746

REMEMBERED_ORIGINS = 50_000
SEPARATE_POOLS = 32

Options: TypeAlias = dict[int, Any]


def new_pool() -> pycurl.CurlShare:
    """An empty pool of connections. They close when nothing refers to it any more."""
    pool = pycurl.CurlShare()
    pool.setopt(pycurl.SH_SHARE, pycurl.LOCK_DATA_SSL_SESSION)
    pool.setopt(pycurl.SH_SHARE, pycurl.LOCK_DATA_CONNECT)
    return pool


class Workarounds:
    """The libcurl options that each origin needs beyond the job's own."""

    def __init__(self) -> None:
        self.is_empty = True
        self._options: LRUCache[str, Options] = LRUCache(REMEMBERED_ORIGINS)
        self._pools: LRUCache[str, pycurl.CurlShare] = LRUCache(SEPARATE_POOLS)

    def options_for(self, origin: str) -> Options:
        pool = self._pools.get(origin)
        return (self._options.get(origin) or {}) | ({pycurl.SHARE: pool} if pool else {})

    def learn(self, origin: str, used: Options, error_number: int, detail: str) -> bool:
        """Whether the error has a cure that was not among the options `used`."""
        cure = _cure_for(error_number, detail)
        if cure.keys() <= used.keys():
            return False
        self._options[origin] = (self._options.get(origin) or {}) | cure
        self.is_empty = False
        return True

    def retire_connections(self, origin: str, used: Options) -> None:
        """Stops new transfers from using the connections of a transfer that has timed out.

        libcurl keeps an HTTP/2 connection after a timeout, and cannot be told to drop just that
        one. So the origin gets a new pool, while transfers in flight go on in the old.
        """
        if self._pools.get(origin) in (None, used.get(pycurl.SHARE)):
            self._pools[origin] = new_pool()
            self.is_empty = False


def _cure_for(error_number: int, detail: str) -> Options:
    if error_number in HTTP2_ERRORS:
        # Typically a proxy has passed on a header that HTTP/2 forbids, such as Upgrade.
        is_malformed = "Invalid HTTP header" in detail or "PROTOCOL_ERROR" in detail
        if is_malformed and "reset by server" not in detail:
            return {pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1}
    elif error_number == pycurl.E_SSL_CONNECT_ERROR:
        if "dh key too small" in detail:  # browsers never offer DHE, and so get another cipher
            return {pycurl.SSL_CIPHER_LIST: "DEFAULT:!kDHE"}
        if "unsafe legacy renegotiation" in detail and allow_servers_without_rfc5746():
            # The call above is the cure. This option changes nothing, and only records it.
            return {pycurl.SSLVERSION: pycurl.SSLVERSION_DEFAULT}
    return {}
