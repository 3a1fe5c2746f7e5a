"""The console's listening port, and who may log in."""

import hmac
import ipaddress
import logging
import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

from twisted.internet.error import CannotListenError
from twisted.internet.protocol import Factory

from crawld.config import DaemonSettings
from crawld.daemon.console.session import Session
from crawld.daemon.console.shell import Shell
from crawld.daemon.context import Context
from crawld.exceptions import CrawldError
from crawld.util.clock import sleep
from crawld.util.user_code import settle

log = logging.getLogger("crawld.console")

PASSWORD_FILE = "console.password"
MAX_CONNECTIONS = 16
SECONDS_BETWEEN_GUESSES = 0.5


class Console:
    """Listens for telnet connections, and checks their user and password."""

    def __init__(
        self, context: Context, make_shell: Callable[[Callable[[str], object]], Shell]
    ) -> None:
        self.reactor = context.reactor
        self.make_shell = make_shell
        self._context = context
        self._port: Any = None
        self._bound_for: tuple[str, int] | None = None
        self._user = self._password = b""
        self._sessions: set[Session] = set()
        self._next_guess = 0.0

    @property
    def address(self) -> tuple[str, int] | None:
        if self._port is None:
            return None
        address = self._port.getHost()
        return address.host, address.port

    async def configure(self, settings: DaemonSettings) -> None:
        """Listens as the settings say. If it cannot, it raises and goes on as it was."""
        wanted = settings.console
        if not wanted.enabled and settings.web.port is None:  # the page has the same password
            await self.close()
            return
        if wanted.password is None:
            path = self._context.state_dir / PASSWORD_FILE
            password = await self._context.reader.call(_stored_password, path)
        else:
            password = wanted.password.reveal()
        if not wanted.enabled:
            await self.close()
        elif self._bound_for != (wanted.host, wanted.port):
            await self._move(wanted.host, wanted.port)
        self._user, self._password = wanted.user.encode(), password.encode()

    async def close(self) -> None:
        await self._stop_listening()
        for session in list(self._sessions):
            session.close("The console is closing.")

    def admit(self, session: Session) -> bool:
        if len(self._sessions) < MAX_CONNECTIONS:
            self._sessions.add(session)
        return session in self._sessions

    def release(self, session: Session) -> bool:
        """Whether the session had been admitted."""
        admitted = session in self._sessions
        self._sessions.discard(session)
        return admitted

    async def authenticate(self, user: str, password: str) -> bool:
        # One pace for all connections, or opening more of them would buy more guesses.
        while (wait := self._next_guess - self.reactor.seconds()) > 0:
            await sleep(self.reactor, wait)
        right_user = hmac.compare_digest(user.strip().encode(), self._user)
        right_password = hmac.compare_digest(password.encode(), self._password)
        if not (right_user and right_password):
            self._next_guess = self.reactor.seconds() + SECONDS_BETWEEN_GUESSES
        return right_user and right_password

    async def _move(self, host: str, port: int) -> None:
        previous = self._bound_for
        await self._stop_listening()  # first, since the new address may overlap the old
        try:
            self._listen(host, port)
        except (CannotListenError, TypeError) as error:  # the latter: a name that is not one
            if previous:
                self._listen(*previous)
            cause = getattr(error, "socketError", error)
            raise CrawldError(
                f"the console cannot listen on {host}:{port}: {getattr(cause, 'strerror', cause)}; "
                "set [console] port or host in crawld.toml"
            ) from None

    def _listen(self, host: str, port: int) -> None:
        factory = Factory.forProtocol(lambda: Session(self))
        self._port = self.reactor.listenTCP(port, factory, interface=host)
        self._bound_for = (host, port)
        bound = self._port.getHost()
        log.info("console listening on %s:%d", bound.host, bound.port)
        if not ipaddress.ip_address(bound.host).is_loopback:
            log.warning(
                "the console is open beyond this machine: telnet is not encrypted, "
                "and whoever logs in can run any code"
            )

    async def _stop_listening(self) -> None:
        port, self._port, self._bound_for = self._port, None, None
        if port is not None:
            await settle(port.stopListening())


def _stored_password(path: Path) -> str:
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        with os.fdopen(descriptor, "r+", encoding="utf-8-sig") as file:
            os.fchmod(descriptor, 0o600)
            if password := file.read().strip():
                return password
            password = secrets.token_hex(16)
            os.pwrite(descriptor, f"{password}\n".encode(), 0)
            return password
    except (OSError, UnicodeError) as error:
        raise CrawldError(f"{path}: {getattr(error, 'strerror', error)}") from None
