"""A worker: takes one assignment from its supervisor, carries it out, and exits."""

import faulthandler
import logging
import os
import pickle
import resource
import signal
import socket
import struct
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from types import FrameType
from typing import Any

from twisted.internet.defer import CancelledError, Deferred
from twisted.logger import STDLibLogObserver, globalLogBeginner

from crawld import scrapy_bridge, signals
from crawld.config.cross_checks import python_in
from crawld.engine.crash_marker import SHARED_BYTES, SharedMarker, label_of
from crawld.engine.runtime import Runtime
from crawld.exceptions import CrawldError, describe
from crawld.extensions.memory import resident_bytes
from crawld.http.request import Request
from crawld.masking import mask_known
from crawld.stats import as_data
from crawld.store.records import Run
from crawld.util.channel import Channel
from crawld.util.clock import Reactor, steady_reactor
from crawld.util.open_files import flush_all
from crawld.util.process import end_start_up, return_free_memory
from crawld.worker import tasks
from crawld.worker.local_run import LocalRun
from crawld.worker.protocol import Assignment, Descriptors, RunStatus, pack_error, unpack_error
from crawld.worker.repl import Help, Missing, Text

MAX_TEXT = 2**20
# At most this share of a run's time goes on describing itself, however many hosts it has.
_STATUS_SHARE = 0.01
_STATUS_SECONDS = 5.0
_TRIM_SECONDS = 5.0
_NO_DAEMON = "`daemon` is in another process than this run: type use(daemon) to go there"


def main(descriptors: Descriptors) -> None:
    os.dup2(descriptors.stderr, 2)
    os.close(descriptors.stderr)
    os.lseek(descriptors.crash_record, SHARED_BYTES, os.SEEK_SET)
    faulthandler.enable(descriptors.crash_record)
    faulthandler.register(signal.SIGUSR1, descriptors.crash_record)
    end = socket.socket(fileno=descriptors.channel)
    (size,) = struct.unpack("!I", end.recv(4, socket.MSG_WAITALL))
    _, assignment = pickle.loads(end.recv(size, socket.MSG_WAITALL))
    _ = assignment.job.secrets  # found now, so that they are masked in all that is said
    with suppress(OSError):  # so that `top` shows whose it is
        Path("/proc/self/comm").write_bytes(os.fsencode(f"crawld:{assignment.job.name}")[:15])
    scrapy_bridge.prepare_process(assignment.job, will_run=assignment.task == "run")
    reactor = steady_reactor()
    worker = Worker(reactor, assignment, descriptors, end)
    end_start_up()
    reactor.callWhenRunning(worker.start)
    reactor.run(installSignalHandlers=False)


