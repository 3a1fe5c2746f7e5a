import gzip
import threading
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from crawld.exceptions import CrawldError
from crawld.spider.url_list import read_urls
from tests.spiders.crawling import crawl
from tests.support.site import Reply, page

URLS = ["http://a.test/1?x=1,2", "http://a.test/%E6%96%B0%20b"]
LIST = "http://a.test/1?x=1,2\nhttp://a.test/新 b\n"


def titled(hit):
    return page(hit.path) if hit.path != "/robots.txt" else ""


def test_start_takes_ranges_dates_and_tables(project, serve):
    site = serve({"*": titled})
    job = """
        timezone = "Pacific/Kiritimati"
        start = [
          "SITE/{08..10}", "SITE/09", "SITE/{today-7d:%Y/%m/%d}",
          { url = "SITE/s", post_form = { q = "中" }, headers = { X-Key = "k" }, kind = "other" },
        ]
        [pages.first.fields]
        title = "h1"
        [pages.other.fields]
        title = "h1"
        """

    def week_ago():
        return f"/{datetime.now(ZoneInfo('Pacific/Kiritimati')) - timedelta(7):%Y/%m/%d}"

    before = week_ago()
    run = crawl(project, site, job)
    assert sorted(site.paths) in [["/08", "/09", "/10", day, "/s"] for day in (before, week_ago())]
    (post,) = [hit for hit in site.hits if hit.method == "POST"]
    assert (post.body, post.headers["X-Key"]) == (b"q=%E4%B8%AD", "k")
    assert run.values("_kind") == ["first"] * 4 + ["other"]


@pytest.mark.parametrize(
    "content",
    [
        LIST.encode("utf-8-sig"),
        LIST.encode("utf-16"),
        LIST.replace("\n", "\r\n").encode(),
        LIST.replace("\n", "\r").encode(),
        LIST.strip().encode(),
        ("# shops\n\n" + LIST.replace("\n", " \t# why\n  \n\xa0")).encode(),
        "".join(f'"{line}"\n' for line in LIST.splitlines()).encode(),
    ],
    ids=["bom", "utf-16", "crlf", "cr", "no last newline", "comments and spaces", "quoted"],
)
def test_a_list_is_read_however_it_was_saved(tmp_path, content):
    (path := tmp_path / "urls.txt").write_bytes(content)
    assert list(read_urls(path)) == URLS


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"a.test/x", "write 'https://a.test/x'"),
        (b"a.test:8080/x", "write 'https://a.test:8080/x'"),
        (b"ftp://a.test/", "not an http:// or https:// URL"),
        (b"http://[broken", "not a valid URL"),
        (b"http://a.test/\tShop", "more than a URL"),
        (b"http://a.test/ http://b.test/", "more than a URL"),
        ("http://a.test/新".encode("gbk"), "save the file as UTF-8"),
        (b"http://a.test/" + b"x" * 100_000, "longer than 16,384"),
    ],
    ids=range(8),
)
def test_a_bad_line_is_named_and_costs_no_other(tmp_path, line, cause):
    (path := tmp_path / "urls.txt").write_bytes(b"\n" + line + b"\n" + LIST.encode())
    flaw, *urls = read_urls(path)
    assert flaw.cause.startswith(f"{path}:2: ")
    assert cause in flaw.cause
    assert urls == URLS


def test_a_list_with_no_good_line_is_an_error(tmp_path):
    (path := tmp_path / "urls.txt").write_text("a.test\nb.test\n")
    with pytest.raises(CrawldError, match=r"no line of start_file is a URL; .*:1: "):
        list(read_urls(path))


def test_an_empty_list_is_pointed_out(tmp_path):
    (path := tmp_path / "urls.txt").write_text("# nothing yet\n")
    assert [flaw.cause for flaw in read_urls(path)] == [f"{path} lists no URL"]


def test_listed_urls_get_their_kind_by_match_and_obey_revisit(project, serve):
    site = serve({"*": titled})
    project.write("urls.txt", f"{site.url}/book/1\na.test/x\n{site.url}/news/1\n{site.url}/other\n")
    job = """
        start_file = "urls.txt"
        [pages.book]
        match = "/book/"
        fields.title = "h1"
        [pages.news]
        match = "/news/"
        revisit = "always"
        fields.title = "h1"
        """
    run = crawl(project, site, job)
    assert (run.code, run.values("_kind"), run.stats["sources/unmatched"]) == (
        0,
        ["book", "news"],
        1,
    )
    assert "urls.txt:2: 'a.test/x' has no scheme" in run.log
    assert crawl(project, site, job).values("_kind") == ["news"]


