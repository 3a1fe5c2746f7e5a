"""Jobs whose code hangs or kills its process, in the real daemon."""

import json
import signal

import psutil
import pytest

from tests.support.daemon import PlainSocket
from tests.support.site import page
from tests.support.system import wait_until

PIPELINES = """
import ctypes, os, re, sys, time

class OnOnePage:
    def __init__(self, fault):
        self.fault = globals()[fault]

    def process_item(self, item):
        if item["title"] == "7":
            self.fault()
        return item

class AsItOpens(OnOnePage):
    def open_spider(self):
        with open("openings", "a") as file:
            file.write("x")
        self.fault()

def spin():
    while True:
        pass

def segfault():
    ctypes.string_at(0)

def hoard():
    heap = []
    while len(heap) < 500:  # so that a broken limit fails the test, and not the machine
        heap.append(b"x" * 2**21)
        time.sleep(0.002)
    time.sleep(60)

def backtrack():
    re.match("(a+)+$", "a" * 60 + "!")

def leave():
    os._exit(3)

def babble():
    sys.stderr.write("抱怨\\n" * 100_000)
"""
PAGES = 12
LIMITS = '[worker]\ntimeout = "3s"\nmemory = "250MB"'


@pytest.fixture
def faulty(project, serve):
    """Writes a job that has this fault, on a host of its own."""
    project.write("faults.py", PIPELINES)
    hosts = (f"127.0.0.{number}" for number in range(2, 99))

    def write(fault, pipeline="OnOnePage", limits=LIMITS):
        site = serve({"*": lambda hit: page(hit.path[1:]), "/robots.txt": ""}, next(hosts))
        plugin = f'[[pipelines]]\nuse = "faults:{pipeline}"\noptions.fault = "{fault}"'
        project.job(f'start = "{site.url}/{{1..{PAGES}}}"\n{limits}\n{plugin}', fault)
        return site

    return write


def test_each_faulty_job_loses_its_one_page_and_a_healthy_job_nothing(
    project, launch, chain, faulty
):
    causes = {
        "spin": "did not answer for 3s",
        "backtrack": "did not answer for 3s",
        "segfault": "crashed (Segmentation fault)",
        "hoard": "grew past [worker] memory (250MB)",
    }
    sites = {fault: faulty(fault) for fault in causes}
    project.job(chain.job(), "healthy")
    daemon = launch()
    worker = daemon.wait_for("healthy", pages=bool)["pid"]
    with PlainSocket(daemon.console_port) as console:
        console.log_in(daemon.password).run("use('healthy')")
        while any(daemon.jobs()[fault]["outcome"] is None for fault in causes):
            assert console.run("engine.running") == "True"
            assert "segfault" in console.run("jobs()")

    for fault, cause in causes.items():
        job = daemon.wait_for(fault, outcome="finished", failed=1, health="warning")
        assert daemon.titles(fault) == sorted(str(n) for n in range(1, PAGES + 1) if n != 7)
        (problem,) = job["problems"]
        assert problem["code"] == "crashed"
        assert cause in problem["message"] and f"{sites[fault].url}/7" in problem["message"]
        listed = project.crawld("failed", fault).stdout
        assert f"{sites[fault].url}/7" in listed and cause in listed
        assert "faults.py" in listed and f"in {fault}" in listed
        assert job["restarts"] == (1 if "answer" in cause else 3)

    assert daemon.wait_for("healthy", restarts=0)["pid"] == worker
    titles = chain.finish()
    daemon.wait_for("healthy", outcome="finished", health="ok")
    assert daemon.titles("healthy") == titles
    assert len(chain.site.paths) == len(titles)


@pytest.mark.parametrize(
    ("fault", "cause"), [("segfault", "Segmentation fault"), ("leave", "exited with status 3")]
)
def test_a_job_that_dies_as_it_opens_fails_and_does_not_loop(project, launch, faulty, fault, cause):
    site = faulty(fault, "AsItOpens")
    daemon = launch()
    job = daemon.wait_for(fault, state="failed", health="failing", pid=None)
    assert cause in job["error"] and "keeps dying" in job["error"]
    assert (project.root / "openings").read_text() == "xxx"

    project.job(f'start = "{site.url}/1"', fault)
    daemon.wait_for(fault, outcome="finished", items=1)


def test_a_module_that_crashes_as_it_is_imported_makes_only_its_job_invalid(project, launch, chain):
    project.write("bad.py", "import ctypes\nctypes.string_at(0)")
    project.job(chain.job('pipelines = "bad:Pipeline"'), "bad")
    project.job(chain.job(), "good")
    daemon = launch()
    assert "while loading its Python" in daemon.wait_for("bad", state="invalid")["error"]
    daemon.wait_for("good", pages=bool)


def test_a_stuck_job_is_shown_as_such_and_can_be_stopped(project, launch, faulty):
    site = faulty("spin", limits="")
    daemon = launch()
    job = daemon.wait_for("spin", reason=lambda reason: "has not answered" in (reason or ""))
    assert f"on {site.url}/7; at 5m it is restarted" in job["reason"]
    with PlainSocket(daemon.console_port) as console:
        console.log_in(daemon.password).send("len(engine.scheduler)\n")
        console.read_until("Waiting for its worker")
    with PlainSocket(daemon.console_port) as console:
        assert "stop" in console.log_in(daemon.password).run("stop('spin')")
    daemon.wait_for("spin", state="stopped", pid=None, failed=0)


def test_kills_from_outside_cost_no_page(project, launch, faulty):
    site = faulty("spin", limits="")
    daemon = launch()
    for kills in range(4):
        wait_until(lambda kills=kills: site.paths.count("/7") > kills)
        psutil.Process(daemon.wait_for("spin", pid=bool)["pid"]).send_signal(signal.SIGKILL)
        job = daemon.wait_for("spin", restarts=kills + 1, failed=0)
    assert "killed from outside (SIGKILL)" in json.dumps(job["problems"])


def test_what_a_job_writes_to_standard_error_is_logged_within_bounds(project, launch, faulty):
    faulty("babble")
    daemon = launch()
    daemon.wait_for("babble", outcome="finished", items=PAGES, health="ok")
    log = project.state / "crawld.log"
    wait_until(lambda: "bytes more)" in log.read_text())
    assert "babble wrote to standard error: 抱怨" in log.read_text()
    assert log.stat().st_size < 200_000


def test_a_file_that_a_plug_in_never_closes_keeps_what_was_written(project, launch, serve):
    project.write(
        "careless.py",
        """
        class Pipeline:
            def __init__(self):
                self.file = open("titles", "a")

            def process_item(self, item):
                self.file.write(item["title"])
                return item
        """,
    )
    site = serve({"/": page("茶")})
    project.run(f'start = "{site.url}/"\npipelines = "careless:Pipeline"')
    assert (project.root / "titles").read_text() == "茶"
    daemon = launch()
    daemon.ask("start", "job")
    daemon.wait_for(run=2, outcome="finished", pid=None)
    assert (project.root / "titles").read_text() == "茶茶"
