"""Looking up host names.

libcurl's own resolver has twenty threads, a number that pycurl cannot change, so ten hosts with
dead name servers would hold up all others. Closing it also waits for every lookup in progress.
"""

import re
import socket
import threading

from cachetools import LRUCache
from twisted.internet.defer import Deferred, DeferredSemaphore

from crawld.exceptions import DownloadError
from crawld.util.clock import Reactor
from crawld.util.waiting import Condition

MAX_LOOKUPS = 512
KEPT_NAMES = 4096
KEPT_SECONDS = 60.0

Addresses = tuple[str, ...]

_KNOWN_TO_LIBCURL = re.compile(r"[\d.]+|\[.*|(.*\.)?localhost\.?")


class _Lookup(Condition):
    """A lookup in progress. It is notified once it has its addresses, or the cause of failure."""

    addresses: Addresses = ()
    cause = ""


class Resolver:
    """Looks up each host name on a thread of its own, and caches the answers."""

    def __init__(self, reactor: Reactor) -> None:
        self._reactor = reactor
        self._kept: LRUCache[str, tuple[Addresses, float]] = LRUCache(KEPT_NAMES)
        self._lookups: dict[str, _Lookup] = {}
        self._threads = DeferredSemaphore(MAX_LOOKUPS)
        self._closed = False

    def known(self, host: str) -> Addresses | None:
        """None if the host must be looked up. Empty if it needs no lookup, being an address."""
        if (kept := self._kept.get(host)) and self._reactor.seconds() < kept[1]:
            return kept[0]
        return () if _KNOWN_TO_LIBCURL.fullmatch(host) else None

    def look_up(self, host: str, timeout: float) -> Deferred[Addresses]:
        """Fails with DownloadError. Concurrent requests for one name share a lookup."""

        def timed_out(*_: object) -> Addresses:
            message = f"timed out (no answer about the name {host} in {timeout:g} s)"
            raise DownloadError(message, "timeout", retryable=True)

        def result(_: None) -> Addresses:
            if not lookup.addresses:
                message = f"the host name {host} was not found ({lookup.cause})"
                raise DownloadError(message, "dns", retryable=True)
            return lookup.addresses

        is_first = host not in self._lookups
        lookup = self._lookups.setdefault(host, _Lookup())
        answer = lookup.wait().addCallback(result).addTimeout(timeout, self._reactor, timed_out)
        if is_first:
            self._threads.acquire().addCallback(lambda _: self._begin(host))
        return answer

    def close(self) -> None:
        """Lookups cannot be interrupted; the results of those in progress are ignored."""
        self._closed = True

    def _begin(self, host: str) -> None:
        if not self._lookups[host].has_waiters:  # all gave up while it waited for a thread
            self._reactor.callLater(0, self._end, host, (), "")
            return
        try:
            threading.Thread(target=self._ask, args=(host,), name="resolver", daemon=True).start()
        except RuntimeError as error:
            self._reactor.callLater(0, self._end, host, (), str(error))

    def _ask(self, host: str) -> None:
        try:
            found = socket.getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM)
            addresses, cause = tuple(str(entry[4][0]) for entry in found), ""
        except OSError as error:
            addresses, cause = (), str(error.strerror)
        if not self._closed:
            self._reactor.callFromThread(self._end, host, addresses, cause)

    def _end(self, host: str, addresses: Addresses, cause: str) -> None:
        if addresses:
            self._kept[host] = addresses, self._reactor.seconds() + KEPT_SECONDS
        lookup = self._lookups.pop(host)
        lookup.addresses, lookup.cause = addresses, cause
        self._threads.release()
        lookup.notify()
