"""The daemon: starts its parts, reads its config directory, and stops them again.

It installs no signal handler and configures no logging: that is for whoever hosts it.
"""

from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from twisted.internet.defer import Deferred, DeferredList, DeferredLock, TimeoutError

from crawld.config import DaemonSettings, load_settings
from crawld.config.paths import SETTINGS_FILE
from crawld.daemon import signals
from crawld.daemon.alerts.watch import Alerts
from crawld.daemon.commands import Commands
from crawld.daemon.console.server import Console
from crawld.daemon.console.shell import Shell
from crawld.daemon.context import Context, log
from crawld.daemon.control import ControlSocket
from crawld.daemon.job import ManagedJob
from crawld.daemon.job_files import Changes, Listing, look
from crawld.daemon.jobs import JobRegistry
from crawld.daemon.memory import MemoryGuard
from crawld.daemon.run_handle import Launcher
from crawld.daemon.state_watch import StateWatch
from crawld.daemon.web.monitor import Monitor
from crawld.daemon.web.server import WebServer
from crawld.exceptions import ConfigError, CrawldError
from crawld.signals import SignalManager
from crawld.util.clock import Alarm, Reactor, wall_time
from crawld.util.threads import BlockingThread
from crawld.util.waiting import Latch

LOOK_SECONDS = 0.8
SETTLE_SECONDS = 0.5
LOOK_AGAIN_SECONDS = 2.0
DRAIN_SECONDS = 8.0


