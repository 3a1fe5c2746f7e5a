"""What every part of the daemon works with."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from crawld.config import DaemonSettings
from crawld.signals import SignalManager
from crawld.util.clock import Reactor
from crawld.util.threads import BlockingThread


@dataclass
class Context:
    """The daemon's places, threads and settings. Only the supervisor changes it."""

    reactor: Reactor
    config_dir: Path
    state_dir: Path
    signals: SignalManager
    settings: DaemonSettings = field(default_factory=lambda: DaemonSettings.model_validate({}))
    config_error: str | None = None  # why the settings in force are not those on disk
    serving: bool = False
    stopping: bool = False
    # Two threads, so that an fsync never holds up the reading of a new job file.
    reader: BlockingThread = field(init=False)
    writer: BlockingThread = field(init=False)


log = logging.getLogger("crawld.daemon")
