"""The control socket: one line of JSON in, one out."""

import json
import logging
from contextlib import ExitStack, suppress
from typing import Any

from twisted.internet.defer import Deferred, DeferredList
from twisted.internet.error import CannotListenError
from twisted.internet.protocol import Factory
from twisted.protocols.basic import LineReceiver

from crawld.daemon.client import (
    ANSWER_SECONDS,
    HOSTS_REQUEST,
    MAX_REQUEST_BYTES,
    PROTOCOL_VERSION,
    SOCKET_NAME,
    socket_address,
)
from crawld.daemon.commands import Commands
from crawld.daemon.context import Context
from crawld.daemon.group_access import GroupAccess
from crawld.exceptions import ConfigError, CrawldError, describe
from crawld.hosts.broker import HostBroker
from crawld.masking import mask_known
from crawld.util.channel import Channel, Receiver
from crawld.util.user_code import settle

log = logging.getLogger("crawld.control")

MAX_CONNECTIONS = 128


class ControlSocket:
    """Answers `crawld status` and the other commands, and lets `crawld run` reach the broker."""

    def __init__(self, context: Context, commands: Commands, broker: HostBroker) -> None:
        self.reactor = context.reactor
        self.broker = broker
        self.connections: set[_Connection] = set()
        self._context = context
        self._state_dir = context.state_dir
        self._access = GroupAccess(context.state_dir / SOCKET_NAME)
        self._commands = commands
        self._address = ExitStack()
        self._port: Any = None

    def listen(self) -> None:
        """Only for the holder of the state directory's lock: it replaces any socket it finds."""
        path = self._state_dir / SOCKET_NAME
        path.unlink(missing_ok=True)
        address = self._address.enter_context(socket_address(self._state_dir))
        factory = Factory.forProtocol(lambda: _Connection(self))
        try:
            self._port = self.reactor.listenUNIX(address, factory, MAX_CONNECTIONS, mode=0o600)
        except CannotListenError as error:
            raise CrawldError(f"cannot listen on {path}: {error.socketError}") from None
        self._access.grant(self._context.settings.control.group)

    def follow(self) -> None:
        """Takes up the settings in force."""
        if self._port is not None:
            try:
                self._access.grant(self._context.settings.control.group)
            except CrawldError as error:
                log.error("%s", error)

    async def stop_listening(self, *, is_ours: bool = True) -> None:
        port, self._port = self._port, None
        if is_ours:
            self._access.close_directories()
        if port is not None and not is_ours:
            # stopListening would remove the socket's file, which may be another daemon's by now.
            port.stopReading()
            port.socket.close()
            port = None
        with self._address, suppress(FileNotFoundError):  # someone may have deleted the socket
            if port is not None:
                await settle(port.stopListening())

    async def hang_up(self) -> None:
        """Gives the answers on their way a moment to get out."""
        gone = DeferredList([connection.gone for connection in self.connections])
        timer = self.reactor.callLater(0.3, self._abort_all)
        await gone
        if timer.active():
            timer.cancel()

    async def answer(self, line: bytes) -> dict[str, Any]:
        try:
            return {"result": await self._perform(line)}
        except CrawldError as error:
            return {"error": str(error), "bad_config": isinstance(error, ConfigError)}
        except Exception as error:
            log.exception("a command failed")
            return {"error": describe(error), "bad_config": False}

    async def _perform(self, line: bytes) -> Any:
        try:
            request = json.loads(line)
            version, command, job = request["version"], request["command"], request.get("job")
        except (ValueError, KeyError, TypeError, RecursionError):
            raise CrawldError("expected a JSON object with version and command") from None
        if version != PROTOCOL_VERSION:
            raise CrawldError("the daemon is another version of crawld; restart it")
        return await self._commands.perform(command, job, request.get("arguments", {}))

    def _abort_all(self) -> None:
        for connection in list(self.connections):
            connection.transport.abortConnection()


class _Connection(LineReceiver):
    """One client: a question and its answer, or from then on a channel to the broker."""

    delimiter = b"\n"
    MAX_LENGTH = MAX_REQUEST_BYTES
    transport: Any

    def __init__(self, control: ControlSocket) -> None:
        self.gone: Deferred[None] = Deferred()
        self._control = control
        self._asked = False
        self._channel: Channel | None = None

    def connectionMade(self) -> None:
        self._control.connections.add(self)
        crowded = len(self._control.connections) > MAX_CONNECTIONS
        seconds = 0 if crowded else ANSWER_SECONDS
        self._timer = self._control.reactor.callLater(seconds, self.transport.abortConnection)

    def lineReceived(self, line: bytes) -> None:
        if line == HOSTS_REQUEST and not self._asked:
            self._timer.cancel()
            self._control.broker.accept(self._become_channel)
        elif not self._asked:
            self._asked = True
            self.transport.pauseProducing()  # so that a client which has half closed is answered
            Deferred.fromCoroutine(self._control.answer(line)).addCallback(self._reply)

    def rawDataReceived(self, data: bytes) -> None:
        assert self._channel is not None
        self._channel.dataReceived(data)  # type: ignore[no-untyped-call]

    def connectionLost(self, reason: Any = None) -> None:
        if self._channel:
            self._channel.connectionLost()
        if self._timer.active():
            self._timer.cancel()
        self._control.connections.discard(self)
        self.gone.callback(None)

    def _become_channel(self, client: Receiver) -> Channel:
        self._channel = Channel(client)
        self._channel.transport = self.transport
        self.setRawMode()  # type: ignore[no-untyped-call]
        return self._channel

    def _reply(self, reply: dict[str, Any]) -> None:
        self.transport.write(json.dumps(mask_known(reply)).encode() + b"\n")
        self.transport.loseConnection()
