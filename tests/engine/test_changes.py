"""emit = "changes", conditional requests and checks."""

import os
import random
import zlib

import pytest

from crawld import DownloadError
from crawld.store.sqlite.store import last_run
from tests.support.site import Reply, redirect

SHOP = """
    emit = "{emit}"
    [http]
    delay = 0
    retries = 0
    [pages.list]
    follow = [{{ css = "a.next" }}, {{ css = "a.book", kind = "book" }}]
    [pages.book]
    key = "name"
    [pages.book.fields]
    name = "h1"
    price = {{ css = ".price", type = "int" }}
"""
ROWS = """
    emit = "changes"
    [http]
    delay = 0
    retries = 0
    [pages.list]
    follow = { css = "a.next" }
    each = "li"
    key = "name"
    fields = { name = "a", price = { css = ".price", type = "int" } }
"""
CHANGES = SHOP.format(emit="changes")


class Shop:
    """Three books to a list page, with ETags."""

    def __init__(self, count):
        self.prices = {f"b{n:03}": 10 for n in range(count)}
        self.unlisted = {}  # still served, but linked from nowhere
        self.faults = {}
        self.price_class = "price"

    def __call__(self, fetch):
        name = fetch.path[1:]
        if fault := self.faults.get(name) or self.faults.get("*"):
            return fault
        prices = self.unlisted | self.prices
        if name.startswith("b") and name not in prices:
            return Reply("", 404)
        if name.startswith("b"):
            body = f'<h1>{name}</h1><p class="{self.price_class}">{prices[name]}</p>'
        else:
            body = self.list_page(int(name or 0))
        etag = f'"{zlib.crc32(body.encode())}"'
        unchanged = fetch.headers.text("If-None-Match") == etag
        return Reply("" if unchanged else body, 304 if unchanged else 200, {"ETag": etag})

    def list_page(self, number):
        names = sorted(self.prices)[number * 3 :]
        rows = "".join(
            f'<li><a class="book" href="/{name}">{name}</a><i class="price">{self.prices[name]}</i>'
            for name in names[:3]
        )
        return f"<ul>{rows}</ul>" + (f'<a class="next" href="/{number + 1}">' if names[3:] else "")


@pytest.fixture
def shop(sim):
    sim.pages = {"*": Shop(8)}
    return sim.pages["*"]


def changes(sim, job=CHANGES):
    run = sim.crawl(job)
    assert run.status == "finished", run.error
    return sorted((item["_change"], item["name"], item["price"]) for item in sim.lines(run))


@pytest.mark.parametrize("job", [CHANGES, ROWS], ids=["a page each", "rows"])
def test_items_come_out_as_new_changed_or_gone(sim, shop, job):
    assert changes(sim, job) == [("new", name, 10) for name in shop.prices]
    assert changes(sim, job) == []
    shop.prices |= {"b003": 12, "b100": 5}
    del shop.prices["b000"]
    assert changes(sim, job) == [("changed", "b003", 12), ("gone", "b000", 10), ("new", "b100", 5)]
    assert changes(sim, job) == []


def test_an_unchanged_site_answers_304_throughout_and_is_still_walked_to_its_end(sim, shop):
    sim.crawl(CHANGES)
    run = sim.crawl(CHANGES)
    assert run.stats["revisit/not_modified"] == len(sim.paths) == 11


def test_when_every_item_is_wanted_only_pages_without_items_are_conditional(sim, shop):
    job = 'revisit = "always"' + SHOP.format(emit="all")
    sim.crawl(job)
    run = sim.crawl(job)
    assert (len(sim.lines(run)), run.stats["revisit/not_modified"]) == (8, 3)


def test_a_304_does_not_hide_a_change_in_what_is_carried_or_in_the_rules(sim, shop):
    job = CHANGES.replace(
        '{ css = "a.book",', '{ each = "li", carry = { listed = "i" }, css = "a",'
    )
    sim.crawl(job)
    shop.list_page = lambda number, real=shop.list_page: real(number).replace(">10<", ">9<", 1)
    assert [name for _, name, _ in changes(sim, job)] == ["b000", "b003", "b006"]
    assert len(changes(sim, job + 'heading = "h1"')) == 8


def test_a_missing_page_is_evidence_even_when_others_fail(sim, shop):
    sim.crawl(CHANGES)
    shop.faults = {"b000": Reply("", 410), "b001": Reply("", 500), "2": Reply("", 503)}
    assert changes(sim) == [("gone", "b000", 10)]


@pytest.mark.parametrize("fault", [Reply("", 500), Reply("", 403), DownloadError("timed out")])
@pytest.mark.parametrize("job", [CHANGES, ROWS], ids=["a page each", "rows"])
def test_nothing_is_gone_because_of_an_error(sim, shop, job, fault):
    sim.crawl(job)
    shop.prices["b000a"] = 1  # pushes b002 onto the page that cannot be read
    shop.faults = {"1": fault}
    assert changes(sim, job) == [("new", "b000a", 1)]
    shop.faults = {}
    assert changes(sim, job) == []


def test_nothing_is_gone_because_of_robots_txt_a_limit_or_a_skipped_page(sim, shop):
    sim.crawl(CHANGES)
    assert changes(sim, 'revisit = "never"' + CHANGES) == []
    assert changes(sim, CHANGES + "[limits]\npages = 2") == []
    assert changes(sim) == []
    sim.advance(2 * 86_400)
    sim.pages["/robots.txt"] = "User-agent: *\nDisallow: /1"
    assert changes(sim) == []


