"""What every `RunHandle` promises, in a worker process and in this one."""

import pickle
from pathlib import Path

import pytest

from crawld.config import load_job
from crawld.daemon.workers import WorkerLauncher
from crawld.embed.launcher import LocalLauncher
from crawld.engine.runtime import Runtime
from crawld.exceptions import ConfigError, CrawldError, JobLocked
from crawld.util.clock import sleep
from crawld.worker.protocol import Assignment
from tests.support.reactor import react
from tests.support.site import page

EXAMPLES = Path(__file__).parents[2] / "etc"


class Listener:
    """A run's listener and a console session, which keeps what it is told."""

    number = 1

    def __init__(self, reactor, launcher, assignment):
        self.reactor, self.told, self.printed = reactor, {}, ""
        self.handle = launcher.open(assignment, self, None)
        assert (self.told, self.handle.status) == ({}, None)

    def __getattr__(self, name):
        return lambda value: self.told.update({name: value})

    def write(self, text):
        self.printed += text

    def verbs(self):
        return {"help": "help"}

    def daemon(self):
        return None

    async def until(self, condition):
        while not condition():
            await sleep(self.reactor, 0.01)

    async def hears(self, name):
        await self.until(lambda: name in self.told)
        return self.told.pop(name)


@pytest.fixture(params=["worker", "local"])
def play(request, project):
    """Runs a scenario, which is given the launcher and a function that opens the job's run."""

    def run(scenario):
        async def main(reactor):
            is_local = request.param == "local"
            launcher = LocalLauncher(Runtime(reactor)) if is_local else WorkerLauncher(reactor)
            launcher.start()

            def open_run(**options):
                return Listener(reactor, launcher, assignment_of(project, "run", **options))

            try:
                await scenario(launcher, open_run)
            finally:
                await launcher.close()

        react(main)

    return run


def assignment_of(project, task, **options):
    return Assignment(task, load_job(project.etc / "job.toml"), project.directory(), **options)


def test_a_run_is_steered_stopped_and_continued(project, chain, play):
    chain.site.pages["/extra"] = page("extra")
    project.job(chain.job())

    async def scenario(launcher, open_run):
        first = open_run(paused_for="at first")
        assert (await first.hears("run_opened")).number == 1
        await first.handle.call("add", url=f"{chain.site.url}/extra")
        assert chain.site.hits == []
        with pytest.raises(CrawldError, match="not a valid URL"):
            await first.handle.call("add", url="http://")
        first.handle.pause(None)
        await first.until(lambda: first.handle.status.stats.get("page_count", 0) > 2)
        assert isinstance(await open_run().hears("run_broke"), JobLocked)

        await first.handle.enter(first, "engine.pause('by hand')")
        assert await first.hears("run_paused") == "by hand"
        first.handle.stop("stopped")
        stopped = await first.hears("run_closed")
        assert (stopped.status, stopped.ended) == ("stopped", None)

        pages = len(chain.finish()) + 1
        run = await open_run().hears("run_closed")
        assert (run.number, run.status, run.stats["item_scraped_count"]) == (1, "finished", pages)

    play(scenario)


def test_python_keeps_its_variables_until_the_session_ends(project, chain, play):
    project.job(chain.job())

    async def scenario(launcher, open_run):
        run = open_run(paused_for="")
        await run.hears("run_opened")
        lines = ["def name():", "    return '爬' + settings.name", "", "name()"]
        assert [await run.handle.enter(run, line) for line in lines] == [True, True, False, False]
        assert run.printed == "'爬job'\n"
        run.handle.reset_console(run.number, forget=True)
        await run.handle.enter(run, "name()")
        assert "NameError" in run.printed
        run.handle.stop("cancelled")
        assert (await run.hears("run_closed")).status == "cancelled"

    play(scenario)


def test_a_check_names_what_is_wrong_with_a_jobs_python(project, chain, play):
    project.write("unbuildable.py", "class Pipeline:\n    def __init__(self): 1 / 0")
    project.job(chain.job('pipelines = "unbuildable:Pipeline"'))

    async def scenario(launcher, open_run):
        await launcher.perform(assignment_of(project, "check"))
        with pytest.raises(ConfigError, match="division by zero"):
            await launcher.perform(assignment_of(project, "build"))

    play(scenario)


def test_every_example_job_can_be_sent_to_a_worker(monkeypatch):
    monkeypatch.setenv("PRACTICE_PASSWORD", "open sesame")
    paths = [path for path in EXAMPLES.rglob("*.toml") if path.name != "crawld.toml"]
    assert paths
    for job in map(load_job, paths):
        assert pickle.loads(pickle.dumps(job)).crawl_hash == job.crawl_hash
