"""`crawld run`, as a real process."""

import json
import os
import pty
import random
import signal
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.nginx import nginx
from tests.support.project import read_lines
from tests.support.site import Reply, page
from tests.support.system import free_port, missing, wait_until

MANUAL = Path("/usr/share/doc/postgresql-doc-15/html")


def tree(size, delay=0):
    """A site in which each page has one way in."""

    def node(hit):
        number = int(hit.path[1:] or 0)
        children = [f"/{child}" for child in (3 * number + 1, 3 * number + 2, 3 * number + 3)]
        links = [child for child in children if int(child[1:]) < size]
        return Reply(page(f"第{number}页", *links), delay=delay)

    return {"/robots.txt": Reply("", 404), "*": node}


def titles(size):
    return sorted(f"第{number}页" for number in range(size))


@pytest.fixture
def manual():
    if not MANUAL.is_dir():
        missing("postgresql-doc-15")
    with nginx(MANUAL, directives="access_log bytes.log combined;") as server:
        yield server


def test_the_one_line_job_gives_every_page_of_the_postgresql_manual(project, manual):
    run = project.run(f'start = "{manual.url}/"')
    assert run.code == 0
    # The first page is both / and /index.html.
    expected = ["", *(path.name for path in MANUAL.glob("*.html"))]
    assert run.values("_url") == sorted(f"{manual.url}/{name}" for name in expected)
    assert all(item["title"] and item["status"] == 200 for item in run.items)


def test_a_second_changes_run_over_the_manual_moves_little_and_gives_nothing(project, manual):
    log = manual.access_log.with_name("bytes.log")
    job = f'start = "{manual.url}/"\nemit = "changes"'
    first = project.run(job)
    second = project.run(job)
    assert len(first.items) > 1000
    assert (second.code, second.items) == (0, [])
    statuses = Counter(line.split()[8] for line in log.read_text().splitlines())
    assert statuses["200"] == statuses["304"] == len(first.items)
    moved = [run.stats["downloader/response_bytes"] for run in (first, second)]
    assert moved[1] < 0.05 * moved[0]


@pytest.mark.parametrize("seed", range(int(os.environ.get("CRAWLD_TEST_SEEDS", 1))))
def test_sigkill_at_any_moment_loses_and_repeats_nothing(project, serve, seed):
    size, chance = 1500, random.Random(seed)
    site = serve(tree(size, delay=0.01))
    job = project.job(f'start = "{site.url}/"\n[http]\ndelay = 0\nper_host = 8')
    items = project.directory() / "runs/000001/items.jsonl"
    visible, kills = b"", 0
    while True:
        stored = {item["_url"] for item in read_whole_lines(items)}
        asked = len(site.hits)
        process = project.start("run", job)
        if chance.random() < 0.25:
            time.sleep(chance.uniform(0.2, 0.9))  # while it starts, or recovers
        else:
            goal = asked + chance.randrange(1, 200)
            wait_until(lambda: len(site.hits) >= goal or process.poll() is not None)  # noqa: B023
            time.sleep(chance.random() / 30)
        process.kill()
        process.wait()
        assert not stored & {site.url + hit.path for hit in site.hits[asked:]}
        content = items.read_bytes() if items.exists() else b""
        assert content.startswith(visible)
        visible = content[: content.rfind(b"\n") + 1]
        kills += 1
        if visible.count(b"\n") > size - 400:
            break

    run = project.run()
    assert (run.code, run.directory.name) == (0, "000001")
    assert kills >= 5
    assert items.read_bytes().startswith(visible)
    assert run.values("title") == titles(size)
    keys = ["item_scraped_count", "page_count", "downloader/response_status_count/200"]
    assert [run.stats[key] for key in keys] == [size] * 3
    seen = (project.directory() / "requests.seen").read_text().split()
    assert len(seen) == len(set(seen)) == size
    assert run.events[-1]["signal"] == "engine_stopped"
    assert "something else" not in run.log


def read_whole_lines(path):
    content = path.read_bytes() if path.exists() else b""
    return [json.loads(line) for line in content.split(b"\n")[:-1]]


