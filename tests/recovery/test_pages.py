"""What is done, what is due and what is owed a try, after a site's trouble."""

import pytest

from crawld import Spider
from crawld.store import pages, rules
from tests.recovery.shop import (
    CAPTCHA,
    DAY,
    HOME,
    KINDS,
    MAINTENANCE,
    codes,
    failed,
    job,
    open_shop,
    store_of,
    titles,
)
from tests.support.simulation import EPOCH
from tests.support.site import Reply, page, redirect

JOB = job(http="retries = 0")


def test_the_index_of_unsettled_pages_covers_every_outcome_that_is_looked_up():
    wanted = [name for name, rule in rules.RULES.items() if rule.owed_a_try or rule.is_listed]
    assert all(f"'{name}'" in pages.UNSETTLED for name in wanted)


@pytest.mark.parametrize("status", [301, 302])
@pytest.mark.parametrize("target", ["/maintenance", "/down", "/", "http://elsewhere.test/"])
def test_a_redirecting_page_is_done_only_if_its_target_gave_an_item(sim, target, status):
    shop = open_shop(sim, 20)
    sim.pages["/down"] = Reply("", 500)
    shop.spoil(list(shop.prices)[5:], redirect(target, status))
    first = sim.crawl(JOB)
    assert (first.status, first.stats["request_failed_count"]) == ("failed", 15)
    assert sorted(failed(sim)) == list(shop.prices)[5:]
    assert failed(sim)["b005"].startswith("it redirects to http://")
    shop.faults = {}
    second = sim.crawl(JOB)
    assert [title for title in titles(sim, first, second) if title] == list(shop.prices)
    assert (failed(sim), codes(second)) == ({}, [])


@pytest.mark.parametrize("target", ["/captcha", "/captcha?from={}"])
def test_a_captcha_that_fills_the_title_gives_no_item_behind_a_redirect(sim, target):
    shop = open_shop(sim, 6)
    shop.faults["books"] = lambda fetch: redirect(target.format(fetch.path))
    first = sim.crawl(JOB)
    shop.faults = {}
    assert titles(sim, first, sim.crawl(JOB)) == list(shop.prices)


@pytest.mark.parametrize("status", [301, 302])
def test_a_redirect_that_gives_its_item_is_done(sim, status):
    shop = open_shop(sim, 4)
    shop.faults["books"] = lambda fetch: redirect(f"/new{fetch.path}", status)
    sim.pages |= {f"/new/{name}": shop.page(name) for name in shop.prices}
    assert titles(sim, sim.crawl(JOB)) == list(shop.prices)
    run = sim.crawl(JOB)
    assert (sim.paths, codes(run)) == (["/"], [])


@pytest.mark.parametrize("status", [200, 202, 204])
def test_an_empty_body_fails_the_page(sim, status):
    shop = open_shop(sim, 12)
    shop.spoil(["b001"], Reply("", status))
    assert len(titles(sim, sim.crawl(JOB))) == 11
    assert failed(sim) == {"b001": f"HTTP {status} with an empty body"}
    shop.faults = {}
    assert titles(sim, sim.crawl(JOB)) == ["b001"]


def test_a_page_that_fills_no_field_is_looked_at_again_a_few_times(sim):
    shop = open_shop(sim, 12)
    shop.spoil(["b001", "b002"], MAINTENANCE)
    assert titles(sim, sim.crawl(JOB)).count("") == 2
    assert titles(sim, sim.crawl(JOB)) == []
    del shop.faults["/b001"]
    assert titles(sim, sim.crawl(JOB)) == ["b001"]
    days = []
    for day in range(20):
        assert titles(sim, sim.crawl(JOB)) == []
        days += [day] * sim.paths.count("/b002")
        sim.advance(DAY)
    assert days == [0, 1, 3, 7]


