"""Under emit = "changes", a site's bad day gives no change, and a real one is still told."""

from functools import partial

import pytest

from crawld.engine.baseline import accept
from tests.recovery.shop import (
    CAPTCHA,
    DAY,
    KINDS,
    MAINTENANCE,
    codes,
    job,
    message,
    open_shop,
    store_of,
)
from tests.support.site import Reply, redirect

KEYED = KINDS.replace("[pages.book.fields]", '[pages.book]\nkey = "title"\n[pages.book.fields]')
CHANGES = job('emit = "changes"')


def changes(sim, text=CHANGES):
    sim.run = sim.crawl(text)
    return sorted((item["_change"], item["title"]) for item in sim.lines(sim.run))


def redesigned(shop, old, new):
    return lambda fetch: shop.page(fetch.path[1:]).replace(old, new)


BAD_DAYS = {
    "the site is down for maintenance": lambda shop: {"/": MAINTENANCE},
    "one book is": lambda shop: {"/b003": MAINTENANCE},
    "one list page is": lambda shop: {"/4": MAINTENANCE},
    "a captcha fills the title of one book": lambda shop: {"/b003": CAPTCHA},
    "a captcha fills every field": lambda shop: {"books": CAPTCHA + '<p class="price">42</p>'},
    "a captcha differs each time": lambda shop: {
        "books": lambda fetch: f'{CAPTCHA}<p class="price">Ray 9{fetch.path[2:]}</p>'
    },
    "books redirect to maintenance": lambda shop: {"books": redirect("/maintenance")},
    "one book redirects to a captcha": lambda shop: {"/b003": redirect("/captcha")},
    "one book redirects home": lambda shop: {"/b003": redirect("/")},
    "prices are redesigned": lambda shop: {"books": redesigned(shop, "price", "cost")},
    "links are redesigned": lambda shop: {"/3": redesigned(shop, '"book"', '"item"')},
    "a list page is missing": lambda shop: {"/4": Reply("", 404)},
    "a list page repeats another": lambda shop: {"/4": shop.page("")},
    "a list page redirects to another": lambda shop: {"/4": redirect("/")},
    "every book is missing": lambda shop: {"books": Reply("", 404)},
}


@pytest.mark.parametrize("kinds", [KINDS, KEYED], ids=["by URL", "by key"])
@pytest.mark.parametrize("trouble", BAD_DAYS)
def test_a_bad_day_gives_no_change_then_or_later(sim, trouble, kinds):
    shop, text = open_shop(sim, 25, per_page=5), job('emit = "changes"', kinds=kinds)
    sim.crawl(text)
    shop.faults = BAD_DAYS[trouble](shop)
    for _ in range(2):
        assert changes(sim, text) == []
        assert sim.run.status == "failed" and "changes_held" in codes(sim.run)
        sim.advance(DAY)
    shop.faults = {}
    assert (changes(sim, text), codes(sim.run)) == ([], [])


def test_a_small_site_s_redesign_is_held_too(sim):
    shop = open_shop(sim, 4)
    sim.crawl(CHANGES)
    shop.faults["books"] = redesigned(shop, "price", "cost")
    assert (changes(sim), codes(sim.run)) == ([], ["empty_field", "changes_held"])


def test_ordinary_changes_are_told_at_once(sim):
    shop = open_shop(sim, 26, per_page=5)
    sim.crawl(CHANGES)
    del shop.prices["b001"]  # and the last list page goes with it
    shop.prices |= {"b002": 11, "b003": "sold out"}
    shop.faults = {"/b004": Reply("", 410), "/b005": redirect("/", 301)}
    told = [("changed", "b002"), ("changed", "b003"), *(("gone", f"b00{n}") for n in "145")]
    assert (changes(sim), codes(sim.run)) == (told, [])


def one_field(css):
    kinds = KINDS.partition("title =")[0] + f'title = "{css}"'
    return job('emit = "changes"', kinds=kinds)


def test_a_captcha_in_a_job_s_only_field_is_held_though_its_pages_differ(sim):
    shop = open_shop(sim, 25)
    sim.crawl(one_field("h1"))
    shop.faults["books"] = lambda fetch: f"{CAPTCHA}<!-- {fetch.path} -->"
    assert (changes(sim, one_field("h1")), codes(sim.run)) == ([], ["changes_held"])


