"""Retries, back-off, bans and dead hosts, and what the log says of them."""

import gzip
import json
from itertools import cycle

import pytest

from crawld.exceptions import DownloadError
from crawld.http.response import Response
from crawld.middleware.throttle import retry_after
from crawld.store import layout
from tests.middleware.helpers import in_turn
from tests.support.site import Reply, page, redirect

NO_ROBOTS = "robots = false\n"
ONE_BY_ONE = NO_ROBOTS + "per_host = 1\ndelay = 0.5\n"


def busy(retry_after=None, status=429, delay=0):
    headers = {} if retry_after is None else {"Retry-After": retry_after}
    return Reply("", status, headers, delay)


def echo(hit):
    return page(hit.path)


def test_passing_faults_are_retried_after_growing_waits(crawl, serve):
    cut = Reply(page("half"), headers={"Content-Length": 999, "Connection": "close"})
    pages = {"/500": Reply("", 500), "/cut": cut, "/once": in_turn(cut, page("whole"))}
    site = serve({"/": page("home", *pages, "/404"), **pages})
    done = crawl(site.url)
    assert done.titles == ["home", "whole"]
    assert [gap >= least for gap, least in zip(done.gaps("/500"), (1, 2, 4), strict=True)] == [
        True
    ] * 3
    assert done.failed[f"{site.url}/500"] == "HTTP 500"
    assert "cut short" in done.failed[f"{site.url}/cut"]
    assert site.paths.count("/404") == 1
    assert (done.stats["retry/count"], done.stats["retry/max_reached"]) == (7, 2)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": " 120 "}, 120),
        ({"Retry-After": "Thu, 01 Jan 1970 00:20:00 GMT"}, 200),
        ({"Retry-After": "Fri, 02 Jan 1970 00:00:30 GMT", "Date": "2 Jan 1970 00:00 GMT"}, 30),
        ({"Retry-After": "Thu, 01 Jan 1970 00:00:01 GMT"}, 0),
        ({"Retry-After": "9" * 400}, 86400),
        ({"Retry-After": "-5"}, 0),
        ({"Retry-After": "²"}, 0),
        ({}, 0),
    ],
)
def test_retry_after_is_seconds_or_a_date(headers, seconds):
    assert retry_after(Response("http://h/", 429, headers), now=1000) == seconds


def test_retry_after_holds_the_whole_host_in_every_job_and_no_other_host(crawl, serve):
    site = serve({"/a": in_turn(busy(300, 503), page("a")), "*": echo})
    other = serve({"*": echo}, "127.0.0.2")
    http = NO_ROBOTS + "delay = 10"
    first, second = crawl.together(
        {
            "first": (f"{site.url}/a", "", http),
            "second": ([f"{site.url}/{{1..4}}", f"{other.url}/{{1..4}}"], "", http),
        }
    )
    refused = first.sent[0][0]
    later = [when for when, url in first.sent + second.sent if site.url in url]
    assert not [when for when in later if refused + 1 < when < refused + 299]
    assert max(when for when, url in second.sent if other.url in url) < 100
    assert (len(first.titles), len(second.titles)) == (1, 8)


def test_many_refusals_at_once_are_one_step_and_zero_does_not_cancel_it(crawl, serve):
    site = serve({f"/{n}": in_turn(busy(0, delay=0.5), page("x")) for n in range(8)})
    done = crawl(f"{site.url}/{{0..7}}", http=NO_ROBOTS + "per_host = 8")
    assert done.stats["backoff/count"] == 1
    assert len(done.titles) == 8


def test_the_rest_of_a_host_doubles_while_it_refuses_and_is_forgotten_when_it_answers(crawl, serve):
    site = serve({"*": in_turn(*[busy(0)] * 5, page("x"), busy(0), page("x"))})
    done = crawl(f"{site.url}/{{1..8}}", http=ONE_BY_ONE + "retries = 0")
    gaps = done.gaps()
    assert all(gap >= least for gap, least in zip(gaps, (1, 2, 4, 8, 16, 0, 1), strict=True))
    assert gaps[-1] < 16


def test_a_host_that_only_refuses_is_given_up_on(crawl, serve):
    site = serve({"*": busy()})
    done = crawl(f"{site.url}/{{1..100}}", http=ONE_BY_ONE)
    assert (len(site.hits), len(done.failed)) == (11, 100)
    assert done.seconds < 400
    assert done.failed[f"{site.url}/100"] == "not tried: 127.0.0.1 answered HTTP 429"


