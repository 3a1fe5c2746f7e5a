"""Running short of memory and of disk."""

import contextlib
import resource
import subprocess

import pytest

from tests.support.daemon import Chain
from tests.support.system import wait_until

HOG = """
from crawld import signals

class Hog:
    @classmethod
    def from_crawler(cls, crawler):
        warning = signals.memusage_warning_reached
        crawler.signals.connect(lambda: crawler.log.error("heard"), warning)
        return cls()

    def process_item(self, item):
        Hog.hoard = b"x" * 260 * 2**20 if not hasattr(Hog, "hoard") else Hog.hoard
        return item
"""
MEMORY = "[memory]\nwarn = '290MB'\nlimit = '300MB'\ninterval = '200ms'"


@pytest.fixture
def hog(project, chain):
    project.write("hog.py", HOG)
    project.job(chain.job('pipelines = "hog:Hog"'))


def test_the_largest_worker_is_restarted_and_at_the_third_time_paused(project, launch, hog, serve):
    other = Chain(serve, "127.0.0.2")
    project.job(other.job(), "small")
    daemon = launch(MEMORY)
    job = daemon.wait_for(state="paused", pid=None)
    assert (job["reason"], job["restarts"]) == (
        "it was restarted 3 times in 10 minutes for memory.limit",
        3,
    )
    assert "past memory.limit" in job["problems"][0]["message"]
    assert daemon.wait_for("small", state="running")["restarts"] == 0
    titles = daemon.titles()
    assert len(set(titles)) == len(titles) >= 3
    assert daemon.stop() == 0
    assert "job: heard" in daemon.output


def test_past_the_warning_level_no_further_run_is_admitted(project, launch, hog, chain):
    daemon = launch("[memory]\nwarn = '250MB'\ninterval = '100ms'")
    wait_until(lambda: "past memory.warn" in daemon.output)
    project.job(chain.job(), "late")
    assert "past memory.warn" in daemon.wait_for("late", state="waiting")["reason"]
    daemon.ask("stop", "job")
    daemon.wait_for("late", state="running")


@pytest.fixture
def small_disk(project):
    project.state.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", project.state]
    mounted = subprocess.run(mount, capture_output=True, text=True)
    if mounted.returncode:
        pytest.skip(f"cannot mount a tmpfs: {mounted.stderr.strip()}")
    yield
    project.close()
    subprocess.run(["umount", project.state], check=True)


def goes_on_to_the_end(daemon, chain):
    daemon.wait_for(state="running", reason=None)
    titles = chain.finish()
    daemon.wait_for(outcome="finished", run=1)
    assert daemon.titles() == titles


@pytest.mark.parametrize("restart", [False, True])
def test_a_full_disk_pauses_a_job_until_there_is_room(project, launch, chain, small_disk, restart):
    project.job(chain.job())
    daemon = launch()
    daemon.wait_for(pages=lambda pages: pages)
    filler = project.state / "filler"

    def fill():
        with contextlib.suppress(OSError), filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(4096))

    fill()
    assert "goes on by itself" in daemon.wait_for(state="paused")["reason"]
    if restart:
        assert daemon.stop() == 0
        fill()
        daemon.start()
        daemon.wait_for(state="paused", reason=bool)
    filler.unlink()
    goes_on_to_the_end(daemon, chain)


def test_a_job_outlasts_files_that_cannot_grow(project, launch, chain):
    project.job(chain.job())
    daemon = launch(stdout=subprocess.DEVNULL)
    daemon.wait_for(pages=lambda pages: pages)
    worker = daemon.jobs()["job"]["pid"]
    usual = resource.prlimit(worker, resource.RLIMIT_FSIZE)
    resource.prlimit(worker, resource.RLIMIT_FSIZE, (1, usual[1]))
    daemon.wait_for(state="paused", reason=bool)
    resource.prlimit(worker, resource.RLIMIT_FSIZE, usual)
    goes_on_to_the_end(daemon, chain)
