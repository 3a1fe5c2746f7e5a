"""Each problem is told when it is there, and only then."""

import json
import re

import pytest
from twisted.internet.defer import Deferred

from crawld import Spider
from crawld.extensions.growth import growing_pattern
from tests.recovery.shop import DAY, HOME, KINDS, MAINTENANCE, codes, job, message, open_shop
from tests.support.site import Reply, page

JOB = job(http="retries = 0")
ALWAYS = job('revisit = "always"')
JSON = {"Content-Type": "application/json"}


def live(crawler):
    return {one["code"]: one["message"] for one in crawler.stats.get_value("problems", [])}


def test_a_job_with_fields_and_no_item_has_failed(sim):
    shop = open_shop(sim, 12)
    sim.crawl(JOB)
    assert codes(sim.crawl(JOB)) == []  # the items of skipped pages count
    shop.faults = {"/": MAINTENANCE}
    run = sim.crawl(JOB)
    assert (run.status, run.stats["health"], codes(run)) == ("failed", "failing", ["no_items"])
    assert run.error.startswith("no items on 1 page; the last run that passed had 12.")
    stored = json.loads((sim.directory / "job/latest/stats.json").read_text())
    assert stored["problems"] == [{"code": "no_items", "message": run.error}]
    ignoring = job('health.ignore = ["no_items"]')
    assert sim.crawl(ignoring).status == "finished"


@pytest.mark.parametrize(
    ("each", "reply", "health"),
    [
        ('{ json = "rows" }', Reply('{"rows": []}', headers=JSON), "ok"),
        ('{ json = "rows" }', Reply('{"error": "busy"}', headers=JSON), "failing"),
        ('"item"', Reply("<rss><channel/></rss>", headers={"Content-Type": "text/xml"}), "ok"),
        ('"item"', Reply("<error>busy</error>", headers={"Content-Type": "text/xml"}), "failing"),
        ('"li"', "<ul></ul>", "failing"),
    ],
)
def test_a_well_formed_empty_list_is_a_true_answer(sim, each, reply, health):
    sim.pages = {"/": reply}
    field = '{ json = "t" }' if "json" in each else '"t"'
    run = sim.crawl(f"[pages.list]\neach = {each}\nfields.t = {field}")
    assert run.stats["health"] == health


def test_an_empty_list_where_there_were_many_items_is_a_warning(sim):
    text = '[pages.list]\neach = { json = "rows" }\nfields.t = { json = "t" }'
    for rows, expected in (([{"t": n} for n in range(1, 41)], []), ([], ["fewer_items"])):
        sim.pages = {"/": Reply(json.dumps({"rows": rows}), headers=JSON)}
        run = sim.crawl(text)
        assert (run.status, codes(run)) == ("finished", expected)


@pytest.mark.parametrize(("body", "health"), [("<urlset/>", "ok"), (page("Home"), "failing")])
def test_a_sitemap_may_be_empty_but_not_html(sim, body, health):
    sim.pages = {"/map": Reply(body, headers={"Content-Type": "text/xml"})}
    run = sim.crawl(f'start = []\nsitemaps = "{HOME}map"\n[pages.book.fields]\ntitle = "h1"')
    assert run.stats["health"] == health


def test_a_page_for_each_day_may_have_a_weekend_off(sim):
    open_shop(sim, 1)
    sim.pages |= {f"/2027-01-{day}": "<p>No news</p>" for day in range(16, 21)}
    sim.pages["/2027-01-15"] = '<a class="book" href="/b000">'
    statuses = []
    for _ in range(6):
        statuses.append(sim.crawl(job(f'start = "{HOME}{{today}}"\ntimezone = "UTC"')).status)
        sim.advance(DAY)
    assert statuses == ["finished"] * 4 + ["failed"] * 2


def test_a_field_that_is_never_filled_is_a_warning(sim):
    open_shop(sim, 5)
    run = sim.crawl(job(kinds=KINDS + 'isbn = ".isbn"'))
    assert (run.status, run.stats["health"]) == ("finished", "warning")
    assert "none of 5 book items has a value for isbn" in message(run, "empty_field")


@pytest.mark.parametrize("a_day", [1, 5])
def test_a_field_that_empties_on_the_new_pages_fails_until_it_is_mended(sim, a_day):
    shop = open_shop(sim, 100)
    sim.crawl(JOB)
    healths = []
    for day in range(4):
        shop.prices |= {f"b_{day}_{n}": "ask" for n in range(a_day * (day < 3))}
        healths.append(sim.crawl(JOB).stats["health"])
    assert healths == ["ok" if a_day == 1 else "failing"] * 2 + ["failing"] * 2
    shop.prices = dict.fromkeys(shop.prices, 10)
    sim.advance(DAY)
    assert codes(sim.crawl(JOB)) == []


