"""A web server for many loopback addresses, which notes when each request arrived."""

import heapq
import itertools
import selectors
import socket
import struct
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from crawld.util.process import end_start_up, prepare_process
from tests.support.system import free_port

_SO_TIMESTAMPNS = 35

# From a host and path to seconds to wait and a body; None never answers.
Answer = Callable[[str, str], tuple[float, bytes] | None]


def addresses(count: int) -> list[str]:
    return [f"127.1.{number // 250}.{number % 250 + 1}" for number in range(count)]


class Farm:
    def __init__(self, hosts: list[str], answer: Answer) -> None:
        self.port = free_port()
        self.arrivals: dict[str, list[float]] = defaultdict(list)
        self.running = True
        self._answer = answer
        self._selector = selectors.DefaultSelector()
        self._replies: list[tuple[float, int, socket.socket, bytes]] = []
        self._order = itertools.count()
        for host in hosts:
            listener = socket.create_server((host, self.port))
            # The kernel's time, so that a busy moment here does not bring two requests closer.
            listener.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
            self._selector.register(listener, selectors.EVENT_READ)

    def serve(self) -> None:
        while self.running:
            wait = self._replies[0][0] - time.time() if self._replies else 0.05
            for key, _ in self._selector.select(max(0, wait)):
                assert isinstance(key.fileobj, socket.socket)
                if key.data:
                    self._read(key.fileobj, key.data)
                else:
                    connection = key.fileobj.accept()[0]
                    host = connection.getsockname()[0]
                    self._selector.register(connection, selectors.EVENT_READ, host)
            while self._replies and self._replies[0][0] <= time.time():
                *_, connection, body = heapq.heappop(self._replies)
                head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n"
                with suppress(OSError):
                    connection.sendall(head % len(body) + body)
        for key in list(self._selector.get_map().values()):
            assert isinstance(key.fileobj, socket.socket)
            key.fileobj.close()

    def _read(self, connection: socket.socket, host: str) -> None:
        request = b""
        with suppress(OSError):
            request, stamps, *_ = connection.recvmsg(65536, 64)
        if not request:
            self._selector.unregister(connection)
            connection.close()
            return
        seconds, nanoseconds = struct.unpack("ll", stamps[0][2])
        self.arrivals[host].append(seconds + nanoseconds / 1e9)
        if reply := self._answer(host, request.split()[1].decode()):
            due = self.arrivals[host][-1] + reply[0]
            heapq.heappush(self._replies, (due, next(self._order), connection, reply[1]))


@contextmanager
def farm(hosts: list[str], answer: Answer) -> Iterator[Farm]:
    prepare_process()  # for its descriptors
    end_start_up()
    server = Farm(hosts, answer)
    thread = threading.Thread(target=server.serve)
    thread.start()
    try:
        yield server
    finally:
        server.running = False
        thread.join()
