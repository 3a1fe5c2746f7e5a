"""HTTP within bounds: few connections, each with one request, no body and a deadline."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from twisted.internet.defer import Deferred, DeferredList
from twisted.internet.protocol import Factory
from twisted.web import http

from crawld.util.clock import Reactor

log = logging.getLogger("crawld.web")

MAX_CONNECTIONS = 64
CONNECTION_SECONDS = 20

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "Connection": "close",
}


@dataclass(frozen=True)
class Question:
    """A request, as far as it is read."""

    method: str
    hosts: list[str]  # every Host header
    target: str
    headers: Mapping[str, str]  # by their names in lower case


@dataclass(frozen=True)
class Answer:
    """A response. Every one also gets the headers that confine the page."""

    body: bytes
    content_type: str
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


def plain(status: int, text: str, headers: Mapping[str, str] = {}) -> Answer:
    body = f"{text}\n".encode(errors="replace")
    return Answer(body, "text/plain; charset=utf-8", status, headers)


class Connections(Factory):
    """The open connections, each of which gets one answer."""

    noisy = False

    def __init__(self, reactor: Reactor, answer: Callable[[Question], Awaitable[Answer]]) -> None:
        self.reactor = reactor
        self.answer = answer
        self.channels: dict[_Channel, None] = {}  # oldest first

    def buildProtocol(self, addr: Any) -> _Channel:
        # The oldest gives way, so that idle connections cannot shut out /healthz.
        if len(self.channels) >= MAX_CONNECTIONS:
            next(iter(self.channels)).hang_up()
        return _Channel(self)

    async def hang_up(self) -> None:
        await DeferredList([channel.hang_up() for channel in list(self.channels)])


class _Request(http.Request):
    """Turns Twisted's request into a Question, and writes the Answer."""

    channel: Any

    def process(self) -> None:
        Deferred.fromCoroutine(self._respond(self.channel))

    async def _respond(self, channel: _Channel) -> None:
        request: Any = self
        hosts = [host.decode("latin-1") for host in self.requestHeaders.getRawHeaders(b"host", [])]
        headers = {
            name.decode("latin-1").lower(): values[-1].decode("latin-1")
            for name, values in request.requestHeaders.getAllRawHeaders()
        }
        question = Question(
            self.method.decode("latin-1"), hosts, self.uri.decode("latin-1"), headers
        )
        try:
            answer = await channel.owner.answer(question)
        except Exception:
            log.exception("the status page could not answer %.200r", question.target)
            answer = plain(500, "Something went wrong; the daemon's log says what.")
        if channel in channel.owner.channels:
            request.setResponseCode(answer.status)
            own = {"Content-Type": answer.content_type, "Content-Length": str(len(answer.body))}
            for name, value in {**_HEADERS, **own, **answer.headers}.items():
                request.setHeader(name, value)
            request.write(answer.body)
            request.finish()


class _Channel(http.HTTPChannel):
    """One connection, which is ended at its deadline."""

    requestFactory = _Request
    transport: Any

    def __init__(self, owner: Connections) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.owner = owner
        self._gone: Deferred[None] = Deferred()

    def connectionMade(self) -> None:
        super().connectionMade()  # type: ignore[no-untyped-call]
        self.owner.channels[self] = None
        self._deadline = self.owner.reactor.callLater(CONNECTION_SECONDS, self.hang_up)

    def allHeadersReceived(self) -> None:
        self.length, self.persistent = 0, False  # so that a body is never waited for or kept
        self.requests[-1].gotLength(0)

    def hang_up(self) -> Deferred[None]:
        self.owner.channels.pop(self, None)
        self.transport.abortConnection()
        return self._gone

    def connectionLost(self, reason: Any = None) -> None:
        super().connectionLost(reason)  # type: ignore[no-untyped-call]
        if self._deadline.active():
            self._deadline.cancel()
        self.owner.channels.pop(self, None)
        self._gone.callback(None)
