"""Takes requests through the downloader middlewares, and to the network when their host allows."""

from collections.abc import Callable
from typing import Protocol

from twisted.internet.defer import Deferred

from crawld import signals
from crawld.download.decoding import likely_size
from crawld.download.spool import FILE_TARGET, FileTarget, SpooledResponse
from crawld.engine.budget import SMALL_BODY, Share
from crawld.engine.chains import DownloaderChain
from crawld.engine.context import BaseCrawler
from crawld.engine.full_disk import NO_ROOM, FullDisk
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
# Enough of a file for the middlewares to tell whether it is a ban page or a sign-in page instead.
_START_OF_FILE = SMALL_BODY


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
        full_disk: FullDisk,
    ) -> None:
        self._crawler = crawler
        self._reactor = runtime.reactor
        self._politeness = runtime.politeness
        self._leases = runtime.leases
        self._limits = limits
        self._chain = chain
        self._downloader = downloader
        self._full_disk = full_disk
        self._unheld = Condition()
        self._held = False
        self.transfers = 0

    def hold(self, held: bool) -> None:
        """While held, no transfer starts."""
        self._held = held
        self._unheld.notify()

    async def close(self) -> None:
        await self._downloader.close()

    async def fetch_queued(self, request: Request, host: Host, share: Share) -> Request | Response:
        """For a request that the scheduler has reserved a transfer slot for.

        A middleware may have used that slot meanwhile, as for robots.txt. Rather than wait for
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
                response = await self._transfer(request, host, permit, reserved=True)
            finally:
                if permit:
                    permit.end()
            return await self._take_in(response, share)

        try:
            return self._received(await self._chain.run(request, transfer))
        finally:
            if reserved:
                host.release(self._now)

    async def fetch_direct(self, request: Request, share: Share | None) -> Response:
        """For a request from outside the queue, which follows its redirects and retries here.

        `share` is that of the page whose callback is asking, if one is.
        """
        for _ in range(MAX_DIRECT_TRIES):
            if (wait := request.not_before - self._now) > 0:
                await sleep(self._reactor, wait)
            try:
                result = await self._try_direct(request, share)
            except Postpone:
                result = request.replace()
            if isinstance(result, Response):
                if share and (granted := share.for_download(len(result.body))):  # now it is decoded
                    await granted
                return result
            request = result
        raise DownloadError(f"no response after {MAX_DIRECT_TRIES} tries and redirects", "loop")

    async def _try_direct(self, request: Request, share: Share | None) -> Request | Response:
        host = self._politeness.host(host_of(request.url))
        request.attempt.is_direct = True
        if target := request.meta.get(FILE_TARGET):
            target.spool = None  # an earlier try may have left one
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
                        response = await self._transfer(request, host, permit, reserved=False)
                        break
                finally:
                    if permit:
                        permit.end()
            return await self._take_in(response, share)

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

    async def _take_in(self, response: Response, share: Share | None) -> Response:
        """Waits until the budget has room for the body, and brings that into memory.

        The host is free meanwhile, since the pages that hold the memory may need it to go on.
        """
        if not isinstance(response, SpooledResponse):
            if granted := _ask(share, response, likely_size(response.body)):
                await granted
            return response
        spool, target = response.spool, response.meta.get(FILE_TARGET)
        try:
            if target and response.status == 200:
                return await self._leave_on_disk(response, target)
            if granted := _ask(share, response, spool.size):
                await granted
            body = await spool.read()
        except OSError as error:
            if error.errno not in NO_ROOM:
                message = f"the body could not be kept in {self._crawler.directory}"
                raise DownloadError(f"{message}: {error.strerror}", "disk") from None
        else:
            return response.with_body(body)
        await self._full_disk.retry(spool.check_room)
        raise Postpone

    async def _leave_on_disk(self, response: SpooledResponse, target: FileTarget) -> Response:
        spool, stats = response.spool, self._crawler.stats
        received = spool.size
        if codings := response.headers.getlist(b"Content-Encoding"):
            limit = response.meta.get("download_maxsize") or self._crawler.settings.http.max_size
            spool = await spool.decode(b",".join(codings), limit)
            del response.headers[b"Content-Encoding"]
            stats.inc_value("httpcompression/response_count")
            stats.inc_value("httpcompression/response_bytes", spool.size)
        start = await spool.read(_START_OF_FILE)
        target.spool = spool
        stats.inc_value("downloader/response_bytes", received - len(start))  # `start` is added
        return response.with_body(start)

    def _received(self, result: Request | Response) -> Request | Response:
        if isinstance(result, Response):
            self._crawler.signals.send(
                signals.response_received,
                response=result,
                request=result.request,
                spider=self._crawler.spider,
            )
        return result


def _ask(share: Share | None, response: Response, size: int) -> Deferred[None] | None:
    if share is None:
        return None
    if share.is_in_callback:
        return share.for_download(size)
    # An error may be a 429, which must be heeded before the host gets another request.
    return share.for_body(size, is_urgent=response.status >= 400)
