from itertools import pairwise

import pytest

from crawld import Request, Spider
from tests.support.site import Reply, page


def gaps(fetches):
    return [round(later.time - earlier.time, 6) for earlier, later in pairwise(fetches)]


def most_at_once(fetches, duration):
    return max(sum(0 <= f.time - o.time < duration - 1e-6 for o in fetches) for f in fetches)


def fan(count, prefix="/p"):
    return {"/": page("home", *[f"{prefix}{n}" for n in range(count)]), "*": page("leaf")}


def test_by_default_requests_start_a_second_apart_robots_txt_included(sim):
    sim.pages = fan(4)
    sim.crawl("[http]")
    assert sim.fetches[0].path == "/robots.txt"
    assert gaps(sim.fetches) == [1] * 5


def test_per_host_bounds_the_transfers_on_a_host(sim):
    sim.pages, sim.latency = fan(20), 1
    sim.crawl("[http]\ndelay = 0\nper_host = 3")
    assert most_at_once(sim.fetches, 1) == 3


def test_concurrency_bounds_the_transfers_of_a_job(sim):
    sim.pages, sim.latency = {"*": page("home")}, 1
    sim.crawl('start = "http://h{1..30}.test/"\n[http]\ndelay = 0\nconcurrency = 5')
    assert len(sim.paths) == 30
    assert most_at_once(sim.fetches, 1) == 5


def test_a_host_that_is_waiting_holds_no_concurrency(sim):
    sim.pages = {
        "http://slow.test/robots.txt": "User-agent: *\nCrawl-delay: 20",
        "*": page("leaf"),
    }
    sim.crawl("""
        start = ["http://slow.test/{1..3}", "http://quick.test/{1..50}"]
        [http]
        delay = 0
        concurrency = 1
    """)
    assert max(fetch.time for fetch in sim.fetches if "quick" in fetch.url) < 2
    assert gaps([fetch for fetch in sim.fetches if "slow" in fetch.url]) == [20] * 3


def test_priority_goes_first_and_then_first_in(sim):
    class Ranked(Spider):
        start_urls = ["http://site.test/"]

        def parse(self, response):
            if response.url.endswith("test/"):
                for name, priority in [("a", 0), ("b", 5), ("c", 0), ("d", -1), ("e", 5)]:
                    yield response.follow(name, priority=priority)
            elif response.url.endswith("/a"):
                yield response.follow("urgent", priority=9)

    sim.pages = {"*": page("x")}
    sim.crawl("[http]\ndelay = 0\nconcurrency = 1", Ranked)
    assert sim.paths == ["/", "/b", "/e", "/a", "/urgent", "/c", "/d"]


def test_two_jobs_on_one_host_keep_the_stricter_delay_and_take_turns(sim):
    sim.pages = fan(10)
    strict = sim.start('[http]\ndelay = "2s"\nrobots = false', name="strict")
    eager = sim.start("[http]\ndelay = 0\nper_host = 8\nrobots = false", name="eager")
    sim.until(lambda: len(sim.fetches) == 16)
    assert eager.internals.slowed_by() == ["strict"]
    assert strict.internals.slowed_by() == []
    shared = sim.fetches[2:]
    assert min(gaps(shared)) >= 2
    assert [fetch.job for fetch in shared].count("eager") == 7
    sim.finish(strict), sim.finish(eager)


def test_a_paused_job_does_not_hold_up_another_on_its_host(sim):
    sim.pages = fan(30)
    first, second = (sim.start("[http]\ndelay = 1", name=name) for name in "ab")
    sim.until(lambda: len(sim.fetches) == 6)
    first.engine.pause()
    sim.finish(second)
    assert sim.now < 40


def test_a_retry_waits_in_the_queue_through_a_crash(sim):
    answers = iter([Reply("", 503, {"Retry-After": "100"}), page("back")])
    sim.pages = {"/": page("home", "/a"), "/a": lambda _: next(answers)}
    sim.start()
    sim.advance(10)
    sim.kill()
    run = sim.finish(sim.start())
    assert sim.titles(run) == ["back", "home"]
    assert sim.fetches[-1].time >= 100
    assert run.stats["retry/count"] == 1


