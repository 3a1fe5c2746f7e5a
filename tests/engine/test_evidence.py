"""What is, and what is not, evidence that an item is gone."""

import pytest

from crawld import CloseSpider, PageKind, Request, Spider, signals
from tests.engine.test_changes import CHANGES, ROWS, Shop, changes
from tests.support.site import Reply, page, redirect

HOME = "http://site.test/"
KEYLESS = CHANGES.replace('key = "name"', "")
# The list pages do not lead to each other.
NUMBERED = 'start = "http://site.test/{0..2}"' + ROWS.replace('follow = { css = "a.next" }', "")
PYTHON = 'emit = "changes"'


@pytest.fixture
def shop(sim):
    sim.pages = {"*": Shop(8)}
    return sim.pages["*"]


class Books(Spider):
    start_urls = [HOME]

    def parse(self, response):
        yield from response.follow_all(css="a.book", callback=self.book)
        yield from response.follow_all(css="a.next")

    def book(self, response):
        yield {"name": response.css("h1::text").get()}


def names(sim, spider):
    run = sim.crawl(PYTHON, spider=spider)
    return sorted((item["_change"], item["name"]) for item in sim.lines(run))


def test_a_404_of_an_earlier_run_says_nothing_of_a_page_that_is_still_queued(sim, shop):
    sim.crawl(CHANGES)
    shop.faults = dict.fromkeys(shop.prices, Reply("", 404))
    assert sim.crawl(CHANGES + "[checks]\nmin_items = 1").status == "failed"
    shop.faults = {}
    assert changes(sim, CHANGES + "[limits]\npages = 1") == []
    assert changes(sim, CHANGES + "[limits]\npages = 1") == []


def test_a_row_may_have_moved_to_a_page_that_was_skipped(sim, shop):
    sim.crawl(ROWS)
    shop.prices["b000a"] = 1
    assert changes(sim, 'revisit = "7d"' + ROWS) == [("new", "b000a", 1)]
    assert changes(sim, ROWS) == []


def test_a_row_may_have_moved_to_a_page_on_which_it_could_not_be_read(sim, shop):
    job = ROWS.replace('type = "int"', 'type = "int", required = true')
    sim.crawl(job)
    shop.prices |= {"b000a": 1, "b002": "ask us"}
    assert changes(sim, job) == [("new", "b000a", 1)]


@pytest.mark.parametrize("last_page", ["answers 404", "is not listed"])
def test_the_rows_of_a_page_that_has_gone_may_be_on_one_that_failed(sim, shop, last_page):
    sim.crawl(NUMBERED)
    del shop.prices["b003"], shop.prices["b004"]
    job = NUMBERED if last_page == "answers 404" else NUMBERED.replace("0..2", "0..1")
    shop.faults = {"1": Reply("", 500), "2": Reply("", 404)}
    assert changes(sim, job) == []
    del shop.faults["1"]
    assert changes(sim, job) == [("gone", "b003", 10), ("gone", "b004", 10)]


def test_a_sitemap_that_cannot_be_read_leads_nowhere_and_shows_nothing(sim, shop):
    job = 'start = []\nsitemaps = "http://site.test/map"\nemit = "changes"\n[pages.book]\n'
    job += 'fields = { name = "h1", price = ".price" }'
    index = f"<sitemapindex><sitemap><loc>{HOME}part</loc></sitemap></sitemapindex>"
    sim.pages["/map"] = index
    sim.pages["/part"] = f"<urlset><url><loc>{HOME}b000</loc></url></urlset>"
    assert changes(sim, job) == [("new", "b000", "10")]
    sim.pages["/part"] = page("Back soon")
    run = sim.crawl(job)
    assert (run.status, sim.lines(run)) == ("failed", [])


@pytest.mark.parametrize("job", [CHANGES, 'revisit = "7d"' + CHANGES], ids=["304", "skipped"])
def test_an_item_that_is_listed_again_is_new_again(sim, shop, job):
    job = job.replace("[pages.list]", '[pages.list]\nrevisit = "always"')
    sim.crawl(job)
    shop.unlisted["b001"] = shop.prices.pop("b001")
    assert changes(sim, job) == [("gone", "b001", 10)]
    shop.prices["b001"] = 10
    assert changes(sim, job) == [("new", "b001", 10)]


@pytest.mark.parametrize("target", ["/down", "/detour", "http://captcha.test/"])
@pytest.mark.parametrize("pages", [["b000", "b001"], ["1"]], ids=["books", "a list"])
def test_a_redirect_that_ends_badly_is_no_evidence(sim, shop, pages, target):
    sim.crawl(KEYLESS)
    sim.pages |= {"/down": Reply("", 503), "/detour": redirect("/down")}
    shop.faults = dict.fromkeys(pages, redirect(target))
    assert changes(sim, KEYLESS) == changes(sim, KEYLESS) == []
    shop.faults = {}
    assert changes(sim, KEYLESS) == []


def test_a_redirect_that_ends_well_or_always_led_away_holds_nothing_back(sim, shop):
    sim.pages["/away"] = redirect("http://elsewhere.test/")
    shop.list_page = lambda n, real=shop.list_page: real(n) + '<a class="next" href="/away">'
    sim.crawl(KEYLESS)
    shop.unlisted["b007"] = shop.prices.pop("b007")
    shop.faults = {"b000": redirect("/", 301)}
    assert changes(sim, KEYLESS) == [("gone", "b000", 10), ("gone", "b007", 10)]


