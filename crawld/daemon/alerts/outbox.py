"""Gets each alert to each receiver, in order, however long that receiver is away."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress

from twisted.internet.defer import CancelledError, Deferred, TimeoutError

from crawld.config import Secret, alert_url
from crawld.daemon.alerts.book import Alert
from crawld.util.clock import Alarm, Reactor, sleep, wall_time
from crawld.util.threads import BlockingThread
from crawld.util.waiting import Latch

log = logging.getLogger("crawld.alerts")

MAX_UNSENT = 200
MAX_AGE = 24 * 3600
FIRST_WAIT = 2
LONGEST_WAIT = 600
SLOW_SECONDS = 60


class Outbox:
    """An alert stays until every receiver has taken it, so a mended URL gets what it missed."""

    def __init__(self, reactor: Reactor, unsent: list[Alert], changed: Callable[[], None]) -> None:
        self.reactor = reactor
        self.unsent = unsent
        self._changed = changed
        self._receivers: dict[Secret, _Receiver] = {}
        self._is_overflowing = False

    @property
    def overdue(self) -> int:
        failing = [one.digest for one in self._receivers.values() if one.problem]
        return sum(any(one not in alert.taken_by for one in failing) for alert in self.unsent)

    def address(self, urls: list[Secret]) -> None:
        for url in self._receivers.keys() - set(urls):
            self._receivers.pop(url).close()
        for number, url in enumerate(urls, 1):
            if url not in self._receivers:
                self._receivers[url] = _Receiver(self, url)
            self._receivers[url].label = f"alerts URL {number} ({alert_url.scheme_of(url)})"
        self.tidy()
        self._wake()

    def post(self, alert: Alert) -> None:
        self.unsent.append(alert)
        was_overflowing, self._is_overflowing = self._is_overflowing, len(self.unsent) > MAX_UNSENT
        if self._is_overflowing and not was_overflowing:
            log.error("%d alerts are unsent: the oldest are being dropped", MAX_UNSENT)
        del self.unsent[:-MAX_UNSENT]
        self._changed()
        self._wake()

    def tidy(self) -> None:
        digests, kept = {one.digest for one in self._receivers.values()}, []
        for alert in self.unsent:
            if digests.issubset(alert.taken_by):
                continue
            if wall_time(self.reactor) - alert.time > MAX_AGE:
                log.error("an alert is given up after a day: %s", alert.title)
            else:
                kept.append(alert)
        self.unsent[:] = kept
        self._changed()

    async def flush(self, grace: float) -> None:
        """Lets the receivers that are answering finish, for a moment."""
        deadline = self.reactor.seconds() + grace
        for receiver in self._receivers.values():
            if not receiver.problem:
                left = max(0, deadline - self.reactor.seconds())
                with suppress(TimeoutError):
                    await receiver.resting.wait().addTimeout(left, self.reactor)

    def close(self) -> None:
        for receiver in self._receivers.values():
            receiver.close()

    def _wake(self) -> None:
        for receiver in self._receivers.values():
            receiver.wake()


class _Receiver:
    """It has a thread of its own, so one that hangs keeps nothing from the others."""

    def __init__(self, outbox: Outbox, url: Secret) -> None:
        self.label = ""
        self.digest = hashlib.sha256(url.reveal().encode(errors="replace")).hexdigest()[:8]
        self.problem: str | None = None
        self.resting = Latch()
        self.resting.open()
        self._outbox = outbox
        self._url = url
        self._worker = BlockingThread(outbox.reactor, "crawld-alerts")
        self._slow = Alarm(outbox.reactor, lambda: self._report("it does not answer"))
        self._work: Deferred[None] | None = None
        self._is_closed = False

    def wake(self) -> None:
        if not self._is_closed and (self._work is None or self._work.called):
            self._work = Deferred.fromCoroutine(self._send_all())

    def close(self) -> None:
        self._is_closed = True
        self._slow.cancel()
        self._worker.stop()
        if self._work is not None:
            self._work.cancel()

    async def _send_all(self) -> None:
        outbox, wait = self._outbox, FIRST_WAIT
        with suppress(CancelledError):
            while alert := next((a for a in outbox.unsent if self.digest not in a.taken_by), None):
                self.resting.shut()
                if await self._send(alert):
                    alert.taken_by.append(self.digest)
                    wait = FIRST_WAIT
                else:
                    self.resting.open()
                    await sleep(outbox.reactor, wait)
                    wait = min(2 * wait, LONGEST_WAIT)
                outbox.tidy()
        self.resting.open()

    async def _send(self, alert: Alert) -> bool:
        self._slow.set(SLOW_SECONDS)
        message = (alert.title, alert.body, alert.level)
        problem = await self._worker.call(alert_url.send, self._url, *message)
        self._slow.cancel()
        self._report(problem)
        return problem is None

    def _report(self, problem: str | None) -> None:
        known, self.problem = self.problem, problem
        if problem and problem != known:
            log.error("cannot send to %s: %s; its alerts are kept", self.label, problem)
        elif known and not problem:
            log.info("%s works again", self.label)
