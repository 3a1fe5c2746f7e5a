"""Requests in, responses out: one transfer each, with no redirects, retries or decoding."""

from __future__ import annotations

import ssl
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import TYPE_CHECKING, Any

import pycurl
from twisted.internet.defer import Deferred, fail
from twisted.python.failure import Failure

from crawld.clock import Reactor
from crawld.download.pump import Ended, Pump
from crawld.download.resolver import Addresses, Resolver
from crawld.download.transfer import CONNECT_TIMEOUT, Transfer
from crawld.exceptions import DownloadError
from crawld.request import Request
from crawld.response import Response
from crawld.urls import host_of

if TYPE_CHECKING:
    from crawld.config import Job

# Kept alive beyond the most transfers that have run at once; or twice `concurrency`, if more.
SPARE_CONNECTIONS = 128


@dataclass(slots=True)
class _Fetch:
    transfer: Transfer
    result: Deferred[Response]
    on_send: Callable[[], object] | None
    lookup: Deferred[Addresses] | None = None  # while it waits for one


class Downloader:
    """A job's connections. It sets no limit on transfers at once; that is the engine's part.

    `pace` is handed the delivery of each outcome, and may put it off.
    """

    def __init__(
        self, reactor: Reactor, job: Job, pace: Callable[[Callable[[], None]], None] = call
    ) -> None:
        self._reactor = reactor
        self._pace = pace
        self._http = job.http
        self._pump: Pump | None = None  # it holds descriptors, so it waits for the first request
        self._resolver = Resolver(reactor)
        self._options: dict[int, Any] = {}
        self._idle: list[Transfer] = []
        self._active: dict[pycurl.Curl, _Fetch] = {}
        self._just_sent: list[Transfer] = []
        self._closed = False

    def fetch(
        self, request: Request, on_send: Callable[[], object] | None = None
    ) -> Deferred[Response]:
        """Fails with DownloadError, or IgnoreRequest for an unwanted body. It can be cancelled."""
        if self._closed:
            return fail(DownloadError("the downloader is closed", "closed"))
        pump = self._pump or self._open()
        transfer = self._idle.pop() if self._idle else self._new_transfer(pump)
        try:
            transfer.prepare(request, request.meta.get("download_maxsize") or self._http.max_size)
            timeout = float(request.meta.get("download_timeout") or self._http.timeout)
        except Exception as error:
            self._idle.append(transfer)
            return fail(error)
        fetch = _Fetch(transfer, Deferred(lambda _: self._abandon(fetch)), on_send)
        self._active[transfer.curl] = fetch
        host = host_of(request.url)
        addresses = () if request.attempt.proxy else self._resolver.known(host)
        if addresses is None:
            self._start_after_lookup(pump, fetch, host, timeout)
        else:
            transfer.aim(addresses, timeout)
            pump.add(transfer.curl)
        return fetch.result

    async def close(self) -> None:
        """Cancels the transfers in flight and closes every connection."""
        self._closed = True
        self._resolver.close()
        for fetch in list(self._active.values()):
            fetch.result.cancel()
        while self._idle:
            self._idle.pop().curl.close()
        if self._pump is not None:
            self._pump.close()
            self._pump = None

    def _open(self) -> Pump:
        sessions = pycurl.CurlShare()
        sessions.setopt(pycurl.SH_SHARE, pycurl.LOCK_DATA_SSL_SESSION)
        self._options = {
            pycurl.SHARE: sessions,
            pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
            pycurl.PROXY: "",  # these two would otherwise come from the environment
            pycurl.NOPROXY: "",
            pycurl.USERAGENT: "",
            pycurl.NOSIGNAL: True,
            pycurl.PATH_AS_IS: True,
            pycurl.HTTP_CONTENT_DECODING: False,
            **self._trust(),
        }
        self._pump = Pump(self._reactor, self._on_step)
        return self._pump

    def _trust(self) -> dict[int, Any]:
        system = ssl.get_default_verify_paths()
        bundle = self._http.ca_file or system.cafile
        # libcurl keeps a parsed bundle between connections only if no directory is named too.
        file, directory = (str(bundle).encode(), None) if bundle else (None, system.capath)
        verify = self._http.verify
        return {
            pycurl.CAINFO: file,
            pycurl.CAPATH: directory,
            pycurl.SSL_VERIFYPEER: verify,
            pycurl.SSL_VERIFYHOST: 2 * verify,
            pycurl.PROXY_CAINFO: file,
            pycurl.PROXY_CAPATH: directory,
            pycurl.PROXY_SSL_VERIFYPEER: verify,
            pycurl.PROXY_SSL_VERIFYHOST: 2 * verify,
        }

    def _new_transfer(self, pump: Pump) -> Transfer:
        spare = max(SPARE_CONNECTIONS, 2 * self._http.concurrency)
        pump.keep_connections(len(self._active) + 1 + spare)
        return Transfer(self._options, self._just_sent.append)

    def _release(self, transfer: Transfer) -> None:
        transfer.clear()
        self._idle.append(transfer)

    def _start_after_lookup(self, pump: Pump, fetch: _Fetch, host: str, timeout: float) -> None:
        deadline = self._reactor.seconds() + timeout

        def start(addresses: Addresses) -> None:
            fetch.lookup = None
            fetch.transfer.aim(addresses, deadline - self._reactor.seconds())
            pump.add(fetch.transfer.curl)

        def give_up(failure: Failure) -> None:
            if self._active.get(fetch.transfer.curl) is fetch:
                self._abandon(fetch)
                fetch.result.errback(failure)

        fetch.lookup = self._resolver.look_up(host, min(timeout, CONNECT_TIMEOUT))
        fetch.lookup.addCallback(start).addErrback(give_up)

    def _abandon(self, fetch: _Fetch) -> None:
        curl = fetch.transfer.curl
        if self._active.get(curl) is not fetch:
            return  # it has just ended
        del self._active[curl]
        if fetch.lookup is not None:
            fetch.lookup.cancel()
        elif self._pump is not None:
            self._pump.remove(curl)
        self._release(fetch.transfer)

    def _on_step(self, ended: Ended) -> None:
        # The books are settled before anyone is told, as they may fetch, cancel or close.
        sent = [self._active[transfer.curl] for transfer in self._just_sent]
        self._just_sent.clear()
        deliveries = []
        for curl, error_number, detail in ended:
            fetch = self._active.pop(curl)
            outcome = fetch.transfer.outcome(error_number, detail)
            deliveries.append(partial(_deliver, fetch.result, outcome))
            self._release(fetch.transfer)
        for fetch in sent:
            if fetch.on_send is not None and not fetch.result.called:
                try:
                    fetch.on_send()
                except Exception as error:
                    self._abandon(fetch)
                    fetch.result.errback(error)
        for delivery in deliveries:
            self._pace(delivery)


def _deliver(result: Deferred[Response], outcome: Response | Exception) -> None:
    if result.called:  # it was cancelled
        return
    if isinstance(outcome, Response):
        result.callback(outcome)
    else:
        result.errback(outcome)
