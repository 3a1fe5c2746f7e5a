import shutil

import pytest

from crawld import DownloadError, Request, Spider
from crawld.exceptions import StoreError
from tests.support.site import Reply, page, redirect

DAY = 86_400
HOME = "http://site.test/"
BOOKS = """
    {top}
    [pages.list]
    follow = [{{ allow = "list" }}, {{ allow = "book", kind = "book" }}]
    [pages.book]
    {book}
    [pages.book.fields]
    title = "{selector}"
"""


def books(top="", book="", selector="title"):
    return BOOKS.format(top=top, book=book, selector=selector)


@pytest.fixture(autouse=True)
def shop(sim):
    sim.pages = {
        "/": page("home", "book1", "list2"),
        "/list2": page("list", "book2"),
        "*": lambda fetch: page(fetch.path[1:]),
    }


@pytest.mark.parametrize(
    ("job", "again"),
    [
        (books(), ["/", "/list2", "/book3"]),
        (books('revisit = "never"'), ["/"]),
        (books('revisit = "always"'), ["/", "/list2", "/book1", "/book2", "/book3"]),
        (books('revisit = "never"', 'revisit = "always"'), ["/", "/book1"]),
    ],
    ids=["auto", "never", "always", "by kind"],
)
def test_revisit_decides_what_a_later_run_fetches(sim, job, again):
    sim.crawl(job)
    sim.pages["/list2"] = page("list", "book2", "book3")
    sim.crawl(job)
    assert sim.paths == again


def test_a_page_is_fetched_again_once_it_is_as_old_as_its_revisit(sim):
    job = books(book='revisit = "2d"')
    titles = []
    for _ in range(4):
        titles.append(sim.titles(sim.crawl(job)))
        sim.advance(DAY)
    assert titles == [["book1", "book2"], [], ["book1", "book2"], []]


def test_a_python_page_is_fetched_again_if_it_gave_requests(sim):
    class Shop(Spider):
        start_urls = [HOME]

        def parse(self, response):
            return response.follow_all(css="a")

    sim.crawl(spider=Shop)
    run = sim.crawl(spider=Shop)
    assert sim.paths == ["/", "/list2"]
    assert run.stats["revisit/skipped"] == 2


def test_changed_fields_and_fresh_each_fetch_a_page_again(sim):
    sim.crawl(books())
    assert sim.titles(sim.crawl(books(selector="h1"))) == ["book1", "book2"]
    assert sim.titles(sim.crawl(books(selector="h1"))) == []
    assert sim.titles(sim.crawl(books(selector="h1"), fresh=True)) == ["book1", "book2"]


@pytest.mark.parametrize("emit", ["all", "changes"])
def test_a_sitemap_s_lastmod_is_a_reason_to_fetch_again(sim, emit):
    def sitemap(*days):
        entries = (
            f"<url><loc>{HOME}book{n}</loc><lastmod>{day}</lastmod></url>"
            for n, day in enumerate(days)
        )
        return f"<urlset>{''.join(entries)}</urlset>"

    job = f'start = []\nsitemaps = "{HOME}map.xml"\nemit = "{emit}"\n[pages.b.fields]\ntitle = "h1"'
    sim.pages["/map.xml"] = sitemap("2020-01-01", "2020-01-01")
    sim.crawl(job)
    sim.advance(30 * DAY)
    sim.pages["/map.xml"] = sitemap("2020-01-01", "2027-02-01")
    sim.crawl(job)
    assert sim.paths == ["/map.xml", *(["/book0"] if emit == "changes" else []), "/book1"]


def test_a_failed_page_is_tried_in_the_next_run_though_nothing_leads_to_it(sim):
    job = books('revisit = "never"\n[http]\ndelay = 0\nretries = 0')
    sim.pages["/book2"] = Reply("", 500)
    assert sim.titles(sim.crawl(job)) == ["book1"]
    del sim.pages["/book2"]
    assert sim.titles(sim.crawl(job)) == ["book2"]
    assert sim.titles(sim.crawl(job)) == []


