import pytest

from crawld import signals
from crawld.exceptions import JobLocked, StoreUnavailable
from crawld.store.sqlite.store import SqliteStore, last_run
from tests.support.site import Reply, page

JOB = "[http]\ndelay = 1"
EVERYTHING = ["home", *"abcdef"]


@pytest.fixture(autouse=True)
def small_site(sim):
    sim.pages = {"/": page("home", *"abcdef")} | {f"/{name}": page(name) for name in "abcdef"}


def bring_to(state, sim):
    crawler = sim.start(JOB)
    engine = crawler.engine
    if state != "opening":
        sim.until(lambda: len(sim.paths) == 3)
    if state == "paused":
        engine.pause()
    if state in ("closing", "closed"):
        engine.stop("shutdown")
    sim.until(lambda: engine.state == state)
    return crawler


@pytest.mark.parametrize("state", ["opening", "running", "paused", "closing", "closed"])
@pytest.mark.parametrize("action", ["pause", "unpause", "stopped", "shutdown"])
def test_no_action_in_any_state_loses_or_repeats_anything(sim, state, action):
    crawler = bring_to(state, sim)
    engine = crawler.engine
    getattr(engine, action)() if "pause" in action else engine.stop(action)
    sim.advance(1.5)
    engine.stop("shutdown")
    closed = sim.finish(crawler)
    paused = action == "pause" and state not in ("closing", "closed")
    paused |= state == "paused" and action != "unpause"
    stopped = action == "stopped" and state != "closed"
    assert closed.status == ("stopped" if stopped else "paused" if paused else "running")
    assert closed.ended is None

    run = sim.finish(sim.start(JOB))
    assert (run.number, run.status) == (1, "finished")
    assert sim.titles(run) == sorted(EVERYTHING)
    assert len(sim.paths) == len(EVERYTHING) == run.stats["page_count"]


@pytest.mark.parametrize("state", ["opening", "running", "paused", "closing"])
def test_cancel_ends_the_run_and_drops_its_queue(sim, state):
    crawler = bring_to(state, sim)
    crawler.engine.stop("cancelled")
    run = sim.finish(crawler)
    assert (run.status, run.queued) == ("cancelled", 0)
    assert sim.titles(sim.crawl()) == sorted(EVERYTHING)


def test_a_pause_lets_transfers_end_starts_none_and_survives_a_crash(sim):
    sim.latency = 0.5
    crawler = sim.start()
    sim.until(lambda: len(sim.paths) == 3)
    crawler.engine.pause("lunch")
    sim.advance(100)
    assert len(sim.paths) == len(sim.lines(crawler.run)) == 3
    sim.kill()
    stored = last_run(sim.directory / "job")
    assert (stored.status, stored.reason) == ("paused", "lunch")

    crawler = sim.start(paused=True)
    sim.advance(100)
    assert len(sim.paths) == 3
    crawler.engine.unpause()
    assert sim.titles(sim.finish(crawler)) == sorted(EVERYTHING)


def test_a_stop_waits_five_seconds_for_a_hanging_transfer_and_keeps_its_request(sim):
    sim.pages["/a"] = Reply(page("a"), delay=50)
    crawler = sim.start()
    sim.advance(1)
    crawler.engine.stop()
    run = sim.finish(crawler)
    assert sim.now == pytest.approx(6, abs=0.1)
    assert run.queued == 1
    assert "request_failed_count" not in run.stats
    run = sim.finish(sim.start())
    assert sim.titles(run) == sorted(EVERYTHING)
    assert run.stats["downloader/response_status_count/200"] == len(EVERYTHING)


def test_a_second_crawler_on_a_job_is_refused(sim):
    first = sim.start(JOB)
    sim.advance(2)
    with pytest.raises(JobLocked, match="already open"):
        sim.finish(sim.start(JOB))
    assert sim.titles(sim.finish(first)) == sorted(EVERYTHING)


def test_tune_and_block_last_through_a_restart_and_end_with_the_run(sim):
    crawler = sim.start(JOB)
    sim.until(lambda: sim.paths == ["/"])
    crawler.internals.tune(delay=10)
    crawler.internals.block("/[cd]$")
    crawler.engine.stop()
    sim.finish(crawler)
    run = sim.finish(sim.start(JOB))
    assert sim.titles(run) == ["a", "b", "e", "f", "home"]
    assert sim.fetches[-1].time - sim.fetches[-2].time == pytest.approx(10)
    assert sim.titles(sim.crawl(JOB)) == sorted(EVERYTHING)
    assert sim.fetches[-1].time - sim.fetches[-2].time == pytest.approx(1)


@pytest.fixture
def disk(monkeypatch):
    class Disk:
        full = False

    commit = SqliteStore.commit

    def commit_if_there_is_room(store, batch):
        if Disk.full:
            raise StoreUnavailable("cannot write state.db: database or disk is full")
        return commit(store, batch)

    monkeypatch.setattr(SqliteStore, "commit", commit_if_there_is_room)
    return Disk


def test_a_store_that_cannot_be_written_holds_the_crawl_until_it_can(sim, disk):
    crawler = sim.start(JOB)
    sim.until(lambda: len(sim.paths) == 3)
    disk.full = True
    sim.advance(600)
    assert len(sim.paths) == 3
    assert "disk is full" in crawler.internals.trouble
    disk.full = False
    assert sim.titles(sim.finish(crawler)) == sorted(EVERYTHING)
    assert len(sim.paths) == len(EVERYTHING)


def test_a_stop_does_not_wait_for_a_store_that_cannot_be_written(sim, disk):
    crawler = sim.start(JOB)
    sim.until(lambda: len(sim.paths) == 3)
    disk.full = True
    sim.advance(10)
    crawler.engine.stop("shutdown")
    with pytest.raises(StoreUnavailable):
        sim.finish(crawler)
    assert sim.now < 16
    disk.full = False
    assert sim.titles(sim.finish(sim.start())) == sorted(EVERYTHING)


def test_signals_come_in_order_and_an_item_is_on_disk_before_its_signal(sim):
    sim.pages = {"/": page("home", "/", "/missing")}
    crawler = sim.start('[http]\nrobots = false\n[log]\nevents = "all"')
    on_disk = []
    crawler.signals.connect(
        lambda item: on_disk.append(item in sim.lines(crawler.run)), signals.item_scraped
    )
    events = sim.lines(sim.finish(crawler), "events.jsonl")
    assert on_disk == [True]
    page_events = ["request_reached_downloader", "request_left_downloader", "response_received"]
    assert [event["signal"] for event in events] == [
        *["engine_started", "spider_opened", "request_scheduled", *page_events, "page_finished"],
        *["request_dropped", "request_scheduled", "item_scraped", *page_events, "request_failed"],
        *["page_finished", "spider_idle", "run_ending", "spider_closed", "engine_stopped"],
    ]
    failed = next(event for event in events if event["signal"] == "request_failed")
    assert (failed["url"], failed["error"]) == ("http://site.test/missing", "HTTP 404")


def test_stats_are_written_over_time(sim):
    run = sim.crawl('[http]\ndelay = "4s"')
    pages = [line.get("page_count", 0) for line in sim.lines(run, "stats.jsonl")]
    assert pages == [0, 1, 2, 3, 4, 6, 7]


def test_a_closed_crawl_leaves_no_timer_behind(sim):
    sim.crawl(JOB + "\n[limits]\ntime = 1000")
    sim.advance(0.1)
    assert sim.clock.getDelayedCalls() == []
