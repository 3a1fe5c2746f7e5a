"""Outages, refusals and limits: a run waits, or the next one goes further."""

from itertools import count

import pytest

from crawld import DownloadError
from tests.recovery.shop import HOME, KINDS, codes, failed, job, message, open_shop, titles
from tests.support.site import Reply, page

SILENCE = DownloadError("timed out", "timeout", retryable=True)


def limited(pages, top=""):
    return job(f"{top}\nlimits.pages = {pages}")


@pytest.mark.parametrize("fault", [500, 502, 503, 504, SILENCE], ids=str)
def test_the_queue_waits_out_an_outage(sim, fault):
    shop, began = open_shop(sim, 300), []

    def site(fetch):
        if len(sim.paths) == 20:
            began.append(fetch.time)
        is_down = began and fetch.time < began[0] + 40
        return (fault if fault is SILENCE else Reply("", fault)) if is_down else shop(fetch)

    sim.pages["*"] = site
    run = sim.crawl(job())
    assert (titles(sim, run), failed(sim), codes(run)) == (list(shop.prices), {}, [])
    assert len(sim.paths) < 360


def test_a_site_that_stays_down_fails_the_run_and_keeps_its_queue(sim):
    shop = open_shop(sim, 100)
    sim.pages["*"] = lambda fetch: shop(fetch) if len(sim.paths) < 10 else Reply("", 502)
    first = sim.crawl(job())
    assert (first.status, sorted(codes(first))) == ("failed", ["failed_pages", "host_resting"])
    assert first.queued > 80 and len(sim.paths) < 100 and sim.now < 600
    sim.pages["*"] = shop
    assert titles(sim, first, sim.crawl(job())) == list(shop.prices)


@pytest.mark.parametrize("status", [502, 503, 403])
def test_pages_that_always_fail_keep_no_others_from_their_turn(sim, status):
    shop = open_shop(sim, 60)
    shop.spoil(list(shop.prices)[:35], Reply("", status))
    slow = "[http]\ndelay = 1" + KINDS
    assert titles(sim, sim.crawl(slow)) == list(shop.prices)[35:]
    shop.prices["b100"] = 1
    sim.crawl(slow)
    assert sim.paths[:2] == ["/", "/b100"]


@pytest.mark.parametrize("top", ["", 'emit = "changes"', 'revisit = "always"'])
@pytest.mark.parametrize("status", [403, 429])
def test_a_streak_of_refusals_ends_the_visit_and_the_next_goes_further(sim, status, top):
    shop = open_shop(sim, 250)
    sim.pages["*"] = lambda fetch: shop(fetch) if len(sim.paths) <= 60 else Reply("", status)
    runs = []
    for _ in range(5):
        runs.append(sim.crawl(job(top)))
        assert len(sim.paths) < 110
        sim.advance(3600)
    assert titles(sim, *runs) == list(shop.prices)
    assert (runs[0].reason, runs[-1].reason) == ("host_given_up", "finished")
    assert f"HTTP {status}" in message(runs[0], "host_resting")


def test_a_host_that_is_behind_does_not_keep_the_others_from_being_read_again(sim):
    numbers = count()
    sim.pages = {
        "/": page("small", "/inner"),
        "/inner": page("inner"),
        "*": lambda fetch: page("endless", f"/p{next(numbers)}"),
    }
    both = f'start = ["{HOME}", "http://endless.test/p"]\nlimits.pages_per_host = 5'
    for _ in range(3):
        sim.crawl(both)
        assert "/inner" in sim.paths


def test_a_pass_that_a_limit_has_cut_is_continued(sim):
    sim.pages = {"*": lambda fetch: page("x", f"/{min(int(fetch.path[1:] or 0) + 1, 399)}")}
    fetched = []
    while "/399" not in fetched:
        run = sim.crawl("limits.pages = 50")
        assert "/" in sim.paths[:2]
        fetched += [path for path in sim.paths if path != "/"]
    assert (run.number, len(fetched), len(sim.lines(run))) == (9, 399, 7)
    sim.crawl("limits.pages = 50")
    assert sim.paths[:2] == ["/", "/1"]


def test_start_urls_and_their_news_go_before_a_backlog(sim):
    shop = open_shop(sim, 1500, per_page=2000)
    sim.crawl(limited(5))
    shop.prices["b_news"] = 1
    assert "b_news" in titles(sim, sim.crawl(limited(50)))
    assert "/" in sim.paths[:8]  # among the first, which wait for robots.txt together


@pytest.mark.parametrize(("starts", "limit", "runs"), [(400, 50, 9), (3, 1, 3), (6, 4, 2)])
def test_start_urls_that_fill_a_run_do_not_keep_the_pass_from_ending(sim, starts, limit, runs):
    sim.pages = {"*": lambda fetch: page(fetch.path)}
    many = f'start = "{HOME}{{1..{starts}}}"\nlimits.pages = {limit}'
    given = [title for _ in range(runs) for title in sim.titles(sim.crawl(many))]
    assert len(given) == len(set(given)) == starts


def test_items_that_are_gone_are_told_though_every_run_has_a_limit(sim):
    shop = open_shop(sim, 12, per_page=4)
    changes = limited(6, 'emit = "changes"')
    while sim.crawl(changes).queued:
        pass
    del shop.prices["b003"]
    lines = [item for _ in range(8) for item in sim.lines(sim.crawl(changes))]
    assert [(item["_change"], item["title"]) for item in lines] == [("gone", "b003")]
