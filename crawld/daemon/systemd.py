"""Telling systemd how the daemon is doing."""

import os
import time
from collections import Counter
from typing import Any

import sdnotify
from twisted.internet.task import LoopingCall

from crawld.daemon import signals
from crawld.daemon.context import Context
from crawld.daemon.jobs import JobRegistry

STATUS_SECONDS = 2
_EXTENSION_USEC = 30_000_000


class Notifier:
    """sdnotify, made to take any text, never to block, and to find a restarted systemd again."""

    def __init__(self) -> None:
        self._link: Any = None

    def send(self, **fields: object) -> bool:
        lines = (f"{name}={' '.join(str(value).split())}" for name, value in fields.items())
        # sdnotify encodes as Latin-1, which lets UTF-8 through one byte at a time.
        message = "\n".join(lines).encode(errors="replace").decode("latin-1")
        for _ in range(2):
            try:
                if self._link is None:
                    self._link = sdnotify.SystemdNotifier(debug=True)
                    self._link.socket.setblocking(False)
                self._link.notify(message)
            except OSError:
                self.close()
            else:
                return True
        return False

    def close(self) -> None:
        if self._link is not None:
            self._link.socket.close()
            self._link = None


def under_systemd() -> bool:
    return bool(os.environ.get("NOTIFY_SOCKET"))


def watchdog_seconds() -> float | None:
    period = os.environ.get("WATCHDOG_USEC", "")
    is_ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
    return int(period) / 1e6 if is_ours and period.isdecimal() and int(period) else None


class SystemdReporter:
    """Reports from the reactor's timers, so a supervisor that is stuck starves the watchdog."""

    def __init__(self, context: Context, registry: JobRegistry) -> None:
        self._registry = registry
        self._notifier = Notifier()
        self._watchdog = watchdog_seconds()
        self._ready = self._stopping = False
        self._unsent: dict[str, object] = {}
        self._last_status = ""
        context.signals.connect(self._became_ready, signals.daemon_started)
        context.signals.connect(self._reloading, signals.daemon_reloading)
        context.signals.connect(self._became_ready, signals.daemon_reloaded)
        context.signals.connect(self._began_stopping, signals.daemon_stopping)
        self._loop = LoopingCall(self._report)
        self._loop.clock = context.reactor
        self._loop.start(min(STATUS_SECONDS, (self._watchdog or float("inf")) / 2))

    def _became_ready(self) -> None:
        self._ready = True
        if not self._stopping:
            self._unsent = {"READY": 1}
            self._report()

    def _reloading(self) -> None:
        if not self._stopping:
            self._notifier.send(RELOADING=1, MONOTONIC_USEC=time.monotonic_ns() // 1000)

    def _began_stopping(self) -> None:
        self._stopping = True
        self._unsent = {"STOPPING": 1}
        self._report()

    def _report(self) -> None:
        fields = dict(self._unsent)
        if (status := self._status()) != self._last_status:
            fields["STATUS"] = status
        if self._watchdog:
            fields["WATCHDOG"] = 1
        if not self._ready:
            fields["EXTEND_TIMEOUT_USEC"] = _EXTENSION_USEC
        if fields and self._notifier.send(**fields):
            self._unsent, self._last_status = {}, status

    def _status(self) -> str:
        if self._stopping or not self._ready:
            return "stopping" if self._stopping else "loading jobs"
        jobs = self._registry.listed()
        states = Counter(job.shown_state for job in jobs)
        parts = [", ".join(f"{count} {state}" for state, count in states.most_common())]
        for job in self._registry.describe([job for job in jobs if job.runner.is_active][:3]):
            parts.append(f"{job['name']}: {job['pages']:,} pages, {job['queued']:,} queued")
        return "; ".join(parts) or "no jobs"
