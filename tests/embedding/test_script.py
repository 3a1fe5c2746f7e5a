import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import crawld
from tests.support.site import Reply, page
from tests.support.system import free_port, wait_until


def titles(result):
    return sorted(item["title"] for item in result.items())


def test_it_can_be_called_again_and_remembers(site, project):
    path = project.job(
        f'start = "{site.url}/"\n[pages.list]\nfollow = {{ kind = "leaf" }}\n'
        '[pages.leaf.fields]\ntitle = "h1"'
    )
    assert titles(crawld.run(path)) == ["乙", "甲"]
    assert titles(crawld.run(str(path))) == []
    third = crawld.run(path, fresh=True)
    assert (titles(third), third.directory.name) == (["乙", "甲"], "000003")


def test_it_leaves_no_descriptor_or_thread(site):
    def held():
        gc.collect()
        return len(os.listdir("/proc/self/fd")), threading.active_count()  # noqa: PTH208

    crawld.run({"start": site.url}, name="job")
    descriptors, threads = held()
    for _ in range(5):
        crawld.run({"start": site.url}, name="job")
    wait_until(lambda: (now := held())[0] <= descriptors and now[1] <= threads)


def test_threads_run_jobs_side_by_side(site):
    with ThreadPoolExecutor() as pool:
        results = pool.map(lambda name: crawld.run({"start": site.url}, name=name), "abc")
        assert [titles(result) for result in results] == [["乙", "甲", "首页"]] * 3


def test_a_dict_may_hold_a_spider_class_and_handlers_hear_it(site, project):
    class Local(crawld.Spider):
        def parse(self, response):
            yield {"title": response.css("h1::text").get()}

    heard = []
    result = crawld.run(
        {"spider": Local, "start": f"{site.url}/a"},
        state=project.root / "elsewhere",
        handlers={crawld.signals.spider_closed: lambda reason: heard.append(reason)},
    )
    assert (titles(result), heard) == (["甲"], ["finished"])
    assert result.directory == project.root / "elsewhere/jobs/Local/runs/000001"


def test_a_failed_run_is_a_result():
    job = {"start": f"http://127.0.0.1:{free_port()}/", "http": {"retries": 0}}
    result = crawld.run(job, name="job")
    assert (result.status, list(result.items())) == ("failed", [])
    assert "refused" in result.error


@pytest.mark.parametrize(
    ("job", "name", "message"),
    [
        ({"strat": "http://127.0.0.1/"}, "job", "start"),
        ({"start": "http://127.0.0.1/"}, None, "needs name="),
        ({"start": "http://127.0.0.1/"}, "../up", "cannot begin with"),
        ("missing.toml", None, "missing.toml"),
        ("job.toml", "other", "leave name= out"),
        (dict, None, "not a subclass of crawld.Spider"),
        (7, None, "a path, a dict or a Spider class"),
    ],
)
def test_a_bad_job_raises(job, name, message):
    with pytest.raises(crawld.CrawldError, match=message):
        crawld.run(job, name=name)


def test_ctrl_c_stops_cleanly_and_the_next_call_continues(host, serve):
    links = [f"/{number}" for number in range(30)]
    site = serve({"/": page("0", *links), "*": Reply(page("leaf"), delay=0.1)})
    process = host(f'import crawld; crawld.run({{"start": "{site.url}/"}}, name="job")')
    wait_until(lambda: len(site.paths) > 2)
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1].endswith("KeyboardInterrupt\n")
    assert len(site.paths) < 31
    result = crawld.run({"start": f"{site.url}/"}, name="job")
    assert (len(titles(result)), len(site.paths), result.directory.name) == (31, 31, "000001")