@pytest.mark.parametrize("reason", ["stopped", "cancelled"])
def test_nothing_is_gone_in_a_run_that_is_stopped_or_cancelled(sim, shop, reason):
    sim.crawl(CHANGES)
    shop.faults = {"b000": Reply("", 404)}
    crawler = sim.start(CHANGES)
    sim.until(lambda: crawler.stats.get_value("request_failed_count"))
    crawler.engine.stop(reason)
    assert sim.lines(sim.finish(crawler)) == []


def test_nothing_is_gone_in_a_run_that_fails_its_checks(sim, shop):
    job = ROWS + "[checks]\nmax_drop = 0.5"
    sim.crawl(job)
    stock, shop.prices = shop.prices, {}
    run = sim.crawl(job)
    assert run.error == "0 items, down 100% from 8 in the last good run, allows 50%"
    assert (run.status, sim.lines(run)) == ("failed", [])
    shop.prices = stock
    assert changes(sim, job) == []


@pytest.mark.parametrize("emit", ["all", "changes"])
def test_checks_count_the_items_of_skipped_and_unchanged_pages(sim, shop, emit):
    job = SHOP.format(emit=emit) + "[checks]\nmin_items = 8\nmax_drop = 0\nmin_fill = { price = 1 }"
    assert [sim.crawl(top + job).error for top in ("", "", 'revisit = "never"')] == [None] * 3


@pytest.mark.parametrize(
    ("check", "error"),
    [
        ("min_items = 9", "6 items, needs 9"),
        ("min_fill = { price = 0.9, name = 1 }", "price filled in 0% of 6 items, needs 90%"),
        ("max_error_rate = 0.1", "2 of 11 pages failed (18%), allows 10%"),
    ],
)
def test_a_failed_check_gives_its_reason_in_the_run_its_stats_and_its_events(
    sim, shop, check, error
):
    shop.price_class = "cost"
    shop.faults = {"b000": Reply("", 500), "b001": DownloadError("timed out")}
    run = sim.crawl(f"{CHANGES}[checks]\n{check}")
    assert (run.status, run.error, run.stats["finish_reason"]) == ("failed", error, "failed")
    assert error in (sim.directory / "job/latest/stats.json").read_text()
    assert sim.lines(run, "events.jsonl")[-2]["error"] == error


def test_a_limit_that_ends_the_run_before_any_item_fails_no_fill_check(sim, shop):
    run = sim.crawl(CHANGES + "[checks]\nmin_fill = { price = 1 }\n[limits]\npages = 1")
    assert (run.reason, run.error) == ("closespider_pagecount", None)


def test_state_db_does_not_grow_from_run_to_run_on_an_unchanged_site(sim, shop):
    sizes = []
    for _ in range(40):
        sim.crawl(CHANGES)
        sizes.append((sim.directory / "job/state.db").stat().st_size)
    assert max(sizes[2:]) <= sizes[1]


@pytest.mark.parametrize("seed", range(int(os.environ.get("CRAWLD_TEST_SEEDS", 1))))
@pytest.mark.parametrize("job", [CHANGES, ROWS], ids=["a page each", "rows"])
def test_a_month_of_changes_with_kills_and_outages_rebuilds_the_site(sim, job, seed):
    chance, shop = random.Random(seed), Shop(20)
    sim.pages = {"*": shop, "/down": Reply("", 503)}
    rebuilt = {}
    for day in range(31):
        for name in chance.sample(sorted(shop.prices), 3):
            shop.prices[name] += 1
        for name in chance.sample(sorted(shop.prices), chance.randrange(3)):
            price = shop.prices.pop(name)
            if chance.random() < 0.5:
                shop.unlisted[name] = price
        while len(shop.prices) < 10 or chance.random() < 0.5:
            shop.prices[f"b{chance.randrange(60):03}"] = day
        targets = chance.sample([*shop.prices, *"123*", *"123*"], chance.choice([0, 0, 1, 3]))
        faults = [Reply("", 500), Reply("", 403), DownloadError("connection refused")]
        faults += [redirect("/down"), redirect("http://captcha.test/")]
        shop.faults = {target: chance.choice(faults) for target in targets if day < 29}
        variants = [job, job, job, 'revisit = "2d"' + job, job + "[limits]\npages = 4"]
        today = chance.choice(variants) if day < 29 else job

        run = crawl_despite_kills(sim, today, chance, number=day + 1)
        for item in sim.lines(run):
            replay(item, rebuilt, shop)
        sim.advance(86_400)
    assert rebuilt == shop.prices


def crawl_despite_kills(sim, job, chance, number):
    while not ((run := last_run(sim.directory / "job")) and run.number == number and run.ended):
        sim.start(job)
        sim.advance(chance.expovariate(4))
        sim.kill()
    return run


def replay(item, rebuilt, shop):
    name, change = item["name"], item["_change"]
    assert (name not in rebuilt) == (change == "new")
    if change == "gone":
        assert name not in shop.prices
        assert rebuilt.pop(name) == item["price"]
    else:
        assert rebuilt.get(name) != item["price"]
        rebuilt[name] = item["price"]
