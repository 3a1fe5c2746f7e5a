"""Requests in, responses out: one transfer each, with no redirects, retries or decoding."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import call
from pathlib import Path

import pycurl
from twisted.internet.defer import Deferred, fail
from twisted.python.failure import Failure

from crawld.config import Job
from crawld.download.errors import CuredError
from crawld.download.pump import Ended, Pump
from crawld.download.resolver import Addresses, Resolver
from crawld.download.spool import Spooler
from crawld.download.tls import trust_options
from crawld.download.transfer import CONNECT_TIMEOUT, Transfer
from crawld.download.workarounds import Options, Workarounds, new_pool
from crawld.exceptions import DownloadError
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.urls import host_of, origin_of
from crawld.util.clock import Reactor

# Kept alive beyond the most transfers that have run at once; or twice `concurrency`, if more.
SPARE_CONNECTIONS = 128

_SAFE_METHODS = ("GET", "HEAD")


@dataclass(slots=True)
class _Fetch:
    """A request in flight."""

    transfer: Transfer
    special: Options  # libcurl options for this request only
    result: Deferred[Response]
    on_send: Callable[[], object] | None
    lookup: Deferred[Addresses] | None = None  # while it waits for one


class Downloader:
    """A job's connections. The engine, not this class, limits the transfers at once.

    Each result is delivered by a function that is passed to `schedule`, which may call it later.
    With a `directory`, a large body is written there and comes as a SpooledResponse.
    """

    def __init__(
        self,
        reactor: Reactor,
        job: Job,
        schedule: Callable[[Callable[[], None]], None] = call,
        directory: Path | None = None,
    ) -> None:
        self._reactor = reactor
        self._schedule = schedule
        self._http = job.http
        self._pump: Pump | None = None  # it holds descriptors, so it waits for the first request
        self._resolver = Resolver(reactor)
        self._spooler = Spooler(reactor, directory, self._hold) if directory else None
        self._options: Options = {}
        self._workarounds = Workarounds()
        self._most_at_once = 0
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
        is_usual = self._workarounds.is_empty and request.method == "GET"
        special = {} if is_usual else self._special_options(request)
        transfer = self._take_transfer(pump, special)
        try:
            transfer.prepare(request, request.meta.get("download_maxsize") or self._http.max_size)
            timeout = float(request.meta.get("download_timeout") or self._http.timeout)
        except Exception as error:
            self._release(transfer, special)
            return fail(error)
        fetch = _Fetch(transfer, special, Deferred(lambda _: self._abandon(fetch)), on_send)
        self._active[transfer.curl] = fetch
        host = host_of(request.url)
        addresses = () if request.attempt.proxy else self._resolver.known(host)
        if addresses is None:
            self._start_after_lookup(pump, fetch, host, timeout)
        else:
            transfer.set_target(addresses, timeout)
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
        self._workarounds = Workarounds()  # the old one holds pools of connections
        if self._pump is not None:
            self._pump.close()
            self._pump = None
        if self._spooler:
            self._spooler.close()

    def _hold(self, is_held: bool) -> None:
        if self._pump is not None:
            self._pump.hold(is_held)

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
            **trust_options(self._http),
        }
        self._pump = Pump(self._reactor, self._on_step)
        return self._pump

    def _special_options(self, request: Request) -> Options:
        options = self._workarounds.options_for(origin_of(request.url))
        meta = request.meta
        is_retried = not meta.get("dont_retry") and meta.get("max_retry_times", self._http.retries)
        if not (is_retried or request.method in _SAFE_METHODS):
            # libcurl sends a request again by itself if a reused connection closes unanswered.
            options[pycurl.SHARE] = new_pool()
        return options

    def _take_transfer(self, pump: Pump, special: Options) -> Transfer:
        if self._idle and not special:
            return self._idle.pop()
        self._most_at_once = max(self._most_at_once, len(self._active) + 1)
        spare = max(SPARE_CONNECTIONS, 2 * self._http.concurrency)
        pump.keep_connections(self._most_at_once + spare)
        return Transfer(self._options | special, self._just_sent.append, self._spooler)

    def _release(self, transfer: Transfer, special: Options) -> None:
        transfer.clear()
        if special:  # not every option can be unset, so the handle serves this request alone
            transfer.curl.close()
            special.clear()  # it may hold the last reference to a pool of connections
        else:
            self._idle.append(transfer)

    def _learn(self, fetch: _Fetch, error: DownloadError, number: int, detail: str) -> Exception:
        """Adapts to the server that a transfer failed with, and returns the error to report."""
        transfer, request = fetch.transfer, fetch.transfer.request
        origin = origin_of(request.url)
        if error.code == "timeout" and transfer.may_be_http2:
            self._workarounds.retire_connections(origin, fetch.special)
        is_cured = self._workarounds.learn(origin, fetch.special, number, detail)
        if is_cured and (request.method in _SAFE_METHODS or not transfer.was_sent):
            return CuredError(str(error), error.code, retryable=True)
        return error

    def _start_after_lookup(self, pump: Pump, fetch: _Fetch, host: str, timeout: float) -> None:
        deadline = self._reactor.seconds() + timeout

        def start(addresses: Addresses) -> None:
            fetch.lookup = None
            fetch.transfer.set_target(addresses, deadline - self._reactor.seconds())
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
        self._release(fetch.transfer, fetch.special)

    def _on_step(self, ended: Ended) -> None:
        # Update all state before running any callback, since one may fetch, cancel or close.
        sent = [self._active[transfer.curl] for transfer in self._just_sent]
        self._just_sent.clear()
        deliveries = []
        for curl, error_number, detail in ended:
            fetch = self._active.pop(curl)
            outcome = fetch.transfer.outcome(error_number, detail)
            if error_number and isinstance(outcome, DownloadError):
                outcome = self._learn(fetch, outcome, error_number, detail)
            deliveries.append(partial(_deliver, fetch.result, outcome))
            self._release(fetch.transfer, fetch.special)
        for fetch in sent:
            if fetch.on_send is not None and not fetch.result.called:
                try:
                    fetch.on_send()
                except Exception as error:
                    self._abandon(fetch)
                    fetch.result.errback(error)
        for delivery in deliveries:
            self._schedule(delivery)


def _deliver(result: Deferred[Response], outcome: Response | Exception) -> None:
    if result.called:  # it was cancelled
        return
    if isinstance(outcome, Response):
        result.callback(outcome)
    else:
        result.errback(outcome)
