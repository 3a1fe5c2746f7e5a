"""A host's delay across real processes, by the server's own clock."""

import signal
from itertools import pairwise

import psutil
import pytest

from tests.support.site import page
from tests.support.system import wait_until

DELAY = 0.3


@pytest.fixture
def site(serve):
    return serve({"*": page("x"), "/robots.txt": ""})


def job(site, name, delay):
    return f'start = "{site.url}/{name}{{1..900}}"\n[http]\ndelay = {delay}'


def wait_for_more(site, name, count=3):
    before = len(site.hits)
    wait_until(lambda: sum(hit.path.startswith(f"/{name}") for hit in site.hits[before:]) >= count)


def assert_polite(hits):
    """The server notes a request late when the machine is busy, which shortens the next gap.

    So one gap may be short by as much as the one before it was long.
    """
    times = [hit.time for hit in hits]
    late = 0
    for earlier, later in pairwise(times):
        spare = later - earlier - DELAY
        assert spare + min(late, DELAY / 2) > -0.02, [round(t - times[0], 2) for t in times]
        late = max(0, spare)


def test_two_jobs_keep_the_stricter_delay_also_while_one_is_stuck(project, launch, site):
    project.job(job(site, "strict", DELAY), "strict")
    daemon = launch()
    wait_for_more(site, "strict")
    project.job(job(site, "eager", 0), "eager")
    wait_for_more(site, "eager")
    assert daemon.jobs()["eager"]["slowed_by"] == ["strict"]
    for stuck, other in (("strict", "eager"), ("eager", "strict")):
        worker = psutil.Process(daemon.jobs()[stuck]["pid"])
        worker.send_signal(signal.SIGSTOP)
        try:
            wait_for_more(site, other, 7)
        finally:
            worker.send_signal(signal.SIGCONT)
        wait_for_more(site, stuck, 2)
    assert_polite(site.hits)


def test_a_run_beside_the_daemon_takes_turns_with_its_jobs(project, launch, site):
    project.job(job(site, "strict", DELAY), "strict")
    daemon = launch()
    wait_for_more(site, "strict")
    beside = project.root / "beside.toml"
    beside.write_text(job(site, "beside", 0))
    run = project.start("run", beside)
    wait_for_more(site, "beside")
    assert project.crawld("try", beside, f"{site.url}/tried").returncode == 0
    run.kill()
    wait_for_more(site, "strict")
    assert "/tried" in site.paths
    assert_polite(site.hits)
    daemon.wait_for("strict", slowed_by=[])
