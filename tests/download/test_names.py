import socket
import threading

import pytest
from twisted.internet.defer import CancelledError, gatherResults

from crawld.download import resolver
from crawld.download.outgoing import name_entry
from crawld.exceptions import DownloadError
from crawld.http.request import Request
from tests.download.wire import OK, downloader, fetch, fetch_all, local
from tests.support.reactor import react


class NameServer:
    """Stands in for the system's resolver. Names that begin with "dead" wait for `revived`."""

    def __init__(self):
        self.asked = []
        self.addresses = ["127.0.0.1"]
        self.revived = threading.Event()

    def __call__(self, host, port, type):
        self.asked.append(host.decode())
        if host.startswith(b"dead"):
            self.revived.wait()
        if not self.addresses:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, type, 0, "", (address, 0)) for address in self.addresses]


@pytest.fixture
def names(monkeypatch):
    server = NameServer()
    monkeypatch.setattr(socket, "getaddrinfo", server)
    yield server
    server.revived.set()


@pytest.mark.parametrize("host", ["a_b.test", "dotted.test."])
def test_a_name_is_looked_up_once_for_all_its_requests_and_ports(names, wire, host):
    urls = [f"http://{host}:{wire(OK).port}/" for _ in range(2)]

    async def main(reactor):
        client = downloader(reactor)
        responses = await gatherResults([client.fetch(local(url)) for url in urls])
        responses.append(await client.fetch(local(urls[0])))
        await client.close()
        return [response.body for response in responses]

    assert react(main) == [b"ok"] * 3
    assert names.asked == [host]


def test_an_entry_has_the_schemes_port_and_every_address():
    assert name_entry("https://u:p@a.test/", ["::1", "127.0.0.1"]) == "+a.test:443:[::1],127.0.0.1"
    assert name_entry("http://a.test/", ["127.0.0.1"]) == "+a.test:80:127.0.0.1"


def test_an_old_answer_is_not_used(names, wire, monkeypatch):
    def move(peer):
        names.addresses = []
        peer.sendall(OK)

    monkeypatch.setattr(resolver, "KEPT_SECONDS", 0)
    found, gone = fetch_all(*[f"http://shop.test:{wire(move).port}/"] * 2)
    assert (found.body, gone.code, gone.retryable) == (b"ok", "dns", True)
    assert "shop.test was not found" in str(gone)


def test_a_name_that_leads_to_a_private_address_is_refused(names, wire):
    server = wire(OK)
    assert fetch(Request(f"http://shop.test:{server.port}/")).code == "private_address"
    assert server.connections == 0


def test_a_proxy_is_left_to_look_names_up(names, wire):
    assert fetch(local("http://shop.test/", wire(OK).url)).body == b"ok"
    assert names.asked == []


def test_dead_name_servers_hold_up_neither_other_hosts_nor_closing(names, wire):
    port = wire(OK).port

    async def main(reactor):
        client = downloader(reactor)
        stuck = [client.fetch(local(f"http://dead{number}.test:{port}/")) for number in range(100)]
        with pytest.raises(DownloadError, match=r"timed out .* dead0\.test"):
            await client.fetch(local(f"http://dead0.test:{port}/", meta={"download_timeout": 0.05}))
        assert (await client.fetch(local(f"http://live.test:{port}/"))).body == b"ok"
        await client.close()
        for each in stuck:
            with pytest.raises(CancelledError):
                await each

    react(main)


def test_lookups_beyond_the_limit_wait_and_are_dropped_if_cancelled(names, wire, monkeypatch):
    monkeypatch.setattr(resolver, "MAX_LOOKUPS", 1)
    port = wire(OK).port

    async def main(reactor):
        client = downloader(reactor)
        hosts = ("dead.test", "cancelled.test", "last.test")
        first, cancelled, last = (client.fetch(local(f"http://{host}:{port}/")) for host in hosts)
        cancelled.addErrback(lambda failure: failure.trap(CancelledError)).cancel()
        names.revived.set()
        await gatherResults([first, last])
        await client.close()

    react(main)
    assert names.asked == ["dead.test", "last.test"]