def test_a_spider_that_calls_its_early_end_finished_has_not_seen_the_site(sim, shop):
    class Quitter(Books):
        def parse(self, response):
            self.crawler.engine.close_spider(self, "finished")

    sim.crawl(PYTHON, spider=Books)
    run = sim.crawl(PYTHON + "\n[checks]\nmin_items = 8", spider=Quitter, fresh=True)
    assert (run.status, run.reason, sim.lines(run)) == ("finished", "finished", [])


def test_a_304_does_not_stand_in_for_a_page_whose_reading_was_cut_short(sim, shop):
    class Quitter(Books):
        most = 1

        def parse(self, response):
            yield from list(super().parse(response))[: self.most]
            if self.most:
                Quitter.most = None
                raise CloseSpider("enough")

    assert names(sim, Quitter) == []
    assert len(names(sim, Quitter)) == 8


def test_a_page_that_is_read_twice_gives_the_items_of_both_readings(sim, shop):
    class Twice(Spider):
        start_urls = [HOME + "b000"]

        def parse(self, response):
            yield {"name": "first"}
            yield Request(response.url, self.again, dont_filter=True)

        def again(self, response):
            yield {"name": "second"}

    job = PYTHON + "\n[limits]\npages = 20"
    first, second = sim.crawl(job, spider=Twice), sim.crawl(job, spider=Twice)
    assert [(one["_change"], one["name"]) for one in sim.lines(first) + sim.lines(second)] == [
        ("new", "first"),
        ("new", "second"),
    ]
    assert (second.reason, len(sim.paths)) == ("finished", 2)


def test_a_304_does_not_skip_a_callback_that_works_through_the_engine(sim, shop):
    class Sideways(Books):
        def parse(self, response):
            for request in super().parse(response):
                self.crawler.engine.crawl(request)

        async def book(self, response):
            stock = await self.crawler.engine.download(Request(HOME + "stock"))
            return {"name": stock.text}

    for stock, change in [("many", "new"), ("few", "changed")]:
        sim.pages["/stock"] = stock
        assert names(sim, Sideways) == [(change, stock)] * 8


def test_a_304_does_not_skip_the_callbacks_of_a_spider_that_acts_when_idle(sim, shop):
    class Collector(Books):
        def __init__(self):
            self.found = []
            self.crawler.signals.connect(self.idle, signals.spider_idle)

        def parse(self, response):
            self.found += response.follow_all(css="a.book", callback=self.book)

        def idle(self):
            while self.found:
                self.crawler.engine.crawl(self.found.pop())

    assert len(names(sim, Collector)) == 3
    assert names(sim, Collector) == []


def test_a_list_page_that_always_redirected_is_missed_when_it_leads_off_the_site(sim, shop):
    sim.pages["/01"] = lambda _: shop.list_page(1)
    shop.faults = {"1": redirect("/01")}
    assert len(changes(sim, KEYLESS)) == 8
    shop.faults = {"1": redirect("http://captcha.test/")}
    assert changes(sim, KEYLESS) == []
    log = (sim.directory / "job/latest/crawl.log").read_text()
    assert f"{HOME}1 was not read, so some items may be gone unnoticed" in log


def test_a_row_of_a_missing_page_is_not_gone_in_a_run_that_a_limit_has_ended(sim, shop):
    job = NUMBERED.replace('"http://site.test/{0..2}"', f'["{HOME}2", "{HOME}0", "{HOME}1"]')
    sim.crawl(job)
    del shop.prices["b003"], shop.prices["b004"]
    shop.faults = {"2": Reply("", 404)}
    assert changes(sim, job + "[limits]\npages = 2") == []
    assert sorted(sim.paths) == ["/0", "/2"]


class Rows(Spider):
    start_urls = [HOME]

    def parse(self, response):
        for row in response.css("li"):
            yield {"name": row.css("a::text").get(), "price": row.css("i::text").get()}
        yield from response.follow_all(css="a.next")


class KeyedRows(Rows):
    page_kinds = {"parse": PageKind(key=("name",))}


@pytest.mark.parametrize(
    ("spider", "repriced"), [(Rows, ["gone", "new"]), (KeyedRows, ["changed"])]
)
def test_the_rows_that_a_callback_gives_may_slide_from_page_to_page(sim, shop, spider, repriced):
    names(sim, spider)
    shop.prices["b000a"] = 1
    assert names(sim, spider) == [("new", "b000a")]
    shop.prices["b002"] = 5
    assert names(sim, spider) == [(change, "b002") for change in repriced]


@pytest.mark.parametrize("spider", [Rows, KeyedRows])
def test_a_304_does_not_stand_in_for_a_page_once_the_spider_is_edited(
    sim, shop, spider, monkeypatch
):
    sim.crawl(PYTHON, spider=spider)
    assert sim.crawl(PYTHON, spider=spider).stats["revisit/not_modified"] == 3
    monkeypatch.setattr("crawld.crawler.source_hash", lambda _: "edited")
    assert "revisit/not_modified" not in sim.crawl(PYTHON, spider=spider).stats


def test_more_items_may_be_gone_than_one_commit_gives(sim, shop, monkeypatch):
    monkeypatch.setattr("crawld.store.review.FREED_PER_COMMIT", 3)
    sim.crawl(CHANGES)
    stock, shop.prices = shop.prices, {"b000": 10}
    assert changes(sim) == [("gone", name, 10) for name in list(stock)[1:]]
