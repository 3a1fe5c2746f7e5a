"""[scrapy] jobs under the real daemon."""

import threading

import psutil

from tests.support.daemon import PlainSocket, RunningDaemon
from tests.support.system import wait_until


def test_the_console_shows_the_spider_which_outlasts_a_kill(teashop):
    pages, released = teashop.site.pages, threading.Event()
    usual = pages["/tea/4"]
    pages["/tea/4"] = lambda hit: (released.wait(60), usual)[1]
    teashop.job("scribe", top='outputs = [{ format = "csv", path = "items.csv" }]')
    daemon = RunningDaemon(teashop.project)
    wait_until(lambda: len(daemon.items()) == 3)
    with PlainSocket(daemon.console_port).log_in(daemon.password) as console:
        console.run("use('job')")
        assert console.run("type(spider).__name__, spider.names[-1]") == "('Scribe', '茶 3')"
        assert console.run("spider.settings['BOT_NAME']") == "'teashop'"
        console.run("use(daemon)")
        assert console.run("{'scrapy', 'teashop'} & set(__import__('sys').modules)") == "set()"

    assert len(teashop.written("ledger.jsonl")) == 3  # flushed with each commit

    supervisor, *others = daemon.processes()
    [worker] = [one for one in others if one.name() == "crawld:job"]
    worker.kill()
    wait_until(lambda: teashop.site.paths.count("/tea/4") == 2)
    supervisor.kill()
    daemon.process.wait()
    wait_until(lambda: not psutil.wait_procs(others, 0)[1])
    released.set()
    daemon.start()
    daemon.wait_for(run=1, outcome="finished")
    assert [item["count"] for item in daemon.items()] == [1, 2, 3, 4, 5, 6]
    assert len(teashop.written("ledger.jsonl")) == 6
    csv = next(teashop.project.root.rglob("items.csv")).read_text()
    assert len(csv.splitlines()) == 1 + 6
    log = (teashop.project.directory() / "latest/crawl.log").read_text()
    assert 'self.file is a file that was opened with "w" again' in log
    assert daemon.stop() == 0 and "Traceback" not in daemon.output


def test_two_projects_of_one_name_share_a_hosts_delay(teashop):
    delay = "settings = { DOWNLOAD_DELAY = 0.2, ROBOTSTXT_OBEY = false }"
    teashop.job("scribe", delay, name="one")
    teashop.folder = teashop.scrapys_folder
    teashop.edit("settings.py", '= "teashop"', '= "other"')
    teashop.job("scribe", delay, name="two")
    teashop.job("scribe", 'settings = { SCHEDULER = "redis.Scheduler" }', name="refused")
    daemon = RunningDaemon(teashop.project)
    for name, bot in (("one", "teashop"), ("two", "other")):
        daemon.wait_for(name, outcome="finished")
        assert [item["bot"] for item in daemon.items(name)] == [bot] * 6
    times = [hit.time for hit in teashop.site.hits]
    assert times[-1] - times[0] > 11 * 0.18
    assert "SCHEDULER = 'redis.Scheduler' cannot be honoured" in str(daemon.jobs()["refused"])
    assert daemon.stop() == 0


def test_status_names_a_slow_pipeline(teashop):
    teashop.site.pages["*"] = "<h1>more</h1>"
    slow = "__import__('time').sleep(0.2)\n        self.file.write("
    teashop.edit("components.py", "self.file.write(", slow)
    teashop.edit("settings.py", '"teashop.components.Unique": 100, ', "")
    job = teashop.job("scribe")
    job.write_text(job.read_text() + "last = 1000")
    daemon = RunningDaemon(teashop.project)
    daemon.wait_for(limited_by=lambda by: by and by["name"] == "Ledger.process_item")
    assert daemon.stop() == 0