@pytest.mark.parametrize(
    ("before", "after"),
    [("<b>有货</b>", "<b>缺货</b>"), ("<b>{}</b>", "<b>9.99</b>{}")],
    ids=["sold out", "one price"],
)
def test_a_few_pages_may_come_to_agree_in_a_job_s_only_field(sim, before, after):
    shop = open_shop(sim, 10)
    shop.faults["books"] = lambda fetch: before.format(fetch.path)
    sim.crawl(one_field("b"))
    shop.spoil(["b001", "b002", "b003"], lambda fetch: after.format(fetch.path))
    assert (len(changes(sim, one_field("b"))), codes(sim.run)) == (3, [])


def test_a_page_that_says_it_is_sold_is_gone_once_no_link_leads_to_it(sim):
    shop = open_shop(sim, 25)
    sim.crawl(CHANGES)
    shop.faults["/b003"] = "<h1>No longer available</h1>"
    assert changes(sim) == []
    del shop.prices["b003"]
    assert (changes(sim), codes(sim.run)) == ([("gone", "b003")], [])


def test_the_only_watched_page_can_be_accepted_as_gone(sim):
    text = job('emit = "changes"', kinds='[pages.book.fields]\ntitle = "h1"')
    sim.pages = {"/": "<h1>Tea</h1>"}
    sim.crawl(text)
    sim.pages = {"/": Reply("", 404)}
    assert (changes(sim, text), codes(sim.run)) == ([], ["no_items", "changes_held"])
    assert "HTTP 404" in sim.run.error
    with store_of(sim) as store:
        store.accept(partial(accept, job="job"))
    assert (changes(sim, text), codes(sim.run)) == ([("gone", "Tea")], [])


def test_a_row_that_slides_off_the_last_page_is_not_gone(sim):
    def open_list(*rows):
        def page(fetch):
            number = int(fetch.path.partition("=")[2] or 1)
            return "<ul>" + "".join(f"<li>{row}</li>" for row in rows[2 * number - 2 : 2 * number])

        sim.pages = {"*": page}

    kinds = '[pages.list]\neach = "li"\npaginate = "page"\nkey = "title"\n'
    text = job('emit = "changes"', kinds=kinds + 'fields = { title = "b", note = "i" }')
    open_list("<b>a</b><i>signed</i>", "<b>b</b>", "<b>c</b><i>used</i>", "<b>d</b>", "<b>e</b>")
    sim.crawl(text)
    open_list("<b>a</b><i>signed</i>", "<b>b</b>", "<b>d</b>", "<b>e</b>")
    assert (changes(sim, text), codes(sim.run)) == ([("gone", "c")], [])


def test_a_feed_whose_entries_are_all_replaced_is_not_held(sim):
    shop = open_shop(sim, 25)
    sim.crawl(CHANGES)
    shop.prices = {f"b{number}": 1 for number in range(100, 125)}
    assert (len(changes(sim)), codes(sim.run)) == (50, [])


def most_go(sim):
    shop = open_shop(sim, 30)
    sim.crawl(CHANGES)
    shop.prices = dict(list(shop.prices.items())[:10])


@pytest.mark.parametrize(("pause", "runs"), [(DAY, 3), (3600, 24)])
def test_held_changes_are_told_once_three_runs_over_a_day_agree(sim, pause, runs):
    most_go(sim)
    for _ in range(runs - 1):
        assert changes(sim) == []
        sim.advance(pause)
    assert "20 of 30 items look gone at once" in message(sim.run, "changes_held")
    assert (len(changes(sim)), sim.run.status) == (20, "finished")


def test_a_good_run_between_them_begins_the_count_anew(sim):
    shop = open_shop(sim, 5)
    sim.crawl(CHANGES)
    for is_bad in (True, True, False, True, True):
        shop.faults = {"/b001": MAINTENANCE} if is_bad else {}
        assert changes(sim) == []
        sim.advance(DAY)
    shop.faults = {"/b001": MAINTENANCE}
    assert changes(sim) == [("changed", None)]
    assert (changes(sim), codes(sim.run)) == ([], [])


@pytest.mark.parametrize("check", ["", "checks.max_drop = 0.2"])
def test_accept_releases_them(sim, check):
    most_go(sim)
    text = job(f'emit = "changes"\n{check}')
    assert changes(sim, text) == []
    with store_of(sim) as store:
        assert store.accept(partial(accept, job="job")) == 20
    assert (len(changes(sim, text)), codes(sim.run)) == (20, [])


def test_ignoring_the_code_believes_every_change(sim):
    most_go(sim)
    assert len(changes(sim, job('emit = "changes"\nhealth.ignore = "changes_held"'))) == 20
