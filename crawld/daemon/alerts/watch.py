"""Compares current problems with those already reported, and posts an alert for each change."""

import logging
import re
import socket
from contextlib import suppress

from twisted.internet.defer import Deferred, DeferredLock

from crawld.config import DaemonSettings
from crawld.config.secret import mask_text
from crawld.daemon import signals
from crawld.daemon.alerts.book import Alert, Book, read_book, write_book
from crawld.daemon.alerts.findings import KINDS, Finding, findings, of_job
from crawld.daemon.alerts.outbox import Outbox
from crawld.daemon.context import Context
from crawld.daemon.job import ManagedJob
from crawld.daemon.jobs import JobRegistry
from crawld.daemon.memory import MemoryGuard, megabytes
from crawld.signals import memusage_warning_reached
from crawld.util.clock import Alarm, iso_time, sleep, wall_time
from crawld.util.text import printable

log = logging.getLogger("crawld.alerts")

LOOK_SECONDS = 4
SECOND_LOOK_SECONDS = 1
GRACE_SECONDS = 1.5
MAX_BODY = 1500

# Where a chat service would see a call to everyone.
_MENTION = re.compile(r"(?<=<)(?=[!@])|(?<=@)(?=everyone|here|channel)")


class Alerts:
    """Tells people once when a trouble begins, and once when it ends."""

    def __init__(self, context: Context, registry: JobRegistry, memory: MemoryGuard) -> None:
        self._context = context
        self._registry = registry
        self._memory = memory
        self._book = Book()
        self._outbox: Outbox | None = None  # once there has been a URL
        self._is_on = self._is_unsaved = False
        self._doubts: dict[str, float] = {}  # since when a finding has differed from what was told
        self._stored = self._book.as_bytes()
        self._saving = DeferredLock()
        self._alarm = Alarm(context.reactor, self._look)
        context.signals.connect(self._run_finished, signals.run_finished)
        for change in (signals.job_state_changed, signals.disk_trouble):
            context.signals.connect(self._look_soon, change)
        context.signals.connect(self._memory_warning, memusage_warning_reached)
        context.signals.connect(self._memory_limit, signals.memory_limit_reached)

    @property
    def overdue(self) -> int:
        """How many alerts wait for a receiver that has failed."""
        return self._outbox.overdue if self._outbox else 0

    async def prepare(self, settings: DaemonSettings) -> None:
        """Before the settings are taken up. Raises CrawldError."""
        if settings.alerts.urls and self._outbox is None:
            self._book = await self._context.reader.call(read_book, self._context.state_dir)
            self._stored = self._book.as_bytes()
            self._outbox = Outbox(self._context.reactor, self._book.unsent, self._save_soon)

    def follow(self) -> None:
        """Takes up the settings in force."""
        if self._outbox and self._context.serving:
            urls = self._context.settings.alerts.urls
            self._is_on = bool(urls)
            self._outbox.address(urls)
            self._alarm.set()

    async def flush(self) -> None:
        """Before a stop. What is not sent in a moment is sent by the next start."""
        if self._is_on and self._outbox:
            await sleep(self._context.reactor, 0)  # the reason for a stop is announced after it
            await self._outbox.flush(GRACE_SECONDS)
            await self._save()

    def close(self) -> None:
        self._is_on = False
        self._alarm.cancel()
        if self._outbox:
            self._outbox.close()

    def _look_soon(self) -> None:
        if self._is_on:
            self._alarm.set(SECOND_LOOK_SECONDS)

    def _look(self) -> None:
        doubts, self._doubts = self._doubts, {}
        if not (self._is_on and self._context.serving):
            return
        self._alarm.set(LOOK_SECONDS)
        context, jobs = self._context, self._registry.listed()
        now, told = context.reactor.seconds(), set(self._book.troubles)
        memory, usage = context.settings.memory, self._memory.usage
        for finding in findings(jobs, context.config_error, memory, usage):
            if finding.is_trouble != (finding.key in told):
                since = doubts.get(finding.key, now)
                if now - since >= finding.must_last:
                    self._tell(finding)
                else:
                    self._doubts[finding.key] = since
        if self._doubts:
            self._look_soon()
        for key in told:
            if (name := key.partition("/")[2]) and name not in self._registry.jobs:
                self._book.troubles.remove(key)
                self._is_unsaved = True
        if self._is_unsaved:
            self._save_soon()

    def _run_finished(self, job: ManagedJob) -> None:
        # Not left to the next look, by which time another run may have begun.
        for finding in of_job(job):
            if not finding.must_last:
                self._tell(finding)

    def _memory_warning(self, usage: int, level: int) -> None:
        text = f"Memory is at {megabytes(usage)}, past memory.warn ({megabytes(level)})."
        self._tell(Finding("memory-warn", True, f"{text} No further run is admitted meanwhile."))

    def _memory_limit(self, job: ManagedJob, reason: str) -> None:
        self._tell(Finding("memory-limit", True, f"{job.name} is restarted, since {reason}."))

    def _tell(self, finding: Finding) -> None:
        troubles = self._book.troubles
        if not (self._is_on and self._outbox) or finding.is_trouble == (finding.key in troubles):
            return
        (troubles.append if finding.is_trouble else troubles.remove)(finding.key)
        alert = _worded(finding, wall_time(self._context.reactor))
        log.info("alert: %s", alert.title)
        self._outbox.post(alert)

    def _save_soon(self) -> None:
        if not self._saving.locked:
            Deferred.fromCoroutine(self._save())

    async def _save(self) -> None:
        """Sending never waits for this: the alert may be that the disk is full."""
        async with self._saving:
            self._is_unsaved = True
            with suppress(OSError):
                while (content := self._book.as_bytes()) != self._stored:
                    await self._context.writer.call(write_book, self._context.state_dir, content)
                    self._stored = content
                self._is_unsaved = False


def _worded(finding: Finding, now: float) -> Alert:
    level, beginning, end = KINDS[finding.kind]
    title = (beginning if finding.is_trouble else end).format(finding.job)
    text = "\n".join(map(_as_text, mask_text(finding.text[: 2 * MAX_BODY]).split("\n")))
    if len(text) > MAX_BODY:
        text = f"{text[:MAX_BODY]}…"
    return Alert(
        _as_text(f"crawld: {title}"),
        f"{text}\n\nOn {_as_text(socket.gethostname())}, at {iso_time(now)[:19]}Z.",
        level if finding.is_trouble else "success",
        now,
    )


def _as_text(line: str) -> str:
    return _MENTION.sub("\u200b", printable(line))
