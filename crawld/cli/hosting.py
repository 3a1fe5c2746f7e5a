"""The daemon as a process of its own: its reactor, signals, log and exit status."""

import faulthandler
import logging
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from twisted.internet.defer import Deferred

from crawld.cli.daemon_log import DaemonLog
from crawld.daemon.supervisor import Daemon
from crawld.daemon.systemd import SystemdReporter, under_systemd
from crawld.daemon.workers import WorkerLauncher
from crawld.exceptions import CrawldError
from crawld.util.clock import Reactor, steady_reactor
from crawld.util.process import end_start_up, prepare_process

log = logging.getLogger("crawld.daemon")


def serve(
    config_dir: Path,
    state_dir: Path,
    *,
    on_ready: Callable[[Daemon], object] = lambda _: None,
    detached: bool = False,
) -> None:
    """Runs a daemon until it stops. Raises CrawldError if it cannot start."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    prepare_process()
    faulthandler.enable()  # the watchdog's SIGABRT then shows where the reactor was stuck
    reactor = steady_reactor()
    daemon = Daemon(reactor, config_dir, state_dir, WorkerLauncher(reactor))
    daemon_log = DaemonLog()
    errors: list[Exception] = []

    async def live() -> None:
        try:
            _handle_signals(reactor, daemon)
            if under_systemd() and not detached:
                SystemdReporter(daemon.context, daemon.registry)
            await daemon.start()
            daemon_log.open(state_dir)
            if daemon.context.serving:
                on_ready(daemon)
            await daemon.stopped()
        except Exception as error:
            errors.append(error)
            await daemon.stop()
        finally:
            reactor.stop()

    end_start_up()
    reactor.callWhenRunning(lambda: Deferred.fromCoroutine(live()))
    try:
        reactor.run()
    finally:
        daemon_log.close()
    if errors:
        raise errors[0]
    if daemon.failure:
        raise daemon.failure


def _handle_signals(reactor: Reactor, daemon: Daemon) -> None:

    async def reload() -> None:
        log.info("reload (SIGHUP)")
        with suppress(CrawldError):  # the daemon has logged it
            await daemon.reload()

    def hang_up() -> None:
        Deferred.fromCoroutine(reload())

    signal.signal(signal.SIGHUP, lambda *_: reactor.callFromThread(hang_up))
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: reactor.callFromThread(daemon.stop_soon))
