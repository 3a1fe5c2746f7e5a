"""One worker as its supervisor sees it: its channel, its log, and the watch that is kept on it."""

import logging
import os
import pickle
import signal
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import psutil
from twisted.internet.protocol import Factory, Protocol

from crawld.config.schedule import format_duration
from crawld.config.values import format_size
from crawld.daemon.context import log
from crawld.daemon.crashes import Death, stack_in
from crawld.daemon.forks import ForkServer
from crawld.daemon.run_handle import Usage
from crawld.engine.crash_marker import SHARED_BYTES, read_shared
from crawld.exceptions import CrawldError, StoreUnavailable
from crawld.masking import mask_known
from crawld.util.channel import Channel
from crawld.util.clock import Alarm, Reactor
from crawld.worker.protocol import Assignment, Descriptors, RunStatus, unpack_error

LOOK_SECONDS = 0.25
MEMORY_LOOK_SECONDS = 0.05  # under `[worker] memory`
# How long a worker has to write its stack, before it is killed.
STACK_SECONDS = 0.2
# How long a page may hold up a worker that has been told to stop.
STOP_SECONDS = 6.0
# How long it has to exit once its work is done. Its threads or `atexit` may keep it.
EXIT_SECONDS = 3.0
SILENCE_SHOWN = 3.0
STDERR_BYTES_A_SECOND = 16_384
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)


