"""The `[memory]` warning level and limit."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from twisted.internet.defer import Deferred, DeferredList

from crawld.daemon import signals
from crawld.daemon.memo import DaemonMemo, read_memo, write_memo
from crawld.exceptions import ConfigError
from crawld.extensions.memory import resident_bytes
from crawld.signals import memusage_warning_reached
from crawld.util.clock import Alarm, wall_time

if TYPE_CHECKING:
    from crawld.config import DaemonSettings
    from crawld.daemon.supervisor import Daemon

log = logging.getLogger("crawld.memory")

MAX_EXITS = 3
EXIT_WINDOW = 600
# Usage that hovers at the warning level must not warn at every look.
_REARM_BELOW = 0.9


class MemoryGuard:
    def __init__(self, daemon: Daemon) -> None:
        self.wants_restart = False
        self._daemon = daemon
        self._startup = resident_bytes()
        self._memo = DaemonMemo()
        self._warned = False
        self._alarm = Alarm(daemon.reactor, self._look)

    def check(self, settings: DaemonSettings) -> None:
        limit = settings.memory.limit
        if limit and limit <= self._startup:
            raise ConfigError(
                f"{self._daemon.config_dir / 'crawld.toml'}: memory.limit is {_size(limit)}, "
                f"but the daemon needs {_size(self._startup)} just to start"
            )

    async def start(self) -> None:
        """Call it once the jobs are loaded, and before any of them runs."""
        daemon = self._daemon
        self._startup = resident_bytes()
        self.check(daemon.settings)
        self._memo = await daemon.reader.call(read_memo, daemon.state_dir, DaemonMemo)
        exits = self._memo.memory_exits
        if len(exits) >= MAX_EXITS:
            # Until it has asked, a fleet's job does not know that it has a run to continue.
            asking = [Deferred.fromCoroutine(job.refresh()) for job in daemon.registry.listed()]
            await DeferredList(asking, consumeErrors=True)
            self._pause_jobs(
                f"the daemon reached its memory limit {MAX_EXITS} times in "
                f"{EXIT_WINDOW // 60} minutes"
            )
            for job in daemon.registry.listed():
                if job.state == "paused":
                    await job.save()
            exits.clear()
            await self.save()
        self.watch()

    def watch(self) -> None:
        memory = self._daemon.settings.memory
        if (memory.warn or memory.limit) and not self._daemon.stopping:
            self._alarm.set(memory.interval)

    def stop(self) -> None:
        self._alarm.cancel()

    async def save(self) -> None:
        try:
            await self._daemon.writer.call(write_memo, self._daemon.state_dir, self._memo)
        except OSError as error:
            log.error("cannot store the count of memory exits: %s", error.strerror)

    def _look(self) -> None:
        self.watch()
        usage, memory = resident_bytes(), self._daemon.settings.memory
        crawlers = [job.crawler for job in self._daemon.registry.listed() if job.crawler]
        for crawler in crawlers:
            crawler.stats.max_value("memusage/max", usage)
        if not memory.warn or usage < memory.warn * _REARM_BELOW:
            self._warned = False
        elif usage >= memory.warn and not self._warned:
            self._warned = True
            log.warning("memory is at %s, past memory.warn (%s)", _size(usage), _size(memory.warn))
            for crawler in crawlers:
                crawler.stats.set_value("memusage/warning_reached", 1)
                crawler.signals.send(memusage_warning_reached, usage=usage, level=memory.warn)
            self._daemon.signals.send(memusage_warning_reached, usage=usage, level=memory.warn)
        if memory.limit and usage >= memory.limit:
            self._over_limit(usage, memory.limit)

    def _over_limit(self, usage: int, limit: int) -> None:
        daemon = self._daemon
        reason = f"memory is at {_size(usage)}, past memory.limit ({_size(limit)})"
        if daemon.supervised:
            log.error("%s: exiting, to be started again", reason)
            now = wall_time(daemon.reactor)
            recent = [time for time in self._memo.memory_exits if 0 <= now - time < EXIT_WINDOW]
            self._memo.memory_exits = [*recent, now]
            self.wants_restart = True
            daemon.stop_soon()
        elif not self._pause_jobs(reason):
            return
        daemon.signals.send(signals.memory_limit_reached, usage=usage, limit=limit)

    def _pause_jobs(self, reason: str) -> bool:
        """Whether there were any to pause."""
        jobs = self._daemon.registry.listed()
        busy = [job for state in ("waiting", "running") for job in jobs if job.state == state]
        if busy:
            log.error("%s: pausing %s", reason, ", ".join(job.name for job in busy))
        for job in busy:
            job.runner.log_action("pause", "memory", {"reason": reason})
            job.command("pause", reason)
        return bool(busy)


def _size(size: int) -> str:
    return f"{size / 2**20:.0f}MB"