def test_pages_that_fill_one_field_alike_are_looked_at_again(sim):
    shop = open_shop(sim, 12)
    shop.spoil(["b001", "b002", "b003"], CAPTCHA)
    assert codes(sim.crawl(JOB)) == ["empty_field"]
    shop.faults = {}
    assert titles(sim, sim.crawl(JOB)) == ["b001", "b002", "b003"]


def test_a_maintenance_page_with_an_address_for_each_page_is_known_by_its_body(sim):
    shop, text = open_shop(sim, 12), job(kinds=KINDS.replace('".price", type = "int"', '"body"'))
    shop.faults["books"] = lambda fetch: redirect(f"/away?from={fetch.path}")
    shop.spoil([f"away?from=/{name}" for name in shop.prices], "<h1>系统维护中</h1>")
    assert sim.crawl(text).status == "failed"
    shop.faults = {}
    assert titles(sim, sim.crawl(text)) == list(shop.prices)
    with store_of(sim) as store:
        assert len(list(store.latest_items())) == 12


def test_a_python_page_that_gave_requests_is_not_forgotten_for_giving_none(sim):
    class Books(Spider):
        start_urls = [HOME]

        def parse(self, response):
            yield from response.follow_all(css="a.next")
            yield from response.follow_all(css="a.book", callback=self.book)

        def book(self, response):
            yield {"title": response.css("h1::text").get(), "url": response.url}

    shop = open_shop(sim, 4, per_page=2)
    sim.crawl(spider=Books)
    shop.prices |= {"b100": 1, "b101": 1}
    shop.spoil(["1"], MAINTENANCE)
    sim.crawl(spider=Books)
    shop.faults = {"/b100": MAINTENANCE}
    assert titles(sim, sim.crawl(spider=Books)) == ["", "b101"]
    shop.faults = {}
    assert titles(sim, sim.crawl(spider=Books)) == ["b100"]


@pytest.mark.parametrize("fault", [Reply("", 500), MAINTENANCE], ids=["failed", "blank"])
def test_the_start_page_of_a_day_is_tried_again_on_the_next(sim, fault):
    dated = f'start = "{HOME}{{today}}"\ntimezone = "UTC"\nscope.allow = "/b"'
    shop = open_shop(sim, 2)
    sim.pages |= {"/2027-01-15": fault, "/2027-01-16": '<a class="book" href="/b001">'}
    assert sim.crawl(job(dated, "retries = 0")).status == "failed"
    sim.advance(DAY)
    sim.pages["/2027-01-15"] = '<a class="book" href="/b000">'
    assert titles(sim, sim.crawl(job(dated))) == list(shop.prices)


def test_a_failed_start_url_that_the_job_no_longer_has_is_not_tried_again(sim):
    open_shop(sim, 1)
    sim.pages["http://typo.test/"] = Reply("", 500)
    sim.crawl(job('start = "http://typo.test/"', "retries = 0"))
    sim.crawl(JOB)
    assert (sim.paths, failed(sim)) == (["/", "/b000"], {})


def test_an_item_whose_file_is_missing_is_given_again_only_when_it_has_changed(sim):
    sim.pages = {"/": '<a class="book" href="/b">', "/b": '<h1>Oak</h1><img src="/oak.png">'}
    with_file = job(kinds=KINDS + 'image = { css = "img", type = "file" }')
    assert [titles(sim, sim.crawl(with_file)) for _ in range(3)] == [["Oak"], [], []]
    assert "/oak.png" in sim.paths
    sim.pages["/b"] = '<h1>Elm</h1><img src="/oak.png">'
    assert titles(sim, sim.crawl(with_file)) == ["Elm"]


