"""Outputs that have a long way to go: many runs, or a disk that their backlog has filled."""

import contextlib
import errno
import json
import os
import subprocess

import pytest

from crawld.exceptions import CrawldError
from crawld.outputs.capture import SPOOL
from crawld.outputs.sinks.base import Sink
from crawld.store import layout
from tests.outputs.helpers import flat_site, output, read, titles, webhook
from tests.support.daemon import RunningDaemon
from tests.support.simulation import Simulation
from tests.support.site import Reply, page
from tests.support.system import program, wait_until

ALWAYS = 'revisit = "always"\n'


def skip_to(home, number):
    """As if so many runs had been made."""
    layout.open_run_directory(home, number - 1)


def test_a_new_output_passes_over_the_runs_that_are_gone(sim):
    sim.pages |= flat_site("a")
    sim.crawl(ALWAYS)
    skip_to(sim.directory / "job", 525_600)
    began, run = sim.now, sim.crawl(ALWAYS + output("jsonl"))
    assert "outputs/problems" not in run.stats
    assert [item["_run"] for item in read(sim.directory / "job/out.jsonl")] == [
        1,
        1,
        *[525_600] * 2,
    ]
    assert sim.now - began < 5


def test_the_way_through_runs_without_items_is_not_lost_to_a_stop(sim):
    sim.pages |= flat_site()
    sim.crawl(ALWAYS)
    home = sim.directory / "job"
    for number in range(2, 4000):
        layout.run_directory(home, number).mkdir()
    (home / "runs/000001/items.jsonl").unlink()
    crawler = sim.start(ALWAYS + output("jsonl"), paused=True)
    sim.advance(0.1)
    crawler.engine.stop()
    sim.finish(crawler)
    (cursor,) = (path for path in (home / ".outputs").iterdir() if not path.suffix)
    assert 500 <= json.loads(cursor.read_bytes())["cursor"]["run"] < 4000
    sim.crawl(ALWAYS + output("jsonl"))
    assert titles(home / "out.jsonl") == ["home"]


@pytest.mark.parametrize("keep", ["", "keep_runs = 150"])
def test_a_run_does_not_list_the_runs_before_it(sim, monkeypatch, keep):
    sim.pages |= flat_site()
    home = sim.directory / "job"
    for number in range(1, 161):
        layout.run_directory(home, number).mkdir(parents=True)
    job = ALWAYS + keep + output("jsonl") + output("warc")
    sim.crawl(job)
    listed, real = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(path) or real(path))
    sim.crawl(job)
    assert home / "runs" not in listed
    assert layout.run_numbers(home) == list(range(13 if keep else 1, 163))
    assert home / "runs" in listed
    assert not list(home.glob(f"runs/*/{SPOOL}"))


@pytest.mark.parametrize("format", ["jsonl", "csv", "sqlite"])
def test_a_batch_that_is_tried_again_on_a_full_disk_arrives_once(sim, monkeypatch, format):
    def no_room(path, content):
        raise OSError(errno.ENOSPC, "No space left on device")

    async def send_and_break(sink, batch, *rest):
        await send(sink, batch, *rest)
        tries.append(batch.key)
        if len(tries) == 1:
            raise OSError(errno.EIO, "Input/output error")

    sim.pages |= flat_site("a")
    sim.crawl(ALWAYS + output(format))
    send, tries = Sink.send, []
    monkeypatch.setattr("crawld.outputs.cursor.replace_file", no_room)
    monkeypatch.setattr(Sink, "send", send_and_break)
    assert "outputs/problems" not in sim.crawl(ALWAYS + output(format)).stats
    assert tries == [tries[0]] * 2
    assert titles(sim.directory / f"job/out.{format}") == ["home", "a"] * 2


def test_an_output_that_is_added_at_rest_is_fed_at_once(project, serve):
    start = f'start = "{serve(flat_site("a")).url}/"'
    project.job(start)
    daemon, home = RunningDaemon(project), project.directory()
    daemon.wait_for(outcome="finished")
    project.job(start + output("jsonl"))
    wait_until(lambda: len(read(home / "out.jsonl")) == 2)
    daemon.stop()
    project.job(start + output("jsonl") + output("jsonl", "second.jsonl"))
    daemon.start()
    wait_until(lambda: len(read(home / "second.jsonl")) == 2)
    assert titles(home / "out.jsonl") == ["home", "a"]
    assert daemon.wait_for(state="idle")["run"] == 1


class Backlog:
    """A job on a small disk, with three large runs that its webhook has yet to take."""

    def __init__(self, project, serve):
        self.project = project
        self.is_up, self.taken = False, {}
        earlier = Simulation(project.state / "jobs", flat_site(*"abc"))
        for _ in range(3):
            run = layout.run_directory(project.directory(), earlier.crawl(ALWAYS).number)
            (run / "crawl.log").write_bytes(bytes(2**20))
        self.site = serve(flat_site(*"abc"))
        hook = webhook(serve({"*": self._receive}).url)
        project.job(f'start = "{self.site.url}/"\nschedule = "@yearly"\nkeep_runs = 1\n{hook}')

    def _receive(self, hit):
        if self.is_up:
            assert self.taken.setdefault(hit.headers["Idempotency-Key"], hit.body) == hit.body
        return Reply(status=200 if self.is_up else 503)

    def fill_disk(self):
        filler = self.project.state / "filler"
        with contextlib.suppress(OSError), filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(4096))

    @property
    def runs(self):
        return [item["_run"] for body in self.taken.values() for item in json.loads(body)["items"]]


@pytest.fixture
def backlog(project, serve):
    project.state.mkdir()
    mount = [program("mount"), "-t", "tmpfs", "-o", "size=16m", "tmpfs", project.state]
    mounted = subprocess.run(mount, capture_output=True, text=True)
    if mounted.returncode:
        pytest.skip(f"cannot mount a tmpfs: {mounted.stderr.strip()}")
    try:
        yield Backlog(project, serve)
    finally:
        project.close()
        subprocess.run([program("umount"), project.state], check=True)


@pytest.mark.parametrize("when", ["in a run", "at rest", "before a restart"])
def test_a_backlog_that_has_filled_the_disk_is_delivered_and_makes_room(project, backlog, when):
    daemon = RunningDaemon(project)
    daemon.wait_for(outputs=bool)
    if when == "in a run":
        backlog.site.pages["/b"] = lambda hit: backlog.fill_disk() or page("b" * 50_000)
    else:
        backlog.fill_disk()
    if when == "before a restart":
        daemon.kill()
        backlog.fill_disk()
        daemon.start()
    else:
        with contextlib.suppress(CrawldError):  # which says that the job is held up
            daemon.ask("start", "job")
        daemon.wait_for(state="paused")
    backlog.is_up = True
    if when == "before a restart":
        daemon.wait_for(state="idle")
        daemon.ask("start", "job")
    daemon.wait_for(run=4, outcome="finished", outputs={})
    assert backlog.runs == sorted([1, 2, 3, 4] * 4)
    wait_until(lambda: layout.run_numbers(project.directory()) == [4])


def test_the_command_makes_room_too(project, backlog):
    assert project.run().stats["outputs/problems"]
    backlog.fill_disk()
    backlog.is_up = True
    assert project.run().code == 1
    assert layout.run_numbers(project.directory()) == [4]
    assert backlog.runs == sorted([1, 2, 3, 4] * 4)
    assert project.run().code == 0
