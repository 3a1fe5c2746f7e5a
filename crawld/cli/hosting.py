"""The daemon as a process of its own: its reactor, signals, log and exit status."""

import faulthandler
import logging
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from twisted.internet.defer import Deferred

from crawld.cli.daemon_log import DaemonLog
from crawld.daemon.signals import run_finished
from crawld.daemon.supervisor import Daemon
from crawld.daemon.systemd import SystemdReporter, under_systemd
from crawld.exceptions import CrawldError
from crawld.util.clock import Alarm, Reactor, steady_reactor
from crawld.util.process import end_start_up, prepare_process, release_memory

log = logging.getLogger("crawld.daemon")

OUT_OF_MEMORY = 75  # EX_TEMPFAIL
TIDY_SECONDS = 5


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
    supervised = under_systemd() and not detached
    daemon = Daemon(reactor, config_dir, state_dir, supervised=supervised)
    daemon_log = DaemonLog()
    errors: list[Exception] = []
    tidying = Alarm(reactor, release_memory)
    daemon.signals.connect(lambda: tidying.set(TIDY_SECONDS), run_finished)

    async def live() -> None:
        try:
            _handle_signals(reactor, daemon)
            if supervised:
                SystemdReporter(daemon)
            await daemon.start()
            daemon_log.open(state_dir)
            if daemon.serving:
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
    if daemon.memory.wants_restart:
        sys.exit(OUT_OF_MEMORY)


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