def test_a_retry_after_of_hours_ends_the_run_and_holds_for_the_next(crawl, serve):
    site = serve({"*": in_turn(busy(7200), page("x"))})
    job = {"start": f"{site.url}/{{1..5}}", "http": ONE_BY_ONE}
    assert crawl(**job).seconds < 60
    assert "Retry-After 7200 s" in crawl(**job).run.error
    assert len(site.hits) == 1
    crawl.skipped += 7200
    assert len(crawl(**job).titles) == 5


def test_a_hanging_host_is_given_up_on_and_slows_no_other(crawl, serve):
    hanging = serve({"*": Reply(delay=60)}, "127.0.0.2")
    site = serve({"*": echo})
    hung = ", ".join(f'"{hanging.url}/{n}"' for n in range(60))
    (crawl.root / "hurry.py").write_text(
        "class Hurry:\n"
        "    def process_request(self, request):\n"
        "        request.meta['download_timeout'] = 0.02 if '127.0.0.2' in request.url else 60\n"
    )
    rest = f'start = [{hung}, "{site.url}/{{1..3}}"]\n[[middlewares]]\nuse = "hurry:Hurry"'
    done = crawl(None, rest, NO_ROBOTS + "delay = 5")
    assert len(done.titles) == 3
    assert sum(hanging.url in url for _, url in done.sent) == 11  # the last, robots.txt
    assert len(done.failed) == 60
    assert "has stopped answering: timed out" in done.failed[f"{hanging.url}/59"]
    assert done.seconds < 120


def test_a_short_outage_is_not_taken_for_a_dead_host(crawl, serve):
    site = serve({"*": in_turn(*[Reply("", 502)] * 30, page("x"))})
    assert len(crawl(f"{site.url}/{{1..20}}", http=NO_ROBOTS).titles) == 20


CAPTCHA = '<title>ban</title><div id="captcha">'
BLOCKED = NO_ROBOTS + 'blocked = { status = 403, css = "#captcha", wait = "5m" }\n'


@pytest.mark.parametrize("ban", [Reply("", 403), CAPTCHA, redirect("/captcha")])
def test_a_blocked_page_is_fetched_again_after_its_host_has_rested(crawl, serve, ban):
    pages = {f"/{n}": in_turn(ban, page(n)) for n in range(4)}
    site = serve({**pages, "/captcha": CAPTCHA})
    done = crawl(f"{site.url}/{{0..3}}", http=BLOCKED + "retries = 0\nper_host = 4")
    assert (done.titles, done.failed) == (["0", "1", "2", "3"], {})
    assert max(done.gaps()) > 299
    assert "127.0.0.1 has blocked the crawl" in done.log


@pytest.mark.parametrize("ban", [CAPTCHA, redirect("/captcha")])
def test_a_ban_that_never_lifts_fails_the_pages_within_the_hour(crawl, serve, ban):
    site = serve({"*": ban, "/captcha": CAPTCHA})
    done = crawl(f"{site.url}/{{1..50}}", http=BLOCKED)
    assert (done.titles, len(done.failed)) == ([], 50)
    assert 5 * 300 <= done.seconds < 3600
    assert len(site.hits) < 40


def test_one_page_that_always_looks_like_a_ban_fails_alone(crawl, serve):
    site = serve({"/0": Reply("", 403), "*": lambda hit: page("x", f"{hit.path}1"[:12])})
    done = crawl(f"{site.url}/{{0..1}}", http=BLOCKED + "per_host = 1")
    assert len(done.titles) == 11
    assert done.failed == {f"{site.url}/0": "blocked 6 times (HTTP 403)"}


def test_autothrottle_follows_the_time_that_the_server_takes(crawl, serve):
    site = serve({"/1": Reply(page("slow"), delay=0.4), "/2": Reply("", 404), "*": echo})
    done = crawl(f"{site.url}/{{1..5}}", http=NO_ROBOTS + "autothrottle = true\nper_host = 1")
    _, after_error, eased, _ = done.gaps()
    assert after_error >= 0.39
    assert eased >= 0.19
    assert done.crawler.internals.host("127.0.0.1").throttle_delay < after_error


