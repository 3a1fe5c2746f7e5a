"""What a daemon announces on `daemon.signals`. The comment beside each lists its arguments.

It also sends `memusage_warning_reached`, from `crawld.signals`.
"""

import logging

from crawld.daemon.context import log
from crawld.signals import SignalManager

daemon_started = "daemon_started"
daemon_reloading = "daemon_reloading"
daemon_reloaded = "daemon_reloaded"  # error (None if crawld.toml was good)
daemon_stopping = "daemon_stopping"
job_state_changed = "job_state_changed"  # job, old, new (as `crawld status` shows them)
run_opened = "run_opened"  # job
run_finished = "run_finished"  # job, run (it has ended, and cannot be continued)
disk_trouble = "disk_trouble"  # job, trouble (None when it is over)
memory_limit_reached = "memory_limit_reached"  # job (which is being restarted), reason


class Announcer:
    """Logs and signals each change of one job's state, and of its trouble with writing."""

    def __init__(self, signals: SignalManager, job: object, name: str) -> None:
        self.trouble: str | None = None
        self._state: str | None = None
        self._signals, self._job, self._name = signals, job, name

    def tell(self, state: str, trouble: str | None) -> None:
        old, old_trouble = self._state, self.trouble
        self._state, self.trouble = state, trouble
        if trouble != old_trouble:
            if trouble:
                log.error("%s is held up: %s", self._name, trouble)
            else:
                log.info("%s can write again", self._name)
            self._signals.send(disk_trouble, job=self._job, trouble=trouble)
        if state != old:
            level = logging.INFO if old or state != "idle" else logging.DEBUG
            log.log(level, "%s is %s", self._name, state)
            self._signals.send(job_state_changed, job=self._job, old=old, new=state)
