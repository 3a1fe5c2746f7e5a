"""The `[memory]` warning level and limit, which hold for all the daemon's processes together."""

import os
from collections import defaultdict
from contextlib import suppress
from math import inf

import psutil
from twisted.internet.defer import Deferred

from crawld.config import DaemonSettings
from crawld.daemon import signals
from crawld.daemon.context import Context, log
from crawld.daemon.job import ManagedJob
from crawld.daemon.jobs import JobRegistry
from crawld.daemon.run_handle import Launcher
from crawld.exceptions import ConfigError
from crawld.signals import memusage_warning_reached
from crawld.util.clock import Alarm

# A job that has been restarted for memory so many times, this close together, is paused.
MAX_RESTARTS = 3
RESTART_WINDOW = 600
# Usage that hovers at the warning level must not warn at every look.
_REARM_BELOW = 0.9


class MemoryGuard:
    """Measures memory. Past `warn` it admits no run, and past `limit` it restarts the largest."""

    def __init__(self, context: Context, registry: JobRegistry, launcher: Launcher) -> None:
        self.usage = self._startup = sum(_proportional_sizes([os.getpid()]).values())
        self._context = context
        self._registry = registry
        self._launcher = launcher
        self._restarts: dict[str, list[float]] = defaultdict(list)
        self._has_warned = False
        self._alarm = Alarm(context.reactor, lambda: Deferred.fromCoroutine(self._look()))

    def check(self, settings: DaemonSettings) -> None:
        limit = settings.memory.limit
        if limit and limit <= self._startup:
            raise ConfigError(
                f"{self._context.config_dir / 'crawld.toml'}: memory.limit is {megabytes(limit)}, "
                f"but the daemon needs {megabytes(self._startup)} just to start"
            )

    def watch(self, *, soon: bool = False) -> None:
        if not self._context.stopping:
            self._alarm.set(min(self._context.settings.memory.interval, 2 if soon else inf))

    def stop(self) -> None:
        self._alarm.cancel()

    async def _look(self) -> None:
        context = self._context
        pids = [os.getpid(), *self._launcher.processes()]
        sizes = await context.reader.call(_proportional_sizes, pids)
        if not context.serving:
            return
        self.watch()
        self.usage, memory = sum(sizes.values()), context.settings.memory
        self._heed_warning_level(memory.warn)
        if memory.limit and self.usage >= memory.limit:
            self._heed_limit(memory.limit, sizes)

    def _heed_warning_level(self, level: int | None) -> None:
        registry, usage = self._registry, self.usage
        is_past = bool(level and usage >= level)
        registry.memory_shortage = self._past("warn", level) if level and is_past else None
        registry.admit()
        if not level or usage < level * _REARM_BELOW:
            self._has_warned = False
        elif is_past and not self._has_warned:
            self._has_warned = True
            log.warning("%s", registry.memory_shortage)
            for job in registry.listed():
                if run := job.runner.handle:
                    run.send_signal(memusage_warning_reached, {"usage": usage, "level": level})
            self._context.signals.send(memusage_warning_reached, usage=usage, level=level)

    def _heed_limit(self, limit: int, sizes: dict[int, int]) -> None:
        reason, jobs = self._past("limit", limit), self._registry.listed()
        usages = ((job, job.runner.handle and job.runner.handle.usage) for job in jobs)
        workers = {job: sizes[usage.pid] for job, usage in usages if usage and usage.pid in sizes}
        if workers:
            self._restart(max(workers, key=workers.__getitem__), reason)
        elif not self._launcher.processes():  # the runs are in this process, which is a host's
            # Those in line go first, or each would be given the place that another has just left.
            for state in ("waiting", "running"):
                for job in [job for job in jobs if job.state == state]:
                    self._pause(job, reason)

    def _restart(self, job: ManagedJob, reason: str) -> None:
        if job.runner.phase == "closing":
            return
        now = self._context.reactor.seconds()
        recent = [time for time in self._restarts[job.name] if time > now - RESTART_WINDOW]
        self._restarts[job.name] = [*recent, now]
        log.error("%s: restarting %s, which is the largest", reason, job.name)
        self._context.signals.send(signals.memory_limit_reached, job=job, reason=reason)
        if len(recent) + 1 >= MAX_RESTARTS:
            del self._restarts[job.name]
            times = f"{MAX_RESTARTS} times in {RESTART_WINDOW // 60} minutes"
            self._pause(job, f"it was restarted {times} for memory.limit")
        job.runner.restart(f"was restarted, since {reason}")

    def _pause(self, job: ManagedJob, reason: str) -> None:
        log.error("pausing %s, since %s", job.name, reason)
        job.runner.log_action("pause", "memory", {"reason": reason})
        job.command("pause", reason, for_memory=True)

    def _past(self, name: str, level: int) -> str:
        return f"memory is at {megabytes(self.usage)}, past memory.{name} ({megabytes(level)})"


def megabytes(size: int) -> str:
    return f"{size / 2**20:.0f}MB"


def _proportional_sizes(pids: list[int]) -> dict[int, int]:
    """PSS, which counts a shared page once among all. Resident sizes would add up to far more."""
    sizes = {}
    for pid in pids:
        with suppress(psutil.Error):
            sizes[pid] = psutil.Process(pid).memory_full_info().pss
    return sizes
