"""Running short of memory and of disk."""

import contextlib
import resource
import subprocess

import pytest

HOG = """
from crawld import signals

class Hog:
    @classmethod
    def from_crawler(cls, crawler):
        warning = signals.memusage_warning_reached
        crawler.signals.connect(lambda: crawler.log.error("heard"), warning)
        return cls()

    def process_item(self, item):
        Hog.hoard = b"x" * 160 * 2**20 if not hasattr(Hog, "hoard") else Hog.hoard
        return item
"""
MEMORY = "[memory]\nwarn = '150MB'\nlimit = '160MB'\ninterval = '200ms'"


@pytest.fixture
def hog(project, chain):
    project.write("hog.py", HOG)
    project.job(chain.job('pipelines = "hog:Hog"'))


def test_with_no_supervisor_the_memory_limit_pauses_jobs(launch, hog):
    daemon = launch(MEMORY)
    assert "past memory.limit" in daemon.wait_for(state="paused")["reason"]
    assert daemon.stop() == 0
    assert daemon.output.count("past memory.warn") == daemon.output.count("job: heard") == 1


def test_after_three_memory_exits_jobs_come_back_paused(project, launch, hog):
    project.env["NOTIFY_SOCKET"] = str(project.root / "supervisor")
    project.write("crawld.toml", f"{MEMORY}\n[console]\nenabled = false")
    assert [project.crawld("daemon").returncode for _ in range(3)] == [75] * 3
    daemon = launch()
    assert "memory limit 3 times" in daemon.wait_for(state="paused")["reason"]
    titles = daemon.titles()
    assert len(set(titles)) == len(titles) >= 3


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
    usual = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1, usual[1]))
    daemon.wait_for(state="paused", reason=bool)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, usual)
    goes_on_to_the_end(daemon, chain)
