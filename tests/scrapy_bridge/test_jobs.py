"""A [scrapy] job among crawld's commands and tables."""

import json
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing
from urllib import parse

import pytest
from hypothesis import given
from hypothesis import strategies as st
from twisted.internet.task import Clock

from crawld.config import job_from_dict
from crawld.crawler import Crawler
from crawld.engine.runtime import Runtime
from crawld.exceptions import ConfigError
from crawld.scrapy_bridge import links
from crawld.scrapy_bridge.items import plain
from tests.scrapy_bridge import shop
from tests.scrapy_bridge.conftest import SOURCE, in_order
from tests.support.site import Reply

TABLE = {"project": str(SOURCE), "spider": "rules"}
WRITES_AT_CLOSE = """
    def closed(self, reason):
        for name, mode in (("all.txt", "w"), ("more.txt", "a")):
            with open(name, mode) as file:
                file.write(reason)
"""


def failures(project):
    listed = json.loads(project.crawld("failed", "job", "--json").stdout)["failed"]
    return {page["url"].split("/", 3)[3]: page["cause"] for page in listed}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"scrapy": TABLE | {"project": str(SOURCE / "teashop")}}, f"did you mean {SOURCE}?"),
        ({"scrapy": TABLE | {"project": "nowhere"}}, "there is no "),
        ({"scrapy": {"project": str(SOURCE)}}, "scrapy.spider: is required"),
        ({"scrapy": TABLE, "http": {"browser": "chromium"}}, "browser: cannot be used with"),
        ({"scrapy": TABLE, "fleet": True}, "fleet: cannot be used with [scrapy]"),
        ({"scrapy": TABLE, "start": "http://a/"}, "start: cannot be used with [scrapy]"),
    ],
)
def test_a_wrong_table_is_named(data, message, tmp_path):
    with pytest.raises(ConfigError) as refusal:
        job_from_dict(data, "job", tmp_path)
    assert message in str(refusal.value)


def test_an_argument_may_have_a_name_that_crawlds_spiders_reserve(tmp_path):
    job = job_from_dict({"scrapy": TABLE, "args": {"state": "TX"}}, "job", tmp_path)
    assert job.args == {"state": "TX"}


def test_a_password_among_the_settings_is_masked(tmp_path):
    table = TABLE | {"settings": {"DB_PASSWORD": shop.PASSWORD}}
    assert shop.PASSWORD not in job_from_dict({"scrapy": table}, "job", tmp_path).to_toml()