class Daemon:
    """Runs the jobs of a config directory. Their code runs wherever `launcher` puts it."""

    def __init__(
        self, reactor: Reactor, config_dir: Path, state_dir: Path, launcher: Launcher
    ) -> None:
        self.reactor = reactor
        self.signals = SignalManager(log, self)
        self.failure: CrawldError | None = None  # why it has stopped without being asked to
        context = Context(reactor, config_dir.absolute(), state_dir.absolute(), self.signals)
        registry = JobRegistry(context, launcher)
        self.context, self.registry, self._launcher = context, registry, launcher
        self.console = Console(context, partial(Shell, self.commands("console"), self))
        self.memory = MemoryGuard(context, registry, launcher)
        self.alerts = Alerts(context, registry, self.memory)
        self._control = ControlSocket(context, self.commands("command"), launcher.broker)
        self._state_watch = StateWatch(context, registry, self._control)
        authenticate, state_loss = self.console.authenticate, self._state_watch.loss
        act = self.commands("page").actions.act
        self.web = WebServer(
            Monitor(context, registry, self.memory, self.alerts, authenticate, state_loss, act)
        )
        self._changes = Changes()
        self._looked_again = 0.0
        self._reading = DeferredLock()
        self._heartbeat = Alarm(reactor, self._beat)
        self._resources = ExitStack()
        self._released = Latch()
        self._stopped = Latch()

    @property
    def console_address(self) -> tuple[str, int] | None:
        return self.console.address

    def commands(self, source: str) -> Commands:
        """`source` is how the log says where they came from."""
        return Commands(self.context, self.registry, self, source)

    async def start(self) -> None:
        """Returns once the jobs are loaded. Raises CrawldError, and then holds nothing."""
        try:
            async with self._reading:
                await self._start()
        except BaseException:
            await self.stop()
            raise

    async def reload(self) -> None:
        """Reads everything again. If crawld.toml is bad, raises after reading the jobs."""
        async with self._reading:
            if not self.context.serving:
                return
            self.signals.send(signals.daemon_reloading)
            try:
                listing = await self._list_files()
                await self._read(self._changes.accept(listing) | {self._settings_file})
                await self.registry.checked()
            finally:
                self.signals.send(signals.daemon_reloaded, error=self.context.config_error)
        if self.context.config_error:
            raise ConfigError(self.context.config_error)

    async def stop(self) -> None:
        """Commits every open run, to be continued by the next start. Takes under 10 s."""
        self.stop_soon()
        await self.stopped()

    def stop_soon(self) -> None:
        if not self.context.stopping:
            was_serving, self.context.serving, self.context.stopping = (
                self.context.serving,
                False,
                True,
            )
            Deferred.fromCoroutine(self._stop(was_serving))

    def released(self) -> Deferred[None]:
        """Fires when another daemon could start on the same state directory."""
        return self._released.wait()

    def stopped(self) -> Deferred[None]:
        """Fires when the daemon has stopped, whoever asked it to."""
        return self._stopped.wait()

    @property
    def _settings_file(self) -> Path:
        return self.context.config_dir / SETTINGS_FILE

    def _list_files(self) -> Deferred[Listing]:
        return self.context.reader.call(look, self.context.config_dir, self.registry.bases())

    async def _start(self) -> None:
        self.context.reader = BlockingThread(self.reactor, "crawld-reads")
        self.context.writer = BlockingThread(self.reactor, "crawld-writes")
        self._resources.callback(self.context.reader.stop)
        self._resources.callback(self.context.writer.stop)
        if not await self.context.reader.call(self.context.config_dir.is_dir):
            raise ConfigError(
                f"{self.context.config_dir}: there is no such directory; name one with --config"
            )
        paths = self._changes.accept(await self._list_files())
        self.context.settings = await self.context.reader.call(
            load_settings, self.context.config_dir
        )
        self.memory.check(self.context.settings)
        self._resources.callback(self._state_watch.release)
        await self.context.reader.call(self._state_watch.claim)
        await self._configure(self.context.settings)
        self._launcher.start()
        await self._read_jobs(paths)
        await self.registry.checked()
        if self.context.stopping:
            return
        self._state_watch.listen()
        self.context.serving = True
        log.info(
            "ready: %d jobs from %s, state in %s",
            len(self.registry.jobs),
            self.context.config_dir,
            self.context.state_dir,
        )
        self.alerts.follow()
        self.registry.admit()
        for job in self.registry.listed():
            job.follow_up()
        self.memory.watch(soon=True)
        self._heartbeat.set(LOOK_SECONDS)
        self.signals.send(signals.daemon_started)

    async def _configure(self, settings: DaemonSettings) -> None:
        """If any part cannot take the settings, raises and leaves all as they were."""
        await self.alerts.prepare(settings)
        async with self.web.moving_to(settings.web):
            await self.console.configure(settings)

    def _beat(self) -> None:
        self._heartbeat.set(LOOK_SECONDS)
        self.registry.look(wall_time(self.reactor))
        if not self._reading.locked:
            Deferred.fromCoroutine(self._look_for_changes())

    async def _look_for_changes(self) -> None:
        async with self._reading:
            await self._mend_state()
            if not self.context.serving:
                return
            try:
                listing = await self._list_files()
            except ConfigError as error:
                self._keep_settings(error)  # and the jobs: an unreadable directory is not empty
                self._changes.doubt(self._settings_file)
                return
            await self._read(self._changes.settle(listing))
            if self.reactor.seconds() >= self._looked_again + LOOK_AGAIN_SECONDS:
                self._looked_again = self.reactor.seconds()
                await self.registry.look_again(self._changes.is_settled)
                await self.registry.look_for_other_runs()
            if self._changes.unsettled and self.context.serving:
                self._heartbeat.cancel()
                self._heartbeat.set(SETTLE_SECONDS)

    async def _mend_state(self) -> None:
        try:
            if await self._state_watch.mend():
                await self._read_settings()  # which writes a new console.password
        except CrawldError as error:
            self.failure = CrawldError(f"the daemon's state is gone, and it cannot go on: {error}")
            log.error("%s", self.failure)
            self.stop_soon()

    async def _read(self, paths: set[Path]) -> None:
        if self._settings_file in paths and self.context.serving and await self._read_settings():
            paths = paths | self._changes.settled_paths()  # the defaults may have changed
        await self._read_jobs(paths)

    async def _read_settings(self) -> bool:
        try:
            settings = await self.context.reader.call(load_settings, self.context.config_dir)
            self.memory.check(settings)
            await self._configure(settings)
        except CrawldError as error:
            self._keep_settings(error)
            return False
        if settings.state_dir != self.context.settings.state_dir:
            log.warning("a new state_dir takes effect when the daemon is next started")
        self.context.settings, self.context.config_error = settings, None
        self._control.follow()
        self.memory.watch()
        self.alerts.follow()
        self.registry.admit()
        return True

    def _keep_settings(self, error: CrawldError) -> None:
        said, self.context.config_error = (
            self.context.config_error,
            f"{error}\nThe old settings stay in force.",
        )
        if said != self.context.config_error:
            log.error("%s", self.context.config_error)

    async def _read_jobs(self, paths: set[Path]) -> None:
        for path in sorted(paths - {self._settings_file}):
            if self.context.stopping:
                break
            if path in self._changes.accepted:
                await self.registry.read(path)
            else:
                self.registry.remove(path)

    async def _stop(self, was_serving: bool) -> None:
        try:
            if was_serving:
                log.info("stopping")
            self.signals.send(signals.daemon_stopping)
            self._heartbeat.cancel()
            self.memory.stop()
            await self._drain()
            await self._launcher.close()
            await self.registry.close()
            await self.console.close()
            await self.web.close()
            await self._state_watch.stop_listening()
            if was_serving:
                log.info("stopped")
        finally:
            self._resources.close()
            self._released.open()
            await self._control.hang_up()
            self._stopped.open()

    async def _drain(self) -> None:
        jobs = list(self.registry.jobs.values())
        work = [Deferred.fromCoroutine(_close(job)) for job in jobs]
        work.append(self._reading.run(lambda: None))
        drained: Deferred[object] = Deferred()
        # Alerts come last, since a run may fail as it closes.
        closed = DeferredList(work)
        flushed = closed.addCallback(lambda _: Deferred.fromCoroutine(self.alerts.flush()))
        flushed.addCallback(drained.callback)
        with suppress(TimeoutError):
            await drained.addTimeout(DRAIN_SECONDS, self.reactor)
        self.alerts.close()
        for job in jobs:
            if job.runner.is_active:
                log.warning("%s did not close in time; it continues from its last commit", job.name)


async def _close(job: ManagedJob) -> None:
    job.follow_up()
    await job.save()
    await job.runner.settled()
    await job.save()
    job.runner.abandon()