def test_a_missing_page_is_left_in_peace_once_no_link_leads_to_it(sim):
    sim.pages["/book1"] = Reply("", 404)
    tried = []
    for run in range(5):
        if run == 2:
            sim.pages["/"] = page("home")
        sim.crawl(books())
        tried.append("/book1" in sim.paths)
    assert tried == [True, True, True, False, False]


def test_queued_requests_of_a_kind_that_is_gone_have_failed(sim):
    sim.crawl(books("[limits]\npages = 1"))
    run = sim.crawl('[pages.list.fields]\ntitle = "h1"')
    errors = [event.get("error") for event in sim.lines(run, "events.jsonl")]
    assert "the job no longer has the page kind 'book'" in errors
    assert "/book1" not in sim.paths


@pytest.mark.parametrize(
    ("start", "answer", "status"),
    [
        (["/bad"], DownloadError("connection refused"), "failed"),
        (["/", "/bad"], DownloadError("connection refused"), "failed"),
        (["/bad"], Reply("", 404), "failed"),
        (["/bad"], redirect("http://elsewhere.test/"), "failed"),
        (["/", "/bad"], Reply("", 404), "finished"),
    ],
)
def test_a_run_fails_if_a_start_url_has_no_answer_or_none_works(sim, start, answer, status):
    sim.pages["/bad"] = answer
    run = sim.crawl(f"start = {[HOME + path[1:] for path in start]}")
    assert run.status == status
    assert status == "finished" or run.error.startswith("cannot fetch http://")


class TestRequestsSeen:
    @pytest.fixture
    def seen(self, sim):
        sim.crawl(books())
        return sim.directory / "job/requests.seen"

    def test_it_holds_a_fingerprint_for_each_request(self, seen):
        paths = ["", "list2", "book1", "book2"]
        assert seen.read_text() == "".join(f"{Request(HOME + p).fingerprint}\n" for p in paths)

    def test_deleting_it_forgets_everything(self, sim, seen):
        before = seen.read_text()
        seen.unlink()
        assert sim.titles(sim.crawl(books())) == ["book1", "book2"]
        assert seen.read_text() == before

    @pytest.mark.parametrize("form", ["{}\n", "\ufeff{}\r\n\r\n", " {} ", "{}"])
    def test_replacing_it_takes_over_the_new_contents_as_done(self, sim, seen, form):
        sim.pages["/list2"] = page("list", "book2", "book3")
        seen.write_text(form.format(Request(HOME + "book3").fingerprint.upper()), newline="")
        assert sim.titles(sim.crawl(books())) == ["book1", "book2"]
        assert sim.titles(sim.crawl(books())) == []

    def test_an_edit_that_keeps_its_size_is_noticed(self, sim, seen):
        seen.write_text(seen.read_text().replace(Request(HOME + "book1").fingerprint, "0" * 40))
        assert sim.titles(sim.crawl(books())) == ["book1"]

    def test_a_copy_of_the_job_s_directory_forgets_nothing(self, sim, seen):
        shutil.move(seen.parent, sim.directory / "old")
        shutil.copytree(sim.directory / "old", seen.parent, symlinks=True)
        assert sim.titles(sim.crawl(books())) == []

    def test_it_still_decides_when_state_db_is_gone(self, sim, seen):
        (seen.parent / "state.db").unlink()
        run = sim.crawl(books())
        assert (run.number, sim.titles(run)) == (2, [])

    def test_a_line_that_is_no_fingerprint_is_named_and_nothing_changes(self, sim, seen):
        before = seen.read_text()
        seen.write_text("http://site.test/\n")
        with pytest.raises(StoreError, match=r"line 1: 'http://site\.test/' is not a fingerprint"):
            sim.crawl(books())
        seen.write_text(before)
        assert sim.titles(sim.crawl(books())) == []