def test_loading_a_job_imports_neither_scrapy_nor_the_project(teashop):
    code = (
        "import sys, pickle, crawld.crawler, crawld.daemon.supervisor, crawld.config\n"
        f"pickle.dumps(crawld.config.load_job({str(teashop.job('rules'))!r}))\n"
        "assert not {'scrapy', 'teashop', 'twisted.internet.reactor'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_it_cannot_be_embedded(tmp_path):
    with pytest.raises(ConfigError, match=r"\[scrapy\] needs a process of its own"):
        Crawler(job_from_dict({"scrapy": TABLE}, "job", tmp_path), Runtime(Clock()), tmp_path)


def test_check_names_what_cannot_be_honoured_and_keeps_projects_apart(teashop):
    teashop.job("rules", name="a")
    teashop.job("rule", name="b")
    handlers = 'DOWNLOAD_HANDLERS = { https = "browser.Handler" }'
    teashop.job("rules", f'settings = {{ SCHEDULER = "redis.Scheduler", {handlers} }}', name="c")
    teashop.job("scribe", 'settings = { JOBDIR = "crawls", LOG_LEVEL = "ERROR" }', name="d")
    teashop.job("rules", 'settings = { FEEDS = { "a.xls" = { format = "xls" } } }', name="f")
    (teashop.folder / "scribe.txt").write_text("of the last run")
    # Another project, whose package has the same name.
    other = teashop.job("rules", name="e")
    other.write_text(other.read_text().replace("under-crawld", "under-scrapy"))
    broken = teashop.scrapys_folder / "teashop/items.py"
    broken.write_text("\nimport no_such_driver\n")
    # A check must not build it.
    teashop.edit("components.py", "self.names = set()", "Path('built').touch()")

    done = teashop.project.crawld("check")
    assert done.returncode == 2
    lines = done.stdout.splitlines()
    assert [line.rpartition("/")[2].partition(": crawld")[0] for line in lines] == [
        "a.toml: ok",
        "d.toml: ok",
        "d.toml: note: JOBDIR has no effect",
    ]
    for message in (
        "b: scrapy: the project has no spider 'rule'; did you mean 'rules'?",
        "c: scrapy: SCHEDULER = 'redis.Scheduler' cannot be honoured",
        "c: scrapy: DOWNLOAD_HANDLERS: browser.Handler for https cannot be honoured",
        "f: scrapy: FEEDS cannot be honoured: Scrapy refuses the format",
        f"{broken}:2: ModuleNotFoundError: No module named 'no_such_driver'",
    ):
        assert message in done.stderr
    assert not (teashop.folder / "built").exists()
    assert (teashop.folder / "scribe.txt").read_text() == "of the last run"


def test_the_settings_may_be_found_without_scrapy_cfg_or_be_named(teashop):
    (teashop.folder / "scrapy.cfg").unlink()
    package = teashop.folder / "teashop"
    with pytest.raises(ConfigError, match=f"did you mean {package}"):
        job_from_dict({"scrapy": TABLE | {"project": str(teashop.folder)}}, "job", package)
    (package / "other.py").write_text("from settings import *\nBOT_NAME = 'other'")
    teashop.folder = package
    teashop.project.env["SCRAPY_SETTINGS_MODULE"] = "of.another.project"
    assert teashop.under_crawld("scribe").items[0]["bot"] == "teashop"
    named = 'settings = { SETTINGS_MODULE = "other" }'
    assert teashop.under_crawld("scribe", named).items[0]["bot"] == "other"


def test_a_file_that_the_project_never_closes_is_written(teashop):
    teashop.edit(
        "spiders/habits.py", "self.file = Path", "self.files = [None]; self.files[0] = Path"
    )
    teashop.edit("spiders/habits.py", "file=self.file", "file=self.files[0]")
    teashop.under_crawld("scribe")
    assert (teashop.folder / "scribe.txt").read_text().split()[1::2] == list("123456")


def test_values_that_json_lacks_are_stored_as_text():
    class ObjectId:
        def __str__(self):
            return "5f1d"

    lazy = map(str, [])
    item = {"_id": ObjectId(), "big": [2**64, 1], "text": "茶".encode(), "data": b"\xff", "x": lazy}
    assert plain(item) == {
        "_id": "5f1d",
        "big": ["18446744073709551616", 1],
        "text": "茶",
        "data": "/w==",
        "x": lazy,  # which the store refuses by name
    }


def test_what_only_scrapys_engine_has_is_named(teashop):
    teashop.edit(
        "spiders/habits.py",
        "        for number in range(9):\n",
        '        yield response.follow("/tea/2", meta={"bindaddress": ("127.0.0.1", 0)})\n'
        '        yield response.follow("/tea/3", self.log, meta={"download_slot": "slow"})\n'
        "        for number in self.crawler.engine.downloader.slots:\n",
    )
    run = teashop.under_crawld("enough")
    causes = failures(teashop.project)
    assert "engine.downloader.slots cannot be honoured" in causes["tea/1"]
    assert "meta['bindaddress'] cannot be honoured" in causes["tea/2"]
    assert "meta['download_slot'] has no effect" in run.log


def test_an_untested_scrapy_is_refused(monkeypatch):
    import scrapy

    from crawld.scrapy_bridge import private, project

    extras = tomllib.loads((SOURCE.parents[2] / "pyproject.toml").read_text())["project"]
    wanted = f"scrapy>=2.{private.OLDEST[1]},<2.{private.NEWEST[1] + 1}"
    assert wanted in extras["optional-dependencies"]["scrapy"]
    monkeypatch.setattr(project, "spare_files", lambda: None)  # it lasts as long as the process
    monkeypatch.setattr(scrapy, "version_info", (3, 0, 0))
    with pytest.raises(ConfigError, match=r"crawld is tested with 2\.16 to 2\.19"):
        project.spider_classes(SOURCE)


def test_new_writes_a_job_for_each_spider(teashop):
    project = teashop.project
    mine = project.write("csv.toml", "# mine")
    done = project.crawld("new", "--scrapy", "under-crawld")
    assert done.returncode == 0, done.stderr
    assert mine.read_text() == "# mine" and "csv.toml" in done.stdout
    assert len(list(project.etc.glob("*.toml"))) == 14
    written = project.etc / "sitemap.toml"
    project.write(
        written.name, written.read_text().replace('# base = ""', f'base = "{teashop.site.url}"')
    )
    assert len(project.run(name="sitemap").items) == 3


def test_try_shows_a_page_and_writes_nothing(teashop):
    teashop.job("rules")
    teashop.edit("spiders/generic.py", "\n    def listing(", f"{WRITES_AT_CLOSE}\n    def listing(")
    for name in ("all.txt", "more.txt"):
        (teashop.folder / name).write_text("of the last run")
    before = set(teashop.folder.iterdir())
    shown = json.loads(teashop.project.crawld("try", "job", "--json").stdout)
    assert sorted(one["kind"] for one in shown["requests"]) == ["listing", "tea", "tea"]
    done = teashop.project.crawld("try", "job", f"{teashop.site.url}/tea/2", "--kind", "tea")
    assert '"name": "茶 2"' in done.stdout, done.stderr
    assert set(teashop.folder.iterdir()) == before
    assert {file.read_text() for file in teashop.folder.glob("*.txt")} == {"of the last run"}
    teashop.project.run()
    written = {file.read_text() for file in teashop.folder.glob("*.txt")}
    assert written == {"finished", "of the last runfinished"}


def test_hooks_that_scrapy_has_dropped_are_still_called(teashop):
    run = teashop.under_crawld("old")
    assert in_order(run.items) == [
        {"name": f"茶 {n}", "price": f"{n}.5", "mark": "old", "bot": "teashop"} for n in (1, 2)
    ]


def test_the_jobs_keys_win_over_the_projects_settings(teashop):
    keys = """
        http = { user_agent = "mine", robots = false, headers = { X-Key = "k", Accept = "a/b" } }
        outputs = [{ format = "csv", path = "items.csv" }]
        scope = { deny = "echo.b" }
    """
    run = teashop.under_crawld("languages", "settings = { DOWNLOAD_DELAY = 0.05 }", keys)
    assert [hit.path for hit in teashop.site.hits] == ["/list/1", "/echo?a"], run.output
    first, last = teashop.site.hits
    sent = [last.headers[name] for name in ("User-Agent", "X-Key", "Accept", "Accept-Language")]
    assert sent == ["mine", "k", "a/b", "zh"]
    assert last.time - first.time > 0.04
    assert "/echo?a" in next(teashop.project.root.rglob("items.csv")).read_text()


def test_changes_and_a_failed_page(teashop):
    pages = teashop.site.pages
    pages["/tea/1"] = lambda hit: Reply(
        shop.tea(1), 304 if hit.headers["If-None-Match"] else 200, {"ETag": '"1"'}
    )
    pages["/tea/3"] = Reply("", 403)
    assert len(teashop.under_crawld("sitemap", top='emit = "changes"').items) == 2
    assert failures(teashop.project) == {"tea/3": "HTTP 403"}

    pages["/tea/2"], pages["/tea/3"] = shop.tea(2, price=9), shop.tea(3)
    assert "with 1 failed page" in teashop.project.crawld("retry", "job").stdout
    run = teashop.project.run()
    changes = {item["name"]: item["_change"] for item in run.items}
    assert changes == {"茶 2": "changed", "茶 3": "new"}
    assert len(teashop.written("ledger.jsonl")) == 3  # the project's pipelines see every item


def test_retry_leaves_it_to_the_spider_to_log_in_and_ask_again(teashop):
    pages = teashop.site.pages
    usual, pages["/order/2"] = pages["/order/2"], Reply("", 403)
    teashop.under_crawld("member", 'settings = { SHOP_PASSWORD = { env = "SHOP_PASSWORD" } }')
    pages["/order/2"] = usual
    assert "with 1 failed page" in teashop.project.crawld("retry", "job").stdout
    assert len(teashop.project.run().items) == 6
    assert failures(teashop.project) == {}


@pytest.mark.parametrize(
    ("uri", "cause"),
    [("scrapy.cfg/feed.jsonl", "NotADirectoryError"), ("full://feed", "its storage failed")],
)
def test_a_feed_that_is_not_written_fails_the_run(teashop, uri, cause):
    feeds = f'FEEDS = {{ "{uri}" = {{ format = "jsonlines" }} }}'
    storages = 'FEED_STORAGES = { full = "teashop.components.FullStorage" }'
    run = teashop.under_crawld("xml", f"settings = {{ {feeds}, {storages} }}")
    assert (run.code, len(run.items), run.stats["health"]) == (1, 2, "failing"), run.output
    assert f"a feed of FEEDS lacks items: {cause}" in run.output


def test_a_spiders_delay_and_a_proxy_without_a_scheme(teashop):
    proxy = teashop.site.url.removeprefix("http://")
    teashop.edit("spiders/habits.py", '"scribe"\n', '"scribe"\n    download_delay = 0.05\n')
    teashop.edit("spiders/habits.py", '+ 1}")', f'+ 1}}", meta={{"proxy": "{proxy}"}})')
    teashop.site.pages["*"] = lambda hit: f"<h1>{hit.path}</h1>"
    run = teashop.under_crawld("scribe")
    assert run.values("name") == [*(f"http://{proxy}/tea/{n}" for n in range(2, 7)), "茶 1"], (
        run.output
    )
    assert tomllib.loads((run.directory / "job.toml").read_text())["http"]["delay"] in (
        0.05,
        "50ms",
    )


def test_a_spider_that_closes_itself_begins_anew_each_run(teashop):
    teashop.job("newest")
    for _ in range(2):
        run = teashop.project.run()
        assert (run.values("list"), run.stats["finish_reason"]) == (["1", "2"], "enough")
    assert "/list/3" not in teashop.site.paths


def test_a_request_that_no_longer_loads_fails_its_page_alone(teashop):
    teashop.job(
        "member",
        'replay = false\nsettings = { SHOP_PASSWORD = { env = "SHOP_PASSWORD" } }',
        "http.concurrency = 1",
    )
    teashop.kill_at("/order/6")
    for name in ("items.py", "spiders/stateful.py", "spiders/tour.py"):
        teashop.edit(name, "TeaLoader", "Loader")
    run = teashop.project.run()
    assert len(run.items) == len(teashop.written("feed.jsonl")) == 5
    assert teashop.written("ledger.jsonl") == []  # it was opened with "w", and nothing replayed
    assert "no longer loads" in run.output and "TeaLoader" in failures(teashop.project)["order/6"]
    run = teashop.project.run()
    assert (run.code, len(run.items)) == (0, 6)


def test_a_queued_link_does_not_go_to_another_rule_after_an_edit(teashop):
    teashop.under_crawld("rules", top="limits.pages = 1\nhttp.concurrency = 1")
    teashop.edit(
        "spiders/generic.py", "\n    def listing(", "    rules = rules[::-1]\n\n    def listing("
    )
    teashop.under_crawld("rules")
    assert "the spider's rules have changed" in failures(teashop.project)["tea/1"]
    assert len(teashop.under_crawld("rules").items) == 9


def test_attributes_that_a_newer_crawld_stored_are_refused_untouched(teashop):
    teashop.under_crawld("counting", top="limits.pages = 2")
    with closing(sqlite3.connect(teashop.project.directory() / "state.db")) as db:
        query = "SELECT value FROM shelves WHERE value LIKE '%scrapy_format%'"
        [(stored,)] = db.execute(query)
        newer = stored.replace('"scrapy_format":1', '"scrapy_format":2')
        with db:
            db.execute("UPDATE shelves SET value = ? WHERE value = ?", (newer, stored))
        run = teashop.project.run()
        assert run.code and "stored by a newer crawld" in run.output
        assert list(db.execute(query)) == [(newer,)]


@given(st.lists(st.sampled_from([*"/?#.;:%=&a1 ", "..", "http://a", "https://b:1/"])).map("".join))
def test_the_quicker_urljoin_agrees(link):
    for base in ("http://a/b/c?d#e", "https://b/"):
        assert links.urljoin(base, link) == parse.urljoin(base, link)
        assert links.urljoin(base, f"http://a/{link}") == parse.urljoin(base, f"http://a/{link}")