def test_far_fewer_items_are_a_warning_until_they_are_the_norm(sim):
    shop = open_shop(sim, 40)
    sim.crawl(ALWAYS)
    shop.prices = dict(list(shop.prices.items())[:12])
    runs = [sim.crawl(ALWAYS) for _ in range(5)]
    assert [codes(run) for run in runs] == [["fewer_items"]] * 3 + [[]] * 2
    assert "12 items on the site, where recent runs saw at least 40" in message(
        runs[0], "fewer_items"
    )


@pytest.mark.parametrize(("bad", "health"), [(1, "ok"), (3, "warning"), (11, "failing")])
def test_the_share_of_failed_pages_decides(sim, bad, health):
    shop = open_shop(sim, 19)
    shop.spoil(list(shop.prices)[:bad], Reply("", 500))
    for _ in range(2):  # the second run fetches little else than those
        assert sim.crawl(JOB).stats["health"] == health


def test_new_pages_that_all_fail_are_not_hidden_by_the_old(sim):
    shop = open_shop(sim, 200)
    sim.crawl(JOB)
    shop.prices |= {f"b_{n}": 1 for n in range(5)}
    shop.faults["books"] = lambda fetch: Reply("", 500) if "_" in fetch.path else None
    assert sim.crawl(JOB).error.startswith("5 of 6 pages that this run fetched failed (83%)")


def test_one_list_page_that_fails_is_a_warning(sim):
    shop = open_shop(sim, 60, per_page=20)
    shop.spoil(["2"], Reply("", 500))
    assert f"such as {HOME}2: HTTP 500" in message(sim.crawl(JOB), "failed_pages")


def test_a_resting_host_is_named_with_the_cause_and_the_time(sim):
    shop = open_shop(sim, 3)
    shop.spoil(["b001"], Reply("", 429, {"Retry-After": "600"}))
    crawler = sim.start(job())
    sim.advance(400)
    assert live(crawler) == {
        "host_resting": "waiting for site.test until 2027-01-15 08:10:00 UTC (HTTP 429 with "
        "Retry-After 600 s). Its queue is kept, and the job goes on by itself"
    }
    shop.faults = {}
    assert codes(sim.finish(crawler)) == []


def test_a_run_that_waits_for_nothing_known_has_stalled(sim):
    class Stuck(Spider):
        start_urls = [HOME]

        async def parse(self, response):
            await Deferred()

    open_shop(sim, 3)
    sim.pages["http://slow.test/"] = page("slow", "/1", "/2")
    stuck = sim.start(spider=Stuck)
    slow = sim.start('start = "http://slow.test/"\n[http]\ndelay = "1h"', name="slow")
    sim.advance(200)
    assert live(stuck) == {}
    sim.advance(400)
    assert (list(live(stuck)), live(slow)) == (["stalled"], {})


def calendar(fetch):
    return page("month", f"/calendar/2027?month={int(fetch.path.partition('=')[2]) + 1}")


@pytest.mark.parametrize("schedule", ["", 'schedule = "every 1m"'], ids=["size", "ticks"])
def test_an_endless_run_names_a_pattern_that_block_takes(sim, schedule):
    text = f"{schedule}\n[http]\ndelay = 1"
    sim.pages = {"/": page("home"), "/calendar/2027": calendar}
    if not schedule:
        sim.crawl(text)
    sim.pages["/"] = page("home", "/calendar/2027?month=1")
    crawler = sim.start(text)
    sim.advance(170)
    assert live(crawler) == {}
    sim.advance(50)
    pattern = re.search(r"""block\("job", r'(.*)'\)""", live(crawler)["endless"])[1]
    assert not re.search(pattern, f"{HOME}books/1")
    crawler.internals.block(pattern)
    assert codes(sim.finish(crawler)) == []


@pytest.mark.parametrize(
    ("paths", "others"),
    [
        (["/a/2031/07", "/a/2031/08", "/b/1"], ["/b/1", "/about"]),
        (["/%E6%97%A5/1", "/%E6%97%A5/2"], ["/%E6%97%A6/1"]),
        (["/shop?colour=red&size=1", "/shop?colour=blue"], ["/shop", "/shop?page=2"]),
    ],
)
def test_the_pattern_matches_what_grows_and_not_its_neighbours(paths, others):
    pattern = re.compile(growing_pattern([f"http://site.test{path}" for path in paths]))
    assert all(pattern.search(f"http://site.test{path}") for path in paths[:2])
    assert not any(pattern.search(f"http://site.test{path}") for path in others)
