"""The daemon's own log: crawld.log, and standard error, which under systemd is the journal."""

import io
import logging
import os
import sys
import threading
from contextlib import suppress
from logging.handlers import QueueHandler, RotatingFileHandler
from pathlib import Path
from queue import Full, Queue
from typing import Any

from twisted.logger import STDLibLogObserver, globalLogBeginner

from crawld.masking import mask_known
from crawld.store.layout import close_to_others
from crawld.util.text import printable

LOG_FILE = "crawld.log"
MAX_BYTES = 10 * 2**20
OLD_FILES = 5
MAX_UNWRITTEN = 10_000

_PRIORITY = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4}


class DaemonLog(QueueHandler):
    """Takes all logging from now on. A thread writes it, so a stalled reader stalls no crawl.

    Nothing is written until `open`: a daemon that cannot start says one line, and must leave the
    log of the daemon that is already running alone.
    """

    def __init__(self) -> None:
        self._records: Queue[logging.LogRecord | None] = Queue(MAX_UNWRITTEN)
        self._writer: threading.Thread | None = None
        super().__init__(self._records)
        self.addFilter(_concerns_daemon)
        logging.getLogger().addHandler(self)
        logging.getLogger("crawld").setLevel(logging.INFO)
        logging.captureWarnings(True)
        twisted_to_logging: Any = STDLibLogObserver()
        globalLogBeginner.beginLoggingTo([twisted_to_logging], redirectStandardIO=False)

    def open(self, state_dir: Path) -> None:
        file = _RotatingFile(state_dir / LOG_FILE, "a", MAX_BYTES, OLD_FILES, "utf-8", delay=True)
        file.errors = "backslashreplace"
        file.setFormatter(_Dated())
        stream = logging.StreamHandler()
        stream.setFormatter(_Journal() if _is_journal() else _Dated())
        self._writer = threading.Thread(
            target=self._write, args=(file, stream), name="crawld-log", daemon=True
        )
        self._writer.start()

    def enqueue(self, record: logging.LogRecord) -> None:
        with suppress(Full):
            self._records.put_nowait(record)

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            with suppress(Full):
                self._records.put_nowait(None)
            writer.join(0.5)
        super().close()

    def _write(self, *handlers: logging.Handler) -> None:
        while record := self._records.get():
            for handler in handlers:
                handler.emit(record)


class _RotatingFile(RotatingFileHandler):
    """crawld.log, which is begun anew if it has been moved or deleted."""

    def emit(self, record: logging.LogRecord) -> None:
        if self.stream and not self._is_in_place(self.stream.fileno()):
            with suppress(OSError):
                self.stream.close()
            self.stream = None
        super().emit(record)

    def _open(self) -> io.TextIOWrapper:
        stream = super()._open()
        close_to_others(Path(self.baseFilename))
        return stream

    def _is_in_place(self, descriptor: int) -> bool:
        """It may have been deleted, or moved aside by logrotate."""
        with suppress(OSError):
            return os.path.samestat(os.fstat(descriptor), Path(self.baseFilename).stat())
        return False

    def handleError(self, record: logging.LogRecord) -> None:
        pass  # a full disk; the line still reaches standard error


class _Dated(logging.Formatter):
    """Lines for a file or a terminal, each with its time and level."""

    def format(self, record: logging.LogRecord) -> str:
        time = self.formatTime(record, "%Y-%m-%dT%H:%M:%S%z")
        return f"{time} {record.levelname:7} {_text(record)}"


class _Journal(logging.Formatter):
    """Lines for systemd's journal, which adds the time and reads a priority from each."""

    def format(self, record: logging.LogRecord) -> str:
        priority = _PRIORITY.get(record.levelno, 3)
        return "\n".join(f"<{priority}>{line}" for line in _text(record).splitlines())


def _text(record: logging.LogRecord) -> str:
    job = getattr(record, "job", None)
    text = f"{job}: {record.getMessage()}" if job else record.getMessage()
    return printable(mask_known(text), keep="\n")


def _concerns_daemon(record: logging.LogRecord) -> bool:
    """A job has a log of its own, and only its errors are repeated here."""
    return record.levelno >= logging.ERROR or not hasattr(record, "job")


def _is_journal() -> bool:
    stream = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
