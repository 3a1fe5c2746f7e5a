"""libcurl's multi-socket interface, driven by a reactor."""

import selectors
from collections.abc import Callable
from typing import Any

import pycurl

from crawld.clock import Alarm, Reactor

_READ, _WRITE = selectors.EVENT_READ, selectors.EVENT_WRITE
_INTEREST = {pycurl.POLL_IN: _READ, pycurl.POLL_OUT: _WRITE, pycurl.POLL_INOUT: _READ | _WRITE}
_READINESS = {
    _READ: pycurl.CSELECT_IN,
    _WRITE: pycurl.CSELECT_OUT,
    _READ | _WRITE: pycurl.CSELECT_IN | pycurl.CSELECT_OUT,
}

Ended = list[tuple[pycurl.Curl, int, str]]  # each with libcurl's error number (0: none) and text


class Pump:
    """Moves transfers along, and after each step calls `stepped` with those that have ended.

    The sockets sit in a selector of their own, and the reactor watches only that. So all that are
    ready are served in one call, and no reactor takes a hang-up for its own business.
    """

    def __init__(self, reactor: Reactor, stepped: Callable[[Ended], None]) -> None:
        self._reactor = reactor
        self._stepped = stepped
        self._selector: Any = selectors.DefaultSelector()
        self._fileno: int = self._selector.fileno()
        self._watched: set[int] = set()
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._watch)
        # Two alarms, because moving a distant timer forward costs a search of the reactor's heap.
        self._soon = Alarm(reactor, self._on_alarm)
        self._later = Alarm(reactor, self._on_alarm)
        self._closed = False
        reactor.addReader(self)

    def add(self, curl: pycurl.Curl) -> None:
        self._multi.add_handle(curl)
        self._soon.set()

    def remove(self, curl: pycurl.Curl) -> None:
        self._multi.remove_handle(curl)

    def keep_connections(self, count: int) -> None:
        """Above this many connections, busy or not, the one idle for longest is closed."""
        self._multi.setopt(pycurl.M_MAXCONNECTS, count)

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
            self._selector.unregister(fd)

    def _on_alarm(self) -> None:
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
        for key, events in self._selector.select(0):
            self._multi.socket_action(key.fd, _READINESS[events])
        self._end_step()

    def connectionLost(self, reason: object) -> None:
        """The reactor is stopping. The sockets stay libcurl's until `close`."""

    def logPrefix(self) -> str:
        return "downloader"
