"""Messages between two of crawld's processes, over a Unix socket."""

import json
import socket
from collections.abc import Callable
from typing import Any, Protocol

from twisted.internet.protocol import Factory
from twisted.protocols.basic import Int32StringReceiver

from crawld.util.clock import Reactor


class Receiver(Protocol):
    """A message called NAME is a call of the receiver's method `on_NAME`."""

    def on_closed(self) -> None: ...


class Sender(Protocol):
    """The way to the other side. Messages arrive in order, and are dropped once it is closed."""

    def send(self, name: str, *arguments: Any) -> None: ...

    def close(self) -> None: ...


class Channel(Int32StringReceiver):
    """Frames messages as JSON, or with the two functions that it is given."""

    MAX_LENGTH = 64 * 2**20
    transport: Any

    def __init__(
        self,
        receiver: Receiver,
        encode: Callable[[Any], bytes] = lambda message: json.dumps(message).encode(),
        decode: Callable[[bytes], Any] = json.loads,
    ) -> None:
        self._receiver = receiver
        self._encode, self._decode = encode, decode

    def open(self, reactor: Reactor, end: socket.socket) -> "Channel":
        """Takes over a connected socket."""
        with end:
            end.setblocking(False)
            reactor.adoptStreamConnection(
                end.fileno(), end.family, Factory.forProtocol(lambda: self)
            )
        return self

    def send(self, name: str, *arguments: Any) -> None:
        self.sendString(self._encode([name, *arguments]))  # type: ignore[no-untyped-call]

    def flush(self) -> None:
        """Writes now, for a process that may not get back to its reactor."""
        if self.transport.connected:
            self.transport.doWrite()

    def close(self) -> None:
        self.transport.loseConnection()

    def stringReceived(self, string: bytes) -> None:
        name, *arguments = self._decode(string)
        getattr(self._receiver, f"on_{name}")(*arguments)

    def connectionLost(self, reason: Any = None) -> None:
        self._receiver.on_closed()


class LocalChannel:
    """A channel to a receiver in the same process."""

    def __init__(self, reactor: Reactor, receiver: Receiver) -> None:
        self._reactor = reactor
        self._receiver = receiver
        self._unsent: list[tuple[str, tuple[Any, ...]]] = []
        self._is_closed = False

    def send(self, name: str, *arguments: Any) -> None:
        if not self._is_closed:
            if not self._unsent:
                self._reactor.callLater(0, self._deliver)
            self._unsent.append((name, arguments))

    def close(self) -> None:
        self.send("closed")
        self._is_closed = True

    def _deliver(self) -> None:
        messages, self._unsent = self._unsent, []
        for name, arguments in messages:
            getattr(self._receiver, f"on_{name}")(*arguments)