def test_a_page_that_kills_the_process_is_set_aside_and_no_other_is(project, serve):
    site = serve(tree(200))
    project.write(
        "spiders.py",
        """
        import os
        from crawld import Spider

        class Fragile(Spider):
            def parse(self, response):
                if response.url.endswith(("/100", "/101")):
                    os.abort()
                yield {"title": response.css("title::text").get()}
                yield from response.follow_all(css="a")
        """,
    )
    project.job(
        f'start = "{site.url}/"\nspider = "spiders:Fragile"\n[http]\ndelay = 0\nper_host = 16'
    )
    runs = [project.run() for _ in range(8)]
    assert [run.code for run in runs] == [-signal.SIGABRT] * 7 + [0]
    assert runs[-1].values("title") == sorted(set(titles(200)) - {"第100页", "第101页"})
    assert f"{site.url}/100: set aside: the process died 3 times" in runs[-1].output


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_cleanly_and_the_same_command_goes_on(project, serve, number):
    site = serve(tree(300, delay=0.02))
    process = project.start("run", project.job(f'start = "{site.url}/"'))
    wait_until(lambda: len(site.hits) > 10)
    process.send_signal(number)
    output, _ = process.communicate()
    assert process.returncode == 128 + number
    assert "run 1 stopped" in output and "still queued" in output
    assert project.run(f'start = "{site.url}/"\n[http]\ndelay = 0\nper_host = 9').code == 0
    assert len(site.paths) == len(set(site.paths)) == 300


def test_a_second_process_on_the_job_is_refused(project, serve):
    site = serve({"/": Reply("", delay=60)})
    project.start("run", project.job(f'start = "{site.url}/"'))
    wait_until(lambda: site.paths)
    second = project.run()
    assert second.code == 1
    assert second.output == f"job job is already open in another process ({project.directory()})\n"


def test_a_start_url_that_cannot_be_fetched_fails_the_run_with_the_cause(project):
    run = project.run(f'start = "http://127.0.0.1:{free_port()}/"\n[http]\nretries = 0')
    assert (run.code, run.stats["run_status"]) == (1, "failed")
    assert "connection refused" in run.output.partition("Cause:")[2].lower()
    assert "Traceback" not in run.output


def test_a_wrong_job_file_exits_2_and_touches_nothing(project):
    run = project.run('strat = "https://example.org/"')
    assert run.code == 2
    assert "start" in run.output and "Traceback" not in run.output
    assert not project.state.exists()


def test_the_summary_says_what_was_skipped_what_failed_and_where_the_items_are(project, serve):
    site = serve({"/": page("home", "a", "b", "gone"), "/a": page("a"), "/b": page("b")})
    job = f"""
        start = "{site.url}/"
        pages.list.follow = {{ kind = "leaf" }}
        pages.leaf.fields.title = "h1"
    """
    assert "with 4 pages and 2 items" in project.run(job).output
    again = project.run(job)
    assert "Skipped 2 pages as already seen; --fresh fetches everything." in again.output
    assert (
        f"1 page failed, to be tried again in the next run:\n  {site.url}/gone: HTTP 404"
        in again.output
    )
    assert f"Items: {again.directory / 'items.jsonl'}" in again.output
    assert project.run(None, "--fresh").values("title") == ["a", "b"]
    files = {"items.jsonl", "events.jsonl", "stats.json", "stats.jsonl", "crawl.log", "job.toml"}
    assert {path.name for path in again.directory.iterdir()} == files


def test_a_terminal_gets_a_live_line(project, serve):
    site = serve(tree(6))
    ours, theirs = pty.openpty()
    job = project.job(f'start = "{site.url}/"\n[http]\ndelay = "200ms"')
    project.start("run", job, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            shown += chunk
    lines = shown.decode().split("\r\x1b[K")
    assert len({line for line in lines if "pages/s" in line}) > 1
    assert lines[-1].startswith("job: run 1 finished")
    assert len(read_lines(project.directory() / "latest/items.jsonl")) == 6
