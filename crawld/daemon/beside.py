"""Lets `crawld run` and `crawld try` share host limits with a daemon on their state directory."""

import logging
import socket
from contextlib import suppress
from pathlib import Path

from crawld.daemon.client import HOSTS_REQUEST, socket_address
from crawld.engine.runtime import Runtime
from crawld.hosts.leases import HostLeases
from crawld.util.channel import Channel
from crawld.util.clock import Alarm, Reactor

log = logging.getLogger("crawld")

LOOK_SECONDS = 0.25
SILENT_SECONDS = 5.0


def runtime_beside(reactor: Reactor, state_dir: Path) -> Runtime:
    """It crawls alone while there is no daemon, and joins one that starts meanwhile."""
    runtime = Runtime(reactor, is_shared=True)
    assert runtime.leases is not None
    _Connector(runtime.leases, state_dir).look()
    return runtime


class _Connector:
    """Keeps trying to reach the daemon's host broker."""

    def __init__(self, leases: HostLeases, state_dir: Path) -> None:
        self._leases = leases
        self._state_dir = state_dir
        self._silent = 0.0
        self._alarm = Alarm(leases.reactor, self.look)

    def look(self) -> None:
        leases = self._leases
        self._alarm.set(LOOK_SECONDS)
        self._silent = 0 if leases.is_current else self._silent + LOOK_SECONDS
        if self._silent == SILENT_SECONDS:
            log.warning("Waiting for the daemon on %s, which keeps hosts' limits", self._state_dir)
        if leases.is_connected:
            return
        with suppress(OSError), socket.socket(socket.AF_UNIX) as end:
            end.setblocking(False)
            with socket_address(self._state_dir) as address:
                end.connect(address)
            end.sendall(HOSTS_REQUEST + b"\n")
            leases.connect(Channel(leases).open(leases.reactor, end))