def urlset(*entries):
    urls = "".join(f"<url><loc>{loc}</loc><lastmod>{day}</lastmod></url>" for loc, day in entries)
    return f"<urlset>{urls}</urlset>".encode()


def index(*links):
    entries = "".join(f"<sitemap><loc>{link}</loc></sitemap>" for link in links)
    return f"<sitemapindex>{entries}</sitemapindex>"


def test_robots_txt_leads_through_an_index_to_pages_and_lastmod_brings_one_back(project, serve):
    site = serve({"*": titled})
    site.pages |= {
        "/robots.txt": f"Sitemap: {site.url}/index",
        "/index": index("/a.gz", "/b", "/index", "/not-one"),
        "/a.gz": Reply(
            gzip.compress(urlset(("/1", "2001-01-01"), ("mailto:a@b", ""))),
            headers={"Content-Type": "application/octet-stream"},
        ),
        "/b": Reply(gzip.compress(urlset(("/2", ""))), headers={"Content-Encoding": "gzip"}),
    }
    job = 'sitemaps = "SITE/robots.txt"\n[pages.p.fields]\ntitle = "h1"'
    run = crawl(project, site, job)
    assert run.values("title") == ["/1", "/2"]
    assert "/not-one: it is not a sitemap or a feed" in run.log

    changed = datetime.now().astimezone().isoformat()
    site.pages["/b"] = Reply(urlset(("/2", changed), ("/3", "2001-01-01")))
    site.pages["/2"] = page("/2, revised")
    assert crawl(project, site, job).values("title") == ["/2, revised", "/3"]


def test_indexes_nest_only_so_deep(project, serve):
    site = serve({"/robots.txt": "", "*": lambda hit: index(f"/{int(hit.path[1:]) + 1}")})
    run = crawl(project, site, 'sitemaps = "SITE/1"')
    assert site.paths == ["/1", "/2", "/3", "/4", "/5"]
    assert "nested more than 5 deep" in run.log


def test_a_python_spider_gets_the_sources_of_its_job(project, serve):
    site = serve({"/map": Reply(urlset(("/listed", ""))), "*": titled})
    project.write(
        "mine.py",
        """
        from crawld import Spider

        class Mine(Spider):
            def parse(self, response):
                yield {"title": response.css("h1::text").get()}
                yield response.follow("http://[broken")
        """,
    )
    run = crawl(project, site, 'spider = "mine:Mine"\nstart = "SITE/a"\nsitemaps = "SITE/map"')
    assert run.values("title") == ["/a", "/listed"]
    assert "request_failed_count" not in run.stats


def test_written_queries_and_forms_go_out_in_the_encoding_of_the_job(project, serve):
    site = serve({"*": titled})
    project.write("urls.txt", f"{site.url}/listed?q=国")
    job = """
        start = ["SITE/国?q=国&r=%E5", { url = "SITE/form", post_form = { q = ["国", 1] } }]
        start_file = "urls.txt"
        [http]
        delay = 0
        encoding = "gb2312"
        """
    crawl(project, site, job)
    assert sorted(site.paths) == ["/%E5%9B%BD?q=%B9%FA&r=%E5", "/form", "/listed?q=%B9%FA"]
    assert [hit.body for hit in site.hits if hit.body] == [b"q=%B9%FA&q=1"]


def test_the_list_and_the_languages_of_dates_are_read_off_the_reactor(project, serve, monkeypatch):
    threads = {}

    def read_list(path, encoding):
        threads["list"] = threading.current_thread()
        yield from read_urls(path, encoding)

    def load_languages(locale):
        threads[locale] = threading.current_thread()

    monkeypatch.setattr("crawld.spider.url_list.read_urls", read_list)
    monkeypatch.setattr("crawld.extract.dates.load_languages", load_languages)
    site = serve({"/": page("2026-01-05")})
    project.write("urls.txt", site.url)
    job = """
        start_file = "urls.txt"
        pages.news.fields.day = { css = "h1", type = "date", locale = "zh" }
        """
    assert crawl(project, site, job).values("day") == ["2026-01-05"]
    assert set(threads) == {"list", "zh"}
    assert threading.current_thread() not in threads.values()


def test_a_heading_in_a_list_is_not_taken_for_a_host(tmp_path):
    (path := tmp_path / "urls.txt").write_text(f"Shop pages\n{LIST}")
    heading, *urls = read_urls(path)
    assert heading.cause.endswith(":1: 'Shop pages' is not a URL; put # before a comment")
    assert urls == URLS
