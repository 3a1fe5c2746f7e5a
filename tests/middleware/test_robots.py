import pytest

from crawld.middleware.robots import MAX_SIZE, product_token
from tests.middleware.helpers import Titles, in_turn
from tests.support.site import Reply, page, redirect
from tests.support.system import free_port

RULES = "User-agent: *\nDisallow: /no\n"


def with_robots(serve, robots, **more):
    return serve({"/robots.txt": robots, "/": page("home", "/no", "/yes"), "*": page("x"), **more})


def fetches(site):
    return sum(hit.path == "/robots.txt" for hit in site.hits)


@pytest.mark.parametrize(
    ("robots", "obeyed"),
    [
        (RULES, True),
        (b"\xef\xbb\xbf" + RULES.replace("\n", "\r\n").encode(), True),
        (b"# \xff\xfe\r" + RULES.replace("\n", "\r").encode(), True),
        ("User-agent: *\nDisallow: /\n\nUser-agent: CRAWLD\nDisallow: /n*$\n", True),
        (redirect("/moved"), True),
        (RULES + "#" * MAX_SIZE + "\nDisallow: /yes", True),
        (Reply(RULES, 404), False),
        (Reply(RULES, 403), False),
        (redirect("/robots.txt"), False),
        (Reply("Not here", 404, {"Content-Encoding": "br"}), False),
        (Reply("", 410, {"Content-Length": 9_000_000}), False),
        (Reply("Denied", 401, {"Content-Length": 99, "Connection": "close"}), False),
    ],
    ids=["plain", "bom", "bytes", "own", "moved", "huge", "404", "403", "loop", "br", "big", "cut"],
)
def test_robots_txt_is_read_as_the_standard_says(crawl, serve, robots, obeyed):
    site = with_robots(serve, robots, **{"/moved": RULES})
    done = crawl(site.url)
    assert set(site.paths) - {"/moved"} == {"/", "/yes"} | (set() if obeyed else {"/no"})
    assert done.stats.get("robotstxt/forbidden", 0) == obeyed
    assert done.failed == {}


@pytest.mark.parametrize(
    ("agent", "token"),
    [
        ("Shelf-Bot/2 (+https://example.org)", "shelf-bot"),
        ("Mozilla/5.0 (compatible; ShelfBot/2.1)", "shelfbot"),
        ("Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0", "crawld"),
    ],
)
def test_the_crawler_goes_by_the_name_in_its_user_agent(agent, token):
    assert product_token(agent) == token


def test_one_fetch_serves_all_the_pages_that_wait_and_a_restart(crawl, serve):
    site = serve({"/robots.txt": Reply(RULES, delay=0.1), "*": lambda hit: page(hit.path)})
    job = {"start": f"{site.url}/{{1..40}}", "http": "per_host = 8"}
    crawl(**job, stop_after="/1")
    assert len(crawl(**job).titles) == 40
    assert fetches(site) == 1


def test_it_is_fetched_again_after_a_day_and_the_old_copy_outlasts_an_outage(crawl, serve):
    robots = in_turn("User-agent: *\nDisallow: /2", "User-agent: *\nDisallow: /5", Reply("", 500))
    site = serve({"/robots.txt": robots, "*": lambda hit: page(hit.path)})
    job = {"start": f"{site.url}/{{1..7}}", "http": 'delay = "10h"'}
    # Their timers would fire all through the 60 hours.
    job["rest"] = """extensions = [
        { use = "core_stats", enabled = false },
        { use = "periodic_stats", enabled = false },
        { use = "memory", enabled = false },
    ]"""
    assert crawl(**job).titles == ["/1", "/3", "/4", "/6", "/7"]
    assert fetches(site) == 3


@pytest.mark.parametrize(("asked", "kept"), [("7", 7), ("86400", 60)])
def test_crawl_delay_is_obeyed_up_to_a_cap(crawl, serve, asked, kept):
    site = with_robots(serve, f"User-agent: *\nCrawl-delay: {asked}")
    done = crawl(site.url)
    assert [kept - 0.1 < gap < kept + 5 for gap in done.gaps()] == [True] * 3
    assert done.stats["robotstxt/request_count"] == 1


def test_crawl_delay_holds_for_a_job_that_does_not_read_it(crawl, serve):
    site = serve({"/robots.txt": "User-agent: *\nCrawl-delay: 20", "*": page("x")})
    crawls = crawl.together(
        {
            "polite": (f"{site.url}/a{{1..6}}",),
            "other": (f"{site.url}/b{{1..4}}", "", "robots = false\ndelay = 5"),
        }
    )
    times = sorted(when for one in crawls for when, _ in one.sent)
    assert times[-1] > 20 * 8


def test_an_unreadable_file_holds_the_host_until_it_can_be_read(crawl, serve):
    site = with_robots(serve, in_turn(Reply("", 500), Reply("", 500), RULES))
    done = crawl(site.url)
    assert [hit.path for hit in site.hits] == ["/robots.txt"] * 3 + ["/", "/yes"]
    first, second = done.gaps("robots.txt")
    assert first >= 1
    assert second >= 2


def test_after_the_retries_its_pages_fail_and_the_next_run_has_them(crawl, serve, tmp_path):
    site = serve({"/robots.txt": Reply("", 500), "*": page("x")})
    (tmp_path / "urls").write_text("".join(f"{site.url}/{n}\n" for n in range(30)))
    done = crawl(None, 'start_file = "urls"')
    assert (fetches(site), site.paths, len(done.failed)) == (4, [], 30)
    assert set(done.failed.values()) == {f"HTTP 500, while fetching {site.url}/robots.txt"}
    site.pages["/robots.txt"] = ""
    assert len(crawl(None, 'start_file = "urls"').titles) == 30


def test_a_dead_start_url_fails_in_seconds_with_the_real_cause(crawl):
    done = crawl(f"http://127.0.0.1:{free_port()}/", http='delay = "1s"')
    assert done.run.status == "failed"
    assert any(cause in done.run.error.lower() for cause in ("could not connect", "refused"))
    assert done.seconds < 15


def test_a_forbidden_start_url_says_so_and_robots_can_be_switched_off(crawl, serve):
    site = with_robots(serve, RULES)
    assert "forbidden by robots.txt" in crawl(f"{site.url}/no").run.error
    assert crawl(f"{site.url}/no", http="robots = false").titles == ["x"]
    assert fetches(site) == 1


@pytest.mark.parametrize("spider", [None, Titles])
def test_nofollow_is_obeyed_for_a_page_but_not_for_a_link(crawl, serve, spider):
    pages = {
        "/meta": '<meta name="ROBOTS" content="noindex, NOFOLLOW">' + page("meta", "/hidden"),
        "/header": Reply(page("header", "/hidden"), headers={"X-Robots-Tag": "none"}),
        "/rel": '<title>rel</title><a rel="nofollow" href="/shown">',
    }
    site = serve({"/": page("home", *pages), **pages, "*": lambda hit: page(hit.path)})
    assert crawl(site.url, spider=spider).titles == ["/shown", "header", "home", "meta", "rel"]
    assert "/hidden" in crawl(site.url, http="robots = false", spider=spider).titles


def test_nofollow_still_holds_when_the_page_has_not_changed(crawl, serve):
    def home(hit):
        body = '<meta name="robots" content="nofollow">' + page("home", "/hidden")
        return (
            Reply("", 304) if hit.headers["If-None-Match"] else Reply(body, headers={"ETag": "1"})
        )

    site = serve({"/": home})
    for _ in range(2):
        crawl(site.url, 'emit = "changes"')
    assert site.paths == ["/", "/"]
