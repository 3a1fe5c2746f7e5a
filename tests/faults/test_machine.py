"""The real process on a machine that fails it: a full disk, a damaged file, a clock, a killer."""

import signal
import subprocess
import time
from itertools import pairwise
from pathlib import Path

import pytest

from tests.support.project import read_lines
from tests.support.site import Reply, page
from tests.support.system import missing, program, wait_until
from tests.test_run import titles, tree


@pytest.fixture
def filler(project):
    """Puts the state on a small disk. The file that it names can take up all the room."""
    project.state.mkdir()
    mount = [program("mount"), "-t", "tmpfs", "-o", "size=16m", "tmpfs", project.state]
    mounted = subprocess.run(mount, capture_output=True, text=True)
    if mounted.returncode:
        pytest.skip(f"cannot mount a tmpfs: {mounted.stderr.strip()}")
    yield project.state / "filler"
    project.close()
    subprocess.run([program("umount"), project.state], check=True)


def fill(path):
    with pytest.raises(OSError, match="No space left"):
        path.write_bytes(bytes(17 * 2**20))


def test_a_full_disk_holds_the_run_until_there_is_room(project, serve, filler):
    pages = tree(60)
    pages["/20"] = lambda hit: fill(filler) or pages["*"](hit)
    site = serve(pages)
    output = project.root / "output"
    with output.open("w") as stream:
        job = project.job(f'start = "{site.url}/"\n[http]\ndelay = "10ms"')
        process = project.start("run", job, stdout=stream)
    wait_until(lambda: "holding the crawl" in output.read_text())
    assert "full" in output.read_text() or "No space left" in output.read_text()
    time.sleep(0.3)
    asked = len(site.paths)
    time.sleep(0.5)
    assert (process.poll(), len(site.paths)) == (None, asked)
    filler.unlink()
    assert process.wait(60) == 0
    items = read_lines(project.directory() / "latest/items.jsonl")
    assert sorted(item["title"] for item in items) == titles(60)
    assert len(site.paths) == 60
    assert "Traceback" not in output.read_text()


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_page_waits_until_its_file_fits_on_the_disk(project, serve, filler, is_stopped):
    filler.write_bytes(bytes(12 * 2**20))  # there is room for the state, but not for the file
    site = serve({"/": "<img src=/large.png>", "/large.png": Reply(bytes(6 * 2**20))})
    job = f'start = "{site.url}/"\npages.p.fields.image = {{ css = "img", type = "file" }}'
    output = project.root / "output"
    with output.open("w") as stream:
        process = project.start("run", project.job(job), stdout=stream)
    wait_until(lambda: "No space left on device; holding the crawl" in output.read_text())
    if is_stopped:
        process.terminate()
        process.wait(60)
    filler.unlink()
    if is_stopped:
        process = project.start("run", project.job(job))
    assert process.wait(60) == 0
    [item] = read_lines(project.directory() / "latest/items.jsonl")
    assert (project.directory() / item["image"]).stat().st_size == 6 * 2**20
    assert site.paths.count("/large.png") == 2  # not again until there is room
    assert "was not stored" not in output.read_text()


@pytest.mark.parametrize("has_run", [False, True])
def test_a_start_on_a_full_disk_is_one_clear_line(project, serve, filler, has_run):
    project.job(f'start = "{serve(tree(4)).url}/"')
    if has_run:
        project.run()
    fill(filler)
    refused = project.run()
    [line] = refused.output.splitlines()
    assert refused.code == 1
    assert line.startswith(f"cannot write {project.state}")
    assert "full" in line or "No space left" in line
    filler.unlink()
    assert project.run().values("title") == titles(4)


def test_a_damaged_database_is_named_nothing_is_deleted_and_the_advice_works(project, serve):
    first = project.run(f'start = "{serve(tree(4)).url}/"')
    database = project.directory() / "state.db"
    whole = database.read_bytes()
    for damaged in [b"no database" * 99, whole[:5000], whole[:8192].ljust(len(whole), b"\xff")]:
        database.write_bytes(damaged)
        run = project.run()
        [line] = run.output.splitlines()
        assert run.code == 1
        assert line.startswith(f"{database} is damaged")
        assert database.read_bytes() == damaged
    database.rename(project.root / "damaged.db")
    again = project.run()
    assert (again.code, again.directory.name) == (0, "000002")
    assert first.values("title") == titles(4)


def test_a_system_clock_that_jumps_neither_stalls_nor_rushes_a_crawl(project, serve):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    offset = project.write("offset", "+0")
    project.env |= {
        "LD_PRELOAD": str(library or missing("libfaketime")),
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "NO_FAKE_STAT": "1",
    }
    jumps = {2: "+800d", 4: "-800d", 6: "+0"}

    def chain(hit):
        number = int(hit.path[1:])
        if number in jumps:
            project.write("offset.new", jumps[number]).replace(offset)
        return page(number, f"/{min(number + 1, 7)}")

    site = serve({"*": chain, "/robots.txt": ""})
    run = project.run(
        f'start = "{site.url}/0"\n[limits]\ntime = "1h"\n[http]\ndelay = "200ms"\nretries = 0'
    )
    assert run.code == 0, run.output
    assert run.stats["finish_reason"] == "finished"
    assert site.paths == [f"/{number}" for number in range(8)]
    assert sum(b.time - a.time for a, b in pairwise(site.hits[1:])) > 6 * 0.2
    fetched = {item["title"]: item["_fetched"][:4] for item in run.items}
    assert fetched["5"] < fetched["0"] < fetched["3"]
    assert 0 < run.stats["elapsed_time_seconds"] < 3600


KILLERS = """
import ctypes, os, signal
from crawld.util.clock import sleep

class Killer:
    @classmethod
    def from_crawler(cls, crawler):
        killer = cls()
        killer.reactor = crawler.reactor
        return killer

class AfterAwait(Killer):
    async def process_item(self, item):
        await sleep(self.reactor, 0.02)
        if item["title"] == "第20页":
            os.abort()
        return item

class OnRequest(Killer):
    def process_request(self, request):
        if request.url.endswith("/20"):
            os._exit(9)

class OnResponse(Killer):
    def process_response(self, request, response):
        if request.url.endswith("/20"):
            os.kill(os.getpid(), signal.SIGKILL)
        return response

class OnOutput(Killer):
    def process_spider_output(self, response, result):
        if response.url.endswith("/20"):
            ctypes.string_at(0)
        yield from result
"""


@pytest.mark.parametrize(
    ("key", "name", "code"),
    [
        ("pipelines", "AfterAwait", -signal.SIGABRT),
        ("middlewares", "OnRequest", 9),
        ("middlewares", "OnResponse", -signal.SIGKILL),
        ("middlewares", "OnOutput", -signal.SIGSEGV),
    ],
)
def test_a_page_is_set_aside_wherever_and_however_it_kills(project, serve, key, name, code):
    site = serve(tree(40))
    project.write("killers.py", KILLERS)
    project.job(
        f'start = "{site.url}/"\n{key} = ["killers:{name}"]\n[http]\ndelay = 0\nper_host = 16'
    )
    runs = [project.run() for _ in range(5)]
    assert [run.code for run in runs] == [code] * 4 + [0], runs[-1].output
    assert runs[-1].values("title") == sorted(set(titles(40)) - {"第20页"})
    assert f"{site.url}/20: set aside" in runs[-1].output
