"""The Daemon class inside a host's reactor, with a calendar that the test turns."""

import gc
import logging
import threading
import time
from pathlib import Path

import pytest

from crawld.crawler import Crawler
from crawld.daemon import signals, supervisor
from crawld.daemon.job_status import outputs_of
from crawld.daemon.supervisor import Daemon
from crawld.embed.launcher import LocalLauncher
from crawld.engine.runtime import Runtime
from crawld.util.clock import sleep
from tests.support.reactor import react
from tests.support.site import page

HOUR = 3600


class Host:
    def __init__(self, project, reactor):
        self.project, self.reactor = project, reactor
        self.now = time.time() // HOUR * HOUR + 60
        reactor.wall_seconds = lambda: self.now
        self.finished = []

    async def start(self):
        self.daemon = Daemon(
            self.reactor, self.project.etc, self.project.state, LocalLauncher(Runtime(self.reactor))
        )
        self.daemon.signals.connect(self._finished, signals.run_finished)
        await self.daemon.start()
        self.jobs = self.daemon.registry.jobs

    async def turn(self, seconds):
        """Moves the calendar, and lets the daemon look at it."""
        self.now += seconds
        await sleep(self.reactor, 2 * supervisor.LOOK_SECONDS)

    async def until(self, condition):
        while not condition():
            await sleep(self.reactor, 0.01)

    async def at_rest(self):
        await self.until(lambda: all(job.state == "idle" for job in self.jobs.values()))

    def _finished(self, job, run):
        self.finished.append((job.name, run.number))


@pytest.fixture
def hosted(project, monkeypatch):
    monkeypatch.setattr(supervisor, "LOOK_SECONDS", 0.02)
    project.write("crawld.toml", "[console]\nenabled = false")

    def run(scenario):
        async def main(reactor):
            host = Host(project, reactor)
            await host.start()
            try:
                await scenario(host)
            finally:
                await host.daemon.stop()

        react(main)

    return run


def test_cron_waits_for_its_tick_and_ticks_missed_while_down_make_one_run(project, serve, hosted):
    start = f'start = "{serve({"/": page("home")}).url}/"\ntimezone = "UTC"\n'
    project.job(start + 'schedule = "@hourly"', "cron")
    project.job(start + 'schedule = "every 1000d"', "every")

    async def scenario(host):
        await host.at_rest()
        assert host.finished == [("every", 1)]
        await host.turn(HOUR)
        await host.at_rest()
        assert host.finished[1:] == [("cron", 1)]
        for downtime in (0, 50 * HOUR, 0):
            await host.daemon.stop()
            host.now += downtime
            await host.start()
            await host.turn(0)
            await host.at_rest()
        assert host.finished[2:] == [("cron", 2)]

    hosted(scenario)


def test_ticks_during_a_run_are_skipped_or_make_one_more_run(project, chain, hosted):
    for overlap in ("skip", "queue"):
        project.job(chain.job(f'schedule = "every 1h"\noverlap = "{overlap}"'), overlap)

    async def scenario(host):
        await host.until(lambda: all(job.run for job in host.jobs.values()))
        await host.turn(HOUR)
        await host.turn(HOUR)
        await host.daemon.stop()
        await host.start()
        chain.finish()
        await host.at_rest()
        assert sorted(host.finished) == [("queue", 1), ("queue", 2), ("skip", 1)]

    hosted(scenario)


def test_a_paused_job_sits_out_its_ticks(project, serve, hosted):
    project.job(f'start = "{serve({"/": page("home")}).url}/"\nschedule = "@hourly"')

    async def scenario(host):
        commands = host.daemon.commands("test")
        await commands.actions.act("pause", "job")
        await host.turn(HOUR)
        assert await commands.actions.act("resume", "job") == ["job: idle"]
        await host.turn(HOUR)
        await host.at_rest()
        assert host.finished == [("job", 1)]

    hosted(scenario)


def test_the_host_hears_of_each_change_and_runs_leave_nothing_behind(project, serve, hosted):
    project.job(f'start = "{serve({"/": page("home")}).url}/"\nschedule = "@hourly"')
    heard = []

    def held():
        gc.collect()
        crawlers = sum(isinstance(each, Crawler) for each in gc.get_objects())
        threads = sum(thread.name.startswith("crawld") for thread in threading.enumerate())
        descriptors = len(list(Path("/proc/self/fd").iterdir()))
        return crawlers, threads, descriptors, len(logging.root.manager.loggerDict)

    async def scenario(host):
        host.daemon.signals.connect(lambda new: heard.append(new), signals.job_state_changed)
        for run in range(12):
            await host.turn(HOUR)
            await host.at_rest()
            if run == 1:
                before = held()
        await host.until(lambda: all(map(int.__le__, held(), before)))
        assert heard == ["running", "idle"] * 12

    hosted(scenario)


def test_an_output_that_was_down_catches_up_at_rest(project, serve, hosted, monkeypatch):
    monkeypatch.setattr("crawld.daemon.late_outputs.RETRY_SECONDS", 0.05)
    obstacle = project.root / "out"
    obstacle.write_text("a file, where the output needs a directory")
    output = f'[[outputs]]\nformat = "jsonl"\npath = "{obstacle}/all.jsonl"'
    project.job(f'start = "{serve({"/": page("home")}).url}/"\n{output}')

    async def scenario(host):
        await host.at_rest()
        assert outputs_of(host.jobs["job"])
        obstacle.unlink()
        await host.until(lambda: not outputs_of(host.jobs["job"]))
        assert "home" in (obstacle / "all.jsonl").read_text()

    hosted(scenario)
