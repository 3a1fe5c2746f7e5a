"""The project gives the same under `scrapy crawl` and under crawld."""

import json

import pytest

from tests.scrapy_bridge.conftest import in_order
from tests.scrapy_bridge.shop import PASSWORD


def test_a_spider_that_uses_most_of_scrapy(teashop):
    expected = teashop.under_scrapy("tour")
    run = teashop.under_crawld("tour")
    assert in_order(run.items) == expected, run.output
    assert len(expected) == 31
    assert teashop.written("feed.jsonl") == teashop.written("ledger.jsonl") == expected

    theirs, ours = folders = teashop.scrapys_folder, teashop.folder
    assert json.loads((ours / "diary.json").read_text()) == json.loads(
        (theirs / "diary.json").read_text()
    )
    files = [{file.name: file.read_bytes() for file in one.glob("files/*/*")} for one in folders]
    assert files[0] == files[1] and len(files[0]) == 2

    listed = teashop.project.crawld("failed", "job", "--json").stdout
    causes = {one["url"].rpartition("/")[2]: one["cause"] for one in json.loads(listed)["failed"]}
    assert causes.pop("hangs-up")  # libcurl words it by whether the connection was new
    assert causes == {"missing": "HTTP 404", "broken": "HTTP 500", "raises": "ValueError: y"}


def test_a_spider_with_common_habits(teashop):
    flags = ["-a", "start=2024-01-01", "-a", "parse=yes"]
    expected = teashop.under_scrapy("habits", flags=flags)
    assert len(expected) == 17 and {"price": "¥3.00"} in expected
    teashop.job("habits")
    done = teashop.project.crawld("run", "job", *flags, "-o", "-")
    assert teashop.written("feed.jsonl") == expected, done.stderr
    # A last pipeline that returns nothing has more often forgotten to, so crawld keeps the item.
    printed = in_order(map(json.loads, done.stdout.splitlines()))
    assert printed == in_order([*expected, {"sieve": "out"}])
    assert "loading\nparsing\n" in done.stderr


def test_the_count_of_items_does_not_wait_for_a_commit(teashop):
    assert teashop.under_crawld("enough").values("number") == [0, 1, 2]


@pytest.mark.parametrize(("spider", "count"), [("sitemap", 3), ("xml", 2), ("csv", 2)])
def test_generic_spiders(teashop, spider, count):
    expected = teashop.under_scrapy(spider)
    assert in_order(teashop.under_crawld(spider).items) == expected
    assert len(expected) == count


def test_every_run_of_a_crawl_spider_fetches_everything(teashop):
    expected = teashop.under_scrapy("rules")
    assert {"list": "1"} in expected  # the start URL, which only a link to it gives an item for
    for _ in range(2):
        run = teashop.under_crawld("rules")
        assert (run.code, in_order(run.items)) == (0, expected)
    assert {item["_kind"] for item in run.items} == {"listing", "tea"}


@pytest.mark.parametrize(
    ("name", "value", "count"),
    [
        ("REQUEST_FINGERPRINTER_CLASS", "teashop.components.ByLanguage", 4),
        ("DUPEFILTER_CLASS", "teashop.components.ByPath", 1),
    ],
)
def test_the_project_decides_what_a_repeat_is(teashop, name, value, count):
    expected = teashop.under_scrapy("languages", f"{name}={value}")
    run = teashop.under_crawld("languages", f'settings = {{ {name} = "{value}" }}')
    assert in_order(run.items) == expected
    assert len(expected) == count


def test_a_spider_that_logs_in_is_killed(teashop):
    expected = teashop.under_scrapy("member", f"SHOP_PASSWORD={PASSWORD}")
    teashop.site.hits.clear()
    teashop.edit("settings.py", "Diary", "Sources")
    secret = 'settings = { SHOP_PASSWORD = { env = "SHOP_PASSWORD" } }'
    teashop.job("member", secret, "http.concurrency = 1")
    teashop.kill_at("/login")
    teashop.kill_at("/order/3")
    run = teashop.project.run()
    assert in_order(run.items) == teashop.written("feed.jsonl") == expected, run.output
    assert expected[0] == {"name": "order 1", "origin": "福建", "price": 1.5}
    assert [hit.method for hit in teashop.site.hits].count("POST") == 1
    assert teashop.site.paths.count("/order/1") == 1
    sources = (teashop.folder / "sources.txt").read_text().splitlines()
    assert sources == [f"200 {teashop.site.url}/order/{n}" for n in range(1, 7)]
    for file in teashop.project.state.rglob("*"):
        assert file.is_dir() or PASSWORD.encode() not in file.read_bytes(), file


def test_a_spider_with_state_in_attributes_is_killed(teashop):
    expected = teashop.under_scrapy("counting")
    teashop.job("counting")
    (teashop.folder / "feed.jsonl").write_text('{"of an earlier run": 1}\n')
    teashop.kill_at("/tea/3")
    teashop.kill_at("/tea/5")
    run = teashop.project.run()
    assert in_order(run.items) == teashop.written("ledger.jsonl") == expected, run.output
    assert {"number": 6, "total": 24.0} in expected
    assert teashop.written("feed.jsonl") == in_order([*expected, {"of an earlier run": 1}])
    assert (run.stats["teas"], run.stats["item_dropped_count"]) == (6, 5)

    assert in_order(teashop.project.run().items) == expected  # the next run starts from nothing


def test_a_spider_is_killed_while_its_start_uses_up_a_list(teashop):
    teashop.job("worklist")
    teashop.kill_at("/tea/4")
    run = teashop.project.run()
    assert run.values("name") == [f"茶 {n}" for n in range(2, 7)], run.output
    assert teashop.site.paths.count("/page/a") == 1
    assert "self.tickets is a generator" in run.log