BAN = "<title>提示</title><p>您的访问过于频繁，请稍后再试。</p>"
BAN_TEXT = "访问过于频繁|you're banned|доступ ограничен"


def typed(body, content_type="text/html"):
    return Reply(body, headers={"Content-Type": content_type})


def crawl_with_ban_text(sim, first_reply, http=""):
    sim.pages = {"/": in_turn(first_reply, page("real"))}
    job = f'[http]\nrobots = false\n{http}\nblocked.re = "{BAN_TEXT}"'
    return sim.crawl(job)


@pytest.mark.parametrize(
    ("ban", "http"),
    [
        (typed(BAN.encode()), ""),
        (typed(BAN.encode("gbk"), "text/html; charset=gb2312"), ""),
        (typed(b"<meta charset=gbk>" + BAN.encode("gbk")), ""),
        (typed(BAN.encode("gbk")), ""),
        (typed(BAN.encode("gbk"), "text/html; charset=utf-8"), ""),
        (typed(BAN.encode("gbk") * 100, "text/html; charset=iso-8859-1"), ""),
        (typed(BAN.encode(), "text/html; charset=gbk"), ""),
        (typed(BAN.encode()), 'encoding = "gbk"'),
        (typed(BAN.encode("utf-16")), ""),
        (typed(BAN.encode("ascii", "xmlcharrefreplace")), ""),
        (typed("Sorry, you&#39;re banned"), ""),
        (typed("Ваш доступ ограничен на час".encode("cp1251"), "text/plain"), ""),
        (typed(json.dumps({"message": BAN}), "application/json"), ""),
        (Reply(gzip.compress(BAN.encode()), 403, {"Content-Encoding": "gzip"}), ""),
    ],
)
def test_a_ban_page_is_known_by_its_text_however_that_is_written(sim, ban, http):
    run = crawl_with_ban_text(sim, ban, http)
    assert sim.titles(run) == ["real"]
    assert sim.fetches[1].time - sim.fetches[0].time >= 600


@pytest.mark.parametrize(
    "reply",
    [
        typed("<title>欢迎访问</title> \\ud800 &#99999999999; &".encode("gbk")),
        typed(BAN.encode(), "text/javascript"),
        typed(BAN.encode(), "application/zip"),
        typed(b" " * 1_000_000 + BAN.encode()),
    ],
)
def test_other_text_and_scripts_and_files_are_no_ban(sim, reply):
    assert not crawl_with_ban_text(sim, reply).error
    assert sim.paths == ["/"]


def logged(sim, run, word):
    text = (layout.run_directory(sim.directory / "job", run.number) / "crawl.log").read_text()
    return [line.split(" ", 1)[1] for line in text.splitlines() if word in line]


def test_the_log_tells_of_each_rest_once(sim):
    sim.pages = {"*": in_turn(*[busy()] * 4, *[busy(90, 503)] * 4, page("x"))}
    run = sim.crawl('start = "http://site.test/{1..4}"\n[http]\ndelay = 0\nper_host = 4')
    assert logged(sim, run, "rest") == [
        "INFO site.test rests for 1 s: HTTP 429",
        "INFO site.test rests for 90 s: HTTP 503 with Retry-After 90 s",
    ]


def test_rests_without_number_are_summed_up(sim):
    replies = cycle([busy(), page("x")])
    sim.pages = {"*": lambda _: next(replies)}
    crawler = sim.start('start = "http://site.test/{1..100}"\n[http]\nper_host = 1\nretries = 99')
    *rests, summary = logged(sim, sim.finish(crawler), "rest")
    assert rests == ["INFO site.test rests for 1 s: HTTP 429"] * 12
    assert crawler.stats.get_value("backoff/count") == 100
    assert summary.startswith("INFO Left out 88 more lines on rests and timeouts")


def test_the_log_tells_of_repeated_timeouts_every_ten_minutes(sim):
    slow = DownloadError("timed out", "timeout", retryable=True)
    replies = cycle([slow, page("x")])
    sim.pages = {"*": lambda _: next(replies)}
    run = sim.crawl('start = "http://site.test/{1..80}"\n[http]\ndelay = 10\nretries = 0')
    assert logged(sim, run, "timeouts") == [
        "WARNING site.test has had 3 timeouts; the last was http://site.test/5: timed out",
        "WARNING site.test has had 30 timeouts; the last was http://site.test/65: timed out",
    ]
