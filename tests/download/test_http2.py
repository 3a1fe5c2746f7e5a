"""HTTP/2 servers that misbehave: nginx, with a relay before it or another server behind it."""

import contextlib
import select
import socket
import socketserver
import threading

import pytest
from twisted.internet.defer import gatherResults

from crawld.exceptions import DownloadError
from crawld.util.clock import sleep
from tests.download.wire import downloader, fetch_all, local
from tests.support.nginx import nginx
from tests.support.reactor import react
from tests.support.site import page
from tests.support.system import wait_until


class Relay(socketserver.ThreadingTCPServer):
    """Passes bytes to and from a port. Like a firewall, it can forget its open connections."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"https://127.0.0.1:{self.server_address[1]}"
        self.opened = self.closed = self._forgotten = 0
        self._port = port
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def forget(self):
        self._forgotten = self.opened

    def finish_request(self, client, address):
        number = self.opened = self.opened + 1
        server = socket.create_connection(("127.0.0.1", self._port))
        with server, contextlib.suppress(OSError):
            while data := (source := select.select([client, server], [], [])[0][0]).recv(65536):
                if number > self._forgotten:
                    (server if source is client else client).sendall(data)
        self.closed += 1

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


def test_a_connection_that_goes_silent_is_not_used_again(tmp_path):
    async def main(reactor):
        client = downloader(reactor, ca_file=str(server.ca_file))

        def outcome(timeout):
            fetched = client.fetch(local(relay.url, meta={"download_timeout": timeout}))
            return fetched.addCallbacks(lambda ok: ok.protocol, lambda failed: failed.value.code)

        assert await outcome(30) == "HTTP/2"
        for connections in (2, 3):
            relay.forget()
            still_waiting = outcome(1)
            assert await gatherResults([outcome(0.2), outcome(0.2)]) == ["timeout"] * 2
            assert await outcome(30) == "HTTP/2"
            assert await still_waiting == "timeout"
            assert (await outcome(30), relay.opened) == ("HTTP/2", connections)
        await client.close()
        wait_until(lambda: relay.closed == relay.opened)

    with nginx(tmp_path, True, "return 204;") as server, Relay(server.port) as relay:
        react(main)


def test_a_timeout_spares_the_other_transfers_on_its_connection(tmp_path, serve):
    answer = threading.Event()
    site = serve({"/": "", "*": lambda hit: answer.wait(30) and "late"})

    async def main(reactor):
        client = downloader(reactor, ca_file=str(server.ca_file))
        await client.fetch(local(server.url))
        patient = client.fetch(local(f"{server.url}/patient"))
        with pytest.raises(DownloadError, match="timed out"):
            await client.fetch(local(f"{server.url}/hasty", meta={"download_timeout": 0.2}))
        await sleep(reactor, 0.05)
        answer.set()
        assert (await patient).body == b"late"
        await client.close()

    with nginx(tmp_path, True, f"location / {{ proxy_pass {site.url}; }}") as server:
        react(main)


@pytest.mark.parametrize("header", ["Upgrade", "Keep-Alive"])
def test_a_reply_that_http2_forbids_is_fetched_over_http1(tmp_path, serve, project, header):
    site = serve({"*": lambda hit: page(hit.path, "/next")})
    directives = f"location / {{ proxy_pass {site.url}; add_header {header} h2; }}"
    with nginx(tmp_path, True, directives) as server:
        run = project.run(f"""
            start = "{server.url}/"
            pages.page = {{ follow = "a", fields.title = "h1" }}
            [http]
            delay = 0
            retries = 0
            ca_file = "{server.ca_file}"
        """)
    assert run.values("title") == ["/", "/next"], run.output
    assert [hit.path for hit in site.hits] == ["/robots.txt", "/robots.txt", "/", "/next"]


def test_only_that_server_loses_http2_and_a_post_is_not_repeated_for_free(tmp_path):
    directives = "add_header Upgrade h2c; location / { return 204; }"
    with (
        nginx(tmp_path, True, directives) as faulty,
        nginx(tmp_path, True, "location / { return 204; } location /no { return 444; }") as sound,
    ):
        post = local(faulty.url, method="POST")
        first, second, _, other = fetch_all(
            post, faulty.url, f"{sound.url}/no", sound.url, verify=False
        )
    assert (type(first), first.retryable) == (DownloadError, True)
    assert (second.protocol, other.protocol) == ("HTTP/1.1", "HTTP/2")