@pytest.mark.parametrize("day", ["2027-01-15", "2099-01-01"], ids=["today", "the future"])
def test_a_lastmod_that_is_never_past_repeats_no_item(sim, day):
    entry = f"<url><loc>{HOME}b</loc><lastmod>{day}</lastmod></url>"
    sim.pages = {"/map": f"<urlset>{entry}</urlset>", "/b": page("Oak")}
    listed = f'start = []\nsitemaps = "{HOME}map"\n[pages.book.fields]\ntitle = "h1"'
    assert [titles(sim, sim.crawl(listed)) for _ in range(3)] == [["Oak"], [], []]
    sim.pages["/b"] = MAINTENANCE  # nobody has asked for this reading, so it replaces nothing
    assert titles(sim, sim.crawl(listed)) == []
    sim.pages["/b"] = page("Elm")
    assert titles(sim, sim.crawl(listed)) == ["Elm"]


def test_a_page_is_fetched_when_what_is_carried_to_it_changes(sim):
    kinds = """
        [pages.list]
        follow = { each = "li", css = "a", kind = "book", carry = { price = "i" } }
        [pages.book.fields]
        title = "h1"
    """
    rows = '<li><a href="/a"></a><i>{}</i><li><a href="/b"></a><i>7</i>'
    sim.pages = {"/": rows.format(5), "*": lambda fetch: page(fetch.path)}
    sim.crawl(kinds)
    sim.pages["/"] = rows.format(6)
    assert [(one["title"], one["price"]) for one in sim.lines(sim.crawl(kinds))] == [("/a", "6")]
    sim.crawl(kinds)
    assert sim.paths == ["/"]


def test_a_failed_page_that_nothing_links_to_is_retired_and_still_listed(sim):
    shop = open_shop(sim, 12)
    shop.spoil(["b000"], Reply("", 403))
    sim.crawl(JOB)
    del shop.prices["b000"]
    tries = []
    for _ in range(6):
        sim.crawl(JOB)
        tries.append(sim.paths.count("/b000"))
    assert (tries, failed(sim)) == ([1, 1, 1, 0, 0, 0], {"b000": "HTTP 403"})


@pytest.mark.parametrize("hours", [24, 23], ids=["a day", "the day that summer time begins"])
def test_a_daily_revisit_refreshes_a_page_in_every_daily_run(sim, hours):
    open_shop(sim, 3)
    slow = 'revisit = "1d"\n[http]\ndelay = "1h"' + KINDS
    for day in range(3):
        sim.advance(day * hours * 3600 - sim.now + 1)
        assert len(titles(sim, sim.crawl(slow))) == 3


def test_a_fetch_by_a_clock_that_was_ahead_is_stale(sim):
    open_shop(sim, 3)
    sim.clock.wall_seconds = lambda: EPOCH + 365 * DAY
    sim.crawl(job('revisit = "7d"'))
    del sim.clock.wall_seconds
    assert [len(titles(sim, sim.crawl(job('revisit = "7d"')))) for _ in range(2)] == [3, 0]


EDITS = {
    "a rule is added": ('{ css = "a.next" }, ', ""),
    "a kind is renamed": ("book", "old"),
    "a field is added": ('price = { css = ".price", type = "int" }', ""),
}


@pytest.mark.parametrize("top", ["", 'revisit = "never"', 'emit = "changes"'])
@pytest.mark.parametrize("edit", EDITS)
def test_a_run_whose_job_is_edited_ends_with_what_the_new_file_gives(sim, edit, top):
    shop = open_shop(sim, 30, per_page=10)
    if top == 'revisit = "never"':
        shop.per_page = 30
    draft = KINDS.replace(*EDITS[edit]).replace("a.old", "a.book")
    crawler = sim.start(f"{top}\n[http]\ndelay = 1\n{draft}")
    sim.until(lambda: crawler.stats.get_value("item_scraped_count", 0) >= 4)
    crawler.engine.stop("shutdown")
    sim.finish(crawler)
    run = sim.crawl(job(top))
    final = [
        one["title"] for one in sim.lines(run) if "price" in one and one.get("_change") != "gone"
    ]
    assert (run.number, failed(sim), sorted(set(final))) == (1, {}, list(shop.prices))
    assert len(final) == 30 or edit == "a kind is renamed"
