"""Takes requests through the downloader middlewares, and onto the network in their turn."""

from collections.abc import Callable
from typing import Protocol

from twisted.internet.defer import Deferred

from crawld import signals
from crawld.engine.chains import DownloaderChain
from crawld.engine.context import BaseCrawler
from crawld.engine.runtime import Runtime
from crawld.exceptions import DownloadError, Postpone
from crawld.hosts.leases import Permit
from crawld.hosts.state import Claim, Host, Limits
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.urls import host_of
from crawld.util.clock import sleep
from crawld.util.waiting import Condition

# Of one direct download: its redirects and retries together, whatever the middlewares would allow.
MAX_DIRECT_TRIES = 100


class Downloader(Protocol):
    """Makes one transfer for each request; see `download.downloader`."""

    def fetch(
        self, request: Request, on_send: Callable[[], None] | None = None
    ) -> Deferred[Response]: ...

    async def close(self) -> None: ...


class Fetcher:
    """Gets a response for a request, through the middlewares and within its host's limits."""

    def __init__(
        self,
        crawler: BaseCrawler,
        runtime: Runtime,
        limits: Limits,
        chain: DownloaderChain,
        downloader: Downloader,
    ) -> None:
        self._crawler = crawler
        self._reactor = runtime.reactor
        self._politeness = runtime.politeness
        self._leases = runtime.leases
        self._limits = limits
        self._chain = chain
        self._downloader = downloader
        self._unheld = Condition()
        self._held = False
        self.transfers = 0

    def hold(self, held: bool) -> None:
        """While held, no transfer starts."""
        self._held = held
        self._unheld.notify()

    async def close(self) -> None:
        await self._downloader.close()

    async def fetch_queued(self, request: Request, host: Host) -> Request | Response:
        """For a request whose host has reserved it a turn.

        A middleware may have used that turn meanwhile, as for robots.txt. Rather than wait for
        another, this raises Postpone.
        """
        reserved = True

        async def transfer(request: Request) -> Response:
            nonlocal reserved
            if self._held or host.wait_to_start(self._now):
                raise Postpone
            permit = self._leases.request(host, is_direct=False) if self._leases else None
            try:
                if permit and not permit.is_granted and not await self._wait_for(permit, host):
                    raise Postpone
                reserved = False
                return await self._transfer(request, host, permit, reserved=True)
            finally:
                if permit:
                    permit.end()

        try:
            return self._received(await self._chain.run(request, transfer))
        finally:
            if reserved:
                host.release(self._now)

    async def fetch_direct(self, request: Request) -> Response:
        """For a request from outside the queue, which follows its redirects and retries here."""
        for _ in range(MAX_DIRECT_TRIES):
            if (wait := request.not_before - self._now) > 0:
                await sleep(self._reactor, wait)
            try:
                result = await self._try_direct(request)
            except Postpone:
                result = request.replace()
            if isinstance(result, Response):
                return result
            request = result
        raise DownloadError(f"no response after {MAX_DIRECT_TRIES} tries and redirects", "loop")

    async def _try_direct(self, request: Request) -> Request | Response:
        host = self._politeness.host(host_of(request.url))
        request.attempt.is_direct = True
        woken = Condition()
        # The wake-up is put off, since the host is in the middle of a change when it calls this.
        claim = Claim(self._limits, lambda: self._reactor.callLater(0, woken.notify))

        async def transfer(request: Request) -> Response:
            while True:
                while self._held:
                    await self._unheld.wait()
                while not self._held and (wait := host.wait_for_direct(claim, self._now)):
                    await woken.wait_at_most(self._reactor, wait)
                host.leave_direct_line(claim)
                permit = self._leases.request(host, is_direct=True) if self._leases else None
                try:
                    if not self._held and (not permit or await self._wait_for(permit, host)):
                        return await self._transfer(request, host, permit, reserved=False)
                finally:
                    if permit:
                        permit.end()

        host.join(claim)
        try:
            return self._received(await self._chain.run(request, transfer))
        finally:
            host.leave(claim)

    @property
    def _now(self) -> float:
        now: float = self._reactor.seconds()
        return now

    async def _wait_for(self, permit: Permit, host: Host) -> bool:
        """Whether the transfer may start, once the other processes have had their say."""
        await permit.wait()
        return permit.is_granted and not self._held and not host.wait_to_start(self._now)

    async def _transfer(
        self, request: Request, host: Host, permit: Permit | None, *, reserved: bool
    ) -> Response:
        crawler = self._crawler
        sent = False

        def on_send() -> None:
            nonlocal sent
            if not sent:
                sent = True
                host.sent(self._now)
                if permit:
                    permit.sent()

        request.attempt.may_send = permit.may_send if permit else None
        host.start(self._now, reserved=reserved)
        self.transfers += 1
        try:
            crawler.signals.send(
                signals.request_reached_downloader, request=request, spider=crawler.spider
            )
            # It answers in a time slice, and the host is held until then. Otherwise another
            # request could slip out before a 429 is heeded.
            return await self._downloader.fetch(request, on_send)
        finally:
            self.transfers -= 1
            host.end(self._now, sent=sent)
            crawler.signals.send(
                signals.request_left_downloader, request=request, spider=crawler.spider
            )

    def _received(self, result: Request | Response) -> Request | Response:
        if isinstance(result, Response):
            self._crawler.signals.send(
                signals.response_received,
                response=result,
                request=result.request,
                spider=self._crawler.spider,
            )
        return result
