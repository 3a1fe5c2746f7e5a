"""The daemon's jobs on the fake clock. Each run has hosts of its own, as in a worker."""

import textwrap
from dataclasses import replace

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from crawld.config import DaemonSettings
from crawld.crawler import Crawler
from crawld.daemon.commands import Commands
from crawld.daemon.context import Context, log
from crawld.daemon.jobs import JobRegistry
from crawld.engine.runtime import Runtime
from crawld.hosts.broker import HostBroker
from crawld.hosts.state import Politeness
from crawld.signals import SignalManager
from crawld.store import layout
from crawld.worker.local_run import LocalRun
from tests.support.project import read_lines
from tests.support.simulation import _Network, _Worker


class _Launcher:
    def __init__(self, sim):
        self.broker = HostBroker(sim.clock, Politeness(sim.clock), may_lease=True)
        self.opened = []
        self._sim = sim

    def open(self, assignment, listener, outer):
        sim, job = self._sim, assignment.job

        class Simulated(Crawler):
            def _start_thread(self):
                return _Worker(sim.clock)

            def _make_downloader(self, runtime):
                return _Network(sim, job.name)

        runtime = Runtime(sim.clock, is_shared=True)
        crawler = Simulated(job, runtime, assignment.directory)
        crawler.beginning = assignment.beginning
        run = LocalRun(crawler, listener, assignment.paused_for)
        self.broker.accept_local(runtime.leases)
        self.opened.append(job.name)
        sim._crawlers.append(crawler)

        def crawl():
            Deferred.fromCoroutine(run.crawl()).addCallback(lambda _: runtime.leases.close())

        sim.clock.callLater(0, crawl)
        return run

    async def perform(self, assignment):
        return {} if assignment.task == "deliver" else ""


class SimulatedDaemon:
    """Jobs and commands, with no sockets. It looks at its jobs every `beat` seconds."""

    console_address = None

    def __init__(self, sim, beat=0.8, **settings):
        self.sim, self.beat = sim, beat
        self.etc, self.state = sim.directory / "etc", sim.directory / "state"
        self.etc.mkdir()
        self._settings = settings
        self._boot()

    def _boot(self):
        clock = self.sim.clock
        self.context = Context(clock, self.etc, self.state, SignalManager(log, self))
        self.context.reader = self.context.writer = _Worker(clock)
        self.configure(**self._settings)
        self.launcher = _Launcher(self.sim)
        self.registry = JobRegistry(self.context, self.launcher)
        self.commands = Commands(self.context, self.registry, self, "test")
        for path in sorted(self.etc.iterdir()):
            self.wait(self.registry.read(path))
        self.context.serving = True
        for job in self.registry.listed():
            job.follow_up()
        self._look()

    def _look(self):
        self.sim.clock.callLater(self.beat, self._look)
        self.registry.look(self.sim.clock.seconds())

    def configure(self, **settings):
        self._settings = settings
        self.context.settings = DaemonSettings.model_validate(settings)

    def kill_and_restart(self, away=0):
        self.sim.kill()
        self.sim.clock.advance(away)
        self._boot()

    def write(self, text="", name="job", http="delay = 0"):
        text = textwrap.dedent(text)
        start = "" if "start =" in text else 'start = "http://site.test/"'
        path = self.etc / f"{name}.toml"
        path.write_text(f"{start}\n{text}\n[http]\nrobots = false\n{http}\n")
        self.wait(self.registry.read(path))
        return self.registry.jobs[name]

    def wait(self, coroutine):
        results = []
        Deferred.fromCoroutine(coroutine).addBoth(results.append)
        self.sim.until(lambda: results)
        if isinstance(results[0], Failure):
            results[0].raiseException()
        return results[0]

    def ask(self, command, job="job", **arguments):
        return self.wait(self.commands.perform(command, job, arguments))

    def job(self, name="job"):
        return self.registry.jobs[name]

    def status(self, name="job"):
        return self.commands.status(name)["jobs"][0]

    def until_ended(self, number, name="job"):
        """That run's record."""
        job = self.job(name)
        self.sim.until(lambda: any(run.number == number for run in job.ended_runs))
        return replace(next(run for run in job.ended_runs if run.number == number))

    def titles(self, number, name="job"):
        directory = layout.run_directory(self.job(name).directory, number)
        return sorted(item["title"] for item in read_lines(directory / layout.ITEMS))
