"""libcurl's multi-socket interface, driven by a reactor."""

import select
from collections.abc import Callable

import pycurl

from crawld.util.clock import Alarm, Reactor

_INTEREST = {
    pycurl.POLL_IN: select.EPOLLIN,
    pycurl.POLL_OUT: select.EPOLLOUT,
    pycurl.POLL_INOUT: select.EPOLLIN | select.EPOLLOUT,
}
# Anything else is an error or a hang-up, which libcurl finds by trying both ways.
_READINESS = {select.EPOLLIN: pycurl.CSELECT_IN, select.EPOLLOUT: pycurl.CSELECT_OUT}
_BOTH = pycurl.CSELECT_IN | pycurl.CSELECT_OUT

Ended = list[tuple[pycurl.Curl, int, str]]  # each with libcurl's error number (0: none) and text


class Pump:
    """Moves transfers along, and after each step calls `stepped` with those that have ended.

    The sockets are in an epoll of their own, and the reactor watches only that. So one call serves
    every ready socket, and the reactor never handles a hang-up that libcurl needs to see.
    """

    def __init__(self, reactor: Reactor, stepped: Callable[[Ended], None]) -> None:
        self._reactor = reactor
        self._stepped = stepped
        self._selector = select.epoll()
        self._fileno: int = self._selector.fileno()
        self._watched: set[int] = set()
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._watch)
        # Two alarms, because moving a distant timer forward costs a search of the reactor's heap.
        self._soon = Alarm(reactor, self._on_alarm)
        self._later = Alarm(reactor, self._on_alarm)
        self._closed = self._is_held = False
        reactor.addReader(self)

    def add(self, curl: pycurl.Curl) -> None:
        self._multi.add_handle(curl)
        self._soon.set()

    def remove(self, curl: pycurl.Curl) -> None:
        self._multi.remove_handle(curl)

    def keep_connections(self, count: int) -> None:
        """Above this many connections, busy or not, the one idle for longest is closed."""
        self._multi.setopt(pycurl.M_MAXCONNECTS, count)

    def hold(self, is_held: bool) -> None:
        """While held, nothing is read. The kernel then slows the servers down, as their data waits.

        Pausing single transfers would not do: libcurl buffers a paused HTTP/2 stream in memory.
        """
        if is_held == self._is_held or self._closed:
            return
        self._is_held = is_held
        if is_held:
            self._reactor.removeReader(self)
        else:
            self._reactor.addReader(self)
            self._soon.set()

    def close(self) -> None:
        self._closed = True
        self._soon.cancel()
        self._later.cancel()
        self._reactor.removeReader(self)
        self._multi.close()
        self._selector.close()

    def _watch(self, interest: int, fd: int, _multi: object, _data: object) -> None:
        events = _INTEREST.get(interest)
        if fd not in self._watched:
            if events:
                self._selector.register(fd, events)
                self._watched.add(fd)
        elif events:
            self._selector.modify(fd, events)
        else:
            self._watched.remove(fd)
            try:  # noqa: SIM105 (suppress is slow, and this is done for each transfer)
                self._selector.unregister(fd)
            except OSError:
                pass  # closed already

    def _on_alarm(self) -> None:
        if self._is_held:
            return
        self._multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)
        self._end_step()

    def _end_step(self) -> None:
        _, succeeded, failed = self._multi.info_read()
        ended: Ended = [(curl, 0, "") for curl in succeeded] + failed
        for curl, _, _ in ended:
            self._multi.remove_handle(curl)
        # Asking once a step is cheaper than a timer callback, which comes several times a transfer.
        if (milliseconds := self._multi.timeout()) >= 0:
            (self._later if milliseconds else self._soon).set(milliseconds / 1000)
        self._stepped(ended)

    # What the reactor asks of a reader.

    def fileno(self) -> int:
        return self._fileno

    def doRead(self) -> None:
        if self._closed:
            return
        for fd, events in self._selector.poll(0):
            self._multi.socket_action(fd, _READINESS.get(events, _BOTH))
        self._end_step()

    def connectionLost(self, reason: object) -> None:
        """The reactor is stopping. The sockets stay libcurl's until `close`."""

    def logPrefix(self) -> str:
        return "downloader"
