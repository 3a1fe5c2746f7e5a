"""Runs a program after each run that passed."""

import os
import select
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crawld.config import Job
from crawld.config.outputs import Output
from crawld.config.schedule import format_duration
from crawld.outputs.destinations import fill_in
from crawld.outputs.sinks.base import OutputError, RunItems, RunSink
from crawld.store import layout
from crawld.util.clock import Reactor
from crawld.util.text import printable

GRACE_SECONDS = 5.0  # between SIGTERM and SIGKILL
_PAUSE_AFTER_HANG = 60.0
_POLL_SECONDS = 0.05
_KEPT_BYTES = 4096  # of the end of what it prints
_QUOTED_CHARACTERS = 300
# Reads the id of a process group, and kills that group if its input ends before a second line.
_WATCHDOG = 'read group && { read spared || kill -s KILL -- "-$group"; }'


class Command(RunSink):
    """A program with its arguments, which no shell reads. It is done once it exits with 0."""

    wants_whole_run = True

    def __init__(self, output: Output, job: Job, job_directory: Path, reactor: Reactor) -> None:
        super().__init__(output, job, job_directory, reactor)
        self.closing_seconds = output.timeout + 2 * GRACE_SECONDS
        self._closed = threading.Event()
        self._group: int | None = None  # of the processes that are running

    def write_run(self, items: RunItems) -> None:
        if items.file:
            self._run(items, items.file)
            return
        with tempfile.TemporaryDirectory(prefix="crawld-") as directory:
            path = Path(directory, layout.ITEMS)
            with path.open("wb") as file:
                file.writelines(items.lines)
            self._run(items, path)

    async def close(self) -> None:
        self._closed.set()
        self._signal(signal.SIGTERM)  # now, since the process may exit before its thread looks

    def _run(self, items: RunItems, path: Path) -> None:
        run, began = (items.run.number, items.run.started), time.monotonic()
        file = str(path.absolute())
        arguments = [fill_in(text, self.job, run, file) for text in self.output.run]
        with _watchdog() as orders, self._start(arguments) as process:
            self._group = process.pid
            try:
                os.write(orders, b"%d\n" % process.pid)
                printed = self._watch(process, began + self.output.timeout)
                has_hung = process.poll() is None
            finally:
                self._end(process)
            if process.returncode == 0 and not has_hung:
                os.write(orders, b"\n")  # what it has left in the background may go on
                return
        if has_hung:
            limit = format_duration(self.output.timeout)
            cause, wait = f"was ended after its timeout of {limit}", _PAUSE_AFTER_HANG
        else:
            # The pause grows with its duration. So a run that is ending leaves a slow command
            # for later, and does not start it again only to cut it short.
            cause, wait = _how_it_ended(process.returncode), 2 * (time.monotonic() - began)
        raise OutputError(f"for run {items.run.number} it {cause}{self._quote(printed)}", wait)

    def _start(self, arguments: list[str]) -> subprocess.Popen[bytes]:
        # With these, it could answer systemd in the daemon's name.
        hidden = ("NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC")
        try:
            return subprocess.Popen(
                arguments,
                cwd=self.job.base_dir,
                env={name: value for name, value in os.environ.items() if name not in hidden},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise OutputError(f"cannot run {error.filename}: {error.strerror}") from None

    def _watch(self, process: subprocess.Popen[bytes], deadline: float) -> bytes:
        """Until it exits or its time is up. A child that it leaves may keep the pipe open."""
        assert process.stdout is not None
        pipe, printed = select.poll(), b""
        pipe.register(process.stdout, select.POLLIN)
        while time.monotonic() < deadline and not self._closed.is_set():
            has_exited = process.poll() is not None
            if pipe.poll(0 if has_exited else 1000 * _POLL_SECONDS):
                if piece := os.read(process.stdout.fileno(), 2**16):
                    printed = (printed + piece)[-_KEPT_BYTES:]
                else:
                    pipe.unregister(process.stdout)
            if has_exited:
                break
        return printed

    def _end(self, process: subprocess.Popen[bytes]) -> None:
        if process.poll() is None:
            self._signal(signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
            self._signal(signal.SIGKILL)
        self._group = None

    def _signal(self, number: int) -> None:
        if group := self._group:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)

    def _quote(self, printed: bytes) -> str:
        text = self.job.secrets.mask_message(printed.decode(errors="replace"))
        last = printable(" ".join(text.split()))[-_QUOTED_CHARACTERS:]
        return last and f": {last}"


@contextmanager
def _watchdog() -> Iterator[int]:
    """A pipe to a process that ends the command and its children, even if crawld is killed.

    Otherwise they would still be running when the command is started again.
    """
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # a worker's process group is killed with it
    ) as watchdog:
        assert watchdog.stdin is not None
        yield watchdog.stdin.fileno()


def _how_it_ended(status: int) -> str:
    return f"exited with {status}" if status > 0 else f"was killed by signal {-status}"