class WorkerProcess:
    """Starts a worker, and ends one that hangs or grows too large.

    Once the process is gone, `ended` is called with its result, a CrawldError, or a Death.
    """

    def __init__(
        self, reactor: Reactor, assignment: Assignment, ended: Callable[[Any], object]
    ) -> None:
        self.status: RunStatus | None = None
        self.usage: Usage | None = None
        self._reactor = reactor
        self._assignment = assignment
        self._limits = assignment.job.worker
        self._ended = ended
        self._unsent: list[tuple[Any, ...]] = [("assign", assignment)]
        self._channel: Channel | None = None
        self._process: psutil.Process | None = None
        self._record = -1
        self._alarm = Alarm(reactor, self._look)
        self._silent = self._last_look = 0.0
        self._is_pinged = self._is_stopping = self._is_crawling = self._is_closed = False
        self._outcome: list[Any] = []
        self._verdict: Death | None = None  # why the supervisor is ending it
        self._exit_code: int | None = None
        self._kernel_kills = 0

    def start(self, forks: ForkServer, accept_hosts: Callable[[socket.socket], object]) -> None:
        with ExitStack() as theirs:
            try:
                pairs = [tuple(map(theirs.enter_context, socket.socketpair())) for _ in range(3)]
                self._record = os.memfd_create("crash record")
                os.ftruncate(self._record, SHARED_BYTES)
                forks.fork(
                    self, Descriptors._make([*(far.fileno() for _, far in pairs), self._record])
                )
            except OSError as error:
                self._reactor.callLater(0, self.refused, error.strerror)
                return
            channel, hosts, stderr = (near for near, _ in pairs)
            self._channel = Channel(self, pickle.dumps, pickle.loads).open(self._reactor, channel)
            accept_hosts(hosts)
            stderr.setblocking(False)
            factory = Factory.forProtocol(lambda: _Stderr(self._reactor, self._assignment.job.name))
            self._reactor.adoptStreamConnection(stderr.fileno(), stderr.family, factory)
        self._kernel_kills = _kernel_kills()
        for message in self._unsent:
            self.send(*message)
        self._unsent.clear()

    def send(self, name: str, *arguments: Any) -> None:
        if self._channel is None:
            self._unsent.append((name, *arguments))
        else:
            self._channel.send(name, *arguments)

    def stop(self, reason: str) -> None:
        self._is_stopping = True
        self.send("stop", reason)

    def interrupt(self) -> None:
        """Ends code that was typed at the console."""
        self._signal(signal.SIGINT)

    @property
    def silence(self) -> str | None:
        if self._silent < SILENCE_SHOWN or self._record < 0:
            return None
        _, url = read_shared(self._record)
        timeout = format_duration(self._limits.timeout)
        place = f", on {mask_known(url)}" if url else ""
        return f"it has not answered for {self._silent:.0f} s{place}; at {timeout} it is restarted"

    # What the fork server says

    def forked(self, pid: int) -> None:
        with suppress(psutil.Error):
            self._process = psutil.Process(pid)
        self._last_look = self._reactor.seconds()
        self._look()

    def refused(self, why: str) -> None:
        self._finish(StoreUnavailable(f"cannot start a process for it: {why}"))

    def exited(self, code: int, cpu_seconds: float) -> None:
        self._exit_code = code
        if self.usage:
            self.usage = self.usage._replace(cpu_seconds=max(cpu_seconds, self.usage.cpu_seconds))
        self._alarm.cancel()
        # Its last words may be unread. A process that it has left behind may keep the channel open.
        self._alarm.set(0 if self._is_closed else STACK_SECONDS)

    # What the worker says

    def on_pong(self, status: RunStatus | None) -> None:
        self._is_pinged, self._silent = False, 0
        self.status = status or self.status
        self._is_crawling |= bool(status and status.is_crawling)

    def on_log(self, level: int, job: str | None, text: str) -> None:
        log.log(level, "%s", text, extra={"job": job} if job else None)

    def on_done(self, result: Any) -> None:
        self._outcome, self._silent = [result], 0

    def on_broke(self, error: tuple[int, str]) -> None:
        self.on_done(unpack_error(error))

    def on_closed(self) -> None:
        self._is_closed = True
        if self._exit_code is not None:
            self._alarm.set(0)

    def _look(self) -> None:
        if self._exit_code is not None:
            self._finish(self._outcome[0] if self._outcome else self._death(self._exit_code))
            return
        if self._verdict:
            self._signal(signal.SIGKILL)
            return
        self._alarm.set(MEMORY_LOOK_SECONDS if self._limits.memory else LOOK_SECONDS)
        now = self._reactor.seconds()
        # A long gap is the supervisor's own, as when the machine was suspended.
        self._silent += min(now - self._last_look, 1) if self._is_pinged else 0
        self._last_look = now
        if not self._is_pinged:
            self._is_pinged = True
            self.send("ping")
        with suppress(psutil.Error):
            self._measure()
            self._judge()

    def _measure(self) -> None:
        if process := self._process:
            seconds = sum(process.cpu_times()[:2])
            self.usage = Usage(process.pid, process.memory_info().rss, seconds)

    def _judge(self) -> None:
        limits = self._limits
        if self._outcome:
            if self._silent > EXIT_SECONDS:
                self._signal(signal.SIGKILL)
        elif limits.memory and self.usage and self.usage.memory > limits.memory:
            self._end("crash", f"grew past [worker] memory ({format_size(limits.memory)})")
        elif self._silent > limits.timeout:
            is_frozen = self._process and self._process.status() == psutil.STATUS_STOPPED
            cause = f"did not answer for {format_duration(limits.timeout)} ([worker] timeout)"
            self._end("outside" if is_frozen else "hang", cause)
        elif self._is_stopping and self._silent > STOP_SECONDS and read_shared(self._record)[0]:
            self._end("outside", "was ended, since it did not answer when told to stop")

    def _end(self, kind: Literal["hang", "crash", "outside"], cause: str) -> None:
        self._verdict = Death(kind, cause, *read_shared(self._record))
        self._signal(signal.SIGUSR1)  # which has it write its stack
        self._alarm.cancel()
        self._alarm.set(STACK_SECONDS if kind == "hang" else MEMORY_LOOK_SECONDS)

    def _death(self, code: int) -> Death:
        if self._verdict:
            death = self._verdict
        elif code >= 0:
            death = Death("crash", f"exited with status {code}", *read_shared(self._record))
        elif -code == signal.SIGKILL and _kernel_kills() > self._kernel_kills:
            cause = "was killed by the kernel, for lack of memory"
            death = Death("crash", cause, *read_shared(self._record))
        elif -code in _FROM_OUTSIDE:
            death = Death("outside", f"was killed from outside ({signal.Signals(-code).name})")
        else:
            cause = f"crashed ({signal.strsignal(-code)})"
            death = Death("crash", cause, *read_shared(self._record))
        dump = os.pread(self._record, 2**16, SHARED_BYTES).decode(errors="replace")
        url, stack = mask_known([death.url, stack_in(dump)])
        return replace(death, url=url, stack=stack, was_crawling=self._is_crawling)

    def _finish(self, outcome: Death | CrawldError | Any) -> None:
        if self._channel:
            self._channel.transport.abortConnection()
        if self._record >= 0:
            os.close(self._record)
            self._record = -1
        self._ended(outcome)

    def _signal(self, number: int) -> None:
        if self._process and self._exit_code is None:
            with suppress(psutil.Error):
                self._process.send_signal(number)


class _Stderr(Protocol):
    """Logs what a worker writes to standard error, up to a limit for each second."""

    def __init__(self, reactor: Reactor, job: str) -> None:
        self._reactor = reactor
        self._job = job
        self._unlogged = b""
        self._dropped = 0
        self._alarm = Alarm(reactor, self._log)

    def dataReceived(self, data: bytes) -> None:
        room = STDERR_BYTES_A_SECOND - len(self._unlogged)
        self._unlogged += data[:room]
        self._dropped += len(data[room:])
        self._alarm.set(1)

    def connectionLost(self, reason: Any = None) -> None:
        self._alarm.cancel()
        self._log()

    def _log(self) -> None:
        text = self._unlogged.decode(errors="replace").rstrip()
        if self._dropped:  # by whole lines, since half of a secret would not be masked
            text = text.rpartition("\n")[0] + f"\n(and about {self._dropped:,} bytes more)"
        self._unlogged, self._dropped = b"", 0
        if text:
            log.log(logging.WARNING, "%s wrote to standard error: %s", self._job, text)


def _kernel_kills() -> int:
    """How many processes the kernel has killed for lack of memory."""
    with suppress(OSError, IndexError):
        return int(Path("/proc/vmstat").read_text().partition("oom_kill ")[2].split()[0])
    return 0
