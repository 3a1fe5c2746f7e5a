"""One connection to the console: the login, then the prompt."""

import codecs
import logging
from collections.abc import Callable
from contextlib import closing
from typing import Any, Protocol

from twisted.conch import telnet
from twisted.internet.defer import CancelledError, Deferred, TimeoutError
from twisted.internet.interfaces import IHalfCloseableProtocol
from zope.interface import implementer  # type: ignore[import-untyped]

from crawld.daemon.console.editor import INTERRUPT, MAX_LINE, Interrupted, LineEditor, LineTooLong
from crawld.daemon.console.shell import Shell
from crawld.masking import mask_known
from crawld.util.clock import Reactor
from crawld.util.text import printable

log = logging.getLogger("crawld.console")

LOGIN_ATTEMPTS = 3
LOGIN_SECONDS = 60
MAX_LOGIN_BYTES = 65_536
MAX_TYPE_AHEAD = 1_048_576


class Console(Protocol):
    """What a session needs of the server that accepted it."""

    reactor: Reactor
    make_shell: Callable[[Callable[[str], object]], Shell]

    def admit(self, session: "Session") -> bool: ...

    def release(self, session: "Session") -> bool: ...

    async def authenticate(self, user: str, password: str) -> bool: ...


@implementer(IHalfCloseableProtocol)
class Session(telnet.Telnet):
    """Speaks telnet, and gives each line that is typed to a Shell."""

    transport: Any

    def __init__(self, console: Console) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._console = console
        self._editor = LineEditor(self._say)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._allowance: float = MAX_LOGIN_BYTES
        self._typed: Deferred[None] | None = None
        self._statement: Deferred[bool] | None = None
        self._input_ended = self._closed = False
        self.negotiationMap[telnet.NAWS] = self._resized

    def connectionMade(self) -> None:
        self._peer = self.transport.getPeer().host
        if not self._console.admit(self):
            self._say("Too many connections.\n")
            self.transport.loseConnection()
            return
        self.transport.setTcpNoDelay(True)
        self.transport.setTcpKeepAlive(True)
        self._conversation = Deferred.fromCoroutine(self._converse())

    def dataReceived(self, data: bytes) -> None:
        self._allowance -= len(data)
        if self._allowance < 0 or len(self._editor.unread) > MAX_TYPE_AHEAD:
            self.close("Too much input.")
            return
        try:
            super().dataReceived(data)  # type: ignore[no-untyped-call]
        except ValueError:
            self.close()  # a command that Twisted does not know, such as Ctrl-D in line mode

    def applicationDataReceived(self, data: bytes) -> None:
        text = self._decoder.decode(data)
        if self._statement is not None and INTERRUPT in text:
            self._editor.unread = text.rpartition(INTERRUPT)[2]
            self._statement.cancel()
        else:
            self._editor.unread += text
            self._wake()

    def unhandledCommand(self, command: bytes, argument: bytes | None) -> None:
        if command in (telnet.IP, telnet.BRK):
            self.applicationDataReceived(INTERRUPT.encode())

    def enableLocal(self, option: bytes) -> bool:
        return option == telnet.SGA

    def disableLocal(self, option: bytes) -> None:
        if option == telnet.ECHO:
            self._editor.echo = False

    def enableRemote(self, option: bytes) -> bool:
        return option == telnet.NAWS

    def disableRemote(self, option: bytes) -> None:
        pass

    def readConnectionLost(self) -> None:
        # A script has sent all its lines, and still wants their answers.
        self._input_ended = True
        self._wake()

    def writeConnectionLost(self) -> None:
        self.close()

    def connectionLost(self, reason: Any = None) -> None:
        super().connectionLost(reason)  # type: ignore[no-untyped-call]
        self._closed = True
        if self._console.release(self):
            self._conversation.cancel()

    def close(self, message: str = "") -> None:
        if self._closed:
            return
        self._say(f"\n{message}\n" if message else "\n")
        self._closed = True
        self.transport.loseConnection()

    async def _converse(self) -> None:
        try:
            logging_in = Deferred.fromCoroutine(self._log_in())
            if await logging_in.addTimeout(LOGIN_SECONDS, self._console.reactor):
                self._allowance = float("inf")
                with closing(self._console.make_shell(self._show)) as shell:
                    await self._prompt(shell)
        except TimeoutError:
            self.close("Login timed out.")
        except LineTooLong:
            self.close(f"A line may hold at most {MAX_LINE:,} characters.")
        except (EOFError, SystemExit, Interrupted, CancelledError):
            pass
        finally:
            self.close()

    async def _log_in(self) -> bool:
        for _ in range(LOGIN_ATTEMPTS):
            user = await self._read_line("Username: ")
            self._take_over_echo()
            password = await self._read_line("Password: ", secret=True)
            if await self._console.authenticate(user, password):
                log.info("console login from %s", self._peer)
                return True
            # Not even the name is logged: it may be a password typed at the wrong prompt.
            log.warning("failed console login from %s", self._peer)
            self._say("Authentication failed\n")
        return False

    async def _prompt(self, shell: Shell) -> None:
        self._say("This is crawld. `jobs()` lists the jobs, `help` what you can do.\n")
        unfinished = False
        while True:
            try:
                line = await self._read_line("... " if unfinished else ">>> ")
                self._editor.remember(line)
                self._statement = Deferred.fromCoroutine(shell.enter(line))
                unfinished = await self._statement
            except (Interrupted, CancelledError):
                if self._closed:
                    return
                shell.reset()
                self._say("\nKeyboardInterrupt\n")
                unfinished = False
            finally:
                self._statement = None

    async def _read_line(self, prompt: str, *, secret: bool = False) -> str:
        if self._closed:
            raise EOFError
        self._editor.begin(prompt, secret=secret)
        while (line := self._editor.take_line()) is None:
            if self._input_ended:
                raise EOFError
            self._typed = Deferred()
            await self._typed
        return line

    def _wake(self) -> None:
        typed, self._typed = self._typed, None
        if typed is not None and not typed.called:
            typed.callback(None)

    def _take_over_echo(self) -> None:
        """Offers to echo, and never waits for the answer, which a plain socket does not give."""

        def agreed(_: object) -> None:
            self._editor.echo = True
            _ignoring_refusal(self.will(telnet.SGA))  # type: ignore[no-untyped-call]
            _ignoring_refusal(self.do(telnet.NAWS))  # type: ignore[no-untyped-call]

        _ignoring_refusal(self.will(telnet.ECHO).addCallback(agreed))  # type: ignore[no-untyped-call]

    def _resized(self, size: list[bytes]) -> None:
        self._editor.columns = int.from_bytes(b"".join(size[:2])) or 80

    def _show(self, result: str) -> None:
        self._say(printable(mask_known(result), keep="\n\t"))

    def _say(self, text: str) -> None:
        if not self._closed:
            self.transport.write(text.replace("\n", "\r\n").encode(errors="backslashreplace"))


def _ignoring_refusal(offer: Deferred[Any]) -> None:
    offer.addErrback(lambda _: None)
