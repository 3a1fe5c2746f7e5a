import asyncio
import gc
import resource
import socket
from pathlib import Path

import pytest
from twisted.internet.asyncioreactor import AsyncioSelectorReactor
from twisted.internet.defer import CancelledError, Deferred, gatherResults
from twisted.internet.epollreactor import EPollReactor

from crawld.download import transfer
from crawld.download.downloader import SPARE_CONNECTIONS
from crawld.exceptions import DownloadError
from tests.download.wire import OK, downloader, fetch, fetch_all, local
from tests.support.nginx import nginx
from tests.support.reactor import react


def open_descriptors():
    return len(list(Path("/proc/self/fd").iterdir()))


def test_a_connection_is_kept_alive(wire):
    server = wire(OK, keep_open=True)
    fetch_all(*[server.url] * 3)
    assert (len(server.requests), server.connections) == (3, 1)


def test_a_kept_connection_that_proves_dead_is_replaced(wire):
    def reply(peer):
        peer.shutdown(socket.SHUT_RDWR) if len(server.requests) == 2 else peer.sendall(OK)

    server = wire(reply, keep_open=True)
    assert [response.body for response in fetch_all(server.url, server.url)] == [b"ok", b"ok"]
    assert server.connections == 2


def test_connecting_has_a_shorter_timeout(monkeypatch):
    monkeypatch.setattr(transfer, "CONNECT_TIMEOUT", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as mute:  # it never answers the TLS greeting
        error = fetch(f"https://127.0.0.1:{mute.getsockname()[1]}/", timeout=3600)
    assert error.code == "timeout"


@pytest.mark.parametrize("kind", ["epoll", "asyncio"])
def test_it_works_on_other_reactors(wire, kind):
    loop = asyncio.new_event_loop()
    reactor = EPollReactor() if kind == "epoll" else AsyncioSelectorReactor(loop)
    url, bodies = wire(OK).url, []

    async def main():
        client = downloader(reactor)
        for _ in range(2):
            bodies.append((await client.fetch(local(url))).body)
        await client.close()

    reactor.callLater(0, lambda: Deferred.fromCoroutine(main()).addBoth(lambda _: reactor.stop()))
    reactor.run(installSignalHandlers=False)
    loop.close()
    assert bodies == [b"ok", b"ok"]


def test_a_transfer_can_be_cancelled_as_it_is_sent_and_closing_cancels_the_rest(wire):
    silent, prompt = wire(b"", keep_open=True), wire(OK)

    async def main(reactor):
        client = downloader(reactor)
        left = client.fetch(local(silent.url))
        cancelled = client.fetch(local(silent.url), on_send=lambda: cancelled.cancel())
        with pytest.raises(CancelledError):
            await cancelled
        sent = []
        response = await client.fetch(local(prompt.url), on_send=lambda: sent.append("sent"))
        assert (response.body, sent) == (b"ok", ["sent"])
        await client.close()
        with pytest.raises(CancelledError):
            await left
        with pytest.raises(DownloadError, match="closed"):
            await client.fetch(local(prompt.url))

    react(main)


def test_an_on_send_that_raises_fails_its_own_transfer_only(wire):
    url = wire(OK).url

    async def main(reactor):
        client = downloader(reactor)
        faulty, sound = client.fetch(local(url), lambda: 1 / 0), client.fetch(local(url))
        with pytest.raises(ZeroDivisionError):
            await faulty
        assert (await sound).body == b"ok"
        await client.close()

    react(main)


def test_many_transfers_over_many_hosts_keep_few_connections_and_leave_none(tmp_path):
    at_once, hosts = 1000, 2000
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))

    async def main(reactor):
        gc.collect()
        before = open_descriptors()
        client = downloader(reactor)
        for first in range(0, hosts, at_once):
            names = [f"host{number}.localhost" for number in range(first, first + at_once)]
            fetches = [client.fetch(local(f"http://{name}:{server.port}/")) for name in names]
            assert [response.text for response in await gatherResults(fetches)] == names
        assert open_descriptors() - before <= at_once + SPARE_CONNECTIONS + 10
        await client.close()
        assert open_descriptors() <= before
        assert len(reactor.getDelayedCalls()) == 1  # the timeout of this test

    with nginx(tmp_path, directives="return 200 $host;") as server:
        react(main)
