"""Servers that send exactly the bytes they are given, and a downloader to point at them."""

import contextlib
import socket
import socketserver
import threading
from pathlib import Path

from crawld.config import job_from_dict
from crawld.download.downloader import Downloader
from crawld.exceptions import DownloadError, IgnoreRequest
from crawld.http.request import Request
from tests.support.reactor import react

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


class Wire(socketserver.ThreadingTCPServer):
    """Answers each request with `reply`: bytes, or a function that is given the socket.

    It then closes the connection, unless `keep_open`.
    """

    daemon_threads = True

    def __init__(self, reply, keep_open=False, host="127.0.0.1", tls=None):
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, 0), None)
        self.reply, self.keep_open, self.tls = reply, keep_open, tls
        self.port = self.server_address[1]
        name = f"[{host}]" if ":" in host else host
        self.url = f"{'https' if tls else 'http'}://{name}:{self.port}"
        self.requests = []
        self.connections = 0
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def finish_request(self, peer, address):
        self.connections += 1
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            if self.tls:
                peer = stack.enter_context(self.tls.wrap_socket(peer, server_side=True))
            lines = stack.enter_context(peer.makefile("rb"))
            while head := _read_head(lines):
                self.requests.append(head)
                self.reply(peer) if callable(self.reply) else peer.sendall(self.reply)
                if not self.keep_open:
                    break

    def close(self):
        self.shutdown()
        self.server_close()


def _read_head(lines):
    head = []
    while line := lines.readline().removesuffix(b"\r\n"):
        head.append(line)
    return head


def downloader(reactor, **http):
    data = {"start": "http://127.0.0.1/", "http": http}
    return Downloader(reactor, job_from_dict(data, "test", Path.cwd()))


def local(url, proxy=None, **arguments):
    """A request that may go to loopback."""
    request = Request(url, **arguments)
    request.attempt.allow_private = True
    request.attempt.proxy = proxy
    return request


def fetch_all(*requests, **http):
    """The response or the refusal of each request in turn, on one downloader."""

    async def main(reactor):
        client = downloader(reactor, **http)
        outcomes = []
        for request in requests:
            try:
                ready = local(request) if isinstance(request, str) else request
                outcomes.append(await client.fetch(ready))
            except (DownloadError, IgnoreRequest) as error:
                outcomes.append(error)
        await client.close()
        return outcomes

    return react(main)


def fetch(request, **http):
    return fetch_all(request, **http)[0]