class Worker:
    """Joins a LocalRun, or a short task, to the channel that leads to the supervisor."""

    def __init__(
        self, reactor: Reactor, assignment: Assignment, descriptors: Descriptors, end: socket.socket
    ) -> None:
        self._reactor = reactor
        self._assignment = assignment
        self._descriptors = descriptors
        self._channel = Channel(self, pickle.dumps, pickle.loads).open(reactor, end)
        self._marker = SharedMarker(descriptors.crash_record, assignment.crashes)
        self._run: LocalRun | None = None
        self._work: Deferred[None] | None = None
        self._calls: dict[int, Deferred[None]] = {}  # the supervisor's, by number
        self._questions: dict[int, Deferred[Any]] = {}  # to the supervisor, by number
        self._numbers = count(1)
        self._next_status = self._next_trim = 0.0
        logging.getLogger().addHandler(_LogForwarder(reactor, self._channel))
        logging.getLogger("crawld").setLevel(logging.INFO)
        logging.captureWarnings(True)
        twisted_to_logging: Any = STDLibLogObserver()
        globalLogBeginner.beginLoggingTo([twisted_to_logging], redirectStandardIO=False)
        signal.signal(signal.SIGTERM, lambda *_: reactor.callFromThread(self.on_stop, "shutdown"))
        signal.signal(signal.SIGINT, _interrupt_console)

    def start(self) -> None:
        self._work = Deferred.fromCoroutine(self._live())

    async def _live(self) -> None:
        assignment = self._assignment
        try:
            if assignment.task == "run":
                await self._crawl()
            elif assignment.task == "deliver":
                self._send("done", mask_known(await tasks.deliver(assignment, self._reactor)))
            else:
                self._send("done", tasks.check(assignment, self._reactor))
        except CrawldError as error:
            self.run_broke(error)
        except CancelledError:
            self.run_broke(CrawldError("it was called off"))
        finally:
            # After the log records that are still on their way.
            self._reactor.callFromThread(self._channel.close)

    async def _crawl(self) -> None:
        assignment, runtime = self._assignment, Runtime(self._reactor, is_shared=True)
        assert runtime.leases is not None
        hosts = socket.socket(fileno=self._descriptors.hosts)
        runtime.leases.connect(Channel(runtime.leases).open(self._reactor, hosts))
        crawler = tasks.build_crawler(assignment, runtime, self._marker)
        if assignment.job.worker.memory:
            crawler.signals.connect(self._wait_if_too_large, signals.page_finished)
        self._run = LocalRun(crawler, self, assignment.paused_for)
        await self._run.crawl()
        if python_in(assignment.job):
            flush_all()
        runtime.leases.close()

    def _wait_if_too_large(self, request: Request) -> None:
        """The supervisor looks only now and then. This way it finds the page that is to blame."""
        limit = self._assignment.job.worker.memory or 0
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # quicker to ask for
        if peak > limit and resident_bytes() > limit:
            self._marker.mark(label_of(request.fingerprint, request.url))
            time.sleep(1)

    def _send(self, name: str, *arguments: Any) -> None:
        """At once, since the job's code may hang or crash before the reactor's next turn."""
        self._channel.send(name, *arguments)
        self._channel.flush()

    # What the run says

    def run_opened(self, run: Run) -> None:
        self._send("opened", run, self._status())

    def run_paused(self, reason: str | None) -> None:
        self._send("paused", reason)

    def run_closed(self, run: Run) -> None:
        self._send("done", run)

    def run_broke(self, error: CrawldError) -> None:
        kind, message = pack_error(error)
        self._send("broke", (kind, mask_known(message)))

    # What the supervisor says

    def on_ping(self) -> None:
        is_due = time.monotonic() >= self._next_status
        self._channel.send("pong", self._status() if is_due else None)
        if time.monotonic() >= self._next_trim:
            self._next_trim = time.monotonic() + _TRIM_SECONDS
            return_free_memory()

    def on_pause(self, reason: str | None) -> None:
        if self._run:
            self._run.pause(reason)

    def on_stop(self, reason: str) -> None:
        if self._run:
            self._run.stop(reason)
        elif self._work:
            self._work.cancel()

    def on_signal(self, name: str, arguments: dict[str, Any]) -> None:
        if self._run:
            self._run.send_signal(name, arguments)

    def on_call(self, number: int, command: str, arguments: dict[str, Any]) -> None:
        self._answer(number, lambda run: run.call(command, **arguments))

    def on_enter(self, number: int, session: int, line: str, docs: dict[str, str]) -> None:
        self._answer(number, lambda run: run.enter(_Session(self, session, docs), line))

    def on_cancel(self, number: int) -> None:
        if call := self._calls.get(number):
            call.cancel()

    def on_reset_console(self, session: int, forget: bool) -> None:
        if self._run:
            self._run.reset_console(session, forget=forget)

    def on_answer(self, number: int, result: str, error: tuple[int, str] | None) -> None:
        answer = self._questions.pop(number)
        if error:
            answer.errback(unpack_error(error))
        else:
            answer.callback(Text(result))

    def on_closed(self) -> None:
        self._reactor.stop()

    # For the console

    def write(self, session: int, text: str) -> None:
        self._send("output", session, mask_known(text[:MAX_TEXT]))

    def ask(self, session: int, verb: str, *arguments: Any, **keywords: Any) -> Deferred[Text]:
        number = next(self._numbers)
        self._questions[number] = Deferred()
        self._send("verb", number, session, verb, as_data({"*": arguments, "**": keywords}))
        return self._questions[number]

    def _answer(self, number: int, work: Callable[[LocalRun], Coroutine[Any, Any, Any]]) -> None:
        async def answer() -> None:
            result = error = None
            try:
                if self._run is None:
                    raise CrawldError(f"{self._assignment.job.name} has no open run")
                result = await work(self._run)
            except SystemExit:
                result = "exit"
            except Exception as raised:
                known = raised if isinstance(raised, CrawldError) else CrawldError(describe(raised))
                error = pack_error(known)
            # If the run has closed, the supervisor answers itself, once it knows the outcome.
            if self._run is None or self._run.crawler.engine.state != "closed":
                self._send("answer", number, result, error, self._status())

        call = self._calls[number] = Deferred.fromCoroutine(answer())
        call.addBoth(lambda _: self._calls.pop(number))

    def _status(self) -> RunStatus | None:
        began = time.process_time()
        status = self._run.status if self._run else None
        pause = min((time.process_time() - began) / _STATUS_SHARE, _STATUS_SECONDS)
        self._next_status = time.monotonic() + pause
        if status and self._assignment.job.secrets:
            problems = [one._replace(message=mask_known(one.message)) for one in status.problems]
            return replace(status, problems=problems, outputs=mask_known(status.outputs))
        return status


class _Session:
    """A console session in the supervisor, whose verbs are carried out there."""

    def __init__(self, worker: Worker, number: int, docs: dict[str, str]) -> None:
        self.number = number
        self._worker = worker
        self._docs = docs

    def write(self, text: str) -> None:
        self._worker.write(self.number, text)

    def verbs(self) -> dict[str, Callable[..., Any]]:
        return {name: self._verb(name) for name in self._docs} | {"help": Help(self._docs["help"])}

    def daemon(self) -> object:
        return Missing(_NO_DAEMON)

    def _verb(self, name: str) -> Callable[..., Deferred[Text]]:
        def verb(*arguments: Any, **keywords: Any) -> Deferred[Text]:
            return self._worker.ask(self.number, name, *arguments, **keywords)

        verb.__name__ = verb.__qualname__ = name
        verb.__doc__ = self._docs[name]
        return verb


class _LogForwarder(logging.Handler):
    """Sends records to the supervisor, which is the only writer of crawld.log."""

    def __init__(self, reactor: Reactor, channel: Channel) -> None:
        super().__init__()
        self._reactor = reactor
        self._channel = channel

    def emit(self, record: logging.LogRecord) -> None:
        job = getattr(record, "job", None)
        if record.levelno >= logging.ERROR or job is None:  # a job has a log of its own
            text = mask_known(self.format(record)[:MAX_TEXT])
            self._reactor.callFromThread(self._channel.send, "log", record.levelno, job, text)


def _interrupt_console(number: int, frame: FrameType | None) -> None:
    """Ctrl-C at the console ends code that was typed there, and never the job's own."""
    while frame:
        if frame.f_code.co_filename == "<console>":
            raise KeyboardInterrupt
        frame = frame.f_back
