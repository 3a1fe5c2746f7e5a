"""The supervisor's side of the fork server, which it starts again if that dies."""

import json
import os
import signal
import socket
import subprocess
import sys
from collections import deque
from contextlib import suppress
from typing import Any, Protocol

from crawld.daemon.context import log
from crawld.util.clock import Reactor
from crawld.util.waiting import Condition
from crawld.worker.protocol import VERSION, Descriptors

# A worker must not speak to systemd in the daemon's name.
_NOT_PASSED_ON = ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID")
_UPGRADED = "crawld has been upgraded since the daemon started; restart the daemon"


class Child(Protocol):
    """One who has asked for a fork."""

    def forked(self, pid: int) -> None: ...

    def refused(self, why: str) -> None: ...

    def exited(self, code: int, cpu_seconds: float) -> None:
        """A negative code is the signal that ended it."""


class ForkServer:
    """Asks `worker.fork_server` for workers, and hears of their exits."""

    def __init__(self, reactor: Reactor) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.children: dict[int, Child] = {}
        self._reactor = reactor
        self._socket: socket.socket | None = None
        self._asked: deque[Child] = deque()
        self._refusal: str | None = None
        self._lost = Condition()

    def start(self) -> None:
        """Raises OSError."""
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "crawld.worker.fork_server", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={name: text for name, text in os.environ.items() if name not in _NOT_PASSED_ON},
                start_new_session=True,  # Ctrl-C is for the supervisor, which closes the runs
            )
        ours.setblocking(False)
        self._socket, self._refusal = ours, None
        self._reactor.addReader(self)

    def fork(self, child: Child, descriptors: Descriptors) -> None:
        """Raises OSError."""
        if self._socket is None:
            self.start()
        assert self._socket is not None
        socket.send_fds(self._socket, [b"f"], descriptors)
        self._asked.append(child)

    async def close(self) -> None:
        if self._socket and self.process:
            if not self.children:
                self.process.kill()  # it may still be importing
            self._socket.shutdown(socket.SHUT_WR)
            await self._lost.until(lambda: self._socket is None, self._reactor, 0.5)
            self.connectionLost()

    # Twisted's IReadDescriptor

    def fileno(self) -> int:
        return self._socket.fileno() if self._socket else -1

    def logPrefix(self) -> str:
        return "fork server"

    def doRead(self) -> None:
        while self._socket:
            try:
                message = self._socket.recv(4096)
            except BlockingIOError:
                return
            except OSError:
                message = b""
            if not message:
                self.connectionLost()
                return
            self._take(*json.loads(message))

    def connectionLost(self, reason: Any = None) -> None:
        if self._socket is None or self.process is None:
            return
        self._reactor.removeReader(self)
        self._socket.close()
        self.process.kill()
        self.process.wait()  # at once: it has closed its socket, or has just been killed
        self._socket = self.process = None
        asked, children, self._asked, self.children = self._asked, self.children, deque(), {}
        for pid, child in children.items():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)
            child.exited(-signal.SIGKILL, 0)
        for child in asked:
            if self._refusal:
                child.refused(self._refusal)
            else:
                child.exited(-signal.SIGKILL, 0)
        self._lost.notify()

    def _take(self, name: str, *arguments: Any) -> None:
        if name == "forked":
            child = self.children[arguments[0]] = self._asked.popleft()
            child.forked(arguments[0])
        elif name == "refused":
            self._asked.popleft().refused(arguments[0])
        elif name == "exited":
            self.children.pop(arguments[0]).exited(*arguments[1:])
        elif arguments[0] != VERSION:
            log.error("%s", _UPGRADED)
            self._refusal = _UPGRADED
            self.connectionLost()