def test_start_requests_are_drawn_only_as_the_queue_runs_low(sim):
    class Endless(Spider):
        drawn = 0

        def start_requests(self):
            while True:
                Endless.drawn += 1
                yield Request(f"http://site.test/{self.drawn}")

        def parse(self, response):
            yield {}

    sim.pages = {"*": page("x")}
    run = sim.crawl("[limits]\npages = 50", Endless)
    assert run.stats["item_scraped_count"] == 50
    assert Endless.drawn <= 1500


def test_more_hosts_than_the_scheduler_holds_are_all_served(sim, monkeypatch):
    monkeypatch.setattr("crawld.engine.scheduler.MAX_LANES", 4)
    sim.pages = {"/": page("home", "/more"), "*": page("more")}
    run = sim.crawl('start = "http://h{1..25}.test/"\n[http]\ndelay = 1')
    assert len(sim.lines(run)) == 50
    for n in range(1, 26):
        assert min(gaps([f for f in sim.fetches if f"//h{n}." in f.url])) >= 1


@pytest.mark.parametrize(
    ("limit", "reason"),
    [("pages = 7", "closespider_pagecount"), ("items = 7", "closespider_itemcount")],
)
def test_a_limit_ends_the_run_exactly_and_the_next_inherits_the_queue(sim, limit, reason):
    sim.pages = fan(10)
    first = sim.crawl(f"[limits]\n{limit}")
    assert (first.status, first.reason, first.queued) == ("finished", reason, 4)
    assert len(sim.lines(first)) == 7
    second = sim.crawl(f'revisit = "never"\n[limits]\n{limit}')
    assert (second.number, second.reason) == (2, "finished")
    assert sorted(sim.paths) == ["/", "/p6", "/p7", "/p8", "/p9"]
    assert second.stats["page_count"] == 5


def test_the_error_limit_counts_failed_pages(sim):
    sim.pages = {"/": fan(10)["/"]} | {f"/p{n}": page(n) for n in range(3)}
    run = sim.crawl("[http]\ndelay = 1\n[limits]\nerrors = 3")
    assert (run.reason, run.stats["request_failed_count"]) == ("closespider_errorcount", 3)


def test_the_time_limit_leaves_out_pauses_and_counts_across_a_restart(sim):
    sim.pages = fan(500)
    job = '[http]\ndelay = 1\n[limits]\ntime = "60s"'
    crawler = sim.start(job)
    sim.advance(20)
    crawler.engine.pause()
    sim.advance(1000)
    crawler.engine.stop()
    sim.finish(crawler)
    run = sim.finish(sim.start(job))
    assert run.reason == "closespider_timeout"
    assert sim.now == pytest.approx(1060, abs=0.5)


def test_a_host_that_has_had_its_pages_waits_for_the_next_run(sim):
    sim.pages = {"http://small.test/": page("small")} | fan(6)
    job = """
        start = ["http://site.test/", "http://small.test/"]
        revisit = "never"
        [limits]
        pages_per_host = 5
    """
    first = sim.crawl(job)
    assert (first.reason, first.queued) == ("closespider_host_pagecount", 2)
    assert sim.titles(first) == ["home", "leaf", "leaf", "leaf", "leaf", "small"]
    second = sim.crawl(job)
    assert (second.reason, sim.titles(second).count("leaf")) == ("finished", 2)


def test_no_request_slips_out_between_a_429_and_its_rest(sim):
    answers = iter([Reply("", 429, {"Retry-After": "30"})])
    sim.pages = fan(3) | {"/p0": lambda _: next(answers, page("leaf"))}
    sim.crawl("[http]\ndelay = 0\nper_host = 1")
    assert sim.fetches[2].path == "/p0"
    assert gaps(sim.fetches)[2] >= 30
